"""Makes a model comparable whose results hang on rounding."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from bench.inputs import Arrays
from bench.runtimes import Ort
from bench.suite import Row


@contextmanager
def comparable(model: Path, row: Row, inputs: Arrays) -> Iterator[Path]:
    """The model with the row's pinned values as constants, which ORT computes, and its probes as outputs."""
    if not row.pinned:
        yield model
        return
    proto = onnx.load(model)
    graph = proto.graph
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / model.name
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in row.probes + row.pinned)
        onnx.save(proto, path)
        values = Ort(path, 1).run(inputs)
        del graph.output[-len(row.pinned) :]
        for node in graph.node:
            node.input[:] = [f"{name}/pinned" if name in row.pinned else name for name in node.input]
        graph.initializer.extend(
            onnx.numpy_helper.from_array(values[name], f"{name}/pinned") for name in row.pinned
        )
        onnx.save(proto, path)
        yield path
