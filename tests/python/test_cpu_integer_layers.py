"""Products and convolutions of bytes, and what is fused onto them."""

import itertools

import numpy as np
import pytest

import ferrule
from graphs import check, computing_steps, model, op_types, random, run_ort
from test_layers import CONVOLUTIONS, check_everywhere

TYPES = list(itertools.product([np.uint8, np.int8], repeat=2))
F = np.float32


def draw(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape).astype(dtype)


def graph(body, inputs, weights, outputs="y"):
    def declared(name, x):
        dims = f"[{','.join(map(str, x.shape))}]" if x.shape else ""
        return f"{x.dtype.name.removesuffix('32')}{dims} {name}"

    arguments = ", ".join(declared(name, x) for name, x in inputs.items())
    return model(f"g ({arguments}) => ({outputs}) {{ {body} }}", weights, opset=21)


def as_written(data, inputs):
    return list(ferrule.Session(data, optimize=False).run(inputs).values())


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize(
    ("shape", "columns", "zeros"),
    [
        ((2, 67, 130), 71, (71,)),
        ((1, 64), 300, ()),
        ((33,), 5, (5,)),
        ((300, 8), 24, None),
        ((7, 9001), 3, ()),
    ],
)
def test_matrix_products_are_exact(left, right, shape, columns, zeros):
    inputs = {"x": draw(left, *shape), "x0": draw(left)}
    weights = {"w": draw(right, shape[-1], columns), "w0": draw(right, *zeros or ())}
    body = "y = MatMulInteger(x, w)" if zeros is None else "y = MatMulInteger(x, w, x0, w0)"
    x0, w0 = (0, 0) if zeros is None else (inputs["x0"], weights["w0"])
    expected = (inputs["x"].astype(np.int32) - x0) @ (weights["w"].astype(np.int32) - w0)
    assert check_everywhere(graph(body, inputs, weights), inputs, [expected]) == ["gemm.int8"]


@pytest.mark.parametrize(("depth", "total"), [(64, -255 * 128 * 64), (70000, -255 * 128 * 70000 + 2**32)])
def test_the_largest_products_do_not_saturate_and_sums_wrap(depth, total):
    inputs = {"x": np.full((2, depth), 255, np.uint8)}
    data = graph("y = MatMulInteger(x, w)", inputs, {"w": np.full((depth, 3), -128, np.int8)})
    assert check_everywhere(data, inputs, [np.full((2, 3), total, np.int32)]) == ["gemm.int8"]


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("left", [np.uint8, np.int8])
def test_a_few_large_neighbours_among_small_weights_are_exact(left, groups):
    w = draw(np.int8, 150, 203, 3) // 2
    for index, pair in enumerate([(127, 127), (-128, -128), (64, 65), (-128, -1), (64, 64), (127, -128)]):
        for column in (index, 70 + index, 149 - index):
            w[column, 7 * index : 7 * index + 2, index % 3] = pair
    inputs = {"x": draw(left, 1, 203 * groups, 60) | left(0x70)}
    data = graph(f"y = ConvInteger<group={groups}>(x, w)", inputs, {"w": w})
    assert "conv.int8" in check_everywhere(data, inputs, as_written(data, inputs))


MORE_CONVOLUTIONS = [
    ("", (1, 5, 9, 70), (5, 1, 1, 65), "group=5"),
    ("", (2, 19, 12, 5), (19, 1, 3, 2), "group=19, dilations=[4,1], pads=[6,1,3,0]"),
    ("", (1, 6, 3, 4, 5), (6, 1, 2, 2, 2), "group=6"),
]


@pytest.mark.parametrize(("index", "case"), list(enumerate(CONVOLUTIONS + MORE_CONVOLUTIONS)))
def test_convolutions_are_exact(index, case):
    _, image, filters, attributes = case
    left, right = TYPES[index % 4]
    inputs = {"x": draw(left, *image), "x0": draw(left, seed=index)}
    weights = {"w": draw(right, *filters), "w0": draw(right, *filters[: index % 3 % 2], seed=index)}
    data = graph(f"y = ConvInteger<{attributes}>(x, w, x0, w0)", inputs, weights)
    kernels = check_everywhere(data, inputs, as_written(data, inputs))
    # A handful of weights is folded before it can be recognized.
    assert any(name.startswith("conv.int8") for name in kernels) == (weights["w"].size > 32)


