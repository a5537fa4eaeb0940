"""What Ferrule says about a model and about how it runs it. Each mirrors the C++ struct of its name."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ferrule._selection import Custom, Rates


@dataclass(frozen=True, kw_only=True)
class ValueType:
    """The type of an input or output, of a model or of a custom operator."""

    kind: Literal["tensor", "sequence", "map", "optional"] = "tensor"
    dtype: np.dtype[Any] | None
    """The element type of a tensor or the key type of a map. Strings are `object`."""
    shape: tuple[int | str | None, ...] | None
    """None if the rank is unknown. A dimension is a size, a symbol, or None if it is unknown."""
    item: "ValueType | None" = None
    """The type of the items of a sequence, map or optional."""


@dataclass(frozen=True, kw_only=True)
class ValueInfo(ValueType):
    """An input or output."""

    name: str

    def __repr__(self) -> str:
        if self.kind == "tensor":
            return f"ValueInfo(name={self.name!r}, dtype={self.dtype}, shape={self.shape})"
        return f"ValueInfo(name={self.name!r}, kind={self.kind!r}, dtype={self.dtype}, item={self.item})"


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What a model declares about itself.

    In a session, `dimension_overrides` are applied, and the sizes of outputs that follow from those of the
    inputs are filled in.
    """

    inputs: list[ValueInfo]
    """The inputs that every run must be given, unless their type is an optional."""
    overridable_inputs: list[ValueInfo]
    """Inputs that have a default in the model, which a run may replace."""
    outputs: list[ValueInfo]
    opsets: dict[str, int]
    """Domain to version; the default domain is "ai.onnx"."""
    metadata: dict[str, str]
    ir_version: int
    model_version: int
    producer_name: str
    producer_version: str
    domain: str
    description: str
    graph_name: str
    graph_description: str


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    """The result of `inspect`."""

    info: ModelInfo
    operators: dict[str, int]
    """Operator to count, subgraphs included. Outside the default domain, names are "domain::Type"."""
    weight_elements: int
    weight_bytes: int
    flops: float | None
    """Twice the multiply-adds of matrix products and convolutions, with `open_dimensions` taken as 1."""
    open_dimensions: list[str]
    refusal: str | None
    """Why a session with the same options would refuse the model; None if it can run."""


@dataclass(frozen=True, kw_only=True)
class OperatorInfo:
    """A built-in operator."""

    domain: str
    """The default domain is "ai.onnx"."""
    type: str
    since: int
    """The earliest version of the domain in which it runs."""
    has_kernel: bool
    """The CPU has a kernel for it, for some types at least."""
    has_expansion: bool
    """It can be written in terms of other operators, which happens where no provider has a kernel."""


@dataclass(frozen=True, kw_only=True)
class NodePlacement:
    """Where one node of the simplified graph runs."""

    node: str
    op_type: str
    provider: str
    declined: dict[str, str]
    """The providers that were asked first, and why each declined."""


@dataclass(frozen=True, kw_only=True)
class FallbackEvent:
    """A provider that was selected and then lost."""

    provider: str
    error: str


@dataclass(frozen=True, kw_only=True)
class ProviderEntry:
    """A provider in a `ProviderRegistry`."""

    name: str
    device: str
    """The device that it really runs on, such as "cuda:0"."""
    plugin: Custom | None
    """What `load_plugin` was given, with ONNX Runtime's name for the provider filled in."""


@dataclass(frozen=True, kw_only=True)
class ProviderStatus:
    """Whether a provider can start on this machine."""

    name: str
    device: str
    """The device that it runs on, or would."""
    available: bool
    reason: str
    """What it lacks, and how to get that. Empty if it is available."""
    hardware: str = field(default="", compare=False)
    """What it computes with, such as the name of a WebGPU adapter. Empty if it does not say."""


@dataclass(frozen=True, kw_only=True)
class CostEstimate:
    """What `ByCost` placed a session's nodes by. It is true if it did."""

    in_use: bool
    reason: str
    """Why not."""
    seconds: float
    """Of a run as it was placed."""
    cpu_seconds: float | None
    """Of a run on the CPU alone, if that accepts every node."""
    rates: dict[str, Rates]
    """By provider, whether given or measured."""
    open_dimensions: list[str]
    """The open dimensions of the inputs that counted as 1."""

    def __bool__(self) -> bool:
        return self.in_use


@dataclass(frozen=True, kw_only=True)
class CudaGraphStatus:
    """Whether a session replays its runs from a CUDA graph. It is true if it does."""

    in_use: bool
    reason: str
    """Why not."""

    def __bool__(self) -> bool:
        return self.in_use


@dataclass(frozen=True, kw_only=True)
class PackedWeightsStatus:
    """Whether a session maps the weights that `compile` packed. It is true if it does."""

    in_use: bool
    reason: str
    """Why not."""

    def __bool__(self) -> bool:
        return self.in_use


@dataclass(frozen=True, kw_only=True)
class StepInput:
    """A value that a step reads."""

    name: str
    type: str
    step: int | None
    """The index of the step that computes it; None for an input of the model or of a branch."""


@dataclass(frozen=True, kw_only=True)
class StepInfo:
    """One step of the program that a session runs, after fusion."""

    name: str
    op_type: str
    kernel: str
    """The implementation that was chosen. A step that only gives its input another shape is "view"."""
    provider: str
    device: str
    """Such as "cpu:0"."""
    nodes: list[str]
    """The model's nodes whose work this step does. Empty for a step that Ferrule added."""
    outputs: list[str]
    """The types of its outputs, as far as they are known before a run."""
    shape_only: bool
    """The step only computes from shapes, so it runs when they change and not in every run."""
    parent: int | None
    """For a step inside a branch, the index of the step that owns the branch."""
    inputs: list[StepInput] = field(default_factory=list)
    """What it reads, apart from constants."""
    graph_outputs: list[str] = field(default_factory=list)
    """The outputs of the model, or of its branch, that it computes."""


@dataclass(frozen=True, kw_only=True)
class StepEvent:
    """One execution of one step."""

    step: int
    """An index into `Session.steps`."""
    seconds: float
    flops: float
    """Twice the multiply-adds in the definition of its matrix products and convolutions."""
    bytes: int = 0
    """What a transfer between devices copied."""
    thread: int = 0
    """Under `parallel_execution`, which of the run's threads did the step; 0 is the caller's."""


@dataclass(frozen=True, kw_only=True)
class CompileReport:
    """The result of `compile`."""

    provider: str
    format: Literal["optimized_onnx", "ep_context"]
    external_data: Path | None
    """The file beside the destination that holds the weights, if they do not fit in one ONNX file."""
    packed_weights: Path | None = None
    """The file beside the destination that holds the packed weights, if they were asked for."""
