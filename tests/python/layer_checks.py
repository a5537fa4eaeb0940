"""Checks of one node with several inputs and outputs of any floating-point types, against rounded results."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest

import ferrule
from graphs import model
from typed_arrays import onnx_type

# How much is known at load: the sizes and all inputs but the first, only the ranks, or not even those.
FORMS = ("constant", "symbolic", "unranked")


def _declare(name, array, form):
    dims = ",".join(str(size) if form == "constant" else f"{name}{i}" for i, size in enumerate(array.shape))
    shape = "[]" if form == "unranked" else f"[{dims}]" if dims else ""
    return f"{onnx.TensorProto.DataType.Name(onnx_type(array.dtype)).lower()}{shape} {name}"


def node_model(op, arguments, output_count, form, opset=29):
    """The model and the inputs of `op`, such as "Softmax<axis=1>". An argument that is None is omitted."""
    arrays = {f"x{i}": np.asarray(value) for i, value in enumerate(arguments) if value is not None}
    inputs = {"x0": arrays["x0"]} if form == "constant" else arrays
    names = ", ".join('""' if value is None else f"x{i}" for i, value in enumerate(arguments))
    declared = ", ".join(_declare(name, array, form) for name, array in inputs.items())
    outputs = ", ".join(f"y{i}" for i in range(output_count))
    weights = {name: array for name, array in arrays.items() if name not in inputs}
    return model(f"g ({declared}) => ({outputs}) {{ {outputs} = {op}({names}) }}", weights, opset), inputs


def assert_close(actual, expected):
    """Within one rounding for the 16-bit floats, and a few dozen for the others, of the largest value."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = float(ml_dtypes.finfo(expected.dtype).eps) * (1 if expected.itemsize == 2 else 32)
    actual, expected = actual.astype("d"), expected.astype("d")
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def check_layer(op, arguments, expected, opset=29):
    """In every form and with the optimizer off and on. The thread count may not change a bit."""
    expected = [np.asarray(value) for value in (expected if isinstance(expected, list) else [expected])]
    for form in FORMS:
        data, inputs = node_model(op, arguments, len(expected), form, opset)
        runs = [
            ferrule.Session(data, optimize=optimize, intra_threads=threads).run(inputs).values()
            for optimize, threads in ((False, 1), (True, 1), (True, 3))
        ]
        for plain, optimized, threaded, wanted in zip(*runs, expected, strict=True):
            assert_close(plain, wanted)
            assert_close(optimized, wanted)
            assert threaded.tobytes() == optimized.tobytes()


def check_layer_refused(op, arguments, message, output_count=1, opset=29):
    """It must fail in every form, and with `message` where the sizes are known at load."""
    for form in FORMS:
        data, inputs = node_model(op, arguments, output_count, form, opset)
        with pytest.raises(ferrule.Error, match=re.escape(message) if form == "constant" else None):
            ferrule.Session(data).run(inputs)
