"""GridSample, AffineGrid, DepthToSpace, SpaceToDepth and CenterCropPad."""

import numpy as np
import pytest

from graphs import check, model, random
from one_node import MOVABLE_TYPES, check_node, check_refused, numbered
from typed_arrays import FLOATS, INTEGERS, apply, assert_equal, assert_rounds_to

PADDINGS = ["zeros", "border", "reflection"]


def line_grid(*points, dtype=np.float32):
    return np.array(points, dtype).reshape(1, -1, 1)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("mode", "rank"), [("nearest", 2), ("linear", 2), ("cubic", 2), ("nearest", 3), ("linear", 3)]
)
def test_grid_sample(mode, rank, padding, align_corners):
    inputs = {"x": random(2, 3, *(4, 5, 6)[:rank]), "g": 1.5 * random(2, *(39, 31, 2)[:rank], rank)}
    dims = ",".join("?" * (rank + 2))
    call = f'GridSample<mode="{mode}", padding_mode="{padding}", align_corners={align_corners}>(x, g)'
    data = model(f"g (float[{dims}] x, float[{dims}] g) => (y) {{ y = {call} }}", opset=22)
    check(data, inputs, intra_threads=2)


def test_cubic_grid_sample_is_separable():
    factors, grid = [random(1, 1, size) for size in (3, 4, 5)], random(1, 7, 1, 1, 3)
    volume = np.einsum("ncd,nch,ncw->ncdhw", *factors)
    lines = [apply("GridSample", x, grid[:, :, 0, :, 2 - i], mode="cubic") for i, x in enumerate(factors)]
    y = apply("GridSample", volume, grid, mode="cubic")
    np.testing.assert_allclose(y[..., 0, 0], np.prod(lines, axis=0), atol=1e-5)


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
def test_nearest_grid_sample_moves_every_type(dtype):
    x = numbered(1, 2, 3, dtype=dtype)
    expected = x[:, :, [2, 0, 0]]
    expected[:, :, 2] = "" if dtype is object else 0
    check_node('GridSample<mode="nearest">(a, b)', [x, line_grid(0.7, -0.7, 3)], expected)


@pytest.mark.parametrize("grid_type", FLOATS)
@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.uint32, np.complex64, np.complex128])
def test_grid_sample_mixes_every_type(dtype, grid_type):
    unit = 1 + 2j if np.dtype(dtype).kind == "c" else 1
    x = (unit * np.array([[[2, 5], [8, 4]]])).astype(dtype)
    y = apply("GridSample", x, line_grid(0, 1, dtype=grid_type), align_corners=1)
    assert_equal(y, (unit * np.array([[[3.5, 5], [6, 4]]])).astype(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_grid_sample_keeps_large_integers(dtype):
    top = np.iinfo(dtype).max
    y = apply("GridSample", np.array([[[top - 4, top - 2]]], dtype), line_grid(0))
    assert_equal(y, np.array([[[top - 3]]], dtype))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("padding", "expected"), [("zeros", [0, 0, 0, 0]), ("border", [0, 3, 1, 3]), ("reflection", [0, 0, 0, 1])]
)
def test_grid_points_with_no_place(mode, padding, expected):
    grid = line_grid(np.nan, np.inf, -np.inf, 2.0**100)
    y = apply("GridSample", numbered(1, 1, 3), grid, mode=mode, padding_mode=padding, align_corners=1)
    assert_equal(y, np.float32([[expected]]))


@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample_reflects_an_only_pixel(align_corners):
    y = apply(
        "GridSample",
        numbered(1, 1, 1),
        line_grid(-5, 0, 2),
        padding_mode="reflection",
        align_corners=align_corners,
    )
    assert_equal(y, np.ones((1, 1, 3), np.float32))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("sizes", [(3, 4), (1, 5), (2, 3, 4)])
def test_affine_grid(sizes, align_corners, dtype):
    theta = random(2, len(sizes), len(sizes) + 1).astype(dtype)
    axes = [np.linspace(-1, 1, n) * (1 if align_corners and n > 1 else (n - 1) / n) for n in sizes]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sizes)], -1)
    y = apply("AffineGrid", theta, [2, 9, *sizes], align_corners=align_corners)
    assert_rounds_to(y, np.einsum("nij,...j->n...i", theta.astype(np.float64), points), dtype)


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize("block", [1, 2, 3])
@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks(mode, block, dtype):
    deep = numbered(2, 2 * block**2, 3, 5, dtype=dtype)
    if mode == "DCR":
        blocks = deep.reshape(2, block, block, 2, 3, 5).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = deep.reshape(2, 2, block, block, 3, 5).transpose(0, 1, 4, 2, 5, 3)
    spatial = blocks.reshape(2, 2, 3 * block, 5 * block)
    check_node(f'DepthToSpace<blocksize={block}, mode="{mode}">(a)', [deep], spatial, opset=28)
    check_node(f'SpaceToDepth<blocksize={block}, mode="{mode}">(a)', [spatial], deep, opset=28)


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
def test_center_crop_pad(dtype):
    x = numbered(5, 2, 3, dtype=dtype)
    expected = np.full((2, 2, 6), "" if dtype is object else 0, dtype)
    expected[:, :, 1:4] = x[1:3]
    check_node("CenterCropPad<axes=[-1, 0]>(a, b)", [x, np.int32([6, 2])], expected)


