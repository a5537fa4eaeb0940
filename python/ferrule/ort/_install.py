"""Taking the place of the package `onnxruntime`, and of its library."""

import importlib
import sys
import warnings
from pathlib import Path

from ferrule import _native

_THEIRS = "onnxruntime"
_OURS = "ferrule.ort"
_MODULES = (
    "",
    ".capi",
    ".capi.onnxruntime_pybind11_state",
    ".transformers",
    ".transformers.io_binding_helper",
)
# Has a module of their name that installs this package.
STAND_IN_FOLDER = str(Path(__file__).with_name("_path"))


def install() -> None:
    """Makes `import onnxruntime` give this package for the rest of the process, installed or not.

    Call it before the libraries that use ONNX Runtime are imported. It holds for the workers of
    `multiprocessing` too, which inherit `sys.path`.
    """
    if sys.modules.get(_THEIRS) is sys.modules[_OURS]:
        return
    if sys.modules.get(_THEIRS) is not None:
        warnings.warn(
            "onnxruntime has been imported already, and the modules that did so go on using it. Call "
            "ferrule.ort.install() before them.",
            RuntimeWarning,
            stacklevel=2,
        )
    for name in [name for name in sys.modules if name.startswith(f"{_THEIRS}.")]:
        del sys.modules[name]
    for suffix in _MODULES:
        sys.modules[_THEIRS + suffix] = importlib.import_module(_OURS + suffix)
    sys.path.insert(0, STAND_IN_FOLDER)
    sys.meta_path.insert(0, importlib.import_module(f"{_OURS}._finder").Finder())


def library_folder() -> Path:
    """The folder of Ferrule's libonnxruntime.so.1, which has ONNX Runtime's C API."""
    package = Path(_native.__file__).parent
    # In a wheel, and in a build folder.
    for libraries in (package / "lib", package.parents[1] / "lib"):
        if (libraries / "ferrule-ort").is_dir():
            return libraries / "ferrule-ort"
    raise FileNotFoundError(
        "this Ferrule was built without ONNX Runtime's headers, so it has no libonnxruntime.so.1. Run "
        "scripts/install-ort-headers and build it again; see docs/migrating.md."
    )
