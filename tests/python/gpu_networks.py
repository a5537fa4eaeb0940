"""The benchmark's architectures, most of them small, in the forms that PyTorch exports."""

import numpy as np
from onnx import helper, numpy_helper


class Network:
    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)
        self.numbers = np.random.default_rng(0)
        self.nodes, self.weights, self.inputs = [], [], []

    def input(self, name, shape, dtype=None):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, value):
        """Floats take the network's type."""
        value = np.asarray(value)
        name = f"w{len(self.weights)}"
        self.weights.append(
            numpy_helper.from_array(value.astype(self.dtype) if value.dtype.kind == "f" else value, name)
        )
        return name

    def random(self, *shape, scale=0.1, mean=0.0):
        return self.constant(self.numbers.normal(mean, scale, shape))

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def finish(self, result):
        output = helper.make_tensor_value_info(result, helper.np_dtype_to_tensor_dtype(self.dtype), None)
        graph = helper.make_graph(self.nodes, "network", self.inputs, [output], self.weights)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]
        ).SerializeToString()

    def conv(self, x, inputs, outputs, kernel=1, stride=1, group=1, axes=2, padded=True):
        scale = (inputs // group * kernel**axes) ** -0.5
        weights = self.random(outputs, inputs // group, *[kernel] * axes, scale=scale)
        pads = [kernel // 2 if padded else 0] * 2 * axes
        return self.op(
            "Conv", x, weights, self.random(outputs), strides=[stride] * axes, pads=pads, group=group
        )

    def batch_norm(self, x, channels):
        scale, variance = self.random(channels, mean=1), self.random(channels, mean=1)
        return self.op("BatchNormalization", x, scale, self.random(channels), self.random(channels), variance)

    def linear(self, x, inputs, outputs, has_bias=True):
        product = self.op("MatMul", x, self.random(inputs, outputs, scale=inputs**-0.5))
        return self.op("Add", self.random(outputs), product) if has_bias else product

    def gemm(self, x, inputs, outputs):
        return self.op(
            "Gemm", x, self.random(outputs, inputs, scale=inputs**-0.5), self.random(outputs), transB=1
        )

    def norm(self, x, width):
        return self.op("LayerNormalization", x, self.random(width, mean=1), self.random(width))

    def gelu(self, x):
        gate = self.op("Add", self.op("Erf", self.op("Div", x, 2**0.5)), 1.0)
        return self.op("Mul", self.op("Mul", x, gate), 0.5)

    def swish(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def feed_forward(self, x, width):
        return self.linear(self.gelu(self.linear(x, width, 2 * width)), 2 * width, width)

    def classify(self, x, channels, classes=10):
        return self.finish(self.gemm(self.op("Flatten", self.op("GlobalAveragePool", x)), channels, classes))

    def attend(self, q, k, v, depth, mask=None):
        """From Q, the transposed K and V to the heads' results."""
        scores = self.op("MatMul", self.op("Mul", q, depth**-0.25), self.op("Mul", k, depth**-0.25))
        weights = self.op("Softmax", self.op("Add", scores, mask) if mask else scores, axis=-1)
        if mask:
            weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        return self.op("MatMul", weights, v)

    def self_attention(self, x, heads, depth, mask=None, has_key_bias=True):
        width = heads * depth

        def project(perm, has_bias=True):
            split = self.op("Reshape", self.linear(x, width, width, has_bias), [0, 0, heads, depth])
            return self.op("Transpose", split, perm=perm)

        q, k, v = project([0, 2, 1, 3]), project([0, 2, 3, 1], has_key_bias), project([0, 2, 1, 3])
        merged = self.op("Transpose", self.attend(q, k, v, depth, mask), perm=[0, 2, 1, 3])
        return self.linear(self.op("Reshape", merged, [0, 0, width]), width, width)


def resnet(n):
    x = n.op("Relu", n.batch_norm(n.conv(n.input("x", ["batch", 3, 32, 32]), 3, 16, 7, 2), 16))
    x = n.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = n.op("Relu", n.op("Add", n.conv(n.op("Relu", n.conv(x, 16, 16, 3)), 16, 16, 3), x))
    y = n.op("Relu", n.conv(n.op("Relu", n.conv(x, 16, 8)), 8, 8, 3, 2))
    return n.classify(n.op("Relu", n.op("Add", n.conv(y, 8, 32), n.conv(x, 16, 32, 1, 2))), 32)


def mobilenet(n):
    x = n.op("Clip", n.conv(n.input("x", ["batch", 3, 32, 32]), 3, 8, 3, 2), 0.0, 6.0)
    y = n.op("Clip", n.conv(x, 8, 24), 0.0, 6.0)
    y = n.op("Clip", n.conv(y, 24, 24, 3, group=24), 0.0, 6.0)
    return n.classify(n.op("Add", x, n.conv(y, 24, 8)), 8)


def resnet18(n):
    """At its full size."""

    def layer(x, inputs, outputs, *window):
        return n.batch_norm(n.conv(x, inputs, outputs, *window), outputs)

    x = n.op("Relu", layer(n.input("x", ["batch", 3, 224, 224]), 3, 64, 7, 2))
    x, inputs = n.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // inputs
        y = layer(n.op("Relu", layer(x, inputs, outputs, 3, stride)), outputs, outputs, 3)
        x, inputs = (
            n.op("Relu", n.op("Add", y, x if stride == 1 else layer(x, inputs, outputs, 1, 2))),
            outputs,
        )
    return n.classify(x, 512, 1000)


def mobilenet_v2(n):
    """At its full size."""

    def layer(x, inputs, outputs, *window, group=1):
        return n.op("Clip", n.batch_norm(n.conv(x, inputs, outputs, *window, group=group), outputs), 0.0, 6.0)

    x, inputs = layer(n.input("x", ["batch", 3, 224, 224]), 3, 32, 3, 2), 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, blocks, stride in stages:
        for block in range(blocks):
            wide = inputs if outputs == 16 else 6 * inputs
            y = layer(x, inputs, wide) if wide != inputs else x
            y = layer(y, wide, wide, 3, 1 if block else stride, group=wide)
            y = n.batch_norm(n.conv(y, wide, outputs), outputs)
            x, inputs = n.op("Add", x, y) if block else y, outputs
    return n.classify(layer(x, 320, 1280), 1280, 1000)


def efficientnet(n):
    x = n.swish(n.conv(n.input("x", ["batch", 3, 32, 32]), 3, 16, 3, 2))
    x = n.swish(n.conv(x, 16, 16, 5, 2, group=16))
    gate = n.op("Sigmoid", n.conv(n.swish(n.conv(n.op("GlobalAveragePool", x), 16, 6)), 6, 16))
    return n.classify(n.conv(n.op("Mul", gate, x), 16, 8), 8)


def convnext(n):
    x = n.conv(n.input("x", ["batch", 3, 32, 32]), 3, 16, 4, 4, padded=False)
    y = n.norm(n.op("Transpose", n.conv(x, 16, 16, 7, group=16), perm=[0, 2, 3, 1]), 16)
    y = n.op("Mul", n.random(16, 1, 1, mean=0.4), n.op("Transpose", n.feed_forward(y, 16), perm=[0, 3, 1, 2]))
    return n.classify(n.conv(n.op("Add", y, x), 16, 32, 2, 2, padded=False), 32)


def vit(n):
    """With nn.MultiheadAttention, which puts the sequence first and takes one projection apart."""
    batch, length, heads, depth, width = 1, 17, 2, 64, 128
    x = n.conv(n.input("x", [batch, 3, 32, 32]), 3, width, 8, 8, padded=False)
    x = n.op("Transpose", n.op("Reshape", x, [batch, width, 16]), perm=[0, 2, 1])
    x = n.op("Add", n.op("Concat", n.random(batch, 1, width), x, axis=1), n.random(1, length, width))
    packed = n.linear(n.op("Transpose", n.norm(x, width), perm=[1, 0, 2]), width, 3 * width)
    packed = n.op("Unsqueeze", n.op("Reshape", packed, [length, batch, 3, width]), [0])
    packed = n.op("Squeeze", n.op("Transpose", packed, perm=[3, 1, 2, 0, 4]), [3])

    def part(index):
        rows = n.op("Reshape", n.op("Gather", packed, index), [length, batch * heads, depth])
        return n.op("Reshape", n.op("Transpose", rows, perm=[1, 0, 2]), [batch, heads, length, depth])

    y = n.attend(part(0), n.op("Transpose", part(1), perm=[0, 1, 3, 2]), part(2), depth)
    y = n.gemm(
        n.op("Reshape", n.op("Transpose", y, perm=[2, 0, 1, 3]), [length * batch, width]), width, width
    )
    x = n.op("Add", n.op("Transpose", n.op("Reshape", y, [length, batch, width]), perm=[1, 0, 2]), x)
    x = n.op("Add", x, n.feed_forward(n.norm(x, width), width))
    return n.finish(n.gemm(n.op("Gather", n.norm(x, width), 0, axis=1), width, 10))


def bert(n):
    heads, depth, width = 3, 32, 96
    ids, mask = (n.input(name, ["batch", "length"], np.int64) for name in ("ids", "mask"))
    positions = n.op("Range", 0, n.op("Gather", n.op("Shape", ids), 1), 1)
    x = n.op(
        "Add",
        n.op("Gather", n.random(50, width, scale=1), ids),
        n.op("Gather", n.random(64, width), positions),
    )
    x = n.norm(x, width)
    bias = n.op("Where", n.op("Unsqueeze", n.op("Cast", mask, to=9), [1, 2]), 0.0, -np.inf)
    for _ in range(2):
        x = n.norm(n.op("Add", n.self_attention(x, heads, depth, bias), x), width)
        x = n.norm(n.op("Add", n.feed_forward(x, width), x), width)
    return n.finish(x)


def whisper(n):
    heads, depth, width = 1, 64, 64
    x = n.gelu(n.conv(n.input("x", ["batch", 10, 140]), 10, width, 3, axes=1))
    x = n.op("Transpose", n.gelu(n.conv(x, width, width, 3, 2, axes=1)), perm=[0, 2, 1])
    x = n.op("Add", x, n.random(70, width))
    x = n.op("Add", x, n.self_attention(n.norm(x, width), heads, depth, has_key_bias=False))
    return n.finish(n.norm(n.op("Add", x, n.feed_forward(n.norm(x, width), width)), width))


def tokens(batch, length, seed=0):
    """Each sequence is shorter than the one before."""
    mask = (np.arange(length) < length - np.arange(batch)[:, None] * length // batch).astype(np.int64)
    return {"ids": np.random.default_rng(seed).integers(0, 50, (batch, length)), "mask": mask}
