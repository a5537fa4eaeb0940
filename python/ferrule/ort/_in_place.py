"""A decoder binds each cache as both an input and an output, but often leaves its logits without a buffer.

Only `run_into` updates a cache where it lies, so the missing buffers are made from the declared shapes.
"""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule._error import Error
from ferrule._native import Cancellation, Session
from ferrule._reports import ModelInfo, ValueInfo
from ferrule.ort._value import Array

# A session makes its report anew each time, with an object for each of a decoder's many caches.
_INFOS: weakref.WeakKeyDictionary[Session, ModelInfo] = weakref.WeakKeyDictionary()


def _arrays(values: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _named_sizes(info: ModelInfo, inputs: Mapping[str, NDArray[Any]]) -> dict[Any, int]:
    return {
        dim: size
        for value in info.inputs
        if value.name in inputs
        for dim, size in zip(value.shape or (), inputs[value.name].shape, strict=False)
        if isinstance(dim, str)
    }


def _buffer(output: ValueInfo, sizes: Mapping[Any, int]) -> NDArray[Any] | None:
    if output.kind != "tensor" or output.dtype is None or output.shape is None:
        return None
    shape = [dim if isinstance(dim, int) else sizes.get(dim, -1) for dim in output.shape]
    return None if -1 in shape else np.empty(shape, output.dtype)


def run_in_place(
    session: Session,
    inputs: Mapping[str, Any],
    targets: Mapping[str, Array | str],
    cancellation: Cancellation | None,
) -> dict[str, Any] | None:
    """The results; or None, with nothing written, if no buffer is an input or the shapes cannot be told."""
    arrays, buffers = _arrays(inputs), _arrays(targets)
    starts = {array.ctypes.data for array in arrays.values()}
    if not any(buffer.ctypes.data in starts for buffer in buffers.values()):
        return None
    info = _INFOS.get(session) or _INFOS.setdefault(session, session.info)
    sizes = _named_sizes(info, arrays)
    for output in info.outputs:
        device = targets.get(output.name)
        if isinstance(device, str) and device == "cpu" and (made := _buffer(output, sizes)) is not None:
            buffers[output.name] = made
    if len(buffers) < len(targets):
        return None
    try:
        session.run_into(inputs, buffers, cancellation=cancellation)
    except Error as error:
        # A declaration is only a hint. Buffers are checked before any is written.
        if str(error).startswith("the buffer for output"):
            return None
        raise
    return {name: buffers[name] for name in targets}
