import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ferrule
from typed_arrays import FLOATS, HALF_FLOATS, INTEGERS, NUMBERS, apply, assert_equal, onnx_type, sample

# The references meet overflow and NaN on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
TYPES = [*NUMBERS, np.bool_]


def cast(x, dtype, **options):
    return apply("Cast", x, to=onnx_type(dtype), **options)


@pytest.mark.parametrize("source", TYPES)
def test_every_pair_of_types(source):
    for target in TYPES:
        x = np.concatenate([sample(source, 70), np.array([0, 1], source)])
        if source in FLOATS and target in INTEGERS:
            x = (np.abs(x) * 25).astype(source)  # NumPy promises nothing out of range.
        assert_equal(cast(x, target), x.astype(target))


@pytest.mark.parametrize("dtype", HALF_FLOATS)
def test_every_16_bit_float_widens_exactly_and_comes_back(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    assert_equal(cast(x, np.float32), x.astype(np.float32))
    assert_equal(cast(x.astype(np.float32), dtype), x)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", HALF_FLOATS)
def test_rounding_on_and_beside_every_tie(dtype, source):
    infinity = int(np.array(INF, dtype).view(np.uint16))
    bits = np.arange(infinity + 1, dtype=np.uint16)
    values = bits.view(dtype).astype(np.float64)
    values[-1] = 2 * values[-2] - values[-3]  # Infinity rounds as if it were the next number.
    ties = ((values[:-1] + values[1:]) / 2).astype(source)
    below, above = bits[:-1], bits[1:]
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, INF)])
    expected = np.concatenate([below, np.where(below % 2 == 0, below, above), above])
    assert_equal(cast(x, dtype).view(np.uint16), expected)
    assert_equal(cast(-x, dtype).view(np.uint16), expected | 0x8000)


@pytest.mark.parametrize(("source", "power"), [(np.int32, 30), (np.int64, 62), (np.uint64, 63)])
def test_integers_round_once_to_bfloat16(source, power):
    low, step = 2**power, 2 ** (power - 7)
    tie = low + step // 2
    x = np.array([tie - 1, tie, tie + 1, tie + step - 1, tie + step], source)
    expected = np.array([low, low, low + step, low + step, low + 2 * step], np.float64).astype(bfloat16)
    assert_equal(cast(x, bfloat16), expected)
    if source is not np.uint64:
        assert_equal(cast(-x, bfloat16), -expected)


@pytest.mark.parametrize("target", FLOATS)
def test_nan_infinity_and_what_is_out_of_range(target):
    x = np.array([NAN, INF, -INF, 1e300, 123456.7, 1e-12, -1e-300])
    assert_equal(cast(x, target), x.astype(target))
    smallest_payloads = np.uint32([0x7F800001, 0xFFFFFFFF]).view(np.float32)
    assert np.isnan(cast(smallest_payloads, target)).all()


@pytest.mark.parametrize("source", [np.float32, np.float64, bfloat16])
@pytest.mark.parametrize("target", INTEGERS)
def test_floats_truncate_and_saturate(source, target):
    low, high = np.iinfo(target).min, np.iinfo(target).max
    x = np.array([NAN, INF, -INF, float(high + 1), float(low), 1e30, -1e30, 2.75, -0.75, -2.75] * 4, source)
    assert_equal(
        cast(x, target), np.array([0, high, low, high, low, high, low, 2, 0, max(low, -2)] * 4, target)
    )


def test_all_but_zero_is_true():
    assert_equal(cast(np.float32([0, -0.0, NAN, 1e-45, 100]), np.bool_), np.bool_([0, 0, 1, 1, 1]))
    assert_equal(cast(np.int64([0, 256, 2**32, -1]), np.bool_), np.bool_([0, 1, 1, 1]))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (300_007,)])
def test_shapes_and_threads(shape):
    x = sample(np.float32, *shape)
    assert_equal(cast(x, np.float16, threads=3, opset=7), x.astype(np.float16))


def test_cast_like_takes_only_the_type():
    assert_equal(apply("CastLike", np.float32([1.5, -2.5]), np.zeros((0, 3), np.int8)), np.int8([1, -2]))


def test_attributes_for_8_bit_floats_leave_other_types_alone():
    assert_equal(
        cast(np.float32([1e9, 1.0001]), np.float16, saturate=1, round_mode="up"), np.float16([INF, 1])
    )


@pytest.mark.parametrize(
    ("to", "message"),
    [
        (14, "Cast is not implemented from float32 to complex64"),
        (0, "no element type"),
        (999, "no element type"),
    ],
)
def test_refusals(to, message):
    with pytest.raises(ferrule.Error, match=message):
        apply("Cast", np.float32([1]), to=to)
