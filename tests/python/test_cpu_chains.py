"""Elementwise nodes that the CPU joins into one pass."""

import numpy as np
import pytest

import ferrule
from graphs import computing_steps, model, random
from test_layers import check_everywhere

WEIGHTS = {
    "row": random(67),
    "plane": random(5, 1, 1),
    "two": np.float32(2),
    "three": np.float32(3),
    "deep": np.full((1, 1, 1, 1, 1), 3, np.float32),
}
INPUTS = {"x": random(2, 5, 31, 67), "z": random(2, 5, 31, 67, seed=1), "small": random(5, 1, 1)}


def graph(nodes, outputs="y"):
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    inputs = "float[n,5,h,67] x, float[m,5,i,67] z, float[5,1,1] small"
    return model(f"g ({inputs}) => ({declared}) {{ {nodes} }}", WEIGHTS)


@pytest.mark.parametrize(
    ("nodes", "outputs", "kernels"),
    [
        ("a = Mul(x, plane) b = Add(row, a) y = Relu(b)", "y", "chain.mul+add+clip"),
        ("a = Sub(three, x) b = Abs(a) c = Add(b, two) y = Div(z, c)", "y", "chain.sub+abs+add+div"),
        (
            "a = Mul(plane, x) s = Sin(a) p = Pow(s, two) m = Mul(small, p) y = Add(x, m)",
            "y",
            "chain.mul+sin+square+mul+add",
        ),
        ("a = Cos(x) b = Mul(a, a) c = Max(b, z) y = Min(row, c)", "y", "chain.cos+square+max+min"),
        # The result may take the memory of `t`, which the last link still reads.
        ("t = Softmax(x) a = Exp(t) b = Neg(a) y = Sub(t, b)", "y", "softmax chain.exp+neg+sub"),
        ("a = Tanh(x) y = Add(a, deep)", "y", "tanh add"),
        ("a = Tanh(small) y = Add(a, x)", "y", "tanh add"),
        ("a = Tanh(x) y = Add(a, z)", "y a", "tanh add"),
        ("a = Tanh(x) b = Add(a, z) y = Mul(b, a)", "y", "tanh chain.add+mul"),
        ("a = Tanh(x) y = Pow(a, three)", "y", "tanh pow"),
        ("a = Tanh(x) y = Pow(two, a)", "y", "tanh pow"),
        ("a = Tanh(x) y = Add(a, a)", "y", "tanh add"),
        ("a = Add(x, z) b = Mul(a, row) c = Sub(b, plane) y = Add(c, small)", "y", "chain.add+mul+sub add"),
    ],
)
def test_what_is_joined(nodes, outputs, kernels):
    data = graph(nodes, outputs)
    assert check_everywhere(data, INPUTS) == kernels.split()
    joined, plain = (ferrule.Session(data, optimize=flag).run(INPUTS)["y"] for flag in (True, False))
    assert joined.tobytes() == plain.tobytes()


def test_open_sizes_may_still_broadcast():
    inputs = INPUTS | {"x": random(1, 5, 1, 67)}
    assert check_everywhere(graph("a = Tanh(x) y = Sub(a, z)"), inputs) == ["chain.tanh+sub"]


def test_a_long_chain_is_cut():
    nodes = " ".join(f"v{i + 1} = Tanh(v{i})" for i in range(40))
    session = ferrule.Session(graph(f"v0 = Identity(x) {nodes}", "v40"))
    assert [len(step.nodes) for step in computing_steps(session)] == [16, 16, 8]
