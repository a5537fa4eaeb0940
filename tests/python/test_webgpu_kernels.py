"""The WebGPU provider's kernels at sizes that take each of their paths, against the CPU provider."""

import itertools

import numpy as np
import pytest

import ferrule
from gpu_networks import Network
from gpu_nodes import NODES
from graphs import model, random
from webgpu_backends import CPU, WEBGPU, check_on_webgpu, device_steps

OWN_NODES = [
    ("Add", [(1001,), (1001,)], [], {}),
    ("Mul", [(5, 3, 1), (7,)], [], {}),
    ("Relu", [(65535 * 256 + 9,)], [], {}),
    ("Slice", [(41,)], [[3], [38]], {}),
    ("Slice", [(41,)], [[4], [39]], {}),
    ("Concat", [(5,), (8,), (2,)], [], {"axis": 0}),
    ("Concat", [(3, 4), (3, 8)], [], {"axis": 1}),
    ("Gather", [(9, 8)], [np.int32([-1, 0, 3])], {}),
    ("Softmax", [(2, 40, 33)], [], {"axis": 1}),
    ("Softmax", [(2, 9, 33)], [], {"axis": 1}),
    ("Softmax", [(1, 350_000, 16)], [], {"axis": 1}),
    ("ReduceMean", [(3, 200)], [], {"axes": [1]}),
    ("MatMul", [(3, 200), (200, 70)], [], {}),
    ("MatMul", [(1, 131), (131, 36)], [], {}),
    ("MatMul", [(515, 52), (52, 516)], [], {}),
    ("MatMul", [(9, 130, 37), (9, 37, 131)], [], {}),
    ("Gemm", [(40, 33), (50, 33), (50,)], [], {"transB": 1}),
    ("Gemm", [(3, 0), (0, 4), (3, 4)], [], {"beta": 0.5}),
    ("Conv", [(2, 8, 50, 50), (68, 8, 3, 3), (68,)], [], {"pads": [1] * 4}),
    ("Conv", [(1, 8, 9, 9), (16, 1, 3, 3)], [], {"group": 8}),
    ("Conv", [(1, 16, 9, 9), (12, 8, 1, 1)], [], {"group": 2, "strides": [2, 3]}),
    ("Conv", [(1, 4, 3, 3), (6, 4, 3, 3)], [], {}),
    ("Conv", [(1, 4, 3, 3), (6, 4, 1, 1)], [], {"pads": [1, 0, 0, 2]}),
    ("Conv", [(2, 0, 5, 5), (4, 0, 3, 3), (4,)], [], {}),
    ("Conv", [(2, 12, 11, 9), (12, 1, 5, 3)], [], {"group": 12, "strides": [2, 1], "dilations": [1, 2]}),
]
ALL_NODES = [node for node in NODES if node[0] != "Resize"] + OWN_NODES
FUNCTIONS = ["Relu", "Sigmoid", "Tanh", "Exp", "Log", "Sqrt", "Erf", "Softplus", "Elu", "LeakyRelu"]
FUNCTIONS += ["HardSigmoid", "Sign", "Round", "Reciprocal", "Gelu"]
EDGES = np.float32(
    [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 1e-20, -1e-6, 0.29, -0.31, 0.51, 2.5, -7, 30, -80, 1e30, -1e30]
)


def check(webgpu, build, shapes):
    """`build` takes a network and the names of inputs of these shapes, and gives the result."""
    network = Network(np.float32)
    names = [network.input(f"x{i}", shape) for i, shape in enumerate(shapes)]
    inputs = {name: random(*shape, seed=i) for i, (name, shape) in enumerate(zip(names, shapes, strict=True))}
    return check_on_webgpu(webgpu, network.finish(build(network, *names)), inputs)


def kernels(session):
    return [step.kernel for step in device_steps(session)]


def on_both(webgpu, data, inputs):
    sessions = ferrule.Session(data, providers=WEBGPU, webgpu=webgpu), ferrule.Session(data, providers=CPU)
    return zip(*(session.run(inputs).values() for session in sessions), strict=True)


@pytest.mark.parametrize(
    ("op_type", "shapes", "constants", "attributes"), ALL_NODES, ids=[node[0] for node in ALL_NODES]
)
def test_node(webgpu, op_type, shapes, constants, attributes):
    check(webgpu, lambda n, *names: n.op(op_type, *names, *constants, **attributes), shapes)
    if op_type in ("Conv", "MatMul", "Gemm"):
        weights = [random(*shape) for shape in shapes[1:]]
        check(webgpu, lambda n, x: n.op(op_type, x, *weights, **attributes), shapes[:1])


