import math

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16

import ferrule
from graphs import check, model
from typed_arrays import FLOATS, HALF_FLOATS, INTEGERS, NUMBERS, apply, assert_equal, onnx_type, sample

# The references meet overflow and NaN on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
TYPES = [*NUMBERS, np.bool_]
E4M3, E5M2, POWERS = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu
FNUZ = [ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]
FINITE_FLOATS = [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn, ml_dtypes.float4_e2m1fn]
SMALL_FLOATS = [E4M3, E5M2, *FNUZ, *FINITE_FLOATS]
SMALL_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
SMALL_TYPES = [*SMALL_FLOATS, POWERS, *SMALL_INTEGERS]


def cast(x, dtype, **options):
    return apply("Cast", x, to=onnx_type(dtype), **options)


def every_value(dtype):
    bits = (ml_dtypes.iinfo if dtype in SMALL_INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def assert_values(actual, dtype, expected):
    """The signs of zeros count."""
    assert actual.dtype == dtype
    actual, expected = actual.astype(np.float64), np.asarray(expected).astype(np.float64)
    assert_equal(actual, expected)
    assert_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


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


@pytest.mark.parametrize("dtype", SMALL_TYPES)
def test_every_small_value_widens_exactly_and_comes_back(dtype):
    x = every_value(dtype)
    for wide in [np.int8, np.int64] if dtype in SMALL_INTEGERS else [np.float32, np.float64, bfloat16]:
        widened = cast(x, wide)
        assert_values(widened, wide, x)
        assert_values(cast(widened, dtype, saturate=0), dtype, x)


@pytest.mark.parametrize("small", SMALL_TYPES)
def test_small_types_to_and_from_every_other(small):
    ones = np.ones(5)
    for other in [*TYPES, *SMALL_TYPES]:
        assert_values(cast(ones.astype(other), small), small, ones)
        assert_values(cast(ones.astype(small), other), other, ones)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_small_floats_round_on_and_beside_every_tie(dtype, source):
    values = every_value(dtype).astype(source)
    values = values[np.isfinite(values) & ~np.signbit(values)]
    below, above = values[:-1], values[1:]
    ties = (below + above) / 2
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, INF)])
    expected = np.concatenate([below, np.where(np.arange(below.size) % 2 == 0, below, above), above])
    assert_values(cast(x, dtype), dtype, expected)
    assert_values(cast(-x, dtype), dtype, 0 - expected if dtype in FNUZ else -expected)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_small_floats_out_of_range(dtype, saturate):
    largest = float(ml_dtypes.finfo(dtype).max)
    x = np.array([largest * 1.01, largest * 1.25, -1e300, INF, -INF, NAN])
    far = largest if saturate or dtype in FINITE_FLOATS else INF if dtype is E5M2 else NAN
    expected = [largest, far, -far, far, -far, 0 if dtype in FINITE_FLOATS else NAN]
    assert_values(cast(x, dtype, saturate=saturate), dtype, expected)


@pytest.mark.parametrize("dtype", FNUZ)
def test_infinity_does_not_saturate_to_fnuz_before_opset_24(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    assert_values(cast(np.float32([INF, -INF, 1e9]), dtype, opset=23), dtype, [NAN, NAN, largest])


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 2, 2]), ("down", [1, 1, 1, 1, 1]), ("nearest", [1, 1, 1, 2, 2])]
)
def test_rounding_to_powers_of_two(mode, expected):
    x = np.array([1, 1 + 1e-12, 1.5 - 1e-12, 1.5, 2 - 1e-12])
    for power in (2.0**-127, 2.0**-126, 1, 2.0**126):
        assert_values(cast(x * power, POWERS, round_mode=mode), POWERS, np.array(expected, float) * power)
    integers = np.int64([0, 1, 2**59 - 1, 2**59, 2**60 - 1]) + 2**60
    assert_values(cast(integers, POWERS, round_mode=mode), POWERS, np.array(expected) * 2.0**60)


def test_powers_of_two_out_of_range():
    x = np.array([0, 1e-300, 1e300, INF, NAN])
    assert_values(cast(x, POWERS), POWERS, [2.0**-127, 2.0**-127, 2.0**127, 2.0**127, NAN])
    assert_values(cast(x, POWERS, saturate=0, round_mode="nearest"), POWERS, [NAN] * 5)


@pytest.mark.parametrize("dtype", SMALL_INTEGERS)
def test_small_integers_wrap(dtype):
    x = np.arange(-300, 301)
    assert_equal(cast(x, dtype), x.astype(dtype))
    assert_equal(cast(x.astype(dtype), np.uint16), x.astype(dtype).astype(np.int8).astype(np.uint16))


