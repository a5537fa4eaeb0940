"""Each rewrite fires where it should and on no near miss, and never changes the result."""

import numpy as np
import pytest

import ferrule
from graphs import check, computing_steps, model, op_types, random

NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "eps": 1e-5, "root2": 2**0.5}
NUMBERS |= {"inv_root2": 2**-0.5, "c0": 0.044715, "c1": (2 / np.pi) ** 0.5, "near_root2": 1.4, "k": 1.702}
WEIGHTS = {name: np.float32(value) for name, value in NUMBERS.items()} | {
    "w": random(8, 8),
    "v1": random(8),
    "v2": random(8, seed=1),
    "positive": random(8, seed=2) ** 2,
    "column": random(8, 1),
    "plane": random(8, 1, 1),
    "deep_half": np.full((1, 1, 1, 1, 1), 0.5, "f"),
    "filter": random(8, 8, 3, 3),
    "filter2": random(8, 8, 1, 1),
    "last": np.int64([-1]),
    "second": np.int64([1]),
    "spatial": np.int64([2, 3]),
}
INPUTS = {"x": random(2, 8, 8, 8), "z": random(2, 8, 8, 8, seed=1)}


def optimized(nodes, outputs="y"):
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    data = model(f"g (float[n,8,8,8] x, float[n,8,8,8] z) => ({declared}) {{ {nodes} }}", WEIGHTS)
    return check(data, INPUTS)


def kernels(nodes, outputs="y"):
    return " ".join(step.kernel for step in computing_steps(optimized(nodes, outputs)))


ERF = "a = Div(x, root2) e = Erf(a) g = Add(e, one)"
GELU = f"{ERF} m = Mul(x, g) y = Mul(m, half)"
GELU_TANH = (
    "p = Pow(x, three) q = Mul(c0, p) r = Add(x, q) s = Mul(r, c1) t = Tanh(s) g = Add(one, t) "
    "h = Mul(x, half) y = Mul(h, g)"
)
SWISH = "t = Mul(x, k) s = Sigmoid(t) y = Mul(x, s)"
HARD_SWISH = "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)"
NORM = (
    "m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last) e = Add(v, eps) "
    "s = Sqrt(e) n = Div(d, s) t = Mul(n, v1) y = Add(t, v2)"
)
ROOT = "p = Pow(x, two) v = ReduceMean(p, last) e = Add(v, eps) s = Sqrt(e)"
RMS_NORM = f"{ROOT} r = Div(one, s) n = Mul(x, r) y = Mul(v1, n)"
ATTENTION = (
    "q = Transpose<perm=[0,2,1,3]>(x) kt = Transpose<perm=[0,2,3,1]>(z) v = Transpose<perm=[0,2,1,3]>(z) "
    "qs = Mul(q, half) s = MatMul(qs, kt) t = Div(s, three) u = Add(t, w) p = Softmax<axis=3>(u) "
    "o = MatMul(p, v) y = Transpose<perm=[0,2,1,3]>(o)"
)


@pytest.mark.parametrize(
    ("nodes", "fused"),
    [
        (GELU, "Gelu"),
        (GELU.replace("Div(x, root2)", "Mul(inv_root2, x)"), "Gelu"),
        (f"{ERF} h = Mul(half, g) y = Mul(h, x)", "Gelu"),
        (GELU_TANH, "Gelu"),
        (SWISH, "Swish"),
        (HARD_SWISH, "HardSwish"),
        ("g = HardSigmoid<alpha=0.16666667>(x) y = Mul(g, x)", "HardSwish"),
        (NORM, "LayerNormalization"),
        (NORM.replace("Pow(d, two)", "Mul(d, d)"), "LayerNormalization"),
        (RMS_NORM, "RMSNormalization"),
        (RMS_NORM.replace("Div(one, s)", "Reciprocal(s)"), "RMSNormalization"),
        (f"{ROOT} y = Div(x, s)", "RMSNormalization"),
        (ATTENTION, "FusedAttention"),
    ],
)
def test_a_pattern_becomes_one_step(nodes, fused):
    (step,) = computing_steps(optimized(nodes))
    assert step.op_type == fused
    assert len(step.nodes) == nodes.count(" = ")


