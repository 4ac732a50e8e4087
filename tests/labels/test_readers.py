import csv
from datetime import UTC, date, datetime, time, timedelta, timezone
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssed.errors import InputError
from ssed.labels import NotLabelsError, read_labels
from ssed.structures.events import Event
from ssed.utils import tables

FORMATS = Path(__file__).parents[3] / "shared" / "data" / "formats"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"


def list_rows(entries):
    return [(entry.file, *(entry.event[:3] if entry.event else ())) for entry in entries]


@pytest.mark.skipif(not FORMATS.is_dir(), reason="needs the shared data")
def test_real_files_give_the_expected_events():
    with (FORMATS / "expected.tsv").open(encoding="utf-8") as file:
        expected = [row for row in csv.DictReader(file, delimiter="\t") if row["events"]]
    assert expected
    for row in expected:
        events = [entry.event for entry in read_labels(FORMATS / row["file"]) if entry.event]
        assert len(events) == int(row["events"]), row["file"]
        if events:
            assert events[0][:3] == (float(row["first_onset"]), float(row["first_offset"]), row["first_label"])


@pytest.mark.parametrize(
    "content",
    [
        "0.5\t1.25\towl\n62\t63.5\tgreat tit\n",
        "0,5\t1,25\towl\r\n62\t63,5\tgreat tit",
        "0.5 1.25 owl\n62  63.5 great tit\n",
        "Night one\n# by ear\n0.5,1.25,owl\n\n62,63.5,great tit\n",
        ",class,offset,onset\n0,owl,1.25,0.5\n1,great tit,63.5,62\n",
        "\ufeffSurvey 2024;;\n;;\n START (S) ; End (s) ;Species\n0,5;1,25;owl\n;;\n62;63,5;great\xa0tit\n",
        'sep=,\n"onset","offset","label"\ns,s,\n"0,5","1,25",owl\n62 s,"63,5 s",great tit\nTotal,"62,5","64,75",\n',
        "start_ms,duration_ms,tag\n500,750,owl\nstart_ms,duration_ms,tag\n62000,1500,great tit\nChecked in May\n",
        "begin,end,bird,notes\n0:00.5,0:00:01.25,owl,faint\n1:02,01:03.5,great tit,\n",
        "OFFSET,DURATION,MANUAL ID\n0.5,0.75,owl\n62,1.5,great tit\n",
        "OFFSET,DURATION,DATE,TIME,MANUAL ID\n0.5,0.75,2024-05-01,04:00:00,owl\n62,1.5,2024-05-01,04:01:02,great tit\n",
        f"{RAVEN}\tAnnotation\tSpecies\n1\tWaveform 1\t1\t0.5\t1.25\t\towl\n1\tSpectrogram 1\t1\t0.5\t1.25\t\towl\n"
        "7\tSpectrogram 1\t1\t62\t63.5\t\tgreat tit\t\t\n",
    ],
)
def test_formatting_variants_give_the_same_entries(read_content, content):
    assert list_rows(read_content(content)) == [("", 0.5, 1.25, "owl"), ("", 62, 63.5, "great tit")]


def test_audacity_frequencies_points_empty_titles_and_confidence(read_content):
    content = '0.5\tclick\n1\t2\towl\n\\\t-1\t900.5\n\\\tmore\n3\t4\n5\t5\ta,"b\n6\t9\tStrix aluco_Tawny Owl\t0.81\n'
    assert [entry.event for entry in read_content(content)] == [
        Event(0.5, 0.5, "click"),
        Event(1, 2, "owl", high_hz=900.5),
        Event(3, 4, ""),
        Event(5, 5, 'a,"b'),
        Event(6, 9, "Strix aluco_Tawny Owl", confidence=0.81),
    ]


def test_older_birdnet_titles_hold_the_confidence(read_content):
    assert read_content("0\t3\tStrix aluco, Tawny Owl, 0.8141\n")[0].event == Event(
        0, 3, "Strix aluco, Tawny Owl", 0.8141
    )


