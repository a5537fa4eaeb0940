"""Checks of a single operator, written as a call such as `Gather<axis=1>(a, b)` on arguments a, b, c..."""

import re

import numpy as np
import onnx
import pytest

import ferrule
from graphs import check, model

INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)

# One type for each way of moving elements: every width, the complex numbers and strings.
MOVABLE_TYPES = [np.uint8, np.float16, np.float32, np.int64, np.complex64, np.complex128, object]


def numbered(*shape, dtype=np.float32):
    """Elements that differ from each other as far as the type allows, none of them zero."""
    numbers = np.arange(np.prod(shape, dtype=np.int64)).reshape(shape)
    if dtype is object:
        return np.array([f"too long to be stored inline: {n}" for n in numbers.flat], object).reshape(shape)
    period = {1: 251, 2: 2039}.get(np.dtype(dtype).itemsize, 2**23)
    return np.asarray(numbers % period + 1).astype(dtype)


def _array(argument):
    """Python's integers, and lists of them, are int64."""
    return np.asarray(argument, None if hasattr(argument, "dtype") else np.int64)


def _declare(name, array, symbolic):
    number = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    dims = ",".join(f"{name}{axis}" if symbolic else str(size) for axis, size in enumerate(array.shape))
    return f"{onnx.TensorProto.DataType.Name(number).lower()}{f'[{dims}]' if dims else ''} {name}"


def _forms(call, arguments, output_count, opset):
    """The node as a model and its inputs: once with as much known at load as can be, once with as little."""
    arrays = {name: _array(argument) for name, argument in zip("abcdefgh", arguments, strict=False)}
    outputs = ", ".join(f"y{i}" for i in range(output_count))
    for symbolic in (False, True):
        inputs = arrays if symbolic else {"a": arrays["a"]}
        weights = {name: array for name, array in arrays.items() if name not in inputs}
        declared = ", ".join(_declare(name, array, symbolic) for name, array in inputs.items())
        yield model(f"g ({declared}) => ({outputs}) {{ {outputs} = {call} }}", weights, opset), inputs


def check_node(call, arguments, expected, opset=25, **options):
    """The outputs must be exactly `expected`: an array, or a list of them."""
    expected = expected if isinstance(expected, list) else [expected]
    for data, inputs in _forms(call, arguments, len(expected), opset):
        check(data, inputs, expected, tolerance=0, **options)


def check_refused(call, arguments, message, opset=25, output_count=1):
    """Loading or running must fail with an error that contains `message`."""
    for data, inputs in _forms(call, arguments, output_count, opset):
        with pytest.raises(ferrule.Error, match=re.escape(message)):
            ferrule.Session(data).run(inputs)


def inferred(inputs, nodes, **weights):
    """What is known before a run about the output of the last of `nodes`, which is called y."""
    data = model(f"g ({inputs}) => (y) {{ {nodes} }}", {name: _array(w) for name, w in weights.items()})
    operator = re.findall(r"\by = (\w+)", nodes)[0]
    steps = ferrule.Session(data, optimize=False).steps
    return [step for step in steps if step.op_type == operator][-1].outputs[0]
