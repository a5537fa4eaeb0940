"""The 8-bit operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import ferrule
from contrib_nodes import agree, agree_at_any_rank, assert_same_codes, node_model, refused
from graphs import computing_steps, model, op_types, random, run_ort
from typed_arrays import sample

f32, u8, i8 = np.float32, np.uint8, np.int8
BYTES = [u8, i8]


def zero(dtype, offset):
    """A zero point this far from the middle of the type."""
    return dtype(offset + (128 if dtype is u8 else 0))


def operand(dtype, *shape, scale=0.0213, offset=-7):
    return [sample(dtype, *shape, seed=abs(offset)), f32(scale), zero(dtype, offset)]


def result(dtype, scale=0.0371, offset=5):
    return [f32(scale), zero(dtype, offset)]


def weights(dtype, *shape):
    """With 7 bits, since without VNNI ONNX Runtime saturates the sum of two products in 16."""
    return sample(dtype, *shape) // 2


def scales(*shape):
    return np.asarray(np.abs(random(*shape)) * 0.003 + 0.002, f32)


def zeros(dtype, *shape):
    return np.asarray(sample(dtype, *shape, seed=3) // 8)


def without(arrays, *omitted):
    return [None if i in omitted else array for i, array in enumerate(arrays)]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize(("a", "b"), [((3, 70), (3, 70)), ((2, 1, 30), (4, 1)), ((), (200,)), ((0, 3), (3,))])
def test_binary(op, dtype, a, b):
    agree_at_any_rank(op, [*operand(dtype, *a), *operand(dtype, *b, scale=0.0117, offset=20), *result(dtype)])


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_an_omitted_zero_point_is_zero(op, dtype):
    """The schema allows it, but ONNX Runtime's type inference does not."""
    a, b = (sample(dtype, 200, seed=seed) for seed in (0, 1))
    arrays = [a, f32(0.0213), dtype(0), b, f32(0.0117), dtype(0), f32(0.0371), dtype(0)]
    agree_at_any_rank(op, without(arrays, 2, 5, 7), expected=run_ort(*node_model(op, arrays)))


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("omitted", [(), (2, 4)])
@pytest.mark.parametrize(
    ("op", "attributes", "scale"),
    [
        ("QLinearSigmoid", {}, 1 / 256),
        ("QLinearLeakyRelu", {}, 0.0171),
        ("QLinearLeakyRelu", {"alpha": 0.3}, 0.0171),
    ],
)
def test_activations_of_every_code(op, attributes, scale, dtype, omitted):
    arrays = [np.arange(256).astype(dtype), f32(0.0413), zero(dtype, 9), *result(dtype, scale, -100)]
    agree_at_any_rank(op, without(arrays, *omitted), **attributes)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": 1}, {"axis": -2}, {"axis": 2}])
def test_softmax(dtype, opset, axis):
    arrays = [*operand(dtype, 4, 5, 6), *result(dtype, 1 / 256, -128)]
    agree_at_any_rank("QLinearSoftmax", arrays, opset=opset, **axis)


@pytest.mark.parametrize("dtype", BYTES)
def test_where(dtype):
    others = [*operand(dtype, 5, 1, 7), *operand(dtype, 7, scale=0.031, offset=11), *result(dtype)]
    agree_at_any_rank("QLinearWhere", [sample(np.bool_, 6, 1), *others])


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("axis", "shapes"), [(0, [(2, 9)]), (-1, [(9, 2), (9, 5), (9, 11)])])
def test_concat(dtype, axis, shapes):
    parts = [
        operand(dtype, *shape, scale=0.0371 / (i + 1) ** 0.7, offset=5 + i) for i, shape in enumerate(shapes)
    ]
    agree_at_any_rank("QLinearConcat", [*result(dtype), *(x for part in parts for x in part)], axis=axis)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [3]},
        {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1], "count_include_pad": 1},
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
        {
            "kernel_shape": [3, 2],
            "strides": [3, 3],
            "pads": [1, 1, 1, 1],
            "ceil_mode": 1,
            "count_include_pad": 1,
        },
        {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [3, 2], "auto_pad": "SAME_LOWER", "count_include_pad": 1},
    ],
    ids=str,
)
def test_average_pool(dtype, channels_last, attributes):
    shape = (2, 6, 8, 5, 4)[: len(attributes["kernel_shape"]) + 2]
    arrays = [*operand(dtype, *shape), *result(dtype, 0.01731)]
    agree_at_any_rank("QLinearAveragePool", arrays, channels_last=channels_last, **attributes)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("shape", [(2, 9, 7), (2, 5, 4, 6)])