@pytest.mark.parametrize("op_type", FUNCTIONS)
def test_a_function_is_right_near_zero_and_at_the_edges(webgpu, op_type):
    x = np.concatenate([EDGES, np.linspace(-4, 4, 1001, dtype="f"), np.geomspace(1e-8, 80, 1001, dtype="f")])
    ((actual, expected),) = on_both(
        webgpu, model(f"g (float[n] x) => (float[n] y) {{ y = {op_type}(x) }}", opset=20), {"x": x}
    )
    np.testing.assert_allclose(
        actual, expected, rtol=2e-5, atol=1e-6 if op_type in ("Gelu", "HardSigmoid") else 1e-30
    )


@pytest.mark.parametrize("op_type", ["Max", "Min", "Div", "Pow", "Equal", "Less", "GreaterOrEqual"])
def test_a_pair_is_right_at_the_edges(webgpu, op_type):
    result = "float" if op_type in ("Max", "Min", "Div", "Pow") else "bool"
    data = model(f"g (float[n,1] a, float[m] b) => ({result}[n,m] y) {{ y = {op_type}(a, b) }}")
    ((actual, expected),) = on_both(
        webgpu, data, {"a": EDGES[:, None], "b": np.append(EDGES, np.float32([2, 3, -3]))}
    )
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-30)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "ReduceMax", "ReduceMin", "ReduceSum"])
def test_a_row_is_right_at_the_edges(webgpu, op_type):
    axis = "axes=[1]" if op_type.startswith("Reduce") else "axis=1"
    data = model(f"g (float[n,3] x) => (float[n,?] y) {{ y = {op_type}<{axis}>(x) }}", opset=12)
    x = np.float32(list(itertools.product([np.nan, np.inf, -np.inf, 2, -20], repeat=3)))
    ((actual, expected),) = on_both(webgpu, data, {"x": x})
    np.testing.assert_allclose(actual, expected, rtol=2e-5)


@pytest.mark.parametrize("exponent", ["float", "int64"])
def test_whole_powers_are_exact(webgpu, exponent):
    data = model(f"g (float[n,1] x, {exponent}[m] e) => (float[n,m] y) {{ y = Pow(x, e) }}")
    x, e = (
        np.arange(-10, 11, dtype="f")[:, None],
        np.arange(8, dtype="f" if exponent == "float" else np.int64),
    )
    (y,) = ferrule.Session(data, providers=WEBGPU, webgpu=webgpu).run({"x": x, "e": e}).values()
    np.testing.assert_array_equal(y, x.astype(int) ** np.arange(8))


def test_projections_are_not_merged_past_the_adapters_limit(lavapipe):
    for batch, merges in ((4096, False), (4, True)):
        n = Network(np.float32)
        data = n.finish(n.self_attention(n.input("x", (batch, 4, 768)), 12, 64))
        steps = ferrule.Session(data, providers=WEBGPU, webgpu=lavapipe).steps
        assert ("PackedAttention" in [step.op_type for step in steps]) == merges


def test_casts_follow_the_cpu_at_their_edges(webgpu):
    data = model("""g (float[n] f, int64[m] l, float16[k] h, bool[3,3] b, int32[5] i, int32[5] j) =>
        (int32[n] fi, bool[n] fb, float16[n] fh, float[m] lf, int32[m] li, bool[m] lb, int64[m] ll,
         float[k] hf, int64[3,3] bl, bool[3,3] bt, int64[5] il, int32[5] q) {
        fi = Cast<to=6>(f)  fb = Cast<to=9>(f)  fh = Cast<to=10>(f)  lf = Cast<to=1>(l)  li = Cast<to=6>(l)
        lb = Cast<to=9>(l)  ll = Cast<to=7>(l)  hf = Cast<to=1>(h)  bl = Cast<to=7>(b)  bt = Transpose(b)
        il = Cast<to=7>(i)  q = Div(i, j) }""")
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    between = (halves[:0x7BFF].astype("f") + halves[1:0x7C00].astype("f")) / 2
    inputs = {
        "f": np.concatenate([EDGES, between, -between, np.float32([65519, 65520, 2**31, -(2**31), -1.9])]),
        "l": np.array([0, -1, 7, 2**31, 2**32, -(2**40), 2**53 + 1, np.iinfo(np.int64).min, -(2**31) - 1]),
        "h": halves,
        "b": np.arange(9).reshape(3, 3) % 4 == 1,
        "i": np.int32([-(2**31), 7, -7, 5, 0]),
        "j": np.int32([-1, 0, 2, -2, 3]),
    }
    for actual, expected in on_both(webgpu, data, inputs):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("ending", ["relu", "residual+relu", "relu+residual", "residual+gelu"])
