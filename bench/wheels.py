"""Files out of Python packages, which are downloaded into the cache and never installed."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bench import cache


def unpacked(requirement: str) -> Path:
    """The folder that holds the wheel of a requirement such as "magika==1.0.3"."""
    folder = cache.root() / "wheels" / requirement
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
            subprocess.run(
                [sys.executable, "-m", "pip", *download, "--dest", scratch, requirement], check=True
            )
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(Path(scratch, "content"))
            Path(scratch, "content").rename(folder)
    return folder
