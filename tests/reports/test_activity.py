import csv
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from operator import itemgetter
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from ssed import infer
from ssed.cli import main
from ssed.errors import InputError, SsedError
from ssed.postprocessing.decoder_config import ClassDecoderConfig, DecoderConfig
from ssed.reports import report_activity
from ssed.reports.activity.counts import count_activity
from ssed.reports.activity.sites import find_repeated_audio
from ssed.reports.activity.views import compute_sun_times
from tests.inference.batch.fake_detector import RATE, LevelDetector, make_pulses, read_rows, write_recording

CALL = 1, 3, 0.75


@pytest.fixture
def run_report(tmp_path):
    """Detect in `tmp_path / "audio"` with options, and report with `report_options`."""

    def run_report(report_options=None, detector=None, **options):
        infer(detector or LevelDetector(), tmp_path / "audio", tmp_path / "detections", **options)
        return report_activity(tmp_path / "detections", tmp_path / "report", **(report_options or {}))

    return run_report


def get_counts(rows, key, site=""):
    """Return the recorded seconds, events and event seconds of class "up", for the rows that have audio."""
    selected = rows[(rows["class"] == "up") & (rows.site == site) & (rows.recorded_hours > 0)]
    return {
        row[key]: (round(row.recorded_hours * 3600), row.events, round(row.seconds)) for _, row in selected.iterrows()
    }


def test_rates_are_per_hour_recorded_and_silence_differs_from_no_audio(tmp_path):
    write_recording(tmp_path / "audio/20240501_050000.wav", CALL, (5, 6, 0.9), seconds=10)
    write_recording(tmp_path / "audio/20240501_060000.wav", CALL, seconds=100)
    write_recording(tmp_path / "audio/20240503_070000.wav", (0, 1, 0.1), seconds=10)
    infer(LevelDetector(), tmp_path / "audio", tmp_path / "detections", timezone="+02:00")
    assert main(["report", str(tmp_path / "detections"), "--out", str(tmp_path / "report")]) == 0
    assert main(["report", str(tmp_path / "detections"), "--out", str(tmp_path / "west"), "--timezone", "-05:00"]) == 0
    assert read_rows(tmp_path / "west/by_date.csv")[0]["date"] == "2024-04-30"
    hours = [row for row in read_rows(tmp_path / "report/by_hour.csv") if row["class"] == "up"]
    assert [row["events_per_hour"] for row in hours] == [""] * 5 + ["720.0", "36.0", "0.0"] + [""] * 16
    assert hours[5]["seconds_per_hour"] == "1080.0" and hours[5]["timezone"] == "UTC+02:00"
    dates = [(row["class"], row["date"][-1], row["events"]) for row in read_rows(tmp_path / "report/by_date.csv")]
    assert dates[:3] == [("down", "1", "0"), ("down", "2", ""), ("down", "3", "0")] and dates[3] == ("up", "1", "3")
    page = (tmp_path / "report/activity.html").read_text()
    assert page.count("data:image/jpeg") == 3 and page.count('up <span class="unvalidated">') == 3


@pytest.mark.parametrize("name", ["0", "007", "1.50", "True", "NA"])
def test_a_class_that_looks_like_a_value_keeps_its_name(run_report, tmp_path, name):
    write_recording(tmp_path / "audio/20240501_050000.wav", CALL, seconds=10)
    total = run_report(detector=LevelDetector((name, "down"))).total
    assert dict(zip(total["class"], total.events, strict=True)) == {name: 1, "down": 0}


def test_an_event_across_midnight_counts_once_and_splits_its_seconds(run_report, tmp_path):
    write_recording(tmp_path / "audio/20240501_235950.wav", (8, 14, 0.75), seconds=30)
    assert get_counts(run_report().by_date, "date") == {"2024-05-01": (10, 1, 2), "2024-05-02": (20, 0, 4)}


