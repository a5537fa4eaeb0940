"""Checks that includes follow the arrows between folders in docs/architecture.md."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

# What a folder may include, directly or by way of these. Every folder may include the public headers.
ARROWS = {
    "base": [],
    "ir": ["base"],
    "ops": ["ir"],
    "onnx": ["ir"],
    "passes": ["ops"],
    "runtime": ["ops"],
    "image_codecs": [],
    "providers/cpu/simd": ["base"],
    "providers/cpu": ["providers/cpu/simd", "runtime", "passes", "onnx", "image_codecs"],
    "providers/cuda/seam": ["base"],
    "providers/cuda/nvidia": ["providers/cuda"],
    "providers/cuda": ["providers/cuda/seam", "runtime", "passes", "onnx"],
    "providers/webgpu/wgpu": ["providers/webgpu"],
    "providers/webgpu": ["runtime", "passes", "onnx"],
    "providers/openvino": ["runtime", "passes", "onnx"],
    "providers/ort": ["runtime", "passes", "onnx"],
    "session": ["providers/cpu"],
    "cli": [],
    "ort_abi": [],
}
# A library whose headers stay inside the folders named.
CONFINED = {
    **dict.fromkeys(
        ["cuda.h", "cuda_runtime_api.h", "cublasLt.h", "cudnn_graph.h"], "src/providers/cuda/nvidia"
    ),
    "wgpu.h": "src/providers/webgpu/wgpu",
    "hwy": "src/providers/cpu/simd",
    "protozero": "src/onnx",
    "nanobind": "python",
    "CLI": "src/cli",
    "openvino": "src/providers/openvino",
    "onnxruntime_c_api.h": "src/providers/ort src/ort_abi",
    "onnxruntime_cxx_api.h": "src/providers/ort examples/ort",
    "opencv2": "src/image_codecs",
}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def folder_of(path: Path) -> str | None:
    """The innermost folder with arrows that holds a path, which is relative to src."""
    return next((str(parent) for parent in path.parents if str(parent) in ARROWS), None)


def reachable(folder: str) -> set[str]:
    return {folder}.union(*map(reachable, ARROWS[folder]))


def violations(file: Path, text: str) -> Iterator[str]:
    own = folder_of(file.relative_to("src")) if file.is_relative_to("src") else None
    allowed = reachable(own) if own else set()
    for header in map(Path, INCLUDE.findall(text)):
        home = CONFINED.get(header.parts[0])
        is_internal = (Path("src") / header).exists()
        is_astray = home and not any(map(file.is_relative_to, home.split()))
        if (is_internal and folder_of(header) not in allowed) or is_astray:
            yield f"{file} may not include {header}"


def check(files: Iterable[Path]) -> bool:
    product = [file for file in files if file.parts[0] not in ("tests", "bench")]
    found = [violation for file in product for violation in violations(file, file.read_text())]
    for violation in found:
        print(violation)
    return not found
