"""Packs a build, the GPU's tests and its benchmark for an offline machine with none of our packages."""

import argparse
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bench import export_environment, models
from bench.gpu import skeleton

ROOT = Path(__file__).parents[2]
# A bundle is copied to machines that take only small uploads. A larger one has swept up a vendor's library.
LIMIT = 50 << 20
# Any Linux has these, or they come with CUDA.
PRESENT = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cu.*|ferrule)\.so")
TESTS = [
    "conftest.py",
    "graphs.py",
    "known_failures.txt",
    "node_cases.py",
    "random_blocks.py",
    "random_graphs.py",
    "gpu_*.py",
    "*cuda_*.py",
    "*webgpu_*.py",
]
MODULES = ["lib/libferrule_cuda.so", "lib/libferrule_webgpu.so", "tests/libcuda_double.so"]


def install(python: Path, target: Path, names: list[str]) -> None:
    """The versions that are installed here, without their dependencies."""
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in names]
    options = [
        "--quiet",
        "--root-user-action=ignore",
        "--no-deps",
        "--no-compile",
        "--upgrade",
        "--only-binary=:all:",
        "--target",
        str(target),
    ]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", *options, *pins], check=True)


def build(python: Path, folder: Path, cmake_flags: list[str]) -> None:
    """The Python module is compiled for that machine's Python, which is the export environment's too."""
    install(python, folder / "tools", ["nanobind"])
    flags = ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", "-DFERRULE_BUILD_PYTHON=ON", "-DFERRULE_BUILD_TESTS=ON"]
    environment = {**os.environ, "PYTHONPATH": str(folder / "tools")}
    for command in (
        [
            "-S",
            ROOT,
            "-B",
            folder,
            "-G",
            "Ninja",
            "--log-level=WARNING",
            *flags,
            f"-DPython_EXECUTABLE={python}",
            *cmake_flags,
        ],
        [
            "--build",
            folder,
            "-j",
            str(os.cpu_count()),
            "--target",
            "ferrule_python",
            "ferrule_cuda",
            "ferrule_webgpu",
            "cuda_double",
        ],
    ):
        subprocess.run(["cmake", *map(str, command)], check=True, env=environment)


def copy_libraries(built: Path, stage: Path) -> None:
    for library in ("lib/libferrule.so", *MODULES):
        shutil.copy(built / library, stage / library)
        needs = subprocess.check_output(["ldd", built / library], text=True)
        for name, path in re.findall(r"(\S+) => (/\S+)", needs):
            if not PRESENT.match(name):
                shutil.copy(path, stage / "lib" / name)
    # wgpu-native opens Vulkan's loader by itself, and a server often has the driver without it.
    loader = subprocess.check_output(["cc", "-print-file-name=libvulkan.so.1"], text=True).strip()
    shutil.copy(loader, stage / "lib")


def fill(stage: Path, built: Path, python: Path) -> None:
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(built / "python" / "ferrule", stage / "python" / "ferrule", ignore=caches)
    shutil.copytree(ROOT / "bench", stage / "bench", ignore=caches)
    for folder in ("docs", "lib", "tests/python"):
        (stage / folder).mkdir(parents=True)
    for pattern in TESTS:
        for test in (ROOT / "tests" / "python").glob(pattern):
            shutil.copy(test, stage / "tests" / "python")
    for file in ("pyproject.toml", "bench/gpu/run"):
        shutil.copy(ROOT / file, stage)
    shutil.copy(ROOT / "docs" / "webgpu.md", stage / "docs")
    copy_libraries(built, stage)
    install(
        python, stage / "site", ["ml_dtypes", "onnx", "protobuf", "pytest", "pluggy", "iniconfig", "pygments"]
    )
    skeleton.write(models.fetch(["minilm_real"])["minilm_real"], stage / skeleton.MINILM)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.bundle", description=__doc__)
    parser.add_argument("cmake_flags", nargs="*")
    python = export_environment.python()
    built, stage = ROOT / "build" / "bundled", ROOT / "build" / "ferrule-gpu"
    build(python, built, parser.parse_args().cmake_flags)
    shutil.rmtree(stage, ignore_errors=True)
    fill(stage, built, python)
    archive = Path(shutil.make_archive(str(stage), "gztar", stage.parent, stage.name))
    size = archive.stat().st_size
    if size > LIMIT:
        raise SystemExit(f"error: {archive} has {size >> 20} MiB, and the limit is {LIMIT >> 20}")
    print(f"{archive.relative_to(ROOT)}, {size >> 20} MiB. Unpack it, and start {stage.name}/run.")


if __name__ == "__main__":
    main()