def test_raven_times_are_relative_to_their_file(read_content):
    entries = read_content(
        f"{RAVEN}\tBegin File\tFile Offset (s)\tCall\n1\tSpectrogram 1\t1\t1.23456\t2\ta.wav\t1.235\tx\n"
        "2\tSpectrogram 1\t1\t61.5\t63\tb.wav\t1.5\ty\n"
    )
    assert list_rows(entries) == [("a.wav", 1.23456, 2, "x"), ("b.wav", 1.5, 3, "y")]


@pytest.mark.parametrize(
    "content",
    [
        "filename\tonset\toffset\tevent_label\nb.wav\na.wav\t0\t3\tOwl\n",
        "b.wav\na.wav\t0\t3\tOwl\n",
        "Start (s),End (s),Scientific name,Common name,File\nNA,NA,NA,NA,b.wav\n0,3,Strix,Owl,a.wav\n",
        f"{RAVEN}\tCommon Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)\n"
        "1\tSpectrogram 1\t1\t0\t3\tnocall\tnocall\t1.0\tb.wav\t0\n"
        "2\tSpectrogram 1\t1\t60\t63\tOwl\towl1\t.8\ta.wav\t0\n",
        "Audiofilename,Starttime,Endtime,Owl,Wren\nb.wav,1,2,NEG,NEG\na.wav,0,3,POS,NEG\n",
    ],
)
def test_tables_of_many_files_keep_those_without_events(read_content, content):
    assert list_rows(read_content(content)) == [("b.wav",), ("a.wav", 0, 3, "Owl")]


