"""The single-pass front end: power in fixed frequency bands, on a fixed time grid, at any sample rate.

The FFT is sized for a file's native rate, since resampling would take a third of the time. On the CPU nothing here
imports torch, which alone would take longer than scoring hours of audio.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from ssed.structures.scores import FrameGrid

SAMPLES_PER_BLOCK = 2**19  # fits the CPU's cache

SampleReader = Callable[[int, int], np.ndarray]  # returns audio[start:stop], zero-padded beyond its ends


@dataclass(frozen=True)
class Filterbank:
    """The arrays may be NumPy's or torch's, as long as the frames and the FFT function match."""

    window: Any  # (FFT size,)
    bins: slice
    weights: Any  # (bins, bands)

    def compute_frame_power(self, frames: Any, rfft: Callable[[Any], Any] = scipy.fft.rfft) -> Any:
        """(..., FFT size) to (..., bands), in power per hertz. `frames` is overwritten."""
        frames *= self.window
        power = abs(rfft(frames)[..., self.bins])
        power *= power
        return power @ self.weights

    def clip_starts(self, starts: np.ndarray, sample_count: int) -> np.ndarray:
        """Move overhanging frames into the recording. With a DC offset, zero padding would add a click."""
        return starts.clip(0, max(sample_count - len(self.window), 0))

    def compute_band_power(self, read: SampleReader, starts: np.ndarray, device: str = "cpu") -> np.ndarray:
        """Return (frames, bands) for the frames at the samples `starts`."""
        if device != "cpu":
            return self.compute_band_power_in_torch(read, starts, device)
        size, power = len(self.window), np.empty((len(starts), self.weights.shape[1]), np.float32)
        for first in range(0, len(starts), block_size := max(SAMPLES_PER_BLOCK // size, 8)):
            block_starts = starts[first : first + block_size]
            frames = sliding_window_view(read(int(block_starts[0]), int(block_starts[-1]) + size), size)
            power[first : first + block_size] = self.compute_frame_power(frames[block_starts - block_starts[0]])
        return power

    def compute_band_power_in_torch(self, read: SampleReader, starts: np.ndarray, device: str) -> np.ndarray:
        import torch

        arrays = read(int(starts[0]), int(starts[-1]) + len(self.window)), starts - starts[0], self.window, self.weights
        audio, offsets, window, weights = (torch.tensor(array, device=device) for array in arrays)
        frames = audio.unfold(0, len(window), 1)[offsets]
        return np.asarray(Filterbank(window, self.bins, weights).compute_frame_power(frames, torch.fft.rfft).cpu())


@dataclass(frozen=True)
class FilterbankConfig:
    """`window` and `hop` are in samples at `sample_rate`, which is only their time base."""

    sample_rate: int
    window: int
    hop: int
    low_hz: float
    high_hz: float
    count: int

    @property
    def grid(self) -> FrameGrid:
        return FrameGrid(self.sample_rate, self.hop, self.hop)

    @property
    def frequency_range(self) -> tuple[float, float]:
        return self.low_hz, self.high_hz

    def get_frame_starts(self, frames: np.ndarray, sample_rate: int) -> np.ndarray:
        """Return the first sample of the windows of `frames` at `sample_rate`. A window is centered on its frame."""
        centers = (2 * frames + 1) * self.hop * sample_rate // (2 * self.sample_rate)
        return centers - len(self.build_filterbank(sample_rate).window) // 2

    def build_filterbank(self, sample_rate: int) -> Filterbank:
        return _build_cached_filterbank(self, sample_rate)

    def to_dict(self) -> dict[str, Any]:
        framing = {"sample_rate": self.sample_rate, "window": self.window, "hop": self.hop}
        return framing | {"low_hz": self.low_hz, "high_hz": self.high_hz, "bands": self.count}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(*(stored[key] for key in ("sample_rate", "window", "hop", "low_hz", "high_hz", "bands")))


def build_triangular_filters(centers: np.ndarray, frequencies: np.ndarray, min_half_width: float) -> np.ndarray:
    """Return (frequencies, centers) weights whose columns sum to 1. `min_half_width` prevents empty filters."""
    half_widths = np.maximum(np.gradient(centers), min_half_width)
    weights = np.maximum(0, 1 - abs(frequencies[:, None] - centers) / half_widths)
    return (weights / np.maximum(weights.sum(0), 1e-9)).astype(np.float32)


def compute_mel_frequencies(low_hz: float, high_hz: float, count: int, break_hz: float = 700) -> np.ndarray:
    """The spacing is linear below `break_hz` and logarithmic above it."""
    return np.geomspace(low_hz + break_hz, high_hz + break_hz, count) - break_hz


@lru_cache(maxsize=32)
def _build_cached_filterbank(config: FilterbankConfig, sample_rate: int) -> Filterbank:
    length = max(config.window * sample_rate / config.sample_rate, 2)
    size = scipy.fft.next_fast_len(round(length), real=True)
    # A Hann window of exactly the same duration at every rate.
    window = np.cos(np.pi * np.clip((np.arange(size) - size // 2) / length, -0.5, 0.5)) ** 2
    # The break frequency scales with the range, so that whales and bats get the same layout as birds.
    centers = compute_mel_frequencies(config.low_hz, config.high_hz, config.count + 2, config.high_hz / 6)[1:-1]
    frequencies = scipy.fft.rfftfreq(size, 1 / sample_rate)
    weights = build_triangular_filters(centers, frequencies, config.sample_rate / config.window)
    used_bins = np.flatnonzero(weights.any(1))
    bins = slice(used_bins[0], used_bins[-1] + 1) if len(used_bins) else slice(0, 1)
    return Filterbank(window.astype(np.float32), bins, weights[bins] / np.float32(sample_rate * (window**2).sum()))
