"""The confusion matrix, and the worst misses and false alarms."""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np

from ssed.evaluation.ground_truth import SECOND, GroundTruthIndex, Intervals
from ssed.evaluation.matching import match_by_iou
from ssed.structures.events import Event

MAX_ERROR_COUNT = 12
VIEW_MARGIN_RATIO = 2  # the margin before and after an error, as a multiple of its length
MIN_VIEW_MARGIN = SECOND // 4
MAX_EVENTS_IN_VIEW = 200


class EventError(NamedTuple):
    recording_index: int
    event: Event
    view: tuple[float, float]  # the time range to display, in seconds
    labelled: list[Event]  # the events of all classes in `view`
    detected: list[Event]


class ErrorAnalysis(NamedTuple):
    confusion: np.ndarray  # reference class by detected class; the last row is "no event", the last column "missed"
    misses: list[EventError]
    false_alarms: list[EventError]


def analyze_errors(ground_truth: GroundTruthIndex, detections: Intervals) -> ErrorAnalysis:
    """Errors that overlap nothing of their class rank first; then misses by length and false alarms by confidence."""
    events, matches = ground_truth.events, match_by_iou(detections, ground_truth.events)
    misses, false_alarms = events.take(~np.isin(np.arange(len(events.start)), matches)), detections.take(matches < 0)

    def select_worst(errors: Intervals, counterparts: Intervals, severity: np.ndarray) -> list[EventError]:
        has_overlap = counterparts.union().compute_coverage(errors.start, errors.stop) > 0
        errors = errors.take(np.lexsort((-severity, has_overlap)))
        # Round-robin over classes, so that one class cannot fill the list.
        counters: defaultdict[int, count[int]] = defaultdict(count)
        ranks = [next(counters[class_index]) for class_index in (errors.start // ground_truth.class_stride).tolist()]
        indices = np.argsort(ranks, kind="stable")[:MAX_ERROR_COUNT, None]
        return [_build_error(ground_truth, detections, errors.take(index)) for index in indices]

    return ErrorAnalysis(
        _compute_confusion(ground_truth, detections.take(matches >= 0), misses, false_alarms),
        select_worst(misses, detections, misses.length),
        select_worst(false_alarms, events, false_alarms.confidence),
    )


def _compute_confusion(
    ground_truth: GroundTruthIndex, hits: Intervals, misses: Intervals, false_alarms: Intervals
) -> np.ndarray:
    """A false alarm that matches a miss of another class counts as one confusion, not as two errors."""
    stride, class_count = ground_truth.class_stride, len(ground_truth.classes)
    misses = misses.take((misses.start % stride).argsort())
    matches = match_by_iou(
        *(Intervals(x.start % stride, x.stop % stride, x.confidence) for x in (false_alarms, misses))
    )
    reference_classes = np.append(misses.start // stride, class_count)  # index -1 means unmatched
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    np.add.at(matrix, (hits.start // stride, hits.start // stride), 1)
    np.add.at(matrix, (reference_classes[matches], false_alarms.start // stride), 1)
    np.add.at(matrix[:, -1], np.delete(reference_classes[:-1], matches[matches >= 0]), 1)
    return matrix


def _build_error(ground_truth: GroundTruthIndex, detections: Intervals, error: Intervals) -> EventError:
    recording_index, stride = int(ground_truth.get_recording_indices(error.start)[0]), ground_truth.class_stride
    origin = ground_truth.recording_starts[recording_index]
    margin = max(VIEW_MARGIN_RATIO * error.length[0], MIN_VIEW_MARGIN)
    view_start = max(error.start[0] % stride - origin - margin, 0)
    view_stop = min(error.stop[0] % stride - origin + margin, ground_truth.durations[recording_index])

    def list_in_view(intervals: Intervals) -> list[Event]:
        start, stop = times = np.array(intervals[:2]) % stride - origin
        indices = np.flatnonzero((start <= view_stop) & (stop >= view_start))[:MAX_EVENTS_IN_VIEW]
        labels = [ground_truth.classes[class_index] for class_index in intervals.start[indices] // stride]
        columns = *(times[:, indices] / SECOND).tolist(), labels, intervals.confidence[indices].tolist()
        return list(map(Event, *columns, strict=True))

    view = float(view_start / SECOND), float(view_stop / SECOND)
    labelled, detected = list_in_view(ground_truth.events), list_in_view(detections)
    return EventError(recording_index, list_in_view(error)[0], view, labelled, detected)
