"""The outputs of one run."""

import errno
import json
import os
import pickle
import sys

import numpy as np
import pytest
import soundfile

from ssed.audio import Clock
from ssed.errors import SsedError
from ssed.inference.batch import infer
from ssed.inference.batch.job import Job, run_job
from ssed.inference.batch.records import InferenceSettings, RecordingState
from ssed.labels import read_labels
from ssed.postprocessing.decoder_config import ClassDecoderConfig, DecoderConfig
from tests.inference.batch.fake_detector import (
    ONE_EVENT,
    RATE,
    LevelDetector,
    make_pulses,
    read_files,
    read_label_files,
    read_rows,
    write_recording,
)


def test_outputs_mirror_the_tree(run_infer, audio_directory, output_directory):
    for name in ("a.wav", "a.flac", "night [1]/b 2.WAV", "night [1]/сова/フクロウ.1.wav"):
        write_recording(audio_directory / name)
    (audio_directory / "._a.wav").write_bytes(b"resource fork")

    summary = run_infer(audio_directory, audio_directory / "a.wav", audio_directory / "._a.wav")

    names = ("a.wav.txt", "a.flac.txt", "night [1]/b 2.txt", "night [1]/сова/フクロウ.1.txt")
    assert read_label_files(output_directory) == dict.fromkeys(names, ONE_EVENT)
    assert (summary.scored, summary.events, summary.seconds, summary.failures) == (4, 4, 8.0, [])
    assert not list((output_directory / ".ssed/scratch").iterdir())


def test_every_format_has_the_same_events(run_infer, audio_directory, output_directory):
    write_recording(
        audio_directory / "a.wav", (0, 0.2, 0.75), (9.9, 10.1, -0.625), (24.9, 25.005, 0.75), seconds=25.005
    )

    run_infer(formats="audacity, Raven,csv", scores=True)

    for name in ("a.txt", "a.Table.1.selections.txt", "a.csv", "detections.csv"):
        events = [event[:3] for event in read_events(output_directory / name)]
        assert events == [(0, 0.2, "up"), (9.9, 10.1, "down"), (24.9, 25.005, "up")], name
    scores = read_rows(output_directory / "a.scores.csv")
    assert len(scores) == 2501
    assert [float(cell) for cell in scores[-1].values()] == [25, 25.005, 0.75, 0]


def read_events(path):
    return [entry.event for entry in read_labels(path)]


def test_tables_give_clock_times_sites_and_settings(run_infer, audio_directory, output_directory, tmp_path):
    path = write_recording(audio_directory / "north/SM4_20240330_235959.wav", (1.25, 1.5, 0.75))
    write_recording(audio_directory / "undated.wav")
    sites = tmp_path / "sites.csv"
    sites.write_text("folder,site,latitude,longitude,utc_offset\nnorth,=Fen,63.4,10.4,+01:00\n")

    run_infer(deployments=sites, threshold={"down": 0.9})

    dated, undated = read_rows(output_directory / "detections.csv")
    assert dated == {
        "file": path.as_posix(),
        "channel": "",
        "onset": "1.250000",
        "offset": "1.500000",
        "class": "up",
        "confidence": "0.7500",
        "clock_time": "2024-03-31 00:00:00.250+01:00",
    }
    assert undated["clock_time"] == ""
    row = read_rows(output_directory / "manifest.csv")[0]
    assert (row["start"], row["end"]) == ("2024-03-30 23:59:59.000+01:00", "2024-03-31 00:00:01.000+01:00")
    assert (row["status"], row["site"], row["latitude"], row["longitude"]) == ("done", "'=Fen", "63.4", "10.4")
    settings = json.loads((output_directory / "settings.json").read_bytes())[row["settings"]]
    assert {name: config["threshold"] for name, config in settings["classes"].items()} == {"up": 0.5, "down": 0.9}
    assert (settings["detector"], settings["detector_fingerprint"]) == (row["detector"], "level")


def test_channels_are_mixed_selected_or_scored_separately(run_infer, audio_directory, output_directory):
    left, right = make_pulses([(0, 0.5, 0.75), (1, 1.5, 0.75)], 2), make_pulses([(1, 1.5, 0.75), (1.5, 2, -0.75)], 2)
    soundfile.write(audio_directory / "a.wav", np.c_[left, right], RATE)

    def get_results(**options):
        run_infer(**options)
        rows = read_rows(output_directory / "detections.csv")
        return [(row["channel"], float(row["onset"])) for row in rows], set(read_label_files(output_directory))

    assert get_results() == ([("", 1)], {"a.txt"})
    assert get_results(channel=2) == ([("2", 1), ("2", 1.5)], {"a.txt"})
    expected = [("1", 0), ("1", 1), ("2", 1), ("2", 1.5)], {"a.ch1.txt", "a.ch2.txt"}
    assert get_results(channel="each") == get_results(channel="each", threshold=0.6) == expected
    assert "has no channel 3" in run_infer(channel=3).failures[0].reason


def test_bad_files_are_reported_and_the_others_are_scored(run_infer, audio_directory, output_directory, caplog):
    write_recording(audio_directory / "good.wav")
    (audio_directory / "empty.wav").touch()
    (audio_directory / "text.flac").write_text("not audio")

    summary = run_infer(audio_directory, audio_directory / "missing.wav")

    statuses = {
        row["name"]: (row["status"], bool(row["notes"])) for row in read_rows(output_directory / "manifest.csv")
    }
    assert statuses == {"good": ("done", False), **dict.fromkeys(["empty", "text", "missing"], ("failed", True))}
    assert read_label_files(output_directory) == {"good.txt": ONE_EVENT}
    assert len(summary.failures) == 3
    assert all(f"error: {failure}" in caplog.messages for failure in summary.failures)


