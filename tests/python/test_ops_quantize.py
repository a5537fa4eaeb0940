import ml_dtypes
import numpy as np
import onnx
import onnx.reference
import pytest

import ferrule
from graphs import check, model, random
from one_node import check_node, check_refused
from typed_arrays import apply, assert_equal, onnx_type, sample

F = np.float32
INTEGERS = [
    np.int8,
    np.uint8,
    np.int16,
    np.uint16,
    ml_dtypes.int4,
    ml_dtypes.uint4,
    ml_dtypes.int2,
    ml_dtypes.uint2,
]
FORMATS = {
    (32, 17): "mxfp4", (32, 18): "q4_0 iq4_nl", (32, 20): "q4_1", (32, 22): "q5_0", (32, 24): "q5_1",
    (32, 34): "q8_0", (32, 36): "q8_1", (64, 18): "q2_0", (64, 36): "nvfp4", (128, 18): "q1_0",
    (256, 54): "tq1_0", (256, 66): "tq2_0", (256, 84): "q2_k", (256, 110): "q3_k", (256, 136): "iq4_xs",
    (256, 144): "q4_k", (256, 176): "q5_k", (256, 210): "q6_k", (256, 292): "q8_k",
}  # fmt: skip


def reference(op, *inputs, **attributes):
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    node = onnx.helper.make_node(op, list(feeds), ["y"], **attributes)
    with np.errstate(all="ignore"):
        return onnx.reference.ReferenceEvaluator(node).run(None, feeds)[0]


def scales(*shape):
    return np.asarray(np.abs(random(*shape)) / 50 + F(0.01))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(
    ("shape", "axis", "block"),
    [((), 7, 0), ((3,), 0, 0), ((37,), 1, 0), ((331,), -1, 0), ((3, 8, 331), 1, 5), ((3, 37, 11), -1, 32)],
)
def test_every_granularity(dtype, shape, axis, block):
    x, scale, zero = random(3, 37, 331), scales(*shape), (sample(np.uint8, *shape) % 2).astype(dtype)

    def spread(values):
        if block:
            return values.repeat(block, axis).take(range(x.shape[axis]), axis)
        return np.moveaxis(values.reshape(-1, 1, 1), 0, axis) if shape else values

    limits, offset = ml_dtypes.iinfo(dtype), spread(zero.astype(F))
    levels = np.clip(np.rint(x / spread(scale)) + offset, limits.min, limits.max)
    options = {"axis": axis, "block_size": block, "opset": 25, "threads": 3}
    y = apply("QuantizeLinear", x, scale, zero, **options)
    assert_equal(y, levels.astype(dtype))
    assert_equal(apply("DequantizeLinear", y, scale, zero, **options), (levels - offset) * spread(scale))


@pytest.mark.parametrize(
    ("call", "arguments", "expected"),
    [
        ("QuantizeLinear(a, b, c)", [F([0.5, 1.5, -0.5, 1e30, -np.inf, np.nan]), F(1), np.int8(1)],
         np.int8([1, 3, 1, 127, -128, -128])),
        ("QuantizeLinear(a, b)", [F(3), F(2)], np.uint8(2)),
        ("QuantizeLinear(a, b)", [random(0, 2), F([1, 2])], np.zeros((0, 2), np.uint8)),
        ("QuantizeLinear<output_dtype=4>(a, b)", [F([2049]), np.float16(1)], np.uint16([2048])),
        ("QuantizeLinear<output_dtype=4, precision=1>(a, b)", [F([2049]), np.float16(1)], np.uint16([2049])),
        ("QuantizeLinear(a, b)", [np.int32([2**29 + 1]), np.int32(2**30)], np.uint8([1])),
        ("QuantizeLinear(a, b)", [F([12]), np.array(4, ml_dtypes.float8_e8m0fnu)], np.uint8([3])),
        ("DequantizeLinear(a, b)", [np.int32([-100000]), F(0.5)], F([-50000])),
        ("DequantizeLinear(a, b)", [np.uint16([65535]), np.float16(0.5)], np.float16([32768])),
        ("DequantizeLinear<output_dtype=1>(a, b)",
         [np.array([1.5], ml_dtypes.float8_e5m2), np.array(4, ml_dtypes.float8_e8m0fnu)], F([6])),
        ("DynamicQuantizeLinear(a)", [F([0, 0])], [np.uint8([0, 0]), F(1), np.uint8(0)]),
        ("DynamicQuantizeLinear(a)", [F([])], [np.uint8([]), F(1), np.uint8(0)]),
        ("DynamicQuantizeLinear(a)", [F([np.nan, -10, 500])], [np.uint8([0, 0, 255]), F(2), np.uint8(5)]),
        ("MatMulInteger(a, b)", [np.uint8([[255, 255]]), np.int8([[127], [127]])], np.int32([[64770]])),
        ("MatMulInteger(a, b, c, d)", [np.int8([[1, 2], [3, 4]])] * 2 + [np.int8([1, 2])] * 2,
         np.int32([[2, 2], [4, 4]])),
        ("ConvInteger<pads=[1, 0]>(a, b, c, d)",
         [np.uint8([[[3, 4]]]), np.int8([[[1, 2]], [[5, 7]]]), np.uint8(1), np.int8([0, 4])],
         np.int32([[[4, 8], [6, 11]]])),
        ("QLinearMatMul(a, b, c, d, e, f, g, h)",
         [np.uint8([[1, 2], [3, 4]]), F([1, 2]), np.uint8([0, 1]),
          np.int8([1, 2]), F(1), np.int8(0), F(2), np.int8(1)],
         np.int8([3, 9])),
        ("QLinearMatMul(a, b, c, a, b, c, b, c)",
         [np.array([[1.5]], ml_dtypes.float8_e4m3fn), F(2), np.array(0, ml_dtypes.float8_e4m3fn)],
         np.array([[4.5]], ml_dtypes.float8_e4m3fn)),
    ],
)  # fmt: skip
def test_worked_examples(call, arguments, expected):
    check_node(call, arguments, expected)


