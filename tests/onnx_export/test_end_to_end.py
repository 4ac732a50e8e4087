import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import soxr
import torch

from ssed import Detector
from ssed.cli import main
from ssed.demo.soundscape import SAMPLE_RATE, make_soundscape
from ssed.errors import ConfigError, InputError
from ssed.inference.detector_file import FLOAT_GRAPH, INT8_GRAPH, DetectorFile, write_detector
from ssed.inference.onnx_backend import open_session
from ssed.onnx_export import export
from ssed.onnx_export.network import export_graph
from ssed.onnx_export.quantization.quantizer import add_float_rescoring
from tests.windowed_detector import LinearClassifier

STANDALONE_SCRIPT = """
import json, sys
from dataclasses import replace
import numpy as np, onnxruntime

session = onnxruntime.InferenceSession("detector.onnx")
np.savez("scores.npz", **{name: session.run(None, {"audio": clip})[0] for name, clip in np.load("audio.npz").items()})
print(json.dumps({key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}))
assert not {"ssed", "torch", "scipy", "onnx"} & set(sys.modules)
"""


def run_standalone(directory, clips):
    np.savez(directory / "audio.npz", *clips)
    process = subprocess.run(
        [sys.executable, "-I", "-c", STANDALONE_SCRIPT],
        cwd=directory,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")
    return list(np.load(directory / "scores.npz").values()), json.loads(process.stdout)


def make_clips(rate):
    """Return clips of several lengths. The last spans several chunks and contains digital silence."""
    audio = soxr.resample(make_soundscape(60, seed=7)[0], SAMPLE_RATE, rate).astype(np.float32)
    audio[20 * rate : 23 * rate] = 0
    return [audio[:length] for length in (0, 1, 777, rate, 3 * rate + 1, None)]


@pytest.fixture(scope="module")
def float_file(detector_file, tmp_path_factory):
    file, path = DetectorFile(detector_file), tmp_path_factory.mktemp("float") / "float.ssed"
    description = replace(file.description, smoothing=2)
    write_detector(path, {FLOAT_GRAPH: file[FLOAT_GRAPH]}, file.training, description, file.decoder_config)
    return path


@pytest.mark.parametrize(
    ("model", "rate", "tolerance"),
    [
        ("float_file", None, 1e-4),
        ("float_file", 48_000, 1e-4),
        ("windowed_file", None, 1e-3),
        ("windowed_file", 44_100, 1e-2),
    ],
)
def test_onnxruntime_alone_gives_the_detectors_scores(request, tmp_path, model, rate, tolerance):
    detector = Detector.load(request.getfixturevalue(model), device="cpu")
    onnx.checker.check_model(export(detector.path, tmp_path / "detector.onnx", rate), full_check=True)
    rate = rate or detector.grid.sample_rate
    outputs, metadata = run_standalone(tmp_path, clips := make_clips(rate))
    assert metadata["sample_rate"] == rate and outputs[-1].max() > 0.5
    for clip, scores in zip(clips, outputs, strict=True):
        np.testing.assert_allclose(scores, detector.scores(clip, rate).values, atol=tolerance, strict=True)
    content = (tmp_path / "detector.onnx").read_bytes()
    assert b"site-packages" not in content and b"spectrogram.py" not in content


def test_the_command_exports_the_int8_graph_with_its_classes_and_thresholds(detector_file, tmp_path):
    detector = Detector.load(detector_file, device="cpu")
    assert INT8_GRAPH in DetectorFile(detector_file)
    assert main(["export", str(detector_file.parent), "--out", str(tmp_path / "detector.onnx")]) == 0
    audio = make_clips(detector.grid.sample_rate)[-1]
    (scores,), metadata = run_standalone(tmp_path, [audio])
    # In int8, a rounding error occasionally moves a value to the next level.
    assert np.quantile(abs(scores - detector.scores(audio, metadata["sample_rate"]).values), 0.99) < 1e-3
    assert dict(zip(metadata["classes"], metadata["thresholds"], strict=True)) == detector.decoder_config.thresholds
    assert metadata["format_version"] == 1
    assert metadata["classes"] == detector.classes and metadata["hop_seconds"] == detector.grid.hop_seconds


def test_only_a_previous_export_is_overwritten(detector_file, tmp_path):
    first = export(detector_file, tmp_path / "a.onnx").read_bytes()
    assert export(detector_file, tmp_path / "a.onnx", 48_000).read_bytes() != first
    (tmp_path / "other.onnx").write_bytes(DetectorFile(detector_file)[FLOAT_GRAPH])
    for other_path in tmp_path / "other.onnx", detector_file, tmp_path:
        with pytest.raises(InputError, match="is not an unedited output"):
            export(detector_file, other_path)


@pytest.mark.parametrize(("rate", "message"), [(0, "the limits are"), (44_101, "a simpler ratio")])
def test_an_unsupported_sample_rate_raises(windowed_file, tmp_path, rate, message):
    with pytest.raises(ConfigError, match=message):
        export(windowed_file, tmp_path / "a.onnx", rate)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("capabilities", "uses_int8"),
    [
        ({"architecture": "x86_64", "avx512_vnni": False, "avx_vnni": False}, False),
        ({"architecture": "x86_64", "avx512_vnni": False, "avx_vnni": True}, True),
        ({"architecture": "x86_64", "avx512_vnni": True, "avx_vnni": False}, True),
        ({"architecture": "arm64"}, True),
    ],
)
def test_a_windowed_detector_and_its_export_use_int8_unless_vnni_is_missing(
    windowed_file, tmp_path, monkeypatch, capabilities, uses_int8
):
    file, constant_network = DetectorFile(windowed_file), LinearClassifier()
    constant_network.weights.zero_()  # constant scores identify the graph that ran
    graphs = {FLOAT_GRAPH: file[FLOAT_GRAPH], INT8_GRAPH: export_graph(constant_network, torch.zeros(1, 3, 64, 32))}
    write_detector(tmp_path / "both.ssed", graphs, file.training, file.description, file.decoder_config)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    noise = np.random.default_rng(0).normal(size=16_000).astype(np.float32)
    scores = Detector.load(tmp_path / "both.ssed", device="cpu").scores(noise, 16_000).values
    assert np.allclose(scores, 0.5) == uses_int8
    exported = open_session(export(tmp_path / "both.ssed", tmp_path / "both.onnx").read_bytes())
    np.testing.assert_allclose(exported.run(None, {"audio": noise})[0], scores, atol=1e-3)


def test_a_rescoring_graph_is_exported_with_its_float_branch(windowed_file, tmp_path, monkeypatch):
    file, constant_network = DetectorFile(windowed_file), LinearClassifier()
    constant_network.weights.zero_()  # scores 0.5, so every window is rescored
    constant_graph = export_graph(constant_network, torch.zeros(1, 3, 64, 32))
    graphs = {FLOAT_GRAPH: constant_graph, INT8_GRAPH: add_float_rescoring(constant_graph, file[FLOAT_GRAPH], [0.5])}
    write_detector(tmp_path / "rescoring.ssed", graphs, file.training, file.description, file.decoder_config)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "arm64"})
    noise = np.random.default_rng(0).normal(size=16_000).astype(np.float32)
    session = open_session(export(tmp_path / "rescoring.ssed", tmp_path / "rescoring.onnx").read_bytes())
    expected = Detector.load(windowed_file, device="cpu").scores(noise, 16_000).values
    np.testing.assert_allclose(session.run(None, {"audio": noise})[0], expected, atol=1e-3)
