"""A Python with PyTorch, made on demand in the cache. Nothing but exporting needs it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import cache

# The exporter and the model code decide which operators a file holds, so their versions are held steady.
_TORCH = "2.10.*"
_OTHER_PACKAGES = ["torchvision", "transformers==5.*", "onnx", "onnxscript", "pillow"]
_MODULES = ["torch", "torchvision", "transformers", "onnx", "onnxscript", "PIL"]
# Converting models takes these too. They lie in a folder of their own, so that the exporter never sees them.
_CONVERTERS = ["onnxruntime==1.32.*", "onnxruntime-genai==0.18.*", "onnx-ir==1.2.*", "flatbuffers"]


def _is_complete(python: Path) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, {_MODULES})))"
    return python.exists() and subprocess.run([python, "-c", probe], check=False).returncode == 0


def run(command: list[str], purpose: str, **variables: str) -> None:
    """Runs a command in the repository's root, with its output kept out of the tables."""
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=os.environ | variables, stdout=sys.stderr, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"error: cannot {purpose}. This failed: {' '.join(command)}")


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
            run(command, "create the export environment")
    return interpreter


def converters() -> Path:
    """A folder to put on that interpreter's path, with ORT's tools."""
    folder = cache.root() / "converters"
    if not folder.exists():
        install = [str(python()), "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--no-deps"]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            run([*install, "--target", f"{scratch}/packages", *_CONVERTERS], "install ORT's tools")
            Path(scratch, "packages").rename(folder)
    return folder
