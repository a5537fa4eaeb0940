import itertools

import numpy as np
import pytest

import ferrule
from contrib_nodes import TOLERANCES, in_both_types, in_type, node_model, refused
from graphs import assert_same, check, random, run_ort
from test_layers import ISAS

OP = "GroupQueryAttention"
INPUTS = [
    *("query", "key", "value", "past_key", "past_value", "seqlens_k", "total_sequence_length"),
    *("cos_cache", "sin_cache", "position_ids", "attention_bias", "head_sink"),
    *("k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"),
]
OUTPUTS = ("y", "present_key", "present_value")


def node(tokens, lengths, capacity, *, heads=(6, 2), size=16, packed=False, pairs=0, **given):
    """The inputs and attributes of a step of `tokens`, after which the sequences have these `lengths`."""
    batch, total = len(lengths), max(*lengths, tokens)
    parts = [random(batch, tokens, count * size, seed=i) for i, count in enumerate([*heads, heads[1]])]
    named = dict(zip(INPUTS, [np.concatenate(parts, 2)] if packed else parts, strict=False))
    named |= {"seqlens_k": np.int32(lengths) - 1, "total_sequence_length": np.array(total, np.int32)}
    attributes = {"num_heads": heads[0], "kv_num_heads": heads[1]}
    if capacity is not None:
        named["past_key"], named["past_value"] = random(2, batch, heads[1], capacity, size)
    if pairs:
        angles = random(total + 20, pairs) * 3
        named |= {"cos_cache": np.cos(angles), "sin_cache": np.sin(angles)}
        attributes["do_rotary"] = 1
    for name, value in given.items():
        if callable(value):
            value = value(batch, heads[0], tokens, total)  # noqa: PLW2901
        (named if name in INPUTS else attributes)[name] = value
    last = max(INPUTS.index("total_sequence_length"), *map(INPUTS.index, named))
    return [named.get(name) for name in INPUTS[: last + 1]], attributes


def agree(inputs, attributes, dtype=np.float32, outputs=OUTPUTS, **options):
    """Compares with ONNX Runtime. The thread count may not change a bit."""
    data, feeds = node_model(OP, in_type(dtype, inputs), outputs, known="ranks", **attributes)
    alone = check(data, feeds, tolerance=TOLERANCES[dtype], intra_threads=1, **options).run(feeds)
    data, _ = node_model(OP, in_type(dtype, inputs), outputs, **attributes)
    for name, value in ferrule.Session(data, intra_threads=3, **options).run(feeds).items():
        assert value.tobytes() == alone[name].tobytes()


# Tokens, lengths and the capacity of the past. Blocks have 256 keys, and up to 4 queries read them in place.
STEPS = {
    "prompt without a past": (7, [7], None),
    "short padded prompts": (3, [3, 1], 0),
    "padded prompts in a buffer": (53, [20, 53], 60),
    "long prompt": (300, [300], 0),
    "token": (1, [6], 5),
    "tokens of uneven sequences": (1, [3, 600, 257], 599),
    "tokens in a buffer": (1, [256, 17], 700),
    "few tokens": (3, [258], 255),
    "many tokens in a buffer": (50, [550], 600),
}


def hiding_bias(batch, heads, tokens, total):
    """Each head loses other keys at the end, and the last sees none at all."""
    visible = np.arange(total) < np.linspace(total, 0, heads)[:, None, None]
    return np.where(visible, random(batch, heads, tokens, total), -np.inf)


FEATURES = {
    "plain": {},
    "packed": {"packed": True},
    "rotary": {"pairs": 8},
    "packed, partly rotated and interleaved": {
        "packed": True,
        "size": 32,
        "pairs": 8,
        "rotary_interleaved": 1,
    },
    "positions": {"pairs": 8, "position_ids": lambda b, _, s, t: np.arange(b * s).reshape(b, s) * 7 % t + 2},
    "narrow window": {"local_window_size": 2},
    "wide window": {"local_window_size": 270},
    "softcap": {"softcap": 1.5, "scale": 0.4},
    "negative scale": {"scale": -0.3},
    "bidirectional": {"causal": 0},
    "bias": {"attention_bias": hiding_bias},
    "shared bias and softcap": {"attention_bias": lambda _, __, s, t: random(1, 1, s, t), "softcap": 2.0},
    "smooth": {"smooth_softmax": 1},
    "sinks": {"head_sink": random(6) * 3},
    "sinks and bias": {"head_sink": random(6), "attention_bias": lambda b, _, s, t: random(b, 1, s, t)},
    "idle attributes": {"smooth_softmax": -1, "qk_output": 0, "k_quant_type": "NONE", "scale": 0.0},
}


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("step", STEPS)
def test_features(step, feature):
    agree(*node(*STEPS[step], **FEATURES[feature]))


