"""Where programs find ONNX Runtime's exceptions."""

from ferrule.ort.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