def test_global_average_pool(dtype, channels_last, shape):
    arrays = [*operand(dtype, *shape), *result(dtype, 0.00731)]
    check = agree if channels_last else agree_at_any_rank
    check("QLinearGlobalAveragePool", arrays, channels_last=channels_last)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("axes", "keepdims"), [([1], 0), ([0, -1], 1)])
def test_reduce_mean(dtype, axes, keepdims):
    """ONNX Runtime defines it, but has no kernel for it."""
    x, scale, zero_point = operand(dtype, 7, 9, 11)
    y_scale, y_zero_point = result(dtype, 0.01731)
    real = (x.astype(float) - zero_point) * scale
    codes = np.rint(real.mean(tuple(axes), keepdims=bool(keepdims)) / y_scale) + y_zero_point
    arrays = [x, scale, zero_point, y_scale, y_zero_point]
    agree_at_any_rank(
        "QLinearReduceMean", arrays, expected=[codes.astype(dtype)], axes=axes, keepdims=keepdims
    )


@pytest.mark.parametrize(("x_type", "w_type"), [(u8, u8), (u8, i8), (i8, i8)])
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    ("filters", "per_filter", "attributes"),
    [
        ((5, 6, 3, 3), (), {"pads": [1, 0, 1, 2], "strides": [1, 2]}),
        ((6, 1, 3, 2), (6,), {"group": 6, "dilations": [2, 1], "kernel_shape": [3, 2]}),
        ((4, 3, 3), (4,), {"group": 2, "auto_pad": "SAME_UPPER"}),
    ],
)
def test_conv(x_type, w_type, channels_last, filters, per_filter, attributes):
    spatial = (7, 8)[: len(filters) - 2]
    x = operand(x_type, *((2, *spatial, 6) if channels_last else (2, 6, *spatial)))
    w = [weights(w_type, *filters), scales(*per_filter), w_type(60 if w_type is u8 else 0)]
    bias = [sample(np.int16, *per_filter).astype(np.int32) // 8] if per_filter else []
    agree("QLinearConv", [*x, *w, *result(x_type), *bias], channels_last=channels_last, **attributes)


@pytest.mark.parametrize("dtype", [u8, i8, np.uint16, np.int16])
@pytest.mark.parametrize(("shape", "attributes"), [((), {}), ((4,), {}), ((5,), {"axis": -1})])
def test_quantize_and_dequantize(dtype, shape, attributes):
    parameters = [scales(*shape), zeros(dtype, *shape)]
    agree_at_any_rank("QuantizeLinear", [random(3, 4, 5), *parameters], tolerance=0, **attributes)
    agree_at_any_rank("DequantizeLinear", [sample(dtype, 3, 4, 5), *parameters], tolerance=0, **attributes)


PRODUCTS = [
    # A, B, the shape of B's scale and zero point, and whether there are zero points and a bias.
    ((5, 33), (33, 18), (), True, True),
    ((2, 3, 33), (33, 18), (18,), True, True),
    ((2, 3, 33), (33, 18), (18,), False, True),
    ((33,), (33, 18), (1,), False, False),
    ((2, 3, 33), (2, 33, 18), (2, 1, 18), True, False),
    ((0, 33), (33, 18), (), True, True),
]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("a", "b", "columns", "has_zeros", "has_bias"), PRODUCTS)
def test_dynamic_quantize_matmul(dtype, a, b, columns, has_zeros, has_bias):
    optional = [zeros(dtype, *columns) if has_zeros else None, random(b[-1]) if has_bias else None]
    agree_at_any_rank("DynamicQuantizeMatMul", [random(*a), weights(dtype, *b), scales(*columns), *optional])


