"""Where models and the export environment are kept, outside the repository."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule"


def model_path(name: str) -> Path:
    return root() / "models" / f"{name}.{'gguf' if name.endswith('_gguf') else 'onnx'}"


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which replaces `path` if the block succeeds. Readers never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
