"""Class scores, and their frame grid."""

from __future__ import annotations  # inspect.signature cannot resolve the lazily imported types

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ssed.structures.events import create_class_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

MAX_PLOT_COLUMNS = 800


@dataclass(frozen=True)
class FrameGrid:
    """Windows of `window` samples, one every `hop` samples from the start of a recording. A frame is one hop long."""

    sample_rate: int
    window: int
    hop: int

    @property
    def hops_per_window(self) -> int:
        return self.window // self.hop

    @property
    def hop_seconds(self) -> float:
        return self.hop / self.sample_rate

    def count_frames(self, sample_count: int, sample_rate: int) -> int:
        """Return the number of frames that cover audio of any `sample_rate`, rounded up."""
        return -(-sample_count * self.sample_rate // (sample_rate * self.hop))

    def to_seconds(self, frames: np.ndarray) -> np.ndarray:
        """Return the start time of each frame index."""
        return frames.astype(np.int64) * self.hop / self.sample_rate


@dataclass(frozen=True)
class Scores:
    """Scores from 0 to 1 for consecutive frames of one recording: all of it, or one chunk of a stream."""

    values: np.ndarray  # (frames, classes), float32
    grid: FrameGrid
    first_frame: int
    end: float  # seconds at which the last row ends; a recording's last frame is truncated
    classes: tuple[str, ...] = ()  # the names of the columns, where they are known

    def __repr__(self) -> str:
        frame_count, class_count = self.values.shape
        return f"<Scores of {class_count} classes in {frame_count:,} frames, to {self.end:,.1f} s>"

    def edges(self) -> np.ndarray:
        """Row `i` lasts from `edges[i]` to `edges[i + 1]` seconds."""
        return np.minimum(self.grid.to_seconds(self.first_frame + np.arange(len(self.values) + 1)), self.end)

    def to_dataframe(self) -> DataFrame:
        """Return a column for each class, indexed by each frame's onset and offset."""
        import pandas as pd

        edges = self.edges()
        index = pd.MultiIndex.from_arrays([edges[:-1], edges[1:]], names=["onset", "offset"])
        return pd.DataFrame(self.values, index, self.classes or None)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw a heat map of classes by time. Frames are max-pooled, so that a short call shows in a long recording."""
        frame_count, class_count = self.values.shape
        ax = create_class_axes(list(self.classes or map(str, range(class_count))), ax)
        if frame_count:
            starts = np.arange(0, frame_count, math.ceil(frame_count / MAX_PLOT_COLUMNS))
            times, rows = self.edges()[[*starts, frame_count]], np.arange(class_count + 1) - 0.5
            mesh = ax.pcolormesh(times, rows, np.maximum.reduceat(self.values, starts).T, vmin=0, vmax=1)
            ax.figure.colorbar(mesh, ax=ax, label="Score")
        return ax

    @staticmethod
    def concatenate(stream: Iterable[Scores]) -> Scores:
        """Join a stream, which always has at least one chunk."""
        chunks = list(stream)
        return replace(chunks[0], values=np.concatenate([chunk.values for chunk in chunks]), end=chunks[-1].end)