@pytest.mark.parametrize(("a_type", "b_type"), [(u8, u8), (u8, i8), (i8, i8)])
@pytest.mark.parametrize(("a", "b", "columns", "has_zeros", "has_bias"), PRODUCTS)
def test_matmul_integer_to_float(a_type, b_type, a, b, columns, has_zeros, has_bias):
    arrays = [sample(a_type, *a), weights(b_type, *b), f32([0.02]), scales(*columns)]
    arrays += [zero(a_type, 3), zeros(b_type, *columns)] if has_zeros else [None, None]
    agree_at_any_rank("MatMulIntegerToFloat", [*arrays, random(b[-1]) if has_bias else None])


@pytest.mark.parametrize(("a_scale", "b_scale"), [((5, 1), (18,)), ((18,), ()), ((), (5, 1))])
def test_the_scales_of_a_product_may_be_for_rows_and_may_be_swapped(a_scale, b_scale):
    arrays = [sample(u8, 5, 33), weights(i8, 33, 18), scales(*a_scale), scales(*b_scale)]
    agree_at_any_rank("MatMulIntegerToFloat", arrays)


def test_a_float16_product_of_all_eight_bits_does_not_overflow():
    a, b, scale = np.full((2, 40), 255, u8), np.full((40, 3), -128, i8), np.float16(2**-8)
    expected = np.full((2, 3), 40 * 255 * -128 / 2**16, np.float16)
    agree_at_any_rank("MatMulIntegerToFloat", [a, b, scale, scale], expected=[expected], tolerance=0)


