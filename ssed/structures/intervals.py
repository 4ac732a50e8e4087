"""Interval arithmetic. A merged list of intervals is sorted, and its intervals neither overlap nor touch."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from ssed.structures.events import AnnotatedInterval, Event

type Interval = tuple[float, float]  # (onset, offset)
type IntervalLike = Interval | Event | AnnotatedInterval


def merge_intervals(intervals: Iterable[IntervalLike]) -> list[Interval]:
    """Return the union of `intervals` as a merged list, without zero-length intervals."""
    merged: list[Interval] = []
    for onset, offset in sorted(interval[:2] for interval in intervals):
        if merged and onset <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(offset, merged[-1][1])
        elif offset > onset:
            merged.append((onset, offset))
    return merged


def sum_durations(intervals: Iterable[IntervalLike]) -> float:
    return sum(interval[1] - interval[0] for interval in intervals)


def get_extent(intervals: Sequence[IntervalLike]) -> Interval:
    return min(interval[0] for interval in intervals), max(interval[1] for interval in intervals)


def intersect_intervals(onset: float, offset: float, merged: Sequence[Interval]) -> Iterator[Interval]:
    """Yield the intersection of one interval, which may be a point, with a merged list."""
    for index in range(bisect_right(merged, onset, key=itemgetter(1)), len(merged)):
        start, end = merged[index]
        if start >= offset and start > onset:
            return
        yield max(start, onset), min(end, offset)


def subtract_intervals(merged: Sequence[Interval], excluded: Sequence[Interval]) -> list[Interval]:
    """Return the difference of two merged lists."""
    edges = [-math.inf, *(edge for interval in excluded for edge in interval), math.inf]
    complement = list(zip(edges[::2], edges[1::2], strict=True))
    return [interval for onset, offset in merged for interval in intersect_intervals(onset, offset, complement)]


def clip_events(events: Iterable[Event], merged: Sequence[Interval]) -> Iterator[Event]:
    for event in events:
        if len(merged) == 1 and merged[0][0] <= event.onset and event.offset < merged[0][1]:
            yield event  # fast path for the common case
            continue
        for onset, offset in intersect_intervals(event.onset, event.offset, merged):
            yield event._replace(onset=onset, offset=offset)
