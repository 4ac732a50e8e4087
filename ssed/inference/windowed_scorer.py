"""Sliding-window scoring, which prunes the windows that cannot affect any event.

A frame's score is the mean of several windows, and no window scores above 1. So if one of four windows scores 0, no
frame that it covers can exceed 0.75, whatever the other three would score.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import soxr
import torch
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import ThreadpoolController

from ssed.inference.description import InferenceDescription
from ssed.inference.scorers import Backend, Scorer
from ssed.transforms.transformer import AudioTransformer
from ssed.utils.window_slide import Chunk, WindowSlide

MEAN_TOLERANCE = 1e-6  # rounding error in float32
WINDOWS_PER_CPU_CHUNK = 8


class WindowedScorer(Scorer):
    def __init__(self, description: InferenceDescription, backend: Backend, workers: int) -> None:
        super().__init__(description, backend, workers)
        self.transformer = AudioTransformer(*description.front_end.build_steps()).to(backend.device)
        self._openmp = ThreadpoolController().select(user_api="openmp")
        is_cpu = backend.device == "cpu"
        self.batch_size = 1 if is_cpu else description.batch_size  # a single window fits the CPU's cache
        self.windows_per_chunk = WINDOWS_PER_CPU_CHUNK if is_cpu else description.batch_size
        self.span = self.grid.hops_per_window + 2 * self.smoothing  # the windows in a frame's mean

    def can_prune(self, min_score: float) -> bool:
        return self.span > 1 and 1 - 1 / self.span < min_score - MEAN_TOLERANCE

    def score_windows(
        self, blocks: Iterable[np.ndarray], sample_rate: int, step: int | None, min_score: float
    ) -> Iterator[np.ndarray]:
        if sample_rate != self.grid.sample_rate:
            blocks = _resample_blocks(blocks, sample_rate, self.grid.sample_rate)
        size = self.windows_per_chunk
        if self.can_prune(min_score):  # a chunk's first and last window are always scored, so they are many spans apart
            size = (2 * size - 1) * self.span + 1
        chunks = WindowSlide(step or size, self._get_sample_range, self._count_windows)(blocks)
        return self._map_chunks(partial(self._score_chunk, min_score), chunks, step)

    def get_window_latency(self, sample_rate: int, step: int) -> float:
        grid = self.grid
        delay = 0 if sample_rate == grid.sample_rate else _measure_resampler_delay(sample_rate, grid.sample_rate)
        return (grid.window - grid.hop + 1 + delay) / grid.sample_rate

    def _get_sample_range(self, first: int, stop: int) -> tuple[int, int]:
        return first * self.grid.hop, (stop - 1) * self.grid.hop + self.grid.window

    def _count_windows(self, sample_count: int) -> int:
        return max(self.grid.count_frames(sample_count, self.grid.sample_rate) - self.grid.hops_per_window + 1, 1)

    @torch.inference_mode()
    def _score_chunk(self, min_score: float, chunk: Chunk) -> np.ndarray:
        audio = torch.tensor(chunk.read(*self._get_sample_range(chunk.first, chunk.stop)), device=self.backend.device)
        windows = audio.unfold(0, self.grid.window, self.grid.hop)
        if not self.can_prune(min_score):
            return self._run_network(windows)
        shape = len(windows), self.class_count
        return score_with_pruning(lambda indices: self._run_network(windows[indices]), shape, self.span, min_score)

    def _run_network(self, windows: torch.Tensor) -> np.ndarray:
        torch.get_num_threads()  # torch initializes a thread on first use, which would undo the limit
        with self._openmp.limit(limits=1):  # thread-local; OpenMP's threads would spin on the other workers' cores
            batches = map(self.transformer.compute_features, windows.split(self.batch_size))
            scores = [self.backend.run(batch)[:, 0] for batch in batches]
        return np.concatenate(scores) * windows.any(1, keepdim=True).cpu().numpy()  # digital silence holds no event


def score_with_pruning(
    score_windows: Callable[[np.ndarray], np.ndarray], shape: tuple[int, int], span: int, min_score: float
) -> np.ndarray:
    """Return (windows, classes) scores, with zeros for the indices that `score_windows` was not called with.

    Every mean of `span` windows is exact, or else its exact value is below `min_score` in all classes. That holds
    whatever the windows outside this chunk score, so chunks can be pruned independently.
    """
    scores, upper_bounds = np.zeros(shape, np.float32), np.ones(shape)
    # Bit-reversed order: windows a span apart come first, and then those halfway between them.
    for phase in sorted(range(span), key=lambda phase: f"{phase:016b}"[::-1]):
        padded = np.pad(upper_bounds, [(span - 1, span - 1), (0, 0)], constant_values=1)
        may_exceed = sliding_window_view(padded, span, axis=0).mean(2).max(1) >= min_score - MEAN_TOLERANCE
        indices = phase + span * np.flatnonzero(sliding_window_view(may_exceed, span)[phase::span].any(1))
        if len(indices):
            scores[indices] = upper_bounds[indices] = score_windows(indices)
    return scores


def _measure_resampler_delay(from_rate: int, to_rate: int) -> float:
    """Return the maximum number of output samples that soxr buffers, which it does not document."""
    stream, silence, max_delay = soxr.ResampleStream(from_rate, to_rate, 1), np.zeros(32, np.float32), 0.0
    for _ in range(8192):
        stream.resample_chunk(silence)
        max_delay = max(max_delay, stream.delay())
    return max_delay + len(silence) * to_rate / from_rate


def _resample_blocks(blocks: Iterable[np.ndarray], from_rate: int, to_rate: int) -> Iterator[np.ndarray]:
    """The length is rounded up, as the frame count is, so that the windows cover the last frame."""
    stream, input_count, output_count = soxr.ResampleStream(from_rate, to_rate, 1), 0, 0
    for block in blocks:
        yield (resampled := stream.resample_chunk(block))
        input_count, output_count = input_count + len(block), output_count + len(resampled)
    tail = stream.resample_chunk(np.zeros(0, np.float32), last=True)
    yield np.pad(tail, (0, -(-input_count * to_rate // from_rate) - output_count - len(tail)))
