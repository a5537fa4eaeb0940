import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import Unpack

from ferrule._custom import CustomOperator
from ferrule._reports import (
    CompileReport,
    CostEstimate,
    CudaGraphStatus,
    FallbackEvent,
    ModelInfo,
    ModelSummary,
    NodePlacement,
    OperatorInfo,
    PackedWeightsStatus,
    ProviderEntry,
    ProviderStatus,
    StepEvent,
    StepInfo,
)
from ferrule._selection import Auto, ByCost, ByPriority, BySize, CpuOnly, Custom, Manual, Rates, Require

__version__: str

_Path: TypeAlias = str | os.PathLike[str]
_Policy: TypeAlias = ByPriority | CpuOnly | BySize | ByCost | Manual

@type_check_only
class _CpuOptions(TypedDict, total=False):
    max_isa: str
    precision: str

@type_check_only
class _CudaOptions(TypedDict, total=False):
    device_id: int
    tf32: bool
    cuda_graph: bool

@type_check_only
class _TensorRtOptions(TypedDict, total=False):
    device_id: int
    fp16: bool
    tf32: bool
    cuda_graph: bool
    workspace_bytes: int
    builder_optimization_level: int
    auxiliary_streams: int
    sparsity: bool
    min_shapes: str | None
    opt_shapes: str | None
    max_shapes: str | None

@type_check_only
class _WebGpuOptions(TypedDict, total=False):
    device_id: int
    allow_software: bool

@type_check_only
class _CompileOptions(TypedDict, total=False):
    intra_threads: int
    inter_threads: int
    parallel_execution: bool
    dimension_overrides: Mapping[str, int] | None
    external_data_folders: Sequence[_Path] | None
    custom_operators: Sequence[CustomOperator] | None
    cpu: _CpuOptions | None
    cuda: _CudaOptions | None
    tensorrt: _TensorRtOptions | None
    webgpu: _WebGpuOptions | None
    provider_options: Mapping[str, Mapping[str, str]] | None
    registry: ProviderRegistry | None

@type_check_only
class _Options(_CompileOptions, total=False):
    providers: Require | Auto | None
    placement: _Policy | None
    memory_limit: int | None
    optimize: bool
    profiling: _Path | None

@final
class ProviderRegistry:
    def __init__(self) -> None: ...
    def load_plugin(self, path: _Path, config: Custom) -> int: ...
    def get(self, provider_id: int) -> ProviderEntry: ...
    def find(self, name: str) -> int | None: ...
    def priority(self) -> list[int]: ...
    def set_priority(self, order: Sequence[int]) -> None: ...
    def __len__(self) -> int: ...
    def __copy__(self) -> ProviderRegistry: ...

@final
class Cancellation:
    def __init__(self) -> None: ...
    def cancel(self) -> None: ...
    @property
    def is_cancelled(self) -> bool: ...

@final
class DeviceArray:
    @staticmethod
    def empty(shape: Sequence[int], dtype: DTypeLike, device: str) -> DeviceArray: ...
    @staticmethod
    def view(address: int, shape: Sequence[int], dtype: DTypeLike, device: str) -> DeviceArray: ...
    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    def __dlpack__(self, **keywords: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Session:
    def __init__(
        self, model: _Path | bytes | bytearray | memoryview, **options: Unpack[_Options]
    ) -> None: ...
    def run(
        self,
        inputs: Mapping[str, object],
        outputs: Sequence[str] | None = None,
        *,
        cancellation: Cancellation | None = None,
        timeout: float | None = None,
        on_step: Callable[[StepEvent], object] | None = None,
        output_device: str | None = None,
    ) -> dict[str, Any]: ...
    def run_async(
        self,
        inputs: Mapping[str, object],
        outputs: Sequence[str] | None = None,
        *,
        cancellation: Cancellation | None = None,
        timeout: float | None = None,
        on_step: Callable[[StepEvent], object] | None = None,
        output_device: str | None = None,
    ) -> Future[dict[str, Any]]: ...
    def run_into(
        self,
        inputs: Mapping[str, object],
        outputs: Mapping[str, object],
        *,
        cancellation: Cancellation | None = None,
        timeout: float | None = None,
        on_step: Callable[[StepEvent], object] | None = None,
    ) -> None: ...
    def prepare(self) -> PreparedRun: ...
    def trim(self) -> None: ...
    @property
    def packed_weights(self) -> PackedWeightsStatus: ...
    def end_profiling(self) -> Path: ...
    @property
    def info(self) -> ModelInfo: ...
    @property
    def provider(self) -> str: ...
    @property
    def intra_threads(self) -> int: ...
    @property
    def placement(self) -> list[NodePlacement]: ...
    @property
    def steps(self) -> list[StepInfo]: ...
    @property
    def fallback_events(self) -> list[FallbackEvent]: ...
    @property
    def cuda_graph(self) -> CudaGraphStatus: ...
    @property
    def cost_estimate(self) -> CostEstimate: ...
    @property
    def hardware(self) -> dict[str, str]: ...

@final
class PreparedRun:
    @property
    def inputs(self) -> Mapping[str, NDArray[Any]]: ...
    @property
    def outputs(self) -> Mapping[str, NDArray[Any]]: ...
    def run(
        self,
        *,
        cancellation: Cancellation | None = None,
        timeout: float | None = None,
        on_step: Callable[[StepEvent], object] | None = None,
    ) -> None: ...

def compile(  # noqa: A001
    source: _Path,
    destination: _Path,
    target: str | Custom,
    *,
    inputs: Mapping[str, object] | None = None,
    pack_weights: bool = False,
    **options: Unpack[_CompileOptions],
) -> CompileReport: ...
def copy_into(source: object, destination: object) -> None: ...
def inspect(path: _Path, **options: Unpack[_Options]) -> ModelSummary: ...
def operators() -> list[OperatorInfo]: ...
def providers(**options: Unpack[_Options]) -> list[ProviderStatus]: ...
def measure_rates(provider: str | Custom, **options: Unpack[_CompileOptions]) -> Rates: ...
def is_gpu_capable(op_type: str) -> bool: ...
def decide_placement(op_type: str, output_bytes: int | None, policy: _Policy) -> str: ...

# The rest serves ferrule.ort.

ORT_VERSION: str
_Requests: TypeAlias = list[tuple[str, dict[str, str]]]

@final
class OrtSettings:
    intra_op_threads: int
    inter_op_threads: int
    parallel_execution: bool
    optimize: bool
    dimension_overrides: dict[str, int]
    profile_prefix: str | None
    optimized_model_path: _Path
    config: dict[str, str]
    def __init__(self) -> None: ...

def ort_open(model: object, settings: OrtSettings, providers: _Requests, /) -> Session: ...
def ort_providers_in_use(session: Session, providers: _Requests, /) -> _Requests: ...
def ort_all_providers() -> list[str]: ...
def ort_available_providers() -> list[str]: ...
def ort_register_provider_library(name: str, path: _Path, /) -> None: ...
def ort_check_run_config_entry(key: str, value: str, /) -> None: ...
