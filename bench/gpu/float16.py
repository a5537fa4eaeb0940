"""Turns a float32 model into a float16 one. PyTorch's own export mixes types around a masked attention."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper


def _narrow(tensor: TensorProto) -> None:
    if tensor.data_type == TensorProto.FLOAT:
        values = numpy_helper.to_array(tensor)
        # The lowest float32, with which masks are multiplied, has to stay finite.
        largest = float(np.finfo(np.float16).max)
        kept = np.where(np.isinf(values), values, values.clip(-largest, largest))
        tensor.CopyFrom(numpy_helper.from_array(kept.astype(np.float16), tensor.name))


def converted(data: bytes) -> bytes:
    """For a model without subgraphs."""
    model = onnx.load_from_string(data)
    graph = model.graph
    for tensor in graph.initializer:
        _narrow(tensor)
    for node in graph.node:
        for attribute in node.attribute:
            _narrow(attribute.t)
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
    return bytes(model.SerializeToString())
