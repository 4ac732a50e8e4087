"""Converting label times to real seconds within a recording: from clock time, and from playback time."""

import logging
import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path

from ssed.audio import AudioInfo
from ssed.audio.timestamps import parse_zone
from ssed.data.annotated import LabelOptions
from ssed.data.coverage import BEGIN, END, SIGNIFICANCE_LEVEL, extract_markers
from ssed.errors import InputError
from ssed.structures.events import Event
from ssed.structures.intervals import Interval, get_extent, intersect_intervals, merge_intervals

logger = logging.getLogger(__name__)

MARGIN_SECONDS = {"check": 600.0, "labelled": 0.0, "whole": math.inf}  # annotated around a table's labels, by coverage
ZONE_SAMPLE_SIZE = 1000
ROUNDING_TOLERANCE = 1.01
_ZONES = [timezone(timedelta(minutes=minutes)) for minutes in range(-12 * 60, 14 * 60 + 1, 30)]
_HINT = "Set LABELS.TIMELINE to 'real' if so, or to 'playback' if they were drawn on the file as it plays"


def align_to_recordings(
    table: Path, labels: Sequence[tuple[datetime, Event]], recordings: Sequence[AudioInfo], options: LabelOptions
) -> dict[Path, tuple[list[Event], list[Interval] | None]]:
    """Return the events and the annotated intervals of each recording that the clock-time `labels` cover."""
    if not (dated := [(info.start, info) for info in recordings if info.start]):
        raise InputError(table, "its labels are in clock time, but no recording in its directory has a start time")
    if undated := next((info.path for info in recordings if not info.start), None):
        logger.warning(
            "%s: its labels cannot be aligned to recordings without a start time, such as %s", table, undated
        )
    if requested_zone := options.clock.timezone and parse_zone(options.clock.timezone):
        zone = _match_recorder_offset(requested_zone, [start for start, _ in dated])
    else:
        zone = _infer_zone(table, [timestamp for timestamp, _ in labels], dated)
    origin = _localize(dated[0][0], zone).astimezone(UTC)  # a nearby origin preserves microsecond precision

    def to_seconds(timestamp: datetime) -> float:
        return (_localize(timestamp, zone) - origin).total_seconds()

    timeline = sorted(((to_seconds(start), info) for start, info in dated), key=lambda pair: pair[0])
    rows = [_shift_event(event, to_seconds(timestamp)) for timestamp, event in labels]
    events, annotated = extract_markers(table, rows, lambda time: str(origin + timedelta(seconds=time)))
    # If unlabelled recordings are background, so is the remainder of the labelled ones.
    coverage = "whole" if options.unlabelled == "background" and options.coverage == "check" else options.coverage
    is_marked = annotated is not None or coverage == "whole"
    if annotated is None:
        onset, offset = get_extent(events)
        annotated = [(onset - MARGIN_SECONDS[coverage], offset + MARGIN_SECONDS[coverage])]

    aligned: dict[Path, tuple[list[Event], list[Interval] | None]] = {}
    pending, active, matched = sorted(events, key=lambda event: event.onset, reverse=True), list[Event](), set[Event]()
    for index, (start, info) in enumerate(timeline):
        end = start + info.duration
        while pending and pending[-1].onset < end:
            active.append(pending.pop())
        active = [event for event in active if event.offset > start or event.onset >= start]
        if active and index:
            _check_not_simultaneous(table, timeline[index - 1], (start, info))
        matched.update(active)
        intervals = [(onset - start, offset - start) for onset, offset in intersect_intervals(start, end, annotated)]
        if intervals:
            aligned[info.path] = [_shift_event(event, -start) for event in active if event.onset < end], intervals
    if events and not matched:
        raise InputError(
            table,
            f"none of its labels (one is at {labels[0][0]}) falls in a recording (one starts at {dated[0][0]}); "
            "check the dates and LABELS.TIMEZONE",
        )
    if unmatched_count := len(set(events) - matched):
        logger.warning("%s: %d of its %d labels fall in no recording", table, unmatched_count, len(events))
    labelled_paths = [path for path in aligned if aligned[path][0]]
    if len(labelled_paths) == 1 and not is_marked:  # equivalent to a label file for that recording
        aligned[labelled_paths[0]] = aligned[labelled_paths[0]][0], None
    return aligned