@pytest.mark.parametrize(
    ("nodes", "outputs", "absent"),
    [
        (GELU.replace("root2", "near_root2"), "y", "Gelu"),
        (GELU.replace("Mul(x, g)", "Mul(z, g)"), "y", "Gelu"),
        (GELU.replace("half", "deep_half"), "y", "Gelu"),
        (GELU, "y e", "Gelu"),
        (f"{GELU} other = Neg(a)", "y other", "Gelu"),
        (GELU_TANH.replace("three", "two"), "y", "Gelu"),
        (SWISH, "y s", "Swish"),
        (SWISH.replace("Mul(x, k)", "Mul(x, v1)"), "y", "Swish"),
        (HARD_SWISH.replace("zero", "one"), "y", "HardSwish"),
        ("g = HardSigmoid(x) y = Mul(g, x)", "y", "HardSwish"),
        (NORM.replace("last", "second"), "y", "LayerNormalization"),
        (NORM.replace("(p, last)", "(p, second)"), "y", "LayerNormalization"),
        (NORM.replace("ReduceMean(x", "ReduceMean(z"), "y", "LayerNormalization"),
        (NORM, "y d", "LayerNormalization"),
        (f"{NORM} other = Neg(m)", "y other", "LayerNormalization"),
        (RMS_NORM.replace("last", "second"), "y", "RMSNormalization"),
        (RMS_NORM.replace("Mul(x, r)", "Mul(z, r)"), "y", "RMSNormalization"),
        (RMS_NORM.replace("Div(one", "Div(two"), "y", "RMSNormalization"),
        (RMS_NORM, "y s", "RMSNormalization"),
        (ATTENTION.replace("axis=3", "axis=2"), "y", "FusedAttention"),
        (ATTENTION, "y p", "FusedAttention"),
        (f"{ATTENTION} other = Neg(s)", "y other", "FusedAttention"),
        (
            ATTENTION.replace("o = MatMul(p", "n = IsNaN(p) c = Where(n, one, p) o = MatMul(c"),
            "y",
            "FusedAttention",
        ),
    ],
)
def test_a_near_miss_is_left_alone(nodes, outputs, absent):
    assert absent not in op_types(optimized(nodes, outputs))


LINEAR = "a = MatMul(x, w)"
CONV = "a = Conv<pads=[1,1,1,1]>(x, filter)"


@pytest.mark.parametrize(
    ("nodes", "outputs", "expected"),
    [
        (
            f"{LINEAR} b = Add(v1, a) c = Mul(b, v2) d = Add(c, z) y = Relu(d)",
            "y",
            "gemm.packed+bias+residual+relu",
        ),
        (f"{LINEAR} b = Tanh(a) y = Add(z, b)", "y", "gemm.packed+tanh+residual"),
        (f"{LINEAR} b = Relu(a) y = Sigmoid(b)", "y", "gemm.packed+relu sigmoid"),
        (f"{LINEAR} b = Relu(a) y = Mul(b, v1)", "y", "gemm.packed+relu mul"),
        (f"{LINEAR} b = Add(a, z) y = Mul(b, v1)", "y", "gemm.packed+residual mul"),
        (f"{LINEAR} y = Add(a, column)", "y", "gemm.packed add"),
        (f"{LINEAR} y = Add(a, a)", "y", "gemm.packed add"),
        (f"{LINEAR} y = Add(a, v1)", "y a", "gemm.packed add"),
        (f"{LINEAR} y = Relu(a) o = Neg(a)", "y o", "gemm.packed relu neg"),
        (NORM.replace("Mul(n, v1)", "Mul(n, column)"), "y", "layer_norm chain.mul+add"),
        (NORM, "y t", "layer_norm add"),
        (ATTENTION.replace("Mul(q, half)", "Mul(q, v1)"), "y", "transpose mul attention"),
        (ATTENTION.replace("[0,2,1,3]>(o)", "[0,1,3,2]>(o)"), "y", "attention transpose"),
        (ATTENTION.replace("[0,2,1,3]>(x)", "[0,1,3,2]>(x)"), "y", "transpose attention"),
        (
            f"{CONV} b = BatchNormalization(a, v1, v2, v1, positive) c = Add(b, x) y = Clip(c, zero, six)",
            "y",
            "transpose conv.direct+bias+residual+clip transpose",
        ),
        (f"{CONV} y = Add(a, v1)", "y", "transpose conv.direct add transpose"),
        (f"{CONV} y = Add(a, z)", "y", "transpose conv.direct transpose add"),
        (f"{CONV} y = ReduceMean<keepdims=0>(a, spatial)", "y", "transpose conv.direct reducemean"),
        (f"{CONV} y = ReduceMean(a, last)", "y", "transpose conv.direct transpose reducemean"),
    ],
)
def test_layers_take_in_exactly_what_they_can(nodes, outputs, expected):
    assert kernels(nodes, outputs) == expected


