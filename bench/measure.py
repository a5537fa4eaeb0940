"""One row at one thread count: load, compare the outputs, then time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import ferrule
from bench import accuracy, models, pinning, timing
from bench.inputs import Arrays
from bench.report import Result
from bench.runtimes import Ferrule, OpenVino, Ort, Runtime
from bench.suite import TABLES, Row


def _compare(row: Row, model: Path, inputs: Arrays, result: Result, openvino: bool) -> None:
    """Fills in the errors, and the failure or the remark that they call for."""
    settings = (model, result.threads, row.max_isa, row.precision)
    outputs = {"Ferrule": Ferrule(*settings).run(inputs)}
    expected = Ort(model, result.threads).run(inputs)
    if openvino:
        try:
            peer = OpenVino(*settings)
            outputs["OpenVINO"] = peer.run(inputs)
        except RuntimeError:
            result.remark = "OpenVINO cannot run it"
    result.errors = {name: accuracy.relative_error(actual, expected) for name, actual in outputs.items()}
    tolerance = accuracy.TOLERANCE if row.precision == "f32" else accuracy.BFLOAT16_TOLERANCE
    if row.random_weights and max(result.errors.values()) >= tolerance:
        unoptimized = Ort(model, result.threads, optimize=False).run(inputs)
        tolerance = max(tolerance, accuracy.random_weight_tolerance(expected, unoptimized))
    if (difference := result.errors["Ferrule"]) >= tolerance:
        result.failure = f"outputs differ from ORT's by {difference:.1e}, where {tolerance:.1e} is allowed"
    if (difference := result.errors.get("OpenVINO", 0)) >= tolerance:
        result.remark = f"OpenVINO's outputs differ from ORT's by {difference:.1e}"


def _compare_with_original(row: Row, runtimes: dict[str, Runtime], original: Runtime, result: Result) -> None:
    def seeded(runtime: Runtime) -> Callable[[int], Arrays]:
        return lambda seed: runtime.run(row.make_inputs(seed))

    runs = {name: seeded(runtimes[name]) for name in ("Ferrule", "ORT")}
    result.errors, result.failure = accuracy.judge_quantized(runs, seeded(original))


def measure(row: Row, model: Path, threads: int, *, openvino: bool, seconds: float, rounds: int) -> Result:
    """A row that Ferrule cannot run, or whose outputs differ, gets a failure and no times."""
    inputs = row.make_inputs(0)
    table = next(title for title, rows in TABLES.values() if row.name in (r.name for r in rows))
    result = Result(row.name, threads, table=table)
    try:
        ours = Ferrule(model, threads, row.max_isa, row.precision)
        runtimes: dict[str, Runtime] = {"Ferrule": ours}
        result.flops = ours.count_flops(inputs)
        if row.original:
            original = models.fetch([row.original])[row.original]
            runtimes |= {"ORT": Ort(model, threads), "float32": Ferrule(original, threads)}
            _compare_with_original(row, runtimes, Ort(original, threads), result)
        else:
            with pinning.comparable(model, row, inputs) as steady:
                _compare(row, steady, inputs, result, openvino)
    except ferrule.Error as error:
        result.failure = f"Ferrule cannot run it: {error}"
    if result.failure:
        return result

    if row.precision != "f32":
        runtimes["float32"] = Ferrule(model, threads)
    elif row.max_isa == "best" and not row.original:
        runtimes["ORT"] = Ort(model, threads)
    if openvino and not result.remark and not row.original:
        runtimes["OpenVINO"] = OpenVino(model, threads, row.max_isa, row.precision)
    calls = {name: partial(runtime.run, inputs) for name, runtime in runtimes.items()}
    for warm_up in calls.values():
        warm_up()
    result.seconds = timing.median_seconds(calls, seconds, rounds)
    return result
