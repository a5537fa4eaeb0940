"""The operators that draw random numbers. The bounds on statistics are about five standard errors."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrule
from graphs import model
from one_node import check_node, check_refused, inferred, numbered
from typed_arrays import FLOATS, NUMBERS, apply, assert_equal, assert_rounds_to, onnx_type

COUNT = 100_001

# Each gives 64 values from x, which holds 0.5, with a seed in place of the braces.
CALLS = [
    ("RandomNormal<shape=[8, 8] {}>()", ", seed=1.0"),
    ("RandomUniform<shape=[8, 8] {}>()", ", seed=1.0"),
    ("RandomNormalLike<mean=0.0 {}>(x)", ", seed=0.0"),
    ("RandomUniformLike<low=0.0 {}>(x)", ", seed=1.5"),
    ("Bernoulli<dtype=1 {}>(x)", ", seed=1.0"),
    ("Multinomial<sample_size=8 {}>(x)", ", seed=1.0"),
    ("Dropout{}(x, , yes)", "<seed=1>"),
]


def twice(call):
    weights = {"x": np.full((8, 8), 0.5, np.float32), "yes": np.True_}
    return ferrule.Session(model(f"g () => (y, z) {{ y = {call} z = {call} }}", weights, opset=22))


def draws(session):
    return [value.tobytes() for value in session.run({}).values()]


@pytest.mark.parametrize("call", [call.format("") for call, _ in CALLS])
def test_without_a_seed_nodes_runs_and_sessions_differ(call):
    session = twice(call)
    assert len({*draws(session), *draws(session), *draws(twice(call))}) == 6


@pytest.mark.parametrize("call", [call.format(seed) for call, seed in CALLS])
def test_a_seed_makes_a_new_session_repeat_the_sequence_for_any_number_of_callers(call):
    first, second = twice(call), twice(call)
    sequence = [draws(first)[0] for _ in range(20)]
    assert len(set(sequence)) == 20
    assert draws(second)[0] == sequence[0]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: draws(second)[0], range(19))) == set(sequence[1:])


@pytest.mark.parametrize("op", ["RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial"])
def test_same_bits_at_any_thread_count(op):
    x = np.full((333, 301), 0.5, np.float32)
    assert_equal(apply(op, x, seed=3.0, threads=3), apply(op, x, seed=3.0))
    assert not np.array_equal(apply(op, x, seed=3.0), apply(op, x, seed=3.5))


@pytest.mark.parametrize("dtype", FLOATS)
def test_normal(dtype):
    y = apply("RandomNormal", shape=[COUNT], mean=1.0, scale=2.0, dtype=onnx_type(dtype), seed=1.0)
    assert (y.dtype, y.shape) == (dtype, (COUNT,))
    z = (y.astype(np.float64) - 1) / 2
    for bound in (-3, -1, 0, 0.5, 2):
        assert np.mean(z < bound) == pytest.approx(math.erfc(-bound / math.sqrt(2)) / 2, abs=0.008)
    assert abs(np.mean(z[1:] * z[:-1])) < 0.016


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_stays_below_its_upper_end(dtype):
    y = apply("RandomUniformLike", np.zeros(COUNT, dtype), low=-1.0, high=3.0, seed=1.0)
    assert y.dtype == dtype
    y = y.astype(np.float64)
    assert -1 <= y.min() < y.max() < 3
    np.testing.assert_allclose(np.histogram(y, 4, (-1, 3))[0] / COUNT, 0.25, atol=0.008)


def test_distributions_without_spread():
    assert_equal(apply("RandomNormal", shape=[3], mean=2.0, scale=0.0), np.float32([2, 2, 2]))
    assert_equal(apply("RandomUniform", shape=[1], low=2.0, high=2.0), np.float32([2]))


@pytest.mark.parametrize("shape", [(), (0, 2), (3,)])
def test_like_takes_only_the_shape(shape):
    y = apply("RandomNormalLike", numbered(*shape, dtype=object), dtype=onnx_type(np.float64))
    assert (y.dtype, y.shape) == (np.float64, shape)
    assert "[n,3]" in str(inferred("float[n,3] x", "y = RandomNormalLike(x)"))


@pytest.mark.parametrize("dtype", [*NUMBERS, np.bool_])
def test_bernoulli(dtype):
    y = apply("Bernoulli", np.tile(np.float16([0, 0.25, 1]), (10_000, 1)), dtype=onnx_type(dtype), seed=1.0)
    assert y.dtype == dtype
    assert y.astype(np.float64).mean(axis=0).tolist() == [0, pytest.approx(0.25, abs=0.022), 1]


@pytest.mark.parametrize(("dtype", "index_type"), [(np.float32, np.int32), (np.float16, np.int64)])
def test_multinomial(dtype, index_type):
    x = dtype([[0, -np.inf, math.log(3)], [1000, 1000, -1000], [np.inf, 5, np.inf]])
    y = apply("Multinomial", x, sample_size=COUNT, dtype=onnx_type(index_type), seed=1.0)
    assert (y.dtype, y.shape) == (index_type, (3, COUNT))
    shares = np.array([np.bincount(row, minlength=3) for row in y]) / COUNT
    expected = np.array([[0.25, 0, 0.75], [0.5, 0.5, 0], [0.5, 0, 0.5]])
    np.testing.assert_allclose(shares, expected, atol=0.008)
    assert not shares[expected == 0].any()


@pytest.mark.parametrize(
    ("call", "arguments", "mask_type", "opset"),
    [
        ("Dropout<is_test=1>(a)", [], np.float32, 6),
        ("Dropout<ratio=0.3>(a)", [], np.float32, 7),
        ("Dropout<ratio=0.3>(a)", [], bool, 10),
        ("Dropout<seed=4>(a, b)", [np.float32(0.3)], bool, 12),
        ("Dropout(a, b, c)", [np.float32(0.3), np.False_], bool, 22),
        ("Dropout(a, b, c)", [np.float32(0), np.True_], bool, 22),
    ],
)
def test_dropout_keeps_everything(call, arguments, mask_type, opset):
    x = numbered(2, 3)
    check_node(call, [x, *arguments], x, opset)
    check_node(call, [x, *arguments], [x, np.ones((2, 3), mask_type)], opset)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("ratio", [None, np.float16(0.25), np.float64(0.9)])
def test_dropout_in_training_has_the_mask_of_the_reference(ratio, dtype):
    x = numbered(20, 7, dtype=dtype)
    share = float(ratio or 0.5)
    mask = np.random.RandomState(7).uniform(size=x.shape) >= share
    assert_rounds_to(
        apply("Dropout", x, ratio, np.True_, seed=7), x.astype(float) * mask / (1 - share), dtype
    )


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("RandomNormalLike(a)", [[1]], "the result cannot be int64"),
        ("RandomUniformLike<dtype=99>(a)", [[1]], "'dtype' is 99"),
        ("RandomUniform<shape=[-1]>()", [[1]], "'shape' cannot be negative"),
        ("RandomUniformLike<high=inf>(a)", [numbered(1)], "must be finite"),
        ("Bernoulli(a)", [[1]], "must be floating-point"),
        ("Multinomial(a)", [numbered(3)], "must be [batch,classes]"),
        ("Multinomial(a)", [numbered(3, 0)], "no class to choose"),
        ("Multinomial(a)", [np.float32([[1, np.nan, 2]])], "has a NaN"),
        ("Multinomial(a)", [np.float32([[-np.inf]])], "no possible class"),
        ("Multinomial<dtype=1>(a)", [numbered(1, 1)], "must be int32 or int64"),
        ("Dropout(a, b, c)", [numbered(2), np.float32(1), np.True_], "at least 0 and below 1"),
        ("Dropout(a, b, c)", [numbered(2), np.float32([]), np.True_], "'ratio' must be one value"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message)


def test_dropout_cannot_train_before_opset_7():
    check_refused("Dropout(a)", [numbered(2, 3)], "Dropout in training mode", opset=6)
