import math

import ml_dtypes
import numpy as np
import pytest

import ferrule
from graphs import check, model, random
from one_node import check_node, numbered
from typed_arrays import FLOATS, INTEGERS, NUMBERS, SIGNED, apply, assert_equal, assert_rounds_to, sample

# The references meet overflow and NaN on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.5, -2.5, 30.0, -30.0, 200.0, -200.0, INF, -INF, NAN]
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elu(x, alpha):
    return np.where(x < 0, np.float32(alpha) * np.expm1(x), x)


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


FUNCTIONS = [
    ("Abs", {}, np.abs),
    ("Neg", {}, np.negative),
    ("Sign", {}, np.sign),
    ("Sqrt", {}, np.sqrt),
    ("Reciprocal", {}, np.reciprocal),
    ("Exp", {}, np.exp),
    ("Log", {}, np.log),
    ("Erf", {}, erf),
    ("Sin", {}, np.sin),
    ("Cos", {}, np.cos),
    ("Tan", {}, np.tan),
    ("Asin", {}, np.arcsin),
    ("Acos", {}, np.arccos),
    ("Atan", {}, np.arctan),
    ("Sinh", {}, np.sinh),
    ("Cosh", {}, np.cosh),
    ("Tanh", {}, np.tanh),
    ("Asinh", {}, np.arcsinh),
    ("Acosh", {}, np.arccosh),
    ("Atanh", {}, np.arctanh),
    ("Expm1", {}, np.expm1),
    ("Log1p", {}, np.log1p),
    ("Sigmoid", {}, sigmoid),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("LeakyRelu", {}, lambda x: np.where(x < 0, np.float32(0.01) * x, x)),
    ("LeakyRelu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * x, x)),
    ("Elu", {}, lambda x: elu(x, 1)),
    ("Elu", {"alpha": 0.5}, lambda x: elu(x, 0.5)),
    ("Selu", {}, lambda x: 1.05070102214813232421875 * elu(x, 1.67326319217681884765625)),
    ("Selu", {"alpha": 2.0, "gamma": 3.0}, lambda x: 3 * elu(x, 2)),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, lambda x: x / (1 + np.abs(x))),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Celu", {}, lambda x: elu(x, 1)),
    ("Celu", {"alpha": 2.0}, lambda x: 2 * elu(x / 2, 1)),
    ("ThresholdedRelu", {}, lambda x: np.where(x > 1, x, 0)),
    ("ThresholdedRelu", {"alpha": -0.5}, lambda x: np.where(x > -0.5, x, 0)),
    ("Shrink", {}, lambda x: np.where(np.abs(x) > 0.5, x, 0)),
    ("Shrink", {"lambd": 1.5, "bias": 2.0}, lambda x: np.where(np.abs(x) > 1.5, x - 2 * np.sign(x), 0)),
    ("HardSigmoid", {}, lambda x: np.clip(np.float32(0.2) * x + 0.5, 0, 1)),
    ("HardSigmoid", {"alpha": 0.5, "beta": 0.25}, lambda x: np.clip(x / 2 + 0.25, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Gelu", {}, lambda x: x / 2 * (1 + erf(x / math.sqrt(2)))),
    ("Gelu", {"approximate": "tanh"}, gelu_tanh),
    ("Swish", {}, lambda x: x * sigmoid(x)),
    ("Swish", {"alpha": 1.5}, lambda x: x * sigmoid(1.5 * x)),
]

EXACT_BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mod": np.mod,
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}

# Every way that an input can lie under a tile, with rows on both sides of the length at which they are
# staged together, and enough of them for several tiles.
BROADCASTS = [
    ((), ()),
    ((1, 1), ()),
    ((1500,), ()),
    ((1500,), (1500,)),
    ((2, 9, 50, 3), (2, 1, 1, 3)),
    ((3, 20, 63), (63,)),
    ((3, 20, 64), (64,)),
    ((2, 700), (700,)),
    ((300, 5), (300, 1)),
    ((3, 700), (3, 1)),
    ((200, 1), (1, 7)),
    ((4, 1, 3, 1, 2), (5, 1, 6, 1)),
    ((7, 2, 1, 3), (7, 1, 1, 1)),
    ((0, 3), (1, 3)),
    ((2, 1), (0,)),
]


def all_pairs(dtype):
    """Two arrays that pair every awkward value of a type with every other."""
    if dtype in FLOATS:
        awkward = np.array(SPECIAL, dtype)
    else:
        limits = np.iinfo(dtype)
        awkward = np.array([limits.min, limits.max, limits.max - 1, 0, 1, 3, 8], dtype)
        awkward = np.concatenate([awkward, -awkward])
    values = np.concatenate([awkward, sample(dtype, 8)])
    return np.repeat(values, values.size), np.tile(values, values.size)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "attributes", "reference"), FUNCTIONS)