def test_depthwise_sums_are_exact_at_their_limit():
    inputs = {"x": np.full((1, 2, 8, 8), 255, np.uint8)}
    weights = {"w": np.array([255, 0], np.uint8).repeat(64).reshape(2, 1, 8, 8)}
    weights |= {"x0": np.uint8(0), "w0": np.array([0, 255], np.uint8)}
    data = graph("y = ConvInteger<group=2>(x, w, x0, w0)", inputs, weights)
    expected = np.array([1, -1], np.int32).reshape(1, 2, 1, 1) * 64 * 255 * 255
    assert "conv.int8.depthwise" in check_everywhere(data, inputs, [expected])


@pytest.mark.parametrize(("left", "right"), TYPES)
def test_qlinear_operators_are_one_step(left, right):
    scales = {"xs": F(0.02), "ws": np.abs(random(24)) / 100, "ys": F(0.3), "x0": draw(left), "y0": draw(left)}
    scales |= {"w0": draw(right, 24), "b": (random(24) * 3000).astype(np.int32)}
    cases = {
        "conv.int8+quantize": ("QLinearConv<pads=[1,1,1,1]>", (1, 8, 9, 9), (24, 8, 3, 3), ", b"),
        "gemm.int8+quantize": ("QLinearMatMul", (3, 5, 40), (40, 24), ""),
    }
    for kernel, (node, x, w, bias) in cases.items():
        inputs = {"x": draw(left, *x)}
        body = f"y = {node}(x, xs, x0, w, ws, w0, ys, y0{bias})"
        data = graph(body, inputs, scales | {"w": draw(right, *w)})
        assert kernel in check_everywhere(data, inputs, as_written(data, inputs))
        assert [op for op in op_types(ferrule.Session(data)) if op != "Transpose"] in (
            ["IntegerConv"],
            ["IntegerLinear"],
        )


DYNAMIC = """q, xs, x0 = DynamicQuantizeLinear(x) s = Mul(xs, ws) i = {node}(q, w, x0, w0)
    f = Cast<to=1>(i) m = Mul(f, s) a = Add(m, b) """


@pytest.mark.parametrize("scales", [(), (48,)])
@pytest.mark.parametrize(
    ("tail", "suffix"),
    [
        ("y = Identity(a)", "+bias"),
        ("y = Gelu(a)", "+bias+gelu"),
        ("r = Add(a, x) y = Relu(r)", "+bias+residual+relu"),
    ],
)
def test_a_dynamically_quantized_layer_takes_its_epilogue(tail, suffix, scales):
    inputs = {"x": random(2, 19, 48)}
    weights = {"w": draw(np.int8, 48, 48), "w0": np.zeros(scales, np.int8), "b": random(48)}
    data = graph(DYNAMIC.format(node="MatMulInteger") + tail, inputs, weights | {"ws": random(*scales) / 99})
    assert check_everywhere(data, inputs, as_written(data, inputs))[-1] == "gemm.int8" + suffix


def test_dynamically_quantized_convolutions_stay_channels_last():
    inputs = {"x": random(1, 6, 11, 12)}
    weights = {"w": draw(np.uint8, 6, 6, 3, 3), "w0": np.uint8(119), "ws": F(0.01), "b": random(6, 1, 1)}
    second = """r = Relu(a) q2, xs2, x2 = DynamicQuantizeLinear(r) s2 = Mul(xs2, ws)
        i2 = ConvInteger(q2, w, x2, w0) f2 = Cast<to=1>(i2) y = Mul(f2, s2)"""
    data = graph(DYNAMIC.format(node="ConvInteger") + second, inputs, weights)
    layer = ["DynamicQuantizeLinear", "Mul", "IntegerConv"]
    assert op_types(check(data, inputs)) == ["Transpose", *layer, *layer, "Transpose"]


