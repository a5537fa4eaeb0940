"""Runs every formatter and linter in checking mode: python -m scripts.lint BUILD_FOLDER."""

import subprocess
import sys
from pathlib import Path

from scripts import layers, tidy


def cpp_files() -> list[Path]:
    patterns = ["*.cpp", "*.hpp", "*.cu", "*.cuh"]
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    paths = map(Path, subprocess.check_output(command, text=True).splitlines())
    return [path for path in paths if path.exists()]


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, check=False).returncode == 0


def main() -> int:
    files = cpp_files()
    results = {
        "folder arrows": layers.check(files),
        "clang-format": passes("clang-format-22", "--dry-run", "--Werror", *files),
        "ruff format": passes(sys.executable, "-m", "ruff", "format", "--check"),
        "ruff": passes(sys.executable, "-m", "ruff", "check"),
        "mypy": passes(sys.executable, "-m", "mypy"),
        "clang-tidy": tidy.check(Path(sys.argv[1])),
    }
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