def test_a_read_error_is_a_failure_and_never_a_short_file(run_infer, audio_directory, output_directory):
    class FailingDetector(LevelDetector):
        def score_blocks(self, *args):
            yield next(super().score_blocks(*args))
            raise OSError(errno.EIO, "Input/output error")

    write_recording(audio_directory / "a.wav", seconds=30)

    run_infer(detector=FailingDetector())
    (row,) = read_rows(output_directory / "manifest.csv")
    assert (row["status"], row["notes"], row["duration"]) == ("failed", "Input/output error", "")
    assert not read_label_files(output_directory)
    assert not read_rows(output_directory / "detections.csv")

    assert run_infer().seconds == 30


def test_a_truncated_file_is_scored_to_its_end(run_infer, audio_directory, output_directory):
    path = write_recording(audio_directory / "20240601_120000.wav", seconds=10)
    os.truncate(path, path.stat().st_size - 2 * 6 * RATE)

    run_infer()

    (row,) = read_rows(output_directory / "manifest.csv")
    assert (row["status"], row["end"], row["events"]) == ("done", "2024-06-01 12:00:04.000", "1")
    assert row["notes"]


def test_a_narrow_band_and_unvalidated_classes_are_reported(run_infer, audio_directory, output_directory, caplog):
    for index in range(8):
        write_recording(audio_directory / f"{index}.wav")
    decoding = DecoderConfig(
        "threshold", {"up": ClassDecoderConfig(0.5), "down": ClassDecoderConfig(0.5)}, validated=frozenset({"up"})
    )

    run_infer(detector=LevelDetector(band=(100, 4000), decoding=decoding))

    for row in read_rows(output_directory / "manifest.csv"):
        assert "nothing above 500 Hz" in row["notes"]
        assert row["unvalidated_classes"] == "down"
    assert caplog.messages[0].endswith("check their detections: down")
    assert len(caplog.messages) == 7
    assert "for 3 more" in caplog.messages[-1]


def test_class_names_stay_text(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "=a.wav", (0, 0.5, 0.75), (1, 1.5, -0.75))

    run_infer(detector=LevelDetector(classes=("=1+1", 'owl,\t"tawny"\nmale')))

    assert [row["class"] for row in read_rows(output_directory / "detections.csv")] == ["'=1+1", 'owl,\t"tawny"\nmale']
    assert [line.count("\t") for line in (output_directory / "=a.txt").read_text().splitlines()] == [2, 2]
    assert read_rows(output_directory / "manifest.csv")[0]["name"] == "'=a"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_unicode_or_too_long(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "a.wav").rename(audio_directory / os.fsdecode(b"r\xe9c.wav"))
    write_recording(audio_directory / ("n" * 240 + ".wav"))

    (failure,) = run_infer(formats=["raven"]).failures

    assert "File name too long" in failure.reason
    assert list(read_label_files(output_directory)) == [os.fsdecode(b"r\xe9c.Table.1.selections.txt")]
    assert len(read_rows(output_directory / "detections.csv")) == 2


def test_results_larger_than_the_spool_buffer_are_complete(run_infer, audio_directory, output_directory):
    write_recording(
        audio_directory / "a.wav", *((n / 50, n / 50 + 0.01, 0.75 - n % 2 / 8) for n in range(60_000)), seconds=1200
    )

    assert run_infer().events == 60_000
    assert run_infer(threshold=0.7).decoded == 1

    assert [float(row["onset"]) for row in read_rows(output_directory / "detections.csv")] == [
        n / 25 for n in range(30_000)
    ]
    assert (output_directory / "a.txt").read_text().count("\n") == 30_000


def test_the_detector_s_config_gives_the_defaults(audio_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    infer(LevelDetector(), str(write_recording(audio_directory / "a.wav")))
    assert set(read_files(tmp_path / "predictions")) == {"a.txt", "detections.csv", "manifest.csv", "settings.json"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formats": "praat"}, "choose from audacity, raven, csv"),
        ({"threshold": {"owl": 0.5}}, "no class 'owl'"),
        ({"threshold": 76}, "at most 1"),
        ({"threshold": 0.5, "precision": 0.9}, "give one of them"),
        ({"channel": 0}, "a number from 1"),
        ({"timezone": "Mars/Olympus"}, "Mars/Olympus"),
        ({}, "found no recordings"),
    ],
)
def test_a_call_that_cannot_run_writes_nothing(run_infer, output_directory, options, message):
    with pytest.raises(SsedError, match=message):
        run_infer(**options)
    assert not output_directory.exists()


def test_a_job_and_its_result_are_picklable(audio_directory, tmp_path):
    detector = LevelDetector()
    settings = InferenceSettings(
        frozenset({"audacity"}), "mix", detector.decoder_config, 0.02, Clock("UTC"), detector.fingerprint
    )
    job = Job(
        write_recording(audio_directory / "a.wav").as_posix(),
        "a",
        RecordingState(),
        "",
        settings.formats,
        [],
        settings,
        tmp_path,
    )

    result = pickle.loads(pickle.dumps(run_job(detector, pickle.loads(pickle.dumps(job)))))

    assert [(output.name, output.path.read_text()) for output in result.outputs] == [("a.txt", ONE_EVENT)]
