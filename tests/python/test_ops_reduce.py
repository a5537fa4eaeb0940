import math

import numpy as np
import pytest

import ferrule
from graphs import model, random
from typed_arrays import FLOATS, INTEGERS, NUMBERS, apply, assert_equal, assert_rounds_to, sample

# The references meet overflow and NaN on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
WIDE_INTEGERS = [np.int32, np.int64, np.uint32, np.uint64]

REFERENCES = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceL1": lambda x, **how: np.sum(np.abs(x), **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}

# Runs and rows, short and in several pieces, apart and merged across axes of size 1.
LAYOUTS = [
    ((7,), [0]),
    ((5, 3), [-1]),
    ((3, 4100), [1]),
    ((2, 49, 300), [1]),
    ((2, 4200, 3), [1]),
    ((2, 7, 7, 20), [1, 2]),
    ((3, 4, 5, 6), [0, 2]),
    ((3, 4, 5, 6), [3, 1]),
    ((3, 70, 2, 40, 2), [0, 2, 4]),
    ((3, 1, 4, 1), [0, 2]),
    ((3, 1, 4), [1]),
    ((1, 1), [0]),
]


def reduce(op, x, axes, **attributes):
    return apply(op, x, None if axes is None else np.int64(axes), **attributes)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", REFERENCES)
