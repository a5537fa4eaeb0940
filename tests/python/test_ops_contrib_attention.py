"""ONNX Runtime's Attention and MultiHeadAttention."""

import numpy as np
import pytest

import ferrule
from contrib_nodes import agree, fused_kernels, in_both_types, in_type, node_model, refused, text_model
from graphs import check, computing_steps, random, run_ort

BATCH, TOKENS, HEADS, SIZE, PAST = 2, 5, 3, 4, 3
WIDTH = HEADS * SIZE
X, WEIGHTS, BIAS = random(BATCH, TOKENS, 8), random(8, 3 * WIDTH) / 4, random(3 * WIDTH) / 2


def mask_of(kind, keys):
    """Every query keeps its first key, but under "starts", where it keeps the second."""
    flags = (random(BATCH, TOKENS, keys) > 0).astype(np.int32)
    flags[..., 0] = 1
    return {
        None: None,
        "ends": np.int32([keys, 2]),
        "starts": np.int32([keys - 1, keys, 0, 1]),
        "offsets": np.int32([keys, 2, 0, TOKENS, 2 * TOKENS, 0, keys, keys + 2]),
        "keys": flags[:, 0].copy(),
        "pairs": flags,
    }[kind]


MASKS = [None, "ends", "starts", "offsets", "keys", "pairs"]


@in_both_types
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [None, PAST])
def test_attention_masks(past, unidirectional, mask, dtype):
    state = random(2, BATCH, HEADS, past, SIZE) if past else None
    inputs = [X, WEIGHTS, BIAS, mask_of(mask, TOKENS + (past or 0)), state]
    outputs = ("y", "present") if past else ("y",)
    agree("Attention", inputs, outputs, dtype=dtype, num_heads=HEADS, unidirectional=unidirectional)


PROJECTION = [X, WEIGHTS, BIAS]
KEY_MASK = mask_of("keys", TOKENS)


@in_both_types
@pytest.mark.parametrize(
    ("inputs", "outputs", "attributes"),
    [
        (PROJECTION, ["y"], {"scale": 0.3}),
        (PROJECTION, ["y"], {"scale": 0.0, "do_rotary": 0, "past_present_share_buffer": 0}),
        (PROJECTION, ["y", "present"], {"unidirectional": 1}),
        ([*PROJECTION, None, random(2, BATCH, HEADS, 0, SIZE)], ["y", "present"], {"unidirectional": 1}),
        (
            [X[:, :1].copy(), WEIGHTS, BIAS, None, random(2, BATCH, HEADS, PAST, SIZE)],
            ["y", "present"],
            {"unidirectional": 1},
        ),
        (PROJECTION, ["y"], {"qkv_hidden_sizes": [15, 15, 6]}),
        (PROJECTION, ["y"], {"qkv_hidden_sizes": [12, 12, 12]}),
        ([*PROJECTION, KEY_MASK], ["y"], {"mask_filter_value": -1.0}),
        ([*PROJECTION, KEY_MASK], ["y"], {"mask_filter_value": -1.0, "unidirectional": 1}),
        ([*PROJECTION, KEY_MASK], ["y"], {"mask_filter_value": -3.4028235e38}),
        ([*PROJECTION, KEY_MASK * 3 - 1], ["y"], {}),
        ([*PROJECTION, np.int32([[1], [1]])], ["y"], {}),
        ([*PROJECTION, np.int32([[0], [1]])], ["y"], {"mask_filter_value": -3.4028235e38}),
        ([*PROJECTION, None, None, random(BATCH, HEADS, TOKENS, TOKENS)], ["y"], {}),
        ([*PROJECTION, KEY_MASK, None, random(1, HEADS, TOKENS, TOKENS)], ["y"], {"unidirectional": 1}),
    ],
)
def test_attention_options(inputs, outputs, attributes, dtype):
    agree("Attention", inputs, outputs, dtype=dtype, num_heads=HEADS, **attributes)


def test_attention_without_a_bias():
    expected = run_ort(*node_model("Attention", [X, WEIGHTS, BIAS * 0], num_heads=HEADS))
    agree("Attention", [X, WEIGHTS], expected=expected, num_heads=HEADS)


@in_both_types
def test_a_sequence_that_is_all_padding_stays_finite(dtype):
    inputs = in_type(dtype, [*PROJECTION, np.int32([TOKENS, 0])])
    data, feeds = node_model("Attention", inputs, num_heads=HEADS, mask_filter_value=-3.4028235e38)
    assert np.isfinite(ferrule.Session(data).run(feeds)["y"]).all()


