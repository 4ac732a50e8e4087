"""Start times of files that were cut from a longer recording, and inherited its metadata or its name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import accumulate, count, takewhile
from pathlib import Path
from typing import NamedTuple

from ssed.audio.decoder import AudioDecoder
from ssed.audio.files import is_audio_name
from ssed.audio.formats import open_decoder
from ssed.audio.metadata import Metadata
from ssed.audio.timestamps import parse_audiomoth_comment, parse_file_name
from ssed.errors import InputError

MAX_PACKET_FRAMES = 8192  # ffmpeg's segment muxer cuts between packets, so the lengths of its segments vary
DURATION_TOLERANCE_SECONDS = 0.01
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
_COUNTER_WORD = re.compile(r"(?:seg|segment|part|chunk|clip|split|cut)[-_ ]?\d+$", re.IGNORECASE)
_CHANNEL = re.compile(r"(?<![a-z])(?:ch(?:an(?:nel)?)?[-_ ]?\d+|left|right|[lr])$", re.IGNORECASE)


class _Header(NamedTuple):
    path: Path
    metadata: Metadata
    duration: float
    stored_frames: int  # without the intervals that a triggered recorder omitted
    counter: int | None  # the last number in the name, apart from its date and time


def find_segment_offset(decoder: AudioDecoder, declared_start: datetime) -> timedelta | None:
    """Return the offset in the recording that began at `declared_start`, or None for a segment at an unknown one."""
    path, metadata = decoder.file.path.absolute(), decoder.metadata
    parsed = parse_file_name(path.stem)
    has_recorder_name = parsed and _has_bare_time(path) and not _has_counter(parsed.prefix)
    if has_recorder_name or _get_recording_key(path, metadata) is None:
        return timedelta()
    inherited_times = {timestamp.replace(tzinfo=declared_start.tzinfo) for timestamp in metadata.timestamps}
    if decoder.first_frame and (not inherited_times or declared_start in inherited_times):
        return timedelta(seconds=decoder.first_frame / decoder.sample_rate)
    names_by_key = _group_names(path.parent, path.parent.stat().st_mtime_ns)
    keys = {_get_group_key(path.stem), declared_start.replace(tzinfo=None, microsecond=0)}
    names = tuple(name for key in keys for name in names_by_key.get(key, ()))
    offsets = _compute_offsets(path.parent, names, _get_mtimes(path.parent, names)) if len(names) > 1 else {}
    # Alone, a file from ffmpeg may be a conversion or a segment. A conversion's name has a time and no counter.
    is_numbered = parsed and (_COUNTER_WORD.search(parsed.tail) or (metadata.timestamps and _has_counter(parsed.tail)))
    return offsets.get(path.name, None if metadata.is_ffmpeg_output and (is_numbered or not parsed) else timedelta())


def _has_counter(affix: str) -> bool:
    """Whether the text before or after the time in a name is a number, perhaps with a word such as `part`."""
    affix = affix.removeprefix("T").strip("-_. ")
    return affix.isdigit() or bool(_COUNTER_WORD.search(affix))


def _get_recording_key(path: Path, metadata: Metadata) -> tuple[object, ...] | None:
    """Return a key common to the segments of one recording, or None if the start time cannot be inherited."""
    if metadata.timestamps:
        may_be_inherited = metadata.is_ffmpeg_output or parse_audiomoth_comment(metadata.comment)
        return (metadata.timestamps[-1], metadata.comment) if may_be_inherited else None
    parsed = parse_file_name(path.stem)
    return (parsed.prefix, _LAST_NUMBER.sub("", parsed.tail)) if parsed and parsed.tail[-1:].isdigit() else None


def _has_bare_time(path: Path) -> bool:
    """Whether the name ends with its time, as a recorder writes it."""
    parsed = parse_file_name(path.stem)
    return parsed is not None and parsed.tail in ("", "T")


def _get_group_key(stem: str) -> datetime | str:
    """Return the time in a name, or else the name without its last number."""
    parsed = parse_file_name(stem)
    return parsed.time.replace(tzinfo=None, microsecond=0) if parsed else _LAST_NUMBER.sub("", stem).rstrip("-_. ")


def _get_mtimes(directory: Path, names: Sequence[str]) -> object:
    """Return a cache key that changes when a group is overwritten."""
    with suppress(OSError):
        return tuple((directory / name).stat().st_mtime_ns for name in (names[0], names[-1]))
    return None


@lru_cache(maxsize=256)  # training opens a file for every crop
def _group_names(directory: Path, _mtime: int) -> dict[datetime | str, list[str]]:
    names_by_key = defaultdict(list)
    with suppress(PermissionError):  # a file may be readable in a directory that is not
        for path in sorted(directory.iterdir()):
            if is_audio_name(path.name):
                names_by_key[_get_group_key(path.stem)].append(path.name)
    return names_by_key


@lru_cache(maxsize=1024)
def _compute_offsets(directory: Path, names: tuple[str, ...], _mtime: object) -> dict[str, timedelta | None]:
    """Return the offsets of the files that have the same recording key as another of `names`."""
    headers_by_recording = defaultdict(list)
    for name in names:
        with suppress(InputError, OSError, ZeroDivisionError):  # reported when that file itself is opened
            header = _read_header(directory / name)
            if key := _get_recording_key(header.path, header.metadata):
                headers_by_recording[key].append(header)
    offsets: dict[str, timedelta | None] = {}
    for headers in headers_by_recording.values():
        if len(headers) == 1:
            continue
        offsets |= {header.path.name: timedelta() for header in headers}
        segments = _select_segments(headers)
        for suffix in {segment.path.suffix for segment in segments}:
            offsets |= _compute_sequence_offsets([segment for segment in segments if segment.path.suffix == suffix])
    return offsets


def _read_header(path: Path) -> _Header:
    with open_decoder(path) as decoder:
        omitted_frames = decoder.gaps[-1].real_stop - decoder.gaps[-1].stored_stop if decoder.gaps else 0
        parsed = parse_file_name(path.stem)
        number = _LAST_NUMBER.search((parsed.tail.removeprefix("T") or parsed.prefix) if parsed else path.stem)
        duration, counter = decoder.frame_count / decoder.sample_rate, int(number[0]) if number else None
        return _Header(path, decoder.metadata, duration, decoder.frame_count - omitted_frames, counter)


def _select_segments(headers: list[_Header]) -> list[_Header]:
    """Of files with one start time, exclude the original recording, its copies and its channels."""
    has_ffmpeg_output = any(header.metadata.is_ffmpeg_output for header in headers)
    has_counter = any(header.counter == 0 or _COUNTER_WORD.search(header.path.stem) for header in headers)
    parsed = parse_file_name(headers[0].path.stem)
    is_numbered_by_ffmpeg = has_ffmpeg_output and parsed and _has_counter(parsed.tail)
    if not (has_counter or is_numbered_by_ffmpeg or headers[0].metadata.timestamps):
        return []  # numbers after the time in a name may also be recorders or milliseconds
    unnumbered = [header for header in headers if _has_bare_time(header.path) and header.counter is None]
    originals = [header for header in headers if _has_bare_time(header.path) and not header.metadata.is_ffmpeg_output]
    if not originals and (len({header.path.stem for header in headers}) == 1 or not (has_ffmpeg_output or has_counter)):
        durations = [header.duration for header in headers]
        if max(durations) - min(durations) < DURATION_TOLERANCE_SECONDS:
            return []
    original_durations = [header.duration for header in originals or unnumbered]
    return [
        header
        for header in headers
        if not _CHANNEL.search(header.path.stem)
        and all(abs(header.duration - duration) >= DURATION_TOLERANCE_SECONDS for duration in original_durations)
    ]


def _compute_sequence_offsets(segments: list[_Header]) -> dict[str, timedelta | None]:
    """Offsets are known only for the consecutive run of a segment muxer's output that starts at counter 0."""
    offsets: dict[str, timedelta | None] = dict.fromkeys(segment.path.name for segment in segments)
    by_counter = {segment.counter: segment for segment in segments}
    run = [by_counter[counter] for counter in takewhile(by_counter.__contains__, count())]
    if len(by_counter) == len(segments) and _is_segment_muxer_output(run):
        seconds = accumulate((segment.duration for segment in run), initial=0)
        offsets |= {segment.path.name: timedelta(seconds=offset) for segment, offset in zip(run, seconds, strict=False)}
    return offsets


def _is_segment_muxer_output(run: list[_Header]) -> bool:
    """Its segments are equal to within a packet, but for the remainder. Exactly equal clips may be from anywhere."""
    lengths = [segment.stored_frames for segment in run]
    if len(set(lengths)) < 2 or (len(run) == 2 and round(run[0].duration, 1) == run[0].duration):
        return False
    max_length, tolerance = max(lengths), min(MAX_PACKET_FRAMES, max(lengths) // 4)
    return all(length >= max_length - tolerance for length in lengths[:-1])
