import struct
from datetime import datetime, time, timedelta

import openpyxl
import pytest

from ssed.audio import Clock
from ssed.data.corpus import LabelOptions, load_corpus
from ssed.errors import InputError
from tests.data.factories import (
    OWL,
    load_events,
    load_intervals,
    write_clock_labels,
    write_recording,
)

BEFORE_MIDNIGHT = datetime(2018, 7, 31, 23, 50)


def test_label_spans_files_and_distant_recordings_are_excluded(tmp_path):
    for start in ("040000", "040005", "040020", "040100", "180000"):
        write_recording(tmp_path / f"20240501_{start}.wav")
    write_clock_labels(tmp_path, ("04:00:04", "04:00:21.5"))
    assert list(load_events(tmp_path).values()) == [[(4, 5, "owl")], [(0, 5, "owl")], [(0, 1.5, "owl")], []]
    assert len(load_events(tmp_path, coverage="whole")) == 5


def test_clock_time_sheet_does_not_hide_other_sheets(tmp_path):
    write_recording(tmp_path / "20240501_040000.wav")
    write_recording(tmp_path / "undated.wav")
    workbook = openpyxl.Workbook()
    for sheet, rows in {
        workbook.active: [("start", "end", "class"), ("2024-05-01 04:00:01", "2024-05-01 04:00:02", "owl")],
        workbook.create_sheet(): [("file", "start", "end", "class"), ("undated.wav", 3, 4, "wren")],
    }.items():
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    assert load_events(tmp_path) == {"20240501_040000.wav": OWL, "undated.wav": [(3, 4, "wren")]}


def test_label_file_extends_coverage_beyond_the_margin_of_a_clock_time_table(tmp_path):
    write_recording(tmp_path / "20240501_040000.wav", [(890, 891, "wren")], seconds=900)
    write_clock_labels(tmp_path, ("04:00:01", "04:00:02"))
    assert load_events(tmp_path) == {"20240501_040000.wav": [*OWL, (890, 891, "wren")]}
    assert load_intervals(tmp_path) == [[(0, 900)]]


def test_time_zone_is_required_unless_only_the_stated_one_fits(tmp_path):
    write_recording(tmp_path / "20240501_040000.wav")
    write_clock_labels(tmp_path, ("04:00:01-05:00", "04:00:02-05:00"))
    assert load_events(tmp_path) == {"20240501_040000.wav": OWL}
    write_recording(tmp_path / "20240501_090000.wav")
    with pytest.raises(InputError, match=r"LABELS\.TIMEZONE"):
        load_corpus(tmp_path)
    assert load_events(tmp_path, clock=Clock("UTC")) == {"20240501_090000.wav": OWL}
    assert load_events(tmp_path, clock=Clock("America/Chicago")) == {"20240501_040000.wav": OWL}
    with pytest.raises(InputError, match="none of its labels"):
        load_events(tmp_path, clock=Clock("UTC+3"))


def test_simultaneous_recorders_are_rejected(tmp_path):
    write_recording(tmp_path / "A_20240501_040000.wav")
    write_recording(tmp_path / "B_20240501_040000.wav")
    write_clock_labels(tmp_path, ("04:00:01", "04:00:02"))
    with pytest.raises(InputError, match="ran at the same time"):
        load_corpus(tmp_path)


@pytest.fixture
def survey(tmp_path):
    """Five files of ten minutes from 23:43:22, and one the next noon. Two state a wrong length; one is all zeros."""
    starts = ["180731_234322", "180731_235322", "180801_000322", "180801_001322", "180801_002322", "180801_120000"]
    paths = [
        write_recording(tmp_path / f"pa0298bu_{n:03}_{start}.wav", seconds=600) for n, start in enumerate(starts, 1)
    ]
    for path, size in ((paths[1], 1000), (paths[2], 10**8)):
        with path.open("r+b") as file:
            file.seek(40)
            file.write(struct.pack("<I", size))
    paths[3].write_bytes(bytes(5000))
    return tmp_path


def load_workbook_labels(directory, rows, **options):
    """The events and intervals of recording recording, by the index in its name."""
    workbook = openpyxl.Workbook()
    for row in [("start", "end", "class", "source"), *rows]:
        workbook.active.append(row)
    workbook.save(directory / "labels.xlsx")
    corpus = load_corpus(directory, LabelOptions(**options))
    assert [error.path.name for error in corpus.unreadable] == ["pa0298bu_004_180801_001322.wav"]
    return {
        int(info.path.name.split("_")[1]): ([event[:3] for event in events], [interval[:2] for interval in intervals])
        for info, events, intervals in corpus.recordings
    }


@pytest.mark.parametrize(
    "end",
    [datetime(2018, 8, 1, 0, 30), time(0, 30), "00:30", timedelta(hours=24, minutes=30), datetime(1900, 1, 1, 0, 30)],
    ids=["dated", "bare", "text", "past 24 hours", "past 24 hours, shown as a time"],
)
def test_label_passes_midnight_and_spans_damaged_files(survey, end):
    annotated = [(0, 600)]
    assert load_workbook_labels(survey, [(BEFORE_MIDNIGHT, end, "Biophonic", "whale")]) == {
        1: ([(398, 600, "Biophonic")], annotated),
        2: ([(0, 600, "Biophonic")], annotated),
        3: ([(0, 600, "Biophonic")], annotated),
        5: ([(0, 398, "Biophonic")], annotated),
    }


def test_unlabelled_background_makes_all_other_audio_negative(survey):
    calls = [BEFORE_MIDNIGHT + timedelta(seconds=5 * count) for count in range(9)]
    rows = [(call, call + timedelta(seconds=1), "Biophonic", "whale") for call in calls]
    loaded = load_workbook_labels(survey, rows, unlabelled="background", column="source")
    assert loaded.pop(1) == ([(onset, onset + 1, "whale") for onset in range(398, 443, 5)], [(0, 600)])
    assert loaded == dict.fromkeys((2, 3, 5, 6), ([], [(0, 600)]))


def test_recording_without_a_start_time_is_logged(survey, caplog):
    write_recording(survey / "pa0298bu_007.wav")
    assert 7 not in load_workbook_labels(survey, [(BEFORE_MIDNIGHT, time(0, 30), "Biophonic", "whale")])
    assert "without a start time, such as" in caplog.text
