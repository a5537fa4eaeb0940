import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import ferrule
from graphs import op_types, random
from layer_checks import check_layer, check_layer_refused, node_model
from one_node import MOVABLE_TYPES, check_node, numbered
from typed_arrays import FLOATS, HALF_FLOATS


def typed(arguments, dtype):
    return [x.astype(dtype) if x is not None and x.dtype in FLOATS else x for x in arguments]


def check_with_reference(op, arguments, dtype=np.float32, output_count=1, opset=29):
    """The reference implementation computes in float64, from the same rounded inputs."""
    arguments = typed(arguments, dtype)
    data, inputs = node_model(op, typed(arguments, "d"), output_count, "symbolic", opset)
    check_layer(op, arguments, typed(ReferenceEvaluator(data).run(None, inputs), dtype), opset)


Q, K, V = random(2, 6, 3, 8), random(2, 2, 5, 8), random(2, 2, 5, 4)
PACKED = [random(2, 3, 48), random(2, 5, 16), random(2, 5, 8)]
HEADS = "q_num_heads=6, kv_num_heads=2"
PAST = [random(2, 2, 4, 8), random(2, 2, 4, 4)]
# The first query sees no key.
BOOL_MASK = np.tri(3, 5, -1, dtype=bool)
COMMON_ATTENTION = [
    ("Attention", [Q[:, :2], K, V]),
    ("Attention<is_causal=1>", [Q, K, V]),
    ("Attention<scale=0.25>", [Q, K[:, :1], V[:, :1], random(2, 6, 3, 5)]),
    ("Attention", [Q, K, V, BOOL_MASK]),
    ("Attention", [Q, K, V, random(6, 1, 3)]),
    (f"Attention<{HEADS}, is_causal=1>", PACKED),
    (f"Attention<{HEADS}>", [*PACKED, BOOL_MASK]),
    (f"Attention<{HEADS}, is_causal=1>", [*PACKED, random(3, 9), *PAST]),
    ("Attention<is_causal=1>", [Q, K, V, None, None, None, np.int64([2, 5])]),
    ("Attention<left_window_size=1, right_window_size=2>", [Q, K, V, None, *PAST]),
]


@pytest.mark.parametrize(("op", "arguments"), COMMON_ATTENTION)
@pytest.mark.parametrize("dtype", FLOATS)
def test_attention(op, arguments, dtype):
    check_with_reference(op, arguments, dtype)


@pytest.mark.parametrize(("op", "arguments"), COMMON_ATTENTION)
@pytest.mark.parametrize("form", ["symbolic", "unranked"])
def test_attention_is_fused(op, arguments, form):
    steps = op_types(ferrule.Session(node_model(op, arguments, 1, form)[0]))
    assert "FusedAttention" in steps
    assert "Softmax" not in steps


@pytest.mark.parametrize(("mode", "softcap"), [(0, 0), (1, 2), (2, 2), (3, 0)])
@pytest.mark.parametrize("past", [[], PAST])
def test_attention_with_every_output(mode, softcap, past):
    op = f"Attention<{HEADS}, qk_matmul_output_mode={mode}, softcap={softcap}.0, softmax_precision=11>"
    check_with_reference(op, [*PACKED, BOOL_MASK, *past], output_count=4)


def test_attention_without_keys_or_queries():
    check_layer("Attention<is_causal=1>", [Q, K[:, :, :0], V[:, :, :0]], np.zeros((2, 6, 3, 4), "f"))
    check_layer("Attention", [Q, K[:, :, :0], V[:, :, :0], BOOL_MASK[:, :0]], np.zeros((2, 6, 3, 4), "f"))
    check_layer("Attention", [Q[:, :, :0], K, V], np.zeros((2, 6, 0, 4), "f"))


def test_attention_with_other_types_of_mask_and_value():
    q, v = np.zeros((1, 1, 1, 2), "f"), np.float16([[[[1], [3]]]])
    keys = np.zeros((1, 1, 2, 2), "f")
    check_layer("Attention", [q, keys, v, np.int8([-100, 0])], np.float32([[[[3]]]]))
    # A mask of one key broadcasts in opset 23, and is padded afterwards.
    check_layer("Attention", [q, keys, v, np.array([True])], np.float32([[[[2]]]]), opset=23)
    check_layer("Attention", [q, keys, v, np.array([True])], np.float32([[[[1]]]]), opset=24)
    check_layer("Attention", [q * np.nan, keys, v, np.array([True, False])], np.float32([[[[np.nan]]]]))


