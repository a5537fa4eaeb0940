"""Element types by their three names: NumPy's, ONNX Runtime's, and the number in an ONNX file."""

import importlib
from typing import Any

import numpy as np

from ferrule._reports import ValueType

# From the number 1 on.
_NUMPY_NAMES = (
    "float32",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
    "object",
    "bool",
    "float16",
    "float64",
    "uint32",
    "uint64",
    "complex64",
    "complex128",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "uint4",
    "int4",
    "float4_e2m1fn",
    "float8_e8m0fnu",
    "uint2",
    "int2",
    "float6_e2m3fn",
    "float6_e3m2fn",
)
_RENAMED = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
}
_ORT_NAMES = tuple(_RENAMED.get(name, name.replace("_", "")) for name in _NUMPY_NAMES)


def dtype_named(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        importlib.import_module("ml_dtypes")  # It registers its names with NumPy.
    return np.dtype(name)


def to_dtype(element_type: Any) -> np.dtype[Any]:
    """From a number of the standard, or from whatever `numpy.dtype` takes."""
    if not isinstance(element_type, int):
        dtype: np.dtype[Any] = np.dtype(element_type)
        return dtype
    if not 1 <= element_type <= len(_NUMPY_NAMES):
        raise RuntimeError(f"ONNX has no element type with the number {element_type}")
    return dtype_named(_NUMPY_NAMES[element_type - 1])


def number_of(dtype: np.dtype[Any]) -> int:
    name = "object" if dtype.kind in "SUT" else dtype.name
    if name not in _NUMPY_NAMES:
        raise RuntimeError(f"ONNX has no element type for {dtype}")
    return _NUMPY_NAMES.index(name) + 1


def number_of_string(text: str) -> int:
    """From a string such as "tensor(float)"."""
    name = text.removeprefix("tensor(").removesuffix(")")
    if text != f"tensor({name})" or name not in _ORT_NAMES:
        raise ValueError(f"{text!r} is not the type of a tensor")
    return _ORT_NAMES.index(name) + 1


def name_of(dtype: np.dtype[Any] | None) -> str:
    return "undefined" if dtype is None else _ORT_NAMES[number_of(dtype) - 1]


def type_string(declared: ValueType | None) -> str:
    """Such as "seq(map(string,tensor(float)))"."""
    if declared is None:
        return "undefined"
    if declared.kind == "tensor":
        return f"tensor({name_of(declared.dtype)})"
    if declared.kind == "map":
        return f"map({name_of(declared.dtype)},{type_string(declared.item)})"
    return f"{'seq' if declared.kind == 'sequence' else 'optional'}({type_string(declared.item)})"
