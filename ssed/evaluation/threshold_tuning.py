"""Selection of the decoder and its thresholds by validation event F1, regularized against overfitting."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from ssed.evaluation.ground_truth import SECOND, GroundTruthIndex, Intervals
from ssed.evaluation.matching import match_by_iou
from ssed.evaluation.metrics.validation import ValidationScores, build_ground_truth
from ssed.postprocessing.decoder import FrameDecoder, Spans, decode_events
from ssed.postprocessing.decoder_config import (
    METHODS,
    THRESHOLD_GRID,
    ClassDecoderConfig,
    DecoderConfig,
    PrecisionRecallCurve,
)
from ssed.structures.scores import Scores

DEFAULT_THRESHOLD = 0.5
MIN_EVENTS = 5  # to validate a class
MIN_BOUTS = 3  # to tune a separate threshold for a class
BOUT_LENGTH = 10 * SECOND  # events within one bout are correlated, and count as one sample
PRIOR_BOUTS = 10  # the bout count at which a class's F1 and the pooled F1 have equal weight
PRIOR_DETECTIONS = 5  # the detection count at which a class's precision and the pooled precision have equal weight
MAX_TUNED_STEP_SECONDS = 1.0  # bounds the decoder's look-ahead
_RECORDING_GAP_FRAMES = 1 << 22  # larger than any `min_gap`


def tune_decoder(
    validation: ValidationScores,
    classes: Sequence[str],
    method: str = "auto",
    threshold: float | None = None,
    fix_boundaries: bool = False,
) -> DecoderConfig:
    """Return the best config for `method`, or for any method if "auto". A given `threshold` applies to all classes.

    With `fix_boundaries`, the tuned thresholds set the event boundaries, and any other threshold only filters.
    """
    if fix_boundaries and threshold is not None:
        return tune_decoder(validation, classes, method, fix_boundaries=True).with_threshold(threshold)
    methods = METHODS if method == "auto" else (method,)
    class_config = ClassDecoderConfig(DEFAULT_THRESHOLD if threshold is None else threshold)
    config = DecoderConfig(methods[0], dict.fromkeys(classes, class_config))
    ground_truth = build_ground_truth(validation, classes)
    support = ground_truth.event_counts.sum(axis=0)
    if not support.sum():
        return config.with_fixed_boundaries() if fix_boundaries else config

    search, bouts = ThresholdSearch([scores for _, scores in validation], ground_truth), _count_bouts(ground_truth)
    class_weight = np.where((support >= MIN_EVENTS) & (bouts >= MIN_BOUTS), bouts / (bouts + PRIOR_BOUTS), 0)
    if is_tunable := support.sum() >= MIN_EVENTS:
        lengths = _compute_short_event_lengths(ground_truth)
        candidates = [candidate for name in methods for candidate in _iter_candidates(name, class_config, lengths)]
        thresholds = THRESHOLD_GRID if threshold is None else (threshold,)
        config = candidates[_select_simplest([search.count_events(x, thresholds).sum_classes() for x in candidates])]
    counts = search.count_events(config, THRESHOLD_GRID)
    if is_tunable and threshold is None and counts.hits.any():
        smoothed_f1 = _smooth_f1(class_weight * counts.f1 + (1 - class_weight) * counts.sum_classes().f1)
        config = config.with_threshold(dict(zip(classes, map(_find_plateau_center, smoothed_f1.T), strict=True)))
    if fix_boundaries:
        config = config.with_fixed_boundaries()
        counts = search.count_events(config, THRESHOLD_GRID)
    is_validated = (support >= MIN_EVENTS) & counts.hits.any(axis=0)
    curves = dict(zip(classes, _estimate_curves(counts, class_weight), strict=True)) if counts.hits.any() else {}
    return replace(config, validated=frozenset(compress(classes, is_validated)), curves=curves)


def _count_bouts(ground_truth: GroundTruthIndex) -> np.ndarray:
    """Return, by class, the number of `BOUT_LENGTH` bins that contain an event onset."""
    start = ground_truth.events.start
    times = start % ground_truth.class_stride - ground_truth.recording_starts[ground_truth.get_recording_indices(start)]
    return ground_truth.count_positions(np.unique(start - times % BOUT_LENGTH)).sum(axis=0)


def _compute_short_event_lengths(ground_truth: GroundTruthIndex) -> dict[str, float]:
    """Return the 10th percentile of event length in seconds; for a class with few events, the minimum over classes."""
    lengths = [ground_truth.events.length[rows] / SECOND for rows in ground_truth.split_by_class(ground_truth.events)]
    quantiles = [float(np.quantile(values, 0.1)) if len(values) else math.inf for values in lengths]
    rows = zip(ground_truth.classes, quantiles, lengths, strict=True)
    return {name: quantile if len(values) >= MIN_EVENTS else min(quantiles) for name, quantile, values in rows}


def _iter_candidates(method: str, default: ClassDecoderConfig, lengths: dict[str, float]) -> Iterator[DecoderConfig]:
    """Yield configs, simplest first. Durations are fractions of a class's event length, to suit any time scale."""

    def build_config(
        low: float = 1, gap: float = 0, size: float = 0, step: float = 0, split: float = 0.5
    ) -> DecoderConfig:
        configs = {
            name: ClassDecoderConfig(
                default.threshold, low, gap * length, size * length, min(step * length, MAX_TUNED_STEP_SECONDS), split
            )
            for name, length in lengths.items()
        }
        return DecoderConfig(method, configs)

    if method == "threshold":
        yield build_config()
    elif method == "hysteresis":
        for gap, low, size in product((0, 0.25, 1), (1, 0.5, 0.35, 0.2, 0.1), (0, 0.25, 0.5)):
            yield build_config(low=low, gap=gap, size=size)
    else:
        for step, split, size in product((0.25, 0.5, 1), (0.5, 0.3, 0.7), (0, 0.25, 0.5)):
            yield build_config(step=step, split=split, size=size)


