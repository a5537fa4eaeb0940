"""Builds small models from ONNX's text syntax, and checks Ferrule's answers on them."""

import os

import numpy as np
import onnx
import onnx.parser

import ferrule

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def model(graph, weights=None, opset=18):
    """The bytes of a model, from a text such as `g (float[2] x) => (float[2] y) { y = Relu(x) }`."""
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}')
    for name, value in (weights or {}).items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return proto.SerializeToString()


def random(*shape, seed=0):
    """Normal float32 values. Other shapes or seeds give unrelated ones."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def run_ort(data, inputs):
    """ONNX Runtime's outputs, with its optimizer off."""
    # The GPU bundle uses this file on machines without it.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    # It would share buffers between values whose sizes have the same name, and may differ.
    options.enable_mem_reuse = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"]).run(None, inputs)


def assert_same(actual, expected, tolerance=1e-5):
    """Equal types and shapes; floats within `tolerance` of the largest finite value, all else exactly."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)
    else:
        np.testing.assert_array_equal(actual, expected)


def check(data, inputs, expected=None, tolerance=1e-5, **options):
    """Compares with `expected`, or with ONNX Runtime, with the optimizer off and on. Returns that session."""
    if expected is None:
        expected = run_ort(data, inputs)
    for optimize in (False, True):
        session = ferrule.Session(data, optimize=optimize, **options)
        for actual, wanted in zip(session.run(inputs).values(), expected, strict=True):
            assert_same(actual, wanted, tolerance)
    return session


def computing_steps(session):
    """The steps that do work in every run."""
    return [step for step in session.steps if step.kernel != "view" and not step.shape_only]


def op_types(session):
    return [step.op_type for step in computing_steps(session)]
