"""Times llama.cpp with its own benchmark program, which is installed from conda-forge on demand."""

import json
import statistics
import subprocess
from pathlib import Path

from bench import cache, export_environment

BUILD = "9222"
_GENERATED = 32


def program() -> Path | None:
    """None if there is no micromamba to install it with."""
    prefix = cache.root() / f"llama.cpp-{BUILD}"
    path = prefix / "bin" / "llama-bench"
    if not path.exists():
        if not (command := export_environment.conda_command(prefix, [f"llama.cpp={BUILD}=cpu*"])):
            return None
        export_environment.run(command, "install llama.cpp")
    return path


def median_seconds(bench: Path, model: Path, threads: int, context: int, tokens: int) -> float:
    """For a prompt of so many tokens. For one token, it is the mean of a few around that context."""
    prompt, generated = (tokens, 0) if tokens > 1 else (0, _GENERATED)
    sizes = {"--n-prompt": prompt, "--n-gen": generated, "--n-depth": max(context - generated // 2, 0)}
    flags = [
        str(word) for pair in (sizes | {"--threads": threads, "--model": model}).items() for word in pair
    ]
    output = subprocess.run([bench, *flags, "--output", "json"], capture_output=True, text=True, check=True)
    return float(statistics.median(json.loads(output.stdout)[0]["samples_ns"])) / 1e9 / max(generated, 1)
