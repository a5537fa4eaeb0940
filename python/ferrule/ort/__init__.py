"""ONNX Runtime's Python API, on Ferrule.

    import ferrule.ort as onnxruntime

For libraries that import `onnxruntime` themselves, call `install()` first, or start the program with
`python -m ferrule.ort script.py`.
"""

import os

from ferrule import _native
from ferrule.ort import capi
from ferrule.ort._binding import IOBinding
from ferrule.ort._install import install, library_folder
from ferrule.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ferrule.ort._session import InferenceSession
from ferrule.ort._signature import ModelMetadata, NodeArg
from ferrule.ort._value import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "library_folder",
    "preload_dlls",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

__version__ = _native.ORT_VERSION
"""The release of ONNX Runtime that this stands in for. Ferrule's own is `ferrule.__version__`."""


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Ferrule {_native.__version__} as ONNX Runtime {__version__}"


def get_all_providers() -> list[str]:
    """The providers that a session may ask for."""
    return _native.ort_all_providers()


def get_available_providers() -> list[str]:
    """The providers that are a sound default on this machine, best first."""
    return _native.ort_available_providers()


def get_device() -> str:
    return "GPU" if len(get_available_providers()) > 1 else "CPU"


def register_execution_provider_library(registration_name: str, library_path: str | os.PathLike[str]) -> None:
    """Loads a plugin, which then runs through Ferrule's bridge to an installed ONNX Runtime."""
    _native.ort_register_provider_library(registration_name, library_path)


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Ferrule keeps no log, and always warns of a provider that it loses."""
    if severity not in range(5):
        raise RuntimeError(f"the severity is {severity}. Give 0 (verbose) to 4 (fatal).")


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: Ferrule keeps no log."""


def enable_telemetry_events() -> None:
    """Has no effect: Ferrule has no telemetry."""


def disable_telemetry_events() -> None:
    """Has no effect: Ferrule has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect: a provider loads its libraries when it starts."""
