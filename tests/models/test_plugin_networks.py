import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ssed
from ssed.config import KEYS, load_config
from ssed.errors import ConfigError
from ssed.inference.detector_file import FLOAT_GRAPH, DetectorFile
from ssed.inference.onnx_backend import OnnxBackend
from ssed.models.build import FRAME_NETWORKS, build_network

PAGE = Path(__file__).parents[2] / "docs/extending.md"


@pytest.fixture(autouse=True)
def _install_documented_plugin(tmp_path, monkeypatch):
    for name, text in re.findall(r"`(tcn\.\w+)`[^\n]*:\n\n```\w+\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    original_keys = set(KEYS)
    yield
    FRAME_NETWORKS.clear()
    for name in KEYS.keys() - original_keys:
        del KEYS[name]


def test_documented_network_trains_with_its_key_and_runs_without_the_plugin(soundscapes):
    overrides = {"TRAINER": {"EPOCHS": 1, "STEPS_PER_EPOCH": 150, "BATCH_SIZE": 8, "REFIT": False}}
    path = ssed.train("tcn.yaml", data=soundscapes, overrides=overrides)
    detector, recording = ssed.Detector.load(path, device="cpu"), soundscapes / "synthetic-0.wav"
    assert build_network(detector.config, pretrained=False).backbone.layers[1].out_channels == 48
    assert ssed.evaluate(detector, soundscapes).summary_metrics["Segment mAP"].value > 0.6

    detector.scorer.backend = OnnxBackend(DetectorFile(path)[FLOAT_GRAPH])
    expected = detector.scores(recording).values
    detector.scorer.frames_per_chunk = 64
    np.testing.assert_allclose(detector.scores(recording).values, expected, atol=1e-5)

    with pytest.raises(ConfigError, match=r"CUSTOM\.TCN_CHANNELS is 64, but 48"):
        changes = {"MODEL.INIT": str(path), "CUSTOM.TCN_CHANNELS": 64}
        ssed.train("tcn.yaml", data=soundscapes, out="tuned", overrides=changes)

    Path("tcn.py").write_text("raise SystemExit('the plugin was imported')")
    subprocess.run([sys.executable, "-m", "ssed", "infer", "tcn.yaml", recording], check=True)
    assert Path("predictions/synthetic-0.txt").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["CUSTOM.TCN_CHANELS", "8"], "declares the setting CUSTOM.TCN_CHANELS; the nearest is CUSTOM.TCN_CHANNELS"),
        (["CUSTOM.TCN_CHANNELS", "many"], "CUSTOM.TCN_CHANNELS must be an integer"),
        (["MODEL.NETWORK", "rnn"], "MODEL.NETWORK names 'rnn', which no module in PLUGINS registered"),
    ],
)
def test_invalid_plugin_settings_are_rejected_before_training(soundscapes, overrides, message):
    with pytest.raises(ConfigError, match=message):
        ssed.train("tcn.yaml", data=soundscapes, overrides=overrides)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("context_frames", "padding", "message"),
    [(None, 4, "must have an integer context_frames"), (3, 4, "raise its context_frames"), (4, 0, "logits of shape")],
)
def test_network_that_violates_the_interface_is_rejected(context_frames, padding, message):
    class Transposed(torch.nn.Sequential):
        def forward(self, power):
            return super().forward(power.mT).mT

    Transposed.context_frames = context_frames
    FRAME_NETWORKS["faulty"] = lambda bands, class_count: Transposed(
        torch.nn.Conv1d(bands, class_count, 9, padding=padding)
    )
    config = load_config(None, {"MODEL": {"NAME": "single-pass", "NETWORK": "faulty", "CLASSES": ["a"]}})
    with pytest.raises(ConfigError, match=message):
        build_network(config, pretrained=False)


def test_network_that_cannot_be_exported_is_rejected_before_training(soundscapes):
    class Branching(torch.nn.Linear):
        context_frames = 0

        def forward(self, power):
            return super().forward(power if power.min() >= 0 else -power)

    FRAME_NETWORKS["branching"] = Branching
    with pytest.raises(ConfigError, match=r"MODEL\.NETWORK branching cannot be exported"):
        ssed.train(data=soundscapes, overrides={"MODEL.NETWORK": "branching"})
    assert not Path("outputs").exists()
