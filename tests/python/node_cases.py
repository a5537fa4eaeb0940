"""The backend cases of the onnx package, and how the suite compares their results."""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from bench import wheels


def read_known_failures():
    """The file is paragraphs, each a reason and then the cases that fail for it."""
    paragraphs = Path(__file__).with_name("known_failures.txt").read_text().strip().split("\n\n")
    return {line for paragraph in paragraphs for line in paragraph.splitlines() if not line.startswith("#")}


KNOWN_FAILURES = read_known_failures()


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list
    rtol: float = 1e-3
    atol: float = 1e-7

    @property
    def is_counted(self):
        """Cases of the training and preview domains are left out."""
        return not any(".preview" in node.domain for node in self.model.graph.node)

    def check(self, run):
        """`run` takes a dict of inputs, and gives a list of outputs."""
        initialized = {tensor.name for tensor in self.model.graph.initializer}
        names = [value.name for value in self.model.graph.input if value.name not in initialized]
        for inputs, expected in self.data_sets:
            actual = run(dict(zip(names, map(plain, inputs), strict=True)))
            _compare(actual, [plain(value) for value in expected], self)


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, dict) else np.asarray(value)


def _compare(actual, expected, case):
    if isinstance(expected, list):
        for item, wanted in zip(actual, expected, strict=True):
            _compare(item, wanted, case)
    elif expected is None:
        assert actual is None
    elif expected.dtype.kind in "OUS":
        assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())
    else:
        Runner.assert_similar_outputs([expected], [actual], rtol=case.rtol, atol=case.atol)


def _read_value(path, declared):
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return onnx.load_tensor(path)


def read_case(folder):
    model = onnx.load(folder / "model.onnx")

    def read_all(data, role, declared):
        count = len(list(data.glob(f"{role}_*.pb")))
        return [_read_value(data / f"{role}_{i}.pb", declared[i]) for i in range(count)]

    data_sets = [
        (read_all(data, "input", model.graph.input), read_all(data, "output", model.graph.output))
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return Case(folder.name, model, data_sets)


@cache
def node_cases():
    # The generators draw from NumPy's global state, and overflow on purpose.
    np.random.seed(0)  # noqa: NPY002
    with warnings.catch_warnings(action="ignore"):
        return [Case(c.name, c.model, c.data_sets, c.rtol, c.atol) for c in load_model_tests(kind="node")]


@cache
def simple_cases():
    return [read_case(Path(case.model_dir)) for case in load_model_tests(kind="simple")]


@cache
def pytorch_cases():
    """Newer releases no longer ship them."""
    data = wheels.unpacked("onnx==1.22.0") / "onnx/backend/test/data"
    return [read_case(folder) for folder in sorted(data.glob("pytorch-*/test_*"))]
