"""Front ends: the deterministic features between audio and a network. Importing this module loads no torch.

A front end is a frozen dataclass that a detector file stores. Training, inference and export all use the same one.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

import scipy.fft
from yacs.config import CfgNode

from ssed.structures.scores import FrameGrid
from ssed.transforms.filterbank import FilterbankConfig

if TYPE_CHECKING:
    from torch import nn


class FrontEnd(Protocol):
    @property
    def grid(self) -> FrameGrid: ...

    @property
    def frequency_range(self) -> tuple[float, float]:
        """The lowest and highest frequency that the network sees, in Hz."""

    def to_dict(self) -> dict[str, Any]: ...

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self: ...


@dataclass(frozen=True)
class WindowFrontEnd:
    """Turns a window of audio into an image: a `spectrogram`, a `mel` spectrogram, or else the waveform."""

    grid: FrameGrid
    difference_step: int | None
    spectrogram: dict[str, Any] | None  # frames, bins, first_bin, bin_count, channels
    mel: dict[str, Any] | None  # window, hop, bands, mean, deviation

    @property
    def frequency_range(self) -> tuple[float, float]:
        if not (image := self.spectrogram):
            return 0.0, self.grid.sample_rate / 2
        bin_hz = self.grid.sample_rate / get_fft_size(image["bins"])
        return image["first_bin"] * bin_hz, (image["first_bin"] + image["bin_count"] - 1) * bin_hz

    @property
    def image_shape(self) -> tuple[int, tuple[int, int]]:
        """Channels, and (bins, frames)."""
        if image := self.spectrogram:
            return len(image["channels"]), (image["bin_count"], image["frames"])
        return 1, (self.mel["bands"], -(-self.grid.window // self.mel["hop"])) if self.mel else (1, self.grid.window)

    def build_steps(self) -> list[nn.Module]:
        """Return the steps on the waveform, followed by the one that makes the image."""
        from ssed.transforms.spectrogram import Differentiate, MelSpectrogram, Spectrogram, StandardizeWaveform

        steps: list[nn.Module] = [Differentiate(self.difference_step)] if self.difference_step else []
        if image := self.spectrogram:
            bins = slice(image["first_bin"], image["first_bin"] + image["bin_count"])
            fft_size = get_fft_size(image["bins"])
            return [*steps, Spectrogram(self.grid.sample_rate, image["frames"], fft_size, bins, image["channels"])]
        if mel := self.mel:
            framing = self.grid.sample_rate, mel["window"], mel["hop"]
            return [*steps, MelSpectrogram(*framing, mel["bands"], mel["mean"], mel["deviation"])]
        return [*steps, StandardizeWaveform()]

    def to_dict(self) -> dict[str, Any]:
        grid = {"sample_rate": self.grid.sample_rate, "window": self.grid.window, "hop": self.grid.hop}
        return grid | {"difference_step": self.difference_step, "spectrogram": self.spectrogram, "mel": self.mel}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        grid = FrameGrid(stored["sample_rate"], stored["window"], stored["hop"])
        return cls(grid, stored["difference_step"], stored["spectrogram"], stored["mel"])


def get_fft_size(bins: int) -> int:
    """Return the smallest fast size that gives at least `bins` bins."""
    return int(scipy.fft.next_fast_len(2 * (bins - 1), real=True))


def build_filterbank_config(config: CfgNode) -> FilterbankConfig:
    bands = config.INPUT.TRANSFORM.BANDS
    low_hz, high_hz = bands.RANGE
    return FilterbankConfig(config.INPUT.SAMPLE_FREQ, bands.WINDOW, bands.HOP, low_hz, high_hz, bands.COUNT)


def build_window_front_end(config: CfgNode) -> WindowFrontEnd:
    window, nodes = config.INPUT.RECORD_LENGTH, config.INPUT.TRANSFORM
    (frames, bins), (first_bin, bin_count) = nodes.SPECTROGRAM.RESOLUTION, nodes.SPECTROGRAM.FREQ_CROP
    image = {"frames": frames, "bins": bins, "first_bin": first_bin, "bin_count": bin_count}
    mel = {name.lower(): nodes.MEL[name] for name in ("WINDOW", "HOP", "BANDS", "MEAN", "DEVIATION")}
    return WindowFrontEnd(
        FrameGrid(config.INPUT.SAMPLE_FREQ, window, window // config.INFERENCE.HOPS_PER_WINDOW),
        nodes.DIFFERENTIATE.STEP if nodes.DIFFERENTIATE.ACTIVE else None,
        image | {"channels": nodes.SPECTROGRAM.CHANNELS} if nodes.SPECTROGRAM.ACTIVE else None,
        mel if nodes.MEL.ACTIVE else None,
    )
