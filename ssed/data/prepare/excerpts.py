"""Selecting and reading excerpts of annotated recordings."""

import logging
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ssed.audio import open_audio
from ssed.data.annotated import AnnotatedRecording
from ssed.structures.events import Event, to_samples
from ssed.structures.intervals import Interval, clip_events, intersect_intervals, merge_intervals

logger = logging.getLogger(__name__)

type SampleRange = tuple[int, int]  # (start, stop)


class Excerpt(NamedTuple):
    samples: np.ndarray
    onset: float  # seconds in the recording
    offset: float
    events: list[Event]  # of every class, relative to `onset`


def iter_clip_ranges(recording: AnnotatedRecording, length: float, hop: float) -> Iterator[SampleRange]:
    """Cover every annotated interval. Its last clip is aligned to its end, and a short interval is one short clip."""
    size, step = (max(to_samples(seconds, recording.info.sample_rate), 1) for seconds in (length, hop))
    for first, stop in to_sample_ranges(recording, merge_intervals(recording.annotated_intervals)):
        for start in (*range(first, stop - size, step), max(stop - size, first)):
            yield start, min(start + size, stop)


def iter_padded_events(recording: AnnotatedRecording, label: str, padding: float) -> Iterator[Interval]:
    """Padding stays within the annotated interval, and never truncates another event: that would bias the decoder."""
    annotated, events = merge_intervals(recording.annotated_intervals), merge_intervals(recording.events)
    for onset, offset, *_ in (event for event in recording.events if event.label == label):
        start, end = onset - padding, offset + padding
        first, last = _find_enclosing(start, events), _find_enclosing(end, events)
        start, end = first[1] if first[1] <= onset else start, last[0] if last[0] >= offset else end
        yield from (part for part in intersect_intervals(start, end, annotated) if part[0] <= onset <= part[1])


def _find_enclosing(time: float, merged: list[Interval]) -> Interval:
    """Return the interval that strictly contains `time`, or else (time, time)."""
    index = bisect_left(merged, time, key=itemgetter(0)) - 1
    return merged[index] if index >= 0 and time < merged[index][1] else (time, time)


def to_sample_ranges(recording: AnnotatedRecording, intervals: Iterable[Interval]) -> list[SampleRange]:
    rate = recording.info.sample_rate
    return [(to_samples(onset, rate), to_samples(offset, rate)) for onset, offset in intervals]


def read_excerpts(recording: AnnotatedRecording, ranges: Iterable[SampleRange]) -> Iterator[Excerpt]:
    """Ranges without audio, such as those past the end of a damaged file, are skipped."""
    if not (ranges := list(ranges)):
        return
    rate, times = recording.info.sample_rate, np.array([event[:2] for event in recording.events]).reshape(-1, 2)
    with open_audio(recording.info.path) as audio:
        for start, stop in ranges:
            if len(samples := audio.read(start, stop - start)):
                onset, offset = start / rate, (start + len(samples)) / rate
                indices = np.flatnonzero((times[:, 0] < offset) & (times[:, 1] >= onset))
                events = clip_events((recording.events[index] for index in indices), [(onset, offset)])
                yield Excerpt(samples, onset, offset, shift_events(events, -onset))
        for warning in dict.fromkeys(audio.warnings):
            logger.warning("warning: %s: %s", recording.info.path, warning)


def shift_events(events: Iterable[Event], seconds: float) -> list[Event]:
    return [event._replace(onset=event.onset + seconds, offset=event.offset + seconds) for event in events]
