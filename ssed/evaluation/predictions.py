"""A detector's scores, or the events in label files, reduced in bounded memory to what the metrics need."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ssed.evaluation.ground_truth import SECOND, GroundTruthIndex, Intervals, expand_ranges
from ssed.evaluation.metrics.ranking import Ranking, ScoredItems, rank_scores
from ssed.postprocessing.decoder import FrameDecoder, Spans, SpanStream
from ssed.postprocessing.decoder_config import MIN_SCORE, DecoderConfig
from ssed.structures.events import Event
from ssed.structures.scores import Scores

MAX_EXACT_SCORES = 1 << 23  # above this count, frames are ranked by a histogram instead of by sorting
# A float's bits grow with its logarithm, so the leading bits of a score's odds give bins that are as narrow near 1 as
# near 0. A bin spans at most 0.2% of the odds.
_ODDS_RANGE, _DROPPED_BITS = np.array([2.0**-30, 2.0**25], np.float32), 14
_FIRST_BIN, _LAST_BIN = (_ODDS_RANGE.view(np.int32) >> _DROPPED_BITS).tolist()


class SegmentAccumulator:
    """The maximum score in the annotated part of every 1 s segment."""

    def __init__(self, ground_truth: GroundTruthIndex) -> None:
        self._ground_truth = ground_truth
        self._scores = np.full((len(ground_truth.classes), ground_truth.class_stride // SECOND), -np.inf, np.float32)

    def add_scores(self, recording_index: int, scores: Scores) -> None:
        if not len(scores.values):
            return
        edges = self._ground_truth.to_positions(recording_index, 0, scores.edges())
        values = scores.values * self._ground_truth.rasterize(self._ground_truth.annotated, edges[:-1], edges[1:])
        segments = np.arange(edges[0] // SECOND, -(-edges[-1] // SECOND))
        first = np.maximum(edges.searchsorted(segments * SECOND, "right") - 1, 0)
        last = np.minimum(edges.searchsorted((segments + 1) * SECOND), len(values)) - 1  # may span two segments
        maxima = np.maximum(np.maximum.reduceat(values, first), values[last]).T
        self._scores[:, segments] = np.maximum(self._scores[:, segments], maxima)

    def add_detections(self, detections: Intervals) -> None:
        detections = detections.take(detections.length > 0)
        indices, segments = expand_ranges(detections.start // SECOND, -(-detections.stop // SECOND))
        np.maximum.at(self._scores.ravel(), segments, detections.confidence[indices])

    def iter_classes(self) -> Iterator[ScoredItems]:
        """Yield the segments that are at least half annotated. Those that overlap an event are positive."""
        ground_truth, events = self._ground_truth, self._ground_truth.events.union()
        for class_index, scores in enumerate(self._scores):
            start = class_index * ground_truth.class_stride + np.arange(len(scores)) * SECOND
            valid_mask = ground_truth.annotated.compute_coverage(start, start + SECOND) >= SECOND // 2
            start = start[valid_mask]
            yield ScoredItems(start, scores[valid_mask], events.compute_coverage(start, start + SECOND) > 0)


class FrameAccumulator:
    """The `window` metrics. A frame is valid if its center is annotated, and positive if its center is in an event."""

    def __init__(self, ground_truth: GroundTruthIndex, thresholds: np.ndarray) -> None:
        self._ground_truth, self._thresholds, self._events = ground_truth, thresholds, ground_truth.events.union()
        self.counts = np.zeros((4, *ground_truth.shape))  # true positive, detected, positive and valid frames
        self._histogram = np.zeros((len(thresholds), 2, _LAST_BIN - _FIRST_BIN + 1), np.int64)
        self._chunks: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._score_count = 0

    def add_scores(self, recording_index: int, scores: Scores) -> None:
        if not len(scores.values):
            return
        ground_truth, values, edges = self._ground_truth, scores.values.astype(np.float32, copy=False), scores.edges()
        centers = ground_truth.to_positions(recording_index, 0, (edges[:-1] + edges[1:]) / 2)
        valid = ground_truth.rasterize(ground_truth.annotated, centers, centers + 1)
        positive = ground_truth.rasterize(self._events, centers, centers + 1)
        detected, (class_count, _, bin_count) = valid & (values >= self._thresholds), self._histogram.shape
        for counts, mask in zip(self.counts[:3], (detected & positive, detected, positive), strict=True):
            counts[recording_index] += np.bincount(np.flatnonzero(mask) % class_count, minlength=class_count)
        self.counts[3, recording_index] += len(valid) if (all_valid := valid.all()) else valid.sum(axis=0)

        with np.errstate(divide="ignore"):
            bins = (values / (1 - values)).clip(*_ODDS_RANGE).view(np.int32) >> _DROPPED_BITS
        bins += np.arange(class_count, dtype=np.int32) * 2 * bin_count - _FIRST_BIN
        bins[positive] += bin_count
        np.add.at(self._histogram.ravel(), bins.ravel() if all_valid else bins[valid], 1)
        self._score_count += values.size
        if self._score_count <= MAX_EXACT_SCORES:
            self._chunks.append((values.copy(), positive, valid))
        else:
            self._chunks.clear()

    def compute_rankings(self) -> list[Ranking]:
        if self._chunks:
            columns = zip(*(np.concatenate(arrays).T for arrays in zip(*self._chunks, strict=True)), strict=True)
            return [rank_scores(values[valid], positive[valid]) for values, positive, valid in columns]
        return [
            Ranking(positives, negatives, float(positives.sum())) for negatives, positives in self._histogram[..., ::-1]
        ]


class Predictions(NamedTuple):
    candidates: Intervals  # sorted; includes those below the threshold, for AP and PSDS
    detections: Intervals
    segments: SegmentAccumulator
    frames: FrameAccumulator | None  # None for label files


def collect_event_predictions(
    ground_truth: GroundTruthIndex, events: Iterable[Iterable[Event]], thresholds: Sequence[float | None] = ()
) -> Predictions:
    """Collect `events`, which are by recording. `thresholds` are by class, and None accepts any confidence."""
    candidates, segments = ground_truth.index_events(events), SegmentAccumulator(ground_truth)
    segments.add_detections(candidates)
    limits = np.array(thresholds or [None] * len(ground_truth.classes), np.float32)  # None becomes NaN
    is_rejected = candidates.confidence < limits[candidates.start // ground_truth.class_stride]
    return Predictions(candidates, candidates.take(~is_rejected), segments, None)


def collect_score_predictions(
    ground_truth: GroundTruthIndex, streams: Iterable[Iterable[Scores]], config: DecoderConfig
) -> Predictions:
    """Accumulate and decode one score stream per recording."""
    thresholds = config.parameter_arrays["threshold"].astype(np.float32)
    segments, frames = SegmentAccumulator(ground_truth), FrameAccumulator(ground_truth, thresholds)
    # Without fixed boundaries, MIN_SCORE would merge adjacent events into ones that the detector never reports.
    config = config.with_fixed_boundaries().with_threshold(min(MIN_SCORE, *config.thresholds.values()))
    intervals = []
    for index, stream in enumerate(streams):
        decoder, chunks = None, []
        for scores in stream:
            segments.add_scores(index, scores)
            frames.add_scores(index, scores)
            decoder = decoder or SpanStream(FrameDecoder(config, scores.grid))
            chunks.append(decoder.push(scores.values, scores.first_frame))
        if decoder:
            spans = Spans.concatenate([*chunks, decoder.finish()])
            start, stop = ground_truth.to_positions(index, spans.class_index, spans.to_seconds(scores.grid, scores.end))
            intervals.append(Intervals(start, stop, decoder.frame_decoder.compute_confidence(spans)))
    candidates = Intervals.concatenate(intervals).intersection(ground_truth.annotated).sort()
    is_detected = candidates.confidence >= thresholds[candidates.start // ground_truth.class_stride]
    return Predictions(candidates, candidates.take(is_detected), segments, frames)
