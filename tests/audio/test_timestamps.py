from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssed.audio.timestamps import parse_file_name, parse_offset


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("20240903_202615T", "2024-09-03T20:26:15"),
        ("24E144055E080032_20240903_202615", "2024-09-03T20:26:15"),
        ("5E90A4D4", "2020-04-10T16:54:44+00:00"),
        ("S4A03895_20190522_060000_250", "2019-05-22T06:00:00.250000"),
        ("SM3_0+1_20190522$060000", "2019-05-22T06:00:00"),
        ("67416073.210610033655", "2021-06-10T03:36:55"),
        ("20100512.201010033655", "2020-10-10T03:36:55"),  # a serial number that looks like a date
        ("Swift_20200101_050000_-0400", "2020-01-01T05:00:00-04:00"),
        ("20190422T200000+1000_REC [-27.3888 152.8808]", "2019-04-22T20:00:00+10:00"),
        ("20190422T200000-0330", "2019-04-22T20:00:00-03:30"),
        ("201904 2T200000+1000_REC", "2019-04-02T20:00:00+10:00"),
        ("AMAR173.4.20190916T061248Z", "2019-09-16T06:12:48+00:00"),
        ("20190916_061248_Zostera", "2019-09-16T06:12:48"),
        ("20190916_061248_UTC+2", "2019-09-16T06:12:48+02:00"),
        ("20190522_060000-0700", "2019-05-22T06:00:00"),  # may be a time range
        ("channelA_2021-10-11_13-11-09", "2021-10-11T13:11:09"),
        ("2021-10-11 13.11.09", "2021-10-11T13:11:09"),
        ("20211011131109", "2021-10-11T13:11:09"),
        ("sample_220925_223450", "2022-09-25T22:34:50"),
        ("S20220314T051500250+1000_E20220314T052000125+1000", "2022-03-14T05:15:00.250000+10:00"),
        ("S20220314T051500250125-0330_E20220314T052000125000-0330", "2022-03-14T05:15:00.250125-03:30"),
        ("20220314_051500250", "2022-03-14T05:15:00.250000"),
        ("2024-05-02-birdnet-04:31:15", "2024-05-02T04:31:15"),
        ("2024-05-02-birdnet-RTSP_2-04_31_15", "2024-05-02T04:31:15"),
        ("Tawny_Owl-85-2024-05-02-birdnet-04\uf02231\uf02215", "2024-05-02T04:31:15"),
        ("20210704T160000+00", "2021-07-04T16:00:00+00:00"),
        ("20210704T160000-05_REC", "2021-07-04T16:00:00-05:00"),
        ("20210704_160000+10", "2021-07-04T16:00:00+10:00"),
        ("20210704_160000-05", "2021-07-04T16:00:00"),  # may be a counter
        ("20210704_160000_-10dB", "2021-07-04T16:00:00"),
        ("pond_20190522_0630", "2019-05-22T06:30:00"),
        *((stem, None) for stem in ("20190522", "20191322_060000", "20190230_060000", "20190522_250000", "5f3a9c21")),
        *((stem, None) for stem in ("nips4b_003", "1-187207-A", "XC123456", "60000001", "123456789012", "210101_0012")),
    ],
)
def test_parse_file_name(stem, expected):
    parsed = parse_file_name(stem)
    assert (parsed and parsed.time.isoformat()) == expected


@given(
    time=st.datetimes(datetime(1972, 1, 1), datetime(2068, 1, 1)),
    quarters=st.integers(-48, 56).filter(lambda quarters: abs(quarters) % 4 != 1),
    layout=st.sampled_from(
        ["%Y%m%dT%H%M%S%z_REC", "P7_%Y%m%d_%H%M%S_%z", "%Y-%m-%d_%H-%M-%S (%z)", "5.%y%m%d%H%M%S_%z"]
    ),
)
def test_timestamp_round_trips_through_a_file_name(time, quarters, layout):
    time = time.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarters)))
    assert parse_file_name(time.strftime(layout)).time.isoformat() == time.isoformat()


@pytest.mark.parametrize(
    ("texts", "hours"),
    [
        (["UTC", "z", "0", "+00:00", "GMT"], 0),
        (["-5", "UTC-5", "utc \N{MINUS SIGN}05:00", "-0500", "-5.0"], -5),
        (["5:30", "+0530", "5.5", "5,5", "05:30:00"], 5.5),
    ],
)
def test_parse_offset(texts, hours):
    assert {parse_offset(text) for text in texts} == {timezone(timedelta(hours=hours))}
