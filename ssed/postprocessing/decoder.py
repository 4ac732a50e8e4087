"""Streaming event decoding. Every method selects frames, joins them into spans and filters the spans.

All classes are vectorized on one axis: a frame's position is `(class_index << FRAME_BITS) + frame_index`.
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ssed.postprocessing.decoder_config import MIN_SCORE, DecoderConfig
from ssed.structures.events import Event
from ssed.structures.scores import FrameGrid, Scores

FRAME_BITS = 42
FRAME_MASK = (1 << FRAME_BITS) - 1


def group_intervals(gaps: np.ndarray, min_gap: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """Split sorted intervals at the `gaps` of at least `min_gap`. Return the first and last index of every group."""
    is_boundary = np.ones(len(gaps) + 2, bool)
    is_boundary[1:-1] = gaps >= min_gap
    boundaries = is_boundary.nonzero()[0]
    return boundaries[:-1], boundaries[1:] - 1


class Spans(NamedTuple):
    """Half-open frame ranges, with the maximum and the sum of their scores.

    Unlike evaluation's `Intervals`, they never overlap, and keep the statistics that joining across chunks needs.
    """

    start: np.ndarray
    stop: np.ndarray
    peak: np.ndarray
    total: np.ndarray  # float64 sums float32 scores above MIN_SCORE exactly, so chunking cannot change the result

    @property
    def class_index(self) -> np.ndarray:
        return self.start >> FRAME_BITS

    def get_frames(self) -> tuple[np.ndarray, np.ndarray]:
        return self.start & FRAME_MASK, self.stop & FRAME_MASK

    def to_seconds(self, grid: FrameGrid, end: np.ndarray | float, origin: np.ndarray | int = 0) -> np.ndarray:
        """Return a row of onsets and a row of offsets, relative to frame `origin` and clipped to `end`."""
        return np.minimum(grid.to_seconds(np.array(self.get_frames()) - origin), end)

    def take(self, indices: np.ndarray) -> Spans:
        return Spans(self.start[indices], self.stop[indices], self.peak[indices], self.total[indices])

    @staticmethod
    def concatenate(chunks: Sequence[Spans]) -> Spans:
        """Concatenate `chunks`, which are in time order within a class, and sort by class."""
        spans = Spans(*map(np.concatenate, zip(*chunks, strict=True))) if len(chunks) > 1 else chunks[0]
        return spans.take(spans.class_index.astype(np.uint16).argsort(kind="stable"))  # a radix sort, at 16 bits


NO_SPANS = Spans(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0))


class FrameDecoder:
    """A `DecoderConfig` in frames, as arrays by tier. Before `merge_tiers`, a span's `class_index` indexes tiers."""

    def __init__(self, config: DecoderConfig, grid: FrameGrid) -> None:
        tiers = [config.list_tiers(class_config) for class_config in config.class_configs.values()]
        self.class_index = np.repeat(np.arange(len(tiers)), [len(class_tiers) for class_tiers in tiers])
        self.level, self.min_confidence, self.max_peak = np.concatenate(tiers).T.astype(np.float32)
        self.threshold = config.parameter_arrays["threshold"].astype(np.float32)  # by class
        parameters = {name: values[self.class_index] for name, values in config.parameter_arrays.items()}

        def to_frames(name: str, is_used: bool) -> np.ndarray:
            return np.maximum(np.ceil(is_used * parameters[name] / grid.hop_seconds - 1e-6), 1).astype(np.int64)

        self.is_boxes = config.method == "boxes"
        self.min_gap = to_frames("min_gap", config.method == "hysteresis")
        self.min_length = to_frames("min_length", config.method != "threshold")
        self.step_filter_frames = to_frames("step_filter_seconds", self.is_boxes)
        self.split_ratio = parameters["split_ratio"]
        self.context_frames = int(self.step_filter_frames.max()) if self.is_boxes else 0

    def select_frames(self, values: np.ndarray, first_frame: int) -> Spans:
        """Return the frames that can be in an event. `values` has `context_frames` additional rows at both ends."""
        tier_count = len(self.level)
        if tier_count > values.shape[1]:
            values = values.take(self.class_index, axis=1)
        flat, margin = values.ravel(), self.context_frames * tier_count
        indices = (flat[margin : len(flat) - margin] >= self.level.min()).nonzero()[0]
        indices += margin
        rows = indices // tier_count
        tiers, scores = indices - rows * tier_count, flat[indices]
        mask = scores >= self.level[tiers]
        if self.is_boxes:
            step = self.step_filter_frames[tiers] * tier_count
            before, after = (np.where(x >= MIN_SCORE, x, 0) for x in (flat[indices - step], flat[indices + step]))
            # A step filter's response falls from an onset's peak to an offset's trough: where the score is concave.
            mask &= (2 * scores >= before + after) | (scores >= self.split_ratio[tiers] * np.maximum(before, after))
        start, scores = ((tiers << FRAME_BITS) + rows + (first_frame - self.context_frames))[mask], scores[mask]
        return Spans(start, start + 1, scores, scores.astype(np.float64))

    def join_spans(self, spans: Spans) -> Spans:
        """Close the gaps shorter than `min_gap` between sorted `spans`."""
        if len(spans.start) < 2:
            return spans
        first, last = group_intervals(spans.start[1:] - spans.stop[:-1], self.min_gap[spans.class_index[1:]])
        peak, total = np.maximum.reduceat(spans.peak, first), np.add.reduceat(spans.total, first)
        return Spans(spans.start[first], spans.stop[last], peak, total)

    def compute_confidence(self, spans: Spans) -> np.ndarray:
        return (spans.total / (spans.stop - spans.start)).astype(np.float32) if self.is_boxes else spans.peak

    def is_accepted(self, spans: Spans) -> np.ndarray:
        """Return a mask of the joined `spans` that are events."""
        tiers = spans.class_index
        is_confident = self.compute_confidence(spans) >= self.min_confidence[tiers]
        return is_confident & (spans.peak < self.max_peak[tiers]) & (spans.stop - spans.start >= self.min_length[tiers])

    def merge_tiers(self, spans: Spans) -> Spans:
        """Replace the tier index in the positions of `spans` with the class index."""
        if len(self.level) == len(self.threshold):
            return spans
        shift = (self.class_index[spans.class_index] - spans.class_index) << FRAME_BITS
        spans = spans._replace(start=spans.start + shift, stop=spans.stop + shift)
        return spans.take(spans.start.argsort())