def test_a_network_stays_channels_last_between_its_ends():
    steps = op_types(
        optimized(
            f"""{CONV} b = MaxPool<kernel_shape=[2,2]>(a) c = GlobalAveragePool(b) d = Conv(c, filter2)
            e = Sigmoid(d) f = Mul(b, e) g = PRelu(f, plane) h = Concat<axis=-2>(g, b)
            i = Transpose<perm=[0,2,3,1]>(h) j = MatMul(i, w) l = Transpose<perm=[0,3,1,2]>(j)
            m = Add(l, h) y = AveragePool<kernel_shape=[3,3]>(m)"""
        )
    )
    assert [index for index, step in enumerate(steps) if step == "Transpose"] == [0, len(steps) - 1]


@pytest.mark.parametrize(
    "nodes", [f"{LINEAR} b = Add(a, z) y = Relu(b)", f"{LINEAR} b = Relu(a) y = Add(b, z)"]
)
@pytest.mark.parametrize(("rows", "residual_rows"), [(3, 3), (3, 1), (1, 3), (0, 1)])
def test_a_fused_residual_may_turn_out_to_broadcast(nodes, rows, residual_rows):
    data = model(f"g (float[n,8] x, float[n,8] z) => (float[] y) {{ {nodes} }}", WEIGHTS)
    assert op_types(check(data, {"x": random(rows, 8), "z": random(residual_rows, 8, seed=1)})) == ["Linear"]


@pytest.mark.parametrize(
    ("nodes", "outputs", "expected"),
    [
        ("dead = Exp(x) y = Neg(x)", "y", "neg"),
        ("a = Sqrt(positive) b = Add(a, v1) y = Sub(x, b)", "y", "sub"),
        ("a = Exp(x) b = Exp(x) y = Sub(a, b)", "y", "exp sub"),
        ("a = Elu<alpha=1.0>(x) b = Elu<alpha=2.0>(x) y = Sub(a, b)", "y", "elu elu sub"),
        ("y = Exp(x) o = Exp(x)", "y o", "exp copy"),
        ("a = Identity(x) b = Cast<to=1>(a) c = Dropout(b) d = Mul(c, one) y = Neg(d)", "y", "neg"),
        ("a = Cast<to=10>(x) y = Cast<to=1>(a)", "y", "cast cast"),
        ("a = Transpose<perm=[1,2,0,3]>(x) b = Transpose<perm=[2,0,1,3]>(a) y = Neg(b)", "y", "neg"),
        ("a = Transpose<perm=[1,2,0,3]>(x) y = Transpose<perm=[1,2,0,3]>(a)", "y", "transpose"),
    ],
)
def test_simplifications(nodes, outputs, expected):
    assert kernels(nodes, outputs) == expected


