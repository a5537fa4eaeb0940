"""RoiAlign, MaxRoiPool and NonMaxSuppression."""

import numpy as np
import pytest

from graphs import check, model, random
from one_node import INT64_MAX, check_node, check_refused, numbered
from typed_arrays import FLOATS, apply, assert_equal, assert_rounds_to

# Inside the image, over its edges, outside it, thinner than a pixel, and with no area.
REGIONS = np.float32(
    [[1.2, 2.1, 14.3, 11.7], [-7.3, -5.1, 30.7, 41.3], [50, 50, 61, 62], [4.1, 4.2, 4.9, 9.3], [3, 3, 3, 3]]
)
IMAGES = np.array([0, 1, 1, 0, 1])
APART = np.float32([[[0, 0, 1, 1], [0, 2, 1, 3], [0, 4, 1, 5]]])


def check_with_ort(call, opset, x, **weights):
    data = model(f"g (float[{','.join('?' * x.ndim)}] x) => (y) {{ y = {call} }}", weights, opset)
    check(data, {"x": x}, intra_threads=2)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 1, 3])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, ratio, coordinates):
    call = (
        f'RoiAlign<mode="{mode}", sampling_ratio={ratio}, coordinate_transformation_mode="{coordinates}", '
        "output_height=3, output_width=2, spatial_scale=0.5>(x, r, i)"
    )
    check_with_ort(call, 16, random(2, 67, 8, 9) - 1, r=REGIONS, i=IMAGES)


def test_roi_align_shifts_nothing_before_opset_16():
    arguments = random(2, 2, 8, 9), REGIONS, IMAGES
    expected = apply("RoiAlign", *arguments, coordinate_transformation_mode="output_half_pixel")
    assert_equal(apply("RoiAlign", *arguments, opset=10), expected)


def test_roi_align_is_quick_for_a_vast_region():
    y = apply("RoiAlign", np.ones((1, 1, 4, 4)), [[-1e11, -1e11, 1e11, 1e11]], [0])
    np.testing.assert_allclose(y, 25 / 4e22, rtol=0.5)


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool(scale):
    rois = np.column_stack([IMAGES, REGIONS]).astype(np.float32)
    check_with_ort(
        f"MaxRoiPool<pooled_shape=[3, 2], spatial_scale={scale}>(x, r)", 16, random(2, 67, 8, 9), r=rois
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_pools_every_type(dtype):
    x = random(1, 1, 2, 2).astype(dtype)
    mean = x.astype(np.float64).mean(keepdims=True)
    assert_rounds_to(apply("RoiAlign", x, np.array([[0, 0, 2, 2]], dtype), [0]), mean, dtype)
    y = apply("MaxRoiPool", x, np.array([[0, 0, 0, 1, 1]], dtype), pooled_shape=[1, 1])
    assert_equal(y, x.max(keepdims=True))


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("limit", "overlap", "least"), [(500, 0.5, -9), (7, 0.1, 0), (500, 0, 1)])
def test_non_max_suppression(centred, limit, overlap, least):
    call = f"NonMaxSuppression<center_point_box={centred}>(x, s, m, o, t)"
    # Rounding makes ties.
    scores = random(2, 3, 200).round(1)
    check_with_ort(call, 11, random(2, 200, 4), s=scores, m=limit, o=np.float32(overlap), t=np.float32(least))


@pytest.mark.parametrize(
    ("call", "arguments", "expected"),
    [
        ("(a, b)", [APART, np.float32([[[1, 3, 2]]])], []),
        ("(a, b, c)", [APART, np.float32([[[1, 3, 2]]]), -1], []),
        ("(a, b, c)", [APART, np.float32([[[-1, -3, -2]]]), INT64_MAX], [0, 2, 1]),
        ("(a, b, c)", [APART, np.float32([[[1, np.nan, 2]]]), [3]], [2, 0]),
        ("(a, b, c, , d)", [APART, np.float32([[[1, 3, 2]]]), 3, np.float32(2)], [1]),
        ("(a, b, c, d)", [APART, np.float32([[[1, 3, 2]]]), 1, np.float32([])], [1]),
        ("(a, b, c)", [numbered(1, 0, 4), numbered(1, 2, 0), 3], []),
    ],
)
def test_selections(call, arguments, expected):
    rows = np.array([[0, 0, box] for box in expected], np.int64).reshape(-1, 3)
    check_node(f"NonMaxSuppression{call}", arguments, rows)


def test_no_regions():
    check_node("RoiAlign(a, b, c)", [numbered(1, 2, 3, 3), numbered(0, 4), []], numbered(0, 2, 1, 1))


IMAGE = numbered(1, 1, 3, 3)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("RoiAlign(a, b, c)", [IMAGE, REGIONS[:1], [1]], "batch index 1, but there are 1 images"),
        ("RoiAlign(a, b, c)", [IMAGE, REGIONS[:1], [-1]], "batch index -1"),
        ("RoiAlign(a, b, c)", [IMAGE, REGIONS, [0]], "1 batch indices for 5 regions"),
        ("RoiAlign(a, b, c)", [IMAGE, np.float32([[0, 0, np.nan, 1]]), [0]], "a corner at nan"),
        ("RoiAlign(a, b, c)", [IMAGE, np.float64([[0, 0, 1, 1]]), [0]], "element types differ"),
        ("RoiAlign(a, b, c)", [numbered(1, 1, 0, 3), REGIONS[:1], [0]], "an empty image"),
        ("RoiAlign<output_width=0>(a, b, c)", [IMAGE, REGIONS[:1], [0]], "must be positive"),
        ("RoiAlign<sampling_ratio=-1>(a, b, c)", [IMAGE, REGIONS[:1], [0]], "cannot be negative"),
        ("MaxRoiPool<pooled_shape=[1, 1]>(a, b)", [IMAGE, REGIONS], "must have 5 columns"),
        (
            "MaxRoiPool<pooled_shape=[1, 1]>(a, b)",
            [IMAGE, np.float32([[np.nan, 0, 0, 1, 1]])],
            "batch index nan",
        ),
        (
            "MaxRoiPool<pooled_shape=[1, 1]>(a, b)",
            [IMAGE, np.float32([[0, 0, 0, np.inf, 1]])],
            "a corner at inf",
        ),
        ("NonMaxSuppression(a, b)", [APART, numbered(1, 1, 2)], "'boxes' must be [1,2,4]"),
        ("NonMaxSuppression(a, b, c)", [APART, numbered(1, 1, 3), [1, 2]], "must be one value"),
        ("NonMaxSuppression(a, b, c, d)", [APART, numbered(1, 1, 3), 1, np.float32(2)], "from 0 to 1"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message)
