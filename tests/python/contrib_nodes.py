"""Checks of the operators outside the standard against ONNX Runtime. An input that is None is omitted."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper

import ferrule
from graphs import assert_same, check, computing_steps, run_ort
from typed_arrays import onnx_type

MICROSOFT = "com.microsoft"
# Two units in the last place of float16.
TOLERANCES = {np.float32: 1e-5, np.float16: 2e-3}
in_both_types = pytest.mark.parametrize("dtype", TOLERANCES)


def node_model(
    op, arrays, outputs=("y",), *, known="sizes", fed=(0,), domain=MICROSOFT, version=21, **attributes
):
    """A model and its inputs. An output that is "" is omitted.

    `known` is what it tells of its inputs: "types", "ranks", "sizes", or the "values" of all but the `fed`.
    """
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    values = {name: np.asarray(array) for name, array in zip(names, arrays, strict=True) if name}
    inputs = {name: x for name, x in values.items() if known != "values" or int(name[1:]) in fed}

    def declare(name, x):
        shape = {"types": None, "ranks": [None] * x.ndim}.get(known, x.shape)
        return helper.make_tensor_value_info(name, onnx_type(x.dtype), shape)

    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **attributes)],
        "g",
        [declare(name, x) for name, x in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [onnx.numpy_helper.from_array(x, name) for name, x in values.items() if name not in inputs],
    )
    opsets = [helper.make_opsetid("", version), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString(), inputs


def in_type(dtype, arrays):
    return [x.astype(dtype) if x is not None and x.dtype == np.float32 else x for x in arrays]


def assert_same_codes(actual, expected):
    """Two ways to round may differ by one step, for the rare value that lies between two."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    steps = np.abs(actual.astype(int) - expected)
    assert steps.max(initial=0) <= 1
    assert steps.sum() <= steps.size / 100


def agree(
    op,
    arrays,
    outputs=("y",),
    *,
    dtype=np.float32,
    expected=None,
    tolerance=None,
    forms=("values", "ranks"),
    **node,
):
    """Compares each form of the node, with the optimizer off and on, with `expected` or with ONNX Runtime."""
    arrays = in_type(dtype, arrays)
    tolerance = TOLERANCES[dtype] if tolerance is None else tolerance
    if expected is None:
        expected = run_ort(*node_model(op, arrays, outputs, known="values", **node))
    for known in forms:
        data, inputs = node_model(op, arrays, outputs, known=known, **node)
        for optimize in (False, True):
            results = ferrule.Session(data, optimize=optimize, intra_threads=1).run(inputs).values()
            for actual, wanted in zip(results, expected, strict=True):
                if tolerance and wanted.dtype in (np.int8, np.uint8):
                    assert_same_codes(actual, wanted)
                else:
                    assert_same(actual, wanted, tolerance)


def agree_at_any_rank(op, arrays, outputs=("y",), **options):
    """Also in a model that does not tell the ranks."""
    agree(op, arrays, outputs, forms=("values", "ranks", "types"), **options)


def refused(message, op, arrays, outputs=("y",), **node):
    """Loading or running must fail with an error that contains `message`."""
    data, inputs = node_model(op, arrays, outputs, **node)
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        ferrule.Session(data).run(inputs)


def text_model(graph, weights, dtype=np.float32):
    """From ONNX's text syntax, in which `ms.` stands for the domain and `T` for the element type."""
    graph = graph.replace("ms.", f"{MICROSOFT}.").replace(
        "T[", "float[" if dtype == np.float32 else "float16["
    )
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "{MICROSOFT}": 1]> {graph}')
    for name, value in zip(weights, in_type(dtype, weights.values()), strict=True):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return proto.SerializeToString()


def fused_kernels(graph, weights, inputs, dtype):
    """The kernels that run a text model, which agrees with ONNX Runtime. Casts at its ends are left out."""
    feeds = dict(zip(inputs, in_type(dtype, inputs.values()), strict=True))
    session = check(text_model(graph, weights, dtype), feeds, tolerance=TOLERANCES[dtype])
    steps = computing_steps(session)
    ends = len(session.info.inputs) + len(session.info.outputs)
    assert sum(step.op_type == "Cast" for step in steps) <= (ends if dtype == np.float16 else 0)
    return [step.kernel for step in steps if step.op_type != "Cast"]
