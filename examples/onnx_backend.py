"""Runs a model and a single node through the `onnx.backend` interface:  python examples/onnx_backend.py"""

import numpy as np
import onnx.parser

import ferrule.backend

model = onnx.parser.parse_model(
    """<ir_version: 10, opset_import: ["": 21]>
    distance (float[n,2] a, float[n,2] b) => (float[n] length) {
        difference = Sub(a, b)
        axes = Constant<value_ints = [1]>()
        length = ReduceL2<keepdims = 0>(difference, axes)
    }"""
)
points = np.array([[3, 4], [5, 12]], np.float32)

prepared = ferrule.backend.prepare(model, "CPU")
(lengths,) = prepared.run([points, np.zeros_like(points)])
print("lengths:", lengths)

(transposed,) = ferrule.backend.run_node(onnx.helper.make_node("Transpose", ["x"], ["y"]), [points])
print("transposed:", transposed.tolist())