def test_a_reshape_target_made_from_shapes_becomes_a_constant():
    session = optimized("s = Shape<end=2>(x) t = Concat<axis=0>(s, last) a = Reshape(x, t) y = Neg(a)")
    assert [(step.kernel, step.outputs[0]) for step in session.steps] == [
        ("view", "float32[n,8,64]"),
        ("neg", "float32[n,8,64]"),
    ]


@pytest.mark.parametrize(("flat", "expected"), [([-1, 8, 8], 1), ([-1, 16, 4], 3)])
def test_matrices_transposed_through_a_flat_batch(flat, expected):
    nodes = "a = Reshape(x, flat) b = Transpose<perm=[0,2,1]>(a) s = Shape(x) y = Reshape(b, s)"
    data = model(f"g (float[n,8,8,8] x) => (float[] y) {{ {nodes} }}", {"flat": np.int64(flat)})
    assert sum(not step.shape_only for step in check(data, {"x": INPUTS["x"]}).steps) == expected


def test_what_a_provider_or_a_caller_may_want_is_not_folded():
    weights = {"narrow": random(100).astype("e"), "default": random(100), "large": np.int64([2**21, 1])}
    data = model(
        """g (float[100] default) => (float[] a, float[] b, float[] c) {
            a = Cast<to=1>(narrow) b = Neg(default) z = ConstantOfShape(large) c = ReduceSum(z) }""",
        weights,
    )
    offered = [node.op_type for node in check(data, {}).placement]
    assert offered == ["Cast", "Neg", "ConstantOfShape", "ReduceSum"]
    check(data, {"default": random(100, seed=1)})


def test_optimize_false_runs_the_graph_as_written():
    data = model(f"g (float[3] x) => (float[3] y) {{ {GELU} }}", WEIGHTS)
    assert op_types(ferrule.Session(data, optimize=False)) == ["Div", "Erf", "Add", "Mul", "Mul"]


@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ((2, 4, 4), "t = Transpose<perm=[0,2,1]>(x) y = Add(t, x)"),
        ((2, 5, 1), "t = Transpose<perm=[0,2,1]>(x) y = Sub(x, t)"),
        ((1, 1, 20), "c = Conv<pads=[1,1]>(x, one) y = Add(c, x)"),
        ((1, 8, 20), "c = Conv<pads=[1,1]>(x, eight) a = Add(c, x) s = Relu(c) y = Mul(a, s)"),
        ((1, 1, 20), "p = MaxPool<kernel_shape=[1]>(x) y = Concat<axis=2>(p, x)"),
    ],
)
def test_a_rank_three_transpose_is_its_own_inverse_and_sinks_only_one_way(shape, nodes):
    weights = {"one": random(1, 1, 3), "eight": random(8, 8, 3)}
    data = model(f"g (float{list(shape)} x) => (float[] y) {{ {nodes} }}", weights)
    assert len(check(data, {"x": random(*shape)}).steps) < 12


def test_a_symbolic_reshape_entry_of_zero_copies_the_inputs_size():
    data = model(
        """g (float[2,3] x, float[n] z) => (bool[] y) <int64[1] open = {-1}> {
            n = Shape(z) target = Concat<axis=0>(n, open) r = Reshape(x, target)
            rows = Shape<end=1>(r) y = Equal(rows, n)
        }"""
    )
    check(data, {"x": random(2, 3), "z": random(0)}, [np.array([False])])
    check(data, {"x": random(2, 3), "z": random(3)}, [np.array([True])])


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("nodes", "shape", "message"),
    [
        ("y = Conv(x, filter)", (1, 1, 2), "smaller than the kernel"),
        ("y = BatchNormalization(x, three, three, three, three)", (1, 1, 4), "BatchNormalization"),
        ("t = Concat<axis=0>(n, size) y = Reshape(fixed, t)", (1, 1, 4), "cannot be reshaped"),
    ],
)
def test_optimizing_hides_no_error(nodes, shape, message, optimize):
    weights = {"filter": random(1, 1, 3), "three": np.ones(3, np.float32), "size": np.array([3])}
    data = model(f"g (float[a,b,c] x, float[2,3] fixed, int64[1] n) => (float[] y) {{ {nodes} }}", weights)
    session = ferrule.Session(data, optimize=optimize)
    with pytest.raises(ferrule.Error, match=message):
        session.run({"x": random(*shape), "fixed": random(2, 3), "n": np.array([7])})