def test_functions(op, attributes, reference, dtype):
    x = np.concatenate([3 * random(600), SPECIAL]).astype(dtype)
    if op in ("HardSwish", "Gelu", "Swish"):
        x = x[x != -INF]  # Their formulas multiply it by zero.
    assert_rounds_to(apply(op, x, opset=29, **attributes), reference(x.astype(np.float64)), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "reference"), [("Floor", np.floor), ("Ceil", np.ceil), ("Round", np.rint)])
def test_rounding_is_exact_and_keeps_the_sign_of_zero(op, reference, dtype):
    large = np.array([2**23 - 0.5, 2**23 + 1, 2**52 - 0.5, 2**52 + 1, 1e30, 1e-30])
    x = np.concatenate([5 * random(100), large, -large, SPECIAL]).astype(dtype)
    y = apply(op, x)
    assert_equal(y, reference(x))
    assert_equal(np.signbit(y[:-1]), np.signbit(x[:-1]))


@pytest.mark.parametrize(
    ("op", "reference", "dtypes"),
    [
        ("Abs", np.abs, INTEGERS),
        ("Sign", np.sign, INTEGERS),
        ("Neg", np.negative, SIGNED),
        ("Relu", lambda x: np.maximum(x, 0), SIGNED),
        ("BitwiseNot", np.invert, INTEGERS),
        ("IsNaN", np.isnan, FLOATS),
        ("IsInf", np.isinf, FLOATS),
    ],
)
def test_exact_functions(op, reference, dtypes):
    for dtype in dtypes:
        _, x = all_pairs(dtype)
        assert_equal(apply(op, x), reference(x))


@pytest.mark.parametrize("negative", [0, 1])
@pytest.mark.parametrize("positive", [0, 1])
def test_is_inf_by_sign(negative, positive):
    y = apply("IsInf", np.float32([-INF, INF, NAN, 0]), detect_negative=negative, detect_positive=positive)
    assert_equal(y, np.bool_([negative, positive, 0, 0]))


def test_erf_of_integers_in_opset_9():
    assert_equal(apply("Erf", np.int32([-9, 0, 1, 9]), opset=9), np.int32([-1, 0, 0, 1]))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_function_of_a_scalar_or_nothing(shape):
    assert_equal(apply("Neg", random(*shape)), -random(*shape))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("op", EXACT_BINARY)
