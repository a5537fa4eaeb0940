"""The part of ONNX Runtime's transformer tools that is needed to run a model."""