def test_a_convolution_that_is_run_as_written_keeps_an_infinity_in_its_window():
    data = model("g (float[1,16,32,32] x) => (float[] y) { y = Conv(x, w) }", {"w": random(16, 16, 3, 3)})
    x = random(1, 16, 32, 32)
    x[0, 0, 9, 9] = np.inf
    y = ferrule.Session(data, optimize=False).run({"x": x})["y"]
    assert np.count_nonzero(~np.isfinite(y)) == np.count_nonzero(np.isinf(y)) == 16 * 9


def test_a_float16_weight_is_widened_and_packed_once():
    x, w = random(3, 8).astype(np.float16), random(8, 8).astype(np.float16)
    data = model("g (float16[n,8] x) => (y) { y = MatMul(x, w) }", {"w": w})
    session = check(data, {"x": x}, [(x.astype("f") @ w.astype("f")).astype(np.float16)], tolerance=1e-3)
    assert op_types(session) == ["Cast", "Linear", "Cast"]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("a = Add(x, big) y = Sub(a, big)", 1),
        ("a = Add(x, big) t = Transpose(a) y = Sub(t, big)", 1),
        ("a = Add(x, big) h = Cast<to=10>(a) y = Sub(h, big)", 1),
        ("a = Add(x, big) f = Cast<to=1>(a) h = Cast<to=10>(f) y = Sub(h, big)", 0),
        ("a = Add(x, big) same = Equal(a, big) y = Cast<to=10>(same)", 1),
    ],
)
def test_float16_is_rounded_only_where_a_chain_of_arithmetic_ends(nodes, expected):
    data = model(f"g (float16[1,1] x) => (y) {{ {nodes} }}", {"big": np.float16(4096)})
    check(data, {"x": np.float16([[1]])}, [np.float16([[expected]])])


def test_a_float16_layer_is_fused_like_a_float32_one():
    weights = {"w": random(8, 8).astype("e"), "b": random(8).astype("e")}
    data = model("g (float16[n,8] x) => (y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }", weights)
    session = check(data, {"x": random(3, 8).astype("e")}, tolerance=1e-3)
    assert op_types(session) == ["Cast", "Linear", "Cast"]


@pytest.mark.parametrize(
    ("widen", "outputs", "expected"),
    [
        ("DequantizeLinear(table, half)", "y", ["Gather", "DequantizeLinear"]),
        ("Cast<to=1>(table)", "y", ["Gather", "Cast"]),
        ("DequantizeLinear(table, v1)", "y", ["Gather"]),
        ("Cast<to=1>(table)", "y, t", ["Gather", "Identity"]),
    ],
)
def test_a_narrow_table_stays_narrow(widen, outputs, expected):
    weights = WEIGHTS | {"table": (random(20, 8) * 30).astype(np.int8)}
    data = model(f"g (int64[n] i) => ({outputs}) {{ t = {widen} y = Gather(t, i) }}", weights)
    assert op_types(check(data, {"i": np.int64([3, -1])})) == expected


@pytest.mark.parametrize(
    "node", ["Relu(t)", "Conv(t, w)", "MaxPool<kernel_shape=[2,2]>(t)", "QuantizeLinear(t, s)"]
)
def test_an_image_whose_rank_only_its_transpose_tells(node):
    text = f"g (float[] x) => (y) {{ t = Transpose<perm=[0,3,1,2]>(x) y = {node} }}"
    check(model(text, {"w": random(4, 3, 2, 2), "s": np.float32(0.25)}), {"x": random(1, 5, 6, 3)})
