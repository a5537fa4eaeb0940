"""What random graphs are made of. A block takes the builder and a value, and gives a new value."""

import math

import numpy as np
from onnx import TensorProto, helper

from random_graphs import MisfitError

BLOCKS = []


def block(function):
    BLOCKS.append(function)
    return function


@block
def activation(g, x):
    kind = g.choice(
        "Relu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "HardSigmoid", "LeakyRelu", "Clip", "Identity", "Mish"
    )
    return g.op(kind, x, *([g.scalar(g.choice(0, -1), [0]), g.scalar(6, [0])] if kind == "Clip" else []))


@block
def gelu(g, x):
    if g.chance(0.5):
        gate = g.op(
            "Erf", g.op("Div", x, g.scalar(2**0.5)) if g.chance(0.5) else g.op("Mul", x, g.scalar(2**-0.5))
        )
    else:
        inner = g.op(
            "Add",
            x,
            g.op("Mul", g.op("Pow", x, g.constant(np.float32(g.choice(3, 3, 2)))), g.scalar(0.044715)),
        )
        gate = g.op("Tanh", g.op("Mul", inner, g.scalar((2 / math.pi) ** 0.5)))
    factors = [x, g.op("Add", gate, g.scalar(1)), g.scalar(0.5)]
    g.random.shuffle(factors)
    return g.op("Mul", g.op("Mul", *factors[:2]), factors[2])


@block
def swish(g, x):
    if g.chance(0.5):
        return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, g.scalar(1.702)) if g.chance(0.5) else x))
    ramp = g.op("Clip", g.op("Add", x, g.scalar(3)), g.scalar(0, [0]), g.scalar(6, [0]))
    return g.op("Div", g.op("Mul", x, ramp), g.scalar(6))


@block
def layer_norm(g, x):
    deviation = g.op("Sub", x, g.op("ReduceMean", x, g.ints([g.axis(x, -1)])))
    square = g.op("Pow", deviation, g.constant(np.float32(2)))
    variance = g.op("ReduceMean", square, g.ints([g.axis(square, -1)]))
    epsilon = g.constant(np.float32(0.1))
    root = g.op(
        "Sqrt", g.constant(np.float32(0.5)) if g.chance(g.mutation / 4) else sum_of(g, variance, epsilon)
    )
    y = g.op("Div", deviation, root)
    for kind in ("Mul", "Add")[: g.choice(0, 1, 2, 2)]:
        y = g.op(kind, y, g.broadcasting_weight(y) if g.chance(2 * g.mutation) else g.weight(y.fixed(-1)))
    return y


def sum_of(g, a, b):
    """Never changed, for a sum that must stay positive."""
    mutation, g.mutation = g.mutation, 0
    result = g.op("Add", a, b)
    g.mutation = mutation
    return result


@block
def batch_norm(g, x):
    channels = x.fixed(1)
    variance = g.constant(g.numbers.uniform(0.5, 2, channels).astype(np.float32))
    return g.op("BatchNormalization", x, g.weight(channels), g.weight(channels), g.weight(channels), variance)


@block
def other_norm(g, x):
    if g.chance(0.5):
        return g.op("LayerNormalization", x, g.weight(x.fixed(-1)), epsilon=0.1)
    if x.rank < 3:
        raise MisfitError
    return g.op("InstanceNormalization", x, g.weight(x.fixed(1)), g.weight(x.fixed(1)), epsilon=0.1)


@block
def arithmetic(g, x):
    other = g.choice(g.like, g.like, g.broadcasting_weight, lambda v: g.add_input(g.broadcasting_shapes(v)))(
        x
    )
    return g.op(g.choice("Add", "Add", "Mul", "Sub", "Max", "Sum"), x, other)


@block
def function(g, x):
    return g.op(g.choice("Neg", "Abs", "Erf"), x)


@block
def select(g, x):
    return g.op("Where", g.add_input(g.broadcasting_shapes(x), TensorProto.BOOL), x, g.like(x))