@pytest.mark.parametrize(
    ("call", "arguments", "expected"),
    [
        ("GridSample(a, b)", [numbered(1, 2, 0), line_grid(0)], np.zeros((1, 2, 1), np.float32)),
        ("GridSample(a, b)", [numbered(1, 2, 3), numbered(1, 0, 1)], numbered(1, 2, 0)),
        ("AffineGrid(a, b)", [numbered(1, 2, 3), [1, 1, 0, 2]], numbered(1, 0, 2, 2)),
        ("DepthToSpace<blocksize=2>(a)", [numbered(1, 4, 0, 1)], numbered(1, 1, 0, 2)),
        ("CenterCropPad(a, b)", [numbered(0, 2), [1, 1]], np.zeros((1, 1), np.float32)),
        ("CenterCropPad(a, b)", [np.float32(2), []], np.float32(2)),
    ],
)
def test_empty_tensors_and_scalars(call, arguments, expected):
    check_node(call, arguments, expected)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("GridSample(a, b)", [numbered(1, 1, 2), numbered(1, 2, 2)], "2 coordinates for 1 spatial"),
        ("GridSample(a, b)", [numbered(2, 1, 2), line_grid(0)], "batch sizes differ"),
        ("GridSample(a, b)", [numbered(1, 1, 2), [[[0]]]], "'grid' must be of a floating-point type"),
        ('GridSample<mode="bilinear">(a, b)', [numbered(1, 1, 2), line_grid(0)], "one of: linear"),
        ('GridSample<padding_mode="border">(a, b)', [numbered(1, 1, 0), line_grid(0)], "an empty image"),
        ("AffineGrid(a, b)", [numbered(1, 2, 3), [1, 1, 2, 2, 2]], "'theta' must be [1,3,4]"),
        ("AffineGrid(a, b)", [numbered(1, 2, 3), [1, 1, -2, 2]], "cannot be negative"),
        ("DepthToSpace<blocksize=2>(a)", [numbered(1, 6, 1, 1)], "the depth, 6, is not a multiple of 4"),
        ("DepthToSpace<blocksize=0>(a)", [numbered(1, 6, 1, 1)], "must be positive"),
        ("SpaceToDepth<blocksize=2>(a)", [numbered(1, 1, 2, 3)], "the width, 3, is not a multiple of 2"),
        ("SpaceToDepth<blocksize=2>(a)", [numbered(2, 2)], "must be [N,C,H,W]"),
        ("CenterCropPad(a, b)", [numbered(2, 2), [1]], "1 sizes for 2 axes"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message)