def _check_not_simultaneous(table: Path, earlier: tuple[float, AudioInfo], later: tuple[float, AudioInfo]) -> None:
    """Overlapping clips from one recorder share a directory and have different start times. Others are ambiguous."""
    (start, first), (next_start, second) = earlier, later
    is_other_recorder = first.path.parent != second.path.parent or next_start - start < 1
    if is_other_recorder and start + first.duration - next_start > min(first.duration, second.duration) / 2:
        raise InputError(
            table,
            f"its labels may belong to {first.path} or {second.path}, which ran at the same time; "
            "give each recorder a separate directory and table, or add a 'file' column",
        )


def _match_recorder_offset(zone: tzinfo, starts: Sequence[datetime]) -> tzinfo:
    """Return the recorder's fixed UTC offset if it was set in `zone`, since recorders ignore daylight saving time."""
    first = min(starts, key=lambda start: _localize(start, UTC))
    has_fixed_offset = len({start.utcoffset() for start in starts}) == 1
    if first.tzinfo and has_fixed_offset and first.utcoffset() == zone.utcoffset(first.replace(tzinfo=None)):
        return first.tzinfo
    return zone


def _infer_zone(table: Path, timestamps: Sequence[datetime], dated: Sequence[tuple[datetime, AudioInfo]]) -> tzinfo:
    """Return the zone of naive times: the only one that puts all labels in recordings, if it is UTC or stated."""
    offsets = {timestamp.utcoffset() for timestamp in (*timestamps, *(start for start, _ in dated))}
    if None not in offsets or offsets == {None}:
        return UTC
    timestamps = sorted(timestamps, key=lambda timestamp: _localize(timestamp, UTC))
    sample = [*timestamps[:: 1 + len(timestamps) // ZONE_SAMPLE_SIZE], timestamps[-1]]

    def is_consistent(zone: tzinfo) -> bool:
        starts = ((_localize(start, zone).timestamp(), info) for start, info in dated)
        recorded = merge_intervals((start, start + info.duration) for start, info in starts)
        times = (_localize(timestamp, zone).timestamp() for timestamp in sample)
        return all(next(intersect_intervals(time, time + 1, recorded), None) for time in times)

    zones = list(filter(is_consistent, _ZONES))
    if len(zones) == 1 and (zones[0] == UTC or zones[0].utcoffset(None) in offsets):
        logger.info("%s: times without a zone are read as %s, the only zone that fits the labels", table, zones[0])
        return zones[0]
    subject = "its labels" if any(timestamp.tzinfo is None for timestamp in timestamps) else "the recordings' names"
    raise InputError(table, f"{subject} state no time zone, while other times do; set LABELS.TIMEZONE or --timezone")


def _localize(timestamp: datetime, zone: tzinfo) -> datetime:
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone)


def _shift_event(event: Event, seconds: float) -> Event:
    return event._replace(onset=round(event.onset + seconds, 6), offset=round(event.offset + seconds, 6))


def convert_to_real_time(events: Iterable[Event], info: AudioInfo) -> list[Event]:
    playback, converted = info.playback, []
    for event in events:
        parts = playback.to_real(event)
        if event.label.upper() in (BEGIN, END):  # markers are matched by count, so they must not be split at gaps
            parts = [parts[0]._replace(offset=parts[-1].offset)]
        converted += parts
    return converted


def check_playback_time(files: Sequence[tuple[Path, Sequence[Event], AudioInfo]]) -> None:
    """Raise InputError if the labels of these (label file, events, recording) triples seem to be in real time."""
    for path, events, info in files:
        playback, name = info.playback, info.path.name
        duration = playback.to_playback_seconds(info.duration)
        if any(duration * ROUNDING_TOLERANCE < event.onset <= info.duration for event in events):
            raise InputError(
                path, f"has labels after the {duration:.3g} s that {name} plays for. Are they in real time? {_HINT}"
            )
        low_hz = max((event.low_hz or 0 for event in events), default=0)
        if playback.nyquist_hz * ROUNDING_TOLERANCE < low_hz < info.sample_rate / 2:
            raise InputError(
                path,
                f"has labels above the {playback.nyquist_hz:.0f} Hz that {name} plays. Are they in real time? {_HINT}",
            )
    expanded = [(path, events, info) for path, events, info in files if events and info.time_expansion > 1]
    if expanded and all(event.onset <= info.duration for _, events, info in expanded for event in events):
        path, _, info = expanded[0]
        message = (
            f"all labels on time-expanded recordings start in the first 1/{info.time_expansion} of the playback time. "
            f"Were their times divided by {info.time_expansion}? {_HINT}"
        )
        odds = math.prod(
            info.time_expansion ** len(events) for _, events, info in expanded
        )  # against uniformly distributed onsets
        if odds >= 1 / SIGNIFICANCE_LEVEL:
            raise InputError(path, message)
        logger.warning("%s: %s", path, message)
