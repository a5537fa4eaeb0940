"""Calls the `ferrule` command."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

import ferrule

IN_BUILD_TREE = Path(ferrule.__file__).parents[2] / "bin" / "ferrule"
EXECUTABLE = IN_BUILD_TREE if IN_BUILD_TREE.exists() else Path(sysconfig.get_path("scripts"), "ferrule")


def call(words, status=0):
    result = subprocess.run([EXECUTABLE, *words.split()], capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == status, result.stderr
    return result


def report(words, status=0):
    return json.loads(call(f"{words} --json", status).stdout, parse_constant=pytest.fail)
