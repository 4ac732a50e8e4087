"""ONNX export of networks and of complete detectors, and int8 quantization."""

from ssed.onnx_export.end_to_end import export

__all__ = ["export"]
