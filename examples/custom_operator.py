"""Runs a model with an operator that is written in Python:  python examples/custom_operator.py"""

from typing import Any

import numpy as np
import onnx.parser
from numpy.typing import NDArray

import ferrule

MODEL = """<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
    brightness (float[n,4] readings) => (float[n] level) {
        positive = Abs(readings)
        level = com.example.Quantile<q = 0.5>(positive)
    }"""


def quantile_rule(inputs: list[ferrule.ValueType], attributes: dict[str, Any]) -> ferrule.ValueType:
    (x,) = inputs
    if not 0 <= attributes["q"] <= 1:
        raise ValueError("q must lie between 0 and 1")
    return ferrule.ValueType(dtype=x.dtype, shape=None if x.shape is None else x.shape[:-1])


def quantile(inputs: list[NDArray[Any]], attributes: dict[str, Any]) -> object:
    (x,) = inputs
    return np.quantile(x, attributes["q"], axis=-1).astype(x.dtype)


session = ferrule.Session(
    onnx.parser.parse_model(MODEL).SerializeToString(),
    custom_operators=[ferrule.CustomOperator("com.example", "Quantile", quantile_rule, quantile)],
)
print("medians:", session.run({"readings": [[1, -2, 4, 100], [0, 0, -8, 8]]})["level"])
