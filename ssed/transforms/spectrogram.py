"""The steps from a window of audio to the image that a windowed model sees, as (clips, channels, bins, frames)."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.fft
import torch
from torch import Tensor, nn

from ssed.transforms.filterbank import build_triangular_filters, compute_mel_frequencies

EPSILON = 1e-12  # in power relative to the loudest bin: below any recorder's noise, but it keeps silence finite
MIN_MEL_POWER = 1e-12


class Differentiate(nn.Module):
    def __init__(self, step: int) -> None:
        super().__init__()
        self.step = step

    def forward(self, audio: Tensor) -> Tensor:
        return nn.functional.pad(audio[:, self.step :] - audio[:, : -self.step], (0, self.step))


class StandardizeWaveform(nn.Module):
    """For models of the waveform: an image one bin high, standardized over its window."""

    def forward(self, audio: Tensor) -> Tensor:
        centered = audio - audio.mean(1, keepdim=True)
        return (centered / centered.square().mean(1, keepdim=True).sqrt().clamp(min=1e-9))[:, None, None]


class Spectrogram(nn.Module):
    """Every channel is standardized per clip."""

    window_function: Tensor
    mel: Tensor
    dct_matrix: Tensor

    def __init__(self, sample_rate: int, frames: int, size: int, bins: slice, channels: Sequence[str]) -> None:
        super().__init__()
        self.frames, self.bins, self.channels = frames, bins, channels
        frequencies = np.fft.rfftfreq(size, 1 / sample_rate)[self.bins]
        centers = compute_mel_frequencies(frequencies[0], frequencies[-1], len(frequencies))
        mel = build_triangular_filters(centers, frequencies, sample_rate / size)
        dct_matrix = scipy.fft.dct(np.eye(len(frequencies), dtype=np.float32), norm="ortho")
        dct_matrix[:, 0] = 0  # the mean level would dominate the other coefficients
        self.register_buffer("window_function", torch.hann_window(size), persistent=False)
        self.register_buffer("mel", torch.from_numpy(mel), persistent=False)
        self.register_buffer("dct_matrix", torch.from_numpy(dct_matrix), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        starts = torch.arange(self.frames, device=audio.device) * audio.shape[1] // (self.frames - 1)
        real, imaginary = _compute_stft(audio, starts, self.window_function, self.bins)
        power = real.square() + imaginary.square()
        power /= power.amax((1, 2), keepdim=True).clamp(min=1e-30)
        channel_functions: dict[str, Callable[[], Tensor]] = {
            "normal": lambda: power,
            "mel": lambda: power @ self.mel,
            "log": lambda: (power + EPSILON).log(),
            "phase": lambda: _compute_phase_difference(real, imaginary),
            "cepstral": lambda: channel_functions["log"]() @ self.dct_matrix,
        }
        image = torch.stack([channel_functions[name]() for name in self.channels], 1)
        return nn.functional.instance_norm(image, eps=1e-8).transpose(2, 3)


class MelSpectrogram(nn.Module):
    """One channel in decibels, standardized by fixed statistics, so that a clip's level counts."""

    window_function: Tensor
    mel: Tensor

    def __init__(self, sample_rate: int, window: int, hop: int, bands: int, mean: float, deviation: float) -> None:
        super().__init__()
        self.hop, self.mean, self.deviation = hop, mean, deviation
        centers = compute_mel_frequencies(0, sample_rate / 2, bands + 2)[1:-1]
        mel = build_triangular_filters(centers, np.fft.rfftfreq(window, 1 / sample_rate), sample_rate / window)
        self.register_buffer("window_function", torch.hann_window(window), persistent=False)
        self.register_buffer("mel", torch.from_numpy(mel), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        starts = torch.arange(0, audio.shape[1], self.hop, device=audio.device)
        real, imaginary = _compute_stft(audio, starts, self.window_function, slice(None))
        decibels = 10 * ((real.square() + imaginary.square()) @ self.mel).clamp(min=MIN_MEL_POWER).log10()
        return ((decibels - self.mean) / self.deviation).transpose(1, 2)[:, None]


def _compute_stft(audio: Tensor, centers: Tensor, window_function: Tensor, bins: slice) -> tuple[Tensor, Tensor]:
    """Return the real and the imaginary part, both (clips, frames, bins)."""
    size = len(window_function)
    frames = nn.functional.pad(audio, (size // 2, size)).unfold(1, size, 1)[:, centers]
    spectra = torch.fft.rfft(frames.mul_(window_function))[..., bins]
    return spectra.real, spectra.imag


def _compute_phase_difference(real: Tensor, imaginary: Tensor) -> Tensor:
    """Return the sine of the phase difference between adjacent bins, a measure of group delay.

    The phase itself is not invariant to a shift by one sample.
    """
    magnitude = (real.square() + imaginary.square()).sqrt().clamp(min=EPSILON)
    cosine, sine = real / magnitude, imaginary / magnitude
    return nn.functional.pad(sine[..., 1:] * cosine[..., :-1] - cosine[..., 1:] * sine[..., :-1], (0, 1))
