"""The CUDA provider on its test double, and on a real GPU where there is one."""

import ctypes
import gc
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ferrule
from graphs import assert_same

CUDA = ferrule.Require("cuda")
CPU = ferrule.Require("cpu")
# Shares of the largest value. Float16 and TF32 keep 10 bits of fraction, and a graph rounds often.
EXACT = 2e-5
ROUNDED = 4e-3


class Double:
    """The events are those that tests/doubles/cuda counts, such as "upload", "launch" and "replay"."""

    def __init__(self):
        self._library = ctypes.CDLL(Path(ferrule._native.__file__).parents[2] / "tests" / "libcuda_double.so")
        self._library.cuda_double_count.restype = ctypes.c_int64
        self._failing = set()

    def count(self, event):
        return self._library.cuda_double_count(event.encode())

    def fail_at(self, event, occurrence=1):
        self._failing.add(event)
        self._library.cuda_double_fail_at(event.encode(), ctypes.c_int64(occurrence))

    def during(self, action, *events):
        """How often each event happens in a call of `action`."""
        before = [self.count(event) for event in events]
        action()
        return tuple(self.count(event) - earlier for event, earlier in zip(events, before, strict=True))

    @contextmanager
    def installed(self):
        violations = self.count("violation")
        self._library.cuda_double_install(True)
        try:
            yield self
        finally:
            self._library.cuda_double_install(False)
            for event in self._failing:
                self.fail_at(event, 0)
        assert self.count("violation") == violations

    def live_blocks(self):
        gc.collect()
        return self.count("blocks")


@cache
def has_gpu():
    return Path("/dev/nvidiactl").exists()


@pytest.fixture
def double():
    with Double().installed() as installed:
        yield installed


@pytest.fixture(params=["double", pytest.param("hardware", marks=pytest.mark.hardware)])
def gpu(request):
    if request.param == "double":
        request.getfixturevalue("double")
    elif not has_gpu():
        pytest.skip("this machine has no NVIDIA GPU")
    return request.param


def assert_matches(actual, expected, tolerance=EXACT):
    for result, wanted in zip(actual.values(), expected.values(), strict=True):
        is_narrow = wanted.dtype.itemsize < 4
        assert_same(result, wanted, max(tolerance, ROUNDED) if is_narrow else tolerance)


def check_on_cuda(data, inputs, tolerance=EXACT, tf32=False, **options):
    """Compares with the CPU, with the optimizer off and on, and in a replay too. Returns that session."""
    expected = ferrule.Session(data, providers=CPU, **options).run(inputs)
    for optimize in (False, True):
        session = ferrule.Session(data, providers=CUDA, optimize=optimize, cuda={"tf32": tf32}, **options)
        for _ in range(2):
            assert_matches(session.run(inputs), expected, tolerance)
    return session


def device_steps(session):
    """The kernels that are launched in every run."""
    return [
        step
        for step in session.steps
        if step.provider == "cuda" and step.op_type != "Transfer" and step.kernel != "view"
    ]


def as_type(arrays, dtype):
    """Only the float32 ones are converted."""
    return {name: a.astype(dtype) if a.dtype == np.float32 else a for name, a in arrays.items()}