def test_floats(op, dtype):
    for shape, axes in [((2, 3, 40), [2]), ((2, 3, 40), [1]), ((2, 3, 4), [0, 2])]:
        x = (1 + random(*shape) / 8).astype(dtype)
        if op in ("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMin", "ReduceProd"):
            x[random(*shape, seed=1) < 0] *= -1
        exact = REFERENCES[op](x.astype(np.float64), axis=tuple(axes), keepdims=True)
        assert_rounds_to(reduce(op, x, axes), exact, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceSumSquare", "ReduceMax"])
def test_layouts(op, shape, axes, dtype):
    x = np.rint(8 * random(*shape)).astype(dtype)  # Whole numbers add exactly in any order.
    expected = np.asarray(REFERENCES[op](x, axis=tuple(axes)), dtype)
    assert_equal(reduce(op, x, axes, keepdims=0), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("op", "dtypes"),
    [
        *[(op, WIDE_INTEGERS) for op in ("ReduceSum", "ReduceProd", "ReduceL1", "ReduceSumSquare")],
        *[(op, [*INTEGERS, np.bool_]) for op in ("ReduceMax", "ReduceMin")],
    ],
)
def test_integers_keep_every_bit_and_wrap(op, dtypes, axis):
    for dtype in dtypes:
        x = sample(dtype, 3, 37)
        assert_equal(reduce(op, x, [axis], keepdims=0), REFERENCES[op](x, axis=axis).astype(dtype))


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("ReduceMean", np.int32([2**31 - 1, 2**31 - 3]), 2**31 - 2),
        ("ReduceMean", np.int64([-3, -4]), -3),
        ("ReduceMean", np.uint64([2**63, 2]), 2**62 + 1),
        ("ReduceMean", np.float16([60000, 60000]), 60000),
        ("ReduceL2", np.int32([300_000, -400_000]), 500_000),
        ("ReduceLogSum", np.int64([10, 11]), 3),
        ("ReduceLogSumExp", np.int32([1000, 1000, 1000]), 1001),
        ("ReduceLogSumExp", np.float32([89, 89]), 89.693146),
        ("ReduceLogSumExp", np.float32([-1000, -INF]), -1000),
        ("ReduceLogSumExp", np.float32([-INF, -INF]), -INF),
        ("ReduceLogSumExp", np.float64([1, INF]), INF),
        ("ReduceLogSumExp", np.float32([INF, NAN]), NAN),
    ],
)
def test_values_at_the_limits(op, x, expected):
    assert_equal(reduce(op, x, None), np.array([expected], x.dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
def test_nan_wins_wherever_it_stands(op, dtype):
    x = sample(dtype, 70, 70)
    np.fill_diagonal(x, NAN)
    for axis in (0, 1):
        assert np.isnan(reduce(op, x, [axis])).all()


@pytest.mark.parametrize(
    ("op", "dtype", "expected"),
    [
        *[(op, np.float32, 0) for op in ("ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare")],
        *[(op, np.float32, -INF) for op in ("ReduceMax", "ReduceLogSum", "ReduceLogSumExp")],
        ("ReduceMin", np.float16, INF),
        ("ReduceMean", np.float32, NAN),
        ("ReduceMean", np.int32, 0),
        ("ReduceProd", np.int64, 1),
        ("ReduceMax", np.int8, -128),
        ("ReduceMax", np.bool_, False),
        ("ReduceMin", np.bool_, True),
    ],
)
def test_nothing_to_reduce(op, dtype, expected):
    x = np.zeros((2, 0, 3), dtype)
    assert_equal(reduce(op, x, [1]), np.full((2, 1, 3), expected, dtype))
    assert_equal(reduce(op, x, [0]), np.zeros((1, 0, 3), dtype))


@pytest.mark.parametrize("op", REFERENCES)
def test_ways_to_name_the_axes(op):
    x = 1 + random(2, 3, 4) / 8

    def expect(y, axis, of=x):
        assert_rounds_to(y, REFERENCES[op](of.astype(np.float64), axis=axis, keepdims=True), np.float32)

    expect(apply(op, x, opset=7, axes=[1]), 1)
    expect(apply(op, x, opset=12, axes=[-1, 0]), (0, 2))
    expect(apply(op, x, opset=12), None)
    for axes in (None, []):
        expect(reduce(op, x, axes), None)
        expect(reduce(op, x, axes, noop_with_empty_axes=1), ())
    expect(reduce(op, x[0, 0, 0], None), None, of=x[0, 0, 0])


def test_axes_that_change_between_runs():
    session = ferrule.Session(model("g (float[3,3] x, int64[1] a) => (float[m,n] y) { y = ReduceMax(x, a) }"))
    x = random(3, 3)
    for axis in (0, 1, 0):
        assert_equal(session.run({"x": x, "a": np.int64([axis])})["y"], x.max(axis, keepdims=True))


@pytest.mark.parametrize("shape", [(3_000_000,), (1_000_000, 3)])
def test_long_sums_stay_accurate(shape):
    # Added one by one, these are off by a hundredth.
    y = reduce("ReduceMean", np.full(shape, 0.1, np.float32), [0])
    np.testing.assert_allclose(y, 0.1, rtol=2e-6)


@pytest.mark.parametrize("op", ["ReduceMean", "ReduceL2", "ReduceLogSumExp"])
@pytest.mark.parametrize(
    ("shape", "axes"), [((400_009,), [0]), ((1009, 307), [1]), ((2, 3001, 67), [1]), ((61, 67, 71), [0, 2])]
)
def test_same_bits_at_any_thread_count(op, shape, axes):
    x = random(*shape)
    assert reduce(op, x, axes, threads=3).tobytes() == reduce(op, x, axes, threads=1).tobytes()


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize(("op", "reference"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_arg_reduce(op, reference, last, dtype):
    choices = sample(dtype, 40)  # Few enough that extremes repeat.
    if dtype in FLOATS:
        choices[:3] = NAN, INF, -INF
    x = np.random.default_rng(0).choice(choices, (3, 30, 270))
    for axis in (0, 1, -1):
        wide = x.astype(np.float64) if dtype in FLOATS else x
        expected = x.shape[axis] - 1 - reference(np.flip(wide, axis), axis) if last else reference(wide, axis)
        assert_equal(apply(op, x, axis=axis, keepdims=0, select_last_index=last, threads=3), expected)


def test_arg_reduce_defaults_and_empty_results():
    assert_equal(apply("ArgMax", np.float32([[1, 5], [3, 5]]), opset=7), np.int64([[1, 0]]))
    assert_equal(apply("ArgMin", random(3, 0)), np.zeros((1, 0), np.int64))


@pytest.mark.parametrize("dtype", FLOATS + WIDE_INTEGERS)
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_cum_sum(reverse, exclusive, dtype):
    x = np.rint(4 * random(2, 5, 257)).astype(dtype) if dtype in FLOATS else sample(dtype, 2, 5, 257)
    wide = x.astype(np.float64) if dtype in FLOATS else x
    for axis in (np.int32(0), np.int64(1), np.int64(-1)):
        sums = np.flip(np.cumsum(np.flip(wide, axis), axis), axis) if reverse else np.cumsum(wide, axis)
        expected = (sums - wide if exclusive else sums).astype(dtype)
        assert_equal(apply("CumSum", x, axis, exclusive=exclusive, reverse=reverse, threads=3), expected)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("ReduceSum", [random(2), np.int64([1])], "axis 1 is out of range"),
        ("ReduceSum", [random(2), np.float32([0])], "'axes' must be int64"),
        ("ReduceSum", [np.bool_([1])], "ReduceSum is not implemented for bool"),
        ("ArgMax", [random(0, 2)], "no element to choose"),
        ("ArgMax", [random()], "axis 0 is out of range"),
        ("CumSum", [random(2), np.int64(-2)], "axis -2 is out of range"),
        ("CumSum", [random(2), np.int64([0, 0])], "must be one value"),
    ],
)
def test_refusals(op, inputs, message):
    with pytest.raises(ferrule.Error, match=message):
        apply(op, *inputs)
