"""Compress, OneHot, EyeLike, ReverseSequence, ScatterElements and Scatter."""

import numpy as np
import pytest

from graphs import check, model, random
from one_node import INT64_MAX, INT64_MIN, MOVABLE_TYPES, check_node, check_refused, numbered
from typed_arrays import NUMBERS, apply, assert_equal, onnx_type


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("condition", [[1, 0, 1], [0, 1], [0], [], [1] + [0] * 20])
def test_compress(condition, axis, dtype):
    x, condition = numbered(3, 4, dtype=dtype), np.array(condition, bool)
    call = "Compress(a, b)" if axis is None else f"Compress<axis={axis}>(a, b)"
    check_node(call, [x, condition], np.compress(condition, x, axis))


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(axis, dtype):
    indices, values = np.int64([[0, 2, -1], [3, -4, INT64_MIN]]), numbered(2, dtype=dtype)
    is_on = np.int64([[0, 2, 2], [9, 9, 9]])[..., None] == np.arange(3)
    check_node(
        f"OneHot<axis={axis}>(a, b, c)", [indices, 3, values], values[np.moveaxis(is_on, -1, axis) * 1]
    )


@pytest.mark.parametrize(
    ("indices", "depth", "opset", "expected"),
    [
        (np.float32([1.9, -1.5]), np.float32([2.5]), 11, [[0, 1], [0, 1]]),
        (np.int8([0, -1]), np.uint8(2), 11, [[1, 0], [0, 1]]),
        (np.int32([0, -1]), np.float16(2), 9, [[1, 0], [0, 0]]),
        (np.uint64([2**64 - 1]), np.int32(2), 11, [[0, 0]]),
        (1, 2, 11, [0, 1]),
        ([1], 0, 11, [[]]),
    ],
)
def test_one_hot_of_any_numbers(indices, depth, opset, expected):
    check_node("OneHot(a, b, c)", [indices, depth, np.int16([0, 1])], np.int16(expected), opset)


@pytest.mark.parametrize("k", [0, 2, -1, 9, INT64_MAX, INT64_MIN])
@pytest.mark.parametrize("shape", [(3, 4), (4, 1), (0, 2)])
def test_eye_like(shape, k):
    check_node(f"EyeLike<k={k}>(a)", [numbered(*shape)], np.eye(*shape, max(-9, min(k, 9)), np.float32))


@pytest.mark.parametrize("dtype", [*NUMBERS, np.bool_])
def test_eye_like_types(dtype):
    assert_equal(apply("EyeLike", random(2, 3), dtype=onnx_type(dtype)), np.eye(2, 3, dtype=dtype))


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize("rest", [(), (2, 3)])
def test_reverse_sequence(rest, dtype):
    x, lengths = numbered(3, 4, *rest, dtype=dtype), [4, 0, 3]
    y = np.stack([x[0, ::-1], x[1], x[2, [2, 1, 0, 3]]])
    check_node("ReverseSequence<batch_axis=0, time_axis=1>(a, b)", [x, lengths], y)
    check_node("ReverseSequence(a, b)", [x.swapaxes(0, 1), lengths], y.swapaxes(0, 1))


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize(("op", "opset"), [("Scatter", 9), ("ScatterElements", 11)])
def test_scatter_elements_into_part_of_the_data(op, opset, dtype):
    x, indices = numbered(3, 4, dtype=dtype), np.int32([[3, 0], [-3, 2]])
    updates = numbered(20, dtype=dtype)[16:].reshape(2, 2)
    y = x.copy()
    np.put_along_axis(y[:2], indices, updates, 1)
    check_node(f"{op}<axis=-1>(a, b, c)", [x, indices, updates], y, opset)
    check_node(f"{op}(a, b, c)", [x, indices[:0], updates[:0]], x, opset)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatter_elements_with_repeated_indices(reduction, axis):
    indices = np.random.default_rng(0).integers(-30, 30, (30, 29, 28))
    call = f'ScatterElements<axis={axis}, reduction="{reduction}">(x, i, u)'
    data = model(f"g (float[30,30,30] x) => (y) {{ y = {call} }}", {"i": indices, "u": random(30, 29, 28)})
    check(data, {"x": random(30, 30, 30)}, intra_threads=3)


@pytest.mark.parametrize(
    ("reduction", "x", "updates", "expected"),
    [
        ("mean", np.int8([-128, 5]), [-128, -1], [-86, 5]),
        ("mean", np.float16([60000, 5]), [60000, 60000], [60000, 5]),
        ("add", np.complex64([1j, 5]), [2, 3j], [2 + 4j, 5]),
        ("mul", np.complex128([1j, 5]), [2, 3j], [-6, 5]),
    ],
)
def test_scatter_elements_reductions_of_other_types(reduction, x, updates, expected):
    arguments = [x, [0, -2], np.array(updates, x.dtype)]
    check_node(
        f'ScatterElements<reduction="{reduction}">(a, b, c)', arguments, np.array(expected, x.dtype), 29
    )


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("Compress(a, b)", [numbered(1), np.bool_([0, 1])], "index 1 is out of range"),
        ("Compress(a, b)", [numbered(2), np.bool_([[1]])], "must be a vector"),
        ("Compress(a, b)", [numbered(2), [1]], "'condition' must be bool"),
        ("OneHot(a, b, c)", [[0], -1, [0, 1]], "'depth' cannot be negative"),
        ("OneHot(a, b, c)", [[0], [2, 2], [0, 1]], "'depth' must be one value"),
        ("OneHot(a, b, c)", [[0], 2, [0]], "must be two values"),
        ("OneHot(a, b, c)", [np.bool_([0]), 2, [0, 1]], "must be numbers"),
        ("EyeLike(a)", [numbered(2)], "must be a matrix"),
        ("EyeLike<dtype=8>(a)", [numbered(2, 2)], "cannot be of string"),
        ("ReverseSequence(a, b)", [numbered(2, 1), [3]], "has the length 3"),
        ("ReverseSequence(a, b)", [numbered(2, 1), [-1]], "has the length -1"),
        ("ReverseSequence(a, b)", [numbered(2, 2), [1]], "the batch has 2 sequences"),
        ("ReverseSequence<time_axis=1>(a, b)", [numbered(2, 1), [1]], "one must be 0 and the other 1"),
        ("ScatterElements(a, b, c)", [[1, 2], [2], [0]], "index 2 is out of range"),
        ("ScatterElements(a, b, c)", [[1, 2], [0], [0, 0]], "differ in shape"),
        ("ScatterElements(a, b, c)", [[[1]], [[0, 0]], [[0, 0]]], "larger than the data"),
        ("ScatterElements(a, b, c)", [[1, 2], [0], numbered(1)], "'updates' must be int64"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message)
