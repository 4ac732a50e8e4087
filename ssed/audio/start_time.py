"""Resolving a recording's start time and site from its metadata, its name and the user's settings."""

import glob
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from pathlib import Path

from ssed.audio.decoder import AudioDecoder
from ssed.audio.deployments import ZONE_HELP, Deployment, DeploymentTable
from ssed.audio.files import is_audio_name
from ssed.audio.formats import open_decoder
from ssed.audio.segments import find_segment_offset
from ssed.audio.timestamps import is_plausible_timestamp, parse_file_name, parse_zone
from ssed.errors import ConfigError, InputError
from ssed.utils.tables import quote_text

MAX_SERIES_GAP = timedelta(days=7)  # a longer gap starts a new deployment, with a reset clock
EARLY_AUDIOMOTH = "at gain setting"  # firmware whose comment may have a wrong time in zones such as UTC+5:30
NAME_TOLERANCE = timedelta(minutes=1)
MIN_SEGMENT_OFFSET, MAX_SEGMENT_OFFSET = timedelta(seconds=1), timedelta(days=1)
SERIES_DEPTH = 4  # trailing directory names that may vary within a series, as in 2024/03/31/Data
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", rf"(?:1[0-2]|0?[1-9]|{_MONTH_NAME})", r"(?:[12]\d|3[01]|0?[1-9])"
_PERIOD_FORMS = (
    f"{_YEAR}[-_. ]?{_MONTH}(?:[-_. ]?{_DAY})?",
    f"{_DAY}[-_. ]?(?:{_DAY}|{_MONTH_NAME})[-_. ]?{_YEAR}",
    r"\d\d[-_.]?[01]\d[-_.]?[0-3]\d",
    f"{_MONTH_NAME}[-_. ]?(?:{_YEAR}|{_DAY})",
    f"^{_YEAR}$",
    r"(?:day|night|week)[-_ ]?\d+",
)
_PERIOD = re.compile(rf"(?<!\d)(?:{'|'.join(_PERIOD_FORMS)})(?!\d)", re.IGNORECASE)  # in a directory name
_MONTH_OR_DAY = re.compile(rf"(?:\d{{1,3}}|{_MONTH_NAME}|\d\d[-_.]?\d\d)", re.IGNORECASE)

type SeriesStarts = dict[Path, datetime]  # by recording
type ResolvedMetadata = tuple[datetime | None, str | None, float | None, float | None]  # start, site, position


@dataclass(frozen=True)
class Clock:
    """Localizes naive start times by their directory's row in `deployments`, or else by `timezone`.

    A start time with a zone always has a fixed offset, so adding seconds to it is exact across daylight saving.
    """

    timezone: str | None = None
    deployments: Path | None = None
    _zone: tzinfo | None = field(init=False, repr=False, compare=False)
    _table: DeploymentTable | None = field(init=False, repr=False, compare=False)
    _rows: dict[Path, Deployment | None] = field(init=False, repr=False, compare=False, default_factory=dict)
    _series: dict[tuple[Path, str], SeriesStarts] = field(init=False, repr=False, compare=False, default_factory=dict)

    def __post_init__(self) -> None:
        zone = parse_zone(self.timezone) if self.timezone else None
        if self.timezone and zone is None:
            raise ConfigError(f"the time zone {quote_text(self.timezone)} is not {ZONE_HELP}")
        object.__setattr__(self, "_zone", zone)
        object.__setattr__(self, "_table", DeploymentTable(Path(self.deployments)) if self.deployments else None)

    def resolve_metadata(self, decoder: AudioDecoder) -> ResolvedMetadata:
        path, metadata = Path(os.path.normpath(decoder.file.path.absolute())), decoder.metadata
        deployment = self._find_deployment(path.parent)
        if self._table and self._rows[path.parent] is None:
            decoder.add_warning("is in no directory that the deployments table lists")
        start = _select_declared_start(decoder)
        if start and not start.tzinfo and (zone := deployment.zone or self._zone):
            start = self._localize_start(path, start, zone, decoder)
        start = start and _add_segment_offset(decoder, start)
        latitude, longitude = deployment.position or metadata.position or (None, None)
        return start, deployment.site or metadata.site, latitude, longitude

    def find_series_start(self, path: Path) -> datetime | None:
        """Return the start of the recording's series, or None if its zone is not one with daylight saving rules."""
        zone = self._find_deployment(path.parent).zone or self._zone
        if zone is None or isinstance(zone, timezone):
            return None
        if (directories := _get_series_directories(path.parent)) not in self._series:
            self._series[directories] = _find_series_starts(*directories)
        return self._series[directories].get(path)

    def _find_deployment(self, directory: Path) -> Deployment:
        if self._table and directory not in self._rows:
            self._rows[directory] = self._table.find_deployment(directory)
        return self._rows.get(directory) or Deployment()

    def _localize_start(self, path: Path, start: datetime, zone: tzinfo, decoder: AudioDecoder) -> datetime:
        """Recorders do not follow daylight saving: they keep the UTC offset of their deployment date."""
        if isinstance(zone, timezone):
            return start.replace(tzinfo=zone)
        series_start = self.find_series_start(path) or start
        fixed_zone = timezone(zone.utcoffset(series_start) or timedelta())
        if fixed_zone.utcoffset(None) != zone.utcoffset(start):
            decoder.add_warning(
                f"is assumed to be in {fixed_zone}, as its series began on {series_start:%Y-%m-%d} and recorders "
                "ignore daylight saving; if the clock was changed, give its offset instead of the zone's name"
            )
        return start.replace(tzinfo=fixed_zone)