@pytest.mark.parametrize("dtype", [np.float32, *HALF_FLOATS])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("attributes", "x", "cache", "positions"),
    [
        ("", (2, 3, 4, 22), (9, 11), [[8, 0, 3, 3], [1, 2, 3, 4]]),
        (", rotary_embedding_dim=4", (2, 3, 4, 10), (2, 4, 2), None),
        (", num_heads=3", (2, 4, 18), (9, 3), [[8, 0, 3, 3]]),
        (", num_heads=3", (2, 4, 18), (2, 4, 3), None),
    ],
)
def test_rotary_embedding(dtype, interleaved, attributes, x, cache, positions):
    arguments = [random(*x), random(*cache), random(*cache, seed=1), positions and np.int64(positions)]
    check_with_reference(f"RotaryEmbedding<interleaved={interleaved}{attributes}>", arguments, dtype)


@pytest.mark.parametrize("dtype", MOVABLE_TYPES)
@pytest.mark.parametrize(("mode", "starts"), [("linear", [2, 0]), ("circular", [-1, 2**63 - 1])])
def test_tensor_scatter(dtype, mode, starts):
    cache, update = numbered(2, 3, 5, 2, dtype=dtype), numbered(2, 3, 3, 2, dtype=dtype)
    expected = cache.copy()
    for item, start in enumerate(starts):
        expected[item][:, (start % 5 + np.arange(3)) % 5] = update[item]
    check_node(f'TensorScatter<mode="{mode}">(a, b, c)', [cache, update, starts], expected)
    check_node("TensorScatter(a, b)", [cache, update[:, :, :0]], cache)


@pytest.mark.parametrize("dtype", [np.float32, *HALF_FLOATS])
@pytest.mark.parametrize("tokens", [0, 5])
@pytest.mark.parametrize(
    ("rule", "heads", "decay", "beta"),
    [
        ("linear", (4, 2, 0), None, None),
        ("gated", (2, 2, 4), 4, None),
        ("delta", (2, 2, 0), None, 1),
        ("gated_delta", (6, 2, 0), 6, 2),
    ],
)
def test_linear_attention(dtype, tokens, rule, heads, decay, beta):
    queries, keys, values = heads
    counts = f"q_num_heads={queries}, kv_num_heads={keys}, v_num_heads={values}"
    op = f'LinearAttention<update_rule="{rule}", {counts}>'
    arguments = [
        random(2, tokens, queries * 3),
        random(2, tokens, keys * 3, seed=1) / 2,
        random(2, tokens, (values or keys) * 7),
        decay and random(2, values or keys, 3, 7),
        decay and -np.abs(random(2, tokens, decay, seed=2)),
        beta and random(2, tokens, beta) / 2,
    ]
    check_with_reference(op, arguments, dtype, 3)


@pytest.mark.parametrize("dtype", [np.float32, *HALF_FLOATS])
@pytest.mark.parametrize(("length", "taps", "dilation"), [(19, 4, 1), (2, 3, 2), (0, 3, 1), (3, 1, 5)])
@pytest.mark.parametrize("has_state", [False, True])
def test_causal_conv(dtype, length, taps, dilation, has_state):
    history = (taps - 1) * dilation
    arguments = [
        random(2, 3, length),
        random(3, 1, taps),
        random(3),
        random(2, 3, history, seed=1) * has_state,
    ]
    x, weights, bias, past = typed(typed(arguments, dtype), "d")
    signal = np.concatenate([past, x], 2)
    y = (
        sum(weights[:, :, j] * signal[:, :, j * dilation :][:, :, :length] for j in range(taps))
        + bias[:, None]
    )
    expected = typed([y / (1 + np.exp(-y)), signal[:, :, length:]], dtype)
    op = f'CausalConvWithState<activation="silu", dilation={dilation}>'
    check_layer(op, typed(arguments[: 3 + has_state], dtype), expected)