def test_overlapping_files_and_channels_count_once(run_report, tmp_path):
    samples = make_pulses([(2, 4, 0.75), (12, 14, 0.75), (19, 22, 0.75), (25, 26, 0.75)], 30)
    (tmp_path / "audio").mkdir()
    for name, segment in {"050000": samples[: 20 * RATE], "050010": samples[10 * RATE :]}.items():
        soundfile.write(tmp_path / f"audio/20240501_{name}.wav", np.stack([segment, segment], 1), RATE)
    activity = run_report(channel="each")
    assert get_counts(activity.by_hour, "hour") == {5: (30, 4, 8)} and "overlap by 10 s" in activity.warnings[0]


@pytest.mark.parametrize("names", [("may/north/", "may/south/"), ("north_", "south_")])
def test_recorders_that_ran_concurrently_are_separate_sites(run_report, tmp_path, names):
    write_recording(tmp_path / f"audio/{names[0]}20240501_050000.wav", CALL, seconds=10)
    write_recording(tmp_path / f"audio/{names[1]}20240501_050000.wav", CALL, (5, 6, 0.9), seconds=10)
    rows = run_report().by_hour
    assert [get_counts(rows, "hour", site)[5] for site in ("north", "south", "")] == [
        (10, 1, 2),
        (10, 2, 3),
        (20, 3, 5),
    ]


def test_sites_in_different_zones_are_shown_in_one_with_separate_sun_times(run_report, tmp_path):
    (sites := tmp_path / "sites.csv").write_text(
        "directory,site,latitude,longitude,utc_offset\na,Tromso,69.65,18.96,2\nb,<b>Greenwich,51.48,0,0\n"
    )
    for directory in "ab":
        write_recording(tmp_path / f"audio/{directory}/20240621_050000.wav", CALL, seconds=10)
    activity = run_report({"timezone": "Europe/London"}, deployments=sites)
    assert get_counts(activity.by_hour, "hour") == {4: (10, 1, 2), 6: (10, 1, 2)}
    sun = activity.by_date.groupby("site").sunrise.first()
    assert sun["Tromso"] == sun[""] == "" and sun["<b>Greenwich"] in ("04:42", "04:43")
    assert "does not set" in (page := activity.page.read_text()) and "<b>Greenwich" not in page


def test_every_day_of_an_arctic_year_has_a_plausible_night():
    days = [
        compute_sun_times((69.65, 18.96), date(2024, 1, 1) + timedelta(n), ZoneInfo("Europe/Oslo")) for n in range(366)
    ]
    nights = np.array([sum(end - start for start, end in day.night) for day in days])
    assert nights[0] == 24 and nights[172] == 0 and abs(nights[79] - 12) < 0.5 and abs(np.diff(nights)).max() < 1.2
    dhaka = [
        compute_sun_times((23.8, 90.4), date(2024, 1, 1) + timedelta(n), ZoneInfo("Asia/Dhaka")) for n in range(366)
    ]
    assert all(5 < day.sunrise < 7 for day in dhaka)  # twice a year, it passes midnight in UTC


def test_recordings_without_a_start_or_a_result_are_not_put_in_any_hour(run_report, tmp_path):
    write_recording(tmp_path / "audio/somewhen.wav", CALL, seconds=10)
    (tmp_path / "audio/20240501_050000.wav").write_text("not audio")
    activity = run_report()
    assert get_counts(activity.total, "class") == {"up": (10, 1, 2)} and not get_counts(activity.by_hour, "hour")
    assert len(activity.warnings) == 2 and activity.by_date.empty


def test_no_events_make_a_report_too(run_report, tmp_path):
    write_recording(tmp_path / "audio/20240501_050000.wav", (0, 1, 0.1), seconds=10)
    assert get_counts(run_report().by_hour, "hour") == {5: (10, 0, 0)}
    (tmp_path / "detections/settings.json").unlink()
    with pytest.raises(InputError, match="no events, and no settings"):
        report_activity(tmp_path / "detections", tmp_path / "report")


def test_a_class_is_missing_where_the_detector_lacks_it(run_report, tmp_path):
    other = write_recording(tmp_path / "other/20240501_060000.wav", CALL, seconds=10)
    infer(LevelDetector(("=1+1", "down"), "other"), other, tmp_path / "detections", threshold=0.6)
    write_recording(tmp_path / "audio/20240501_050000.wav", CALL, seconds=10)
    activity = run_report()
    assert get_counts(activity.by_hour, "hour") == {5: (10, 1, 2)} and activity.warnings[0].endswith("for: down.")
    assert read_rows(tmp_path / "report/total.csv")[0].items() >= {("class", "'=1+1"), ("events", "1")}