def test_binary_on_awkward_values(op, dtype):
    a, b = all_pairs(dtype)
    assert_equal(apply(op, a, b, opset=28), EXACT_BINARY[op](a, b))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_division_truncates_and_never_traps(dtype):
    a, b = all_pairs(dtype)
    assert_equal(apply("Mod", a, b, fmod=1), np.fmod(a, b))
    assert_equal(apply("Div", a, b), a / b if dtype in FLOATS else (a - np.fmod(a, b)) // b)


def test_floored_remainder_of_zero_has_the_sign_of_the_divisor():
    y = apply("Mod", np.float32([0, -0.0, 4, -4]), np.float32([-1, 1, -2, 2]), opset=28)
    assert np.signbit(y).tolist() == [True, False, True, False]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise(dtype):
    a, b = all_pairs(dtype)
    for op, expected in {"BitwiseAnd": a & b, "BitwiseOr": a | b, "BitwiseXor": a ^ b}.items():
        assert_equal(apply(op, a, b), expected)
    amounts = np.arange(-2, 67).astype(dtype)[:, None]
    assert_equal(apply("BitShift", a, amounts, opset=28, direction="LEFT"), a << amounts)
    assert_equal(apply("BitShift", a, amounts, opset=28, direction="RIGHT"), a >> amounts)


def test_shrink_of_integers_is_exact_and_truncates():
    x = np.int64([-(2**62) - 1, -2, -1, 1, 2, 2**62 + 1])
    assert_equal(apply("Shrink", x, lambd=1.5, bias=0.5), np.int64([-(2**62), -1, 0, 0, 1, 2**62]))
    assert_equal(apply("Shrink", np.uint8([0, 1, 255]), bias=-1.0), np.uint8([0, 2, 255]))


@pytest.mark.parametrize(
    ("op", "attributes", "reference"),
    [row for row in FUNCTIONS if row[0] in ("Expm1", "Log1p", "Atan", "Elu", "Celu", "Softplus", "Mish")],
)
def test_tiny_results_keep_their_precision(op, attributes, reference):
    magnitudes = np.geomspace(1e-20, 80, 5000, dtype=np.float32)
    x = np.concatenate([magnitudes, -magnitudes])
    y = apply(op, x, opset=29, **attributes)
    assert_rounds_to(y, reference(x.astype(np.float64)), np.float32, scale=0)


def test_equal_strings():
    a, b = np.array([["x"], [""], ["xy"]], object), np.array(["xy", "", "y", "x"], object)
    assert_equal(apply("Equal", a, b), a == b)


@pytest.mark.parametrize("dtype", [object, np.complex64, np.complex128])
def test_where_on_strings_and_complex_numbers(dtype):
    condition, a, b = sample(np.bool_, 4, 1, 5), numbered(3, 5, dtype=dtype), numbered(4, 1, 1, dtype=dtype)
    check_node("Where(a, b, c)", [condition, a, b], np.where(condition, a, b))


@pytest.mark.parametrize(
    ("call", "shape", "reference"),
    [
        ("Add(a, b)", (3, 3, 3), np.add),
        ("Sub<broadcast=1>(a, b)", (3,), np.subtract),
        ("Mul<broadcast=1, axis=0>(a, b)", (3,), lambda a, b: a * b[:, None, None]),
        ("Div<broadcast=1, axis=0>(a, b)", (3, 3), lambda a, b: a / b[:, :, None]),
        ("Less<broadcast=1, axis=1>(a, b)", (3,), lambda a, b: a < b[:, None]),
        ("Greater<broadcast=1, axis=1>(a, b)", (), np.greater),
        ("PRelu(a, b)", (3,), lambda a, b: np.where(a < 0, a * b[:, None], a)),
        ("PRelu(a, b)", (1,), lambda a, b: np.where(a < 0, a * b, a)),
    ],
)
def test_broadcasting_before_opset_7(call, shape, reference):
    a, b = random(3, 3, 3), random(*shape, seed=1)
    check_node(call, [a, b], reference(a, b), opset=6)


def test_logic():
    a, b = np.bool_([[0], [1]]), np.bool_([0, 1])
    for op, expected in {"And": a & b, "Or": a | b, "Xor": a ^ b, "Equal": a == b}.items():
        assert_equal(apply(op, a, b), expected)
    assert_equal(apply("Not", a), ~a)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
@pytest.mark.parametrize(("first", "second"), BROADCASTS)
def test_broadcasting(first, second, dtype):
    a, b = sample(dtype, *first), sample(dtype, *second, seed=1)
    assert_equal(apply("Sub", a, b), a - b)
    assert_equal(apply("Sub", b, a), b - a)
    assert_equal(apply("Less", a, b), a < b)


@pytest.mark.parametrize("dtype", [*NUMBERS, np.bool_])
@pytest.mark.parametrize("shapes", [((600,), (600,), ()), ((40, 1), (1, 30), (2, 1, 1)), ((), (5,), (5,))])
def test_where(shapes, dtype):
    condition = sample(np.bool_, *shapes[0])
    a, b = sample(dtype, *shapes[1], seed=1), sample(dtype, *shapes[2], seed=2)
    assert_equal(apply("Where", condition, a, b), np.where(condition, a, b))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shapes", [[(5,)], [(3, 1), (4,)], [(), (), (700,)], [(2, 1), (1,), (2, 9), (9,)]])
@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_any_number_of_inputs(op, shapes, dtype):
    inputs = [sample(dtype, *shape, seed=i) for i, shape in enumerate(shapes)]
    stacked = np.array(np.broadcast_arrays(*inputs), np.float64)
    assert_rounds_to(apply(op, *inputs), getattr(stacked, op.lower())(axis=0), dtype)


def test_mean_of_float16_does_not_overflow_on_the_way():
    x = np.float16([60000])
    assert_equal(apply("Mean", x, x, x), x)


@pytest.mark.parametrize(
    "step", ["Sum(t, u, t)", "Mean(t, u, t, u)", "Sub(s, t)", "Mul(t, t)", "Pow(t, two)"]
)
def test_result_may_take_the_memory_of_an_input(step):
    nodes = f"t = Neg(x) u = Abs(x) s = Neg(two) r = {step} y = Neg(r)"
    data = model(f"g (float[900] x, float two) => (float[900] y) {{ {nodes} }}")
    check(data, {"x": random(900), "two": np.array(2, np.float32)})


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "exponent", [2.0, 3.0, 0.5, -1.5, 0.0, np.int64(2), np.int8(-3), np.uint64(5), [[2.0], [2.5]], [[3.0]]]
)
def test_pow_of_floats(exponent, dtype):
    x = np.concatenate([2 * random(600), [0, NAN, INF]]).astype(dtype)
    exact = x.astype(np.float64) ** np.float64(exponent)
    exponent = exponent if isinstance(exponent, np.integer) else np.array(exponent, dtype)
    assert_rounds_to(apply("Pow", x, exponent), exact, dtype)


