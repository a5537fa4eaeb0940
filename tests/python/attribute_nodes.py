"""Models of one node whose attributes are too long for ONNX's text syntax."""

import re

import numpy as np
import pytest
from onnx import helper

import ferrule
from graphs import check
from typed_arrays import onnx_type

ML = "ai.onnx.ml"


def strings(*values):
    return np.array(values, object)


def node_model(op, types, outputs=1, domain=ML, version=3, **attributes):
    """The inputs, of these `TypeProto`s, are called x0, x1 and so on."""
    inputs = [helper.make_value_info(f"x{i}", kind) for i, kind in enumerate(types)]
    names = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, [x.name for x in inputs], names, domain=domain, **attributes)
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info(y) for y in names])
    opsets = [helper.make_opsetid(*entry) for entry in [("", 20), (ML, version), ("com.microsoft", 1)]]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def on_arrays(op, arrays, **attributes):
    """The model, for inputs of any shape, and its inputs."""
    types = [helper.make_tensor_type_proto(onnx_type(x.dtype), None) for x in arrays]
    return node_model(op, types, **attributes), {f"x{i}": x for i, x in enumerate(arrays)}


def agree(op, *arrays, expected=None, **attributes):
    """Compares with the list `expected`, or with ONNX Runtime."""
    check(*on_arrays(op, arrays, **attributes), expected)


def refused(message, op, *arrays, **attributes):
    data, inputs = on_arrays(op, arrays, **attributes)
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        ferrule.Session(data).run(inputs)