def _select_simplest(results: list[EventCounts]) -> int:
    """Return the first index whose best pooled F1 is within sampling noise of the maximum."""
    f1 = np.array([_smooth_f1(counts.f1).max() for counts in results])
    tolerance = 0.25 * math.sqrt((1 - f1.max()) / (2 * results[0].support.sum()))
    return int(np.argmax(f1 >= f1.max() - tolerance))


def _smooth_f1(f1: np.ndarray) -> np.ndarray:
    """Average over adjacent thresholds, which favors a broad peak over a narrow one."""
    padded = np.pad(f1, ((1, 1), (0, 0)), mode="edge")
    return (padded[:-2] + 2 * f1 + padded[2:]) / 4


def _find_plateau_center(f1: np.ndarray) -> float:
    """Return the center of the thresholds around the optimum whose `1 - f1` is at most 2% higher."""
    best = int(f1.argmax())
    outside = np.flatnonzero(1 - f1 > 1.02 * (1 - f1[best]) + 1e-9)
    low, high = outside[outside < best].max(initial=-1) + 1, outside[outside > best].min(initial=len(f1)) - 1
    return round((THRESHOLD_GRID[low] + THRESHOLD_GRID[high]) / 2, 4)


def _estimate_curves(counts: EventCounts, class_weight: np.ndarray) -> Iterator[PrecisionRecallCurve]:
    """Yield the curve of every class, shrunk towards the pooled curve."""
    pooled = counts.sum_classes()
    prior = pooled.hits / (pooled.detections + 1)  # one pseudo-count, so that a few hits do not imply precision 1
    precision = (counts.hits + PRIOR_DETECTIONS * prior) / (counts.detections + PRIOR_DETECTIONS)
    recall = class_weight * counts.hits / np.maximum(counts.support, 1)
    recall += (1 - class_weight) * pooled.hits / pooled.support
    for class_precision, class_recall in np.stack([precision.T, recall.T], axis=1).round(3).tolist():
        yield PrecisionRecallCurve(tuple(class_precision), tuple(class_recall))


class EventCounts(NamedTuple):
    hits: np.ndarray  # (thresholds, classes)
    detections: np.ndarray  # (thresholds, classes)
    support: np.ndarray  # (classes,)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits / np.maximum(self.detections + self.support, 1)

    def sum_classes(self) -> EventCounts:
        return EventCounts(*(counts.sum(axis=-1, keepdims=True) for counts in self))