@pytest.mark.parametrize(
    ("second", "zone", "message"),
    [("20240501_060000Z", None, "1 of 2 start times"), ("20240101_060000", "Europe/Oslo", "changes its UTC offset")],
)
def test_an_ambiguous_zone_is_not_guessed(run_report, tmp_path, second, zone, message):
    for name in "20240501_050000", second:
        write_recording(tmp_path / f"audio/{name}.wav")
    with pytest.raises(SsedError, match=f"{message}.*--timezone"):
        run_report({"timezone": zone})


def test_tables_that_a_spreadsheet_saved_give_the_same_counts(run_report, tmp_path):
    write_recording(tmp_path / "audio/20240501_050000.wav", (1.25, 3.5, 0.75), seconds=10)
    expected = run_report().by_hour
    for path in tmp_path / "detections/detections.csv", tmp_path / "detections/manifest.csv":
        rows = list(csv.reader(path.read_text().splitlines()))
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            commas = (
                [cell.replace(".", ",") if cell.replace(".", "").isdigit() else cell for cell in row] for row in rows
            )
            csv.writer(file, delimiter=";").writerows(commas)
    pd.testing.assert_frame_equal(report_activity(tmp_path / "detections", tmp_path / "report").by_hour, expected)


@pytest.mark.parametrize("name", ["activity.html", "by_hour.csv"])
def test_a_report_is_replaced_unless_it_was_edited(run_report, tmp_path, name):
    write_recording(tmp_path / "audio/20240501_050000.wav", CALL, seconds=10)
    run_report()
    assert get_counts(run_report(threshold=0.9).total, "class") == {"up": (10, 0, 0)}
    (path := tmp_path / "report" / name).write_text(edited := path.read_text() + "my notes")
    with pytest.raises(InputError, match=f"{name}: already exists and is not an unedited output"):
        run_report()
    assert path.read_text() == edited


def get_totals(activity):
    return get_counts(activity.total, "class")["up"][:2]


@pytest.mark.parametrize("onsets", [range(10), [3] * 10])
def test_segments_that_inherit_one_start_time_all_count(run_report, tmp_path, onsets):
    for index, onset in enumerate(onsets):
        write_recording(
            tmp_path / f"audio/20240501_050000_{'abcdefghij'[index]}.wav", (onset, onset + 0.5, 0.75), seconds=12
        )
    write_recording(tmp_path / "audio/20240501_050000_quiet.wav", (0, 1, 0.1), seconds=12)
    activity = run_report()
    assert get_totals(activity) == (132, 10)
    assert "Distinct recordings at one site claim the same time, 120 s" in activity.warnings[0]


def test_recorders_at_one_site_with_different_events_both_count(run_report, tmp_path):
    write_recording(tmp_path / "audio/20240501_050000.wav", CALL, seconds=20)
    write_recording(tmp_path / "audio/20240501_050002.wav", (0, 0.05, -0.75), (5, 6, 0.75), seconds=20)
    for name in "060000", "060002":
        write_recording(tmp_path / f"audio/20240501_{name}.wav", (0, 1, 0.1), seconds=20)
    assert get_totals(run_report()) == (80, 2)


