import json
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from ssed.cli import main
from ssed.data.prepare import prepare
from ssed.data.splits import load_split
from ssed.errors import SsedError
from ssed.structures.intervals import merge_intervals
from tests.data.factories import RATE, write_recording
from tests.inference.batch.fake_detector import read_files

NO_VAL = {"INPUT.VAL_FRACTION": 0}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def read_sources(out):
    return json.loads((out / "sources.json").read_text())


def test_clips_cover_exactly_the_annotated_intervals(tmp_path, out):
    labels = [(2, 2, "BEGIN"), (11, 13, "=owl"), (24, 26, "=owl"), (25, 25, "END"), (30, 30, "BEGIN"), (33, 33, "END")]
    source = write_recording(tmp_path / "data/night.1.wav", labels, seconds=40)
    assert main(["prepare", "--data", str(source.parent), "--out", str(out), "INPUT.VAL_FRACTION", "0"]) == 0
    intervals = [(part["onset"], part["offset"]) for [part] in read_sources(out).values()]
    assert intervals == [(2, 12), (7, 17), (12, 22), (15, 25), (30, 33)]
    for name, (onset, offset) in zip(read_sources(out), intervals, strict=True):
        assert soundfile.info(out / name).subtype == "PCM_16"
        assert np.array_equal(
            soundfile.read(out / name)[0], soundfile.read(source)[0][int(onset * RATE) : int(offset * RATE)]
        )
    assert (out / "train/night.1-0001.csv").read_text() == ",onset,offset,class\n0,9.000000,10.000000,'=owl\n"
    assert (out / "train/night.1-0005.csv").read_text() == ",onset,offset,class\n"
    assert len(load_split(out, val_fraction=0).train) == 5


@pytest.mark.parametrize("layout", ["clips", "events", "joined"])
def test_output_has_the_original_subsets_and_events(data, out, layout):
    before = read_files(data)
    prepare(data, out, layout, length=3)
    original, prepared, index = load_split(data), load_split(out), read_sources(out)
    assert prepared.classes == original.classes and read_files(data) == before
    for subset in ("train", "val"):
        intervals_by_key = {}
        for info, events, _ in prepared.subsets[subset]:
            for onset, offset, label, *_ in events:
                part = [part for part in index[info.path.relative_to(out).as_posix()] if part["at"] <= onset][-1]
                interval = tuple(round(time - part["at"] + part["onset"], 4) for time in (onset, offset))
                intervals_by_key.setdefault((data / part["file"], label), []).append(interval)
        expected = {
            (recording.info.path, event.label): [event[:2]]
            for recording in original.subsets[subset]
            for event in recording.events
        }
        assert expected and {key: merge_intervals(intervals) for key, intervals in intervals_by_key.items()} == expected


def test_joined_events_align_with_their_labels_at_any_rate(tmp_path, out):
    for name, rate in ("a", 1000), ("b", 2000):
        path = write_recording(tmp_path / f"data/{name}.wav", [(1, 1.5, "x"), (1.75, 2, "x"), (4, 4.5, "x")])
        times = np.arange(5 * rate) / rate
        loud = (times >= 1) & (times < 1.5) | (times >= 1.75) & (times < 2) | (times >= 4) & (times < 4.5)
        soundfile.write(path, 0.5 * loud, rate)
    prepare(tmp_path / "data", out, "joined", overrides=NO_VAL)
    samples, rate = soundfile.read(out / "train/x.wav")
    edges = np.flatnonzero(np.diff(samples > 0.25)) / rate
    assert rate == 2000 and len(samples) / rate == pytest.approx(2 * (2 + 1.5) - 3 * 0.01)
    assert edges == pytest.approx(np.loadtxt(out / "train/x.txt", usecols=(0, 1)).ravel(), abs=0.002)


def test_padding_cuts_no_neighbour_unless_that_overlaps_the_event(tmp_path, out):
    labels = [(0.4, 0.8, "y"), (1, 1.2, "x"), (1.3, 1.4, "y"), (1.6, 2, "y"), (2.2, 4.9, "y"), (3, 3.5, "x")]
    prepare(write_recording(tmp_path / "data/a.wav", labels).parent, out, "events", overrides=NO_VAL)
    intervals = [(part["onset"], part["offset"]) for name, [part] in read_sources(out).items() if "/x/" in name]
    assert intervals == [(0.8, 1.6), (2.5, 4)]


def test_names_are_safe_and_never_collide(tmp_path, out):
    classes = ["../up", "Owl", "owl", "nul"]
    for name in "a.wav", "a.flac":
        write_recording(tmp_path / "data" / name)
        (tmp_path / "data" / f"{name}.txt").write_text("".join(f"{n}\t{n}.5\t{c}\n" for n, c in enumerate(classes)))
    assert prepare(tmp_path / "data", out, "events", overrides=NO_VAL) == len(list(out.rglob("*.wav"))) == 8
    assert {path.name for path in (out / "train").iterdir()} == {"___up", "Owl", "owl~2", "nul_"}
    assert load_split(out).classes == sorted(classes)


def test_24_bit_samples_are_lossless(tmp_path, out):
    path = write_recording(tmp_path / "data/a.wav", [(1, 2, "x")])
    soundfile.write(path, np.random.default_rng(0).normal(0, 1e-4, 5 * RATE), RATE, "PCM_24")
    prepare(path.parent, out, overrides=NO_VAL)
    assert np.array_equal(soundfile.read(out / "train/a-0001.wav")[0], soundfile.read(path)[0])


def test_nonempty_or_nested_output_directory_is_rejected(data, out):
    write_recording(out / "train/existing.wav")
    for directory, message in (out, "not an empty directory"), (data / "clips", "audio twice"):
        with pytest.raises(SsedError, match=message):
            prepare(data, directory)
    assert list(read_files(out)) == ["train/existing.wav"] and not (data / "clips").exists()


@pytest.mark.parametrize(
    "arguments",
    ["--hop 0", "--hop 11", "--length nan", "--padding 1", "--as events --padding -1", "--as all", "SEED 1"],
)
def test_invalid_options_are_rejected(data, out, arguments):
    assert main(["prepare", "--data", str(data), "--out", str(out), *arguments.split()]) == 2
    assert not out.exists()


def test_unencodable_class_names_get_distinct_files(tmp_path, out):
    source = write_recording(tmp_path / "data/a.wav", [(1, 2, "сова"), (3, 4, "чиж!")])
    command = [sys.executable, "-m", "ssed", "prepare", "--data", source.parent, "--out", out, "--as", "events"]
    ascii_environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    subprocess.run([*command, "INPUT.VAL_FRACTION", "0"], env=ascii_environment, check=True)
    labels = {path.parent: path.read_text(encoding="utf-8").split()[-1] for path in out.rglob("*.txt")}
    assert sorted(labels.values()) == ["сова", "чиж!"]
