"""Convolution, pooling, matrix products, norms and attention, on every instruction set and thread count."""

import platform

import numpy as np
import pytest

import ferrule
from graphs import check, computing_steps, model, random, run_ort

# A cap above what the processor has runs its best again.
ISAS = ["amx", "avx512", "avx2", "portable"] if platform.machine() == "x86_64" else ["best"]


def check_everywhere(data, inputs, expected=None, tolerance=1e-5):
    """Returns the kernels of the optimized model."""
    expected = expected or run_ort(data, inputs)
    for isa in ISAS:
        session = check(data, inputs, expected, tolerance, cpu={"max_isa": isa})
        alone = session.run(inputs)
        for threads in (2, 5):
            shared = ferrule.Session(data, intra_threads=threads, cpu={"max_isa": isa}).run(inputs)
            assert [y.tobytes() for y in shared.values()] == [y.tobytes() for y in alone.values()]
    return [step.kernel for step in computing_steps(session)]


def typed(values):
    return ", ".join(
        f"float[{','.join(map(str, x.shape))}] {name}".replace("[]", "") for name, x in values.items()
    )


def one_node(node, inputs, weights=None, opset=19, outputs="float[] y"):
    return model(f"g ({typed(inputs)}) => ({outputs}) {{ {node} }}", weights, opset)


# The methods are those of the portable kernels, which have one lane with GCC 12 and four with Clang.
CONVOLUTIONS = [
    ("winograd4", (1, 17, 30, 23), (70, 17, 3, 3), "pads=[1,1,1,1]"),
    ("winograd4", (3, 32, 14, 14), (133, 32, 3, 3), "pads=[0,2,1,0]"),
    ("winograd4", (1, 16, 15, 16), (144, 16, 3, 3), 'auto_pad="SAME_LOWER"'),
    ("winograd2", (1, 40, 7, 7), (130, 40, 3, 3), "pads=[1,1,1,1]"),
    ("direct", (1, 16, 3, 3), (16, 16, 3, 3), "pads=[1,1,1,1]"),
    ("direct", (2, 3, 37, 41), (21, 3, 7, 7), "pads=[3,3,3,3], strides=[2,2]"),
    ("direct", (1, 3, 32, 48), (40, 3, 16, 16), "strides=[16,16]"),
    ("direct", (1, 130, 13, 11), (19, 130, 3, 3), "pads=[1,1,1,1], strides=[2,2]"),
    ("direct", (1, 5, 12, 13), (7, 5, 3, 2), "dilations=[2,3], pads=[2,0,1,4]"),
    ("direct", (2, 12, 9, 9), (18, 4, 3, 3), "group=3, pads=[1,1,1,1]"),
    ("direct", (1, 4, 9, 9), (12, 1, 3, 3), "group=4"),
    ("direct", (2, 20, 301), (33, 20, 5), 'auto_pad="SAME_UPPER", strides=[2]'),
    ("direct", (1, 2, 5, 6, 7), (3, 2, 2, 3, 3), "pads=[1,0,1,0,1,1], strides=[1,2,1]"),
    ("direct", (1, 2, 2, 2), (3, 2, 2, 2), "pads=[3,3,3,3]"),
    ("pointwise", (2, 37, 19, 17), (71, 37, 1, 1), "strides=[1,1]"),
    ("pointwise", (1, 1100, 5, 5), (9, 1100, 1, 1), "strides=[2,2]"),
    ("pointwise", (1, 6, 4, 4), (6, 3, 1, 1), "group=2"),
    ("pointwise", (1, 3, 4, 4), (5, 3, 1, 1), "pads=[0,1,1,0]"),
    ("depthwise", (2, 37, 29, 31), (37, 1, 3, 3), "group=37, pads=[1,1,1,1]"),
    ("depthwise", (1, 20, 15, 15), (20, 1, 5, 5), "group=20, pads=[2,2,2,2], strides=[2,2]"),
    ("depthwise", (2, 211, 9, 25), (211, 1, 5, 5), "group=211, pads=[2,2,2,2]"),
    ("depthwise", (1, 16, 7, 7), (16, 1, 7, 7), "group=16, pads=[3,3,3,3]"),
    ("depthwise", (1, 3, 40), (3, 1, 4), "group=3, dilations=[3], pads=[9,0]"),
    ("depthwise", (1, 18, 4, 5, 6), (18, 1, 3, 3, 3), "group=18, pads=[1,1,1,1,1,1]"),
]