@pytest.mark.parametrize(("a_type", "b_type"), [(u8, u8), (u8, i8), (i8, i8)])
@pytest.mark.parametrize("quantizes", [False, True])
@pytest.mark.parametrize(
    ("columns", "c", "attributes"),
    [
        ((), None, {}),
        ((1,), (18,), {"transA": 1}),
        ((18,), (18,), {"transB": 1}),
        ((18,), (7, 18), {"alpha": 0.7}),
        ((18,), (7, 1), {"transA": 1, "transB": 1}),
        ((18,), (), {}),
    ],
)
def test_gemm(a_type, b_type, quantizes, columns, c, attributes):
    a = operand(a_type, *((33, 7) if "transA" in attributes else (7, 33)))
    b = weights(b_type, *((18, 33) if "transB" in attributes else (33, 18)))
    bias = None if c is None else sample(np.int16, *c).astype(np.int32)
    arrays = [*a, b, scales(*columns), zeros(b_type, *columns), bias]
    agree_at_any_rank("QGemm", arrays + (result(a_type, 0.0713) if quantizes else []), **attributes)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize(
    ("attributes", "omitted", "outputs"),
    [
        ({}, (3, 4, 5, 6, 7), 1),
        ({"direction": "bidirectional"}, (), 3),
        ({"direction": "reverse", "clip": 0.8, "input_forget": 1}, (4, 7), 2),
        (
            {
                "activations": ["HardSigmoid", "Tanh", "Tanh"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
            (),
            3,
        ),
    ],
)
def test_dynamic_quantize_lstm(dtype, per_row, attributes, omitted, outputs):
    sides, attributes = 1 + (attributes.get("direction") == "bidirectional"), {"hidden_size": 6, **attributes}
    shape = (sides, 24) if per_row else (sides,)
    middle = np.full(shape, 64 if dtype is u8 else 0, dtype)
    stored = [
        (weights(dtype, sides, 5, 24), scales(*shape)),
        (weights(dtype, sides, 6, 24), scales(*shape) * 1.5),
    ]
    state = [random(sides, 3, 6, seed=seed) / 2 for seed in (1, 2)]
    rest = [random(sides, 48) / 4, np.int32([4, 2, 3]), *state, random(sides, 18) / 4]
    arrays = [random(4, 3, 5), *(w for w, _ in stored), *rest, stored[0][1], middle, stored[1][1], middle]
    arrays = without(arrays, *omitted)

    real = [(w.astype(f32) - middle.flat[0]) * scale.reshape(sides, 1, -1) for w, scale in stored]
    floats = [arrays[0], *(w.transpose(0, 2, 1) for w in real), *arrays[3:8]]
    names = ("y", "hidden", "cell")[:outputs]
    exact = run_ort(*node_model("LSTM", floats, names, domain="", **attributes))
    agree_at_any_rank("DynamicQuantizeLSTM", arrays, names, expected=exact, **attributes)
    # ONNX Runtime rounds the input and the hidden state to 8 bits as well.
    agree("DynamicQuantizeLSTM", arrays, names, forms=["values"], tolerance=0.02, **attributes)
    data, _ = node_model("DynamicQuantizeLSTM", arrays, names, known="values", **attributes)
    assert op_types(ferrule.Session(data)) == ["LSTM"]


@pytest.mark.parametrize("w_type", BYTES)
@pytest.mark.parametrize(
    ("columns", "has_zeros", "mask", "past", "attributes"),
    [
        ((), False, None, None, {}),
        ((1,), True, np.int32([5, 2]), None, {"scale": 0.3}),
        ((36,), True, np.int32([4, 5, 0, 1]), None, {}),
        ((36,), True, np.int32([[1, 1, 0, 1, 0], [1, 0, 0, 1, 1]]), None, {"mask_filter_value": -1.0}),
        ((), True, np.int32(np.tri(5, k=1)[None].repeat(2, 0)), None, {}),
        ((36,), False, None, None, {"unidirectional": 1}),
        ((36,), True, None, random(2, 2, 3, 3, 4), {"unidirectional": 1}),
        ((), True, np.int32([8, 6]), random(2, 2, 3, 3, 4), {}),
    ],
)
def test_attention(w_type, columns, has_zeros, mask, past, attributes):
    x, scale, zero_point = operand(u8, 2, 5, 8, scale=0.0113)
    zero_points = [zero_point, zeros(w_type, *columns)] if has_zeros else [None, None]
    arrays = [x, weights(w_type, 8, 36), random(36), scale, scales(*columns) / 2, mask, *zero_points, past]
    outputs = ("y",) if past is None else ("y", "present")
    agree("QAttention", arrays, outputs, num_heads=3, **attributes)
    data, _ = node_model("QAttention", arrays, outputs, known="values", num_heads=3, **attributes)
    assert [step.kernel for step in computing_steps(ferrule.Session(data))].count("attention") == 1


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("omitted", [(), (7,), (1, 4, 10, 15)])
def test_embeddings(dtype, omitted):
    ids = [np.int32([[3, 0, 10, 7], [1, 2, 9, 0]]), np.int32([[0, 0, 1, 1], [0, 1, 1, 0]])]
    shapes = [(11, 8), (6, 8), (2, 8), (8,), (8,)]
    stored = [operand(dtype, *shape, scale=0.01 + i / 300, offset=i) for i, shape in enumerate(shapes)]
    codes, steps, zero_points = zip(*stored, strict=True)
    arrays = [*ids, *codes, np.int32([[1, 1, 1, 1], [1, 1, 0, 0]]), *steps, *zero_points]
    agree("QEmbedLayerNormalization", without(arrays, *omitted), ("y", "lengths"), epsilon=0.25)


X, Y = operand(u8, 2, 3, 4), result(u8)
GEMM = [*operand(u8, 2, 3), *operand(u8, 3, 4), None]
ATTENTION = [X[0], weights(i8, 4, 6), random(6), X[1], scales()]
LSTM = [random(1, 1, 2), weights(i8, 1, 2, 4), weights(i8, 1, 1, 4), *[None] * 5]


@pytest.mark.parametrize(
    ("op", "arrays", "attributes", "message"),
    [
        ("QLinearAdd", X[:1], {}, "it has 1 inputs, but needs at least 7"),
        ("QLinearAdd", [*X, X[0], scales(3), None, *Y], {}, "of 'B' must be one value each"),
        ("QLinearSigmoid", [random(2), *X[1:], *Y], {}, "'X' must be int8 or uint8, not float32"),
        ("QLinearSigmoid", [*X, scales(3), Y[1]], {}, "of 'y' must be one value each"),
        ("QLinearSoftmax", [*X, *Y], {}, "'opset'"),
        ("QLinearSoftmax", [*X, *Y], {"opset": 11, "axis": 3}, "axis 3"),
        ("QLinearConcat", [*Y, *X, X[0]], {"axis": 0}, "three for each tensor"),
        ("QLinearAveragePool", [*X, *Y], {"kernel_shape": [2], "dilations": [2]}, "'dilations'"),
        ("QLinearGlobalAveragePool", [*operand(u8, 4), *Y], {"channels_last": 1}, "one spatial dimension"),
        ("QuantizeLinear", [random(4), *Y], {"block_size": 2}, "'block_size'"),
        ("QAttention", ATTENTION, {"num_heads": 1, "do_rotary": 1}, "not implemented with 'do_rotary'"),
        (
            "QAttention",
            ATTENTION,
            {"num_heads": 1, "past_present_share_buffer": 1},
            "not implemented with 'past_present_share_buffer'",
        ),
        (
            "QAttention",
            [*ATTENTION, np.ones((2, 1, 3, 3), np.int32)],
            {"num_heads": 1},
            "not implemented with a 'mask_index' of 4 dimensions",
        ),
        ("QGemm", GEMM, {"beta": 2.0}, "'beta'"),
        ("QGemm", [*GEMM, Y[0]], {}, "'y_scale' and 'y_zero_point' must be given together"),
        ("QGemm", [*GEMM[:6], random(4)], {}, "'C' must be int32"),
        (
            "DynamicQuantizeLSTM",
            [*LSTM, *[scales(4), zeros(i8, 4)] * 2],
            {},
            "the shape [1] or [1,4], not [4]",
        ),
        ("DynamicQuantizeLSTM", [*LSTM, *[scales(1), zeros(i8, 1)] * 2], {"layout": 1}, "'layout'"),
    ],
)
def test_refusals(op, arrays, attributes, message):
    refused(message, op, arrays, **attributes)


NETWORK = """g (float[n,3,12,12] x) => (float[n,10] y) {
    first = Conv<pads=[1,1,1,1]>(x, w1, b1)
    leaky = LeakyRelu<alpha=0.1>(first)
    second = Conv<pads=[1,1,1,1]>(leaky, w2)
    gate = Sigmoid(second)
    gated = Mul(second, gate)
    sum = Add(gated, leaky)
    mean = AveragePool<kernel_shape=[2,2], strides=[2,2]>(sum)
    peak = MaxPool<kernel_shape=[2,2], strides=[2,2]>(sum)
    both = Concat<axis=1>(mean, peak)
    pooled = GlobalAveragePool(both)
    flat = Reshape(pooled, rows)
    logits = Gemm<transB=1>(flat, w3, b3)
    y = Softmax(logits)
}"""


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.remaining = [inputs]

    def get_next(self):
        return self.remaining.pop() if self.remaining else None


@pytest.mark.parametrize("activations", [quantization.QuantType.QUInt8, quantization.QuantType.QInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_network_from_the_static_quantizer(tmp_path, activations, per_channel):
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 8, 3, 3), "w3": (10, 16), "b3": (10,)}
    constants = {name: random(*shape) / 5 for name, shape in shapes.items()} | {"rows": np.int64([0, -1])}
    inputs, path = {"x": random(20, 3, 12, 12)}, tmp_path / "quantized.onnx"
    quantization.quantize_static(
        onnx.load_from_string(model(NETWORK, constants)),
        path,
        Calibration(inputs),
        quantization.QuantFormat.QOperator,
        per_channel=per_channel,
        reduce_range=True,
        activation_type=activations,
    )
    written = {node.op_type for node in onnx.load(path).graph.node if node.domain == "com.microsoft"}
    floats = ["LeakyRelu", "Sigmoid", "Mul", "Add", "AveragePool", "Concat", "GlobalAveragePool", "Softmax"]
    assert written == {"QGemm", *(f"QLinear{op}" for op in floats)}
    (expected,) = run_ort(path.read_bytes(), inputs)
    for optimize in (False, True):
        actual = ferrule.Session(path, optimize=optimize).run(inputs)["y"]
        assert_same_codes(np.rint(actual * 256).astype(int), np.rint(expected * 256).astype(int))
