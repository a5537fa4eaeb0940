"""One buffer as the past and the present of a cache."""

import mmap

import numpy as np
import pytest

import decoders
import ferrule
import ferrule.ort
from graphs import assert_same, check, model, random, run_ort

SCATTER = "present = TensorScatter(past, update, at)"


def scatter_model(nodes, outputs="present"):
    graph = f"g (float[1,n,4] past, float[1,2,4] update, int64[1] at) => ({outputs}) {{ {nodes} }}"
    return model(graph, opset=24)


def fresh_pages(*shape):
    """Zeros that take no memory until they are touched."""
    memory = mmap.mmap(-1, int(np.prod(shape)) * 4)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(shape)


def touched_share(array):
    """Of its pages, by the bit with which Linux marks one as present."""
    with open("/proc/self/pagemap", "rb") as pages:  # noqa: PTH123
        pages.seek(array.ctypes.data // mmap.PAGESIZE * 8)
        return np.mean(np.frombuffer(pages.read(array.nbytes // mmap.PAGESIZE * 8), np.uint64) >> 63)


def by_run_into(data, inputs, buffers):
    ferrule.Session(data).run_into(inputs, buffers)


def by_binding(data, inputs, buffers, left_open=()):
    session = ferrule.ort.InferenceSession(data)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in buffers.items():
        if name in left_open:
            binding.bind_output(name)
        else:
            binding.bind_ortvalue_output(name, ferrule.ort.OrtValue.ortvalue_from_numpy(array))
    session.run_with_iobinding(binding)
    for (name, array), result in zip(buffers.items(), binding.get_outputs(), strict=True):
        if name in left_open:
            array[...] = result.numpy()


def by_binding_only_the_caches(data, inputs, buffers):
    by_binding(data, inputs, buffers, ["logits", "y"])


in_each_way = pytest.mark.parametrize("run", [by_run_into, by_binding, by_binding_only_the_caches])


@in_each_way
@pytest.mark.parametrize("tokens", [1, 9])
def test_group_query_attention_touches_only_the_used_part(run, tokens):
    data, used = decoders.grouped(), 20
    inputs = {"input_ids": np.arange(tokens)[None], "attention_mask": np.ones((1, used + tokens), np.int64)}
    pasts = {f"past_key_values.{x}": random(1, 2, used, 16, seed=i) for i, x in enumerate(decoders.CACHES)}
    logits, *presents = run_ort(data, inputs | pasts)

    buffers = {"logits": np.empty_like(logits)}
    for name, (past, value) in zip(decoders.CACHES, pasts.items(), strict=True):
        inputs[past] = buffers[f"present.{name}"] = fresh_pages(1, 2, 16384, 16)
        inputs[past][:, :, :used] = value
    run(data, inputs, buffers)
    assert_same(buffers.pop("logits"), logits)
    for buffer, present in zip(buffers.values(), presents, strict=True):
        assert 0 < touched_share(buffer) < 0.1
        assert_same(buffer[:, :, : used + tokens], present)


@in_each_way
@pytest.mark.parametrize("tokens", [1, 9])
def test_the_standard_operators_touch_only_the_used_part(run, tokens):
    graph = """g (float[1,4,s,16] q, float[1,2,s,16] k, float[1,2,s,16] v, int64[1] at, int64[1] count,
                  float[1,2,n,16] past_k, float[1,2,n,16] past_v) => (float[1,4,s,16] y, keys, values) {
        keys = TensorScatter(past_k, k, at)
        values = TensorScatter(past_v, v, at)
        y = Attention<is_causal = 1>(q, keys, values, "", "", "", count)
    }"""
    data, used = model(graph, opset=24), 300
    inputs = {"q": random(1, 4, tokens, 16), "at": np.int64([used]), "count": np.int64([used + tokens])}
    inputs["k"], inputs["v"] = random(2, 1, 2, tokens, 16)
    small = dict(zip(["past_k", "past_v"], random(2, 1, 2, used + tokens, 16), strict=True))
    y, *presents = run_ort(data, inputs | small)

    caches = {name: fresh_pages(1, 2, 16384, 16) for name in small}
    for name, cache in caches.items():
        cache[:, :, :used] = small[name][:, :, :used]
    buffers = {"y": np.empty_like(y), "keys": caches["past_k"], "values": caches["past_v"]}
    run(data, inputs | caches, buffers)
    assert_same(buffers["y"], y)
    for cache, present in zip(caches.values(), presents, strict=True):
        assert 0 < touched_share(cache) < 0.1
        assert_same(cache[:, :, : used + tokens], present)


@pytest.mark.parametrize(
    ("nodes", "other", "is_in_place"),
    [
        (f"{SCATTER} other = Neg(update)", "float[1,2,4]", True),
        (f"{SCATTER} other = Shape(past)", "int64[3]", True),
        # Its index is known only after a step that allocates, but that comes before any output.
        (
            "found = NonZero(at) none = ReduceSum<keepdims = 0>(found) index = Add(at, none)"
            "present = TensorScatter(past, update, index) other = Neg(index)",
            "int64[1]",
            True,
        ),
        (f"{SCATTER} other = Sub(present, past)", "float[1,n,4]", False),
        (
            f"flat = Flatten(past) {SCATTER} sum = ReduceSum(present) other = Mul(flat, sum)",
            "float[1,1,m]",
            False,
        ),
        (f"{SCATTER} other = NonZero(present)", "int64[3,m]", False),
    ],
)
@pytest.mark.parametrize("parallel", [False, True])
def test_a_cache_is_copied_only_where_it_must_be(nodes, other, is_in_place, parallel):
    data = scatter_model(nodes, f"float[1,n,4] present, {other} other")
    inputs = {"update": random(1, 2, 4), "at": np.int64([3])}
    cache = fresh_pages(1, 65536, 4)
    expected = run_ort(data, inputs | {"past": np.zeros_like(cache)})
    buffers = {"present": cache, "other": np.empty_like(expected[1])}
    ferrule.Session(data, parallel_execution=parallel).run_into(inputs | {"past": cache}, buffers)
    assert (touched_share(cache) < 0.1) == is_in_place
    for actual, wanted in zip(buffers.values(), expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize(
    ("past", "update", "present"),
    [(0, 1, 0), (0, 20, 1), (1, 20, 0), (10, 2, 0)],
    ids=["update in the cache", "shifted on", "shifted back", "update in the result"],
)
def test_other_overlaps_give_the_right_result(past, update, present):
    data, memory = scatter_model(SCATTER), random(1, 22, 4)
    inputs = {"past": memory[:, past:][:, :6], "update": memory[:, update:][:, :2], "at": np.int64([2])}
    (expected,) = run_ort(data, inputs)
    ferrule.Session(data).run_into(inputs, {"present": memory[:, present:][:, :6]})
    assert_same(memory[:, present:][:, :6], expected, 0)


@pytest.mark.parametrize("declared", ["float[1,n,4]", "float[1,m,4]", "float[]"])
def test_a_binding_needs_no_true_declaration_of_its_other_outputs(declared):
    nodes = f"{SCATTER} y = Concat<axis = 1>(present, update)"
    cache = random(1, 6, 4)
    inputs = {"past": cache, "update": random(1, 2, 4), "at": np.int64([2])}
    expected = run_ort(scatter_model(nodes, "present, y"), inputs)
    buffers = {"present": cache, "y": np.empty_like(expected[1])}
    by_binding_only_the_caches(scatter_model(nodes, f"present, {declared} y"), inputs, buffers)
    for actual, wanted in zip(buffers.values(), expected, strict=True):
        assert_same(actual, wanted, 0)


def test_caches_may_change_places():
    data = decoders.grouped()
    caches = random(4, 1, 2, 9, 16)
    inputs = {"input_ids": np.int64([[5]]), "attention_mask": np.ones((1, 9), np.int64)}
    inputs |= {f"past_key_values.{name}": cache for name, cache in zip(decoders.CACHES, caches, strict=True)}
    expected = np.stack(run_ort(data, inputs)[1:])
    order = [1, 0, 2, 3]
    ferrule.Session(data).run_into(
        inputs, {f"present.{name}": caches[i] for name, i in zip(decoders.CACHES, order, strict=True)}
    )
    assert_same(caches[order], expected)


def test_every_buffer_is_checked_before_the_cache_is_written():
    session = ferrule.Session(scatter_model(f"{SCATTER} other = Neg(update)", "present, other"))
    cache = np.zeros((1, 6, 4), "f")
    inputs = {"past": cache, "update": random(1, 2, 4), "at": np.int64([2])}
    with pytest.raises(ferrule.Error, match="the buffer for output 'other'"):
        session.run_into(inputs, {"present": cache, "other": np.zeros(3, "f")})
    assert not cache.any()


def test_a_full_cache_is_refused():
    inputs = {"input_ids": np.int64([[5]]), "attention_mask": np.ones((1, 10), np.int64)}
    caches = dict(zip(decoders.CACHES, random(4, 1, 2, 9, 16), strict=True))
    inputs |= {f"past_key_values.{name}": cache for name, cache in caches.items()}
    with pytest.raises(
        ferrule.Error, match=r"is float32\[1,2,9,16\], but these inputs give float32\[1,2,10,16\]"
    ):
        by_run_into(decoders.grouped(), inputs, {f"present.{name}": cache for name, cache in caches.items()})


@pytest.mark.parametrize("queries", [1, 4, 5, 70])
@pytest.mark.parametrize("depth", [1, 7, 80])
def test_attention_skips_hidden_keys_wherever_they_are(queries, depth):
    graph = """g (float[2,2,3,s,d] q, float[2,2,1,n,d] k, float[2,2,1,n,w] v, float[2,1,3,s,n] mask) => (y) {
        turned = Transpose<perm = [0, 1, 2, 4, 3]>(k)
        products = MatMul(q, turned)
        scores = Add(products, mask)
        odds = Softmax(scores)
        y = MatMul(odds, v)
    }"""
    keys = np.arange(800)
    # Each row sees a stretch of its own, so that whole blocks are hidden before it and after it.
    starts = np.random.default_rng(0).integers(40, size=(2, 1, 3, queries, 1))
    starts += np.reshape([0, 240, 520], (3, 1, 1))
    mask = np.where((keys >= starts) & (keys < starts + 100), random(2, 1, 3, queries, 800), -np.inf)
    inputs = {"q": random(2, 2, 3, queries, depth) / 4, "k": random(2, 2, 1, 800, depth), "mask": mask}
    session = check(model(graph), inputs | {"v": random(2, 2, 1, 800, depth + 2)})
    assert [step.kernel for step in session.steps] == ["attention"]