@pytest.mark.parametrize(
    ("body", "operand"),
    [
        ("i = MatMulInteger(x, w) f = Cast<to=1>(i) y = Mul(f, c)", random(6, 1)),
        ("i = MatMulInteger(x, w) f = Cast<to=1>(i) y = Mul(f, c)", random(1, 1, 1)),
        ("i = MatMulInteger(x, w) f = Cast<to=11>(i) y = Mul(f, c)", np.float64(0.1)),
        ("i = MatMulInteger(x, w) y = Add(i, c)", np.arange(36, dtype=np.int32).reshape(6, 6)),
        ("i = MatMulInteger(x, w) y = Mul(i, c)", np.int32(3)),
        ("i = MatMulInteger(x, w) y = Relu(i)", np.int32(3)),
        ("y = MatMulInteger(x, w, c)", draw(np.uint8, 6)),
        ("a = Cast<to=6>(x) b = Cast<to=6>(w) d = Sub(a, c) y = MatMul(d, b)", np.int32(256)),
        ("a = Cast<to=6>(x) b = Cast<to=6>(w) d = Sub(b, c) y = MatMul(a, d)", np.int32(-129)),
        (
            "a = Cast<to=6>(x) b = Cast<to=6>(w) d = Sub(b, c) y = MatMul(a, d)",
            np.arange(6, dtype=np.int32)[:, None],
        ),
    ],
)
def test_near_misses_of_integer_products(body, operand):
    inputs = {"x": draw(np.uint8, 6, 6)}
    data = graph(body, inputs, {"w": draw(np.int8, 6, 6), "c": operand})
    check(data, inputs, as_written(data, inputs))


# Scales that are powers of two make every step exact, so fused and unfused results are the same bytes.
def qdq_weights(left, right, *filters, axis=0):
    columns = filters[axis]
    return {
        "w": draw(right, *filters),
        "ws": (2.0 ** -(np.arange(columns) % 3 + 9)).astype(F),
        "w0": draw(right, columns) // 4,
        "b": (np.arange(columns) / 4 - 2).astype(F),
        "xs": F(1 / 16),
        "ms": F(1 / 4),
        "ys": F(1 / 2),
        "x0": draw(left),
        "m0": draw(left, seed=1),
        "y0": draw(left, seed=2),
        "low": F(-3.1),
        "high": F(6),
    }


