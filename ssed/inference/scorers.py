"""Scorers turn a stream of audio blocks into a stream of frame scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from ssed.inference.description import InferenceDescription
from ssed.postprocessing.moving_mean import compute_moving_mean
from ssed.structures.scores import FrameGrid, Scores
from ssed.utils.threads import ChunkPool, limit_blas_threads
from ssed.utils.window_slide import Chunk, WindowSlide

SAMPLES_PER_CHUNK = 2**21
FRAMES_PER_CHUNK = 16384  # much more than the receptive field, which adjacent chunks both compute


class Backend(Protocol):
    @property
    def device(self) -> str: ...

    def run(self, inputs: Any) -> np.ndarray:
        """Return the network's scores, of shape (clips, windows, classes)."""


class Scorer(ABC):
    """With a `step`, a stream is live: it is scored `step` frames at a time, in the calling thread."""

    def __init__(self, description: InferenceDescription, backend: Backend, workers: int) -> None:
        self.description, self.backend, self.pool = description, backend, ChunkPool(workers)
        self.grid: FrameGrid = description.front_end.grid
        self.class_count, self.smoothing = len(description.classes), description.smoothing
        self.stride, self.context_frames = description.stride, description.context_frames

    @abstractmethod
    def score_windows(
        self, blocks: Iterable[np.ndarray], sample_rate: int, step: int | None, min_score: float
    ) -> Iterator[np.ndarray]:
        """Yield (windows, classes) arrays: at least one window for any audio, and the last covers its end."""

    @abstractmethod
    def get_window_latency(self, sample_rate: int, step: int) -> float:
        """Return the seconds of audio that a step's windows need past the end of its last frame."""

    def can_prune(self, min_score: float) -> bool:
        """Whether most windows can be skipped if only scores of at least `min_score` must be exact."""
        return False

    def get_latency(self, sample_rate: int, step: int) -> float:
        """Return the maximum seconds of live audio between the end of a frame and its score."""
        frame_count = step - 1 + self.smoothing + -self.smoothing % step
        return frame_count * self.grid.hop_seconds + self.get_window_latency(sample_rate, step)

    def score_blocks(
        self, blocks: Iterable[np.ndarray], sample_rate: int, step: int | None = None, min_score: float = 0
    ) -> Iterator[Scores]:
        """Yield at least one chunk of smoothed scores. Those below `min_score` may be too low. Thread-safe."""
        sample_count = next_frame = 0

        def count_samples() -> Iterator[np.ndarray]:
            nonlocal sample_count
            for block in blocks:
                sample_count += len(block)
                yield block

        def count_frames() -> int:
            return self.grid.count_frames(sample_count, sample_rate)

        with limit_blas_threads():
            windows = self.score_windows(count_samples(), sample_rate, step, min_score)
            for values in compute_moving_mean(windows, self.grid.hops_per_window, self.smoothing, count_frames, step):
                first_frame, next_frame = next_frame, next_frame + len(values)
                end = min(next_frame * self.grid.hop / self.grid.sample_rate, sample_count / sample_rate)
                yield Scores(values, self.grid, first_frame, end)
        if not next_frame:
            yield Scores(np.zeros((0, self.class_count), np.float32), self.grid, 0, 0.0)

    def _map_chunks(
        self, function: Callable[[Chunk], np.ndarray], chunks: Iterable[Chunk], step: int | None
    ) -> Iterator[np.ndarray]:
        return map(function, chunks) if step else self.pool.map(function, chunks)


class SinglePassScorer(Scorer):
    """Runs the network once over long chunks of band power, which overlap by its receptive field."""

    frames_per_chunk = FRAMES_PER_CHUNK

    def score_windows(
        self, blocks: Iterable[np.ndarray], sample_rate: int, step: int | None, min_score: float
    ) -> Iterator[np.ndarray]:
        slide = WindowSlide(step or self.frames_per_chunk, self._add_context, count_outputs=int)
        return self._map_chunks(self._score_chunk, slide(self._stream_band_power(blocks, sample_rate, step)), step)

    def get_window_latency(self, sample_rate: int, step: int) -> float:
        half_window = (len(self.description.front_end.build_filterbank(sample_rate).window) + 1) / 2 / sample_rate
        overhang = max(half_window - self.grid.hop_seconds / 2, 1 / sample_rate)
        return (self.context_frames + -self.context_frames % step) * self.grid.hop_seconds + overhang

    def _stream_band_power(
        self, blocks: Iterable[np.ndarray], sample_rate: int, step: int | None
    ) -> Iterator[np.ndarray]:
        front_end, hop_length = self.description.front_end, int(self.grid.hop_seconds * sample_rate)
        filterbank = front_end.build_filterbank(sample_rate)

        def get_sample_range(first: int, stop: int) -> tuple[int, int]:
            first_start, last_start = front_end.get_frame_starts(np.array([first, stop - 1]), sample_rate)
            # The margins cover the frames that `clip_starts` moves.
            return first_start - len(filterbank.window) - hop_length, max(last_start, 0) + len(filterbank.window)

        def compute_power(chunk: Chunk) -> np.ndarray:
            starts = front_end.get_frame_starts(np.arange(chunk.first, chunk.stop), sample_rate)
            starts = filterbank.clip_starts(starts, chunk.end)
            return filterbank.compute_band_power(chunk.read, starts, self.backend.device)

        chunk_frames = step or self.grid.count_frames(SAMPLES_PER_CHUNK, sample_rate)
        slide = WindowSlide(chunk_frames, get_sample_range, lambda count: self.grid.count_frames(count, sample_rate))
        return self._map_chunks(compute_power, slide(blocks), step)

    def _add_context(self, first: int, stop: int) -> tuple[int, int]:
        return first - self.context_frames, stop + self.context_frames

    def _score_chunk(self, chunk: Chunk) -> np.ndarray:
        start, stop = self._add_context(chunk.first, chunk.stop)
        start, stop = max(start, 0), min(stop, chunk.end)
        power = chunk.read(start, stop + -stop % self.stride)
        return self.backend.run(power[None])[0, chunk.first - start : chunk.stop - start]


def _build_windowed_scorer(description: InferenceDescription, backend: Backend, workers: int) -> Scorer:
    from ssed.inference.windowed_scorer import WindowedScorer  # imports torch

    return WindowedScorer(description, backend, workers)


SCORERS: dict[str, Callable[[InferenceDescription, Backend, int], Scorer]] = {
    "single-pass": SinglePassScorer,
    "sliding-window": _build_windowed_scorer,
}


def build_scorer(description: InferenceDescription, backend: Backend, workers: int) -> Scorer:
    return SCORERS[description.family.scorer](description, backend, workers)
