"""Float16 weights stay float16 on the CPU, and give the bits of their float32 values."""

import numpy as np
import pytest

import ferrule
from graphs import computing_steps, model, random
from test_layers import ISAS, check_everywhere, one_node


def halves(*shape, seed=0):
    return random(*shape, seed=seed).astype(np.float16)


def half_model(node, x, weights):
    return model(f"g (float16[{','.join(map(str, x.shape))}] x) => (y) {{ {node} }}", weights)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("node", "x", "w", "kernel"),
    [
        ("y = MatMul(x, w)", (2, 70, 1031), (1031, 67), "gemm.f16"),
        ("p = MatMul(x, w) s = Add(p, b) y = Relu(s)", (1, 33), (33, 67), "gemm.f16+bias+relu"),
        ("p = MatMul(x, w) y = Mul(p, b)", (5,), (5, 67), "gemm.f16"),
        ("y = Gemm<transB=1>(x, w, b)", (9, 131), (67, 131), "gemm.f16+bias"),
        ("y = Gemm<alpha=2.0>(x, w, b)", (9, 131), (131, 67), "gemm.packed+bias"),
    ],
)
def test_products(node, x, w, kernel, isa):
    inputs, weights = {"x": halves(*x)}, {"w": halves(*w, seed=1), "b": halves(67)}
    sessions = [
        ferrule.Session(half_model(node, inputs["x"], weights), cpu={"max_isa": isa}, intra_threads=threads)
        for threads in (1, 3)
    ]
    assert kernel in [step.kernel for step in computing_steps(sessions[0])]
    wide = {"x": inputs["x"].astype("f")}
    data = one_node(node, wide, {name: value.astype("f") for name, value in weights.items()})
    expected = ferrule.Session(data, cpu={"max_isa": isa}, optimize=False).run(wide)["y"]
    alone, shared = (session.run(inputs)["y"] for session in sessions)
    np.testing.assert_allclose(alone, expected, rtol=2**-10, atol=1e-4)
    assert alone.tobytes() == shared.tobytes()


@pytest.mark.parametrize(
    ("x", "w", "attributes", "kernel"),
    [
        ((1, 300, 5, 5), (230, 300, 1, 1), "group=1", "conv.pointwise.f16"),
        ((1, 200, 9, 9), (40, 200, 3, 3), "strides=[2,2]", "conv.direct.f16"),
        ((1, 1200, 4, 4), (34, 600, 2, 2), "group=2, pads=[1,1,0,0]", "conv.direct.f16"),
        ((1, 30, 5, 5), (40, 30, 1, 1), "group=1", "conv.pointwise"),
    ],
)
def test_convolutions(x, w, attributes, kernel):
    inputs = {"x": random(*x)}
    data = one_node(f"y = Conv<{attributes}>(x, w)", inputs, {"w": halves(*w).astype("f")})
    assert kernel in check_everywhere(data, inputs)


def test_bfloat16_products_come_first():
    data = half_model("y = MatMul(x, w)", halves(3, 8), {"w": halves(8, 8)})
    session = ferrule.Session(data, cpu={"precision": "bf16"})
    assert "gemm.bf16" in [step.kernel for step in computing_steps(session)]
