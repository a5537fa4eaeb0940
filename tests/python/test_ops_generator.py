"""Shape, Size, ConstantOfShape and Range."""

import ml_dtypes
import numpy as np
import pytest

from graphs import check, model
from one_node import INT64_MAX, INT64_MIN, check_node, check_refused, inferred, numbered


@pytest.mark.parametrize("shape", [(), (2, 0), (2, 3, 4)])
def test_shape_and_size(shape):
    x = numbered(*shape)
    check_node("Shape(a)", [x], np.array(shape, np.int64), opset=7)
    check_node("Size(a)", [x], np.int64(x.size), opset=7)


@pytest.mark.parametrize(("start", "end"), [(1, 3), (-1, 9), (-9, -1), (2, 1), (INT64_MIN, INT64_MAX)])
def test_part_of_a_shape(start, end):
    x = numbered(2, 3, 4)
    check_node(f"Shape<start={start},end={end}>(a)", [x], np.array(x.shape[start:end], np.int64), opset=15)


def test_shape_ignores_a_stale_hint():
    graph = "g (float[n,2] x) => (int64[2] y) <float[1,2] t> { t = Relu(x) y = Shape(t) }"
    check(model(graph), {"x": numbered(3, 2)}, [np.int64([3, 2])])


@pytest.mark.parametrize("shape", [[], [2, 0], [3, 50]])
@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("", np.float32(0)),
        ("<value=float[1]{-2.5}>", np.float32(-2.5)),
        ("<value=float16[1]{15360}>", np.float16(1)),
        ("<value=bool[1]{1}>", np.True_),
        (f"<value=int64[1]{{{INT64_MIN}}}>", np.int64(INT64_MIN)),
    ],
)
def test_constant_of_shape(shape, attribute, value):
    check_node(f"ConstantOfShape{attribute}(a)", [shape], np.full(shape, value), opset=9)


@pytest.mark.parametrize(
    ("dtype", "arguments", "expected"),
    [
        (np.int64, (3, 9, 3), [3, 6]),
        (np.int32, (10, 3, -2), [10, 8, 6, 4]),
        (np.int64, (5, 5, 1), []),
        (np.int64, (0, 5, -1), []),
        (np.int16, (-32768, 32767, 30000), [-32768, -2768, 27232]),
        (np.int64, (INT64_MIN, INT64_MAX, INT64_MAX), [INT64_MIN, -1, INT64_MAX - 1]),
        (np.int64, (INT64_MAX, INT64_MIN, INT64_MIN), [INT64_MAX, -1]),
        (np.int64, (2**53, 2**53 + 2, 1), [2**53, 2**53 + 1]),
        (np.float32, (1, 2, 0.375), [1, 1.375, 1.75]),
        (np.float32, (0.1, 1.1, 0.5), [0.1, 0.6]),
        (np.float32, (0, -np.inf, 1), []),
        (np.float64, (0, -0.25, -0.1), [0, -0.1, -0.2]),
        (np.float16, (2046, 2052, 1), [2046, 2047, 2048, 2048, 2050, 2052]),
        (ml_dtypes.bfloat16, (1, 3, 0.5), [1, 1.5, 2, 2.5]),
    ],
)
def test_range(dtype, arguments, expected):
    check_node(
        "Range(a, b, c)", [np.array(value, dtype) for value in arguments], np.array(expected, dtype), 27
    )


@pytest.mark.parametrize(("stash_type", "count"), [(1, 2), (11, 3)])
def test_range_computes_in_its_stash_type(stash_type, count):
    # Only float64 sees that the start lies a little below 0.
    arguments = list(np.float16([-(2**-24), 2048, 1024]))
    expected = np.float16([-(2**-24), 1024, 2048][:count])
    check_node(f"Range<stash_type={stash_type}>(a, b, c)", arguments, expected, opset=27)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("ConstantOfShape(a)", [[2, -1]], "'shape' cannot be negative"),
        ("ConstantOfShape(a)", [[2**40, 2**40]], "too many elements"),
        ("ConstantOfShape<value=float[2]{1,2}>(a)", [[2]], "'value' must have one element"),
        ("Range(a, b, c)", [0, 5, 0], "'delta' cannot be 0"),
        ("Range(a, b, c)", [INT64_MIN, INT64_MAX, 1], "does not fit in 63 bits"),
        ("Range(a, b, c)", [0, [4, 5], 1], "'limit' must be one value"),
        ("Range(a, b, c)", [0, np.int32(5), 1], "element types differ"),
        ("Range(a, b, c)", list(np.float32([0, 5, 0])), "'delta' cannot be 0"),
        ("Range(a, b, c)", list(np.float32([0, np.inf, 1])), "has no end"),
        ("Range(a, b, c)", list(np.float32([0, np.nan, 1])), "has no end"),
        ("Range(a, b, c)", list(np.uint8([0, 5, 1])), "uint8"),
        ("Range<stash_type=10>(a, b, c)", list(np.float16([0, 5, 1])), "'stash_type' is 10"),
    ],
)
def test_bad_arguments(call, arguments, message):
    check_refused(call, arguments, message, opset=27)


@pytest.mark.parametrize(
    ("inputs", "nodes", "weights", "expected"),
    [
        ("float[] x", "y = Shape(x)", {}, "int64[?]"),
        ("float[b,n,4] x", "s = Shape<start=1>(x) y = ConstantOfShape(s)", {}, "float32[n,4]"),
        ("int64[2] s", "y = ConstantOfShape(s)", {}, "float32[?,?]"),
        ("float[n] x", "n = Size(x) y = Range(zero, n, one)", {"zero": 0, "one": 1}, "int64[n]"),
        ("float[n,4] x", "n = Size(x) y = Range(n, zero, step)", {"zero": 0, "step": -2}, "int64[2*n]"),
        ("float[n] x", "n = Size(x) y = Range(one, n, one)", {"one": 1}, "int64[max(n-1,0)]"),
        ("int64 n", "y = Range(zero, n, one)", {"zero": 0, "one": 1}, "int64[?]"),
    ],
)
def test_symbolic_shapes(inputs, nodes, weights, expected):
    assert inferred(inputs, nodes, **weights) == expected
