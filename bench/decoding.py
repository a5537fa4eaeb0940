"""Times the decoding of SmolLM2-135M after a short and a long prompt, beside ONNX Runtime."""

import argparse
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ferrule
from bench import models

_CONTEXTS = (16, 2000)
_NEW_TOKENS = 48
# The model's caches leave the size of a head open.
_HEADS, _HEAD_SIZE = 3, 64


def _ort_tokens(path: Path, threads: int, prompt: list[int]) -> Iterator[int]:
    """Greedy, and with one buffer for each past and present, as onnxruntime-genai has."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    binding = session.io_binding()
    shape = (1, _HEADS, len(prompt) + _NEW_TOKENS, _HEAD_SIZE)
    for output in session.get_outputs()[1:]:
        cache = onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, np.float32)
        binding.bind_ortvalue_input(output.name.replace("present", "past_key_values"), cache)
        binding.bind_ortvalue_output(output.name, cache)
    tokens = prompt
    for length in range(len(prompt), shape[2]):
        binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        binding.bind_cpu_input("attention_mask", np.ones((1, length), np.int64))
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        tokens = [int(binding.get_outputs()[-1].numpy().argmax())]
        yield tokens[0]


def _milliseconds(stream: Iterator[int]) -> tuple[float, list[int]]:
    """The median time from one token to the next, and the tokens."""
    tokens, times = zip(*((token, time.perf_counter()) for token in stream), strict=True)
    return 1000 * statistics.median(np.diff(times)), list(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.decoding", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    print("| Model | Context | Ferrule, ms a token | ORT | Same tokens |\n|---|--:|--:|--:|---|")
    for name, path in models.fetch(["smollm2", "smollm2_q4"]).items():
        session = ferrule.Session(path, intra_threads=threads)
        for context in _CONTEXTS:
            prompt = np.random.default_rng(0).integers(100, 10000, context).tolist()
            ours, tokens = _milliseconds(ferrule.generate(session, prompt, max_new_tokens=_NEW_TOKENS))
            theirs, expected = _milliseconds(_ort_tokens(path, threads, prompt))
            same = "yes" if tokens == expected else "no"
            print(f"| {name} | {context} | {ours:.1f} | {theirs:.1f} | {same} |", flush=True)


if __name__ == "__main__":
    main()
