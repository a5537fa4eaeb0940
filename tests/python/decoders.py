"""A tiny decoder with made-up weights, in the forms in which language models are exported."""

import numpy as np

from contrib_nodes import text_model
from graphs import random

VOCABULARY, WIDTH, LAYERS, POSITIONS = 50, 64, 2, 800
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


def _weights():
    angles = np.arange(POSITIONS, dtype="f")[:, None] * 0.3 ** np.arange(8, dtype="f")
    weights = {"words": random(VOCABULARY, WIDTH), "places": random(POSITIONS, WIDTH)}
    weights |= {"head": random(WIDTH, VOCABULARY) / 8, "cos": np.cos(angles), "sin": np.sin(angles)}
    for layer in range(LAYERS):
        weights[f"qkv{layer}"] = random(WIDTH, 2 * WIDTH, seed=layer) / 4
        weights[f"out{layer}"] = random(WIDTH, WIDTH, seed=layer) / 4
    return weights


def _model(inputs, cache_size, body, logits="tokens", dtype=np.float32):
    pasts = "".join(f', T[batch, 2, past, {cache_size}] "past_key_values.{name}"' for name in CACHES)
    presents = "".join(f', T[batch, 2, total, {cache_size}] "present.{name}"' for name in CACHES)
    graph = (
        f"g (int64[batch, tokens] input_ids, int64[batch, total] attention_mask {inputs} {pasts})"
        f" => (T[batch, {logits}, {VOCABULARY}] logits {presents}) {{ {body} }}"
    )
    return text_model(graph, _weights(), dtype)


def _layers(attention):
    """From x0 to `hidden`. `attention(i)` gives the nodes from packed{i} to attended{i}."""
    return "".join(
        f"""packed{i} = MatMul(x{i}, qkv{i})
            {attention(i)}
            mixed{i} = MatMul(attended{i}, out{i})
            bent{i} = Tanh(mixed{i})
            {"hidden" if i == LAYERS - 1 else f"x{i + 1}"} = Add(x{i}, bent{i})
        """
        for i in range(LAYERS)
    )


def grouped(
    *,
    last_only=False,
    rows="tokens",
    counts_past=False,
    counts_present=False,
    renames=False,
    dtype=np.float32,
):
    """As onnxruntime-genai's builder writes it. The `counts_` options use the shape of a cache."""
    body = """
        one = Constant<value_ints = [1]>()
        second = Constant<value_int = 1>()
        lengths = ReduceSum<keepdims = 0>(attention_mask, one)
        lasts = Sub(lengths, one)
        seqlens = Cast<to = 6>(lasts)
        mask_shape = Shape(attention_mask)
        length = Gather(mask_shape, second)
        total = Cast<to = 6>(length)
    """
    if counts_past:
        body += """
            seen = Shape<start = 2, end = 3>("past_key_values.0.key")
            start = Squeeze(seen)
            positions = Range(start, length, second)
            word = Gather(words, input_ids)
            place = Gather(places, positions)
            x0 = Add(word, place)
        """
    else:
        body += "x0 = Gather(words, input_ids)\n"
    body += _layers(
        lambda i: (
            f"""attended{i}, "present.{i}.key", "present.{i}.value" =
            ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>(packed{i}, "", "",
                "past_key_values.{i}.key", "past_key_values.{i}.value", seqlens, total, cos, sin)"""
        )
    )
    if counts_present:
        body = (
            body.replace("hidden = ", "unmoved = ")
            + """
            held = Shape<start = 2, end = 3>("present.0.key")
            shift = Gather(places, held)
            hidden = Add(unmoved, shift)
        """
        )
    if renames:
        body = body.replace('"present.0.key"', "inner") + ' "present.0.key" = Identity(inner)\n'
    if last_only:
        body += "end = Constant<value_ints = [-1]>() kept = Gather<axis = 1>(hidden, end)\n"
    body += f"logits = MatMul({'kept' if last_only else 'hidden'}, head)"
    return _model("", "size", body, rows, dtype)


