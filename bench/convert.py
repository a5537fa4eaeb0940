"""Makes one model from another with ORT's tools: `python -m bench.convert CONVERSION SOURCE TARGET`.

This runs in the export environment. `python -m bench.models` prepares that and calls this for you.
"""

import argparse
import importlib.metadata
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

from bench import cache


def decoder(checkpoint: Path, target: Path, precision: str) -> None:
    """One file from onnxruntime-genai's model builder. It gives the last token's logits only."""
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
    "decoder": partial(decoder, precision="fp32"),
    "decoder_int4": partial(decoder, precision="int4"),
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
