"""Label files follow playback time, and detections.csv keeps real time."""

import csv

import numpy as np
import pytest

from tests.audio.factories import build_guano_chunk, build_triggered_samples, write_wav
from tests.inference.batch.fake_detector import RATE, LevelDetector, make_pulses, read_rows

CALL = make_pulses([(0.5, 1, 0.75)], 2.048) * 2**15


def write_triggered(directory):
    """One second of audio, then 64 s that are stored as a marker of 0.256 s, then the call."""
    return write_wav(directory / "20240502_050000T.WAV", build_triggered_samples(np.zeros(1024), 250, CALL)[0], RATE)


def write_time_expanded(directory):
    return write_wav(directory / "20240503_050000.wav", CALL, RATE // 10, after=build_guano_chunk("TE:10"))


def read_raven_row(path):
    [row] = csv.DictReader(path.read_text().splitlines(), delimiter="\t")
    return [float(row[name]) for name in ("Begin Time (s)", "File Offset (s)", "High Freq (Hz)")]


@pytest.mark.parametrize(
    ("write", "real_onset", "playback_onset", "nyquist_hz"),
    [(write_triggered, 65.52, 1.776, 500), (write_time_expanded, 0.5, 5, 50)],
)
@pytest.mark.parametrize("is_cached", [False, True])
def test_label_files_follow_playback(
    run_infer, audio_directory, output_directory, write, real_onset, playback_onset, nyquist_hz, is_cached
):
    stem, detector = write(audio_directory).stem, LevelDetector(band=(0, 4000))
    if is_cached:
        run_infer(detector=detector, threshold=0.9)

    assert run_infer(detector=detector, formats="audacity,raven,csv").decoded == is_cached

    assert float(read_rows(output_directory / "detections.csv")[0]["onset"]) == real_onset
    assert float((output_directory / f"{stem}.txt").read_text().split()[0]) == playback_onset
    assert float(read_rows(output_directory / f"{stem}.csv")[0]["onset"]) == playback_onset
    assert read_raven_row(output_directory / f"{stem}.Table.1.selections.txt") == [
        playback_onset,
        playback_onset,
        nyquist_hz,
    ]


def test_a_name_that_no_longer_marks_a_triggered_recording_changes_its_timeline(
    run_infer, audio_directory, output_directory
):
    path = write_triggered(audio_directory)
    run_infer()
    path.rename(audio_directory / "owl.wav")
    assert run_infer().scored == 1
    assert (output_directory / "owl.txt").read_text().startswith("1.780000")
