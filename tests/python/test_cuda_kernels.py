"""The CUDA provider's kernels at sizes that take each of their paths, against the CPU provider."""

import numpy as np
import pytest

import ferrule
from cuda_backends import CUDA, ROUNDED, as_type, check_on_cuda, device_steps
from gpu_networks import Network
from gpu_nodes import NODES
from graphs import model, random

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float16], ids=["float32", "float16"])


def check(dtype, build, shapes, **options):
    """`build` takes a network and the names of inputs of these shapes, and gives the result."""
    network = Network(dtype)
    names = [network.input(f"x{i}", shape) for i, shape in enumerate(shapes)]
    inputs = {name: random(*shape, seed=i) for i, (name, shape) in enumerate(zip(names, shapes, strict=True))}
    return check_on_cuda(network.finish(build(network, *names)), as_type(inputs, dtype), **options)


def kernels(session):
    return [step.kernel for step in device_steps(session)]


@FLOATS
@pytest.mark.parametrize(
    ("op_type", "shapes", "constants", "attributes"), NODES, ids=[node[0] for node in NODES]
)
def test_node(gpu, dtype, op_type, shapes, constants, attributes):
    if op_type == "Resize" and dtype == np.float16:
        # Its scales stay float32, which a float16 network's constants do not.
        constants = ["", "", [*shapes[0][:2], 7, 11]]
    check(dtype, lambda n, *names: n.op(op_type, *names, *constants, **attributes), shapes)


@FLOATS
@pytest.mark.parametrize("ending", ["relu", "residual+relu", "relu+residual", "residual+gelu", "broadcast"])
@pytest.mark.parametrize(
    ("method", "shape"),
    [
        ("cudnn", {"kernel": 3}),
        ("cudnn", {"kernel": 3, "group": 2}),
        ("cublaslt", {}),
        ("depthwise", {"kernel": 3, "group": 16}),
    ],
)
def test_a_convolution_ends_in_its_epilogue(gpu, dtype, method, shape, ending):
    def build(n, x, residual):
        y = n.conv(x, 16, 16, **shape)
        for part in ending.split("+"):
            y = (
                n.op("Relu", y)
                if part == "relu"
                else n.gelu(y)
                if part == "gelu"
                else n.op("Add", y, n.op("MaxPool", residual, kernel_shape=[1, 1]))
            )
        return y

    batch = 2 if ending == "broadcast" else 1
    session = check(dtype, build, [(1, 16, 24, 24), (batch, 16, 24, 24)])
    assert f"conv.{method}+bias{'' if ending == 'broadcast' else '+' + ending}" in kernels(session)


def test_a_fused_residual_may_broadcast_the_result(gpu):
    data = model(
        "g (float[a,8] x, float[b,4] r) => (float[?,4] y) { p = MatMul(x, w)  s = Add(p, r)  y = Relu(s) }",
        {"w": random(8, 4)},
    )
    for rows in ((1, 5), (5, 1), (5, 5)):
        session = check_on_cuda(data, {"x": random(rows[0], 8), "r": random(rows[1], 4)})
    assert kernels(session) == ["cublaslt+residual+relu"]


@FLOATS
@pytest.mark.parametrize("mask", [None, "keys", "all"])
@pytest.mark.parametrize(
    ("queries", "keys", "depth"),
    [(1, 1, 32), (17, 45, 32), (197, 197, 64), (5, 700, 64), (33, 70, 128), (9, 13, 20)],
)
def test_attention(gpu, dtype, mask, queries, keys, depth):
    hidden = np.random.default_rng(0).random((2, 1, queries if mask == "all" else 1, keys)) < 0.3
    hidden[1, 0, 0] = True
    bias = np.where(hidden, -np.inf, random(*hidden.shape))

    def build(n, q, k, v):
        return n.attend(q, n.op("Transpose", k, perm=[0, 2, 3, 1]), v, depth, mask and n.constant(bias))

    shapes = [(2, 2, queries, depth), (2, keys, 2, depth), (2, 1, keys, depth)]
    assert [
        step.op_type for step in device_steps(check(dtype, build, shapes, tolerance=ROUNDED, tf32=True))
    ] == ["FusedAttention"]
    if dtype == np.float32:
        check(dtype, build, shapes)


@pytest.mark.parametrize("depth", [0, 20, 64])
def test_float16s_lowest_number_masks_a_whole_row_without_nan(gpu, depth):
    network = Network(np.float16)
    q, k, v = (network.input(*named) for named in (("q", (3, depth)), ("k", (depth, 5)), ("v", (5, 64))))
    scores = network.op("Add", network.op("MatMul", q, k), np.full((3, 5), -65504, np.float32))
    data = network.finish(network.op("MatMul", network.op("Softmax", scores), v))
    inputs = as_type(
        {"q": np.full((3, depth), -2, "f"), "k": np.ones((depth, 5), "f"), "v": random(5, 64)}, "e"
    )
    (result,) = ferrule.Session(data, providers=CUDA).run(inputs).values()
    np.testing.assert_allclose(result, np.tile(inputs["v"].astype("f").mean(0), (3, 1)), atol=ROUNDED)


