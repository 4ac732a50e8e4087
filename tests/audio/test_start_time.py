import pickle
import struct
from datetime import datetime, timedelta

import pytest

from ssed.audio import Clock, probe
from ssed.errors import ConfigError
from tests.audio.factories import (
    build_chunk,
    build_comment_chunk,
    build_guano_chunk,
    generate_chirp,
    generate_int16_noise,
    write_audio,
    write_wav,
)


def get_start_text(path, clock=None):
    time = probe(path, clock).start
    return time and time.isoformat()


def build_audiomoth_chunk(time, zone="UTC", gain="at medium gain"):
    return build_comment_chunk(
        f"Recorded at {time} ({zone}) by AudioMoth 24E144055E080032 {gain} while battery was 4.2V."
    )


def build_bext_chunk(origination_time, originator=b"ZOOM H5"):
    return build_chunk(b"bext", (bytes(256) + originator.ljust(64, b"\0") + origination_time).ljust(602, b"\0"))


def build_wamd_chunk(fields):
    return build_chunk(b"wamd", b"".join(struct.pack("<HI", key, len(value)) + value for key, value in fields.items()))


@pytest.mark.parametrize("zone", ["Mars/Olympus", "+25", "5.30", "Europe"])
def test_unknown_zone_is_rejected(zone):
    with pytest.raises(ConfigError, match="is not an offset such as"):
        Clock(zone)


@pytest.mark.parametrize(
    ("name", "metadata", "expected"),
    [
        ("a", build_audiomoth_chunk("23:32:00 01/05/2021"), "2021-05-01T23:32:00+00:00"),
        ("a", build_audiomoth_chunk("23:32:00 01/05/2021", "UTC-3:30"), "2021-05-01T23:32:00-03:30"),
        ("20210501_233200", build_audiomoth_chunk("23:32:00 01/05/2021", "UTC+1"), "2021-05-01T23:32:00+01:00"),
        ("20210501_223200", build_audiomoth_chunk("23:32:00 01/05/2021", "UTC+1"), "2021-05-01T23:32:00+01:00"),
        (
            "20190501_120000",
            build_audiomoth_chunk("11:30:00 01/05/2019", "UTC+5:30", "at gain setting 2"),
            "2019-05-01T12:00:00+05:30",
        ),
        ("a", build_guano_chunk("Timestamp: 2024-09-03 20:26:15+0100"), "2024-09-03T20:26:15+01:00"),
        ("a", build_guano_chunk("Timestamp: 2024-09-03T20:26:15.5-4:00"), "2024-09-03T20:26:15.500000-04:00"),
        ("a", build_guano_chunk("Timestamp: 2024-09-03T20:26:15"), "2024-09-03T20:26:15"),
        ("20240903T202615Z", build_guano_chunk("Timestamp: 2024-09-03T20:26:15"), "2024-09-03T20:26:15+00:00"),
        ("20240903_202615", build_guano_chunk("Timestamp: yesterday"), "2024-09-03T20:26:15"),
        ("a", build_wamd_chunk({0: b"\1\0", 5: b"2019-05-22 06:00:00+02:00"}), "2019-05-22T06:00:00+02:00"),
        (
            "20210501_233200",
            build_audiomoth_chunk("00:03:00 01/01/1970"),
            "2021-05-01T23:32:00",
        ),  # corrected by renaming
        ("240919_003", build_bext_chunk(b"2024-09-1922:10:05"), "2024-09-19T22:10:05"),
        ("ZOOM0001", build_bext_chunk(b"2024:09:1922-10-05"), "2024-09-19T22:10:05"),
        ("20240918_050000", build_bext_chunk(b"2024-09-1922:10:05"), "2024-09-18T05:00:00"),
        ("export", build_bext_chunk(b"2024-09-1922:10:05", b"REAPER"), None),
        ("a", build_bext_chunk(b""), None),
    ],
    ids=range(17),
)
def test_start_time_from_metadata(tmp_path, name, metadata, expected):
    path = write_wav(tmp_path / f"{name}.wav", after=metadata)
    assert (get_start_text(path), probe(path).warnings) == (expected, ())


@pytest.mark.parametrize("location", [b"-27.3888+152.8808", b"[-27.3888 152.8808]", b"-27.3888+152.8808+12/"])
def test_flac_comments(tmp_path, location):
    path = write_audio(tmp_path / "20190422T200000+1000_REC.flac", generate_chirp(500))
    tags = b"RecordingStart=2019-04-22T20:00:01.25+1000", b"SensorLocation=" + location
    content = path.read_bytes()
    comments = struct.pack("<II", 0, len(tags)) + b"".join(struct.pack("<I", len(tag)) + tag for tag in tags)
    blocks = content[:42] + b"\x84" + len(comments).to_bytes(3) + comments
    path.write_bytes(blocks + content[content.index(b"\xff\xf8") :])
    assert get_start_text(path) == "2019-04-22T20:00:01.250000+10:00"
    assert (probe(path).latitude, probe(path).longitude) == (-27.3888, 152.8808)


def test_name_that_contradicts_the_metadata_gives_a_warning(tmp_path):
    info = probe(write_wav(tmp_path / "20210501_234200.wav", before=build_audiomoth_chunk("23:32:00 01/05/2021")))
    assert info.start.minute == 32 and "another in its metadata" in info.warnings[0]


