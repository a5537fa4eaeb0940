"""A Python with PyTorch, made on demand in the cache. Nothing but exporting needs it."""

import shutil
import subprocess
import sys
from pathlib import Path

from bench import cache

# The exporter and the model code decide which operators a file holds, so their versions are held steady.
_TORCH = "2.10.*"
_OTHER_PACKAGES = ["torchvision", "transformers==5.*", "onnx", "onnxscript", "pillow"]
_MODULES = ["torch", "torchvision", "transformers", "onnx", "onnxscript", "PIL"]


def _is_complete(python: Path) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, {_MODULES})))"
    return python.exists() and subprocess.run([python, "-c", probe], check=False).returncode == 0


def creation_commands(prefix: Path) -> list[list[str]]:
    """Prefers conda-forge, whose PyTorch comes without several gigabytes of GPU libraries."""
    if micromamba := shutil.which("micromamba"):
        create = [micromamba, "create", "--yes", "--prefix", str(prefix), "--override-channels"]
        return [
            [*create, "--channel", "conda-forge", "python=3.12", f"pytorch-cpu={_TORCH}", *_OTHER_PACKAGES]
        ]
    return [
        [sys.executable, "-m", "venv", str(prefix)],
        [str(prefix / "bin" / "python"), "-m", "pip", "install", f"torch=={_TORCH}", *_OTHER_PACKAGES],
    ]


def python() -> Path:
    """The environment's interpreter. An environment that is missing or half made is created first."""
    prefix = cache.root() / "export-env"
    interpreter = prefix / "bin" / "python"
    if not _is_complete(interpreter):
        print(f"Installing PyTorch into {prefix}, to export models.", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        for command in creation_commands(prefix):
            if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
                raise SystemExit(
                    f"error: cannot create the export environment. This failed: {' '.join(command)}"
                )
    return interpreter
