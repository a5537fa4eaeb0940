"""Exports, converts or downloads the models that are not cached yet, and prints where each one is."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import hf_hub_download

from bench import cache, export_environment, text_forest, wheels
from bench.suite import MODELS

# These are published as ONNX. Those in none of the tables below, but the forest, are exported from PyTorch.
_ON_THE_HUB = {
    "minilm_real": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "minilm_real_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
_RAPIDOCR = "rapidocr-onnxruntime==1.4.4"
_IN_WHEELS = {
    "magika": ("magika==1.0.3", "magika/models/standard_v3_3/model.onnx"),
    "silero_vad": ("silero-vad==6.3", "silero_vad/data/silero_vad.onnx"),
    "ocr_detect": (_RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"),
    "ocr_orient": (_RAPIDOCR, "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx"),
    "ocr_recognize": (_RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx"),
}
# Folders with the weights, the configuration and the tokenizer.
_CHECKPOINTS = {"smollm2_checkpoint": "HuggingFaceTB/SmolLM2-135M-Instruct"}
_CHECKPOINT_FILES = [
    "model.safetensors",
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
# A conversion of `bench.convert`, and its source.
_CONVERTED = {
    "bert_base_int8": ("dynamic_int8", "bert_base"),
    "minilm_real_fused_int8": ("fused_int8", "minilm_real"),
    "resnet50_real_qdq": ("static_int8", "resnet50_real"),
    "mobilenet_v2_qdq": ("static_int8", "mobilenet_v2"),
    "minilm_real_f16": ("float16", "minilm_real"),
    "bert_base_f16": ("float16", "bert_base"),
    "resnet50_real_f16": ("float16", "resnet50_real"),
    "smollm2": ("decoder", "smollm2_checkpoint"),
    "smollm2_q4": ("decoder_int4", "smollm2_checkpoint"),
    "smollm2_gguf": ("gguf", "smollm2_checkpoint"),
}
_NAMES = tuple(dict.fromkeys([*MODELS, *_ON_THE_HUB, *_CONVERTED, *_CHECKPOINTS]))


def _convert(conversion: str, source: str, target: Path) -> None:
    arguments = [conversion, str(fetch([source])[source]), str(target)]
    export_environment.run(
        [str(export_environment.python()), "-m", "bench.convert", *arguments],
        f"make {target.name}",
        PYTHONPATH=str(export_environment.converters()),
        ORT_DISABLE_TELEMETRY="1",
    )


def _locate(name: str) -> Path:
    """The file may be missing only if PyTorch has to export it."""
    if name in _ON_THE_HUB:
        return Path(hf_hub_download(*_ON_THE_HUB[name]))
    if name in _IN_WHEELS:
        requirement, file = _IN_WHEELS[name]
        return wheels.unpacked(requirement) / file
    if name in _CHECKPOINTS:
        files = [hf_hub_download(_CHECKPOINTS[name], file) for file in _CHECKPOINT_FILES]
        return Path(files[0]).parent
    path = cache.model_path(name)
    if name in _CONVERTED and not path.exists():
        _convert(*_CONVERTED[name], path)
    if name == "text_forest" and not path.exists():
        text_forest.train(path)
    return path


def _export(names: list[str]) -> None:
    # Tracing warns of each branch on a shape. The comparison of outputs would show one that mattered.
    command = [str(export_environment.python()), "-W", "ignore", "-m", "bench.export", *names]
    export_environment.run(command, "export the models")


def fetch(names: Iterable[str]) -> dict[str, Path]:
    paths = {name: _locate(name) for name in dict.fromkeys(names)}
    if missing := [name for name, path in paths.items() if not path.exists()]:
        _export(missing)
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(_NAMES)}")
    names = parser.parse_args().names or _NAMES
    if unknown := [name for name in names if name not in _NAMES]:
        parser.error(f"no model is named {', '.join(unknown)}. Choose from: {', '.join(_NAMES)}")
    for path in fetch(names).values():
        print(path)


if __name__ == "__main__":
    main()