QDQ = "xf = DequantizeLinear(x, xs, x0) wf = DequantizeLinear<axis={axis}>(w, ws, w0) c = {node} "
REQUANTIZED = "m = QuantizeLinear(c, ms, m0) mf = DequantizeLinear(m, ms, m0) a = Add(xf, mf) "


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize("groups", [1, 2, 20])
@pytest.mark.parametrize(
    ("tail", "suffix", "others"),
    [
        ("y = Identity(c)", "+bias", []),
        ("r = Clip(c, low, high) y = QuantizeLinear(r, ys, y0)", "+bias+quantize", []),
        (REQUANTIZED + "r = Relu(a) y = QuantizeLinear(r, ys, y0)", "+bias+residual+quantize", []),
        (REQUANTIZED + "y = QuantizeLinear(a, ys, y0)", "+bias+residual+quantize", []),
        (
            REQUANTIZED.replace("(m, ms", "(m, ys") + "y = QuantizeLinear(a, ys, y0)",
            "+bias+residual+quantize",
            [],
        ),
        ("r = LeakyRelu<alpha=0.5>(c) y = QuantizeLinear(r, ys, y0)", "+bias+leaky_relu", ["QuantizeLinear"]),
        (
            "a = Add(c, xf) y = QuantizeLinear(a, ys, y0)",
            "+bias+residual",
            ["DequantizeLinear", "QuantizeLinear"],
        ),
    ],
)
def test_qdq_convolutions(tail, suffix, others, groups, left, right):
    inputs = {"image": random(2, 20, 8, 10) * 4}
    body = "p = MaxPool<kernel_shape=[2,2]>(image) x = QuantizeLinear(p, xs, x0) "
    body += QDQ.format(axis=0, node=f"Conv<pads=[1,1,1,1], group={groups}>(xf, wf, b)") + tail
    data = graph(body, inputs, qdq_weights(left, right, 20, 20 // groups, 3, 3))
    kernels = check_everywhere(data, inputs, as_written(data, inputs), tolerance=0)
    assert "conv.int8" + ".depthwise" * (groups == 20) + suffix in kernels
    steps = ["Transpose", "ChannelsLastMaxPool", "QuantizeLinear", "IntegerConv", *others, "Transpose"]
    assert sorted(op_types(ferrule.Session(data))) == sorted(steps)


@pytest.mark.parametrize(
    ("node", "axis", "is_fused"),
    [
        ("MatMul(xf, wf)", 1, True),
        ("Gemm(xf, wf, b)", -1, True),
        ("Gemm<transB=1>(xf, wf, b)", 0, True),
        ("MatMul(xf, wf)", 0, False),
        ("Gemm<transB=1>(xf, wf)", 1, False),
        ("Gemm<transA=1>(xf, wf)", 1, False),
        ("Gemm<alpha=2.0>(xf, wf)", 1, False),
        ("Gemm<beta=2.0>(xf, wf, b)", 1, False),
    ],
)
def test_qdq_products(node, axis, is_fused):
    inputs = {"x": draw(np.int8, 20, 20)}
    body = QDQ.format(axis=axis, node=node) + REQUANTIZED + "y = QuantizeLinear(a, ys, y0)"
    data = graph(body, inputs, qdq_weights(np.int8, np.int8, 20, 20))
    session = check(data, inputs, run_ort(data, inputs))
    assert (op_types(session) == ["IntegerLinear"]) == is_fused


@pytest.mark.parametrize(
    ("tail", "outputs"),
    [
        (REQUANTIZED + "y = QuantizeLinear(a, ys, y0)", "y, m"),
        (REQUANTIZED + "y = QuantizeLinear(a, ys, y0)", "y, c"),
        (REQUANTIZED.replace("(m, ms, m0)", "(m, ms, y0)") + "y = QuantizeLinear(a, ys, y0)", "y"),
        (REQUANTIZED.replace("(xf, mf)", "(mf, mf)") + "y = QuantizeLinear(a, ys, y0)", "y"),
        (REQUANTIZED + "r = Abs(a) y = QuantizeLinear(r, ys, y0)", "y"),
        ("y = QuantizeLinear(c, ws, w0)", "y"),
        ("n = Neg(ys) r = Relu(c) y = QuantizeLinear(r, n, y0)", "y"),
        ("r = Clip(c, high, low) y = QuantizeLinear(r, ys, y0)", "y"),
    ],
)
def test_near_misses_of_requantization(tail, outputs):
    inputs = {"x": draw(np.int8, 20, 20)}
    body = QDQ.format(axis=1, node="MatMul(xf, wf)") + tail
    data = graph(body, inputs, qdq_weights(np.int8, np.int8, 20, 20), outputs)
    session = check(data, inputs, as_written(data, inputs))
    assert not any("residual+quantize" in step.kernel for step in computing_steps(session))


@pytest.mark.parametrize("count", [0, 3])
def test_a_zero_point_of_a_wrong_size_is_refused(count):
    body = QDQ.format(axis=1, node="MatMul(xf, wf)") + "y = Identity(c)"
    weights = qdq_weights(np.int8, np.int8, 20, 20)
    del weights["x0"]
    session = ferrule.Session(model(f"g (int8[2,20] x, int8[k] x0) => (y) {{ {body} }}", weights, opset=21))
    with pytest.raises(ferrule.Error, match="zero point"):
        session.run({"x": draw(np.int8, 2, 20), "x0": draw(np.int8, count)})


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]",
        "kernel_shape=[2,3], dilations=[2,2], strides=[3,2], ceil_mode=1",
    ],
)
@pytest.mark.parametrize(
    ("pool", "outputs", "in_bytes"),
    [
        ("y = MaxPool<{}>(m)", "y", True),
        ("y, i = MaxPool<{}>(m)", "y, i", False),
        ("f = DequantizeLinear(m, ms, m0) p = MaxPool<{}>(f) y = QuantizeLinear(p, ms, m0)", "y", True),
        ("f = DequantizeLinear(m, ms, m0) p = MaxPool<{}>(f) y = QuantizeLinear(p, ys, m0)", "y", False),
        ("f = DequantizeLinear(m, ms, m0) p = MaxPool<{}>(f) y = QuantizeLinear(p, ms, y0)", "y", False),
        (
            "f = DequantizeLinear(m, ms, m0) p, i = MaxPool<{}>(f) y = QuantizeLinear(p, ms, m0)",
            "y, i",
            False,
        ),
    ],
)
def test_a_max_pool_stays_in_bytes(pool, outputs, in_bytes, window, dtype):
    inputs = {"x": draw(dtype, 2, 8, 9, 12)}
    body = QDQ.format(axis=0, node="Conv(xf, wf)") + "m = QuantizeLinear(c, ms, m0) " + pool.format(window)
    data = graph(body, inputs, qdq_weights(dtype, np.int8, 37, 8, 1, 1), outputs)
    session = check(data, inputs, as_written(data, inputs))
    assert (op_types(session) == ["Transpose", "IntegerConv", "ChannelsLastMaxPool", "Transpose"]) == in_bytes
