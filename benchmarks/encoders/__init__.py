"""Encoders beside their makers' code and ONNX Runtime. See docs/encoders.md."""
