"""A published model without its large weights, so that it can travel. It gets random ones on arrival."""

from pathlib import Path

import numpy as np
import onnx

MINILM = "minilm_skeleton.onnx"
_LARGE_BYTES = 1 << 16


def write(source: Path, destination: Path) -> None:
    model = onnx.load(source)
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) > _LARGE_BYTES:
            tensor.ClearField("raw_data")
    onnx.save(model, destination)


def minilm() -> bytes:
    """With its own weights, or in the bundle with random ones."""
    if Path(MINILM).exists():
        return _filled(Path(MINILM))
    # The bundle has no client for the Hub.
    from bench import models

    return models.fetch(["minilm_real"])["minilm_real"].read_bytes()


def _filled(path: Path) -> bytes:
    model = onnx.load(path)
    numbers = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and not (tensor.raw_data or tensor.float_data):
            tensor.raw_data = (0.04 * numbers.standard_normal(tuple(tensor.dims), np.float32)).tobytes()
    return bytes(model.SerializeToString())
