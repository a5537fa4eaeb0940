"""Streams tokens from a decoder."""

import math
import operator
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ferrule._error import Error
from ferrule._key_value_cache import KeyValueCache, require
from ferrule._native import Session


def _ids(tokens: Iterable[SupportsIndex], name: str) -> list[int]:
    try:
        return [operator.index(token) for token in tokens]
    except TypeError:
        raise Error("invalid_argument", f"{name} must be one flat sequence of token ids") from None


def _is_from(least: int, number: object) -> bool:
    return isinstance(number, Integral) and int(number) >= least


def _real(number: object) -> float:
    return float(number) if isinstance(number, Real) else math.nan


def _nucleus(odds: NDArray[np.float64], top_p: float) -> NDArray[np.intp]:
    """The fewest entries that have a share of `top_p` together."""
    total = odds.sum()
    # Entries below this have less than 1 - top_p together. Leaving them out spares most of the sorting.
    likely = np.flatnonzero(odds >= (1 - top_p) * total / odds.size)
    order = likely[np.argsort(-odds[likely], kind="stable")]
    return order[: np.searchsorted(np.cumsum(odds[order]), top_p * total) + 1]


def _sample(
    logits: NDArray[Any], temperature: float, top_k: int | None, top_p: float, random: np.random.Generator
) -> int:
    scores = logits.astype(np.float64)
    tokens = np.arange(scores.size)
    if top_k is not None and top_k < scores.size:
        tokens = np.sort(np.argpartition(scores, -top_k)[-top_k:])
    odds = np.exp((scores[tokens] - scores.max()) / temperature)
    if top_p < 1:
        kept = _nucleus(odds, top_p)
        tokens, odds = tokens[kept], odds[kept]
    bounds = np.cumsum(odds)
    return int(tokens[np.searchsorted(bounds, random.random() * bounds[-1], side="right")])


def generate(
    session: Session,
    prompt: Iterable[SupportsIndex],
    *,
    max_new_tokens: int,
    stop_tokens: Iterable[SupportsIndex] = (),
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    seed: int | None = None,
    cache: KeyValueCache | None = None,
) -> Iterator[int]:
    """Continues the token ids of `prompt`. Each new token is computed when the iterator is asked for it.

    It ends after `max_new_tokens`, or at one of `stop_tokens`, which is not yielded. A `temperature` of 0
    takes the likeliest token. Any other divides the logits, and then a token is drawn from the `top_k`
    likeliest, and among those from the fewest that have a probability of `top_p` together. A `seed` makes the
    draws repeatable. A `cache` carries the work over from one call to the next.
    """
    require(not isinstance(prompt, str | bytes), "the prompt must be token ids, not text. Tokenize it first.")
    tokens, stops = _ids(prompt, "the prompt"), set(_ids(stop_tokens, "stop_tokens"))
    require(bool(tokens), "the prompt is empty. Give at least one token, such as the start of a text.")
    require(min(tokens) >= 0, f"the prompt has the token {min(tokens)}, but ids cannot be negative")
    require(
        _is_from(0, max_new_tokens), f"max_new_tokens is {max_new_tokens!r}. Give a whole number from 0 up."
    )
    require(seed is None or _is_from(0, seed), f"seed is {seed!r}. Give a whole number from 0 up, or None.")
    require(
        top_k is None or _is_from(1, top_k), f"top_k is {top_k!r}. Give a whole number from 1 up, or None."
    )
    require(
        0 <= _real(temperature) < math.inf, f"temperature is {temperature!r}. Give a positive number, or 0."
    )
    require(0 < _real(top_p) <= 1, f"top_p is {top_p!r}, but must be above 0 and at most 1")
    require(
        isinstance(cache, KeyValueCache | None), "cache must be a ferrule.KeyValueCache(session), or None"
    )
    state = KeyValueCache(session) if cache is None else cache
    require(state._session is session, "the cache was made for another session")
    steps = range(max_new_tokens)
    random = np.random.default_rng(seed)

    def stream() -> Iterator[int]:
        for _ in steps:
            logits = state._next_logits(tokens)
            token = int(logits.argmax())
            if not np.isfinite(logits[token]):
                raise Error("invalid_model", f"after {len(tokens)} tokens, the top logit is {logits[token]}")
            if temperature > 0:
                token = _sample(logits, temperature, top_k, top_p, random)
            if token in stops:
                return
            tokens.append(token)
            yield token

    return stream()