KEYS = 7
Q, K, V = random(BATCH, TOKENS, WIDTH), random(BATCH, KEYS, WIDTH), random(BATCH, KEYS, WIDTH, seed=1)
SELF = [Q, K[:, :TOKENS].copy(), V[:, :TOKENS].copy()]
CACHE = [random(BATCH, HEADS, PAST, SIZE, seed=seed) for seed in (0, 1)]
PRESENT = ("y", "present_key", "present_value")


@in_both_types
@pytest.mark.parametrize("mask", ["ends", "offsets", "keys", "pairs", None])
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [0, PAST])
def test_multi_head_masks(past, unidirectional, mask, dtype):
    inputs = [*SELF, BIAS, mask_of(mask, TOKENS + past), None, *(CACHE if past else [])]
    outputs = PRESENT if past else ("y",)
    agree("MultiHeadAttention", inputs, outputs, dtype=dtype, num_heads=HEADS, unidirectional=unidirectional)


@in_both_types
@pytest.mark.parametrize(
    ("inputs", "outputs", "attributes"),
    [
        ([Q, K, V], ["y"], {}),
        ([Q, K, V], PRESENT, {"scale": 0.3}),
        ([Q, K, V], ["y"], {"unidirectional": 1}),
        ([Q, K, V[..., :6].copy(), BIAS[:30]], ["y"], {}),
        ([Q, K, V, None, mask_of("keys", KEYS)], ["y"], {"mask_filter_value": -1.0}),
        ([Q, K, V, None, None, random(BATCH, 1, TOKENS, KEYS)], ["y"], {}),
        ([Q, K, V, BIAS, mask_of("ends", KEYS), random(1, HEADS, TOKENS, KEYS)], ["y"], {}),
        ([Q, *CACHE], ["y"], {}),
        ([Q, *CACHE, BIAS, mask_of("keys", PAST)], ["y"], {}),
        ([Q[:, :1].copy(), *CACHE], ["y"], {"unidirectional": 1}),
        ([*SELF, None, None, random(1, 1, TOKENS, TOKENS + PAST), *CACHE], PRESENT, {}),
    ],
)
def test_multi_head_options(inputs, outputs, attributes, dtype):
    agree("MultiHeadAttention", inputs, outputs, dtype=dtype, num_heads=HEADS, **attributes)


def test_the_scores_as_an_output():
    graph = """g (T[n,s,12] x, int32[n,s] mask) => (T[n,s,12] y, T[n,3,s,s] scores) {
        y, "", "", scores = ms.MultiHeadAttention<num_heads = 3, mask_filter_value = -2.0>(x, x, x, b, mask)
    }"""
    check(text_model(graph, {"b": BIAS}), {"x": Q, "mask": KEY_MASK})


def packed(*parts):
    return np.stack([x.reshape(BATCH, -1, HEADS, SIZE) for x in parts], axis=3)


@in_both_types
@pytest.mark.parametrize(
    ("given", "apart"), [([packed(*SELF), None, None], SELF), ([Q, packed(K, V), None], [Q, K, V])]
)
@pytest.mark.parametrize("bias", [None, BIAS])
def test_packed_inputs_mean_what_separate_ones_do(given, apart, bias, dtype):
    """ONNX Runtime takes them only on GPUs."""
    expected = run_ort(*node_model("MultiHeadAttention", in_type(dtype, [*apart, bias]), num_heads=HEADS))
    agree("MultiHeadAttention", [*given, bias], dtype=dtype, expected=expected, num_heads=HEADS)


STATE = random(2, BATCH, HEADS, PAST, SIZE)
LENGTH = np.int32([PAST])


