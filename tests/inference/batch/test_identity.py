"""Each recording counts once and none is dropped, whatever happens to its path."""

import os
import shutil

import numpy as np
import pytest
import soundfile

from ssed.audio import compute_fingerprint
from ssed.inference.batch.stored import read_stored_results
from ssed.utils.provenance import is_unedited_output
from tests.audio.factories import build_guano_chunk, write_wav
from tests.inference.batch.fake_detector import (
    ONE_EVENT,
    RATE,
    read_files,
    read_label_files,
    read_rows,
    write_recording,
)

NAME = "20240501_050000.wav"
TWO_CALLS = (0.1, 0.3, 0.75), (1.5, 1.7, 0.75)


def get_statuses(output_directory):
    return [row["status"] for row in read_rows(output_directory / "manifest.csv")]


def convert_to_flac(source, target):
    soundfile.write(target.with_suffix(".flac"), *soundfile.read(source, dtype="int16"))


@pytest.mark.parametrize("duplicate", [shutil.copy, os.link, os.symlink, convert_to_flac])
@pytest.mark.parametrize("name", [f"backup/{NAME}", "0 best owl.wav"])
@pytest.mark.parametrize("is_same_run", [False, True])
def test_a_duplicate_counts_once_and_has_a_label_file(
    run_infer, audio_directory, output_directory, count_reported, duplicate, name, is_same_run
):
    original = write_recording(audio_directory / NAME)
    if not is_same_run:
        run_infer()
    (audio_directory / "backup").mkdir()
    duplicate(original, audio_directory / name)

    summary = run_infer()

    assert (summary.events, summary.seconds, summary.duplicates) == (1, 2, 1)
    assert [row["file"] for row in read_rows(output_directory / "detections.csv")] == [original.as_posix()]
    assert sorted(get_statuses(output_directory)) == ["done", "duplicate"]
    assert list(read_label_files(output_directory).values()) == [ONE_EVENT] * 2
    assert count_reported() == (2, 1)
    assert (
        len(list(read_stored_results(output_directory, {path.as_posix() for path in audio_directory.rglob("*")}))) == 1
    )


def test_a_copy_with_newer_settings_supersedes_its_original(run_infer, audio_directory, tmp_path, count_reported):
    write_recording(audio_directory / NAME, (0.1, 0.3, 0.75), (1.5, 1.7, 0.25))
    run_infer()
    run_infer(shutil.copytree(audio_directory, tmp_path / "disk"), threshold=0.2)
    assert count_reported() == (2, 2)


@pytest.mark.parametrize("name", ["owl", f"north_{NAME[:-4]}", "20240501_060000"])
def test_a_renamed_recording_is_not_scored_again(run_infer, audio_directory, output_directory, count_reported, name):
    path = write_recording(audio_directory / NAME)
    run_infer()
    path.rename(audio_directory / f"{name}.wav")

    assert run_infer().scored == 0
    assert read_label_files(output_directory) == {f"{name}.txt": ONE_EVENT}
    assert count_reported() == (2, 1)


def test_recordings_that_swap_names_keep_their_events(run_infer, audio_directory, output_directory):
    first, second = write_recording(audio_directory / "a.wav"), write_recording(audio_directory / "b.wav", *TWO_CALLS)
    run_infer()
    temporary = first.rename(audio_directory / "c.wav")
    second.rename(first)
    temporary.rename(second)

    summary = run_infer()

    assert (summary.scored, summary.failures) == (0, [])
    assert [row["file"][-5] for row in read_rows(output_directory / "detections.csv")] == ["a", "a", "b"]


@pytest.mark.parametrize("names", [(NAME, "20240502_050000.wav"), (f"north/{NAME}", f"south/{NAME}")])
@pytest.mark.parametrize("is_first_removed", [False, True])
def test_equal_silent_files_are_distinct(
    run_infer, audio_directory, output_directory, count_reported, names, is_first_removed
):
    first, second = (write_wav(audio_directory / name, np.zeros(2000), RATE) for name in names)
    run_infer(first)
    if is_first_removed:
        first.unlink()
    run_infer(second)
    assert count_reported() == (4, 0)