@lru_cache(maxsize=4096)
def _get_series_directories(directory: Path) -> tuple[Path, str]:
    """Return a root and a glob pattern for the directories whose paths differ from `directory` only in a period."""
    root, follows_period = directory, False
    patterns: list[str] = []
    names = directory.parts[1:][-SERIES_DEPTH:]
    for depth, name in enumerate(names):
        literals = ["", ""] if follows_period and _MONTH_OR_DAY.fullmatch(name) else _PERIOD.split(name)
        follows_period = literals == ["", ""]
        if len(literals) > 1 and not patterns:
            root = directory.parents[len(names) - depth - 1]
        if len(literals) > 1 or patterns:
            patterns.append("*".join(map(glob.escape, literals)))
    return root, "/".join([*patterns, "*"])


def _find_series_starts(root: Path, pattern: str) -> SeriesStarts:
    """A series is the files with one name prefix and no gap above MAX_SERIES_GAP."""
    timestamps = sorted(
        (*entry, path)
        for path in root.glob(pattern)
        if is_audio_name(path.name)
        and _get_series_directories(path.parent) == (root, pattern)
        and (entry := _read_prefix_and_time(path))
        and not entry[1].tzinfo
    )
    series_starts: SeriesStarts = {}
    previous_prefix, previous_time, series_start = None, datetime.min, datetime.min
    for prefix, time, path in timestamps:
        if prefix != previous_prefix or time - previous_time > MAX_SERIES_GAP:
            series_start = time
        series_starts[path], previous_prefix, previous_time = series_start, prefix, time
    return series_starts


def _read_prefix_and_time(path: Path) -> tuple[str, datetime] | None:
    """Only a file without a time in its name is opened. Its prefix is its name without digits."""
    if parsed := parse_file_name(path.stem):
        return parsed.prefix, parsed.time
    with suppress(InputError, OSError), open_decoder(path) as decoder:
        if start := _select_declared_start(decoder):
            return re.sub(r"\d+", "#", path.stem), start
    return None


def _add_segment_offset(decoder: AudioDecoder, start: datetime) -> datetime | None:
    if (offset := find_segment_offset(decoder, start)) is None:
        decoder.add_warning(
            f"may be cut from a longer recording that began at {start.isoformat()}, at an unknown offset, so its start "
            "time counts as unknown; put its start time in its name, as YYYYMMDD_HHMMSS"
        )
        return None
    parsed = parse_file_name(decoder.file.path.stem)
    if offset and not decoder.metadata.timestamps and parsed and parsed.tail[1:].isdigit():
        start = start.replace(microsecond=0)  # the counter in the name was parsed as milliseconds
    return start + offset


def _select_declared_start(decoder: AudioDecoder) -> datetime | None:
    """Return the first plausible time in the metadata, or else in the name, or else in the bext chunk."""
    metadata, parsed = decoder.metadata, parse_file_name(decoder.file.path.stem)
    candidates = [*metadata.timestamps, *filter(None, [parsed.time if parsed else metadata.origination_time])]
    if not (plausible := list(filter(is_plausible_timestamp, candidates))):
        if candidates:
            decoder.add_warning(f"is dated {candidates[0].date()}: its clock was not set, so its start is unknown")
        return None
    start = plausible[0]
    for other in plausible[1:]:
        if not start.tzinfo and _get_naive_difference(start, other) < NAME_TOLERANCE:
            start = start.replace(tzinfo=other.tzinfo)
    if parsed is None or not is_plausible_timestamp(parsed.time):
        return start
    if metadata.is_ffmpeg_output and not _is_same_instant(start, parsed.time):
        name_start = parsed.time.replace(tzinfo=parsed.time.tzinfo or start.tzinfo)
        offset = name_start - start.replace(tzinfo=start.tzinfo or name_start.tzinfo)
        if offset > MAX_SEGMENT_OFFSET:  # as with `-strftime 1`, which names segments by the time of the cutting
            decoder.add_warning(f"is named {offset.days} d after ffmpeg's timestamp; the start time counts as unknown")
            return None
        if offset >= MIN_SEGMENT_OFFSET:  # a segment that is named after its start
            return name_start
    if _get_naive_difference(start, parsed.time) < NAME_TOLERANCE:
        return start
    if EARLY_AUDIOMOTH in metadata.comment and (start.utcoffset() or timedelta()) % timedelta(hours=1):
        return parsed.time.replace(tzinfo=parsed.time.tzinfo or start.tzinfo)
    if not _is_same_instant(start, parsed.time):
        decoder.add_warning(f"has one start time in its name and another in its metadata; using the latter, {start}")
    return start


def _get_naive_difference(first: datetime, other: datetime) -> timedelta:
    """Return the absolute difference, ignoring time zones."""
    return abs(first.replace(tzinfo=None) - other.replace(tzinfo=None))


def _is_same_instant(start: datetime, name_time: datetime) -> bool:
    """A naive `name_time` is interpreted as UTC."""
    if start.tzinfo and name_time.tzinfo:
        return abs(start - name_time) < NAME_TOLERANCE
    return bool(start.tzinfo) and _get_naive_difference(start.astimezone(UTC), name_time) < NAME_TOLERANCE
