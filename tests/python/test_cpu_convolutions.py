"""The CPU's methods and fusions for particular kinds of convolution."""

import numpy as np
import pytest

import ferrule
from graphs import check, computing_steps, model, random
from test_layers import check_everywhere, one_node


def convolutions(data, inputs, tolerance=2e-5):
    """Checks the model everywhere, and returns its convolutions' kernels on the widest vectors."""
    check_everywhere(data, inputs, tolerance=tolerance)
    kernels = [step.kernel for step in computing_steps(ferrule.Session(data))]
    return [kernel.removeprefix("conv.") for kernel in kernels if kernel.startswith("conv.")]


METHODS = [
    ("winograd_line", (2, 69, 101), (70, 69, 3), "pads=[1,1]"),
    ("winograd_line", (1, 48, 700), (48, 48, 4), "pads=[0,9]"),
    ("winograd_line", (1, 40, 303), (130, 40, 7), "pads=[9,9], dilations=[3]"),
    ("winograd_line", (1, 32, 531), (35, 32, 11), "dilations=[5]"),
    ("winograd_line", (1, 70, 99), (70, 70, 5), 'auto_pad="SAME_LOWER"'),
    ("direct", (1, 32, 20), (32, 32, 7), "pads=[2,2]"),
    ("direct", (1, 32, 300), (32, 32, 3), "pads=[1,1]"),
    ("direct", (1, 32, 300), (32, 32, 7), "strides=[2]"),
    ("direct", (1, 16, 20, 20), (16, 16, 3, 3), "pads=[12,12,12,12], dilations=[12,12]"),
    ("direct", (1, 16, 5, 4), (16, 16, 3, 3), "pads=[9,9,9,9], dilations=[2,7], strides=[2,3]"),
    ("depthwise", (1, 150, 6, 30), (150, 1, 3, 3), "group=150, pads=[1,1,1,1]"),
    ("merged_groups", (2, 32, 9, 11), (32, 2, 3, 3), "group=16, pads=[1,1,1,1]"),
    ("merged_groups", (1, 30, 17), (12, 5, 3), "group=6, strides=[2]"),
    ("merged_groups", (1, 8, 9, 9), (16, 1, 3, 3), "group=8"),
    ("taps_as_columns", (2, 17, 9, 11), (2, 17, 3, 3), "pads=[1,1,1,1]"),
    ("taps_as_columns", (1, 32, 20000), (1, 32, 7), "pads=[3,3]"),
    ("taps_as_columns", (1, 16, 9, 8), (2, 16, 2, 4), "pads=[0,7,3,1], dilations=[2,3], strides=[2,1]"),
    ("taps_as_columns", (1, 16, 3, 4, 5), (1, 16, 2, 2, 2), 'auto_pad="SAME_UPPER"'),
    ("direct", (1, 16, 9, 8), (1, 16, 3, 3), "strides=[1,2]"),
]


@pytest.mark.parametrize("last", ["s = Add(c, r) y = Tanh(s)", "s = Relu(c) y = Add(s, r)"])
@pytest.mark.parametrize(("method", "image", "weights", "attributes"), METHODS)
def test_a_method_with_its_epilogue(method, image, weights, attributes, last):
    x = {"x": random(*image)}
    parameters = {"w": random(*weights) / np.float32(np.prod(weights[1:]) ** 0.5), "b": random(weights[0])}
    conv = f"Conv<{attributes}>(x, w, b)"
    (product,) = ferrule.Session(one_node(f"y = {conv}", x, parameters)).run(x).values()
    parameters["r"] = random(*product.shape)
    (kernel,) = convolutions(one_node(f"c = {conv} {last}", x, parameters), x)
    assert kernel.startswith(f"{method}+bias")
    assert "+residual" in kernel


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 11, 12, 13, 47, 49, 1200])
def test_a_line_of_open_length(length):
    text = "g (float[n,32,t] x) => (float[] y) { y = Conv<dilations=[3], pads=[9,9]>(x, w) }"
    assert convolutions(model(text, {"w": random(32, 32, 7)}), {"x": random(2, 32, length)}) == [
        "winograd_line"
    ]


WEIGHTS = {
    "e": random(24, 5, 1, 1),
    "eb": random(24),
    "d": random(24, 1, 3, 3),
    "d5": random(24, 1, 5, 2),
    "db": random(24, seed=1),
    "p": random(5, 24, 1, 1),
    "pb": random(5),
    "square": random(24, 24, 1, 1),
    "joined": random(70, 72, 1, 1),
    "joined3": random(4, 72, 3, 3),
    "jb": random(70),
}
EXPAND = "a = Conv(x, e, eb) b = Relu(a)"
DEPTHWISE = "c = Conv<group=24, pads=[1,1,1,1]>(b, d, db) f = HardSwish(c)"
BLOCK = f"{EXPAND} {DEPTHWISE} g = Conv(f, p, pb) y = Add(g, x)"


def network(nodes, outputs="y", size="h,w"):
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    return model(f"g (float[n,5,{size}] x, float[m,5,i,j] z) => ({declared}) {{ {nodes} }}", WEIGHTS)


def images(height=31, width=29):
    return {"x": random(2, 5, height, width), "z": random(1, 5, 1, 1)}