@pytest.mark.parametrize("stem", ["19700101_000312", "20000102_060000", "7.700101000000", "20991231_000000"])
def test_an_unset_clock_is_unknown(tmp_path, stem):
    info = probe(write_wav(tmp_path / f"{stem}.wav"), Clock("UTC"))
    assert info.start is None and "clock was not set" in info.warnings[0]


def test_timezone_applies_only_to_naive_times(tmp_path):
    clock = pickle.loads(pickle.dumps(Clock("america/new york")))
    assert get_start_text(write_wav(tmp_path / "20190122_060000.wav"), clock) == "2019-01-22T06:00:00-05:00"
    assert get_start_text(write_wav(tmp_path / "20190522_060000Z.wav"), clock) == "2019-05-22T06:00:00+00:00"
    assert get_start_text(write_wav(tmp_path / "undated.wav"), clock) is None


def test_a_recorder_keeps_its_offset_across_daylight_saving(tmp_path):
    offsets = {"A_20190330": 1, "A_20190331": 1, "A_20190405": 1, "A_20190701": 2, "B_20190405": 2}
    paths = [write_wav(tmp_path / f"{name}_023000.wav") for name in offsets]
    infos = [probe(path, Clock("Europe/Oslo")) for path in paths]
    assert [info.start.utcoffset() / timedelta(hours=1) for info in infos] == list(offsets.values())
    assert "series began on 2019-03-30" in infos[2].warnings[0] and not infos[3].warnings
    assert (infos[0].start + timedelta(days=2)).utcoffset() == timedelta(hours=1)


@pytest.mark.parametrize(
    "layout",
    [
        *("{site}/%Y%m%d", "{site}/%Y-%m-%d/Data", "{site}/%Y/%m/%d", "{site}/%Y/%B", "%d.%m.%Y/{site}"),
        *("{site}_%y%m%d", "{site} [a]/%Y-%m/%d", "{site}/night %j"),
    ],
)
@pytest.mark.parametrize(("first_day", "offset_hours"), [(datetime(2019, 3, 29), 1), (datetime(2019, 10, 25), 2)])
def test_a_series_continues_across_dated_directories(tmp_path, layout, first_day, offset_hours):
    def write_days(site, day_indices):
        times = [first_day + timedelta(days=index, hours=4) for index in day_indices]
        return [write_wav(tmp_path / time.strftime(f"{layout}/%Y%m%d_%H%M%S.WAV".format(site=site))) for time in times]

    spanning, later = write_days("site1", range(10)), write_days("site2", range(4, 10))
    clock = Clock("Europe/Oslo")
    assert {probe(path, clock).start.utcoffset() for path in spanning} == {timedelta(hours=offset_hours)}
    assert {probe(path, clock).start.utcoffset() for path in later} == {timedelta(hours=3 - offset_hours)}
    assert get_start_text(spanning[-1], Clock("Europe/Oslo")) == get_start_text(spanning[-1], clock)


def test_a_series_of_undated_names_keeps_its_offset(tmp_path):
    paths = [
        write_wav(tmp_path / f"ZOOM{day}.WAV", before=build_bext_chunk(b"2019-10-%d04:00:00" % day)) for day in (26, 28)
    ]
    assert get_start_text(paths[1], Clock("Europe/Oslo")) == "2019-10-28T04:00:00+02:00"


@pytest.mark.parametrize(
    ("metadata", "rate", "factor"),
    [
        (build_guano_chunk("TE: 10", "Samplerate: 384000"), 38_400, 10),
        (build_guano_chunk("TE: 10"), 38_400, 10),
        (build_wamd_chunk({0x0F: b"\x0a\0"}), 38_400, 10),
        (build_guano_chunk("TE: 10", "Samplerate: 384000"), 384_000, 1),
        (build_guano_chunk("TE: 0"), 384_000, 1),
    ],
    ids=range(5),
)
def test_time_expansion_is_undone(tmp_path, metadata, rate, factor):
    info = probe(write_wav(tmp_path / "a.wav", generate_int16_noise(3_840), rate, after=metadata))
    assert (info.sample_rate, info.duration, info.time_expansion) == (384_000, 0.01, factor)
    assert len(info.warnings) == (factor > 1)


@pytest.mark.parametrize(
    ("metadata", "position"),
    [
        (build_guano_chunk("Loc Position: 37.1878 -86.1057"), (37.1878, -86.1057)),
        (build_wamd_chunk({6: b"WGS84,27.5,S,53.25,W,10"}), (-27.5, -53.25)),
        (build_guano_chunk("Loc Position: 0.0 0.0"), (None, None)),
        (build_wamd_chunk({0x14: b"WGS84,27.5,N,53.25,E"}), (27.5, 53.25)),
        (build_wamd_chunk({0x14: b",27.50000,S,153.25000,E,"}), (-27.5, 153.25)),
        (build_wamd_chunk({6: b",27.5,N,053.25,W", 0x14: b",1.0,N,2.0,E"}), (27.5, -53.25)),
        (
            build_wamd_chunk({6: b",0.00000,N,0.00000,W", 0x14: b",1.5,N,2.5,E"})
            + build_guano_chunk("Loc Position: 0 0"),
            (1.5, 2.5),
        ),
        (build_wamd_chunk({0x14: b",,,,"}), (None, None)),
    ],
    ids=range(8),
)
def test_position_from_metadata(tmp_path, metadata, position):
    info = probe(write_wav(tmp_path / "a.wav", after=metadata))
    assert (info.latitude, info.longitude) == position
