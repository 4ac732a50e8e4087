"""Running a network on the CPU, in ONNX Runtime. Import `onnxruntime` from here, so that its telemetry is off."""

import os
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import

import onnxruntime

onnxruntime.disable_telemetry_events()  # for a program that imported it first


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """A run uses one thread, and runs may be concurrent."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it caches a plan per input length, without limit
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxBackend:
    device = "cpu"

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)

    def run(self, inputs: Any) -> np.ndarray:
        return np.asarray(self._session.run(None, {"inputs": np.ascontiguousarray(inputs)})[0])
