"""What a runtime costs besides a warm run: starting, memory, changing shapes, calls and idling."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ferrule
from bench import inputs, models, suite, timing
from bench.isolation import in_new_process
from bench.report import Cost
from bench.runtimes import Ferrule, Ort, Runtime, import_onnxruntime

RUNTIMES: tuple[Callable[[Path, int], Runtime], ...] = (Ferrule, Ort)
_SMALL = {"x": np.ones((1, 8), np.float32)}


def chain(nodes: int) -> bytes:
    """Sums and softmaxes of eight numbers in turn, so that neither runtime can merge two nodes."""
    names = ["x", *(f"v{i}" for i in range(nodes))]
    body = [
        helper.make_node("Softmax", [x], [y]) if i % 2 else helper.make_node("Add", [x, "w"], [y])
        for i, (x, y) in enumerate(pairwise(names))
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 8]) for name in ("x", names[-1]))
    graph = helper.make_graph(body, "chain", [x], [y], [numpy_helper.from_array(_SMALL["x"], "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    return bytes(model.SerializeToString())


def _ferrule_call(model: bytes) -> Callable[[], Any]:
    return partial(ferrule.Session(model, providers=ferrule.Require("cpu"), intra_threads=1).run, _SMALL)


def _ort_call(model: bytes) -> Callable[[], Any]:
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return partial(ort.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run, None, _SMALL)


def _calls(rounds: int) -> list[Cost]:
    further, repeats = 200, 100

    def microseconds(nodes: int) -> list[float]:
        calls = {"Ferrule": _ferrule_call(chain(nodes)), "ORT": _ort_call(chain(nodes))}
        repeated = {name: partial(timeit, call, number=repeats) for name, call in calls.items()}
        return [seconds * 1e6 / repeats for seconds in timing.median_seconds(repeated, 0.5, rounds).values()]

    one, many = microseconds(1), microseconds(1 + further)
    each = [(long - short) / further for short, long in zip(one, many, strict=True)]
    return [Cost("A one-node model from Python", "µs", *one), Cost("Each further small node", "µs", *each)]


def _load_seconds(load: Callable[[bytes], object], nodes: int) -> float:
    model = chain(nodes)
    load(chain(2))
    return timeit(lambda: load(model), number=1)


def _large_graphs(rounds: int) -> list[Cost]:
    def seconds(load: Callable[[bytes], object], nodes: int) -> float:
        return statistics.median(in_new_process(partial(_load_seconds, load, nodes)) for _ in range(rounds))

    return [
        Cost(
            f"Loading {nodes:,} nodes",
            "ms",
            *(1e3 * seconds(load, nodes) for load in (_ferrule_call, _ort_call)),
        )
        for nodes in (4_000, 40_000)
    ]


def _start(
    runtime: Callable[[Path, int], Runtime], model: Path, row: suite.Row, threads: int
) -> tuple[float, float]:
    """The milliseconds until the first result, and the most MiB that the process held by the third."""
    feeds = row.make_inputs(0)
    if runtime is Ort:
        import_onnxruntime()
    start = time.perf_counter()
    loaded = runtime(model, threads)
    loaded.run(feeds)
    elapsed = time.perf_counter() - start
    for _ in range(2):
        loaded.run(feeds)
    # `getrusage` would count the parent's peak too.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return 1e3 * elapsed, int(peak) / 1024


def _starts(rounds: int) -> list[Cost]:
    times, peaks = [], []
    for row in suite.select(["resnet50", "bert_base_128", "whisper_tiny_encoder"]):
        model = models.fetch([row.model])[row.model]
        for threads in (1, 2):
            jobs = [partial(_start, runtime, model, row, threads) for runtime in RUNTIMES]
            elapsed, peak = np.median(
                [[in_new_process(job) for job in jobs] for _ in range(rounds)], axis=0
            ).T
            times.append(Cost(f"Load and first result of {row.name}, {threads}-thread", "ms", *elapsed))
        peaks.append(Cost(f"Peak memory with {row.name}", "MiB", *peak))
    return times + peaks


def _changing_lengths(runtime: Runtime, rounds: int) -> float:
    """Each length is run twice in a row: after another length, and then warm."""
    feeds = [
        inputs.tokens(0, int(length)) for length in np.random.default_rng(0).permutation(range(8, 129, 3))
    ]
    seconds = [
        [[timeit(partial(runtime.run, feed), number=1) for _ in range(2)] for feed in feeds]
        for _ in range(rounds)
    ]
    changed, warm = np.median(seconds, axis=0).sum(axis=0)
    return float(changed / warm)


def _idle_load(runtime: Runtime) -> float:
    runtime.run(inputs.tokens(0, 128))
    timing.wait_until_idle()
    before = time.process_time()
    time.sleep(1)
    return 1e3 * (time.process_time() - before)


def measure(rounds: int) -> list[Cost]:
    minilm = models.fetch(["minilm_real"])["minilm_real"]
    return [
        *_calls(rounds),
        Cost(
            "MiniLM with a new length at every call",
            "times the warm time",
            *(_changing_lengths(runtime(minilm, 1), rounds) for runtime in RUNTIMES),
        ),
        *_starts(rounds),
        *_large_graphs(rounds),
        Cost(
            "An idle 2-thread session",
            "ms of CPU in a second",
            *(_idle_load(runtime(minilm, 2)) for runtime in RUNTIMES),
        ),
    ]
