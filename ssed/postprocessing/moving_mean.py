"""The moving mean that converts the scores of overlapping windows to one score per frame."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ssed.utils.window_slide import WindowSlide

FRAMES_PER_BLOCK = 4096


def compute_moving_mean(
    window_scores: Iterable[np.ndarray],
    hops_per_window: int,
    smoothing: int,
    count_frames: Callable[[], int],
    block_size: int | None = None,
) -> Iterator[np.ndarray]:
    """Average the windows that cover a frame, and up to `smoothing` more before and after them.

    `count_frames` returns the length of the audio read so far, which the windows do not determine for a short file.
    """
    before, after = hops_per_window - 1 + smoothing, smoothing
    if not before:
        yield from window_scores
        return
    slide = WindowSlide(
        block_size or FRAMES_PER_BLOCK, lambda first, stop: (first - before, stop + after), lambda _: count_frames()
    )
    for chunk in slide(window_scores):
        frames = np.arange(chunk.first, chunk.stop)
        totals = np.cumsum(chunk.read(chunk.first - before - 1, chunk.stop + after), axis=0, dtype=np.float64)
        window_counts = np.minimum(frames + after + 1, chunk.end) - np.maximum(frames - before, 0)
        yield ((totals[before + after + 1 :] - totals[: len(frames)]) / window_counts[:, None]).astype(np.float32)
