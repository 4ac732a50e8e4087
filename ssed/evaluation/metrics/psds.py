"""The polyphonic sound detection score (Bilen et al. 2020), with the parameters of DCASE scenario 1."""

import math

import numpy as np

from ssed.evaluation.ground_truth import GroundTruthIndex, Intervals

TOLERANCE_PERCENT = 70  # the detection tolerance criterion, and the ground truth intersection criterion
MAX_FALSE_ALARMS_PER_HOUR = 100.0  # per class


def compute_psds(detections: Intervals, ground_truth: GroundTruthIndex) -> tuple[np.ndarray, float]:
    """Return the PSDS by class, and overall: the area under mean recall minus its standard deviation."""
    events, hours = ground_truth.events, ground_truth.hours.sum(axis=0)
    coverage = events.union().compute_coverage(detections.start, detections.stop)
    is_relevant = 100 * coverage >= TOLERANCE_PERCENT * np.maximum(detections.length, 1)
    thresholds = _compute_detection_thresholds(events, _flatten_overlaps(detections.take(is_relevant)))
    false_alarms = detections.take(~is_relevant)
    slices = zip(ground_truth.split_by_class(events), ground_truth.split_by_class(false_alarms), strict=True)
    curves = {
        class_index: _compute_roc(thresholds[event_slice], false_alarms.confidence[alarm_slice], hours[class_index])
        for class_index, (event_slice, alarm_slice) in enumerate(slices)
        if event_slice.stop > event_slice.start
    }
    by_class = np.full(len(ground_truth.classes), math.nan)
    if not curves:
        return by_class, math.nan
    all_rates = np.unique(np.concatenate([rates for rates, _ in curves.values()]))
    widths = np.diff(all_rates, append=MAX_FALSE_ALARMS_PER_HOUR) / MAX_FALSE_ALARMS_PER_HOUR
    recalls = np.array([recall[rates.searchsorted(all_rates, "right") - 1] for rates, recall in curves.values()])
    by_class[list(curves)] = recalls @ widths
    return by_class, float(np.maximum(recalls.mean(axis=0) - recalls.std(axis=0), 0) @ widths)


def _compute_roc(thresholds: np.ndarray, false_alarm_scores: np.ndarray, hours: float) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending false alarm rates, and the maximum recall at those rates."""
    scores = np.append(np.sort(false_alarm_scores)[::-1], [-np.inf])[: int(MAX_FALSE_ALARMS_PER_HOUR * hours) + 1]
    return np.arange(len(scores)) / hours, 1 - np.sort(thresholds).searchsorted(scores, "right") / len(thresholds)


def _compute_detection_thresholds(events: Intervals, detections: Intervals) -> np.ndarray:
    """Return, by event, the highest threshold at which the disjoint `detections` cover `TOLERANCE_PERCENT` of it."""
    rows, columns = events.find_overlaps(detections)
    left, right = events.take(rows), detections.take(columns[np.lexsort((-detections.confidence[columns], rows))])
    overlap = np.minimum(left.stop, right.stop) - np.maximum(left.start, right.start)
    coverage = overlap.cumsum()
    coverage -= (coverage - overlap)[rows.searchsorted(rows)]
    is_covered = 100 * coverage >= TOLERANCE_PERCENT * np.maximum(left.length, 1)
    thresholds = np.full(len(events.start), -np.inf, np.float32)
    np.maximum.at(thresholds, rows[is_covered], right.confidence[is_covered])
    return thresholds


def _flatten_overlaps(detections: Intervals) -> Intervals:
    """Split sorted `detections` into disjoint intervals with the maximum confidence, so that overlaps count once."""
    if (detections.start[1:] >= detections.stop[:-1]).all():
        return detections
    edges = np.union1d(detections.start, detections.stop)
    maxima, ascending = np.full(len(edges) - 1, -np.inf, np.float32), detections.take(detections.confidence.argsort())
    for start, stop, confidence in zip(*edges.searchsorted(ascending[:2]), ascending.confidence, strict=True):
        maxima[start:stop] = confidence
    return Intervals(edges[:-1], edges[1:], maxima).take(maxima > -np.inf)
