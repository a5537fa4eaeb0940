"""com.microsoft MatMulNBits, against its definition in float64 and against ONNX Runtime."""

import re
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
import pytest

import ferrule
from graphs import assert_same, check, computing_steps, random, run_ort
from layer_checks import assert_close
from test_layers import ISAS

INPUTS = ("a", "b", "scales", "zero_points", "g_idx", "bias")
# Rows for every kernel and tile, and enough of them for several tasks.
ROWS = (1, 2, 4, 5, 13, 250)


def packed(values, bits):
    """The last axis in bytes, with the first value in the lowest bits."""
    planes = np.unpackbits(values.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(planes.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


@dataclass
class Layer:
    """A node with random weights. `matrix` is what they stand for."""

    depth: int = 96
    columns: int = 70
    bits: int = 4
    block: int = 32
    zero_points: str | None = None
    bias: bool = False
    level: int = 0
    dtype: type = np.float32
    arrays: dict = field(init=False, repr=False)

    def __post_init__(self):
        rng = np.random.default_rng([self.depth, self.columns, self.bits])
        shape, steps = (self.columns, -(-self.depth // self.block)), 2**self.bits
        q = rng.integers(steps, size=(*shape, self.block))
        scales = (rng.uniform(0.5, 1, shape) * rng.choice([-1, 1], shape) / steps).astype(self.dtype)
        self.arrays = {"b": packed(q, self.bits), "scales": scales}
        zeros = np.full(shape, steps // 2)
        if self.zero_points == "packed":
            zeros = rng.integers(steps, size=shape)
            self.arrays["zero_points"] = packed(zeros, self.bits)
        elif self.zero_points == "float":
            zeros = self.arrays["zero_points"] = rng.uniform(0, steps - 1, shape).astype(self.dtype)
        if self.bias:
            self.arrays["bias"] = random(self.columns).astype(self.dtype)
        blocks = (q - zeros.astype("d")[..., None]) * scales.astype("d")[..., None]
        self.matrix = blocks.reshape(self.columns, -1)[:, : self.depth].T

    def exact(self, a):
        return a.astype("d") @ self.matrix + self.arrays.get("bias", np.zeros(1)).astype("d")

    def model(self, inputs, after="y = Identity(h)", outputs="y", **attributes):
        """Arrays among `inputs` are not constants, and the sizes of all inputs are open."""
        attributes = {"K": self.depth, "N": self.columns, "bits": self.bits} | attributes
        attributes = {"block_size": self.block, "accuracy_level": self.level} | attributes
        listed = ", ".join(f"{name}={value}" for name, value in attributes.items())
        names = ", ".join(name if name in inputs | self.arrays else '""' for name in INPUTS)
        proto = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
            g () => ({outputs}) {{ h = com.microsoft.MatMulNBits<{listed}>({names}) {after} }}""")
        for name, array in inputs.items():
            number = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            proto.graph.input.append(onnx.helper.make_tensor_value_info(name, number, [None] * array.ndim))
        constants = {name: array for name, array in self.arrays.items() if name not in inputs}
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
        return proto.SerializeToString()


def run(data, inputs, **options):
    return ferrule.Session(data, **options).run(inputs)["y"]


def kernels(session):
    return [step.kernel or step.op_type for step in computing_steps(session)]


def error(actual, exact):
    return np.linalg.norm(actual.astype("d") - exact) / np.linalg.norm(exact)


def activations(rows, depth):
    """With heavy tails, so that it matters which values share a scale."""
    return random(rows, depth) * np.exp(random(rows, depth, seed=1))


@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("depth", "block"), [(96, 16), (600, 32), (77, 64), (400, 128), (528, 256), (40, 512)]
)
def test_float_products(depth, block, bits, zero_points):
    layer = Layer(depth, 70, bits, block, zero_points, bias=depth > 100)
    inputs = [{"a": random(rows, depth)} for rows in ROWS]
    data = layer.model(inputs[0])
    # ONNX Runtime has neither of these.
    if block <= 256 and (bits, zero_points) != (8, "float"):
        check(data, inputs[3])
    for isa in ISAS:
        alone, shared = (ferrule.Session(data, intra_threads=n, cpu={"max_isa": isa}) for n in (1, 3))
        for x in inputs:
            y = alone.run(x)["y"]
            assert_same(y, layer.exact(x["a"]).astype("f"), 2e-6)
            assert shared.run(x)["y"].tobytes() == y.tobytes()


@pytest.mark.parametrize("zero_points", [None, "packed"])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("depth", "block"), [(96, 16), (600, 32), (77, 64), (400, 128), (528, 256)])
def test_int8_products_are_as_accurate_as_orts(depth, block, bits, zero_points):
    layer = Layer(depth, 150, bits, block, zero_points, bias=depth > 100, level=4)
    x = {"a": activations(ROWS[-1], depth)}
    data, exact = layer.model(x), layer.exact(x["a"])
    # ONNX Runtime need not round on every processor, so the definition of the level is the other bound.
    padded = np.pad(x["a"], [(0, 0), (0, -depth % block)]).reshape(ROWS[-1], -1, block)
    steps = np.abs(padded).max(axis=-1, keepdims=True) / 127
    rounded = (np.rint(padded / steps) * steps).reshape(ROWS[-1], -1)[:, :depth]
    orts, defined = error(run_ort(data, x)[0], exact), error(layer.exact(rounded), exact)
    for isa in ISAS:
        alone, shared = (ferrule.Session(data, intra_threads=n, cpu={"max_isa": isa}) for n in (1, 3))
        y = alone.run(x)["y"]
        assert error(y, exact) <= 1.01 * defined
        assert error(y, exact) <= 1.1 * orts or orts < 1e-5
        for rows in ROWS:
            part = shared.run({"a": x["a"][:rows]})["y"]
            assert part.tobytes() == alone.run({"a": x["a"][:rows]})["y"].tobytes()
            assert_same(part, y[:rows], 0 if "int8" in kernels(alone)[0] else 1e-5)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_int8_products_lose_only_the_rounding_of_their_input(bits, zero_points, isa):
    layer = Layer(200, 70, bits, 64, zero_points, level=4)
    a = np.clip(np.rint(random(7, 200) * 100), -127, 127)
    a[:, ::16] = 127
    y = run(layer.model({"a": a}), {"a": a}, cpu={"max_isa": isa})
    assert_same(y, layer.exact(a).astype("f"), 2e-6)


@pytest.mark.parametrize("level", range(5))
def test_only_level_4_rounds_the_input(level):
    layer, x = Layer(level=level), {"a": random(3, 96)}
    session = ferrule.Session(layer.model(x))
    rounds = error(session.run(x)["y"], layer.exact(x["a"])) > 1e-5
    assert kernels(session) == ["gemm.q4.int8" if rounds else "gemm.q4.f32"]
    assert level == 4 or not rounds


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("level", [0, 4])
def test_unusual_values_stay_in_their_rows(level, isa):
    layer, a = Layer(level=level), random(7, 96)
    a[0, 40], a[1, 95], a[2], a[3], a[4] = np.nan, -np.inf, 0, a[3] * 1e-30, a[4] * 1e30
    y = run(layer.model({"a": a}), {"a": a}, cpu={"max_isa": isa})
    assert np.isnan(y[0]).all()
    assert not np.isfinite(y[1]).any()
    assert not y[2].any()
    assert all(error(y[row], layer.exact(a[row])) < 0.01 for row in range(3, 7))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
@pytest.mark.parametrize("rows", [1, 9])
def test_16_bit_floats(rows, zero_points, dtype):
    layer = Layer(320, zero_points=zero_points, bias=True, dtype=dtype)
    x = {"a": random(rows, 320).astype(dtype)}
    data, exact = layer.model(x), layer.exact(x["a"])
    for isa in ISAS:
        for optimize in (False, True):
            assert_close(run(data, x, optimize=optimize, cpu={"max_isa": isa}), exact.astype(dtype))
    assert kernels(ferrule.Session(data)) == ["Cast", "gemm.q4.f32+bias", "Cast"]
    if dtype is np.float16:
        assert error(run(data, x), exact) <= 1.1 * error(run_ort(data, x)[0], exact)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("names", ["b", "scales", "zero_points bias", "b scales zero_points bias"])
@pytest.mark.parametrize("zero_points", ["packed", "float"])
def test_weights_need_not_be_constants(zero_points, names, level):
    layer, x = Layer(zero_points=zero_points, bias=True, level=level), {"a": random(5, 96)}
    inputs = x | {name: layer.arrays[name] for name in names.split()}
    check(layer.model(inputs), inputs, [run(layer.model(x), x)], tolerance=0)


@pytest.mark.parametrize("shape", [(96,), (2, 3, 96), (2, 1, 2, 96), (0, 96)])
def test_any_rank_with_flat_parameters(shape):
    layer, x = Layer(zero_points="packed"), {"a": random(*shape)}
    layer.arrays |= {name: layer.arrays[name].ravel() for name in ("scales", "zero_points")}
    check(layer.model(x), x, [layer.exact(x["a"]).astype("f")])


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("rows", [1, 9])
def test_empty_weights_stand_for_zeros(rows, level):
    layer, x = Layer(bias=True, level=level), {"a": random(rows, 96)}
    empty = {"b": np.zeros((0, 3, 16), np.uint8), "scales": np.zeros((0, 3), "f")}
    expected = [np.tile(layer.arrays["bias"], (rows, 1))]
    check(layer.model(x | empty), x | empty, expected)
    layer.arrays |= empty
    check(layer.model(x), x, expected)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(("rows", "residual_rows"), [(1, 1), (9, 9), (9, 1), (1, 9)])
@pytest.mark.parametrize(
    ("after", "outputs", "suffix", "others"),
    [
        ("s = Add(h, c) t = Add(s, r) y = Relu(t)", "y", "+bias+residual+relu", 0),
        ("s = Sigmoid(h) t = Mul(h, s) y = Add(r, t)", "y", "+swish+residual", 0),
        ("y = Mul(h, c)", "y", "", 1),
        ("y = Add(h, r)", "y, h", "", 1),
        ("y = Add(h, r) z = Relu(h)", "y, z", "", 2),
    ],
)
def test_epilogues(after, outputs, suffix, others, rows, residual_rows, level):
    layer = Layer(zero_points="packed", level=level)
    layer.arrays["c"] = random(70)
    x = {"a": random(rows, 96), "r": random(residual_rows, 70)}
    data = layer.model(x, after, outputs)
    unfused = list(ferrule.Session(data, optimize=False).run(x).values())
    first, *rest = kernels(check(data, x, unfused if level == 4 else None))
    assert (re.sub(r"gemm\.q4\.\w+", "", first), len(rest)) == (suffix, others)


@pytest.mark.parametrize(
    ("attributes", "arrays", "message"),
    [
        ({}, {"g_idx": np.arange(96, dtype=np.int32) // 32}, "the deprecated input 'g_idx'"),
        ({"weight_prepacked": 1}, {}, "not implemented with 'weight_prepacked'"),
        ({"bits": 3}, {"b": np.zeros((70, 3, 12), np.uint8)}, "2, 4 and 8 bits, not for 3"),
        ({"bits": 0}, {}, "bits must be from 2 to 8"),
        ({"block_size": 24}, {}, "block_size must be a power of two"),
        ({"accuracy_level": 5}, {}, "accuracy_level must be from 0 to 4"),
        ({"N": 0}, {}, "K and N must be positive"),
        ({"K": 95}, {}, "inner dimensions differ: 96 and 95"),
        ({"N": 71}, {}, "B must have the shape [71,3,16]"),
        ({}, {"b": np.zeros((70, 3, 16), np.int8)}, "B must be uint8"),
        ({}, {"scales": random(70, 2)}, "scales must have the shape [70,3]"),
        ({}, {"scales": random(70, 3).astype("e")}, "scales and bias must be float32"),
        ({}, {"zero_points": np.zeros((70, 3), np.uint8)}, "zero_points must have the shape [70,2]"),
        ({}, {"zero_points": np.zeros((70, 3), np.int32)}, "zero_points must be uint8, or float32"),
        ({}, {"bias": random(69)}, "bias must have the shape [70]"),
    ],
)
def test_refusals(attributes, arrays, message):
    layer, x = Layer(), {"a": random(2, 96)}
    layer.arrays |= arrays
    for inputs in (x, x | layer.arrays):
        with pytest.raises(ferrule.Error, match=re.escape(message)):
            run(layer.model(inputs, **attributes), inputs)
