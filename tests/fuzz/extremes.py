"""Makes variants of seed models with extreme sizes, axes and attributes, which changing bytes seldom finds.

python tests/fuzz/extremes.py SEEDS VARIANTS [COUNT_PER_KIND_OF_MODEL]
"""

import hashlib
import math
import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

INTEGERS = [0, 1, 2, 3, -1, -2, 17, 65536, 2**31 - 1, 2**31, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 1e-30, 1e9, 3e38, -3e38, math.inf, -math.inf, math.nan]


def change_list(values, choices, rng):
    if rng.random() < 0.1:
        values.pop() if values and rng.random() < 0.5 else values.append(rng.choice(choices))
    elif values:
        extreme = rng.choice(choices)
        for index in range(len(values)) if rng.random() < 0.3 else [rng.randrange(len(values))]:
            values[index] = extreme


def change_tensor(tensor, rng):
    array = onnx.numpy_helper.to_array(tensor)
    values = array.ravel().tolist()
    change_list(values, INTEGERS if array.dtype.kind == "i" else FLOATS, rng)
    with np.errstate(all="ignore"):
        changed = np.array(values).astype(array.dtype)
    shaped = changed.reshape(array.shape) if changed.size == array.size else changed
    tensor.CopyFrom(onnx.numpy_helper.from_array(shaped, tensor.name))


def change_attribute(attribute, rng):
    match attribute.type:
        case attribute.INT:
            attribute.i = rng.choice(INTEGERS)
        case attribute.FLOAT:
            attribute.f = rng.choice(FLOATS)
        case attribute.INTS:
            change_list(attribute.ints, INTEGERS, rng)
        case attribute.FLOATS:
            change_list(attribute.floats, FLOATS, rng)
        case attribute.GRAPH:
            change_graph(attribute.g, rng)


def change_input(value, rng):
    """An empty tensor takes no memory, so its other sizes may be anything."""
    dims = value.type.tensor_type.shape.dim
    if dims and rng.random() < 0.85:
        rng.choice(dims).dim_value = size = rng.choice([0, 0, 0, 1, 2, 5])
        if size == 0 and rng.random() < 0.6:
            rng.choice(dims).dim_value = rng.choice([2**31, 2**40, 2**62])
    elif dims:
        dims.pop()


def change_graph(graph, rng):
    numbers = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.FLOAT)
    changes = [(change_attribute, attribute) for node in graph.node for attribute in node.attribute]
    changes += [(change_tensor, tensor) for tensor in graph.initializer if tensor.data_type in numbers]
    changes += [(change_input, value) for value in graph.input]
    for change, part in rng.sample(changes, min(len(changes), rng.choice([1, 1, 2, 3]))):
        change(part, rng)


def main(seeds, variants, count=100):
    rng, kinds = random.Random(0), defaultdict(list)
    for file in sorted(Path(seeds).iterdir()):
        try:
            model = onnx.load_model_from_string(file.read_bytes())
        except DecodeError:
            continue
        kinds[frozenset(node.op_type for node in model.graph.node)].append(model)
    Path(variants).mkdir(exist_ok=True)
    for operators, models in kinds.items():
        # A model of one operator is that operator's test.
        for _ in range(int(count) if len(operators) == 1 else int(count) // 10):
            model = onnx.ModelProto()
            model.CopyFrom(rng.choice(models))
            try:
                change_graph(model.graph, rng)
            except (ValueError, TypeError, OSError, onnx.checker.ValidationError):
                continue  # Some seeds are broken on purpose.
            data = model.SerializeToString()
            Path(variants, hashlib.sha1(data).hexdigest()).write_bytes(data)


if __name__ == "__main__":
    main(*sys.argv[1:])
