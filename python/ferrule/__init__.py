"""Ferrule runs ONNX models.

session = ferrule.Session("model.onnx")
outputs = session.run({"image": pixels})
"""

from ferrule._custom import CustomOperator
from ferrule._error import Error
from ferrule._native import Cancellation, DeviceArray, PreparedRun, Session, __version__, inspect, operators
from ferrule._reports import (
    CudaGraphStatus,
    FallbackEvent,
    ModelInfo,
    ModelSummary,
    NodePlacement,
    OperatorInfo,
    StepEvent,
    StepInfo,
    ValueInfo,
    ValueType,
)
from ferrule._selection import Auto, ByPriority, BySize, CpuOnly, Custom, Manual, Require

__all__ = [
    "Auto",
    "ByPriority",
    "BySize",
    "Cancellation",
    "CpuOnly",
    "CudaGraphStatus",
    "Custom",
    "CustomOperator",
    "DeviceArray",
    "Error",
    "FallbackEvent",
    "Manual",
    "ModelInfo",
    "ModelSummary",
    "NodePlacement",
    "OperatorInfo",
    "PreparedRun",
    "Require",
    "Session",
    "StepEvent",
    "StepInfo",
    "ValueInfo",
    "ValueType",
    "__version__",
    "inspect",
    "operators",
]
