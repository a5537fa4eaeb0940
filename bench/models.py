"""Exports or downloads the models that are not cached yet, and prints where each one is."""

import argparse
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import hf_hub_download

from bench import cache, export_environment
from bench.suite import MODELS

# These are published as ONNX and stay in the Hub client's cache. All others are exported from PyTorch.
_ON_THE_HUB = {"minilm_real": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")}


def _export(names: list[str]) -> None:
    # Tracing warns of each branch on a shape. The comparison of outputs would show one that mattered.
    command = [str(export_environment.python()), "-W", "ignore", "-m", "bench.export", *names]
    if subprocess.run(command, cwd=Path(__file__).parents[1], stdout=sys.stderr, check=False).returncode != 0:
        raise SystemExit(f"error: exporting failed: {' '.join(command)}")


def fetch(names: Iterable[str]) -> dict[str, Path]:
    paths = {
        name: Path(hf_hub_download(*_ON_THE_HUB[name])) if name in _ON_THE_HUB else cache.model_path(name)
        for name in dict.fromkeys(names)
    }
    if missing := [name for name, path in paths.items() if not path.exists()]:
        _export(missing)
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(MODELS)}")
    names = parser.parse_args().names or MODELS
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"no model is named {', '.join(unknown)}. Choose from: {', '.join(MODELS)}")
    for path in fetch(names).values():
        print(path)


if __name__ == "__main__":
    main()