def epilogue(g, y, channel_axis):
    def per_channel(y):
        return g.weight(y.fixed(channel_axis), *[1] * ((-channel_axis - 1) % y.rank))

    steps = [
        lambda y: g.op("Add", y, per_channel(y)),
        lambda y: g.op("Mul", y, per_channel(y)),
        lambda y: g.op("Add", y, g.like(y)),
    ]
    steps += [
        lambda y, step=step: step(g, y)
        for step in (activation, activation, swish, gelu, batch_norm, arithmetic)
    ]
    for _ in range(g.choice(0, 1, 2, 3)):
        y = g.choice(*steps)(y)
    return y


@block
def linear(g, x):
    depth, columns = x.fixed(-1), g.choice(x.fixed(-1), 1, 3, 17)
    if x.rank != 2 or g.chance(0.3):
        return epilogue(g, g.op("MatMul", x, g.weight(depth, columns, scale=depth**-0.5)), -1)
    transposed = g.choice(0, 1)
    weights = g.weight(*(depth, columns)[:: 1 - 2 * transposed], scale=depth**-0.5)
    bias = g.weight(*g.choice([], [columns], [1, columns], [1, 1]))
    return epilogue(
        g,
        g.op(
            "Gemm",
            x,
            weights,
            bias,
            transB=transposed,
            alpha=g.choice(1.0, 1.0, 0.5),
            beta=g.choice(1.0, 1.0, 2.0),
        ),
        -1,
    )


