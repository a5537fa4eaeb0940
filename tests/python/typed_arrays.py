"""Runs one operator on arrays of any element type, for tables of cases."""

import ml_dtypes
import numpy as np
import onnx

import ferrule
from graphs import random

HALF_FLOATS = [np.float16, ml_dtypes.bfloat16]
FLOATS = [np.float32, np.float64, *HALF_FLOATS]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS


def onnx_type(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def apply(op, *inputs, opset=24, threads=1, **attributes):
    """The output of a model that is one node. An input that is None is omitted."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, ["y"], **attributes)],
        "g",
        [onnx.helper.make_tensor_value_info(name, onnx_type(x.dtype), x.shape) for name, x in feeds.items()],
        [onnx.helper.make_empty_tensor_value_info("y")],
    )
    proto = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return ferrule.Session(proto.SerializeToString(), intra_threads=threads).run(feeds)["y"]


def sample(dtype, *shape, seed=0):
    """Normal floats, integers from the type's whole range, or bools."""
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        generator = np.random.default_rng([seed, *shape])
        return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = random(*shape, seed=seed)
    return np.asarray(values > 0 if dtype is np.bool_ else values, dtype)


def assert_equal(actual, expected):
    """The same type, shape and values. A NaN equals a NaN."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype in HALF_FLOATS:
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)


def assert_rounds_to(actual, exact, dtype, scale=1):
    """`actual` is the float64 `exact` in `dtype`, within a few roundings of its own size or of `scale`."""
    assert (actual.dtype, actual.shape) == (dtype, np.shape(exact))
    # The 16-bit floats are computed in float32, so they are rounded only once.
    tolerance = float(ml_dtypes.finfo(dtype).eps) * (1 if dtype in HALF_FLOATS else 4)
    with np.errstate(over="ignore"):
        expected = np.asarray(exact).astype(dtype).astype(np.float64)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance * scale)