@pytest.mark.parametrize(("method", "image", "weights", "attributes"), CONVOLUTIONS)
def test_convolution(method, image, weights, attributes):
    node = f"y = Conv<{attributes}>(x, w, b)"
    x, parameters = {"x": random(*image)}, {"w": random(*weights), "b": random(weights[0])}
    assert f"conv.{method}+bias" in check_everywhere(one_node(node, x, parameters), x, tolerance=2e-5)
    check(one_node(node, x | parameters), x | parameters)


def test_convolution_with_no_channels_or_images():
    data = model(
        "g (float[n,0,3] x) => (float[] y) { y = Conv(x, w, b) }", {"w": random(2, 0, 2), "b": random(2)}
    )
    for batch in (1, 0):
        check(data, {"x": random(batch, 0, 3)}, [np.broadcast_to(random(2)[:, None], (batch, 2, 2))])


def test_same_padding_counts_the_dilation():
    x = {"x": np.float32([[[1, 2, 3, 4, 5]]])}
    data = one_node('y = Conv<auto_pad="SAME_UPPER", dilations=[2]>(x, w)', x, {"w": np.ones((1, 1, 3), "f")})
    check(data, x, [np.float32([[[4, 6, 9, 6, 8]]])])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(
    ("image", "attributes"),
    [
        ((2, 67, 21, 20), "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"),
        ((1, 3, 8, 9), "kernel_shape=[3,2], strides=[2,2], ceil_mode=1"),
        ((1, 5, 9, 9), "kernel_shape=[2,2], dilations=[2,3]"),
        ((1, 9, 17), 'kernel_shape=[4], strides=[3], auto_pad="SAME_LOWER"'),
        ((1, 2, 4, 5, 6), "kernel_shape=[2,3,2], pads=[1,0,1,0,2,1]"),
    ],
)
def test_pooling(op, image, attributes):
    x = {"x": random(*image) - 3}
    check_everywhere(one_node(f"y = {op}<{attributes}>(x)", x), x)


@pytest.mark.parametrize(
    ("node", "x", "y"),
    [
        (
            "AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1>",
            [1, 2, 3, 4, 5],
            [1.5, 3.5, 5],
        ),
        ("AveragePool<kernel_shape=[3], pads=[1,1], count_include_pad=1>", [3, 6], [3, 3]),
        ("MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>", [1, 2], [1]),
        ("MaxPool<kernel_shape=[2]>", [1, np.nan, 3, 2], [np.nan, np.nan, 3]),
        ("GlobalMaxPool", [-1, np.nan, 3], [np.nan]),
        ("GlobalMaxPool", [-4, -2, -3], [-2]),
        ("GlobalAveragePool", [1, 2, 6], [3]),
    ],
)
def test_pooling_corners(node, x, y):
    inputs = {"x": np.float32([[x]])}
    check_everywhere(one_node(f"y = {node}(x)", inputs), inputs, [np.float32([[y]])])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((131, 77), (77, 150)),
        ((2, 3, 5, 1300), (1300, 35)),
        ((4, 1, 19, 33), (3, 33, 70)),
        ((7, 9), (2, 9, 1)),
        ((2, 3, 4), (1, 1, 4, 5)),
        ((9,), (9,)),
        ((9,), (2, 9, 3)),
        ((2, 5, 9), (9,)),
        ((3, 0), (0, 4)),
        ((0, 2), (2,)),
    ],
)
def test_matmul(a, b):
    x, w = {"a": random(*a)}, {"b": random(*b, seed=1)}
    expected = [np.asarray(x["a"].astype("d") @ w["b"], "f")]
    check_everywhere(one_node("y = MatMul(a, b)", x, w), x, expected)
    check_everywhere(one_node("y = MatMul(a, b)", x | w), x | w, expected)


