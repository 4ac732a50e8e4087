"""Reruns into the same output directory."""

import os
import shutil

import pytest

from ssed.errors import SsedError
from ssed.postprocessing.decoder_config import THRESHOLD_GRID, ClassDecoderConfig, DecoderConfig, PrecisionRecallCurve
from ssed.utils.provenance import is_unedited_output
from tests.inference.batch.fake_detector import (
    ONE_EVENT,
    LevelDetector,
    read_files,
    read_label_files,
    read_rows,
    write_recording,
)

THREE_LEVELS = (0.5, 1, 0.75), (1.2, 1.4, 0.25), (1.6, 1.8, 0.01)
USER_LABELS = "0.1\t0.2\towl\n"


def get_counts(summary):
    return summary.scored, summary.decoded, summary.unchanged


@pytest.fixture
def forbid_reading(monkeypatch):
    def forbid_reading():
        for name in ("job.open_audio", "job.probe", "planning.probe", "job.compute_fingerprint"):
            monkeypatch.setattr(f"ssed.inference.batch.{name}", None)

    return forbid_reading


def test_the_same_command_decodes_no_audio_and_touches_no_output(
    run_infer, audio_directory, output_directory, forbid_reading
):
    write_recording(audio_directory / "a.wav")
    run_infer(scores=True)
    before = {name: (output_directory / name).stat().st_mtime_ns for name in read_files(output_directory)}
    forbid_reading()

    assert get_counts(run_infer(scores=True)) == (0, 0, 1)
    assert {name: (output_directory / name).stat().st_mtime_ns for name in read_files(output_directory)} == before


@pytest.mark.parametrize("change", [{"threshold": 0.2}, {"threshold": {"up": 0.2}}, {"precision": 0.6}])
def test_thresholds_change_without_the_network(
    run_infer, audio_directory, output_directory, tmp_path, forbid_reading, change
):
    curve = PrecisionRecallCurve(
        tuple(0.7 if level >= 0.2 else 0.1 for level in THRESHOLD_GRID), tuple(1 - level for level in THRESHOLD_GRID)
    )
    class_configs = {"up": ClassDecoderConfig(0.5), "down": ClassDecoderConfig(0.5)}
    detector = LevelDetector(
        decoding=DecoderConfig("threshold", class_configs, curves=dict.fromkeys(class_configs, curve))
    )
    write_recording(audio_directory / "a.wav", *THREE_LEVELS)
    run_infer(detector=detector, out=tmp_path / "fresh", formats="audacity,raven", scores=True, **change)
    run_infer(detector=detector, scores=True)
    forbid_reading()

    summary = run_infer(detector=detector, formats="raven", **change)

    assert (get_counts(summary), summary.events) == ((0, 1, 0), 2)
    assert read_files(output_directory) == read_files(tmp_path / "fresh")


def test_scores_and_thresholds_below_the_cached_scores_need_the_network(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "a.wav", *THREE_LEVELS)
    run_infer()
    assert get_counts(run_infer(scores=True)) == (1, 0, 0)
    assert get_counts(run_infer(threshold=0.005)) == (1, 0, 0)
    assert len(read_rows(output_directory / "detections.csv")) == 3
    assert get_counts(run_infer(threshold=0.007)) == (0, 1, 0)


def test_a_new_time_zone_needs_no_network(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "20240601_120000.wav")
    run_infer()
    assert get_counts(run_infer(timezone="UTC-5")) == (0, 1, 0)
    assert read_rows(output_directory / "detections.csv")[0]["clock_time"] == "2024-06-01 12:00:00.500-05:00"


def test_a_new_detector_redoes_every_output(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "a.wav")
    run_infer(scores=True)

    assert get_counts(run_infer(detector=LevelDetector(("rise", "fall"), fingerprint="other"))) == (1, 0, 0)
    assert "rise" in (output_directory / "a.txt").read_text()
    assert "rise" in read_rows(output_directory / "a.scores.csv")[0]


def test_a_deleted_output_is_rewritten(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "deep/a.wav")
    run_infer()
    before = read_files(output_directory)
    shutil.rmtree(output_directory / "deep")
    (output_directory / "detections.csv").unlink()

    assert get_counts(run_infer()) == (0, 1, 0)
    assert read_files(output_directory) == before


def test_a_second_directory_keeps_the_earlier_rows_and_names(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "north/a.wav")
    write_recording(audio_directory / "south/a.wav", (1, 2, -0.75))
    run_infer(audio_directory / "north")
    (audio_directory / "north").rename(audio_directory.parent / "unplugged")

    run_infer(audio_directory / "south")

    assert read_label_files(output_directory) == {"a.txt": ONE_EVENT, "south/a.txt": "1.000000\t2.000000\tdown\n"}
    assert [row["class"] for row in read_rows(output_directory / "detections.csv")] == ["up", "down"]
    (audio_directory.parent / "unplugged").rename(audio_directory / "north")
    assert get_counts(run_infer(audio_directory)) == (0, 0, 2)


