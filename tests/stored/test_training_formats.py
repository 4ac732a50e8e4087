"""Detectors, an unfinished run and a sweep written by 0.3.0 from generated audio. Never regenerate the archive."""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import ssed
from ssed.config import load_config, read_settings
from ssed.data.build import build_split
from ssed.inference.detector_file import DetectorFile
from ssed.inference.torch_backend import load_torch_backend


@pytest.fixture(autouse=True)
def _extract_archive(tmp_path, monkeypatch):
    """Paths in the archive are relative to its root."""
    with tarfile.open(Path(__file__).with_name("training-0.3.0.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("name", ["windowed", "lines", "ast"])
def test_detector_gives_the_stored_scores_from_its_graph_and_from_its_weights(name):
    detector, expected = (
        ssed.Detector.load(f"detectors/{name}.ssed", device="cpu"),
        np.load(f"detectors/{name}-scores.npy"),
    )
    torch_backend = load_torch_backend(detector.config, DetectorFile(detector.path), "cpu")
    for backend in (detector.scorer.backend, torch_backend):
        detector.scorer.backend = backend
        is_close = abs(detector.scores("data/test/d.flac").values - expected) < 1e-4
        assert is_close.mean() >= (0.98 if name == "lines" else 1)  # NMS may break a near tie either way


def test_data_fingerprints_are_unchanged():
    split = build_split(load_config("unfinished-run/config.yaml"))
    assert split.fingerprint == json.loads(Path("unfinished-run/split.json").read_bytes())["fingerprint"]
    assert split.held_out_fingerprint == json.loads(Path("sweep/seed-0/figures.json").read_bytes())["held_out"]


def test_unfinished_run_resumes_after_its_first_epoch():
    [first_epoch] = read_rows("unfinished-run/metrics.csv")
    path = ssed.train(data="data", out="unfinished-run", overrides=read_settings("base.yaml") | {"TRAINER.EPOCHS": 2})
    assert "Resuming" in Path("unfinished-run/train.log").read_text(encoding="utf-8")
    history = ssed.Detector.load(path).history
    assert [row["epoch"] for row in history] == [1, 2]
    assert history[0]["train_loss"] == pytest.approx(float(first_epoch["train_loss"]))


def test_finished_sweep_keeps_its_runs_and_metrics():
    expected, detectors = (
        read_rows("sweep/runs.csv"),
        {path: path.read_bytes() for path in Path("sweep").glob("*/*.ssed")},
    )
    ssed.sweep("grid.yaml", data="data", out="sweep", jobs=1)
    assert read_rows("sweep/runs.csv") == expected
    assert {path: path.read_bytes() for path in Path("sweep").rglob("*.ssed")} == detectors
