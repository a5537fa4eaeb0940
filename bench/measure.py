"""One row at one thread count: load, compare the outputs, then time."""

from functools import partial
from pathlib import Path

import ferrule
from bench import accuracy, timing
from bench.report import Result
from bench.runtimes import Ferrule, OpenVino, Ort, Runtime
from bench.suite import TABLES, Row


def measure(row: Row, model: Path, threads: int, *, openvino: bool, seconds: float, rounds: int) -> Result:
    """A row that Ferrule cannot run, or whose outputs differ, gets a failure and no times."""
    inputs = row.make_inputs(0)
    result = Result(row.name, threads, table=next(title for title, rows in TABLES.items() if row in rows))
    try:
        ours = Ferrule(model, threads)
        result.flops = ours.count_flops(inputs)
    except ferrule.Error as error:
        result.failure = f"Ferrule cannot run it: {error}"
        return result
    runtimes: dict[str, Runtime] = {"Ferrule": ours, "ORT": Ort(model, threads)}

    # These runs are also the warm-up.
    outputs = {name: runtime.run(inputs) for name, runtime in runtimes.items()}
    expected = outputs.pop("ORT")
    if openvino:
        try:
            runtimes["OpenVINO"] = OpenVino(model, threads)
            outputs["OpenVINO"] = runtimes["OpenVINO"].run(inputs)
        except RuntimeError:
            runtimes.pop("OpenVINO", None)
            result.remark = "OpenVINO cannot run it"
    result.errors = {name: accuracy.relative_error(actual, expected) for name, actual in outputs.items()}
    tolerance = accuracy.TOLERANCE
    if row.random_weights and max(result.errors.values()) >= tolerance:
        tolerance = accuracy.random_weight_tolerance(
            expected, Ort(model, threads, optimize=False).run(inputs)
        )
    if (difference := result.errors["Ferrule"]) >= tolerance:
        result.failure = f"outputs differ from ORT's by {difference:.1e}, where {tolerance:.1e} is allowed"
        return result
    if (difference := result.errors.get("OpenVINO", 0)) >= tolerance:
        del runtimes["OpenVINO"]
        result.remark = f"OpenVINO's outputs differ from ORT's by {difference:.1e}"

    calls = {name: partial(runtime.run, inputs) for name, runtime in runtimes.items()}
    result.seconds = timing.median_seconds(calls, seconds, rounds)
    return result