@pytest.mark.parametrize("op", ["GeGLU", 'GeGLU<approximate="tanh">', "SwiGLU<alpha=0.5>"])
@pytest.mark.parametrize("dtype", [np.float32, *HALF_FLOATS])
@pytest.mark.parametrize("shape", [(), (3, 19)])
def test_gated_unit(op, dtype, shape):
    check_with_reference(op, [random(*shape), random(*shape, seed=1)], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(130, 9, 150), (3, 600, 1), (2, 0, 3), (0, 2, 3)])
def test_grouped_matmul(dtype, transposed, rows, depth, columns):
    x, weights, bias = typed([random(rows, depth), random(4, depth, columns), random(4, columns)], dtype)
    groups = np.resize(np.int32([3, 0, 3, 3, 1]), (rows, 2))
    y = np.einsum("mk,mskn->msn", x.astype("d"), weights.astype("d")[groups]) + bias.astype("d")[groups]
    stored = weights.swapaxes(1, 2).copy() if transposed else weights
    check_layer(f"GroupedMatMul<transB={transposed}>", [x, stored, groups, bias], y.astype(dtype))


CACHE = random(9, 4)
LINEAR = 'LinearAttention<update_rule="gated", q_num_heads=2, kv_num_heads=2>'
TOKENS = [random(1, 3, 4)] * 3


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("Attention", [Q[:, :5], K, V], "5 query heads cannot share 2 key heads"),
        ("Attention", [Q, K[:1], V[:1]], "cannot be reshaped"),
        ("Attention", [Q, K, V, random(2, 3, 5)], "cannot be reshaped"),
        ("Attention", [Q, K, V, random(3, 6)], "do not broadcast"),
        ("Attention", [Q, K, V, None, PAST[0]], "must come together"),
        ("Attention", PACKED, "q_num_heads"),
        ("Attention<left_window_size=-2>", [Q, K, V], "must be at least -1"),
        ("Attention<softmax_precision=7>", [Q, K, V], "not a floating-point type"),
        ("RotaryEmbedding", [Q, CACHE, CACHE, np.int64([[0, 1, 9]])], "position 9 is out of range"),
        ("RotaryEmbedding", [Q, CACHE, CACHE[:8], np.int64([[0, 1, 2]])], "'sin_cache' must have the shape"),
        ("RotaryEmbedding", [Q, CACHE, CACHE], "'cos_cache' must have 3 dimensions"),
        ("RotaryEmbedding<rotary_embedding_dim=10>", [Q, CACHE, CACHE], "cannot rotate 10"),
        ("TensorScatter", [K, PAST[0], np.int64([0, 2])], "an update of 4 at index 2 does not fit"),
        ("TensorScatter", [K, PAST[0], np.int64([-1, 0])], "at index -1 does not fit"),
        ("TensorScatter", [PAST[0], K], "an update of 5 does not fit a cache of 4"),
        ("TensorScatter<axis=0>", [K, K], "cannot be the batch axis"),
        ("SwiGLU", [random(2, 3), random(1, 3)], "must have one shape"),
        ("GeGLU", [random(3, 1), random(1, 3)], "must have one shape"),
        ("GroupedMatMul", [random(1, 2), random(3, 2, 4), np.int64([[3]])], "group 3 is out of range"),
        ("GroupedMatMul", [random(1, 2), random(3, 2, 4), np.int64([[-1]])], "group -1 is out of range"),
        ("GroupedMatMul", [random(1, 4), random(3, 2, 4), np.int64([[0]])], "must have the shape [1,2]"),
    ],
)
def test_refusals(op, arguments, message):
    check_layer_refused(op, arguments, message)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (LINEAR, TOKENS, "needs 'decay'"),
        (LINEAR, [*TOKENS, None, random(1, 3, 3)], "must be 2 or 4 wide"),
        (LINEAR, [*TOKENS, random(1, 2, 2, 3), random(1, 3, 2)], "'past_state' must have the shape"),
        (LINEAR.replace("q_num_heads=2", "q_num_heads=3"), TOKENS, "cannot be grouped"),
        ("CausalConvWithState", [TOKENS[0], random(3, 1, 0)], "the kernel cannot be empty"),
        ("CausalConvWithState", [TOKENS[0], random(3, 1, 2), None, random(1, 3, 2)], "must have the shape"),
        (f"CausalConvWithState<dilation={2**62}>", [TOKENS[0], random(3, 1, 4)], "does not fit"),
    ],
)
def test_refusals_of_layers_with_a_state(op, arguments, message):
    check_layer_refused(op, arguments, message, 2)
