"""What the table says about the processor."""

import math
import os
import platform
import subprocess
from pathlib import Path

_VECTOR_FLAGS = {"amx_tile": "AVX-512 and AMX", "avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}


def describe_cpu(cpuinfo: str) -> str:
    """The name and the widest vector instructions, from the text of /proc/cpuinfo."""
    fields = {
        key.strip(): value.strip() for key, _, value in (x.partition(":") for x in cpuinfo.splitlines())
    }
    name = fields.get("model name", platform.machine())
    flags = fields.get("flags", fields.get("Features", "")).split()
    return next((f"{name} ({label})" for flag, label in _VECTOR_FLAGS.items() if flag in flags), name)


def cpu() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    return describe_cpu(cpuinfo.read_text() if cpuinfo.exists() else "")


def has_avx2() -> bool:
    return "AVX" in cpu()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fma_limit(program: Path) -> float:
    """The GFLOP/s of one core, as `program` measures and prints it."""
    try:
        limit = float(
            subprocess.run([program.absolute()], stdout=subprocess.PIPE, text=True, check=True).stdout
        )
    except (OSError, subprocess.CalledProcessError, ValueError) as error:
        raise SystemExit(f"error: cannot get the FMA limit from {program}: {error}") from None
    if not 0 < limit < math.inf:
        raise SystemExit(f"error: {program} printed {limit}, but the FMA limit is a positive number.")
    return limit
