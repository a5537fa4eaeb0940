"""A language model's prompt and next token. Both runtimes run one code, with one buffer for each cache."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ferrule.ort
from bench import accuracy, llama_cpp, models, timing
from bench.inputs import Arrays
from bench.report import Result
from bench.runtimes import import_onnxruntime

_TITLE = "SmolLM2-135M"
_CAPACITY = 2048
# A row's model, the tokens in the cache, and the new ones.
_ROWS = {
    "q4_prompt_of_128": ("smollm2_q4", 0, 128),
    "q4_token_after_128": ("smollm2_q4", 128, 1),
    "q4_token_after_2000": ("smollm2_q4", 2000, 1),
    "f32_token_after_128": ("smollm2", 128, 1),
}


class _Decoder:
    def __init__(self, ort: Any, model: Path, threads: int, config: dict[str, Any]) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._binding = self._session.io_binding()
        self._logits = np.empty((1, 1, config["vocab_size"]), np.float32)
        self._binding.bind_ortvalue_output("logits", ort.OrtValue.ortvalue_from_numpy(self._logits))
        size = config["hidden_size"] // config["num_attention_heads"]
        self._caches = []
        for name in (x.name for x in self._session.get_inputs() if x.name.startswith("past_key_values.")):
            zeros = np.zeros((1, config["num_key_value_heads"], _CAPACITY, size), np.float32)
            self._caches.append(cache := ort.OrtValue.ortvalue_from_numpy(zeros))
            self._binding.bind_ortvalue_input(name, cache)
            self._binding.bind_ortvalue_output(name.replace("past_key_values", "present"), cache)

    def step(self, context: int, tokens: int, seed: int = 0) -> Callable[[], Arrays]:
        """A call that runs so many tokens after the first `context` of the cache, again and again."""
        words = np.random.default_rng(seed).integers(100, 10000, (1, tokens))
        mask = np.ones((1, context + tokens), np.int64)

        def run() -> Arrays:
            self._binding.bind_cpu_input("input_ids", words)
            self._binding.bind_cpu_input("attention_mask", mask)
            self._session.run_with_iobinding(self._binding)
            return {"logits": self._logits}

        return run

    def second_step(self, seed: int) -> Arrays:
        """The logits after a short prompt and one more token."""
        self.step(0, 24, seed)()
        return {"logits": self.step(24, 1, seed + 100)()["logits"].copy()}


def measure(threads: int, seconds: float, rounds: int) -> list[Result]:
    paths = models.fetch(["smollm2_checkpoint", "smollm2", "smollm2_q4", "smollm2_gguf"])
    config = json.loads((paths["smollm2_checkpoint"] / "config.json").read_text())
    decoders = {
        model: {
            name: _Decoder(ort, paths[model], threads, config)
            for name, ort in (("Ferrule", ferrule.ort), ("ORT", import_onnxruntime()))
        }
        for model in ("smollm2", "smollm2_q4")
    }
    original = decoders["smollm2"]["ORT"].second_step
    error = accuracy.relative_error(decoders["smollm2"]["Ferrule"].second_step(0), original(0))
    verdicts = {
        "smollm2": (
            {"Ferrule": error},
            None if error < accuracy.TOLERANCE else f"logits differ by {error:.1e}",
        ),
        "smollm2_q4": accuracy.judge_quantized(
            {name: decoder.second_step for name, decoder in decoders["smollm2_q4"].items()}, original
        ),
    }
    results = []
    for row, (model, context, tokens) in _ROWS.items():
        errors, failure = verdicts[model]
        results.append(result := Result(row, threads, errors=errors, failure=failure, table=_TITLE))
        if failure:
            continue
        for decoder in decoders[model].values():
            decoder.step(0, max(context, tokens))()
        calls = {name: decoder.step(context, tokens) for name, decoder in decoders[model].items()}
        result.seconds = timing.median_seconds(calls, seconds, rounds)
        if model != "smollm2_q4":
            continue
        if program := llama_cpp.program():
            timing.wait_until_idle()
            result.seconds["llama.cpp"] = llama_cpp.median_seconds(
                program, paths["smollm2_gguf"], threads, context, tokens
            )
        else:
            result.remark = "llama.cpp is left out, since there is no micromamba to install it with"
    return results