@pytest.mark.parametrize(
    ("message", "inputs", "attributes"),
    [
        ("not implemented with 'do_rotary'", PROJECTION, {"do_rotary": 1}),
        ("not implemented with 'past_present_share_buffer'", PROJECTION, {"past_present_share_buffer": 1}),
        ("not implemented with 'past_sequence_length'", [*PROJECTION, None, STATE, None, LENGTH], {}),
        (
            "not implemented with a 'mask_index' of 4 dimensions",
            [*PROJECTION, np.ones((BATCH, 1, 8, 8), np.int32)],
            {},
        ),
        ("'mask_index' must be int32", [*PROJECTION, KEY_MASK.astype(np.float32)], {}),
        ("'mask_index' must have the shape [2,8]", [*PROJECTION, KEY_MASK, STATE], {}),
        ("must have 2, 4 or 8 elements, not 3", [*PROJECTION, np.int32([1, 2, 3])], {}),
        ("cannot be reshaped", [*PROJECTION, np.int32([1, 2, 3])], {"known": "ranks"}),
        ("'past' must have the shape", [*PROJECTION, None, STATE[:1]], {}),
        ("keys and values of one size", [*PROJECTION, None, STATE], {"qkv_hidden_sizes": [15, 15, 6]}),
        ("'attention_bias' must have the shape", [*PROJECTION, None, None, random(TOKENS, TOKENS)], {}),
        ("the first two are equal", PROJECTION, {"qkv_hidden_sizes": [15, 6, 15]}),
        ("does not divide into 5 heads", PROJECTION, {"num_heads": 5}),
        ("'num_heads' must be positive", PROJECTION, {"num_heads": 0}),
    ],
)
def test_attention_refusals(message, inputs, attributes):
    refused(message, "Attention", inputs, **{"num_heads": HEADS} | attributes)


@pytest.mark.parametrize(
    ("message", "inputs"),
    [
        ("not implemented with 'past_sequence_length'", [*SELF, None, None, None, *CACHE, LENGTH]),
        (
            "not implemented with 'cache_indirection'",
            [*SELF, None, None, None, *CACHE, None, np.zeros((2, 1, 8), np.int32)],
        ),
        ("'past_key' and a 'key' of 4 dimensions", [Q, *CACHE, None, None, None, *CACHE]),
        ("must come together", [*SELF, None, None, None, CACHE[0]]),
        ("'value' cannot come without 'key'", [Q, None, V]),
        ("'query' must have the shape", [Q]),
        ("'key' must have the shape [2,7,12]", [Q, K[:1], V]),
        ("'value' must have the shape [2,7,12]", [Q, K, SELF[2]]),
    ],
)
def test_multi_head_refusals(message, inputs):
    refused(message, "MultiHeadAttention", inputs, num_heads=HEADS)


SQUARE = {name: random(8, WIDTH, seed=seed) / 4 for seed, name in enumerate(["wq", "wk", "wv"])}
PROJECTIONS = "q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)"


@in_both_types
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize(
    ("body", "products"),
    [
        ("h = ms.Attention<{}>(x, w, b)", 1),
        ("h = ms.Attention<{}>(x, w, b, mask)", 1),
        (PROJECTIONS + " h = ms.MultiHeadAttention<{}>(q, k, v, b, mask)", 3),
    ],
)
def test_attention_reads_its_projections_in_place(body, products, unidirectional, dtype):
    body = body.format(f"num_heads = 3, unidirectional = {unidirectional}")
    graph = f"g (T[n,s,8] x, int32[n,s] mask) => (T[n,s,12] y) {{ {body} y = MatMul(h, wo) }}"
    weights = {"w": WEIGHTS, "b": BIAS, "wo": random(WIDTH, WIDTH) / 4, **SQUARE}
    kernels = fused_kernels(graph, weights, {"x": X, "mask": KEY_MASK}, dtype)
    making_masks = {"equal", "greater", "lessorequal", "or", "range", "where"}
    heavy = [kernel for kernel in kernels if kernel not in making_masks]
    gemm = "gemm.f16" if dtype is np.float16 else "gemm.packed"
    assert heavy == [f"{gemm}+bias"] * products + ["attention", gemm]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs"),
    [
        ("Attention", [*PROJECTION, mask_of("starts", TOKENS + PAST), STATE], ["y", "present"]),
        ("MultiHeadAttention", [*SELF, BIAS, None, random(1, 1, TOKENS, TOKENS + PAST), *CACHE], PRESENT),
        ("MultiHeadAttention", [packed(*SELF)], ["y"]),
        ("MultiHeadAttention", [Q, *CACHE], ["y"]),
    ],
)
@pytest.mark.parametrize("known", ["sizes", "ranks"])
def test_every_form_is_fused(op, inputs, outputs, known):
    data, _ = node_model(op, inputs, outputs, known=known, num_heads=HEADS, unidirectional=1)
    kernels = [step.kernel for step in computing_steps(ferrule.Session(data))]
    assert kernels.count("attention") == 1
    assert "softmax" not in kernels
