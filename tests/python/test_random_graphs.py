"""Optimized equals unoptimized equals ONNX Runtime, on random graphs. `--random-graphs N` sets how many."""

import numpy as np

import ferrule
from graphs import run_ort
from random_blocks import BLOCKS
from random_graphs import generate

TOLERANCE = 1e-4


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("random_graphs")))


def test_random_graph(seed):
    data, feeds = generate(seed, BLOCKS)
    expected = [run_ort(data, feed) for feed in feeds]
    for optimize in (False, True):
        session = ferrule.Session(data, optimize=optimize)
        for run in (0, 1, 0):
            for actual, wanted in zip(session.run(feeds[run]).values(), expected[run], strict=True):
                limit = TOLERANCE * max(1, np.abs(wanted).max())
                np.testing.assert_allclose(
                    actual, wanted, rtol=0, atol=limit, strict=True, err_msg=f"{optimize=}"
                )


def test_the_graphs_reach_every_fusion():
    steps = [step for seed in range(150) for step in ferrule.Session(generate(seed, BLOCKS)[0]).steps]
    fused = {step.op_type for step in steps if len(step.nodes) > 1}
    assert fused >= {
        "Gelu",
        "Swish",
        "HardSwish",
        "LayerNormalization",
        "FusedAttention",
        "FusedConv",
        "Linear",
    }