# Under a window, ONNX Runtime's results for padding depend on which of its kernels runs, so there is none.
@pytest.mark.parametrize("step", ["long prompt", "tokens of uneven sequences", "few tokens"])
def test_sinks_in_a_window(step):
    agree(*node(*STEPS[step], head_sink=random(6) * 3, local_window_size=9))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("heads", "size"), [((2, 2), 8), ((4, 2), 64), ((5, 1), 88), ((7, 1), 136)])
def test_sizes_on_each_instruction_set(isa, heads, size):
    for step in [(1, [275, 1], 280), (2, [19], 17), (9, [270], 261)]:
        agree(*node(*step, heads=heads, size=size), cpu={"max_isa": isa})


@pytest.mark.parametrize("step", ["padded prompts in a buffer", "tokens of uneven sequences"])
def test_float16(step):
    agree(*node(*STEPS[step], packed=True, pairs=8, head_sink=random(6)), np.float16)


def test_the_cache_need_not_be_an_output():
    agree(*node(7, [7, 4], None, pairs=8), outputs=["y"])
    # ONNX Runtime computes nothing sensible from a past without a present.
    inputs, attributes = node(1, [6], 5)
    expected = run_ort(*node_model(OP, inputs, OUTPUTS, **attributes))
    check(*node_model(OP, inputs, **attributes), expected[:1])


@pytest.mark.parametrize("tokens", [1, 6, 9])
def test_a_layer_may_share_the_cache_of_another(tokens):
    nothing = random(1, 0, 32)
    inputs, attributes = node(tokens, [9], 9, key=nothing, value=nothing, pairs=8)
    agree(inputs, attributes)
    # Without a present, the past is read where it lies.
    results = []
    for outputs in (OUTPUTS, OUTPUTS[:1]):
        data, feeds = node_model(OP, inputs, outputs, **attributes)
        results.append(ferrule.Session(data).run(feeds)["y"])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("tokens", [3, 8])
def test_padded_chunks(tokens):
    lengths, counts = [11, 2, 5], [tokens, 2, 0]
    inputs, attributes = node(
        tokens, lengths, 20, pairs=8, local_window_size=6, query_seqlens=np.int32(counts)
    )
    data, feeds = node_model(OP, inputs, OUTPUTS, **attributes)
    expected, actual = run_ort(data, feeds), list(ferrule.Session(data).run(feeds).values())
    # The padding's results, and the cache beyond a sequence, are unspecified.
    for item, (length, count) in enumerate(zip(lengths, counts, strict=True)):
        assert_same(actual[0][item, :count], expected[0][item, :count])
        for cache in (1, 2):
            assert_same(actual[cache][item, :, :length], expected[cache][item, :, :length])


@in_both_types
def test_steps_give_what_the_whole_prompt_gives(dtype):
    inputs, attributes = node(20, [20, 20], 0, packed=True, pairs=8)
    data, feeds = node_model(OP, in_type(dtype, inputs), OUTPUTS, known="ranks", **attributes)
    session = ferrule.Session(data)
    whole = session.run(feeds)
    keys, values = np.full((2, 2, 2, 25, 16), np.nan, dtype)
    for start, end in itertools.pairwise([0, 6, 7, 10, 19, 20]):
        y = np.empty((2, end - start, 96), dtype)
        step = {"x0": feeds["x0"][:, start:end], "x3": keys, "x4": values}
        step |= {"x5": np.int32([end - 1] * 2), "x6": np.array(end, np.int32)}
        session.run_into(feeds | step, dict(zip(OUTPUTS, [y, keys, values], strict=True)))
        assert_same(y, whole["y"][:, start:end], TOLERANCES[dtype])
    assert_same(keys[:, :, :20], whole["present_key"], 0)


