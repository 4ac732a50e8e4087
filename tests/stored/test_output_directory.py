"""An output directory of format 1, which 0.3.0 wrote with the fake detector and relative paths.

After the first run, the user deleted the event at 0.25 s of 1 May (in the original and its copy) and the only event of
5 May. The second run added 6 May, failed on 4 May, and left the edited detections.csv as it was.
"""

import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from ssed import infer, report_activity
from ssed.errors import InputError
from ssed.inference.batch.inputs import Inputs
from ssed.utils.provenance import is_unedited_output
from tests.inference.batch.fake_detector import LevelDetector, read_files, read_rows
from tests.inference.batch.test_playback import read_raven_row

OUTPUT_DIRECTORY = Path("out")
EXPECTED_EVENTS_BY_DAY = [1, 1, 1, 1, 0, 1]


@pytest.fixture
def run_infer(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("output-directory-1.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    paths = sorted(Path("audio").iterdir())
    for path in paths:
        os.utime(path, (1_700_000_000,) * 2)
    inputs = Inputs({path.as_posix(): 1 for path in paths}, [])
    monkeypatch.setattr("ssed.inference.batch.api.find_inputs", lambda _: inputs)
    return lambda: infer(LevelDetector(band=(0, 4000)), "audio", OUTPUT_DIRECTORY, timezone="+02:00")


def count_events_by_day():
    by_date = report_activity(OUTPUT_DIRECTORY, "report").by_date
    return by_date[(by_date["class"] == "up") & (by_date.site == "")].events.tolist()


def test_the_report_reads_format_1_without_changing_it(run_infer):
    before = read_files(OUTPUT_DIRECTORY), Path("out/.ssed/ledger.sqlite").read_bytes()
    assert count_events_by_day() == EXPECTED_EVENTS_BY_DAY
    assert (read_files(OUTPUT_DIRECTORY), Path("out/.ssed/ledger.sqlite").read_bytes()) == before


def test_the_tables_of_format_1_are_readable_without_the_database(run_infer):
    shutil.rmtree("out/.ssed")
    manifest = pd.read_csv("out/manifest.csv")
    manifest.assign(status="done", duration=manifest.duration.fillna(2)).to_csv("out/manifest.csv", index=False)
    assert count_events_by_day()[1:3] == [1, 1]
    clock_times = pd.read_csv("out/detections.csv", parse_dates=["clock_time"]).clock_time
    assert clock_times[0] == pd.Timestamp("2024-05-01 05:00:01+02:00")


def test_a_run_migrates_format_1_without_scoring(run_infer):
    Path("out/z_20240505_050000.txt").write_text("edited")
    Path("out/20240506_050000.txt").write_text("")  # by a power cut at the end of the last run

    summary = run_infer()

    assert summary.scored == 0
    assert [Path(failure.path).name for failure in summary.failures] == ["20240504_050000.wav"]
    assert count_events_by_day() == EXPECTED_EVENTS_BY_DAY
    clock_times = [row["clock_time"][:13] for row in read_rows(Path("out/detections.csv"))]
    assert clock_times == [f"2024-05-0{day} 05" for day in (1, 2, 3, 4, 6)]
    assert Path("out/20240502_050000T.txt").read_text().startswith("1.776000")
    assert read_raven_row(Path("out/20240503_050000.Table.1.selections.txt")) == [5, 5, 50]
    assert read_raven_row(Path("out/20240506_050000.Table.1.selections.txt")) == [0.3, 0.3, 500]
    assert Path("out/20240506_050000.txt").read_text().startswith("0.300000")
    assert Path("out/z_20240505_050000.txt").read_text() == "edited"
    assert run_infer().decoded == 0


def test_a_mix_of_format_1_is_scored_again_since_its_channels_may_have_cancelled(run_infer):
    with closing(sqlite3.connect("out/.ssed/ledger.sqlite")) as database, database:
        database.execute("UPDATE recordings SET record = json_set(record, '$.channels', 2) WHERE id = 1")
    assert run_infer().scored == 1
    assert count_events_by_day() == EXPECTED_EVENTS_BY_DAY


@pytest.mark.parametrize("is_migrated", [False, True])
def test_label_files_of_format_1_are_recognized_as_output(run_infer, monkeypatch, tmp_path, is_migrated):
    if is_migrated:
        run_infer()
    monkeypatch.setenv("SSED_STATE_DIR", str(tmp_path / "another user"))
    path = Path("out/20240504_050000.txt")  # its recording fails, so no run rewrites it
    assert is_unedited_output(path)
    path.write_text("edited")
    assert not is_unedited_output(path)


def test_a_newer_format_is_rejected(run_infer):
    with closing(sqlite3.connect("out/.ssed/ledger.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    for command in run_infer, count_events_by_day:
        with pytest.raises(InputError, match="written by a newer ssed"):
            command()