def test_dynamic_quantization_matches_onnx_runtime():
    data = model("g (float[n] x) => (uint8[n] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }")
    check(data, {"x": random(100_003)}, tolerance=0, intra_threads=3)


def test_quantized_convolution_matches_onnx_runtime():
    weights = {"xs": F(2**-5), "xz": np.uint8(120), "w": sample(np.uint8, 6, 2, 3, 3), "ws": scales(6)}
    weights |= {"wz": np.uint8([128] * 6), "ys": F(0.25), "b": sample(np.int8, 6).astype(np.int32)}
    call = "QLinearConv<group=2, pads=[1, 1, 1, 1]>(x, xs, xz, w, ws, wz, ys, xz, b)"
    data = model(f"g (uint8[n, 4, h, v] x) => (uint8[n, 6, h, v] y) {{ y = {call} }}", weights)
    check(data, {"x": sample(np.uint8, 2, 4, 7, 5)})


@pytest.mark.parametrize("word", [np.uint8, np.uint32])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (32, 1), (256, 1), (3, 5), (3, 39), (2, 62)])
@pytest.mark.parametrize(("shape", "axis"), [((2, 41, 3), 1), ((5203,), -1), ((2, 0), 1)])
def test_pack_and_unpack(word, radix, group, shape, axis):
    codes = (sample(np.uint16, *shape) % radix).astype(np.uint8)
    form = {"radix": radix, "group_size": group, "axis": axis}
    words = apply("Pack", codes, output_type=onnx_type(word), opset=29, **form)
    assert_equal(words, reference("Pack", codes, output_type=onnx_type(word), **form))
    assert_equal(apply("Unpack", words, np.int64(shape[axis]), opset=29, **form), codes)


@pytest.mark.parametrize(
    ("name", "elements", "size"),
    [(name, *block) for block, names in FORMATS.items() for name in names.split()],
)
def test_block_formats(name, elements, size):
    blocks = 8192 // elements + 1
    x, form = sample(np.uint8, blocks * size), {"format": f"gguf:{name}", "shape": [blocks, elements]}
    assert_equal(apply("DequantizePacked", x, opset=29, **form), reference("DequantizePacked", x, **form))


def test_formats_with_large_codebooks_are_declined():
    with pytest.raises(ferrule.Error, match="not implemented for gguf:iq1_s"):
        apply("DequantizePacked", sample(np.uint8, 50), opset=29, format="gguf:iq1_s", shape=[256])


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (
            "QuantizeLinear(a, b)",
            [random(2, 3), scales(2)],
            "the scale must be a scalar or have the shape [3]",
        ),
        ("QuantizeLinear<block_size=2>(a, b)", [random(2, 3), scales(2, 1)], "the shape [2,2]"),
        ("QuantizeLinear<block_size=-1>(a, b)", [random(2), F(1)], "cannot be negative"),
        ("QuantizeLinear(a, b, c)", [random(2, 3), scales(3), np.int8(0)], "but the zero point has"),
        ("QuantizeLinear<output_dtype=1>(a, b)", [random(2), F(1)], "float32 is not a quantized type"),
        ("DequantizeLinear(a, b, c)", [np.int8([1]), F(1), np.uint8(0)], "must be int8"),
        ("MatMulInteger(a, a)", [np.int32([[1]])], "must be int8 or uint8"),
        ("Pack<bits=2>(a)", [np.uint8([4])], "the code 4 is not below 4"),
        ("Pack<bits=2, radix=3>(a)", [np.uint8([1])], "either 'bits'"),
        ("Pack<radix=3, group_size=40>(a)", [np.uint8([1])], "do not fit"),
        ("Unpack<bits=3>(a, b)", [np.uint8([1]), 3], "3 codes take 2 words"),
        ("Unpack<radix=3, group_size=5>(a, b)", [np.uint8([243]), 5], "a group holds more"),
        ('DequantizePacked<format="gguf:q4_0", shape=[32]>(a)', [np.uint8([1])], "the shape [18]"),
        ('DequantizePacked<format="gguf:q4_0", shape=[31]>(a)', [np.uint8([1])], "a multiple of 32"),
        ('DequantizePacked<format="q4", shape=[32]>(a)', [np.uint8([1])], "there is no format"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message, opset=29)
