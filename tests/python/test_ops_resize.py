"""Resize and Upsample."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import ferrule
from graphs import check, model, op_types, random
from one_node import MOVABLE_TYPES, check_node, check_refused, inferred, numbered
from typed_arrays import HALF_FLOATS, INTEGERS, apply, assert_equal, assert_rounds_to, sample

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    'mode="linear"',
    'mode="cubic"',
    'mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1',
    'mode="linear", antialias=1',
    'mode="cubic", antialias=1, exclude_outside=1',
]
ROUNDINGS = [f'nearest_mode="{way}"' for way in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")]


def floats(*values):
    return np.array(values, np.float32)


def check_with_reference(call, x, **weights):
    dims = ",".join(map(str, x.shape))
    data = model(f"g (float[{dims}] x) => (y) {{ y = {call} }}", weights, opset=19)
    check(data, {"x": x}, ReferenceEvaluator(data).run(None, {"x": x}))


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("method", FILTERS + ROUNDINGS)
def test_methods(method, coordinates):
    resize = f'Resize<{method}, coordinate_transformation_mode="{coordinates}">'
    check_with_reference(f"{resize}(x, , s)", random(2, 13, 7, 3), s=floats(1, 0.43, 2.37, 1))
    check_with_reference(f"{resize}(x, , , s)", random(3, 5, 2, 16), s=np.array([1, 10, 2, 8]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("channels", [1, 3, 5, 19])
def test_channels_last(mode, channels):
    x = random(2, channels, 6, 7)
    planar = apply("Resize", x, None, floats(2, 1.5), mode=mode, axes=[2, 3])
    last = apply("Resize", x.transpose(0, 2, 3, 1), None, floats(1.5, 2), mode=mode, axes=[-2, 1])
    np.testing.assert_allclose(last.transpose(0, 3, 1, 2), planar, atol=1e-6)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((3, 101, 67), (3, 202, 134)),
        ((50001,), (100002,)),
        ((41, 53, 24), (90, 31, 24)),
        ((9, 9, 700), (20, 9, 301)),
    ],
)
def test_threads_change_nothing(mode, shape, sizes):
    one, many = (apply("Resize", random(*shape), None, None, sizes, mode=mode, threads=n) for n in (1, 3))
    assert_equal(many, one)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("sizes", [(2, 5, 9), (2, 1, 4)])
def test_crops_and_extrapolates(mode, sizes):
    attributes = (
        f'mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=7.0'
    )
    roi = floats(0, 1.25, -0.25, 1, 0.125, 0.875)
    check_with_reference(f"Resize<{attributes}>(x, r, , s)", random(2, 6, 7), r=roi, s=np.array(sizes))


@pytest.mark.parametrize("roi_type", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("roi", "expected"), [((0.5, 1.5), [2, 3, 9]), ((np.nan, 1), [9, 9, 9]), ((0, np.inf), [9, 9, 9])]
)
def test_regions(roi_type, roi, expected):
    call = 'Resize<coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0>(a, b, , c)'
    check_node(call, [np.int16([1, 2, 3]), np.array(roi, roi_type), [3]], np.int16(expected))


@pytest.mark.parametrize("dtype", [*MOVABLE_TYPES, np.bool_, ml_dtypes.bfloat16])
@pytest.mark.parametrize("scales", [(1, 2, 2), (3, 1, 2), (2, 3, 1)])
def test_nearest_moves_every_type(dtype, scales):
    x = expected = numbered(2, 3, 5, dtype=dtype)
    for axis, scale in enumerate(scales):
        expected = expected.repeat(scale, axis)
    check_node("Resize(a, , b)", [x, floats(*scales)], expected)


@pytest.mark.parametrize("dtype", [np.float64, *HALF_FLOATS])
def test_filters_floats(dtype):
    x = sample(dtype, 4, 6)
    y = apply("Resize", x, None, None, [4, 3], mode="linear")
    assert_rounds_to(y, x.astype(np.float64).reshape(4, 3, 2).mean(2), dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_round_to_even_and_saturate(dtype):
    top = np.iinfo(dtype).max
    x = np.array([1, 2, 2, 3, top - 4, top - 2], dtype)
    assert_equal(apply("Resize", x, None, None, [3], mode="linear"), np.array([2, 2, top - 3], dtype))
    assert apply("Resize", np.array([0, 0, top, top], dtype), None, None, [8], mode="cubic")[5] == top


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_filters_complex_numbers(dtype):
    check_node(
        'Resize<mode="linear">(a, , , b)', [np.array([1 + 2j, 3 - 8j], dtype), [1]], np.array([2 - 3j], dtype)
    )


@pytest.mark.parametrize(
    ("call", "arguments", "expected"),
    [
        ("Resize(a, , b)", [np.float32(3), floats()], np.float32(3)),
        ("Resize(a, , b)", [numbered(0, 3), floats(2, 2)], numbered(0, 6)),
        ('Resize<mode="cubic">(a, , b)', [numbered(2, 3), floats(0.25, 1)], numbered(0, 3)),
        ("Resize(a, b, c, d)", [floats(1, 2), floats(), floats(), [4]], floats(1, 1, 2, 2)),
        # Position 1 comes from exactly 4.5.
        (
            'Resize<nearest_mode="round_prefer_ceil">(a, , , b)',
            [numbered(20), [6]],
            floats(2, 6, 9, 12, 16, 19),
        ),
        # As a float32, 0.7 is a little less, and a third a little more.
        ("Resize(a, , b)", [np.ones(10, np.float32), floats(0.7)], np.ones(7, np.float32)),
        (
            'Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">(a, , b)',
            [numbered(10), floats(1 / 3)],
            floats(1, 4, 7),
        ),
        (
            'Resize<mode="linear", coordinate_transformation_mode="align_corners">(a, , , b)',
            [floats(1, np.inf, 3), [5]],
            floats(1, np.inf, np.inf, np.inf, 3),
        ),
        (
            'Resize<keep_aspect_ratio_policy="not_larger">(a, , , b)',
            [np.ones((4, 6), np.uint8), [3, 100]],
            np.ones((3, 5), np.uint8),
        ),
        (
            'Resize<keep_aspect_ratio_policy="not_smaller", axes=[1, 0]>(a, , , b)',
            [np.ones((4, 6), np.uint8), [9, 1]],
            np.ones((6, 9), np.uint8),
        ),
    ],
)
def test_edge_cases(call, arguments, expected):
    check_node(call, arguments, expected)


@pytest.mark.parametrize(
    ("opset", "call", "scales"),
    [
        (7, "Upsample<scales=[1.0, 1.0, 1.5, 2.0]>(x)", ()),
        (9, "Upsample(x, s)", (1, 1, 2.5, 3)),
        (9, 'Upsample<mode="linear">(x, s)', (1, 1, 2.5, 3)),
        (10, "Resize(x, s)", (1, 1, 0.6, 1.7)),
        (10, 'Resize<mode="linear">(x, s)', (1, 1, 0.6, 1.7)),
        (11, 'Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, e, s)', (1, 1, 0.6, 1.7)),
    ],
)
def test_older_forms(opset, call, scales):
    data = model(
        f"g (float[1,2,7,5] x) => (y) {{ y = {call} }}", {"s": floats(*scales), "e": floats()}, opset
    )
    check(data, {"x": random(1, 2, 7, 5)})


@pytest.mark.parametrize(
    ("opset", "call"),
    [
        (9, 'Upsample<mode="linear">(a, s)'),
        (10, "Resize(a, s)"),
        (11, 'Resize<mode="cubic">(a, e, s)'),
        (13, "Resize(a, , , n)"),
        (19, 'Resize<axes=[-1, 2], mode="linear">(a, , , m)'),
    ],
)
def test_stays_channels_last_between_convolutions(opset, call):
    graph = f"g (float[1,8,5,6] x) => (y) {{ a = Conv(x, w) b = {call} y = Conv(b, w) }}"
    weights = {
        "w": random(8, 8, 1, 1),
        "s": floats(1, 1, 2, 3),
        "e": floats(),
        "n": [1, 8, 7, 9],
        "m": [9, 7],
    }
    session = check(model(graph, weights, opset), {"x": random(1, 8, 5, 6)})
    assert op_types(session).count("Transpose") <= 2


def test_first_upsample():
    x = numbered(1, 2, 2, 3)
    check_node("Upsample<height_scale=2.0, width_scale=3.0>(a)", [x], x.repeat(2, 2).repeat(3, 3), opset=6)


def test_follows_changing_scales():
    session = ferrule.Session(model("g (float[n] x, float[1] s) => (y) { y = Resize(x, , s) }"))
    for size, scale in [(3, 2), (3, 4), (6, 2)]:
        assert_equal(
            session.run({"x": numbered(size), "s": floats(scale)})["y"], numbered(size).repeat(scale)
        )


def test_keeps_symbolic_sizes():
    assert inferred("float[n,3,8] x", "y = Resize(x, , s)", s=floats(1, 2, 0.5)) == "float32[n,6,4]"


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("Resize(a)", [numbered(2)], "needs 'scales' or 'sizes'"),
        ("Resize(a, , b, c)", [numbered(2), floats(2), [4]], "not both"),
        ("Resize(a, , b)", [numbered(2), floats(2, 2)], "'scales' must be a list of 1"),
        ("Resize(a, , b)", [numbered(2), np.float64([2])], "'scales' must be float32"),
        ("Resize(a, , b)", [numbered(2), floats(0)], "positive and finite"),
        ("Resize(a, , b)", [numbered(2), floats(np.nan)], "positive and finite"),
        ("Resize(a, , b)", [numbered(2), floats(1e30)], "does not fit"),
        ("Resize(a, , , b)", [numbered(2), [-1]], "cannot be negative"),
        ("Resize(a, , , b)", [numbered(0), [2]], "an empty tensor cannot be resized"),
        ("Resize<axes=[0, -2]>(a, , , b)", [numbered(2, 2), [2, 2]], "given twice"),
        ('Resize<mode="area">(a, , , b)', [numbered(2), [2]], "one of: nearest, linear, cubic"),
        (
            'Resize<mode="linear">(a, , , b)',
            [numbered(2, dtype=object), [3]],
            "strings cannot be interpolated",
        ),
        (
            'Resize<coordinate_transformation_mode="tf_crop_and_resize">(a, , , b)',
            [numbered(2), [2]],
            "needs 'roi'",
        ),
        ("Upsample(a, b)", [numbered(2), floats(0.5)], "at least 1"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message)