@pytest.mark.parametrize("step", ["token", "prompt without a past"])
def test_a_nan_is_not_hidden(step):
    inputs, attributes = node(*STEPS[step])
    inputs[0][0, 0, 0] = np.nan
    data, feeds = node_model(OP, inputs, OUTPUTS, **attributes)
    is_nan = np.isnan(ferrule.Session(data).run(feeds)["y"])
    assert is_nan[0, 0, :16].all()
    assert is_nan.sum() == 16


BYTES = np.zeros((1, 2, 5, 16), np.int8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"past_key": BYTES, "past_value": BYTES, "k_scale": random(1), "v_scale": random(1)},
            "with 'k_scale'",
        ),
        ({"v_scale": random(1)}, "not implemented with 'v_scale'"),
        ({"k_quant_type": "PER_TENSOR"}, "not implemented with 'k_quant_type'"),
        ({"v_quant_type": "PER_CHANNEL"}, "not implemented with 'v_quant_type'"),
        ({"q_norm_weight": random(16)}, "not implemented with 'q_norm_weight'"),
        ({"k_norm_weight": random(16)}, "not implemented with 'k_norm_weight'"),
        ({"q_norm_epsilon": 0.1}, "not implemented with the attribute 'q_norm_epsilon'"),
        ({"sliding_window_cache": 1, "local_window_size": 4}, "not implemented with 'sliding_window_cache'"),
        ({"kv_cache_bit_width": 4}, "not implemented with 'kv_cache_bit_width'"),
        ({"qk_output": 1}, "not implemented with 'qk_output'"),
        ({"num_heads": 3}, "3 query heads cannot share 2 key heads"),
        ({"num_heads": 10}, "does not divide into 10 heads"),
        ({"value": None}, "'key' and 'value' must come together"),
        ({"past_value": None}, "'past_key' and 'past_value' must come together"),
        ({"key": random(1, 2, 32)}, "'key' must have the shape [1,1,32]"),
        ({"past_key": random(1, 2, 5, 8)}, "'past_key' must have the shape"),
        ({"past_value": random(1, 2, 4, 16)}, "'past_value' must have the shape [1,2,5,16]"),
        ({"do_rotary": 1}, "needs 'cos_cache'"),
        ({"pairs": 9}, "do not fit in a head of 16"),
        ({"pairs": 8, "position_ids": np.int64([[26]])}, "position 26 is out of range"),
        ({"pairs": 8, "position_ids": np.int64([[1, 2]])}, "'position_ids' must have the shape [1,1]"),
        ({"causal": 0, "local_window_size": 2}, "'local_window_size' needs 'causal'"),
        ({"head_sink": random(2)}, "'head_sink' must have the shape [6]"),
        ({"attention_bias": random(1, 1, 1, 5)}, "'attention_bias' must have the shape [1,1,1,6]"),
        ({"seqlens_k": np.int64([5])}, "'seqlens_k' must be int32"),
        ({"seqlens_k": np.int32([5, 5])}, "one element for each of 1 sequences"),
        ({"seqlens_k": np.int32([-1])}, "'seqlens_k' has -1"),
        ({"seqlens_k": np.int32([6])}, "'seqlens_k' has 6, which is too much"),
        ({"seqlens_k": np.int32([2**31 - 1])}, "too much"),
        ({"seqlens_k": np.int32([6]), "total_sequence_length": np.int32([7])}, "a past cache of 5"),
        ({"total_sequence_length": np.int32([0])}, "less than the 1 new tokens"),
        ({"total_sequence_length": np.int32([6, 6])}, "must be one value"),
        ({"query_seqlens": np.int32([2])}, "'query_seqlens' has 2"),
    ],
)
def test_refusals(changes, message):
    inputs, attributes = node(1, [6], 5, **changes)
    refused(message, OP, inputs, OUTPUTS, **attributes)


def test_the_scores_are_refused():
    inputs, attributes = node(1, [6], 5)
    refused("not implemented with 'output_qk'", OP, inputs, [*OUTPUTS, "scores"], **attributes)
