"""Runs a decoder on the tokens that it has not seen yet."""

import math
from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ferrule._error import Error
from ferrule._native import Session
from ferrule._reports import ValueInfo

_PAST, _PRESENT = "past_key_values.", "present."
_TOKEN_INPUTS = ("input_ids", "attention_mask", "position_ids", "use_cache_branch")
# A long prompt goes in pieces, since most models compute the logits of every token.
_MAX_TOKENS_IN_A_RUN = 512
_MIN_CAPACITY = 256
_CACHE_LINE = 64


def require(condition: bool, message: str) -> None:
    if not condition:
        raise Error("invalid_argument", message)


def _present(past: str) -> str:
    return _PRESENT + past.removeprefix(_PAST)


def _size(axis: int, *values: ValueInfo) -> int | None:
    """The first size that one of the values states."""
    sizes = (value.shape[axis] for value in values if value.shape)
    return next((size for size in sizes if isinstance(size, int)), None)


def _empty_cache(past: ValueInfo, present: ValueInfo) -> NDArray[Any]:
    if all(value.shape is None or len(value.shape) == 4 for value in (past, present)):
        heads, size = _size(1, past, present), _size(3, past, present)
        if heads and size and _size(2, past) is None:
            return np.empty((1, heads, 0, size), past.dtype)
    raise Error(
        "unsupported",
        f"generate needs caches of the shape [batch, heads, tokens, head size], with an open number of "
        f"tokens and known heads, but {past.name!r} is {past.shape}.",
    )


def _with_capacity(cache: NDArray[Any], capacity: int) -> NDArray[Any]:
    """NumPy would start a large array in the middle of a cache line, which vector loads then straddle."""
    shape = (*cache.shape[:2], capacity, cache.shape[3])
    size = math.prod(shape) * cache.itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    larger = memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(cache.dtype).reshape(shape)
    larger[:, :, : cache.shape[2]] = cache
    return larger


def _updates_in_place(session: Session, pasts: set[str]) -> bool:
    """Any other step, even a reader of the shape, would take the capacity for the number of tokens."""
    presents = set(map(_present, pasts))
    written: set[str] = set()
    read: set[str] = set()
    for step in session.steps:
        if step.kernel == "attention.cached":
            written.update(step.graph_outputs)
        else:
            read.update(value.name for value in step.inputs)
    return presents <= written and read.isdisjoint(pasts | presents)


def _common_length(a: list[int], b: Sequence[int]) -> int:
    if a == b[: len(a)]:
        return len(a)
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))


@final
class KeyValueCache:
    """What a decoder has computed for a sequence of tokens.

    Given to `generate` again and again, it spares the work for as much of each prompt as starts like the
    sequence before. It serves one thread at a time.
    """

    def __init__(self, session: Session) -> None:
        require(
            isinstance(session, Session),
            "generating takes a ferrule.Session. An InferenceSession has one as its ferrule_session.",
        )
        self._session = session
        info = session.info
        outputs = {value.name: value for value in info.outputs}
        pasts = [value for value in info.inputs if value.name.startswith(_PAST)]
        self._token_inputs = {value.name: value.dtype for value in info.inputs if value not in pasts}
        if unknown := [name for name in self._token_inputs if name not in _TOKEN_INPUTS]:
            raise Error(
                "unsupported",
                f"generate cannot supply the input {unknown[0]!r}. It knows {', '.join(_TOKEN_INPUTS)} and "
                f"{_PAST}*. Write the loop with Session.run.",
            )
        missing = [name for name in ("logits", *(_present(p.name) for p in pasts)) if name not in outputs]
        if missing or not pasts or "input_ids" not in self._token_inputs:
            lacked = (
                f"output {missing[0]!r}" if missing else "input 'input_ids'" if pasts else f"inputs {_PAST}*"
            )
            raise Error("unsupported", f"generate needs a decoder with a cache, but this has no {lacked}.")
        self._logits = outputs["logits"]
        self._arrays = {past.name: _empty_cache(past, outputs[_present(past.name)]) for past in pasts}
        self._tokens: list[int] = []
        self._is_in_place = _size(-1, self._logits) is not None and _updates_in_place(
            session, set(self._arrays)
        )
        self._gives_last_logits = False

    @property
    def is_in_place(self) -> bool:
        """Whether a new token is written into the cache where it lies. If not, each one copies the cache."""
        return self._is_in_place

    def __len__(self) -> int:
        """The number of tokens that it holds."""
        return len(self._tokens)

    def _next_logits(self, tokens: list[int]) -> NDArray[Any]:
        """The scores of the token that follows these."""
        # The last token is always run, for its logits.
        kept = min(_common_length(self._tokens, tokens), len(tokens) - 1)
        # A cache that holds only a window of the latest tokens cannot be rewound.
        if kept < len(self._tokens) and any(x.shape[2] < len(self._tokens) for x in self._arrays.values()):
            kept = 0
        del self._tokens[kept:]
        for start in range(len(self._tokens), len(tokens), _MAX_TOKENS_IN_A_RUN):
            piece = tokens[start : start + _MAX_TOKENS_IN_A_RUN]
            run = self._run_in_place if self._is_in_place else self._run_copying
            logits = run(self._inputs(piece), start, len(piece))
            self._tokens += piece
        last: NDArray[Any] = logits.reshape(-1, logits.shape[-1])[-1]
        return last

    def _inputs(self, piece: list[int]) -> dict[str, NDArray[Any]]:
        start, end = len(self._tokens), len(self._tokens) + len(piece)
        values = ([piece], np.ones((1, end), np.int64), np.arange(start, end)[None], [start > 0])
        known = dict(zip(_TOKEN_INPUTS, values, strict=True))
        return {name: np.asarray(known[name], dtype) for name, dtype in self._token_inputs.items()}

    def _run_in_place(self, inputs: dict[str, NDArray[Any]], start: int, count: int) -> NDArray[Any]:
        for name, array in self._arrays.items():
            if array.shape[2] < start + count:
                self._arrays[name] = _with_capacity(array, max(2 * (start + count), _MIN_CAPACITY))
        # It is [batch, tokens, vocabulary], unless the model keeps the last token only.
        _, *rows, vocabulary = self._logits.shape or ()
        shape: list[Any] = [
            1,
            *(1 if row == 1 or self._gives_last_logits else count for row in rows),
            vocabulary,
        ]
        logits = np.empty(shape, self._logits.dtype)
        presents = {_present(name): array for name, array in self._arrays.items()}
        try:
            self._session.run_into(inputs | self._arrays, presents | {"logits": logits})
        except Error as error:
            # The declaration need not say so. Buffers are checked before any is written.
            if self._gives_last_logits or not str(error).startswith("the buffer for output 'logits'"):
                raise
            self._gives_last_logits = True
            return self._run_in_place(inputs, start, count)
        return logits

    def _run_copying(self, inputs: dict[str, NDArray[Any]], start: int, _count: int) -> NDArray[Any]:
        pasts = {name: array[:, :, :start] for name, array in self._arrays.items()}
        outputs = self._session.run(inputs | pasts, ["logits", *map(_present, pasts)])
        self._arrays = {name: outputs[_present(name)] for name in pasts}
        logits: NDArray[Any] = outputs["logits"]
        return logits
