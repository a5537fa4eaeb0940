"""The normalizations, activations and products of ONNX Runtime's own domain, against its results."""

import itertools

import numpy as np
import pytest

from contrib_nodes import agree, fused_kernels, in_both_types, node_model, refused
from graphs import random, run_ort

X = random(2, 5, 8)
SKIP = random(2, 5, 8, seed=1)
GAMMA, BETA, BIAS = (random(8, seed=seed) for seed in range(3))
WITH_SUM = ("y", "", "", "sum")


@in_both_types
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, BIAS], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, BIAS], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("QuickGelu", [X], {"alpha": -0.5}),
    ],
)
def test_activations(op, inputs, attributes, dtype):
    agree(op, inputs, dtype=dtype, **attributes)


@in_both_types
@pytest.mark.parametrize("outputs", [("y",), WITH_SUM])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("SkipLayerNormalization", [X, SKIP, GAMMA], {}),
        ("SkipLayerNormalization", [X, SKIP, GAMMA, BETA], {"epsilon": 0.5}),
        ("SkipLayerNormalization", [X, SKIP, GAMMA, BETA, BIAS], {}),
        ("SkipLayerNormalization", [X, SKIP, GAMMA, None, BIAS], {}),
        ("SkipLayerNormalization", [X, SKIP[:1], GAMMA, BETA], {}),
        ("SkipLayerNormalization", [X, SKIP[0], GAMMA, BETA], {}),
        ("SkipLayerNormalization", [X[0], SKIP[0], GAMMA, BETA], {}),
        # The standard's default epsilon would show here.
        ("SkipLayerNormalization", [X / 256, SKIP / 256, GAMMA], {}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP, GAMMA], {"epsilon": 0.5}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP, GAMMA, BIAS], {}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP[0], GAMMA], {}),
        ("SkipSimplifiedLayerNormalization", [X / 256, SKIP / 256, GAMMA], {}),
    ],
)
def test_skip_normalizations(op, inputs, attributes, outputs, dtype):
    agree(op, inputs, outputs, dtype=dtype, **attributes)


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_statistics_of_skip_normalizations(op):
    agree(op, [X, SKIP, GAMMA], ("y", "mean", "factor", "sum"), epsilon=0.25)


@in_both_types
@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes"),
    [
        ("LayerNormalization", [X, GAMMA], ["y"], {}),
        ("LayerNormalization", [X, GAMMA, BETA], ["y", "mean", "factor"], {"epsilon": 0.5, "stash_type": 1}),
        ("LayerNormalization", [X, SKIP[0], SKIP[1]], ["y", "mean", "factor"], {"axis": 1}),
        ("SimplifiedLayerNormalization", [X / 256, GAMMA], ["y"], {}),
        ("SimplifiedLayerNormalization", [X, GAMMA], ["y", "factor"], {"epsilon": 0.5, "stash_type": 1}),
        ("SimplifiedLayerNormalization", [X, SKIP[0]], ["y", "factor"], {"axis": 1}),
    ],
)
def test_normalizations_in_the_default_domain(op, inputs, outputs, attributes, dtype):
    agree(op, inputs, outputs, dtype=dtype, domain="", version=12, **attributes)


@pytest.mark.parametrize("op", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_a_normalization_has_the_type_of_its_scale(op):
    x = X.astype(np.float16)
    expected = run_ort(*node_model(op, [x.astype(np.float32), GAMMA], domain="", version=12))
    agree(op, [x, GAMMA], expected=expected, domain="", version=12)


IDS = np.int32([[3, 0, 10, 7, 7], [1, 2, 9, 0, 0]])
SEGMENT_IDS = np.int32([[0, 0, 1, 1, 1], [0, 1, 1, 0, 0]])
MASK = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
WORDS, PLACES, SEGMENTS = random(11, 8), random(12, 8), random(2, 8)
BERT = [IDS, SEGMENT_IDS, WORDS, PLACES, SEGMENTS, GAMMA, BETA]


@in_both_types
@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        (BERT, {}),
        ([*BERT, MASK], {"epsilon": 0.5, "mask_index_type": 1}),
        ([IDS, None, WORDS, PLACES, None, GAMMA, BETA, MASK], {}),
        ([*BERT, None, IDS[::-1].copy()], {"mask_index_type": 0}),
        ([*BERT, MASK, IDS[:1]], {}),
    ],
)
def test_embeddings(inputs, attributes, dtype):
    agree("EmbedLayerNormalization", inputs, ("y", "lengths", "sum"), dtype=dtype, **attributes)


HEADS = random(2, 3, 5, 8)
ROWS = random(2, 5, 24)
COS, SIN = np.cos(random(11, 4)), np.sin(random(11, 4))
POSITIONS = IDS.astype(np.int64)


