"""Compares Ferrule with ONNX Runtime and OpenVINO. Run it with `python -m bench`."""
