"""Files that released versions wrote. They must never be regenerated: add one for decision new format version."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ssed import Detector, train
from ssed.inference.detector_file import DetectorFile, write_detector
from ssed.inference.torch_backend import load_torch_backend
from ssed.labels import read_labels
from ssed.labels.reviews import ReviewLog
from ssed.postprocessing.decoder import decode_events

FIXTURES = Path(__file__).parent


@pytest.mark.parametrize("in_torch", [False, True])
def test_a_detector_of_format_1_gives_the_same_events(in_torch):
    detector = Detector.load(FIXTURES / "format-1.ssed", device="cpu")
    if in_torch:  # GPUs and fine-tuning use the weights, not the graph
        detector.scorer.backend = load_torch_backend(detector.config, DetectorFile(detector.path), "cpu")
    events = detector.detect(FIXTURES / "synthetic.flac")
    expected = [entry.event for entry in read_labels(FIXTURES / "format-1.txt")]
    assert [event.label for event in events] == [event.label for event in expected] != []
    np.testing.assert_allclose(
        [e[:2] for e in events], [e[:2] for e in expected], atol=detector.grid.hop_seconds + 1e-6
    )


@pytest.mark.parametrize("in_torch", [False, True])
def test_format_2_detector_gives_the_stored_scores(in_torch):
    detector = Detector.load(FIXTURES / "format-2.ssed", device="cpu")
    if in_torch:
        detector.scorer.backend = load_torch_backend(detector.config, DetectorFile(detector.path), "cpu")
    scores = detector.scores(FIXTURES / "synthetic.flac").values
    np.testing.assert_allclose(scores, np.load(FIXTURES / "format-2-scores.npy"), atol=1e-4)
    assert (detector.classes, detector.description.output_format) == (["a", "b"], "raven")
    assert (detector.history, detector.training_fingerprints) == ([{"epoch": 1, "train_loss": 0.5}], {"0" * 32})


@pytest.mark.parametrize(
    ("name", "expected"),
    [("format-1.ssed", "7ccea28f5080482888b8da90bf9b3fc8"), ("format-2.ssed", "79a973444f9d9be801028c2a738e7607")],
)
def test_fingerprints_are_unchanged(name, expected):
    assert DetectorFile(FIXTURES / name).fingerprint == expected


def test_unknown_training_settings_do_not_affect_detection(tmp_path):
    file, path = DetectorFile(FIXTURES / "format-1.ssed"), tmp_path / "a.ssed"
    training = replace(file.training, settings=file.training.settings | {"MODEL.FUTURE": 1, "TRAINER.OPTIMIZER": "new"})
    write_detector(path, {name: file[name] for name in file.digests}, training, file.description, file.decoder_config)
    expected = Detector.load(file.path, device="cpu").detect(FIXTURES / "synthetic.flac")
    assert Detector.load(path, device="cpu").detect(FIXTURES / "synthetic.flac") == expected != []


def test_a_lower_threshold_keeps_every_event_of_a_stored_default_detector():
    detector = Detector.load(FIXTURES / "format-1.ssed", device="cpu")
    scores = detector.scores(FIXTURES / "synthetic.flac")
    high, low = (set(decode_events(scores, detector.get_decoder_config(threshold))) for threshold in (None, 0.02))
    assert high < low


def test_a_detector_of_format_1_can_be_fine_tuned(soundscapes, tmp_path):
    initial = Detector.load(FIXTURES / "format-1.ssed")
    overrides = {"TRAINER.EPOCHS": 1, "TRAINER.STEPS_PER_EPOCH": 2, "TRAINER.LR": 1e-6, "INFERENCE.INT8": False}
    tuned = Detector.load(
        train(data=soundscapes, out=tmp_path, overrides=overrides | {"MODEL.INIT": str(initial.path)})
    )
    before, after = (detector.scores(FIXTURES / "synthetic.flac").values.ravel() for detector in (initial, tuned))
    assert np.corrcoef(before, after)[0, 1] > 0.95


def test_reviews_of_format_1_hold_the_same_decisions():
    reviews = ReviewLog(FIXTURES / "reviews-1.jsonl")
    ((fingerprint, recording),) = reviews.recordings.items()
    decisions = reviews.get_state(fingerprint).decisions
    assert recording == Path("moved/night.wav")
    assert [
        (decision.status, decision.reviewed_event[:3], decision.detected_event and decision.detected_event[:4])
        for decision in decisions
    ] == [
        ("accepted", (1.25, 2, "wren"), (1, 2, "owl", 0.9)),
        ("unsure", (3, 3.5, "owl"), (3, 3.5, "owl", 0.4)),
        ("accepted", (5, 6, "kjøttmeis"), None),
    ]
    assert list(reviews.get_state(fingerprint).samples["a sample"].values()) == decisions[:1]
