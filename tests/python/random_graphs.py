"""Seeded random graphs, made of the patterns that the optimizer looks for, many of them slightly changed.

Each value has a shape for each of two runs, which differ in the inputs' open sizes. Only continuous functions
of computed values are used, so that rounding cannot flip a result.
"""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 20
RUNS = (0, 1)
MAX_ELEMENTS = 20_000


class MisfitError(Exception):
    """The block that is being added does not suit its operands."""


@dataclass(frozen=True)
class Value:
    name: str
    shapes: tuple
    dtype: int = TensorProto.FLOAT

    @property
    def rank(self):
        return len(self.shapes[0])

    def fixed(self, axis):
        """The size of an axis, which must be the same in every run."""
        if not -self.rank <= axis < self.rank or self.shapes[0][axis] != self.shapes[1][axis]:
            raise MisfitError
        return self.shapes[0][axis]


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.feeds = [], {}, [], ({}, {})
        self.values = []
        # How likely each node of the present block is to be changed.
        self.mutation = 0.0
        self._count = 0

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, *options):
        return self.random.choice(options)

    def name(self):
        self._count += 1
        return f"v{self._count}"

    def add_input(self, shapes, dtype=TensorProto.FLOAT):
        value = Value(self.name(), shapes, dtype)
        dims = [
            a if a == b and self.chance(0.9) else self.choice("n", "m", None)
            for a, b in zip(*shapes, strict=True)
        ]
        self.inputs.append(helper.make_tensor_value_info(value.name, dtype, dims))
        for feed, shape in zip(self.feeds, shapes, strict=True):
            numbers = np.asarray(self.numbers.standard_normal(shape), np.float32)
            feed[value.name] = numbers if dtype == TensorProto.FLOAT else np.asarray(numbers > 0)
        return value

    def constant(self, array):
        tensor = numpy_helper.from_array(np.asarray(array), self.name())
        self.weights[tensor.name] = tensor
        return Value(tensor.name, (tuple(tensor.dims),) * 2, tensor.data_type)

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def weight(self, *shape, scale=1.0):
        return self.constant(np.asarray(self.numbers.standard_normal(shape) * scale, np.float32))

    def scalar(self, number, ranks=(1, 2, 5)):
        if self.chance(self.mutation):
            number *= self.choice(1.01, 2)
        return self.constant(
            np.full([1] * (self.choice(*ranks) if self.chance(self.mutation) else 0), number, "f")
        )

    def broadcasting_shapes(self, value):
        """Shapes that broadcast to the value's."""
        first = self.random.randint(0, value.rank)
        kept = [self.chance(0.6) for _ in range(value.rank)]
        return tuple(
            tuple(size if keep else 1 for size, keep in zip(shape, kept, strict=True))[first:]
            for shape in value.shapes
        )

    def broadcasting_weight(self, value):
        return self.weight(
            *(a if a == b else 1 for a, b in zip(*self.broadcasting_shapes(value), strict=True))
        )

    def like(self, value):
        """An earlier value of the same shape, or a new input."""
        found = [other for other in self.values if other.shapes == value.shapes]
        return self.choice(*found) if found and self.chance(0.8) else self.add_input(value.shapes)

    def axis(self, value, usual=None):
        if value.rank == 0:
            raise MisfitError
        if usual is not None and not self.chance(2 * self.mutation):
            return usual
        return self.random.randrange(-value.rank, value.rank)

    def _infer(self, node, inputs):
        schema = onnx.defs.get_schema(node.op_type, OPSET)
        data = {value.name: self.weights[value.name] for value in inputs if value.name in self.weights}
        found = []
        for run in RUNS:
            types = {
                value.name: helper.make_tensor_type_proto(value.dtype, value.shapes[run]) for value in inputs
            }
            try:
                found.append(onnx.shape_inference.infer_node_outputs(schema, node, types, data))
            except onnx.shape_inference.InferenceError:
                raise MisfitError from None
        tensors = [[types[name].tensor_type for types in found] for name in node.output]
        return [
            Value(
                name, tuple(tuple(dim.dim_value for dim in run.shape.dim) for run in runs), runs[0].elem_type
            )
            for name, runs in zip(node.output, tensors, strict=True)
        ]

    def op(self, op_type, *inputs, shapes=None, outputs=1, **attributes):
        """Adds a node, and gives its first result. `shapes` serve where inference cannot tell."""
        inputs = list(inputs)
        if op_type in ("Add", "Mul", "Sub") and inputs[0].dtype == TensorProto.FLOAT:
            if self.chance(self.mutation if op_type == "Sub" else 0.3):
                inputs.reverse()
            if self.chance(self.mutation):
                inputs[0] = self.like(inputs[0])
            if self.chance(self.mutation / 2):
                op_type = self.choice("Add", "Mul", "Sub")
        node = helper.make_node(
            op_type, [v.name for v in inputs], [self.name() for _ in range(outputs)], **attributes
        )
        results = [Value(node.output[0], shapes)] if shapes is not None else self._infer(node, inputs)
        if not all(
            0 < np.prod(shape) <= MAX_ELEMENTS and min(shape, default=1) > 0
            for v in results
            for shape in v.shapes
        ):
            raise MisfitError
        self.nodes.append(node)
        # An inner value that can be picked later gets a second reader, or becomes an output.
        self.values += [
            v for v in results if v.dtype == TensorProto.FLOAT and (outputs > 1 or self.chance(self.mutation))
        ]
        return results[0]

    def add_block(self, block):
        operand = self.choice(*self.values[-2:]) if self.chance(0.7) else self.choice(*self.values)
        self.mutation = self.choice(0, 0, 0.1, 0.25)
        node_count, value_count = len(self.nodes), len(self.values)
        try:
            self.values.append(block(self, operand))
        except MisfitError:
            del self.nodes[node_count:], self.values[value_count:]

    def finish(self):
        """The model's bytes, and its inputs for each run."""
        read = {name for node in self.nodes for name in node.input}
        wanted = dict.fromkeys(
            value.name for value in self.values if value.name not in read or self.chance(0.1)
        )
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in wanted]
        graph = helper.make_graph(self.nodes, "g", self.inputs, outputs, list(self.weights.values()))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
        return model.SerializeToString(), self.feeds


def generate(seed, blocks):
    g = Builder(seed)
    sizes = [g.choice(1, 2, 3, 4, 5, 8) for _ in range(g.choice(2, 3, 3, 4, 4, 4, 5))]
    sizes[g.choice(1, -1)] = g.choice(1, 4, 8, 16, 17)
    others = [
        g.choice(1, 2, 3, 6) if g.chance(0.5 if axis == 0 else 0.15) else size
        for axis, size in enumerate(sizes)
    ]
    g.values.append(g.add_input((tuple(sizes), tuple(others))))
    for _ in range(g.random.randint(3, 10)):
        g.add_block(g.choice(*blocks))
    g.add_block(lambda g, x: g.op("Neg", x))
    return g.finish()