class SpanStream:
    """Emits a span once the scores have passed its end by `min_gap` plus `context_frames`."""

    def __init__(self, frame_decoder: FrameDecoder) -> None:
        self.frame_decoder, self.open_spans = frame_decoder, NO_SPANS
        self._context = self._padding = np.zeros((frame_decoder.context_frames, len(frame_decoder.threshold)), "f4")
        self._next_frame: int | None = None

    def push(self, values: np.ndarray, first_frame: int) -> Spans:
        decoder, context_frames = self.frame_decoder, self.frame_decoder.context_frames
        if values.shape[1:] != decoder.threshold.shape:
            raise ValueError(f"expected scores for {len(decoder.threshold)} classes, got shape {values.shape}")
        if self._next_frame not in (None, first_frame):
            raise ValueError(f"expected scores from frame {self._next_frame}, got first_frame={first_frame}")
        self._next_frame = first_frame + len(values)
        values, stop_frame = values.astype(np.float32, copy=False), self._next_frame - context_frames
        if context_frames:
            values = np.concatenate([self._context, values])
            self._context = values[-2 * context_frames :].copy()
        if (frame_count := len(values) - 2 * context_frames) <= 0:
            return NO_SPANS
        frames = decoder.select_frames(values, stop_frame - frame_count)
        chunks = [self.open_spans, frames] if len(self.open_spans.start) else [frames]
        spans = decoder.join_spans(Spans.concatenate(chunks))
        is_closed = (spans.stop & FRAME_MASK) + decoder.min_gap[spans.class_index] <= stop_frame
        self.open_spans = spans.take(~is_closed)
        return decoder.merge_tiers(spans.take(is_closed & decoder.is_accepted(spans)))

    def finish(self) -> Spans:
        decoder, closed_spans = self.frame_decoder, self.push(self._padding, self._next_frame or 0)
        spans, self.open_spans = self.open_spans, NO_SPANS
        return Spans.concatenate([closed_spans, decoder.merge_tiers(spans.take(decoder.is_accepted(spans)))])


class EventDecoder:
    """Decodes one recording. The events do not depend on how the scores are chunked.

    Events are sorted by onset, so a closed event is delayed by any open event with an earlier onset.
    With `in_order=False`, for live audio, an event is returned as soon as it closes.
    """

    def __init__(self, config: DecoderConfig, grid: FrameGrid, *, in_order: bool = True) -> None:
        self._classes, self._grid, self._in_order = config.classes, grid, in_order
        self._stream = SpanStream(FrameDecoder(config, grid))
        self._event_heap: list[Event] = []
        self._end = 0.0

    def push(self, scores: Scores) -> list[Event]:
        self._end = scores.end
        return self._emit_events(self._stream.push(scores.values, scores.first_frame))

    def finish(self) -> list[Event]:
        return self._emit_events(self._stream.finish())

    def _emit_events(self, spans: Spans) -> list[Event]:
        if len(spans.start):
            onsets, offsets = spans.to_seconds(self._grid, self._end).tolist()
            labels = map(self._classes.__getitem__, spans.class_index.tolist())
            confidences = self._stream.frame_decoder.compute_confidence(spans).tolist()
            for event in map(Event, onsets, offsets, labels, confidences, strict=True):
                heapq.heappush(self._event_heap, event)
        events, min_open_onset = [], math.inf
        if self._in_order and self._event_heap and len(self._stream.open_spans.start):
            min_open_onset = float(self._grid.to_seconds(self._stream.open_spans.get_frames()[0].min()))
        while self._event_heap and self._event_heap[0].onset < min_open_onset:
            events.append(heapq.heappop(self._event_heap))
        return events


def decode_events(scores: Scores, config: DecoderConfig) -> list[Event]:
    decoder = EventDecoder(config, scores.grid)
    return decoder.push(scores) + decoder.finish()
