from pathlib import Path

import numpy as np
import onnx
import pytest

from ssed.audio import AudioInfo
from ssed.data.corpus import AnnotatedRecording
from ssed.inference.detector_file import INT8_GRAPH, DetectorFile
from ssed.onnx_export.quantization.parity import check_quantization_parity
from ssed.structures.events import AnnotatedInterval
from ssed.structures.scores import FrameGrid, Scores

RECORDING = AnnotatedRecording(AudioInfo(Path("a.wav"), 100, 1, 4000), (), (AnnotatedInterval(0, 40),))


@pytest.mark.parametrize(
    ("error", "expected"),
    [(0.0, None), (0.02, None), (0.2, "scores of b differ"), (-0.02, "events of b agree"), (np.nan, "scores of b")],
)
def test_one_deviating_class_fails_the_parity_check(error, expected):
    float_values = np.tile((np.arange(4000) // 20 % 2 * 0.51)[:, None], 2).astype(np.float32)
    int8_values = float_values + (float_values > 0) * np.float32([0, error])
    scored_recordings = (
        [(RECORDING, Scores(values, FrameGrid(100, 1, 1), 0, 40))] for values in (float_values, int8_values)
    )
    message = check_quantization_parity(*scored_recordings, ["a", "b"], 0.5)
    assert message is None if expected is None else message.startswith(expected)


def test_int8_cannot_saturate_without_vnni(detector_file):
    graph = onnx.load_from_string(DetectorFile(detector_file)[INT8_GRAPH]).graph
    kernels = [onnx.numpy_helper.to_array(t) for t in graph.initializer if t.data_type == t.INT8 and len(t.dims) == 4]
    assert kernels
    assert 2 * 255 * max(abs(kernel.astype(int)).max() for kernel in kernels) <= 2**15 - 1
