"""Conversion of labelled events to a target and a validity mask per window and class."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from ssed.structures.events import AnnotatedInterval, Event, to_samples
from ssed.structures.intervals import merge_intervals
from ssed.structures.scores import FrameGrid

SampleInterval = tuple[int, int]  # in samples


class TargetTransform:
    """A class is positive in a window when its events cover more than the fraction `coverage` of it.

    With `separate`, for frame-level targets, every event gets a positive frame and adjacent events a negative one
    between them, so that perfect scores decode into the labelled events.
    """

    def __init__(self, classes: Sequence[str], grid: FrameGrid, coverage: float, separate: bool = False) -> None:
        self.class_indices = {name: class_index for class_index, name in enumerate(classes)}
        self.grid, self.coverage, self.separate = grid, coverage, separate

    def __call__(
        self,
        events: Iterable[Event],
        annotated_intervals: Iterable[AnnotatedInterval],
        first_sample: int,
        count: int,
        length: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return targets and mask, both (count, classes) and boolean, for windows from `first_sample` on.

        A negative is valid only if the unannotated part of its window is too short to change it. Samples from
        `length` on are padding, which holds no event; a window of padding alone is masked.
        """
        starts = first_sample + np.arange(count, dtype=np.int64) * self.grid.hop
        ends = starts + self.grid.window
        valid_sample_counts = self.grid.window if length is None else np.clip(length - starts, 0, self.grid.window)
        min_covered = self.coverage * self.grid.window
        labelled = self._group_by_label(events, min_length=1)  # a point is a sample
        annotated = self._group_by_label(annotated_intervals)
        annotated_for_all = annotated.pop(None, [])

        targets = np.zeros((count, len(self.class_indices)), bool)
        mask = np.empty_like(targets)
        unannotated = valid_sample_counts - _count_covered_samples(annotated_for_all, starts, ends)
        mask[:] = (unannotated <= min_covered)[:, None]
        for label in labelled.keys() | annotated.keys():
            if label in self.class_indices:
                class_index, intervals = self.class_indices[label], labelled[label]
                covered = _count_covered_samples(intervals, starts, ends)
                class_annotated = annotated_for_all + annotated[label] + intervals
                unannotated = valid_sample_counts - _count_covered_samples(class_annotated, starts, ends)
                targets[:, class_index] = covered > min_covered
                mask[:, class_index] = covered + unannotated <= min_covered
                if self.separate:
                    self._separate_events(targets[:, class_index], intervals, first_sample, mask[:, class_index])
        return targets, (mask | targets) & np.reshape(valid_sample_counts > 0, (-1, 1))

    def _group_by_label(
        self, items: Iterable[Event | AnnotatedInterval], min_length: int = 0
    ) -> defaultdict[str | None, list[SampleInterval]]:
        intervals: defaultdict[str | None, list[SampleInterval]] = defaultdict(list)
        rate = self.grid.sample_rate
        for item in items:
            onset = to_samples(item.onset, rate)
            intervals[item.label].append((onset, max(to_samples(item.offset, rate), onset + min_length)))
        return intervals

    def _separate_events(
        self, targets: np.ndarray, intervals: list[SampleInterval], first_sample: int, mask: np.ndarray
    ) -> None:
        def get_middle_frame(start: int, stop: int) -> int:
            return ((start + stop) // 2 - first_sample) // self.grid.hop

        intervals = sorted(intervals)
        middles = [get_middle_frame(*interval) for interval in intervals]
        targets[[frame for frame in middles if 0 <= frame < len(targets)]] = True
        previous_offset = intervals[0][1] if intervals else 0
        for (_, (onset, offset)), (before, after) in zip(pairwise(intervals), pairwise(middles), strict=True):
            gap = get_middle_frame(previous_offset, onset)
            # Calls that overlap by more than two frames cannot be separated by frame scores.
            if abs(onset - previous_offset) <= 2 * self.grid.hop and before < gap < after and 0 <= gap < len(targets):
                targets[gap], mask[gap] = False, True
            previous_offset = max(previous_offset, offset)


def _count_covered_samples(intervals: list[SampleInterval], starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the number of samples per window that lie in at least one interval."""
    if not len(edges := np.ravel(merge_intervals(intervals))):
        return np.zeros(len(starts))
    totals = np.cumsum(np.diff(edges, prepend=edges[0]) * (np.arange(len(edges)) % 2))
    return np.interp(ends, edges, totals) - np.interp(starts, edges, totals)
