"""A plugin for pytest that keeps the small models and arrays that tests make, as seeds for the fuzzers."""

import hashlib
import os
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule

LARGEST = 8192
PER_TEST = 6
kept = Counter()


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True, help="the folder for them")


def keep(folder, data):
    test = os.environ.get("PYTEST_CURRENT_TEST", "")
    if len(data) <= LARGEST and kept[test] < PER_TEST:
        kept[test] += 1
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


def with_integers_inside(data, inputs):
    """Shapes, axes and indices become initializers, which a fuzzer can change, and sizes become fixed."""
    model = onnx.ModelProto.FromString(data)
    for value in list(model.graph.input):
        array = inputs.get(value.name)
        if not isinstance(array, np.ndarray):
            continue
        model.graph.input.remove(value)
        if array.dtype.kind == "i" or array.size <= 8:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        else:
            element = value.type.tensor_type.elem_type
            model.graph.input.append(onnx.helper.make_tensor_value_info(value.name, element, array.shape))
    return model.SerializeToString()


@pytest.fixture(autouse=True)
def _keep_seeds(request, monkeypatch):
    folder, load = request.config.getoption("--seeds"), ferrule.Session

    class Watched:
        def __init__(self, model, **options):
            self.data = model if isinstance(model, bytes) and len(model) <= LARGEST else None
            if self.data:
                keep(folder / "models", model)
            self.session = load(model, **options)

        def __getattr__(self, name):
            return getattr(self.session, name)

        def run(self, inputs, *arguments, **options):
            outputs = self.session.run(inputs, *arguments, **options)
            if self.data:
                keep(folder / "models", with_integers_inside(self.data, inputs))
            return outputs

    monkeypatch.setattr(ferrule, "Session", Watched)
    yield
    for file in Path().glob("*.npy") if "tmp_path" in request.fixturenames else ():
        keep(folder / "arrays", file.read_bytes())


def pytest_sessionfinish(session):
    """Operators' names, and numbers at the edges as protobuf writes them."""
    edges = [-1, -2, 2**31 - 1, 2**31, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63), 65536]
    words = [info.type.encode() for info in ferrule.operators()] + [struct.pack("<q", n) for n in edges]
    words += [onnx.AttributeProto(i=number).SerializeToString()[1:] for number in edges]
    lines = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words)
    (session.config.getoption("--seeds") / "models.dict").write_text("".join(lines))
