"""Models as ONNX graphs, which run without Python."""

from timedlearn.io._onnx.export import save_onnx

__all__ = ["save_onnx"]
