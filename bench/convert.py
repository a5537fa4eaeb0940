"""Makes one model from another with ORT's tools: `python -m bench.convert CONVERSION SOURCE TARGET`.

This runs in the export environment. `python -m bench.models` prepares that and calls this for you.
"""

# mypy: allow-subclassing-any

import argparse
import importlib.metadata
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.transformers import float16, optimizer

from bench import cache, gguf_model, inputs

_CALIBRATION_SEEDS = range(100, 108)


def dynamic_int8(source: Path, target: Path) -> None:
    # Shape inference does not see through ORT's own operators, and the quantizer needs every type.
    quantization.quantize_dynamic(source, target, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})


def fused_int8(source: Path, target: Path) -> None:
    # Level 0 leaves out the session's optimizer, whose result depends on the processor.
    fused = optimizer.optimize_model(str(source), model_type="bert", opt_level=0)
    if not fused.get_fused_operator_statistics()["Attention"]:
        raise SystemExit(f"error: ORT's transformer optimizer found no attention in {source}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fused.onnx")
        fused.save_model_to_file(str(path))
        dynamic_int8(path, target)


class _Images(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._batches = map(inputs.images, _CALIBRATION_SEEDS)

    def get_next(self) -> inputs.Arrays | None:
        return next(self._batches, None)


def static_int8(source: Path, target: Path) -> None:
    """For a model of images. ORT's fastest kernels on x86 take unsigned activations and signed weights."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
        quantization.quantize_static(
            path,
            target,
            _Images(),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def to_float16(source: Path, target: Path) -> None:
    """Inputs and outputs stay float32, as in most published models."""
    model = float16.convert_float_to_float16(onnx.load(source), keep_io_types=True)
    # The converter puts its casts at the end of the graph.
    sorter = optimizer.BertOnnxModel(model)
    sorter.topological_sort()
    onnx.save(sorter.model, target)


def decoder(checkpoint: Path, target: Path, precision: str) -> None:
    """One file from onnxruntime-genai's builder. Like llama.cpp, it gives the last token's logits only."""
    package = importlib.metadata.distribution("onnxruntime-genai")
    builder = str(package.locate_file("onnxruntime_genai/models/builder.py"))
    options = ["prune_lm_head=true", "hf_token=false"]
    if precision == "int4":
        options += ["block_size=32", "accuracy_level=4"]
    with tempfile.TemporaryDirectory() as folder:
        places = ["--input", str(checkpoint), "--output", folder, "--cache_dir", f"{folder}/cache"]
        settings = ["--precision", precision, "--execution_provider", "cpu", "--extra_options", *options]
        subprocess.run([sys.executable, builder, *places, *settings], check=True)
        onnx.save(onnx.load(Path(folder, "model.onnx")), target)


CONVERSIONS: dict[str, Callable[[Path, Path], None]] = {
    "dynamic_int8": dynamic_int8,
    "fused_int8": fused_int8,
    "static_int8": static_int8,
    "float16": to_float16,
    "decoder": partial(decoder, precision="fp32"),
    "decoder_int4": partial(decoder, precision="int4"),
    "gguf": gguf_model.write,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.convert", description=__doc__)
    parser.add_argument("conversion", choices=CONVERSIONS)
    parser.add_argument("source", type=Path, help="a model, or for a decoder the folder of its checkpoint")
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    with cache.writing(args.target) as file:
        CONVERSIONS[args.conversion](args.source, file)


if __name__ == "__main__":
    main()