@pytest.mark.parametrize(
    ("x", "weights", "bias", "scale"),
    [(2**-10, [1000, 1], 0, [100, 1]), (1000, [1, 1e-4], 0, [1, 2**-10]), (-125, [1, 1], 1001, [100, 100])],
    ids=["large weights", "small weights", "large bias"],
)
def test_a_scale_stays_out_of_float16_parameters_that_could_not_hold_it(gpu, x, weights, bias, scale):
    network = Network(np.float16)
    product = network.op("MatMul", network.input("x", (1, 8)), np.tile(np.float32(weights), (8, 1)))
    data = network.finish(network.op("Mul", network.op("Add", product, float(bias)), np.float32(scale)))
    (result,) = ferrule.Session(data, providers=CUDA).run({"x": np.full((1, 8), x, np.float16)}).values()
    np.testing.assert_allclose(result[0], (8 * x * np.float32(weights) + bias) * scale, rtol=ROUNDED)


@pytest.mark.parametrize(("x", "mean", "variance"), [(250, 250.0, 0.0), (1000.5, 1000.0, 0.1)])
def test_a_float16_batch_norm_subtracts_a_large_mean_first(gpu, x, mean, variance):
    network = Network(np.float16)
    result = network.op("BatchNormalization", network.input("x", (1, 1, 2)), [1.0], [0.0], [mean], [variance])
    check_on_cuda(network.finish(result), {"x": np.full((1, 1, 2), x, np.float16)})


@FLOATS
@pytest.mark.parametrize("kernel", [1, 3])
def test_a_fused_relu_keeps_nan(gpu, dtype, kernel):
    network = Network(dtype)
    data = network.finish(
        network.op("Relu", network.conv(network.input("x", (1, 32, 16, 16)), 32, 32, kernel))
    )
    x = random(1, 32, 16, 16).astype(dtype)
    x[0, 3, 8, 8] = np.nan
    (result,) = ferrule.Session(data, providers=CUDA).run({"x": x}).values()
    assert np.isnan(result[0, :, 8, 8]).all()
    assert np.isnan(result).sum() == 32 * kernel**2


@FLOATS
def test_a_chain_is_one_launch_until_it_is_full(gpu, dtype):
    def build(n, x, y):
        return n.op("Tanh", n.op("Div", y, n.op("Add", n.op("Exp", n.op("Sub", 1.0, n.op("Relu", x))), 2.0)))

    assert kernels(check(dtype, build, [(3, 8), (5, 1, 8)])) == ["elementwisechain"]

    def build_long(n, x):
        for _ in range(6):
            x = n.op("Sin", n.op("Mul", x, 1.25))
        return x

    assert kernels(check(dtype, build_long, [(7,)])) == ["elementwisechain"] * 2


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[4] x) => (float[4] a, float[4] y) { a = Exp(x)  y = Neg(a) }",
        "g (float[4] x) => (float[4] y) { a = Exp(x)  y = Mul(a, a) }",
        "g (float[4] x) => (float16[4] y) { a = Exp(x)  y = Cast<to=10>(a) }",
    ],
    ids=["an output", "two uses", "another type"],
)
def test_a_chain_ends_at(gpu, graph):
    assert len(kernels(check_on_cuda(model(graph), {"x": random(4)}))) == 2


def test_integers_follow_the_cpu_at_their_edges(gpu):
    data = model("""g (int64[5] a, int64[5] b, float[5] f) =>
        (int64[5] q, int64[5] p, int32[5] n, int8[5] s, int64[5] t) {
        q = Div(a, b)  p = Mul(a, b)  n = Cast<to=6>(a)  s = Cast<to=3>(f)  t = Cast<to=7>(f) }""")
    lowest = np.iinfo(np.int64).min
    a, b = np.array([lowest, 7, -7, 2**53 + 1, 5]), np.array([-1, 0, 2, 3, -2])
    check_on_cuda(data, {"a": a, "b": b, "f": np.float32([np.nan, np.inf, -1e30, -1.9, 127.9])})


def test_lowering_keeps_the_target_of_cast_like(gpu):
    data = model("g (float[3] x, int8[1] like) => (int8[3] y) { y = CastLike(x, like) }")
    check_on_cuda(data, {"x": np.float32([300, -300, 1.5]), "like": np.int8([0])})


def test_an_index_out_of_range_is_the_callers_error(gpu):
    data = model("g (int64[2] i) => (float[2,4] y) { y = Gather(table, i) }", {"table": random(3, 4)})
    session = ferrule.Session(data, providers=CUDA)
    for _ in range(2):
        with pytest.raises(ferrule.Error, match="out of range") as caught:
            session.run({"i": np.array([0, 3])})
        assert caught.value.code == "invalid_argument"
        np.testing.assert_array_equal(session.run({"i": np.array([-3, 2])})["y"], random(3, 4)[[0, 2]])