def test_a_lossy_conversion_and_an_excerpt_count_once(run_report, tmp_path):
    write_recording(tmp_path / "audio/20240501_050000.wav", CALL, (15, 16, 0.75), seconds=20)
    write_recording(tmp_path / "audio/20240501_050000.flac", (1.01, 3, 0.7), (15, 16, 0.75), seconds=20)
    write_recording(tmp_path / "audio/20240501_050000_clip.wav", CALL, seconds=5)
    activity = run_report()
    assert get_totals(activity) == (20, 2)
    assert "3 repeated events are left out" in activity.warnings[0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse or normalize such names")
@pytest.mark.parametrize("is_edited", [False, True])
def test_control_characters_in_file_names(run_report, tmp_path, is_edited):
    markers = ["\r", "\n", "\r\n", "\t", "\x1b", "\x1a", "\x85", "\u2028", '"', " ", "\xa0", "\xe9", "e\u0301"]
    for day, marker in enumerate(markers, 1):
        path = write_recording(tmp_path / f"audio/a{marker}b/202405{day:02}_050000.wav", CALL, seconds=10)
        write_recording(path.with_name("undated.wav"), CALL, seconds=5)
    run_report()
    if is_edited:
        path = tmp_path / "detections/detections.csv"
        path.write_bytes(path.read_bytes() + b"\n")
    write_recording(tmp_path / "audio/20240601_050000.wav", CALL, seconds=10)
    activity = run_report()
    assert get_totals(activity) == (15 * len(markers) + 10, 2 * len(markers) + 1)
    assert set(get_counts(activity.by_date, "date").values()) == {(10, 1, 2)}
    assert len(activity.warnings) == 1  # of the undated recordings; every example was readable


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.parametrize(("timezone", "offset"), [(None, ""), ("+02:00", "+02:00")])
def test_r_and_pandas_read_times_and_booleans(run_report, tmp_path, timezone, offset):
    write_recording(tmp_path / "audio/20240501_053000.wav", (1.25, 3, 0.75), seconds=10)
    decoding = DecoderConfig(
        "threshold", {"up": ClassDecoderConfig(0.5), "down": ClassDecoderConfig(0.5)}, validated=frozenset({"up"})
    )
    run_report(detector=LevelDetector(decoding=decoding), timezone=timezone)
    script = """
    manifest <- read.csv("detections/manifest.csv"); total <- read.csv("report/total.csv")
    times <- c(read.csv("detections/detections.csv")$clock_time, manifest$start, manifest$end)
    cat(format(as.POSIXct(times, tz = "UTC"), "%H:%M:%OS2"), total$class[total$validated == TRUE],
        format(as.Date(read.csv("report/by_date.csv")$date[1])),
        sum(read.csv("report/by_hour.csv")$events, na.rm = TRUE))
    """
    result = subprocess.run(["Rscript", "-"], input=script, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["05:30:01.25", "05:30:00.00", "05:30:10.00", "up", "2024-05-01", "1"]
    detections = pd.read_csv(tmp_path / "detections/detections.csv", parse_dates=["clock_time"])
    assert detections.clock_time[0] == pd.Timestamp(f"2024-05-01T05:30:01.25{offset}")
    assert pd.read_csv(tmp_path / "report/total.csv").validated.tolist() == [False, True]


@given(
    st.lists(st.tuples(st.integers(0, 12_000), st.integers(1, 5000)), min_size=1, max_size=4, unique_by=itemgetter(0)),
    st.sampled_from(["Europe/Oslo", "Asia/Kathmandu", "America/St_Johns"]),
)
def test_recorded_time_agrees_with_counting_seconds_across_a_change_of_clocks(intervals, name):
    origin, zone = datetime(2024, 10, 26, 23, tzinfo=UTC).timestamp(), ZoneInfo(name)
    recordings = pd.DataFrame(
        [("", origin + start, float(length), "", f"a.{index}") for index, (start, length) in enumerate(intervals)],
        columns=["site", "start", "duration", "settings", "file"],
    )
    no_events = pd.DataFrame({"recording": [], "onset": [], "offset": [], "class": pd.Categorical([])})
    recordings = recordings.join(find_repeated_audio(recordings, no_events))
    events = pd.DataFrame(
        {"recording": recordings.index, "class_index": 0, "onset": 0.0, "offset": recordings.duration}
    )
    recorded_seconds = {origin + second for start, length in intervals for second in range(start, start + length)}
    expected = np.bincount([datetime.fromtimestamp(second, zone).hour for second in recorded_seconds], minlength=24)
    recorded, _, seconds = count_activity(recordings, events, [frozenset([""])], zone).by_hour[:, 0]
    assert recorded.tolist() == seconds.tolist() == expected.tolist()
