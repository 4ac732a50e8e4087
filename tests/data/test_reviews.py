"""Reviews as training data."""

import shutil

import numpy as np
import pytest
import soundfile

from ssed.audio import compute_fingerprint
from ssed.data.corpus import LabelOptions, load_corpus
from ssed.data.datasets import find_annotated_segments
from ssed.data.splits import load_split
from ssed.evaluation.ground_truth import GroundTruthIndex
from ssed.labels.decisions import Review
from ssed.labels.reviews import ReviewLog
from ssed.structures.events import Event
from ssed.structures.scores import FrameGrid
from ssed.transforms.targets import TargetTransform
from tests.data.factories import RATE, write_recording


def add_review(reviews, recording, status, detected, edited=None):
    events = Event(*(edited or detected)), detected and Event(*detected)
    reviews.add_decision(recording, Review(str(len(reviews)), compute_fingerprint(recording), status, *events))


@pytest.fixture
def data(tmp_path):
    for name in ("train/a.wav", "val/b.wav"):
        write_recording(tmp_path / "data" / name, [(1, 2, "owl"), (3, 4, "dove")])
    return tmp_path / "data"


@pytest.fixture
def reviews(tmp_path):
    return ReviewLog(tmp_path / "reviews.jsonl")


def load_reviewed_split(data, reviews):
    return load_split(data, LabelOptions(reviews=reviews.path))


def test_only_reviewed_intervals_and_classes_are_unmasked(data, reviews, tmp_path):
    field_recording = write_recording(tmp_path / "field_recording.wav", seconds=100)
    add_review(reviews, field_recording, "accepted", (20, 21, "owl"), (20, 22, "owl"))
    add_review(reviews, field_recording, "rejected", (24, 25, "owl"))
    add_review(reviews, field_recording, "accepted", (26, 27, "dove"), (26, 27, "owl"))
    add_review(reviews, field_recording, "unsure", (28, 29, "dove"))
    add_review(reviews, field_recording, "accepted", None, (30, 31, "frog"))
    split = load_reviewed_split(data, reviews)
    split.save(tmp_path / "split.json")
    assert split.classes == ["dove", "frog", "owl"]

    [segment] = find_annotated_segments(split.train[1:], RATE)
    assert (segment.start, segment.stop) == (0, 42 * RATE)
    transform = TargetTransform(split.classes, FrameGrid(RATE, RATE, RATE), 0.5, separate=True)
    targets, mask = transform(segment.events, segment.annotated_intervals, 0, 42, segment.stop)
    unmasked = {
        (second, split.classes[class_index]): targets[second, class_index] for second, class_index in np.argwhere(mask)
    }
    assert unmasked == {
        (20, "owl"): True,
        (21, "owl"): True,
        (26, "owl"): True,
        (30, "frog"): True,
        (24, "owl"): False,
        (26, "dove"): False,
    }

    segments = [
        split.train[1].restrict_to([interval]) for interval in ((0, 24.5), (24.5, 100))
    ]  # as in the int8 parity check
    assert GroundTruthIndex(segments, split.classes).hours.sum(axis=0) * 3600 == pytest.approx([1, 0, 1])


def test_reviews_of_validation_audio_or_a_copy_are_excluded(data, reviews, tmp_path):
    soundfile.write(tmp_path / "copy.flac", soundfile.read(data / "val/b.wav", dtype="int16")[0], RATE)
    for recording in (data / "val/b.wav", tmp_path / "copy.flac"):
        add_review(reviews, recording, "accepted", None, (0.2, 0.6, "owl"))
    unreviewed, split = load_split(data), load_reviewed_split(data, reviews)
    assert (split.train, split.val) == (unreviewed.train, unreviewed.val)
    assert "0 positive and 0 negative" in split.format_summary()
    assert load_corpus(data, LabelOptions(reviews=reviews.path)) == load_corpus(data)


def test_reviews_add_to_a_label_file_and_remove_nothing(data, reviews):
    add_review(reviews, data / "train/a.wav", "accepted", (1.1, 2.2, "owl"))
    add_review(reviews, data / "train/a.wav", "accepted", (4.2, 4.6, "owl"))
    add_review(reviews, data / "train/a.wav", "rejected", (3, 4, "dove"))
    [recording] = load_reviewed_split(data, reviews).train
    assert [event[:3] for event in recording.events] == [(1, 2, "owl"), (3, 4, "dove"), (4.2, 4.6, "owl")]


def test_training_uses_a_call_once_with_its_latest_decision(data, reviews, tmp_path):
    field_recording = write_recording(tmp_path / "field_recording.wav", seconds=20)
    for interval in ((1, 2), (2.5, 3.5), (0.9, 3.6), (8, 9)):
        add_review(reviews, field_recording, "accepted", (*interval, "owl"))
    add_review(reviews, field_recording, "rejected", (8, 9, "owl"))
    recording = load_reviewed_split(data, reviews).train[1]
    assert [event[:2] for event in recording.events] == [(1, 2), (2.5, 3.5)]
    assert [interval[:2] for interval in recording.annotated_intervals if interval.label == "owl"] == [(8, 9)]


def test_reviews_follow_a_moved_recording_but_not_its_replacement(data, reviews, tmp_path, caplog):
    field_recording = write_recording(tmp_path / "field_recording.wav")
    add_review(reviews, field_recording, "accepted", (1, 2, "owl"))
    moved = shutil.move(field_recording, tmp_path / "moved.wav")
    write_recording(field_recording, seconds=6)
    assert len(load_reviewed_split(data, reviews).train) == 1
    assert "is missing or has changed" in caplog.text
    reviews.update_path(compute_fingerprint(moved), moved)
    assert load_reviewed_split(data, reviews).train[1].info.path == moved
