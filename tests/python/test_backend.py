"""`ferrule.backend`, the `onnx.backend` interface, and the list of operators."""

import subprocess
import sys
import unittest

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.backend.test import runner
from onnx.backend.test.case.test_case import TestCase as OnnxCase

import ferrule
from ferrule import backend
from graphs import assert_same, model, random

X, Y = random(2, 3), random(2, 3, seed=1)
SUB = onnx.load_from_string(model("g (float[n,3] x, float[n,3] y) => (float[n,3] z) { z = Sub(x, y) }"))


def test_importing_ferrule_does_not_import_onnx():
    subprocess.run([sys.executable, "-c", "import sys, ferrule; sys.exit('onnx' in sys.modules)"], check=True)


@pytest.mark.parametrize("inputs", [[X, Y], (X, Y), {"y": Y, "x": X}])
def test_inputs_go_by_position_or_name(inputs):
    outputs = backend.run_model(SUB, inputs)
    assert_same(outputs[0], X - Y)
    assert outputs["z"] is outputs.z is outputs[0]


def test_a_list_may_leave_out_the_inputs_that_have_a_default():
    graph = "g (float[2,3] w, float[2,3] x) => (float[2,3] z, float[2,3] z) { z = Sub(x, w) }"
    prepared = backend.prepare(onnx.load_from_string(model(graph, {"w": Y})))
    assert_same(prepared.run(X)[1], X - Y)
    assert_same(prepared.run([X, Y])[0], Y - X)
    with pytest.raises(ferrule.Error, match=r"is 3, but the model takes \['x'\]"):
        prepared.run([X, X, X])


def test_keywords_are_options():
    assert backend.prepare(SUB, dimension_overrides={"n": 2}).session.info.outputs[0].shape == (2, 3)
    with pytest.raises(TypeError, match="unknown option"):
        backend.prepare(SUB, threads=2)
    with pytest.raises(TypeError, match="ModelProto, not str"):
        backend.prepare("model.onnx")


def test_devices_and_compatibility():
    assert [backend.supports_device(name) for name in ("CPU", "CPU:0", "CUDA")] == [True, True, False]
    assert backend.is_compatible(SUB)
    assert not backend.is_compatible(SUB, "CUDA")
    assert not backend.is_compatible(onnx.load_from_string(model("g (float x) => (float y) { y = Odd(x) }")))
    with pytest.raises(ferrule.Error, match="no device 'CUDA'"):
        backend.prepare(SUB, "CUDA")


@pytest.mark.parametrize(
    ("node", "inputs", "keywords", "expected"),
    [
        (helper.make_node("Mul", ["x", "x"], ["y"]), [X, X], {}, X * X),
        (helper.make_node("Clip", ["x", "", "top"], ["y"]), [X, np.float32(0)], {}, np.minimum(X, 0)),
        (helper.make_node("Clip", ["x"], ["y"], max=0.0), {"x": X}, {"opset_version": 6}, np.minimum(X, 0)),
        (helper.make_node("ConcatFromSequence", ["s"], ["y"], axis=0), [[X, Y[:1]]], {}, np.r_[X, Y[:1]]),
        (helper.make_node("Identity", ["x"], ["y"]), np.array(["a"]), {}, np.array(["a"], object)),
    ],
)
def test_run_node(node, inputs, keywords, expected):
    (actual,) = backend.run_node(node, inputs, **keywords)
    assert_same(actual, expected)


def test_the_onnx_test_runner_takes_the_module(monkeypatch):
    case = OnnxCase("test_sub", "test_sub", None, None, SUB, [([X, Y], [X - Y])], "node", 1e-3, 1e-7)
    # Generating all of the package's cases takes many seconds.
    monkeypatch.setattr(runner, "load_model_tests", lambda kind: [case] if kind == "node" else [])
    result = unittest.TestResult()
    runner.Runner(backend, test_kwargs={"test_sub": {"rtol": 1e-6}}).test_suite.run(result)
    assert result.wasSuccessful(), result.errors + result.failures
    assert [test.id().rpartition(".")[2] for test, _ in result.skipped] == ["test_sub_cuda"]
    assert result.testsRun > len(result.skipped)


def test_operators_lists_each_one_once_in_order():
    operators = ferrule.operators()
    names = [(operator.domain, operator.type) for operator in operators]
    assert names == sorted(set(names))
    assert "ai.ferrule" not in dict(names)
    assert operators[names.index(("ai.onnx", "SequenceAt"))] == ferrule.OperatorInfo(
        domain="ai.onnx", type="SequenceAt", since=11, has_kernel=True, has_expansion=False
    )