@pytest.mark.parametrize("size", [(31, 29), (2, 5), (1, 1)])
@pytest.mark.parametrize(
    "window",
    [
        "group=24, pads=[1,1,1,1]>(b, d",
        "group=24, pads=[1,1,1,1], strides=[2,2]>(b, d",
        "group=24, pads=[7,2,9,0], strides=[4,1]>(b, d",
        "group=24, pads=[5,3,4,1], dilations=[2,3]>(b, d5",
        'group=24, auto_pad="SAME_UPPER", strides=[2,3]>(b, d5',
    ],
)
def test_a_depthwise_block_of_any_window(window, size):
    nodes = f"{EXPAND} c = Conv<{window}) f = Tanh(c) y = Conv(f, p)"
    assert convolutions(network(nodes), images(*size)) == ["expand_depthwise_project"]


@pytest.mark.parametrize(
    ("nodes", "outputs", "kernels"),
    [
        (BLOCK, "y", "expand_depthwise_project+bias+residual"),
        (
            "u = Conv(z, e) v = Conv(u, p) " + BLOCK.replace("Add(g, x)", "Add(g, v)"),
            "y",
            "pointwise pointwise expand_depthwise_project+bias+residual",
        ),
        (BLOCK, "y b", "pointwise+bias+relu depthwise_project+bias+residual"),
        (BLOCK, "y f", "expand_depthwise+bias+hard_swish pointwise+bias+residual"),
        (BLOCK, "y b f", "pointwise+bias+relu depthwise+bias+hard_swish pointwise+bias+residual"),
        (
            f"{EXPAND} {DEPTHWISE} y = Add(f, b)",
            "y",
            "pointwise+bias+relu depthwise+bias+hard_swish+residual",
        ),
        (
            f"{EXPAND} {DEPTHWISE} g = Conv(f, square) y = Conv(g, p)",
            "y",
            "expand_depthwise_project pointwise",
        ),
        (
            f"{EXPAND} {DEPTHWISE} y = Conv<strides=[2,2]>(f, p)",
            "y",
            "expand_depthwise+bias+hard_swish pointwise",
        ),
        (
            f"a = Conv<pads=[1,0,0,0]>(x, e) b = Relu(a) {DEPTHWISE}",
            "f",
            "pointwise+relu depthwise+bias+hard_swish",
        ),
    ],
)
def test_a_depthwise_block_takes_in_what_it_can(nodes, outputs, kernels):
    assert convolutions(network(nodes, outputs), images()) == kernels.split()


def test_a_depthwise_block_has_the_bits_of_its_parts():
    whole, parts = (ferrule.Session(network(BLOCK, outputs)).run(images())["y"] for outputs in ("y", "y b f"))
    assert whole.tobytes() == parts.tobytes()


@pytest.mark.parametrize(("side", "count"), [(14, 3), (80, 1)])
def test_only_large_images_make_a_depthwise_block(side, count):
    assert len(convolutions(network(BLOCK, size=f"{side},{side}"), images(side, side))) == count


PARTS = "a = Conv(x, e) b = Relu(a) c = Concat<axis=1>(a, b, a)"


@pytest.mark.parametrize(
    ("nodes", "outputs", "is_fused"),
    [
        (f"{PARTS} f = Conv(c, joined, jb) y = Tanh(f)", "y", True),
        (f"{PARTS} f = Conv(c, joined) g = Conv(c, joined, jb) y = Add(f, g)", "y", False),
        (f"{PARTS} y = Conv(c, joined)", "y c", False),
        (f"{PARTS} y = Conv(c, joined3)", "y", False),
        ("a = Conv(x, e) c = Concat<axis=3>(a, a) y = Conv(c, p)", "y", False),
    ],
)
def test_a_pointwise_convolution_reads_the_parts_of_a_concat(nodes, outputs, is_fused):
    kernels = convolutions(network(nodes, outputs), images(), tolerance=1e-4)
    assert any(kernel.startswith("concat_pointwise") for kernel in kernels) == is_fused


def test_parts_of_different_sizes_are_refused_in_the_run():
    data = network("a = Conv(x, e) b = Conv(z, e) c = Concat<axis=1>(a, b, a) y = Conv(c, joined)")
    session = check(data, {"x": random(2, 5, 3, 4), "z": random(2, 5, 3, 4, seed=1)})
    with pytest.raises(ferrule.Error, match="differ in size"):
        session.run(images())


@pytest.mark.parametrize(
    "nodes", ["a = Conv(x, e, b) y = Conv<group=8>(a, d)", "a = Conv<group=8>(x, d, b) y = Conv(a, e)"]
)
def test_a_block_checks_its_inner_bias_in_the_run(nodes):
    weights = {"e": random(8, 8, 1, 1), "d": random(8, 1, 3, 3)}
    data = model(f"g (float[1,8,h,w] x, float[c] b) => (float[] y) {{ {nodes} }}", weights)
    session = check(data, {"x": random(1, 8, 4, 4), "b": random(8)})
    assert "DepthwiseBlock" in [step.op_type for step in session.steps]
    with pytest.raises(ferrule.Error, match=r"bias must have the shape \[8\]"):
        session.run({"x": random(1, 8, 4, 4), "b": random(2)})


@pytest.mark.parametrize("size", [(4, 0), (0, 4)])
def test_a_block_refuses_an_image_without_pixels(size):
    nodes = "a = Conv(x, e) y = Conv<group=16, pads=[2,2,2,2]>(a, d)"
    weights = {"e": random(16, 8, 1, 1), "d": random(16, 1, 3, 3)}
    session = ferrule.Session(model(f"g (float[1,8,h,w] x) => (float[] y) {{ {nodes} }}", weights))
    with pytest.raises(ferrule.Error, match="smaller than the kernel"):
        session.run({"x": random(1, 8, *size)})
