"""`cpu.precision="bf16"`."""

import ml_dtypes
import numpy as np
import pytest

import ferrule
from bench import inputs, models
from graphs import computing_steps, model, random
from test_layers import ISAS, one_node

BF16 = {"precision": "bf16"}


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("node", "a", "b", "product"),
    [
        ("MatMul(a, b)", (3, 41, 1025), (1025, 70), np.matmul),
        ("MatMul(a, b)", (2, 1, 5, 7), (3, 7, 9), np.matmul),
        ("MatMul(a, b)", (7,), (7,), np.matmul),
        ("MatMul(a, b)", (4, 0), (0, 3), np.matmul),
        ("Gemm<transA=1, transB=1, alpha=0.5>(a, b)", (33, 5), (130, 33), lambda a, b: a.T @ b.T / 2),
    ],
)
def test_weights_are_rounded_and_sums_are_not(node, a, b, product, isa):
    # Processors differ in whether they round the other operand too, so it is rounded already.
    x, weights = {"a": rounded(random(*a))}, random(*b, seed=1)
    data = one_node(f"y = {node}", x, {"b": weights})
    sessions = [ferrule.Session(data, intra_threads=n, cpu=BF16 | {"max_isa": isa}) for n in (1, 3)]
    assert [step.kernel for step in computing_steps(sessions[0])] == ["gemm.bf16"]
    alone, shared = (session.run(x)["y"] for session in sessions)
    np.testing.assert_allclose(alone, product(x["a"].astype("d"), rounded(weights)), rtol=0, atol=3e-4)
    assert alone.tobytes() == shared.tobytes()


def test_other_products_stay_float32():
    text = "g (float[8,8] x) => (float[] y, float[] z) { y = MatMul(x, x) z = MatMul(w, w) }"
    data, x = model(text, {"w": random(8, 8, seed=1)}), {"x": random(8, 8)}
    narrow, plain = (ferrule.Session(data, cpu=cpu).run(x) for cpu in (BF16, {}))
    assert all(narrow[name].tobytes() == plain[name].tobytes() for name in "yz")


def test_minilm_keeps_its_embeddings():
    path, tokens = models.fetch(["minilm_real"])["minilm_real"], inputs.tokens(0, 32)
    narrow, plain = (
        ferrule.Session(path, cpu=cpu).run(tokens)["last_hidden_state"][0].mean(axis=0) for cpu in (BF16, {})
    )
    assert not np.array_equal(narrow, plain)
    assert narrow @ plain / np.linalg.norm(narrow) / np.linalg.norm(plain) > 0.999