def test_moved_recordings_count_once(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "a.wav")
    run_infer()
    moved = audio_directory.rename(audio_directory.with_name("moved"))

    assert get_counts(run_infer(moved)) == (0, 1, 0)
    assert [row["file"] for row in read_rows(output_directory / "detections.csv")] == [(moved / "a.wav").as_posix()]
    assert read_label_files(output_directory) == {"a.txt": ONE_EVENT}


@pytest.mark.parametrize("name", ["a.txt", "detections.csv", "manifest.csv"])
def test_a_file_that_ssed_did_not_write_is_not_replaced(run_infer, audio_directory, name):
    write_recording(audio_directory / "a.wav")
    (audio_directory / name).write_text(USER_LABELS)

    for _ in range(2):
        (failure,) = run_infer(out=audio_directory).failures
        assert (failure.path, (audio_directory / name).read_text()) == (audio_directory / name, USER_LABELS)
        assert "ssed did not write it" in failure.reason

    (audio_directory / name).unlink()
    summary = run_infer(out=audio_directory)
    assert (summary.scored, summary.failures) == (0, [])
    assert (audio_directory / "a.txt").read_text() == ONE_EVENT


@pytest.mark.parametrize("edit", [ONE_EVENT.replace("up", "me"), ""])
def test_an_edited_file_is_not_replaced_even_with_its_size_and_date_unchanged(
    run_infer, audio_directory, output_directory, edit
):
    write_recording(audio_directory / "a.wav", *THREE_LEVELS)
    run_infer(threshold=0.9)
    run_infer()
    status = (output_directory / "a.txt").stat()
    (output_directory / "a.txt").write_text(edit)
    delay = 0 if edit else 600 * 10**9  # a file that is blank from the start was lost in a power cut
    os.utime(output_directory / "a.txt", ns=(status.st_atime_ns, status.st_mtime_ns + delay))

    assert not run_infer().failures
    assert not run_infer(threshold=0.6).failures  # the same events, so nothing conflicts
    assert "has been edited" in run_infer(threshold=0.2).failures[0].reason
    assert read_rows(output_directory / "manifest.csv")[0]["status"] == "unwritten"
    assert len(read_rows(output_directory / "detections.csv")) == 2
    assert not run_infer(channel="each").failures
    assert (output_directory / "a.txt").read_text() == edit


def test_a_table_that_excel_has_open_is_reported_and_written_by_the_next_run(
    run_infer, audio_directory, output_directory, monkeypatch
):
    replace = type(output_directory).replace

    def replace_as_windows_does(source, target):
        if target.name == "detections.csv":
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    write_recording(audio_directory / "a.wav")
    with monkeypatch.context() as patch:
        patch.setattr(type(output_directory), "replace", replace_as_windows_does)
        assert "such as Excel, close it" in run_infer().failures[0].reason
    assert not run_infer().failures and len(read_rows(output_directory / "detections.csv")) == 1


def test_a_user_s_empty_label_file_is_never_treated_as_output(run_infer, audio_directory):
    write_recording(audio_directory / "a.wav")
    (audio_directory / "a.txt").touch()

    assert not run_infer(out=audio_directory, threshold=0.9).failures
    assert run_infer(out=audio_directory).failures
    assert (audio_directory / "a.txt").read_text() == ""


def test_a_link_is_not_written_through(run_infer, audio_directory, output_directory, tmp_path):
    write_recording(audio_directory / "a.wav")
    output_directory.mkdir()
    (output_directory / "a.txt").symlink_to(tmp_path / "on another drive.txt")

    assert run_infer().failures
    assert (output_directory / "a.txt").is_symlink()


def test_unedited_output_is_recognized_wherever_it_is_copied(
    run_infer, audio_directory, output_directory, tmp_path, monkeypatch
):
    write_recording(audio_directory / "a.wav")
    write_recording(audio_directory / "quiet.wav", (0, 0, 0))
    run_infer()
    copies = shutil.copytree(output_directory, tmp_path / "copies", ignore=shutil.ignore_patterns(".ssed"))

    assert is_unedited_output(copies / "a.txt")
    assert not is_unedited_output(copies / "quiet.txt")  # identical to any empty label file
    monkeypatch.setenv("SSED_STATE_DIR", str(tmp_path / "another user"))
    assert is_unedited_output(output_directory / "a.txt")
    assert is_unedited_output(output_directory / "quiet.txt")
    (output_directory / "a.txt").write_text(USER_LABELS)
    assert not is_unedited_output(output_directory / "a.txt")


def test_a_damaged_database_is_reported(run_infer, audio_directory, output_directory):
    write_recording(audio_directory / "a.wav")
    run_infer()
    (output_directory / ".ssed/ledger.sqlite").write_bytes(b"scribble" * 100)
    with pytest.raises(SsedError, match=r"ledger\.sqlite: is damaged"):
        run_infer()