@in_both_types
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("x", "positions", "pairs", "attributes"),
    [
        (ROWS, POSITIONS, 4, {}),
        (ROWS, POSITIONS, 4, {"num_heads": 3, "scale": 1.0}),
        (ROWS, POSITIONS, 4, {"num_heads": 0, "rotary_embedding_dim": 0}),
        (ROWS, POSITIONS, 2, {"num_heads": 3, "rotary_embedding_dim": 4}),
        (ROWS, np.int64([6]), 4, {}),
        (ROWS, np.array(2, np.int64), 4, {"num_heads": 3}),
        (random(1, 14, 8), np.arange(14)[None] % 7, 4, {"is_packed_batching": 1}),
        (HEADS, POSITIONS, 4, {}),
        (HEADS, np.int64([3]), 2, {"num_heads": 3, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(x, positions, pairs, attributes, interleaved, dtype):
    inputs = [x, positions, COS[:, :pairs].copy(), SIN[:, :pairs].copy()]
    agree("RotaryEmbedding", inputs, dtype=dtype, interleaved=interleaved, **attributes)


def stored(x, transposed, batch_moved):
    x = np.swapaxes(x, -1, -2) if transposed else x
    return np.ascontiguousarray(np.moveaxis(x, -2, 0) if batch_moved else x)


@in_both_types
@pytest.mark.parametrize(("a", "b", "batch_a", "batch_b"), list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul_transposes(a, b, batch_a, batch_b, dtype):
    inputs = [stored(random(2, 3, 4, 5), a, batch_a), stored(random(2, 3, 5, 6), b, batch_b)]
    flags = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
    agree("FusedMatMul", inputs, dtype=dtype, alpha=0.3, **flags)


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 4, 5), (5, 3), {}),
        ((2, 1, 5, 4), (3, 6, 5), {"transA": 1, "transB": 1}),
        ((5,), (3, 5), {"transA": 1, "transB": 1}),
        ((4, 5), (5,), {"transB": 1, "alpha": -2.0}),
    ],
)
def test_fused_matmul_broadcasts(a, b, attributes):
    agree("FusedMatMul", [random(*a), random(*b)], **attributes)


IMAGE, FILTERS = random(2, 4, 6, 6), random(8, 4, 3, 3) / 4
CONV_ACTIVATIONS = [
    {},
    {"activation": "Relu"},
    {"activation": "Tanh"},
    {"activation": "Sigmoid"},
    {"activation": "HardSwish"},
    {"activation": "LeakyRelu", "activation_params": [0.2]},
    {"activation": "Clip", "activation_params": [-0.5, 2.0]},
    {"activation": "HardSigmoid", "activation_params": [0.25, 0.375]},
]


@in_both_types
@pytest.mark.parametrize("activation", CONV_ACTIVATIONS)
@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ([IMAGE, FILTERS], {"auto_pad": "SAME_UPPER", "strides": [2, 1]}),
        ([IMAGE, FILTERS, BIAS, random(2, 8, 6, 6)], {"pads": [1, 1, 1, 1], "kernel_shape": [3, 3]}),
        ([X[:, :4], random(8, 2, 2), None, random(2, 8, 6)], {"group": 2, "dilations": [2]}),
    ],
)
def test_fused_conv(inputs, attributes, activation, dtype):
    agree("FusedConv", inputs, dtype=dtype, **attributes, **activation)


@in_both_types
@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("Tanh", {}),
        ("Sigmoid", {}),
        ("Softplus", {}),
        ("Softsign", {}),
        ("Elu", {"alpha": 0.5}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("ThresholdedRelu", {"alpha": 0.7}),
        ("HardSigmoid", {"alpha": 0.25, "beta": 0.375}),
        ("Selu", {"alpha": 1.5, "gamma": 1.25}),
        ("ScaledTanh", {"alpha": 1.5, "beta": 0.25}),
        ("ParametricSoftplus", {"alpha": 1.5, "beta": 0.25}),
    ],
)
def test_fused_gemm(activation, parameters, dtype):
    named = {"activation": activation} | {f"activation_{name}": x for name, x in parameters.items()}
    agree("FusedGemm", [random(3, 5), random(5, 8)], dtype=dtype, **named)
    scaled = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    agree("FusedGemm", [random(5, 3), random(8, 5), BIAS], dtype=dtype, **scaled, **named)


