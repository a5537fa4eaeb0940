"""Runs clang-tidy on every file of a finished build, and remembers by content which ones were clean."""

import hashlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import bench.cache

# From this version on it skips system headers, which more than halves its time.
TOOL = "clang-tidy-22"


def dependencies(build: Path) -> dict[Path, list[Path]]:
    """For each source file, all the files that the compiler read for it."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    groups = [
        [resolve(build, line.strip()) for line in block.splitlines()[1:]] for block in listing.split("\n\n")
    ]
    return {files[0]: files for files in groups if files}


@cache
def resolve(build: Path, path: str) -> Path:
    return (build / path).resolve()


@cache
def digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def check(build: Path) -> bool:
    root = Path.cwd()
    read_for = dependencies(build)
    version = subprocess.check_output([TOOL, "--version"]).splitlines()[0]
    clean = bench.cache.root() / "tidy"
    clean.mkdir(parents=True, exist_ok=True)

    def is_clean(source: Path, command: str) -> bool:
        configs = [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").exists()]
        flags = command.replace(str(root), "").replace(" -Werror", "").encode()
        record = (
            clean
            / hashlib.sha256(b"".join([version, flags, *map(digest, configs + read_for[source])])).hexdigest()
        )
        if record.exists():
            return True
        result = subprocess.run(
            [TOOL, "--quiet", "-p", build, source], capture_output=True, text=True, check=False
        )
        if result.returncode == 0:
            record.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    foreign = (root / ".venv", build.resolve())
    ours = [
        file for file in commands if file.is_relative_to(root) and not any(map(file.is_relative_to, foreign))
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, ours, [commands[file] for file in ours]))
    return all(results)
