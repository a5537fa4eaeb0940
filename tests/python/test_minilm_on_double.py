"""The published MiniLM, with its own weights, wholly on the CUDA provider's test double."""

import pytest

import ferrule
from bench import inputs, models
from bench.accuracy import TOLERANCE, relative_error
from bench.gpu import float16
from cuda_backends import CPU, CUDA, ROUNDED


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_it_matches_the_cpu(double, dtype):
    data = models.fetch(["minilm_real"])["minilm_real"].read_bytes()
    if dtype == "float16":
        data = float16.converted(data)
    given = inputs.tokens(0, length=6, batch=2)
    session = ferrule.Session(data, providers=CUDA, cuda={"tf32": False})
    error = relative_error(session.run(given), ferrule.Session(data, providers=CPU).run(given))
    assert error <= (TOLERANCE if dtype == "float32" else ROUNDED)
    assert [step.op_type for step in session.steps].count("PackedAttention") == 6