def test_files_that_differ_only_outside_the_fingerprint_are_distinct(run_infer, audio_directory, count_reported):
    samples = np.random.default_rng(0).integers(-30, 30, 600 * RATE)
    first = write_wav(audio_directory / "a.wav", samples, RATE)
    samples[40 * RATE : 41 * RATE] = 25_000
    assert compute_fingerprint(write_wav(audio_directory / "b.wav", samples, RATE)) == compute_fingerprint(first)
    run_infer()
    assert count_reported() == (1200, 1)


@pytest.mark.parametrize("is_fat", [False, True])
def test_cards_at_one_mount_point_all_count(
    run_infer, audio_directory, output_directory, count_reported, monkeypatch, is_fat
):
    if is_fat:  # on Windows, the inode and change time are the directory slot and the creation time
        for module in "identity", "inputs", "job":
            monkeypatch.setattr(f"ssed.inference.batch.{module}.get_file_signatures", lambda _: ([4044, 1], [1, 1]))

    def mount_card(*calls):
        os.utime(write_recording(audio_directory / NAME, *calls), (1_700_000_000,) * 2)
        return run_infer()

    mount_card()
    assert mount_card(*TWO_CALLS).scored == 1
    assert count_reported() == (4, 3)
    assert [row["file"].rpartition("/")[2] for row in read_rows(output_directory / "detections.csv")] == [
        NAME,
        NAME,
        f"{NAME}#1",
    ]
    assert (
        read_label_files(output_directory)["20240501_050000.txt"] == ONE_EVENT
        and len(read_label_files(output_directory)) == 2
    )
    assert mount_card().scored == 0
    assert count_reported() == (4, 3)


@pytest.mark.parametrize(
    ("seconds", "header", "expected"), [(20, b"", (20, 2)), (10, build_guano_chunk("Note: owl"), (10, 1))]
)
def test_an_extended_or_retagged_file_is_the_same_recording(
    run_infer, audio_directory, output_directory, count_reported, seconds, header, expected
):
    samples, _ = soundfile.read(
        write_recording(audio_directory / NAME, (1, 2, 0.75), (15, 16, 0.75), seconds=20), dtype="int16"
    )
    write_wav(audio_directory / NAME, samples[: 10 * RATE], RATE)
    run_infer()
    earlier_rows = read_rows(output_directory / "detections.csv")
    write_wav(audio_directory / NAME, samples[: seconds * RATE], RATE, before=header)

    assert run_infer().scored == 1
    assert (count_reported(), get_statuses(output_directory)) == (expected, ["done"])
    assert read_rows(output_directory / "detections.replaced.csv") == earlier_rows


def test_a_failure_on_a_rerun_keeps_the_results_and_is_retried(
    run_infer, audio_directory, output_directory, count_reported
):
    content = write_recording(audio_directory / NAME).read_bytes()
    run_infer()
    (audio_directory / NAME).write_text("not audio")

    for _ in range(2):
        assert len(run_infer().failures) == 1
        assert (count_reported(), read_label_files(output_directory)) == ((2, 1), {"20240501_050000.txt": ONE_EVENT})
        assert "results of an earlier run" in read_rows(output_directory / "manifest.csv")[0]["notes"]

    (audio_directory / NAME).write_bytes(content)
    assert not run_infer().failures
    assert (count_reported(), read_rows(output_directory / "manifest.csv")[0]["notes"]) == ((2, 1), "")


@pytest.mark.parametrize("is_zero_filled", [False, True])
def test_outputs_that_a_power_cut_left_blank_are_rewritten(
    run_infer, audio_directory, output_directory, is_zero_filled
):
    write_recording(audio_directory / NAME)
    run_infer(formats="audacity,raven", scores=True)
    expected = read_files(output_directory)
    for name, content in expected.items():
        (output_directory / name).write_bytes(bytes(len(content) * is_zero_filled))
    assert is_unedited_output(output_directory / "20240501_050000.txt")

    assert not run_infer().failures
    assert read_files(output_directory) == expected


def test_a_label_file_that_the_user_emptied_later_is_an_edit(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "a.wav")
    run_infer()
    (path := output_directory / "a.txt").write_text("")
    os.utime(path, (path.stat().st_mtime + 600,) * 2)

    assert not run_infer().failures
    assert path.read_text() == "" and not is_unedited_output(path)
