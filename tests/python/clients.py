"""Installs the programs that use ONNX Runtime, unmodified, into the cache, and runs them on both runtimes."""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import ferrule
from bench import cache

# Without their dependencies, of which .venv has most: some would replace its own with older releases.
LIGHT = (
    "magika==1.0.3",
    "click~=8.1",
    "piper-tts==1.8.0",
    "pathvalidate~=3.0",
    "faster-whisper==1.2.1",
    "ctranslate2~=4.0",
    "av>=11",
    "rapidocr-onnxruntime==1.4.4",
    "opencv-python-headless>=4.5",
    "pyclipper~=1.2",
    "shapely~=2.1",
    "six~=1.15",
)
SHERPA = ("sherpa-onnx-bin==2.0.1", "sherpa-onnx-core==2.0.1")
WITH_TORCH = ("optimum-onnx[onnxruntime]==0.1.0", "silero-vad==6.3", "ml_dtypes")


def _folder_for(requirements):
    return (
        cache.root()
        / "clients"
        / hashlib.sha256(repr((sys.version_info[:2], requirements)).encode()).hexdigest()[:16]
    )


def installed(requirements):
    """A folder for PYTHONPATH, whose programs are in `bin`."""
    if not (folder := _folder_for(requirements)).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", f"{scratch}/packages"]
            subprocess.run([sys.executable, "-m", "pip", *install, *requirements], check=True)
            Path(scratch, "packages").rename(folder)
    return folder


def python_with_torch():
    """An interpreter of this version, with conda-forge's PyTorch, which has no GPU libraries."""
    folder = _folder_for(WITH_TORCH)
    if not (folder / "complete").exists():
        packages = [f"python={sys.version_info.major}.{sys.version_info.minor}", "pip", "pytorch-cpu=2.10.*"]
        create = [
            "create",
            "--yes",
            "--quiet",
            "--prefix",
            folder,
            "--override-channels",
            "--channel",
            "conda-forge",
        ]
        subprocess.run(["micromamba", *create, *packages], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *WITH_TORCH], check=True)
        (folder / "complete").touch()
    return folder / "bin/python"


def on_both(job, *arguments, python=None):
    """The results of a function of client_jobs.py on ONNX Runtime and on Ferrule, each in a new process."""
    paths = [Path(ferrule.__file__).parents[1], *([] if python else [installed(LIGHT)])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    if python:
        # Unlike a wheel, a build folder would load the system's C++ runtime, which is too old for PyTorch.
        environment["LD_PRELOAD"] = str(python.parents[1] / "lib/libstdc++.so.6")
    results = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "arguments").write_bytes(pickle.dumps(arguments))
        for launcher in ([], ["-m", "ferrule.ort"]):
            command = [
                python or sys.executable,
                *launcher,
                Path(__file__).with_name("client_jobs.py"),
                folder,
                job,
            ]
            subprocess.run(command, env=environment, check=True)
            result, libraries = pickle.loads(Path(folder, "result").read_bytes())
            assert ("libferrule.so" in libraries) == bool(launcher)
            assert ("/onnxruntime/capi/" in libraries or "libonnxruntime" in libraries) == (not launcher)
            results.append(result)
    return results