@pytest.mark.parametrize(
    ("method", "shape"),
    [
        ("tiled", {"kernel": 3}),
        ("tiled", {"kernel": 3, "group": 2}),
        ("tiled", {}),
        ("depthwise", {"kernel": 3, "group": 16}),
    ],
)
def test_a_convolution_ends_in_its_epilogue(webgpu, method, shape, ending):
    def build(n, x, residual):
        y = n.conv(x, 16, 16, **shape)
        for part in ending.split("+"):
            if part == "residual":
                y = n.op("Add", y, n.op("MaxPool", residual, kernel_shape=[1, 1]))
            else:
                y = n.op("Relu", y) if part == "relu" else n.gelu(y)
        return y

    assert f"conv.{method}+bias+{ending}" in kernels(check(webgpu, build, [(2, 16, 7, 7)] * 2))


@pytest.mark.parametrize("order", ["s = Add(p, r)  y = Relu(s)", "s = Relu(p)  y = Add(s, r)"])
def test_a_fused_residual_may_broadcast_or_be_broadcast(webgpu, order):
    data = model(
        f"g (float[a,b,8] x, float[c,d,4] r) => (float[?,?,4] y) {{ p = MatMul(x, w)  {order} }}",
        {"w": random(8, 4)},
    )
    for x, r in (((1, 5), (3, 5)), ((3, 5), (1, 5)), ((3, 5), (3, 1)), ((3, 1), (1, 5))):
        session = check_on_webgpu(webgpu, data, {"x": random(*x, 8), "r": random(*r, 4)})
    assert len(kernels(session)) == 1


@pytest.mark.parametrize("mask", [None, "keys", "all"])
@pytest.mark.parametrize(("queries", "keys", "depth"), [(1, 1, 32), (17, 45, 32), (5, 700, 64), (9, 13, 6)])
def test_attention(webgpu, mask, queries, keys, depth):
    hidden = np.random.default_rng(0).random((2, 1, queries if mask == "all" else 1, keys)) < 0.3
    hidden[1, 0, 0] = True
    bias = np.where(hidden, -np.inf, random(*hidden.shape))

    def build(n, q, k, v):
        return n.attend(q, n.op("Transpose", k, perm=[0, 2, 3, 1]), v, depth, mask and n.constant(bias))

    session = check(webgpu, build, [(2, 2, queries, depth), (2, keys, 2, depth), (2, 1, keys, depth)])
    assert [step.op_type for step in device_steps(session)] == ["FusedAttention"]


def test_a_chain_is_one_shader_until_its_bindings_are_full(webgpu):
    def build(n, x, y):
        return n.op("Tanh", n.op("Div", y, n.op("Add", n.op("Exp", n.op("Sub", 1.0, n.op("Relu", x))), 2.0)))

    assert kernels(check(webgpu, build, [(3, 8), (5, 1, 8)])) == ["elementwisechain"]

    def build_long(n, x):
        for i in range(8):
            x = n.op("Tanh", n.op("Mul", x, 1.25 + i))
        return x

    assert kernels(check(webgpu, build_long, [(7,)])) == ["elementwisechain"] * 2


def test_a_nan_reaches_only_the_windows_that_hold_it(webgpu):
    network = Network(np.float32)
    data = network.finish(network.op("Relu", network.conv(network.input("x", (1, 6, 16, 16)), 6, 10, 3)))
    x = random(1, 6, 16, 16)
    x[0, 3, 8, 8] = np.nan
    (result,) = ferrule.Session(data, providers=WEBGPU, webgpu=webgpu).run({"x": x}).values()
    assert np.isnan(result[0, :, 7:10, 7:10]).all()
    assert np.isnan(result).sum() == 10 * 9


@pytest.mark.parametrize("index", [3, -4, 2**32, -(2**32) - 1])
def test_an_index_out_of_range_is_the_callers_error(webgpu, index):
    data = model("g (int64[2] i) => (float[2,4] y) { y = Gather(table, i) }", {"table": random(3, 4)})
    session = ferrule.Session(data, providers=WEBGPU, webgpu=webgpu)
    for _ in range(2):
        with pytest.raises(ferrule.Error, match="out of range") as caught:
            session.run({"i": np.array([0, index])})
        assert caught.value.code == "invalid_argument"
        np.testing.assert_array_equal(session.run({"i": np.array([-3, 2])})["y"], random(3, 4)[[0, 2]])
