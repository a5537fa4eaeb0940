"""Small graphs that other runtimes got wrong, with the outputs that the specification gives."""

import json
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from graphs import check

CASES = [json.loads(line) for line in Path(__file__).with_name("edge_cases.jsonl").read_text().splitlines()]


def array(entry):
    return np.array(entry["values"], entry["dtype"]).reshape(entry["shape"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_edge_case(case):
    data = onnx.parser.parse_model(case["model"]).SerializeToString()
    inputs = {name: array(entry) for name, entry in case["inputs"].items()}
    check(data, inputs, [array(entry) for entry in case["outputs"]], tolerance=1e-6)
