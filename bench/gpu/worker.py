"""Exports, checks and times one model in one type. It reports in JSON, and waits for its turn to time."""

# mypy: allow-subclassing-any

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ferrule
from bench import export, inputs, recipes
from bench.accuracy import TOLERANCE, relative_error
from bench.gpu import float16, skeleton
from bench.timing import median_seconds

Calls = dict[str, Callable[[], object]]

LENGTH = 128
# Random weights amplify rounding. PyTorch's own error at the same precision shows how much.
PEER_ERROR_FACTOR = 3
# For a model that has no PyTorch original, in TF32 or float16.
ROUNDED_TOLERANCE = 3e-3


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def allow_tf32(is_allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_allowed


class Subject:
    """A model as ONNX, its inputs, and its PyTorch original if it has one."""

    def __init__(self, name: str, dtype: str, device: str) -> None:
        self.device, self.dtype = device, dtype
        self.module: Any = None
        self._make_inputs: Callable[[int], inputs.Arrays] = partial(inputs.tokens, length=LENGTH)
        self.data = skeleton.minilm() if name == "minilm_real" else self._export(name)
        if dtype == "float16":
            self.data = float16.converted(self.data)
        shapes = {name: array.shape for name, array in self.make_inputs(0).items()}
        declared = ferrule.Session(self.data, providers=ferrule.Require("cpu"), optimize=False).info.inputs
        pairs = [
            pair for value in declared for pair in zip(value.shape or (), shapes[value.name], strict=True)
        ]
        self.overrides = {symbol: size for symbol, size in pairs if isinstance(symbol, str)}

    def _export(self, name: str) -> bytes:
        torch.manual_seed(0)
        recipe = recipes.RECIPES[name]()
        if not recipe.axes:
            self._make_inputs = recipe.make_inputs
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            export.export(recipe, path)
            self.module = recipe.model.to(
                self.device, getattr(torch, self.dtype), memory_format=torch.channels_last
            )
            return path.read_bytes()

    def make_inputs(self, seed: int) -> inputs.Arrays:
        return {
            name: a.astype(self.dtype) if a.dtype.kind == "f" else a
            for name, a in self._make_inputs(seed).items()
        }

    def load(self, provider: str, **options: Any) -> ferrule.Session:
        return ferrule.Session(
            self.data, providers=ferrule.Require(provider), dimension_overrides=self.overrides, **options
        )

    def tensors(self, seed: int) -> list[Any]:
        return [torch.from_numpy(array).to(self.device) for array in self.make_inputs(seed).values()]


def check(subject: Subject, session: ferrule.Session, tf32: bool, label: str) -> None:
    """On three inputs, so that replays are checked too."""
    reference = subject.load("cpu", intra_threads=2)
    allow_tf32(tf32)
    errors, limit = [], ROUNDED_TOLERANCE if subject.module is None and tf32 else TOLERANCE
    for seed in range(3):
        given = subject.make_inputs(seed)
        expected = reference.run(given)
        errors.append(relative_error(session.run(given), expected))
        if subject.module is not None:
            peer = dict.fromkeys(expected, subject.module(*subject.tensors(seed)).cpu().numpy())
            limit = max(limit, PEER_ERROR_FACTOR * relative_error(peer, expected))
    has_graph = session.cuda_graph.in_use or subject.device == "cpu"
    detail = f"error {max(errors):.1e}, limit {limit:.1e}" + (
        "" if has_graph else f", {session.cuda_graph.reason}"
    )
    report(check=label, passed=max(errors) <= limit < np.inf and has_graph, detail=detail)


def ferrule_calls(subject: Subject, session: ferrule.Session) -> Calls:
    prepared = session.prepare()
    for name, array in subject.make_inputs(0).items():
        prepared.inputs[name][...] = array
    given = dict(zip(subject.make_inputs(0), subject.tensors(0), strict=True))
    results = {
        name: torch.from_numpy(array.copy()).to(subject.device) for name, array in prepared.outputs.items()
    }
    return {"ferrule host": prepared.run, "ferrule device": partial(session.run_into, given, results)}


def torch_calls(subject: Subject, name: str, module: Any) -> Calls:
    is_gpu = subject.device == "cuda"
    wait = torch.cuda.synchronize if is_gpu else torch.cpu.synchronize
    given = subject.tensors(0)
    *sources, target = (
        t.cpu().pin_memory() if is_gpu else t.clone() for t in (*given, subject.module(*given))
    )

    def on_device() -> None:
        module(*given)
        wait()

    def from_host() -> None:
        for tensor, source in zip(given, sources, strict=True):
            tensor.copy_(source, non_blocking=True)
        target.copy_(module(*given), non_blocking=True)
        wait()

    return {f"{name} host": from_host, f"{name} device": on_device}


def profile(call: Callable[[], object], runs: int = 20) -> Iterator[str]:
    """Each kernel's launches and microseconds in a run. Overlapped launches include their waiting."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(runs):
            call()
    durations = defaultdict(list)
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            durations[
                event.name.replace("ferrule::detail::", "").replace("(anonymous namespace)::", "")
            ].append(event.device_time)
    for name, times in sorted(durations.items(), key=lambda entry: -sum(entry[1])):
        yield f"{sum(times) / runs:7.1f} us {len(times) / runs:4.0f}x {name[:120]}"


def prepare(subject: Subject, dtype: str, provider: str, compiles: bool) -> Calls:
    if dtype == "float32":
        check(subject, subject.load(provider, cuda={"tf32": False}), tf32=False, label="float32")
    start = time.perf_counter()
    session = subject.load(provider)
    session.run(subject.make_inputs(0))
    report(load=time.perf_counter() - start)
    check(subject, session, tf32=True, label="tf32" if dtype == "float32" else dtype)
    calls = ferrule_calls(subject, session)
    if subject.module is not None:
        torch.backends.cudnn.benchmark = True
        calls |= torch_calls(subject, "eager", subject.module)
        if compiles:
            calls |= torch_calls(subject, "compile", torch.compile(subject.module, mode="reduce-overhead"))
    for call in calls.values():
        for _ in range(4):
            call()
    return calls


def prepare_webgpu(subject: Subject, allows_software: bool) -> Calls:
    start = time.perf_counter()
    session = subject.load("webgpu", webgpu={"allow_software": allows_software})
    session.run(subject.make_inputs(0))
    report(load=time.perf_counter() - start)
    check(subject, session, tf32=False, label=f"webgpu, {session.hardware['webgpu']}")
    prepared, device = session.prepare(), session.steps[0].device
    given, results = (
        {name: ferrule.DeviceArray.empty(array.shape, array.dtype, device) for name, array in arrays.items()}
        for arrays in (prepared.inputs, prepared.outputs)
    )
    for name, array in subject.make_inputs(0).items():
        prepared.inputs[name][...] = array
        ferrule.copy_into(array, given[name])
    return {"ferrule host": prepared.run, "ferrule device": partial(session.run_into, given, results)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.worker", description=__doc__)
    parser.add_argument("name")
    parser.add_argument("dtype", choices=["float32", "float16"])
    parser.add_argument("provider", choices=["cuda", "webgpu"])
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(2)
    device = "cuda" if arguments.provider == "cuda" and not arguments.rehearse else "cpu"
    subject = Subject(arguments.name, arguments.dtype, device)
    with torch.no_grad():
        if arguments.provider == "webgpu":
            calls = prepare_webgpu(subject, arguments.rehearse)
        else:
            calls = prepare(subject, arguments.dtype, device, arguments.compile)
        report(ready=True)
        sys.stdin.readline()
        report(seconds=median_seconds(calls, seconds=0.15, rounds=3, pause=lambda: None))
        if arguments.profile and arguments.provider == "cuda":
            print(*profile(calls["ferrule host"]), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
