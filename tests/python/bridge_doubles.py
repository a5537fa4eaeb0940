"""The stand-ins of tests/doubles/ort, and fresh processes, since one loads ONNX Runtime only once."""

import os
import subprocess
import sys
import textwrap
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import ferrule
from graphs import model, random

BUILD = Path(ferrule.__file__).parents[2]
PLUGIN, RECORDER = (BUILD / f"doubles/libort_{name}.so" for name in ("plugin", "recorder"))
DROP_IN = BUILD / "lib/ferrule-ort/libonnxruntime.so.1"
(LIBRARY,) = Path(find_spec("onnxruntime").origin).parent.resolve().glob("capi/libonnxruntime.so.*")

# The plugin takes all of this. Its inputs are read, and its outputs computed, in reverse order.
TAKEN = model("""g (float[2,3] a, float[2,3] b) => (float[2,3] y, float[2,3] z) {
    [first] z = Neg(b) [second] y = Sub(z, a)
}""")
OPERANDS = {"a": random(2, 3), "b": random(2, 3, seed=1)}


def results_of_taken():
    return {"y": -OPERANDS["b"] - OPERANDS["a"], "z": -OPERANDS["b"]}


def python(code, cwd=None, **variables):
    """Runs code in a new process, with `ferrule` imported. A variable that is None is unset."""
    environment = os.environ | {"ORT_DYLIB_PATH": None, "NVIDIA_TF32_OVERRIDE": None} | variables
    result = subprocess.run(
        [sys.executable, "-c", "import ferrule\n" + textwrap.dedent(code)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result


def recorded(code, cwd=None, **variables):
    """What the bridge last told the recording library while `code` ran, by subject and key."""
    variables |= {"ORT_DYLIB_PATH": RECORDER, "RECORDER_LIBRARY": LIBRARY, "RECORDER_PLUGIN": PLUGIN}
    records = defaultdict(dict)
    for line in python(code, cwd, **variables).stdout.splitlines():
        subject, key, value = line.split("\t")
        records[subject][key] = value
    return records
