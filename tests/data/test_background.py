import json
import shutil

import numpy as np
import pytest

import ssed
from ssed.config import load_config
from ssed.data.build import build_split
from ssed.data.datasets import CropIndex, find_annotated_segments
from ssed.data.samplers import BackgroundSampler, BalancedCropSampler
from ssed.data.splits import load_split
from ssed.errors import InputError
from ssed.structures.intervals import sum_durations
from tests.data.factories import RATE, get_names, write_recording


def write_background(directory, count=8, seconds=5):
    for index in range(count):
        write_recording(directory / f"rain{index}.wav", seconds=seconds)
    return directory


def sum_seconds(recordings):
    return sum_durations(interval for recording in recordings for interval in recording.annotated_intervals)


def test_a_background_subdirectory_equals_the_option_and_leaves_the_labelled_split(data, tmp_path):
    plain, external = load_split(data), load_split(data, background=[write_background(tmp_path / "background")])
    assert (external.train, external.val) == (plain.train, plain.val) and external.fingerprint != plain.fingerprint
    assert (len(external.background.train), len(external.background.val)) == (6, 2)
    assert get_names(external.background.train).isdisjoint(get_names(external.background.val))
    shutil.move(tmp_path / "background", data)
    assert load_split(data).fingerprint == external.fingerprint
    # A run that 0.3.0 began excluded that directory.
    assert not build_split(load_config(None, {"DATASET_DIR": str(data)}), plain.fingerprint).background.train


def test_one_long_recording_is_split_by_time_and_sampled(data, tmp_path, monkeypatch):
    monkeypatch.setattr("ssed.data.background.MAX_SECONDS", 600)
    train, val, _ = load_split(data, background=[write_background(tmp_path / "long", 1, 3600)]).background
    assert 390 < sum_seconds(train) <= 450 and 90 < sum_seconds(val) <= 150
    pairs = ((a, b) for a in train[0].annotated_intervals for b in val[0].annotated_intervals)
    assert all(a.offset <= b.onset for a, b in pairs)


def test_background_with_labelled_events_or_without_recordings_is_refused(data, tmp_path):
    shutil.copy(next(data.rglob("*.wav")), write_background(tmp_path / "survey") / "copy.wav")
    with pytest.raises(InputError, match=r"copy\.wav: is given as background, but has the audio of .*site"):
        load_split(data, background=[tmp_path / "survey"])
    with pytest.raises(InputError, match="absent: is given as background, but is not a directory"):
        load_split(data, background=[tmp_path / "absent"])


def test_the_background_of_test_is_evaluated_and_never_trained_on(data, tmp_path):
    root = tmp_path / "root"
    shutil.copytree(data, root / "train")
    write_recording(root / "test/a.wav", [(1, 2, "call")])
    write_background(root / "test/background", count=1)
    assert load_split(root).background == ((), (), ())
    (predictions := tmp_path / "predictions").mkdir()
    (predictions / "labels.csv").write_text("file,onset,offset,class\na.wav,1,2,call\nrain0.wav,1,2,call\n")
    metrics = ssed.evaluate(None, root, predictions=predictions).figures.by_class["call"]
    assert (metrics["event_precision"].value, metrics["false_alarms_per_hour"].value) == (0.5, pytest.approx(360))


def test_prepare_writes_background_as_clips_without_events(data, tmp_path):
    write_background(data / "background")
    ssed.prepare(data, out := tmp_path / "prepared")
    sources = json.loads((out / "sources.json").read_bytes())
    assert len([name for name, [source] in sources.items() if source["file"].startswith("background/")]) == 8
    split = load_split(out)
    assert sum(not recording.events for recording in (*split.train, *split.val)) == 8


def test_a_quarter_of_the_crops_are_background_and_half_of_those_are_hard(data, tmp_path):
    split = load_split(data, background=[write_background(tmp_path / "long", 4, 900)])
    labelled, background = (find_annotated_segments(subset, RATE) for subset in (split.train, split.background.train))
    sampler = BackgroundSampler(
        BalancedCropSampler(labelled, RATE, split.classes, 0.8), background, len(labelled), RATE
    )
    easy, hard = CropIndex(len(labelled), -1), CropIndex(len(labelled), -2)
    sampler.set_hard_negatives([easy, hard], [0.0, 0.9])
    rng = np.random.default_rng(0)
    crops = [sampler.sample_index(rng) for _ in range(4000)]
    assert np.mean([crop.segment_index >= len(labelled) for crop in crops]) == pytest.approx(0.25, abs=0.03)
    assert (crops.count(easy), crops.count(hard)) == (0, pytest.approx(500, rel=0.15))