def _concatenating_attention(i):
    return f"""
        heads{i} = Reshape(packed{i}, eight_heads)
        all{i} = Transpose<perm = [0, 2, 1, 3]>(heads{i})
        q{i}, k{i}, v{i} = Split<axis = 1>(all{i}, parts)
        "present.{i}.key" = Concat<axis = 2>("past_key_values.{i}.key", k{i})
        "present.{i}.value" = Concat<axis = 2>("past_key_values.{i}.value", v{i})
        keys{i} = Gather<axis = 1>("present.{i}.key", repeats)
        values{i} = Gather<axis = 1>("present.{i}.value", repeats)
        turned{i} = Transpose<perm = [0, 1, 3, 2]>(keys{i})
        products{i} = MatMul(q{i}, turned{i})
        scaled{i} = Mul(products{i}, scale)
        scores{i} = Add(scaled{i}, bias)
        odds{i} = Softmax(scores{i})
        sums{i} = MatMul(odds{i}, values{i})
        joined{i} = Transpose<perm = [0, 2, 1, 3]>(sums{i})
        attended{i} = Reshape(joined{i}, one_row)
    """


def concatenating(*, merged=False):
    """As Optimum writes it. A `merged` one ignores the past unless `use_cache_branch` is set."""
    body = """
        eight_heads = Constant<value_ints = [0, 0, 8, 16]>()
        one_row = Constant<value_ints = [0, 0, 64]>()
        parts = Constant<value_ints = [4, 2, 2]>()
        repeats = Constant<value_ints = [0, 0, 1, 1]>()
        query_axes = Constant<value_ints = [1, 3]>()
        key_axes = Constant<value_ints = [1, 2]>()
        second = Constant<value_int = 1>()
        scale = Constant<value_float = 0.25>()
        shown = Constant<value_float = 0.0>()
        hidden_score = Constant<value_float = -3e38>()
        counts = CumSum<exclusive = 1>(attention_mask, second)
        key_places = Unsqueeze(counts, key_axes)
        query_places = Unsqueeze(position_ids, query_axes)
        visible = LessOrEqual(key_places, query_places)
        word = Gather(words, input_ids)
        place = Gather(places, position_ids)
        x0 = Add(word, place)
    """
    if merged:
        body += """
            bias = If(use_cache_branch) <
                then_branch = with_past () => (any) { any = Where(visible, shown, hidden_score) },
                else_branch = without_past () => (own) {
                    first = ReduceMin(position_ids)
                    is_new = GreaterOrEqual(key_places, first)
                    both = And(visible, is_new)
                    own = Where(both, shown, hidden_score)
                }>
        """
    else:
        body += "bias = Where(visible, shown, hidden_score)\n"
    body += _layers(_concatenating_attention) + "logits = MatMul(hidden, head)"
    inputs = ", int64[batch, tokens] position_ids" + (", bool[1] use_cache_branch" if merged else "")
    return _model(inputs, 16, body)


def windowed():
    """Its cache holds the last three tokens, and the next is their sum."""
    graph = """g (int64[b, s] input_ids, float[b, 1, p, 1] "past_key_values.0.key")
        => (logits, "present.0.key") {
        numbers = Cast<to = 1>(input_ids)
        new = Reshape(numbers, column)
        all = Concat<axis = 2>("past_key_values.0.key", new)
        "present.0.key" = Slice(all, start, end, axis)
        sum = ReduceSum<keepdims = 0>("present.0.key")
        gaps = Sub(words, sum)
        distances = Abs(gaps)
        logits = Neg(distances)
    }"""
    lists = {"column": [1, 1, -1, 1], "start": [-3], "end": [POSITIONS], "axis": [2]}
    weights = {name: np.int64(values) for name, values in lists.items()}
    return text_model(graph, weights | {"words": np.arange(VOCABULARY, dtype="f")[None, None]})


def constant(logits, inputs="int64[b, s] input_ids,", past="float[b, 1, p, 1]", output="present.0.key"):
    """A decoder that gives the same logits for every token."""
    graph = f"""g ({inputs} {past} "past_key_values.0.key") => (logits, "{output}") {{
        logits = Identity(scores)
        "{output}" = Identity("past_key_values.0.key")
    }}"""
    return text_model(graph, {"scores": np.float32([[logits]])})