def test_floats_out_of_range_for_small_integers_give_zero():
    x = np.float32([-9, -8.5, 7.5, 8, INF, NAN])
    assert_values(cast(x, ml_dtypes.int4), ml_dtypes.int4, [0, -8, 7, 0, 0, 0])


@pytest.mark.parametrize("count", [1, 2, 3, 300_007])
def test_packed_types_in_place_and_on_threads(count):
    x = sample(np.uint8, count) % 4
    steps = [ml_dtypes.uint2, ml_dtypes.int4, *FINITE_FLOATS[::-1], E5M2, np.int8, ml_dtypes.uint4, np.uint8]
    nodes = " ".join(f"v{i + 1} = Cast<to={onnx_type(dtype)}>(v{i})" for i, dtype in enumerate(steps))
    data = model(f"g (uint8[n] v0) => (uint8[n] v{len(steps)}) {{ {nodes} }}", opset=28)
    check(data, {"v0": x}, [x], intra_threads=3)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.float32([0.1, 100, -0.0, 1 / 3, 1e30]), ["0.1", "100", "-0", "0.33333334", "1e+30"]),
        (np.float64([1 / 3, INF, -INF, NAN]), ["0.3333333333333333", "INF", "-INF", "NaN"]),
        (np.int64([-(2**63), 0]), ["-9223372036854775808", "0"]),
        (np.uint64([2**64 - 1]), ["18446744073709551615"]),
        (np.bool_([True, False]), ["1", "0"]),
        (np.array([-8, 7, 1], ml_dtypes.int4), ["-8", "7", "1"]),
        (np.array([0.5, -448], E4M3), ["0.5", "-448"]),
        (np.array(["", "any text"], object), ["", "any text"]),
        (np.int8([]), []),
    ],
)
def test_to_strings_and_back(x, expected):
    text = cast(x, object)
    assert text.tolist() == expected
    assert cast(cast(text, x.dtype), object).tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            ["+INF", "inf", "-iNf", "nan", " 1E3\n", "+.5", "5."],
            np.float32([INF, INF, -INF, NAN, 1000, 0.5, 5]),
        ),
        (["1e39", "-1e999", "1e-50", "0.001e-99999999999999999999"], np.float32([INF, -INF, 0, 0])),
        (["1" + "0" * 400, "0." + "0" * 400 + "1e+5", "1" + "0" * 400 + "e-5"], np.float64([INF, 0, INF])),
        (["100.5", "-1e3", "9007199254740993", "1e30"], np.int64([100, -1000, 2**53 + 1, 2**63 - 1])),
        (["300", "-1"], np.uint8([44, 255])),
        (["0.0", "0.5"], np.bool_([False, True])),
    ],
)
def test_forms_of_numbers_in_strings(text, expected):
    assert_equal(cast(np.array(text, object), expected.dtype), expected)


@pytest.mark.parametrize("text", ["", " ", "Hello", "12abc", "1 2", "+-1", "1e"])
def test_strings_that_are_no_numbers(text):
    for dtype in (np.float32, np.int32):
        with pytest.raises(ferrule.Error, match="is not a number"):
            cast(np.array([text], object), dtype)


@pytest.mark.parametrize(
    ("name", "dtype"), [("DOUBLE", np.float64), ("FLOAT", np.float32), ("INT8", np.int8)]
)
def test_the_first_version_names_its_type(name, dtype):
    assert_equal(apply("Cast", np.float16([3]), to=name, opset=1), np.array([3], dtype))


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.float32([1, -0.0]), np.uint32([0x3F800000, 0x80000000])),
        (np.complex64(2j), np.int64(2**62)),
        (np.array([-1, 2, -8], ml_dtypes.int4), np.array([15, 2, 8], ml_dtypes.uint4)),
        (np.uint8([0, 1, 2, 255]), np.bool_([0, 1, 1, 1])),
    ],
)
def test_bit_cast(x, expected):
    y = apply("BitCast", x, to=onnx_type(expected.dtype), opset=26)
    assert (y.dtype, y.shape, y.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("BitCast", {"to": 7}, "float32 has 32 bits, but int64 has 64"),
        ("BitCast", {"to": 8}, "strings have no bits"),
        ("Cast", {"to": 24, "round_mode": "sideways"}, "round_mode must be"),
        ("Cast", {"to": "REAL", "opset": 1}, "no element type"),
    ],
)
def test_bad_attributes(op, attributes, message):
    with pytest.raises(ferrule.Error, match=message):
        apply(op, np.float32([1]), **{"opset": 26, **attributes})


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
