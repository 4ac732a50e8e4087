"""Overlap tests between events, and subtraction of reviewed intervals from an event."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise

import numpy as np

from ssed.structures.events import Event
from ssed.structures.intervals import merge_intervals

MIN_PEAK_PROMINENCE = 0.1  # in score units

ScoreReader = Callable[[Event], np.ndarray]  # the frame scores of an event's class, over its interval


def get_duration(event: Event) -> float:
    return event.offset - event.onset


def is_same_event(first: Event, second: Event) -> bool:
    """Whether their IoU is above 0.5."""
    return 3 * _get_overlap(first, second) > get_duration(first) + get_duration(second)


def is_nested(first: Event, second: Event) -> bool:
    """Whether more than half of the shorter event lies within the longer."""
    return 2 * _get_overlap(first, second) > min(get_duration(first), get_duration(second))


class EventIndex[T]:
    """Values keyed by event, for overlap queries."""

    def __init__(self, items: Iterable[tuple[Event, T]]) -> None:
        self._items = sorted(items, key=lambda item: (item[0].label, item[0].onset))
        self._onsets = [(event.label, event.onset) for event, _ in self._items]
        self._max_offsets = list(accumulate(((event.label, event.offset) for event, _ in self._items), max))

    def find_nested(self, query: Event) -> list[tuple[Event, T]]:
        """Return the items of the class of `query` that lie within it or contain it."""
        start = bisect_right(self._max_offsets, (query.label, query.onset))
        stop = bisect_left(self._onsets, (query.label, query.offset))
        return [item for item in self._items[start:stop] if is_nested(item[0], query)]


def subtract_events(event: Event, reviewed: Iterable[Event], read_scores: ScoreReader | None = None) -> list[Event]:
    """Return the parts of `event` outside `reviewed` that are separate events.

    Boundaries move with the threshold and the detector, so most remainders are only the margin of a reviewed event, or
    the pause between two. One is kept if it has a score peak, or is too long to be either and is not silent.
    """
    remainders = []
    for before, after in pairwise([None, *merge_intervals(reviewed), None]):
        part = event._replace(onset=before[1] if before else event.onset, offset=after[0] if after else event.offset)
        durations = [offset - onset for onset, offset in filter(None, (before, after))]
        max_margin = len(durations) * sum(durations)
        if not durations or not read_scores or get_duration(part) <= 0:
            is_event = get_duration(part) > max_margin
        else:
            scores = read_scores(part)
            is_sustained = get_duration(part) > 2 * max_margin and np.median(scores) > 0
            is_event = bool(is_sustained) or _has_peak(scores, not before, not after)
        if is_event:
            remainders.append(part)
    return remainders


def _get_overlap(first: Event, second: Event) -> float:
    return min(first.offset, second.offset) - max(first.onset, second.onset)


def _has_peak(scores: np.ndarray, is_first: bool, is_last: bool) -> bool:
    """Whether a valley separates some frame from each adjacent reviewed interval."""
    scores = np.pad(scores, (int(is_first), int(is_last)))
    valleys = np.maximum(np.minimum.accumulate(scores), np.minimum.accumulate(scores[::-1])[::-1])
    return bool((scores - valleys >= MIN_PEAK_PROMINENCE).any())
