"""Training augmentations, in the order waveform, band power, image.

Their inputs are (clips, samples), (clips, frames, bands) and (clips, channels, bins, frames) respectively.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ssed.transforms.transformer import Batch, RandomStep, sample_uniform


class PolarityInversion(RandomStep):
    def change(self, inputs: Tensor) -> Tensor:
        return -inputs


class GaussianNoise(RandomStep):
    def __init__(self, probability: float, intensity: float, randomize_intensity: bool) -> None:
        super().__init__(probability)
        self.intensity, self.randomize_intensity = intensity, randomize_intensity

    def change(self, inputs: Tensor) -> Tensor:
        scale = sample_uniform(inputs) if self.randomize_intensity else 1
        deviation = inputs.std(1, keepdim=True) * self.intensity * scale
        return inputs.addcmul(torch.randn_like(inputs), deviation)


class Gain(RandomStep):
    def __init__(self, probability: float, factor: float) -> None:
        super().__init__(probability)
        self.factor = factor

    def change(self, inputs: Tensor) -> Tensor:
        return inputs * self.factor ** sample_uniform(inputs, -1, 1)


class Contrast(RandomStep):
    """SoX's `contrast`, by an amount from 0 to `enhance` on its scale of 100."""

    def __init__(self, probability: float, enhance: float) -> None:
        super().__init__(probability)
        self.enhance = enhance

    def change(self, inputs: Tensor) -> Tensor:
        # The curve folds back past full scale, which a clip can reach through gain.
        peak = inputs.abs().amax(1, keepdim=True).clamp(min=1)
        angle = inputs / peak * (math.pi / 2)
        return peak * torch.sin(angle + sample_uniform(inputs, 0, self.enhance / 750) * torch.sin(4 * angle))


class FrequencyShift(RandomStep):
    """Shifts a clip by up to `bands`, to simulate the variation in pitch between individuals."""

    def __init__(self, probability: float, bands: float) -> None:
        super().__init__(probability)
        self.bands = bands

    def change(self, inputs: Tensor) -> Tensor:
        band = torch.arange(inputs.shape[2], device=inputs.device)
        source = (band + sample_uniform(inputs, -self.bands, self.bands)).clamp(0, len(band) - 1)
        return inputs @ (1 - (band[:, None] - source).abs()).clamp(min=0)


class SpectrogramMixup(RandomStep):
    """Adds other clips of the batch, with their labels. Powers of unrelated sounds add as their waveforms would.

    An added clip is first scaled to this one's level or, with `match`, to its noise floor in every band, so that it
    does not mask calls that stay labelled.
    """

    def __init__(self, probability: float, clips: int, decibels: float, match: bool) -> None:
        super().__init__(probability)
        self.clips, self.decibels, self.level_axes = clips, decibels, (1,) if match else (1, 2)

    def forward(self, batch: Batch) -> Batch:
        power, targets, mask = batch
        nonsilent_mask = power.sign()
        count = nonsilent_mask.sum(self.level_axes, keepdim=True)
        log_sum = power.clamp(min=1e-30).log().mul_(nonsilent_mask).sum(self.level_axes, keepdim=True)
        level = (log_sum / count.clamp(min=1)).exp()
        relative = power / level
        for distance in range(1, min(self.clips + 1, len(power))):
            is_selected = (sample_uniform(power) < self.chance) & count.any(2, keepdim=True)
            gain = is_selected * count.sign() * 10 ** (sample_uniform(power, -self.decibels, self.decibels) / 10)
            power = power.addcmul(relative.roll(distance, 0), gain * level)
            targets = targets | (is_selected & batch.targets.roll(distance, 0))
            mask = mask & (~is_selected | batch.mask.roll(distance, 0))
        return Batch(power, targets, mask | targets)


class LowPass(RandomStep):
    """Zeroes the bands above a random cutoff, as a lower sample rate would. That edge otherwise causes false positives.

    The calls may have been above the cutoff, so their targets are masked.
    """

    def forward(self, batch: Batch) -> Batch:
        power, targets, mask = batch
        is_selected, bands = sample_uniform(power) < self.chance, power.shape[2]
        passband = ~is_selected | (torch.arange(bands, device=power.device) < sample_uniform(power, 0, bands - 1))
        is_masked = is_selected & targets.any(1, keepdim=True)
        return Batch(power * passband, targets & ~is_masked, mask & ~is_masked)


class TimeWarp(RandomStep):
    """SpecAugment's piecewise linear warp, by up to `max_fraction` of the frames."""

    def __init__(self, probability: float, max_fraction: float) -> None:
        super().__init__(probability)
        self.max_fraction = max_fraction

    def change(self, inputs: Tensor) -> Tensor:
        last = inputs.shape[3] - 1
        time = torch.linspace(0, 1, last + 1, device=inputs.device)
        pivot = sample_uniform(inputs, self.max_fraction, 1 - self.max_fraction).clamp(1e-3, 1 - 1e-3)
        warp_weight = torch.minimum(time / pivot, (1 - time) / (1 - pivot))
        shift = warp_weight * sample_uniform(inputs, -self.max_fraction, self.max_fraction)
        source = ((time + shift) * last).clamp(0, last)
        before, after = (inputs.take_along_dim(frame.long(), 3) for frame in (source.floor(), source.ceil()))
        return before.lerp(after, source.frac())


class TimeFrequencyMask(RandomStep):
    """SpecAugment's masks: sets one range of frames and one of bins to zero, which is the mean."""

    def __init__(self, probability: float, time: float, frequency: float) -> None:
        super().__init__(probability)
        self.time, self.frequency = time, frequency

    def change(self, inputs: Tensor) -> Tensor:
        return inputs * _sample_range_mask(inputs, self.time) * _sample_range_mask(inputs.mT, self.frequency).mT


class ProgressiveResize(RandomStep):
    """Scales batches by a factor that grows from `start` in the first epoch to 1 in the last."""

    def __init__(self, start: float) -> None:
        super().__init__(1)
        self.start = start

    def forward(self, batch: Batch) -> Batch:
        scale = self.start + (1 - self.start) * self.progress
        size = [max(round(length * scale), 1) for length in batch.inputs.shape[2:]]
        return batch._replace(inputs=interpolate(batch.inputs, size, mode="bilinear", antialias=True))


def _sample_range_mask(inputs: Tensor, max_fraction: float) -> Tensor:
    """Return a mask along the last axis that is false in one random range per clip."""
    position = (torch.arange(inputs.shape[3], device=inputs.device) + 0.5) / inputs.shape[3]
    length = sample_uniform(inputs, 0, max_fraction)
    start = sample_uniform(inputs) * (1 - length)
    return (position < start) | (position >= start + length)
