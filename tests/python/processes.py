"""Runs a test's code in a process of its own, where it may measure or limit memory, or take signals."""

import os
import resource
import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = """
import os, resource, signal, sys, threading, time
import numpy as np
import pytest
import ferrule
from graphs import model, random
from processes import status_bytes, cap_memory
"""


def status_bytes(key):
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{key}:")[2].split()[0])


def cap_memory(more_bytes):
    """Lets the address space grow by this much from now on. `None` lifts the cap."""
    limit = resource.RLIM_INFINITY if more_bytes is None else status_bytes("VmSize") + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))


def in_new_process(code, *arguments, cwd=None):
    """What the code prints. The time limit only ends a hang."""
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
        cwd=cwd,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
