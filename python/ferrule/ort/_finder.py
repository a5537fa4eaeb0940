"""What the import system and `importlib.metadata` say of `onnxruntime` after `install()`."""

import importlib.metadata
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from ferrule import _native

_NAME = "onnxruntime"


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return {
            "METADATA": f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {_native.ORT_VERSION}\n"
            f"Summary: Ferrule {_native.__version__} in the place of ONNX Runtime\n",
            "top_level.txt": f"{_NAME}\n",
        }.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[2] / path


class Finder(importlib.metadata.DistributionFinder):
    def find_spec(self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        """Finds nothing: the submodules that exist are imported already."""

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterable[importlib.metadata.Distribution]:
        name = context.name if context else None
        return [_Distribution()] if name is None or name.lower() == _NAME else []
