"""TopK and Unique."""

import numpy as np
import onnx
import pytest

import ferrule
from graphs import model, random
from one_node import check_node, check_refused, numbered
from typed_arrays import FLOATS, HALF_FLOATS, NUMBERS, assert_equal, onnx_type, sample


def run(call, x, output_count, threads=1):
    outputs = ", ".join(f"y{i}" for i in range(output_count))
    type_name = onnx.TensorProto.DataType.Name(onnx_type(x.dtype)).lower()
    data = model(f"g ({type_name}[] x) => ({outputs}) {{ {call.format(outputs)} }}", opset=28)
    return list(ferrule.Session(data, intra_threads=threads).run({"x": x}).values())


def comparable(x):
    return x.astype(np.float32) if x.dtype in HALF_FLOATS else x


def top_k(x, k, axis=-1, largest=1):
    """Ranks stand in for the values, since a NaN and the lowest integer cannot be negated."""
    ranks = np.unique(comparable(x), return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, indices, axis), indices]


def check_top_k(x, k, axis=-1, largest=1, threads=1):
    call = f"k = Constant<value_ints=[{k}]>() {{}} = TopK<axis={axis}, largest={largest}>(x, k)"
    for actual, expected in zip(run(call, x, 2, threads), top_k(x, k, axis, largest), strict=True):
        assert_equal(actual, expected)


def with_ties(dtype, *shape):
    """Few distinct values, among them the type's most awkward."""
    if dtype in FLOATS:
        awkward = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
    else:
        awkward = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
    return np.random.default_rng(0).choice(np.concatenate([awkward, sample(dtype, 30)]), shape)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 32, 33, 600])
def test_top_k_is_stable_and_puts_nan_above_all(k, largest, dtype):
    check_top_k(with_ties(dtype, 3, 600), k, largest=largest)


@pytest.mark.parametrize("threads", [1, 3, 8])
@pytest.mark.parametrize("k", [5, 100])
@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((40_000, 2), 0), ((7, 130, 61), -2)])
def test_top_k_shared_among_threads(shape, axis, k, threads):
    check_top_k(np.round(20 * random(*shape)), k, axis, threads=threads)


@pytest.mark.parametrize("k", [3, 40])
def test_top_k_where_each_element_beats_the_last(k):
    check_top_k(np.arange(2000), k)


@pytest.mark.parametrize(("shape", "k"), [((2, 5), 2), ((2, 5), 0), ((0, 5), 2), ((2, 0), 0)])
def test_top_k_in_every_version(shape, k):
    x = random(*shape)
    check_node(f"TopK<k={k}>(a)", [x], top_k(x, k), opset=9)
    check_node("TopK(a, b)", [x, [k]], top_k(x, k), opset=10)
    check_node("TopK<sorted=0>(a, b)", [x, [k]], top_k(x, k))


def unique(x, axis=None, ascending=1):
    _, firsts, inverse, counts = np.unique(comparable(x), True, True, True, axis)
    order = np.arange(len(firsts)) if ascending else np.argsort(firsts)
    return [x.take(firsts[order], axis), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("ascending", [0, 1])
def test_unique_numbers(ascending, dtype):
    x = with_ties(dtype, 9, 20)
    outputs = run(f"{{}} = Unique<sorted={ascending}>(x)", x, 4)
    for actual, expected in zip(outputs, unique(x, ascending=ascending), strict=True):
        assert_equal(actual, expected)


@pytest.mark.parametrize(
    "x",
    [
        np.array(["b", "é", "", "ab", "b", "a"], object),
        np.complex64([2 + 1j, 1 + 2j, 2 - 1j, 1 + 2j]),
        np.complex128([1j, -1j, 1j]),
        np.bool_([1, 1, 0]),
        np.array(5),
        random(0, 3),
    ],
)
def test_unique_of_other_types_and_shapes(x):
    for output_count in (1, 4):
        check_node("Unique(a)", [x], unique(x)[:output_count])


@pytest.mark.parametrize("ascending", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis"), [((20, 3), 0), ((2, 30, 2), 1), ((3, 20), -1), ((0, 2), 0), ((3, 0), 0)]
)
def test_unique_slices(shape, axis, ascending):
    x = np.int32(random(*shape) > 0) - 1
    check_node(f"Unique<axis={axis}, sorted={ascending}>(a)", [x], unique(x, axis, ascending))


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("TopK(a, b)", [numbered(3), [4]], "has only 3 elements"),
        ("TopK(a, b)", [numbered(3), [-1]], "'K' cannot be negative"),
        ("TopK(a, b)", [numbered(3), [1, 1]], "'K' must be one value"),
        ("TopK(a, b)", [numbered(), [1]], "out of range"),
        ("TopK(a, b)", [np.bool_([1]), [1]], "TopK is not implemented for bool"),
        ("Unique<axis=1>(a)", [numbered(3)], "out of range"),
        ("Unique<sorted=2>(a)", [numbered(3)], "must be 0 or 1"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message, output_count=2)