ROTARY = [ROWS, POSITIONS, COS, SIN]
MATRICES = [random(3, 5), random(5, 8)]


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("'bias' must have the shape [8], not [1]", "BiasGelu", [X, BIAS[:1]], {}),
        ("with the attribute 'approximate'", "Gelu", [X], {"approximate": "tanh"}),
        ("'gamma' must have the shape [8]", "SkipLayerNormalization", [X, SKIP, GAMMA[:1]], {}),
        ("'skip' must broadcast", "SkipSimplifiedLayerNormalization", [X[:1], SKIP, GAMMA], {}),
        ("must come together", "EmbedLayerNormalization", [IDS, None, *BERT[2:]], {}),
        ("out of range", "EmbedLayerNormalization", [IDS + 1, *BERT[1:]], {}),
        ("out of range", "EmbedLayerNormalization", [*BERT[:3], PLACES[:4], *BERT[4:]], {}),
        ("not implemented with a 'scale' other than 1", "RotaryEmbedding", ROTARY, {"scale": 2.0}),
        ("'rotary_embedding_dim' needs 'num_heads'", "RotaryEmbedding", ROTARY, {"rotary_embedding_dim": 8}),
        ("must be one number or a matrix", "RotaryEmbedding", [ROWS, POSITIONS[0], COS, SIN], {}),
        ("position 11 is out of range", "RotaryEmbedding", [ROWS, np.int64([7]), COS, SIN], {}),
        ("'transBatchA' needs 3 dimensions", "FusedMatMul", MATRICES, {"transBatchA": 1}),
        ("not implemented with the activation 'Mish'", "FusedConv", [IMAGE, FILTERS], {"activation": "Mish"}),
        ("'activation_params' must have 2 values", "FusedConv", [IMAGE, FILTERS], {"activation": "Clip"}),
        ("'Z' must have the shape", "FusedConv", [IMAGE, FILTERS, BIAS, random(1, 8, 4, 4)], {}),
        ("with the attribute 'residual_last'", "FusedConv", [IMAGE, FILTERS], {"residual_last": 1}),
        ("not take 'activation_beta'", "FusedGemm", MATRICES, {"activation": "Elu", "activation_beta": 1.0}),
        ("must be a matrix", "FusedGemm", [X, random(8, 3)], {"activation": "Relu"}),
    ],
)
def test_refusals(message, op, inputs, attributes):
    refused(message, op, inputs, **attributes)


WEIGHTS = {"w": random(8, 8) / 3, "g": GAMMA, "b": BETA, "c": BIAS, "cos": COS, "sin": SIN}


@in_both_types
@pytest.mark.parametrize(
    ("body", "kernels"),
    [
        ("h = MatMul(x, w) y = ms.BiasGelu(h, c)", ["gemm.packed+bias+gelu"]),
        ("h = MatMul(x, w) y = ms.FastGelu(h, c)", ["gemm.packed+bias+gelu_tanh"]),
        ("h = MatMul(x, w) y = ms.Gelu(h)", ["gemm.packed+gelu"]),
        ("h = MatMul(x, w) y = ms.QuickGelu(h)", ["gemm.packed+swish"]),
        ("h = ms.FusedMatMul<alpha = 0.5, transB = 1>(x, w) y = Add(h, c)", ["gemm.packed+bias"]),
        (
            "h = MatMul(x, w) y = ms.SkipLayerNormalization(h, x, g, b, c)",
            ["gemm.packed+bias+residual", "layer_norm"],
        ),
        (
            'h = MatMul(x, w) n, "", "", s = ms.SkipSimplifiedLayerNormalization(h, x, g)'
            " p = MatMul(n, w) y = Add(p, s)",
            ["gemm.packed+residual", "rms_norm", "gemm.packed+residual"],
        ),
        ("y = SimplifiedLayerNormalization(x, g)", ["rms_norm"]),
        ("y = ms.RotaryEmbedding(x, positions, cos, sin)", ["rotaryembedding"]),
    ],
)
def test_layers_reach_the_fused_kernels(body, kernels, dtype):
    graph = f"g (T[n,s,8] x, int64[n,s] positions) => (T[n,s,8] y) {{ {body} }}"
    if dtype is np.float16:
        # A factor cannot go into weights that stay float16.
        kernels = (
            ["gemm.f16", "chain.mul+add"]
            if "alpha" in body
            else [k.replace("packed", "f16") for k in kernels]
        )
    assert fused_kernels(graph, WEIGHTS, {"x": X, "positions": POSITIONS}, dtype) == kernels


@in_both_types
def test_fused_gemm_is_one_step(dtype):
    graph = 'g (T[n,8] x) => (T[n,8] y) { y = ms.FusedGemm<activation = "Relu", transB = 1>(x, w, c) }'
    gemm = "gemm.f16" if dtype is np.float16 else "gemm.packed"
    assert fused_kernels(graph, WEIGHTS, {"x": X[0]}, dtype) == [f"{gemm}+bias+relu"]


@in_both_types
def test_fused_conv_is_one_step_between_changes_of_layout(dtype):
    graph = """g (T[n,4,6,6] x) => (T[n,8,4,4] y) {
        h = ms.FusedConv<activation = "Clip", activation_params = [0.0, 6.0]>(x, first, c)
        y = ms.FusedConv<activation = "Relu", pads = [1, 1, 1, 1]>(h, second, c, h)
    }"""
    weights = {"first": FILTERS, "second": random(8, 8, 3, 3) / 8, "c": BIAS}
    kernels = fused_kernels(graph, weights, {"x": IMAGE}, dtype)
    epilogues = [kernel.partition("+")[2] for kernel in kernels if kernel != "transpose"]
    assert epilogues == ["bias+clip", "bias+residual+relu"]
