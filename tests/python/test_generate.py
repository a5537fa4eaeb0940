import collections
import functools
import itertools
import re

import numpy as np
import onnxruntime
import pytest

import decoders
import ferrule
from graphs import model

PROMPT = [3, 41, 7, 7, 19, 30]
FORMS = {
    "grouped": (decoders.grouped(), True),
    "last logits only": (decoders.grouped(last_only=True, rows="1"), True),
    "last logits only, undeclared": (decoders.grouped(last_only=True, rows="kept"), True),
    "reads the present's shape": (decoders.grouped(counts_present=True), False),
    "reads the cache's shape": (decoders.grouped(counts_past=True), False),
    "reads it under another name": (decoders.grouped(counts_present=True, renames=True), False),
    "concatenating": (decoders.concatenating(), False),
    "merged": (decoders.concatenating(merged=True), False),
}
in_each_form = pytest.mark.parametrize("form", FORMS)


@functools.cache
def session_of(form):
    return ferrule.Session(FORMS[form][0], intra_threads=1)


def greedy_by_ort(data, prompt, count, dtype=np.float32):
    """Runs the whole sequence for each token, so that no cache is involved."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(data, options)
    tokens = list(prompt)
    for _ in range(count):
        ids = np.int64([tokens])
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "use_cache_branch": np.array([False])}
        known["position_ids"] = np.arange(ids.size)[None]
        feeds = {x.name: known.get(x.name, np.zeros((1, 2, 0, 16), dtype)) for x in session.get_inputs()}
        tokens.append(int(session.run(["logits"], feeds)[0][0, -1].argmax()))
    return tokens[len(prompt) :]


def generated(form, prompt, count, **options):
    return list(ferrule.generate(session_of(form), prompt, max_new_tokens=count, **options))


@in_each_form
def test_greedy_tokens_are_those_of_ort(form):
    data, is_in_place = FORMS[form]
    expected = greedy_by_ort(data, PROMPT, 40)
    assert len(set(expected)) > 8
    assert generated(form, PROMPT, 40) == expected
    assert ferrule.KeyValueCache(session_of(form)).is_in_place == is_in_place


@in_each_form
def test_a_prompt_that_goes_in_pieces(form):
    prompt = np.random.default_rng(0).integers(decoders.VOCABULARY, size=530)
    assert generated(form, prompt, 3) == greedy_by_ort(FORMS[form][0], prompt, 3)


def test_a_cache_that_outgrows_its_buffers():
    prompt = PROMPT + generated("grouped", PROMPT, 270)
    assert prompt[-12:] == greedy_by_ort(FORMS["grouped"][0], prompt[:-12], 12)


def test_a_float16_decoder():
    data = decoders.grouped(dtype=np.float16)
    tokens = ferrule.generate(ferrule.Session(data), PROMPT, max_new_tokens=8)
    assert list(tokens) == greedy_by_ort(data, PROMPT, 8, np.float16)


@in_each_form
def test_a_cache_serves_any_sequence_of_prompts(form):
    cache = ferrule.KeyValueCache(session_of(form))
    longer = [*PROMPT, *generated(form, PROMPT, 5), 9, 9]
    for prompt in (PROMPT, longer, longer, PROMPT[:3], [*PROMPT[:2], 1, 2, 3], [8]):
        assert generated(form, prompt, 5, cache=cache) == generated(form, prompt, 5)
        assert len(cache) == len(prompt) + 4


def test_a_cache_of_a_window_starts_again_after_an_edit():
    session = ferrule.Session(decoders.windowed())
    cache = ferrule.KeyValueCache(session)
    for prompt in ([1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 9]):
        assert list(ferrule.generate(session, prompt, max_new_tokens=1, cache=cache)) == [sum(prompt[-3:])]


def test_a_cache_spares_the_tokens_that_it_holds(monkeypatch):
    pieces = []
    inputs = ferrule.KeyValueCache._inputs
    monkeypatch.setattr(ferrule.KeyValueCache, "_inputs", lambda s, p: pieces.append(p) or inputs(s, p))
    cache = ferrule.KeyValueCache(session_of("grouped"))
    first, second = generated("grouped", PROMPT, 2, cache=cache)
    generated("grouped", [*PROMPT, first, second, 5], 1, cache=cache)
    assert pieces == [PROMPT, [first], [second, 5]]


def test_streams_are_lazy_and_may_share_a_cache():
    session, prompts = session_of("grouped"), [PROMPT, [*PROMPT[:4], 2]]
    cache = ferrule.KeyValueCache(session)
    streams = [ferrule.generate(session, p, max_new_tokens=10**9, cache=cache) for p in prompts]
    assert len(cache) == 0
    in_turns = np.transpose(list(itertools.islice(zip(*streams, strict=True), 6)))
    assert in_turns.tolist() == [generated("grouped", prompt, 6) for prompt in prompts]


@pytest.mark.parametrize("form", ["grouped", "concatenating"])
def test_a_cache_survives_an_error(form):
    cache = ferrule.KeyValueCache(session_of(form))
    expected = generated(form, PROMPT, 5, cache=cache)
    with pytest.raises(ferrule.Error, match="out of range"):
        generated(form, PROMPT[:2] + [1] * decoders.POSITIONS, 1, cache=cache)
    assert generated(form, PROMPT, 5, cache=cache) == expected


def test_it_ends_before_a_stop_token():
    tokens = generated("grouped", PROMPT, 12)
    assert generated("grouped", PROMPT, 12, stop_tokens=[tokens[7]]) == tokens[: tokens.index(tokens[7])]
    assert generated("grouped", PROMPT, 0) == []


@pytest.mark.parametrize(
    ("options", "odds"),
    [
        ({"temperature": 1}, [1, 4, 0, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 0, 4, 9]),
        ({"temperature": 1e-30}, [0, 1, 0, 0, 0]),
        ({"temperature": 1, "top_k": 3}, [0, 4, 0, 2, 3]),
        ({"temperature": 1, "top_k": 99}, [1, 4, 0, 2, 3]),
        ({"temperature": 1, "top_p": 0.75}, [0, 4, 0, 2, 3]),
        ({"temperature": 1, "top_p": 0.75, "top_k": 3}, [0, 4, 0, 0, 3]),
        ({"temperature": 1, "top_p": 0.01}, [0, 1, 0, 0, 0]),
        ({"top_k": 3}, [0, 1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_with_their_probabilities(options, odds):
    draws = 1000
    session = ferrule.Session(
        decoders.constant(np.float32([0, np.log(4), -np.inf, np.log(2), np.log(3)]) + 100)
    )
    counts = collections.Counter(ferrule.generate(session, [0], max_new_tokens=draws, seed=0, **options))
    for token, share in enumerate(np.divide(odds, sum(odds))):
        assert abs(counts[token] - draws * share) <= 4 * np.sqrt(draws * share * (1 - share))


def test_a_seed_repeats_the_draws():
    runs = [generated("grouped", PROMPT, 30, temperature=2, seed=seed) for seed in (1, 1, 2, None, None)]
    assert runs[0] == runs[1]
    assert len({tuple(run) for run in runs}) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": "Hello"}, "Tokenize it"),
        ({"prompt": []}, "the prompt is empty"),
        ({"prompt": [1, -2]}, "has the token -2"),
        ({"max_new_tokens": -1}, "max_new_tokens is -1"),
        ({"temperature": -1}, "temperature is -1"),
        ({"temperature": np.nan}, "temperature is nan"),
        ({"top_k": 0}, "top_k is 0"),
        ({"top_k": 2.5}, "top_k is 2.5"),
        ({"seed": 0.0}, "seed is 0.0"),
        ({"top_p": None}, "top_p is None"),
        ({"cache": True}, "cache must be"),
        ({"seed": -1}, "seed is -1"),
        ({"prompt": np.int64([PROMPT])}, "one flat sequence"),
        ({"top_p": 0}, "top_p is 0"),
        ({"top_p": 1.5}, "top_p is 1.5"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(arguments, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.generate(session_of("grouped"), **{"prompt": PROMPT, "max_new_tokens": 1} | arguments)


def test_a_cache_belongs_to_its_session():
    with pytest.raises(ferrule.Error, match="another session"):
        generated("grouped", PROMPT, 1, cache=ferrule.KeyValueCache(session_of("merged")))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": "float[b, s, 8] inputs_embeds,"}, "cannot supply the input 'inputs_embeds'"),
        ({"inputs": ""}, "has no input 'input_ids'"),
        ({"output": "other"}, "has no output 'present.0.key'"),
        ({"past": "float[b, p, 8]"}, "'past_key_values.0.key' is ('b', 'p', 8)"),
        ({"past": "float[b, 1, 64, 8]"}, "an open number of tokens"),
        ({"past": "float[b, 1, p, d]"}, "known heads"),
        ({"logits": [0, np.nan]}, "the top logit is nan"),
    ],
)
def test_other_models_are_refused(changes, message):
    session = ferrule.Session(decoders.constant(**{"logits": [0, 1]} | changes))
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        list(ferrule.generate(session, [0], max_new_tokens=1))


def test_a_model_without_a_cache_is_refused():
    data = model("g (int64[b, s] input_ids) => (logits) { logits = Cast<to = 1>(input_ids) }")
    with pytest.raises(ferrule.Error, match="has no inputs past_key_values"):
        ferrule.KeyValueCache(ferrule.Session(data))
