"""The three runtimes behind one interface, each with its full optimizations."""

import os
import sys
from pathlib import Path
from typing import Any, Protocol

import ferrule
from bench.inputs import Arrays


class Runtime(Protocol):
    def run(self, inputs: Arrays) -> Arrays:
        """The outputs by name, which stay valid until the next run."""


# Both peers report usage from the moment they are imported, so they are imported only through these two.
def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def _import_openvino() -> Any:
    # This makes importing the telemetry package fail, whereupon OpenVINO uses a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    except ImportError as error:
        raise SystemExit(f"error: {error}. Run `pip install openvino`, or pass --no-openvino.") from None
    return openvino


class Ferrule:
    def __init__(self, model: Path, threads: int, max_isa: str = "best", precision: str = "f32") -> None:
        self._session = ferrule.Session(
            model,
            providers=ferrule.Require("cpu"),
            intra_threads=threads,
            cpu={"max_isa": max_isa, "precision": precision},
        )

    def run(self, inputs: Arrays) -> Arrays:
        return self._session.run(inputs)

    def count_flops(self, inputs: Arrays) -> float:
        flops: list[float] = []
        self._session.run(inputs, on_step=lambda event: flops.append(event.flops))
        return sum(flops)


class Ort:
    def __init__(self, model: Path, threads: int, optimize: bool = True) -> None:
        ort = import_onnxruntime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        levels = ort.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._names, self._session.run(self._names, inputs), strict=True))


class OpenVino:
    def __init__(self, model: Path, threads: int, max_isa: str = "best", precision: str = "f32") -> None:
        """A cap on the instruction set holds for the whole process, and only if this is its first model."""
        if max_isa != "best":
            os.environ["ONEDNN_MAX_CPU_ISA"] = max_isa.upper()
        # Without the precision hint, OpenVINO computes in 16 bits wherever the processor can.
        config = {
            "INFERENCE_PRECISION_HINT": precision,
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        compiled = _import_openvino().Core().compile_model(model, "CPU", config)
        self._request = compiled.create_infer_request()
        self._names = [output.any_name for output in compiled.outputs]

    def run(self, inputs: Arrays) -> Arrays:
        results = self._request.infer(inputs, share_inputs=True, share_outputs=True)
        return dict(zip(self._names, results.to_tuple(), strict=True))


def versions(openvino: bool) -> dict[str, str]:
    """The version of each runtime that takes part, under its name in the table."""
    found = {"Ferrule": ferrule.__version__, "ORT": import_onnxruntime().__version__}
    if openvino:
        found["OpenVINO"] = _import_openvino().__version__.split("-")[0]
    return found