@pytest.mark.parametrize("c", [(), (1,), (37,), (1, 37), (11, 1), (11, 37)])
@pytest.mark.parametrize(
    ("trans_a", "trans_b", "alpha", "beta"), [(0, 1, 1.0, 1.0), (1, 0, 0.5, 1.0), (1, 1, -2.0, 0.25)]
)
def test_gemm(c, trans_a, trans_b, alpha, beta):
    node = f"y = Gemm<transA={trans_a}, transB={trans_b}, alpha={alpha}, beta={beta}>(a, b, c)"
    x = {"a": random(*(23, 11) if trans_a else (11, 23))}
    w = {"b": random(*(37, 23) if trans_b else (23, 37)), "c": random(*c)}
    check_everywhere(one_node(node, x, w), x)
    check(one_node(node, x | w), x | w)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, 0), (13, 1), (13, -1)])
def test_softmax(op, opset, axis):
    x = {"x": 4 * random(5, 70, 131)}
    check_everywhere(one_node(f"y = {op}<axis={axis}>(x)", x, opset=opset), x)


@pytest.mark.parametrize(
    ("axis", "scale"), [(-1, (101,)), (1, (70, 101)), (1, (101,)), (-1, (70, 1)), (0, (1,))]
)
def test_layer_normalization(axis, scale):
    inputs = {"x": random(6, 70, 101) + 2, "s": random(*scale), "b": random(*scale, seed=1)}
    x, axes = inputs["x"].astype("d"), tuple(range(axis % 3, 3))
    mean, factor = x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + 0.01)
    expected = [v.astype("f") for v in ((x - mean) * factor * inputs["s"] + inputs["b"], mean, factor)]
    node = f"y, m, f = LayerNormalization<axis={axis}, epsilon=0.01>(x, s, b)"
    check_everywhere(one_node(node, inputs, outputs="float[] y, float[] m, float[] f"), inputs, expected)


@pytest.mark.parametrize("shape", [(4, 5), (2, 5, 7), (2, 5, 3, 4)])
def test_batch_normalization(shape):
    x = {"x": random(*shape)}
    w = {"s": random(5), "b": random(5, seed=1), "m": random(5, seed=2), "v": random(5, seed=3) ** 2}
    check_everywhere(one_node("y = BatchNormalization<epsilon=0.01>(x, s, b, m, v)", x, w), x)


ATTENTION = "s = MatMul(q, k) t = Mul(s, scale) u = Add(t, mask) p = Softmax(u) y = MatMul(p, v)"


@pytest.mark.parametrize(
    ("q", "k", "v", "mask"),
    [
        ((2, 3, 50, 17), (2, 3, 17, 61), (2, 3, 61, 23), (2, 1, 1, 61)),
        ((1, 2, 101, 32), (1, 2, 32, 600), (1, 2, 600, 70), (101, 600)),
        ((2, 4, 1, 8), (2, 1, 8, 5), (2, 1, 5, 8), (4, 1, 1)),
        ((1, 1, 4), (1, 4, 1), (1, 6, 3), (2, 5, 6)),
        ((3, 4), (4, 5), (5, 1), ()),
        ((3, 4), (4, 0), (0, 2), (1,)),
    ],
)
def test_attention(q, k, v, mask):
    x = {"q": random(*q), "k": random(*k, seed=1), "v": random(*v, seed=2), "mask": 3 * random(*mask, seed=3)}
    x["mask"] = np.asarray(x["mask"])
    weights = np.exp(x["q"].astype("d") @ x["k"] / 2 + x["mask"])
    expected = (weights / weights.sum(-1, keepdims=True) @ x["v"]).astype("f")
    assert check_everywhere(one_node(ATTENTION, x, {"scale": np.float32(0.5)}), x, [expected]) == [
        "attention"
    ]


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo("f").min])
@pytest.mark.parametrize("zero_nan", [False, True])
def test_attention_with_rows_and_blocks_masked_out(hidden, zero_nan):
    x = {"q": random(3, 8), "k": random(8, 700), "v": random(700, 8), "mask": np.zeros((3, 700), "f")}
    x["mask"][0] = x["mask"][1, :600] = x["mask"][2, 100:] = hidden
    cleaned = ATTENTION.replace("y = MatMul(p", "n = IsNaN(p) c = Where(n, zero, p) y = MatMul(c")
    data = one_node(cleaned if zero_nan else ATTENTION, x, {"scale": np.float32(0.5), "zero": np.float32(0)})
    scores = x["q"] @ x["k"] / 2 + x["mask"]
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    expected = (np.nan_to_num(weights) if zero_nan else weights) @ x["v"]
    assert check_everywhere(data, x, [expected]) == ["attention"]
