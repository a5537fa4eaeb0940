"""Conversions between ONNX Runtime's type strings and the types of NumPy and PyTorch."""

import importlib
from typing import Any

import numpy as np

from ferrule.ort import _types
from ferrule.ort._session import InferenceSession
from ferrule.ort._signature import NodeArg


def _type_of(name: str, values: list[NodeArg], role: str) -> str:
    for value in values:
        if value.name == name:
            return value.type
    raise ValueError(f"the model has no {role} named {name!r}")


def _all_types(session: InferenceSession) -> dict[str, str]:
    return {value.name: value.type for value in (*session.get_inputs(), *session.get_outputs())}


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(name, ort_session.get_inputs(), "input")

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(name, ort_session.get_outputs(), "output")

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return _types.number_of_string(ort_type)

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type[Any]:
        dtype = _types.to_dtype(_types.number_of_string(ort_type))
        return bool if dtype == np.bool_ else dtype.type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        name = np.dtype(numpy_type).name
        if not hasattr(torch := importlib.import_module("torch"), name):
            raise ValueError(f"PyTorch has no type {name}")
        return getattr(torch, name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> type[Any]:
        name = str(torch_type).removeprefix("torch.")
        return bool if name == "bool" else _types.dtype_named(name).type

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return {
            name: TypeHelper.ort_type_to_onnx_type(text) for name, text in _all_types(ort_session).items()
        }

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, type[Any]]:
        return {
            name: TypeHelper.ort_type_to_numpy_type(text) for name, text in _all_types(ort_session).items()
        }

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {
            name: TypeHelper.ort_type_to_torch_type(text) for name, text in _all_types(ort_session).items()
        }
