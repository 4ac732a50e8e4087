"""`ssed infer` with a trained detector."""

import subprocess
import sys

import numpy as np
import pytest

from ssed.audio import find_audio
from ssed.cli import main
from ssed.inference.detector import Detector
from ssed.labels import read_labels
from ssed.postprocessing.decoder import decode_events
from tests.inference.batch.fake_detector import read_rows


@pytest.fixture
def recording(soundscapes):
    return next(find_audio(soundscapes))


@pytest.fixture
def run_command(detector_file, output_directory):
    return lambda *arguments: main(["infer", str(detector_file), *map(str, arguments), "--out", str(output_directory)])


def assert_same_events(path, expected):
    events = [entry.event for entry in read_labels(path)]
    assert expected
    assert sorted(event.label for event in events) == sorted(event.label for event in expected)
    np.testing.assert_allclose([event[:2] for event in events], [event[:2] for event in expected], atol=1e-6)


def test_the_files_match_the_detector_output(run_command, detector_file, recording, output_directory, capsys):
    detector = Detector.load(detector_file)
    scores = detector.scores(recording)

    assert run_command(recording, "--scores") == 0

    assert_same_events(output_directory / f"{recording.stem}.txt", detector.detect(recording))
    written = np.loadtxt(output_directory / f"{recording.stem}.scores.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(written[:, 2:], scores.values, rtol=1e-6)
    assert capsys.readouterr().out == ""

    first = detector.classes[0]
    assert run_command(recording, "--threshold", f"{first}=0.9", "--threshold", 0.1) == 0
    assert "1 decoded again" in capsys.readouterr().err
    decoder_config = detector.decoder_config.with_threshold(0.1).with_threshold({first: 0.9})
    assert_same_events(output_directory / f"{recording.stem}.txt", decode_events(scores, decoder_config))


def test_exit_statuses(run_command, recording, audio_directory, output_directory, capsys):
    (audio_directory / "bad.wav").write_text("not audio")

    assert run_command(audio_directory / "missing.wav") == 2
    assert capsys.readouterr().err == f"error: {audio_directory / 'missing.wav'}: no such file or directory\n"
    assert run_command(recording, "--channel", "left") == 2
    assert run_command(audio_directory, recording) == 1
    assert sorted(row["status"] for row in read_rows(output_directory / "manifest.csv")) == ["done", "failed"]


def test_cpu_inference_imports_no_heavy_libraries(detector_file, recording, output_directory):
    script = "import sys, ssed.cli; assert ssed.cli.main() == 0; print(*sys.modules)"
    arguments = [
        sys.executable,
        "-c",
        script,
        "infer",
        detector_file,
        recording,
        "--out",
        output_directory,
        "--device",
        "cpu",
    ]
    modules = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert {"torch", "pandas", "sklearn", "matplotlib"}.isdisjoint(modules)