@pytest.mark.parametrize(
    ("base", "exponent", "expected"),
    [
        (np.int64([3, -3, 0, 2]), np.int64([39, 39, 0, 64]), [3**39, -(3**39), 1, 0]),
        (np.int32([1, -1, -1, 2, 0]), np.int32([-5, -5, -4, -1, -1]), [1, -1, 1, 0, 0]),
        (np.int32([2, 3]), np.uint8([31, 4]), [-(2**31), 81]),
        (np.int64([3, 10, -4]), np.float32([39, 0.5, 0.5]), [3**39, 3, 0]),
        (np.int64([-1]), np.uint64([2**64 - 1]), [-1]),
        (np.float32([-1, -1]), np.int64([2**62 + 1, 2**62]), [-1, 1]),
        (np.float32([4]), np.float64([0.5]), [2]),
    ],
)
def test_pow_of_mixed_types(base, exponent, expected):
    assert_equal(apply("Pow", base, exponent), np.array(expected, base.dtype))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(("low", "high"), [(1, 7), (7, 1), (1, None), (None, 7), (None, None)])
def test_clip(low, high, dtype):
    _, x = all_pairs(dtype)
    limits = ml_dtypes.finfo(dtype) if dtype in FLOATS else np.iinfo(dtype)
    expected = np.minimum(np.maximum(x, dtype(low or limits.min)), dtype(high or limits.max))
    assert_equal(apply("Clip", x, low and dtype(low), high and dtype(high)), expected)


def test_clip_with_unusual_bounds():
    assert_equal(apply("Clip", np.float32(5), np.float32([0]), np.float32([2])), np.float32(2))
    assert_equal(apply("Clip", np.float32([1, 5]), np.float32(NAN)), np.float32([NAN, NAN]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_clip_with_attributes_before_opset_11(dtype):
    x = dtype([-2, 0.25, 2])
    assert_equal(apply("Clip", x, opset=7, min=-1.0, max=0.5), dtype([-1, 0.25, 0.5]))
    assert_equal(apply("Clip", x, opset=10, max=0.0), dtype([-2, 0, 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("Gelu", [(300_007,)]),
        ("Mul", [(3, 101, 103, 11), (3, 1, 1, 11)]),
        ("Div", [(1009, 307), (1009, 1)]),
        ("Mean", [(30_011, 7), (7,), (30_011, 1)]),
    ],
)
def test_same_bits_at_any_thread_count(op, shapes, dtype):
    inputs = [sample(dtype, *shape) for shape in shapes]
    assert apply(op, *inputs, threads=3).tobytes() == apply(op, *inputs, threads=1).tobytes()


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [random(2), random(3)], {}, "do not broadcast"),
        ("Add", [random(2), np.float64([1, 2])], {}, "element types differ"),
        ("Add", [np.bool_([1]), np.bool_([1])], {}, "Add is not implemented for bool"),
        ("Sqrt", [np.int32([4])], {}, "Sqrt is not implemented for int32"),
        ("And", [random(2), random(2)], {}, "And is not implemented for float32"),
        ("Where", [random(2), random(2), random(2)], {}, "'condition' must be bool"),
        ("PRelu", [random(1, 3), random(2, 3)], {}, "does not broadcast to the input"),
        ("Clip", [random(2), random(2)], {}, "must be one value"),
        ("Mod", [random(2), random(2)], {"fmod": 2}, "must be 0 or 1"),
        ("Gelu", [random(2)], {"approximate": "fast"}, "must be 'none' or 'tanh'"),
        ("Add", [random(2, 2), random(2)], {"opset": 6, "broadcast": 1, "axis": 2}, "does not fit into"),
        ("Add", [random(2, 2), random(2)], {"opset": 7, "broadcast": 1}, "the attribute 'broadcast'"),
        ("BitShift", [np.uint8([1]), np.uint8([1])], {"direction": "UP"}, "must be 'LEFT' or 'RIGHT'"),
        ("BitwiseNot", [random(2)], {}, "BitwiseNot is not implemented for float32"),
        ("Equal", [np.complex64([1]), np.complex64([1])], {}, "Equal is not implemented for complex64"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(ferrule.Error, match=message):
        apply(op, *inputs, **attributes)


@pytest.mark.parametrize(
    ("op", "peak"), [("Cos", 0), ("Cos", np.pi), ("Sin", np.pi / 2), ("Sin", -np.pi / 2)]
)
def test_sines_never_pass_one(op, peak):
    x = np.linspace(peak - 1e-3, peak + 1e-3, 20001, dtype=np.float32)
    y = ferrule.Session(model(f"g (float[n] x) => (float[n] y) {{ y = {op}(x) }}")).run({"x": x})["y"]
    assert np.abs(y).max() == 1
