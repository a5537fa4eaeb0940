"""Ferrule runs ONNX models.

session = ferrule.Session("model.onnx")
outputs = session.run({"image": pixels})
"""

# The extension uses these two. A first import in some thread could leave its lock held in a forked child.
from ferrule import _async, _pickling  # noqa: F401
from ferrule._custom import CustomOperator
from ferrule._error import Error
from ferrule._generate import generate
from ferrule._key_value_cache import KeyValueCache
from ferrule._native import (
    Cancellation,
    DeviceArray,
    PreparedRun,
    ProviderRegistry,
    Session,
    __version__,
    compile,  # noqa: A004
    copy_into,
    decide_placement,
    inspect,
    is_gpu_capable,
    measure_rates,
    operators,
    providers,
)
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
    StepInput,
    ValueInfo,
    ValueType,
)
from ferrule._selection import Auto, ByCost, ByPriority, BySize, CpuOnly, Custom, Manual, Rates, Require

__all__ = [
    "Auto",
    "ByCost",
    "ByPriority",
    "BySize",
    "Cancellation",
    "CompileReport",
    "CostEstimate",
    "CpuOnly",
    "CudaGraphStatus",
    "Custom",
    "CustomOperator",
    "DeviceArray",
    "Error",
    "FallbackEvent",
    "KeyValueCache",
    "Manual",
    "ModelInfo",
    "ModelSummary",
    "NodePlacement",
    "OperatorInfo",
    "PackedWeightsStatus",
    "PreparedRun",
    "ProviderEntry",
    "ProviderRegistry",
    "ProviderStatus",
    "Rates",
    "Require",
    "Session",
    "StepEvent",
    "StepInfo",
    "StepInput",
    "ValueInfo",
    "ValueType",
    "__version__",
    "compile",
    "copy_into",
    "decide_placement",
    "generate",
    "inspect",
    "is_gpu_capable",
    "measure_rates",
    "operators",
    "providers",
]
