"""All classes and recordings packed on one axis of integer microseconds, so that metrics are vectorized and exact.

A position is `class_index * class_stride + recording_starts[recording_index] + time`.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ssed.data.corpus import AnnotatedRecording
from ssed.postprocessing.decoder import group_intervals
from ssed.structures.events import Event

SECOND = 1_000_000
_RECORDING_GAP = 3 * SECOND  # more than a segment plus a collar


class Intervals(NamedTuple):
    """The vectorized form of `structures.intervals`. Unlike the decoder's `Spans`, they may overlap or be points."""

    start: np.ndarray
    stop: np.ndarray
    confidence: np.ndarray

    @property
    def length(self) -> np.ndarray:
        return self.stop - self.start

    def take(self, indices: np.ndarray | slice) -> Intervals:
        return Intervals(self.start[indices], self.stop[indices], self.confidence[indices])

    @staticmethod
    def from_bounds(start: np.ndarray, stop: np.ndarray) -> Intervals:
        return Intervals(start, stop, np.ones(len(start), np.float32))

    @staticmethod
    def concatenate(chunks: Iterable[Intervals]) -> Intervals:
        empty = Intervals.from_bounds(np.empty(0, np.int64), np.empty(0, np.int64))
        return Intervals(*map(np.concatenate, zip(empty, *chunks, strict=True))).sort()

    def sort(self) -> Intervals:
        return self.take(self.start.argsort(kind="stable"))

    def union(self) -> Intervals:
        """Return the covered time as sorted, disjoint intervals: the form that `disjoint` parameters require."""
        start, stop, _ = self.take(self.length > 0).sort()
        stop = np.maximum.accumulate(stop)
        first, last = group_intervals(start[1:] - stop[:-1], 1) if len(start) else (start, stop)
        return Intervals.from_bounds(start[first], stop[last])

    def find_overlaps(self, disjoint: Intervals) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices into `self` and `disjoint` of all overlapping pairs."""
        return expand_ranges(disjoint.stop.searchsorted(self.start, "right"), disjoint.start.searchsorted(self.stop))

    def intersection(self, disjoint: Intervals) -> Intervals:
        """Clip the intervals to `disjoint`. Points are kept, even on a boundary."""
        is_point = self.length == 0
        left, right = Intervals(self.start - is_point, self.stop + is_point, self.confidence).find_overlaps(disjoint)
        start = np.maximum(self.start[left], disjoint.start[right])
        return Intervals(start, np.minimum(self.stop[left], disjoint.stop[right]), self.confidence[left])

    def compute_coverage(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the covered length from `start` to `stop`. `self` must be sorted and disjoint."""
        totals, stops = np.append(0, self.length.cumsum()), np.append(0, self.stop)

        def sum_before(position: np.ndarray) -> np.ndarray:
            count = self.start.searchsorted(position)
            return totals[count] - np.maximum(stops[count] - position, 0)

        return sum_before(stop) - sum_before(start)


def expand_ranges(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every `(i, j)` with `start[i] <= j < stop[i]`."""
    counts = np.maximum(stop - start, 0)
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) + (start - counts.cumsum() + counts)[rows]


class GroundTruthIndex:
    """The annotated intervals and reference events of `recordings`, optionally clipped to `time_ranges` in seconds."""

    def __init__(
        self,
        recordings: Sequence[AnnotatedRecording],
        classes: Sequence[str],
        time_ranges: Sequence[tuple[float, float]] | None = None,
    ) -> None:
        self.classes, self.shape = tuple(classes), (len(recordings), len(classes))
        self.durations = _to_microseconds(np.array([recording.info.duration for recording in recordings]))
        sizes = self.durations // SECOND * SECOND + _RECORDING_GAP  # integer seconds, which aligns the 1 s segments
        self.recording_starts, self.class_stride = sizes.cumsum() - sizes, int(sizes.sum()) + _RECORDING_GAP
        self.annotated = self._to_intervals(
            [
                Event(max(interval.onset, start), min(interval.offset, end), label)
                for interval in recording.annotated_intervals
                for label in (classes if interval.label is None else [interval.label])
            ]
            for recording, (start, end) in zip(recordings, time_ranges or [(0, np.inf)] * len(recordings), strict=True)
        ).union()
        self.events = self.index_events(recording.events for recording in recordings)
        self.hours = self.count_positions(self.annotated.start, self.annotated.length) / (3600 * SECOND)
        self.event_counts = self.count_positions(self.events.start)

    def index_events(self, events_by_recording: Iterable[Iterable[Event]]) -> Intervals:
        """Return the events of `classes`, clipped to the annotated intervals. A missing confidence becomes 1."""
        return self._to_intervals(events_by_recording).intersection(self.annotated).sort()

    def to_positions(self, recording: np.ndarray | int, class_index: np.ndarray | int, time: np.ndarray) -> np.ndarray:
        """Convert a `time` in seconds, clipped to the recording with index `recording`."""
        microseconds = _to_microseconds(np.clip(time, 0, self.durations[recording] / SECOND))
        return class_index * self.class_stride + self.recording_starts[recording] + microseconds

    def get_recording_indices(self, positions: np.ndarray) -> np.ndarray:
        return self.recording_starts.searchsorted(positions % self.class_stride, "right") - 1

    def count_positions(self, positions: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return counts, or sums of `weights`, with shape (recordings, classes)."""
        flat_indices = self.get_recording_indices(positions) * len(self.classes) + positions // self.class_stride
        return np.bincount(flat_indices, weights, self.shape[0] * self.shape[1]).reshape(self.shape)

    def split_by_class(self, intervals: Intervals) -> list[slice]:
        """Return the slice of the sorted `intervals` for every class."""
        bounds = intervals.start.searchsorted(np.arange(len(self.classes) + 1) * self.class_stride)
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    def rasterize(self, disjoint: Intervals, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return a (frames, classes) mask of the frames, from `start` to `stop`, that overlap `disjoint`."""
        origins = np.arange(len(self.classes)) * self.class_stride
        class_indices, indices = Intervals.from_bounds(origins + start[0], origins + stop[-1]).find_overlaps(disjoint)
        first_rows = stop.searchsorted(disjoint.start[indices] - origins[class_indices], "right").tolist()
        stop_rows = start.searchsorted(disjoint.stop[indices] - origins[class_indices]).tolist()
        mask = np.zeros((len(start), len(origins)), bool)
        for class_index, first_row, stop_row in zip(class_indices.tolist(), first_rows, stop_rows, strict=True):
            mask[first_row:stop_row, class_index] = True
        return mask

    def _to_intervals(self, events_by_recording: Iterable[Iterable[Event]]) -> Intervals:
        class_indices = {name: index for index, name in enumerate(self.classes)}
        rows = [
            (index, class_indices[label], onset, offset, 1 if confidence is None else confidence)
            for index, events in enumerate(events_by_recording)
            for onset, offset, label, confidence, *_ in events
            if label in class_indices
        ]
        columns = np.array(rows, dtype=float).reshape(-1, 5).T
        recording, class_index = columns[:2].astype(np.int64)
        start, stop = self.to_positions(recording, class_index, columns[2:4])
        is_outside = (stop <= start) & (columns[2] != columns[3])  # clipped to zero length, unlike a point event
        return Intervals(start, stop, columns[4].astype(np.float32)).take(~is_outside)


def _to_microseconds(seconds: np.ndarray) -> np.ndarray:
    return np.floor(np.asarray(seconds, dtype=float) * SECOND + 0.5).astype(np.int64)