def window(g, x):
    """Attributes that fit any image, since the padding covers all of the window but one position."""
    if x.rank < 3 or x.rank > 5:
        raise MisfitError
    kernel = [g.choice(1, 2, 3, 3)] * (x.rank - 2)
    begin = [g.choice(size // 2, size // 2, 0) for size in kernel]
    pads = begin + [size - 1 - pad for size, pad in zip(kernel, begin, strict=True)]
    return {"kernel_shape": kernel, "pads": pads, "strides": [g.choice(1, 1, 1, 2)] * len(kernel)}


@block
def convolution(g, x):
    channels, attributes = x.fixed(1), window(g, x)
    groups = g.choice(1, 1, channels)
    filters = g.choice(channels, channels, 2 * groups)
    kind = g.choice("Conv", "Conv", "Conv", "ConvTranspose")
    shape = (filters, channels // groups) if kind == "Conv" else (channels, filters // groups)
    kernel = attributes["kernel_shape"]
    weights = g.weight(*shape, *kernel, scale=(channels // groups * math.prod(kernel)) ** -0.5)
    bias = [g.weight(filters)] * g.choice(0, 1)
    return epilogue(g, g.op(kind, x, weights, *bias, group=groups, **attributes), 1)


@block
def pool(g, x):
    attributes = window(g, x)
    kind = g.choice("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")
    if kind == "AveragePool":
        attributes["count_include_pad"] = g.choice(0, 1)
    return g.op(kind, x, **({} if kind.startswith("Global") else attributes))


@block
def upsample(g, x):
    if x.rank != 4:
        raise MisfitError
    scales = g.constant(np.float32([1, 1, g.choice(1, 2), 2]))
    return g.op("Resize", x, g.constant(np.float32([])), scales, mode=g.choice("nearest", "linear"))


@block
def reduction(g, x):
    axes = list(range(2, x.rank)) if x.rank > 2 and g.chance(0.5) else [g.axis(x)]
    return g.op(g.choice("ReduceMean", "ReduceMax"), x, g.ints(axes), keepdims=g.choice(0, 1, 1))


@block
def attention(g, x):
    if x.rank < 2:
        raise MisfitError
    heads = g.chance(0.5) and x.rank == 4
    q, k, v = (
        g.op("Transpose", value, perm=[0, 2, 1, 3]) if heads else value for value in (x, g.like(x), g.like(x))
    )
    k = g.op("Transpose", k, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    q = g.op("Mul", g.op("Tanh", q), g.scalar(0.5)) if g.chance(0.5) else g.op("Tanh", q)
    scores = g.op("MatMul", q, k)
    if g.chance(0.7):
        scores = g.op(g.choice("Div", "Mul"), scores, g.scalar(g.choice(2, 0.3, -1)))
    if g.chance(0.6):
        scores = g.op("Add", scores, g.add_input(g.broadcasting_shapes(scores)))
    y = g.op("MatMul", g.op("Softmax", scores, axis=g.axis(scores, -1)), v)
    return g.op("Transpose", y, perm=[0, 2, 1, 3]) if heads and y.rank == 4 else y


@block
def transpose(g, x):
    if x.rank < 2:
        raise MisfitError
    inner = list(range(2, x.rank))
    return g.op(
        "Transpose",
        x,
        perm=g.choice(
            [0, *inner, 1], [0, x.rank - 1, *range(1, x.rank - 1)], g.random.sample(range(x.rank), x.rank)
        ),
    )


@block
def reshape(g, x):
    """To a target that is computed from the shape, as exporters write it."""
    kept = g.random.randint(0, x.rank)
    tail = g.choice([-1], [1, -1], [-1, 1])
    target = g.op(
        "Concat",
        g.op("Shape", g.choice(x, g.like(x)), end=kept) if kept else g.ints([1]),
        g.ints(tail),
        axis=0,
    )
    shapes = tuple(
        (*(shape[:kept] or [1]), *(math.prod(shape[kept:]) if size < 0 else size for size in tail))
        for shape in x.shapes
    )
    flat = g.op("Reshape", x, target, shapes=shapes)
    if len(shapes[0]) < 6 and g.chance(0.5):
        return flat
    return g.op("Reshape", activation(g, flat) if g.chance(0.5) else flat, g.op("Shape", x), shapes=x.shapes)


@block
def movement(g, x):
    axis = g.axis(x)
    match g.random.randrange(5):
        case 0:
            return g.op("Concat", x, g.like(x), axis=axis)
        case 1:
            start, end, step = g.choice((1, 99, 1), (0, -1, 1), (0, 99, 2), (-1, -99, -1))
            return g.op("Slice", x, *(g.ints([number]) for number in (start, end, axis, step)))
        case 2:
            return g.op(
                "Pad",
                x,
                g.ints([g.choice(0, 0, 1) for _ in range(2 * x.rank)]),
                mode=g.choice("constant", "edge"),
            )
        case 3:
            return g.op("Split", x, g.ints([1, x.fixed(axis) - 1]), axis=axis, outputs=2)
    return g.op("Gather", x, g.ints(g.choice(0, -1, [0], [-1, 0])), axis=axis)


@block
def control_flow(g, x):
    """Subgraphs that capture outer values."""
    other = g.like(x)

    def subgraph(kind, first, *controls):
        result, inner = g.name(), g.name()
        nodes = [
            helper.make_node(kind, [first, other.name], [inner]),
            helper.make_node("Tanh", [inner], [result]),
        ]
        declared = [helper.make_tensor_value_info(name, dtype, shape) for name, dtype, shape in controls]
        return helper.make_graph(
            nodes, "inner", declared, [*declared[1:2], helper.make_tensor_value_info(result, x.dtype, None)]
        )

    if g.chance(0.5):
        branches = {"then_branch": subgraph("Add", x.name), "else_branch": subgraph("Mul", x.name)}
        return g.op("If", g.add_input(((), ()), TensorProto.BOOL), shapes=x.shapes, **branches)
    state = g.name()
    body = subgraph(
        "Sub",
        state,
        (g.name(), TensorProto.INT64, []),
        (g.name(), TensorProto.BOOL, []),
        (state, x.dtype, None),
    )
    return g.op("Loop", g.ints(g.choice(0, 1, 3)), g.constant(True), x, shapes=x.shapes, body=body)


# The largest families of rewrites get more turns.
BLOCKS += [convolution, convolution, linear, transpose, arithmetic]
