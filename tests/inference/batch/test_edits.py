"""A user's edits to detections.csv survive later runs, and later runs' events count."""

import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ssed.errors import InputError
from ssed.inference.batch import detections
from tests.inference.batch.fake_detector import read_files, read_rows, write_recording

FIRST, SECOND = "20240501_050000.wav", "20240502_050000.wav"


@pytest.fixture
def table_path(run_infer, audio_directory, output_directory):
    """A table with events at 1 s and 3 s. At a threshold of 0.2 the first is longer, and there is one at 5 s."""
    write_recording(audio_directory / FIRST, (0.8, 2.2, 0.25), (1, 2, 0.75), (3, 4, 0.75), (5, 6, 0.25), seconds=10)
    run_infer()
    return output_directory / "detections.csv"


def delete_row(path, index):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: index + 1] + lines[index + 2 :]))


def get_onsets(path):
    return [float(row["onset"]) for row in read_rows(path)]


def save_with_pandas(path):
    pd.read_csv(path).to_csv(path)


def save_with_semicolons(path):
    pd.read_csv(path).to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig", quoting=csv.QUOTE_ALL)


@pytest.mark.parametrize("save", [Path.touch, save_with_pandas, save_with_semicolons])
def test_a_deleted_row_stays_deleted_and_new_events_count(run_infer, audio_directory, table_path, count_reported, save):
    delete_row(table_path, 0)
    save(table_path)
    saved = table_path.read_bytes()
    assert not run_infer().failures and table_path.read_bytes() == saved
    write_recording(audio_directory / SECOND)

    assert not run_infer().failures
    assert (get_onsets(table_path), count_reported()) == ([3, 0.5], (12, 2))
    for threshold, expected in (0.2, [3, 5, 0.5]), (0.9, []), (0.5, [3, 0.5]):
        assert not run_infer(threshold=threshold).failures
        assert get_onsets(table_path) == expected

    table_path.unlink()
    run_infer()
    assert get_onsets(table_path) == [1, 3, 0.5]


def test_edits_follow_a_recording_to_its_new_name_and_to_its_copy(run_infer, audio_directory, table_path, tmp_path):
    delete_row(table_path, 0)
    (audio_directory / FIRST).rename(audio_directory / f"north_{FIRST}")
    run_infer()
    assert get_onsets(table_path) == [3]
    run_infer(shutil.copytree(audio_directory, tmp_path / "disk"), threshold=0.2)
    assert get_onsets(table_path) == [3, 5]


def test_changed_rows_added_rows_and_added_columns_are_kept(run_infer, audio_directory, table_path):
    rows = pd.read_csv(table_path).assign(note=["=1+1, 'far'", ""])
    rows.loc[1, "class"] = "down"
    rows.loc[2] = rows.loc[1].to_dict() | {"onset": 8, "offset": 9}
    rows.to_csv(table_path, index=False)
    write_recording(audio_directory / SECOND)

    assert not run_infer().failures
    expected = [(1, "up", "=1+1, 'far'"), (3, "down", ""), (8, "down", ""), (0.5, "up", "")]
    assert [(float(row["onset"]), row["class"], row["note"]) for row in read_rows(table_path)] == expected
    assert read_rows(table_path)[2]["clock_time"] == "2024-05-01 05:00:08.000"

    delete_row(table_path, 2)
    assert not run_infer(threshold=0.2).failures
    assert get_onsets(table_path) == [1, 3, 5, 0.5]


@pytest.mark.parametrize("program", ["Excel", "LibreOffice"])
def test_a_locked_table_hides_no_events(
    run_infer, audio_directory, output_directory, table_path, count_reported, monkeypatch, program
):
    replace = Path.replace

    def replace_unless_locked(source, target):
        if target.parent == output_directory and target.name in ("detections.csv", "manifest.csv"):
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    write_recording(audio_directory / SECOND)
    lock = output_directory / ".~lock.detections.csv#"
    with monkeypatch.context() as patch:
        if program == "Excel":
            patch.setattr(Path, "replace", replace_unless_locked)
        else:
            lock.touch()
        assert program in run_infer().failures[0].reason
        assert count_reported() == (12, 3)
        delete_row(table_path, 0)  # saved from the spreadsheet, which lacks the second recording
        before = read_files(output_directory), (output_directory / ".ssed/ledger.sqlite").read_bytes()
        assert count_reported() == (12, 2)
        assert (read_files(output_directory), (output_directory / ".ssed/ledger.sqlite").read_bytes()) == before
    lock.unlink(missing_ok=True)

    assert not run_infer().failures
    assert (get_onsets(table_path), count_reported()) == ([3, 0.5], (12, 2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("3.000000", "three", "'three' is not a number"), ("onset", "x", "no column named"), (FIRST, "x", "not list")],
)
def test_an_unreadable_table_is_unchanged_and_stops_the_report(
    run_infer, audio_directory, table_path, count_reported, old, new, message
):
    table_path.write_text(edited := table_path.read_text().replace(old, new))
    write_recording(audio_directory / SECOND)

    assert message in run_infer().failures[0].reason
    assert table_path.read_text() == edited
    with pytest.raises(InputError, match=f"out/detections.csv: .*{message}"):
        count_reported()


def test_truncation_by_a_spreadsheet_is_not_a_deletion(run_infer, audio_directory, table_path, monkeypatch):
    monkeypatch.setattr(detections, "SPREADSHEET_MAX_ROWS", 1)
    delete_row(table_path, 1)
    write_recording(audio_directory / SECOND)
    assert "truncated by a spreadsheet" in run_infer().failures[0].reason


def test_an_outdated_edited_manifest_stops_the_report(
    run_infer, audio_directory, output_directory, table_path, count_reported
):
    save_with_semicolons(output_directory / "manifest.csv")
    write_recording(audio_directory / SECOND, (0, 1, 0.1))
    run_infer()
    with pytest.raises(InputError, match=r"manifest\.csv: was edited, and lacks"):
        count_reported()