class ThresholdSearch:
    """Decodes all recordings at once for many configs, and caches the results that the configs have in common."""

    def __init__(self, scores: Sequence[Scores], ground_truth: GroundTruthIndex) -> None:
        self._scores, self._ground_truth = scores, ground_truth
        self._grid, self._ends = scores[0].grid, np.array([chunk.end for chunk in scores])
        sizes = np.array([chunk.first_frame + len(chunk.values) + _RECORDING_GAP_FRAMES for chunk in scores])
        self._origins = sizes.cumsum() - sizes
        self._frame_cache: dict[bytes, Spans] = {}
        self._count_cache: dict[tuple[object, ...], np.ndarray] = {}

    def count_events(self, config: DecoderConfig, thresholds: Sequence[float]) -> EventCounts:
        """Count events at the ascending `thresholds`. All classes of `config` must have the same `low_threshold`."""
        support, config = self._ground_truth.event_counts.sum(axis=0), config.with_threshold(min(thresholds))
        if config.parameter_arrays["segmentation_threshold"].any():  # a threshold only filters, so decode once
            candidates = self._ground_truth.index_events(decode_events(scores, config) for scores in self._scores)
            hits, detections = self._count_matches(candidates, thresholds)
            return EventCounts(hits, detections, support)
        decoder = FrameDecoder(config, self._grid)
        max_level = FrameDecoder(config.with_threshold(1), self._grid).level[0]
        rows = []
        for row, level in enumerate(np.minimum(np.array(thresholds, np.float32), max_level).tolist()):
            key = _get_frame_key(decoder), decoder.min_gap.tobytes(), decoder.min_length.tobytes(), level, *thresholds
            if key not in self._count_cache:
                self._count_cache[key] = self._count_matches(self._decode_at_level(decoder, level), thresholds)
            rows.append(self._count_cache[key][:, row])
        hits, detections = np.stack(rows, axis=1)
        return EventCounts(hits, detections, support)

    def _count_matches(self, detections: Intervals, thresholds: Sequence[float]) -> np.ndarray:
        """Return the counts of hits and of detections, with shape (2, thresholds, classes)."""
        is_hit = match_by_iou(detections, self._ground_truth.events) >= 0
        shape = len(thresholds) + 1, len(self._ground_truth.classes)
        rows = np.array(thresholds, np.float32).searchsorted(detections.confidence, "right")
        bins = rows * shape[1] + detections.start // self._ground_truth.class_stride
        counts = np.array([np.bincount(indices, minlength=math.prod(shape)) for indices in (bins[is_hit], bins)])
        return counts.reshape(2, *shape)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    def _decode_at_level(self, decoder: FrameDecoder, level: float) -> Intervals:
        if (key := _get_frame_key(decoder)) not in self._frame_cache:
            padding = (decoder.context_frames, decoder.context_frames), (0, 0)
            chunks = [
                decoder.select_frames(np.pad(scores.values, padding), int(origin) + scores.first_frame)
                for scores, origin in zip(self._scores, self._origins, strict=True)
            ]
            self._frame_cache = {key: Spans.concatenate(chunks)}  # one entry, as it can be large
        spans = decoder.join_spans(self._frame_cache[key].take(np.flatnonzero(self._frame_cache[key].peak >= level)))
        spans = spans.take(decoder.is_accepted(spans))
        recording_indices = self._origins.searchsorted(spans.get_frames()[0], "right") - 1
        times = spans.to_seconds(self._grid, self._ends[recording_indices], self._origins[recording_indices])
        start, stop = self._ground_truth.to_positions(recording_indices, spans.class_index, times)
        return Intervals(start, stop, decoder.compute_confidence(spans)).intersection(self._ground_truth.annotated)


def _get_frame_key(decoder: FrameDecoder) -> bytes:
    """Serialize the parameters that `select_frames` depends on."""
    box_parameters = decoder.step_filter_frames.tobytes() + decoder.split_ratio.tobytes()
    return decoder.level.tobytes() + (box_parameters if decoder.is_boxes else b"")
