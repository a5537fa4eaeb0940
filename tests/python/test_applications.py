"""Models as their applications ship them give ONNX Runtime's results."""

import numpy as np
import pytest

import ferrule
from bench import accuracy, inputs, models, pinning, runtimes, suite


@pytest.mark.parametrize("row", suite.APPLICATIONS, ids=lambda row: row.name)
def test_matches_ort(row):
    path = models.fetch([row.model])[row.model]
    for seed in (0, 1):
        feeds = row.make_inputs(seed)
        with pinning.comparable(path, row, feeds) as steady:
            ours, theirs = ferrule.Session(steady, intra_threads=2), runtimes.Ort(steady, 2)
        assert accuracy.relative_error(ours.run(feeds), theirs.run(feeds)) < accuracy.TOLERANCE


@pytest.mark.parametrize(("rate", "samples"), [(16000, 576), (8000, 288)])
def test_the_voice_detector_carries_its_state_along_a_stream(rate, samples):
    path = models.fetch(["silero_vad"])["silero_vad"]
    results = []
    for runtime in (ferrule.Session(path), runtimes.Ort(path, 1)):
        outputs = {"stateN": np.zeros((2, 1, 128), np.float32)}
        for seed in range(20):
            chunk = inputs.audio_chunk(seed)["input"][:, :samples]
            outputs = runtime.run({"input": chunk, "state": outputs["stateN"], "sr": np.array(rate)})
        results.append(outputs)
    assert accuracy.relative_error(*results) < accuracy.TOLERANCE
