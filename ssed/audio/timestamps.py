"""Parsing timestamps and time zones in metadata, file names and options."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

MAX_OFFSET = timedelta(hours=14)

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-]?)(?:(\d\d?)(?::?([0-5]\d)(?::00)?)?|(\d\d?[.,]\d+))H?")
_AUDIOMOTH = re.compile(r"Recorded at (\d\d:\d\d:\d\d(?:\.\d+)?) (\d\d)/(\d\d)/(\d{4}) \((UTC[^)]*)\)")
_TIMESTAMP = re.compile(r"(\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d(?::?\d\d(?:\.\d+)?)?) ?(.*)")
_HEXADECIMAL = re.compile(r"(?=\d*[A-F])(5[89A-F][\dA-F]{6}|6[0-3][\dA-F]{6})T?")  # Unix time, 2017 to 2022

_DATE = r"(?P<year>(?:19|20)\d\d)(?P<dash>[-_.]?)(?P<month>[ 01]\d)(?P=dash)(?P<day>[ 0-3]\d)"
_SHORT_DATE = r"(?P<year>\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)"
_MINUTE = r"(?P<hour>[0-2]\d)[-_.:h]?(?P<minute>[0-5]\d)"
_SECOND = r"[-_.:m]?(?P<second>[0-5]\d)(?:(?:\.|_(?=\d{3}(?!\d)))(?P<fraction>\d{3,6}))?"
_SECOND_AND_BARE_FRACTION = r"(?P<second>[0-5]\d)(?P<fraction>\d{3}|\d{6})"
_COLON = "[-_.:\uf022\uf03a]?"  # as file systems without colons replace it
_BIRDNET_PI_TIME = rf"(?P<hour>[0-2]\d){_COLON}(?P<minute>[0-5]\d){_COLON}(?P<second>[0-5]\d)"
_NUMERIC_ZONE = r"[+-][01]\d(?::?(?:00|30|45)|(?![:A-Za-z]))(?!\d)"
_ZONE = rf"(?:[_ ]?\(?(?P<zone>(?:Z|UTC(?:[+-]\d\d?(?::?[0-5]\d)?)?)(?![A-Za-z])|{_NUMERIC_ZONE}))?"
_NAME_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}(?!\d){_ZONE}", re.ASCII)
    for pattern in (
        rf"{_DATE}(?P<separator>[-_T $]{{0,3}}){_MINUTE}{_SECOND}",
        rf"(?<=\d\.){_SHORT_DATE}(?P<separator>){_MINUTE}{_SECOND}",  # SoundTrap
        rf"{_SHORT_DATE}(?P<separator>[-_T])(?=\d{{6}}){_MINUTE}{_SECOND}",
        rf"{_DATE}(?P<separator>[-_T ]){_MINUTE}{_SECOND_AND_BARE_FRACTION}",  # BAR-LT
        rf"{_DATE}(?P<separator>-birdnet-(?:RTSP_\d+-)?){_BIRDNET_PI_TIME}",
        rf"{_DATE}(?P<separator>[-_T ]){_MINUTE}",
    )
]


class FileNameTime(NamedTuple):
    prefix: str  # the text before the time, usually the recorder
    time: datetime
    tail: str  # the text after it; includes `_250`, which may be milliseconds or a counter


def parse_offset(text: str) -> timezone | None:
    """Parse a UTC offset such as `UTC`, `+1`, `-03:30`, `+0545`, `UTC+10` or `5.5`."""
    text = "".join(text.upper().replace("\N{MINUS SIGN}", "-").split())
    if text in ("UTC", "GMT", "Z"):
        return UTC
    if not (match := _OFFSET.fullmatch(text)):
        return None
    sign, hours, minutes, decimal = match.groups()
    offset = timedelta(hours=float((hours or decimal).replace(",", ".")), minutes=int(minutes or 0))
    if offset > MAX_OFFSET or offset % timedelta(minutes=15):  # 5.30 is a mistake for 5:30
        return None
    return timezone(-offset if sign == "-" else offset)


def parse_zone(text: str) -> tzinfo | None:
    """Parse a UTC offset or a case-insensitive IANA name."""
    if offset := parse_offset(text):
        return offset
    name = _get_zone_names().get(text.strip().replace(" ", "_").lower())
    return ZoneInfo(name) if name else None


@cache
def _get_zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def parse_timestamp(text: str) -> datetime | None:
    """Parse ISO 8601, with any offset that `parse_offset` accepts."""
    if match := _TIMESTAMP.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(match[1]).replace(tzinfo=parse_offset(match[2]))
    return None


def parse_audiomoth_comment(comment: str) -> datetime | None:
    match = _AUDIOMOTH.search(comment)
    return parse_timestamp(match.expand(r"\4-\3-\2T\1\5")) if match else None


def parse_file_name(stem: str) -> FileNameTime | None:
    """Return the first timestamp in a file name."""
    if match := _HEXADECIMAL.fullmatch(stem):
        return FileNameTime("", datetime.fromtimestamp(int(match[1], 16), UTC), stem[8:])
    for pattern in _NAME_PATTERNS:
        for match in pattern.finditer(stem):
            with suppress(ValueError):
                has_trailing_fraction = match.groupdict().get("fraction") and not match["zone"]
                tail = stem[match.end("second") if has_trailing_fraction else match.end() :]
                return FileNameTime(stem[: match.start()], _build_datetime(match), tail)
    return None


def _build_datetime(match: re.Match[str]) -> datetime:
    parts = match.groupdict("")
    year, month, day, hour, minute = (int(parts[name]) for name in ("year", "month", "day", "hour", "minute"))
    if year < 100:
        year += 1900 if year >= 69 else 2000
    second, microsecond = int(parts.get("second", 0)), int(parts.get("fraction", "").ljust(6, "0"))
    # Outside ISO 8601, 060000-0700 may be a time range or a counter.
    is_hyphenated = parts["zone"].startswith("-") and match.string[match.start("zone") - 1].isdigit()
    zone = None if is_hyphenated and parts["separator"] != "T" else parse_offset(parts["zone"])
    return datetime(year, month, day, hour, minute, second, microsecond, zone)


def is_plausible_timestamp(time: datetime) -> bool:
    """False for the default dates of an unset clock, and for dates after next year."""
    return 1972 <= time.year <= datetime.now().year + 1 and (time.year, time.month) not in ((1980, 1), (2000, 1))