def test_the_class_column_can_be_chosen(read_content):
    assert list_rows(read_content("onset,offset,Species,Call type\n1,2,owl,hoot\n", "call_type")) == [
        ("", 1, 2, "hoot")
    ]
    with pytest.raises(InputError, match=r"no column 'kind'.*'Species'"):
        read_content("onset,offset,Species\n1,2,owl\n", "kind")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("onset,offset,bird,mood\n1,2,owl,calm\n", "'bird' or 'mood'.*LABELS.COLUMN"),
        ("onset,offset,class,Class\n1,2,owl,wren\n", "two columns"),
        ("onset,offset,class\n1,5,2,5,owl\n", "line 2: has more cells"),
        ("1,5,2,owl\n", "line 1: the class may be"),
        ("onset,offset,class\n1,nan,owl\n", "line 2: 'nan' is not a number"),
        ("#DIV/0!\t2\towl\n3\t4\towl\n", "line 1: '#DIV/0!' is not a number"),
        ("1\t2\towl\n3 4 owl\n", "line 2"),
        ("5\t2\towl\n", "line 1: the label ends before it starts"),
        ("onset;offset;class\n1.234;1300,5;owl\n", "decimals or thousands"),
        ('onset,offset,class\n1,2,"owl\n3,4,wren\n', "quotation mark"),
        ("file,onset,offset,class\na.wav,1,2,owl\n,3,4,owl\n", "line 3: the name of the recording is missing"),
        ("start,end,class\n1717129800,1717129805,owl\n", "too large for seconds"),
        ("start,end,class\n01/02/2024 04:30:00,01/02/2024 04:30:05,owl\n", "day first or month first"),
        ("start,end,class\n2024-01-02 04:30:00Z,2024-01-02 04:30:05,owl\n", "only one .* has a time zone"),
        (f"{RAVEN}\tBegin File\n1\tS\t1\t1\t2\ta.wav\n2\tS\t1\t61\t62\tb.wav\n", "File Offset"),
        ("1\t2\tRødstrupe\n".encode("cp1252"), "line 1: .* not UTF-8"),
        ("1\t2\towl\n".encode("utf-16"), "neither UTF-8 text nor"),
        (b'RIFF"\1\0\0WAVE\n,"' + bytes(range(256)), "neither UTF-8 text nor an .xlsx workbook$"),
        ("start,end,class\n43312.993056,43313.020949,owl\n", r"line 2: .* number for a date.*'start \(s\)'"),
        ("start;duration;class\n43312,993056;5;owl\n", "number for a date"),
        ("start,end,class\n2024-01-02 10:05:00,10:03:00,owl\n", "ends before it starts; .* give its end a date"),
        ("start,end,class\n2024-01-02 10:05:00,,owl\n", "line 2: a time is missing"),
        ("onset,offset,Annotation,Species\n1,2,faint,owl\n3,4,,owl\n", "'Annotation' or 'Species'"),
    ],
)
def test_ambiguous_or_invalid_tables_are_rejected(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@pytest.mark.parametrize("content", ["owl\nwren\n", "1\n2\n", "Recorded in May, by the lake.\n", "von,Dauer\n1,2\n"])
def test_other_text_is_not_labels(read_content, content):
    with pytest.raises(NotLabelsError):
        read_content(content)


def test_a_file_past_the_limit_is_rejected(read_content, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read_content("1\t2\towl\n" * 2)


@pytest.mark.parametrize(
    ("content", "zone"),
    [
        ("start_datetime,end_datetime,class\n2024-05-21T23:59:58Z,2024-05-22T00:00:03Z,owl", UTC),
        ("Start (UTC),Duration,class\n2024/5/21  23:59:58,5,owl", UTC),
        ("start,duration,class\n2024-05-21 23:59:58 UTC-05:00,5,owl", timezone(timedelta(hours=-5))),
        ("start;end;class\n21.05.2024 23:59:58,0;22.05.2024 00:00:03,0;owl", None),
        ("start,end,class\n5/21/2024 11:59:58 PM,5/22/2024 12:00:03 AM,owl", None),
        ("Date,Start time,End time,class\n21-May-24,23:59:58,0:00:03,owl", None),
        ("start,end,class\n2024-05-21T23:59:58Z,00:00:03,owl", UTC),
        ("start (UTC),end,class\n2024-05-21 23:59:58,24:00:03,owl", UTC),
        ("date,start,end,class\n2024-05-21,1899-12-31 23:59:58,1899-12-31 00:00:03,owl", None),
    ],
)
def test_clock_times(read_content, content, zone):
    (entry,) = read_content(content)
    assert (entry.clock, entry.event) == (datetime(2024, 5, 21, 23, 59, 58, tzinfo=zone), Event(0, 5, "owl"))


def test_hours_past_24_are_on_the_next_day(read_content):
    entries = read_content("date,start,end,class\n2024-05-21,24:10,24:30,bat\n2024-05-21,24:10,00:30,bat\n")
    assert [(entry.clock, entry.event.offset) for entry in entries] == [(datetime(2024, 5, 22, 0, 10), 1200)] * 2


@pytest.mark.parametrize(
    ("header", "end"), [("onset,offset", 43312.75), ("start (s),end", 43312.75), ("start,end", 43315)]
)
def test_seconds_in_the_serial_date_range_are_not_dates(read_content, header, end):
    assert list_rows(read_content(f"{header},class\n43312.5,{end},owl\n")) == [("", 43312.5, end, "owl")]


def test_one_unambiguous_date_sets_the_day_and_month_order(read_content):
    entries = read_content("start,duration,class\n01/02/2024 04:30,5,owl\n13/02/2024 04:30,5,owl\n")
    assert entries[0].clock == datetime(2024, 2, 1, 4, 30)


def test_a_workbook_is_read_from_every_sheet_that_has_labels(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this survey"])
    workbook.create_sheet().append(["Start", "End", "Class"])
    workbook.worksheets[1].append([datetime(2024, 2, 1, 4, 30), datetime(2024, 2, 1, 4, 31), "boat"])
    workbook.create_sheet().append(["Date", "Start", "End", "Class"])
    workbook.worksheets[2].append([date(2024, 2, 2), time(5), time(5, 0, 2), 7])
    workbook.save(tmp_path / "labels.xlsx")
    assert [(entry.clock, entry.event) for entry in read_labels(tmp_path / "labels.xlsx")] == [
        (datetime(2024, 2, 1, 4, 30), Event(0, 60, "boat")),
        (datetime(2024, 2, 2, 5), Event(0, 2, "7")),
    ]


@given(
    st.sampled_from(["", "onset,offset,class\n", "date\tstart\tend\n"]), st.text('01.,;:/\t\n"\\-e #aT', max_size=40)
)
def test_any_text_is_read_or_rejected_without_a_crash(tmp_path_factory, header, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text(header + text, encoding="utf-8")
    try:
        assert all(entry.event.onset <= entry.event.offset for entry in read_labels(path) if entry.event)
    except InputError as error:
        assert "\n" not in str(error)
