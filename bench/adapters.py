"""Prints what each layer that stands in for ONNX Runtime adds to a run of a one-node model."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from timeit import timeit

import numpy as np

from bench import timing
from bench.costs import chain
from ferrule import ort


def from_python() -> list[float]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(chain(1), options)
    feed, repeats = {"x": np.ones((1, 8), np.float32)}, 1000
    calls: dict[str, Callable[[], object]] = {
        "direct": partial(session.ferrule_session.run, feed),
        "adapted": partial(session.run, None, feed),
    }
    repeated = {name: partial(timeit, call, number=repeats) for name, call in calls.items()}
    return [seconds * 1e6 / repeats for seconds in timing.median_seconds(repeated, 1.0, 8).values()]


def from_c(program: str) -> list[float]:
    with tempfile.NamedTemporaryFile(buffering=0) as model:
        model.write(chain(1))
        return [float(word) for word in subprocess.check_output([program, model.name]).split()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.adapters", description=__doc__)
    parser.add_argument("program", help="the built c_api_call")
    for name, (direct, adapted) in (("Python", from_python()), ("C", from_c(parser.parse_args().program))):
        print(f"{name}: {direct:.2f} µs with Ferrule's API and {adapted:.2f} µs with ONNX Runtime's")


if __name__ == "__main__":
    main()
