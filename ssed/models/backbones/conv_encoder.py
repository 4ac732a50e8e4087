"""A small CNN along a spectrogram, which trains in minutes on a CPU. Its input is log power above the noise floor."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from ssed.models.layers import build_conv_block, moving_mean, scale_channels, to_channels_first, to_time_major

TIME_STRIDE = 8  # frames in a segment
PATCH_FRAMES, PATCH_BANDS = 4, 2  # a patch becomes the first layer's channels, which is much faster than one channel
DILATIONS = 1, 2, 4
FEATURES = 128
NOISE_FLOOR_RADIUS = 12  # segments
ENCODER_RADIUS = NOISE_FLOOR_RADIUS + 6 + sum(DILATIONS)  # segments; the stem and stages add 6 at a depth of up to 2
MIN_POWER = 1e-18  # per hertz, below the quantization noise of 16-bit audio
NOISE_FLOOR_RANGE = 9.0  # below its maximum, in natural log units (39 dB)
NOISE_FLOOR_DROPOUT = 0.3


class ConvEncoder(nn.Module):
    def __init__(self, bands: int, width: float, depth: int, stationary: bool) -> None:
        super().__init__()
        narrow, middle, wide = (scale_channels(channels, width) for channels in (32, 64, 128))
        self.stem_shape = narrow, bands // 4  # channels and height
        *first_inputs, last_inputs = [PATCH_FRAMES * PATCH_BANDS] + [narrow] * (depth - 1)
        self.stem = nn.Sequential(
            *(build_conv_block(inputs, narrow, 3) for inputs in first_inputs),
            build_conv_block(last_inputs, narrow, 3, stride=(1, 2)),
        )
        self.stages = nn.Sequential(
            *_build_stage(narrow, middle, depth, (2, 2)), *_build_stage(middle, wide, depth, (1, 2))
        )
        self.frequency_embedding = nn.Parameter(torch.zeros(1, wide, 1, bands // 16))  # max-pooling loses the position
        self.projection = build_conv_block(wide, FEATURES, 1)
        self.noise_floor = NoiseFloorEncoder(bands, FEATURES, stationary)
        self.temporal_blocks = nn.ModuleList(
            build_conv_block(FEATURES, FEATURES, (3, 1), dilation=dilation) for dilation in DILATIONS
        )

    def extract_features(self, power: Tensor, nonsilent_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return features as (clips, channels, patches, height) and as (clips, FEATURES, segments, 1)."""
        log_snr, noise_floor = subtract_noise_floor(power, nonsilent_mask)
        patches = log_snr.unflatten(2, (-1, PATCH_BANDS)).unflatten(1, (-1, PATCH_FRAMES))
        patches = self.stem(patches.transpose(2, 3).flatten(3).permute(0, 3, 1, 2))
        segments = self.stages(patches)
        segments = self.projection(segments + 4 * self.frequency_embedding.to(segments.dtype))
        segments = max_pool2d(segments, (1, segments.shape[3])) + self.noise_floor(noise_floor)
        for block in self.temporal_blocks:
            segments = segments + block(segments)
        return patches, segments


def subtract_noise_floor(power: Tensor, nonsilent_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return log power above its moving mean, as (clips, frames, bands), and that mean, as (clips, bands, segments, 1).

    The first is invariant to gain, frequency response and stationary noise. Silent frames count in neither.
    """
    log_power = power.clamp(min=MIN_POWER).log().unflatten(1, (-1, TIME_STRIDE))
    weights = nonsilent_mask.unflatten(1, (-1, TIME_STRIDE))
    total, total_weight = (
        moving_mean(to_channels_first(frames.sum(2)), NOISE_FLOOR_RADIUS) for frames in (log_power * weights, weights)
    )
    noise_floor = total / total_weight.clamp(min=1e-3)
    log_snr = (log_power - to_time_major(noise_floor)[:, :, None]).clamp(min=-1)  # noise minima carry no information
    return (log_snr * weights).flatten(1, 2), noise_floor


class NoiseFloorEncoder(nn.Module):
    """The noise floor's shape identifies site and season, which are a prior on the classes.

    That prior is wrong at a new site, so the features are clipped, and often dropped in training. With `stationary`,
    the target sounds are part of the noise floor: then its level counts, and it is never dropped.
    """

    def __init__(self, bands: int, features: int, stationary: bool) -> None:
        super().__init__()
        self.stationary = stationary
        self.layers = nn.Sequential(
            nn.BatchNorm2d(bands, affine=False),
            nn.Hardtanh(-3, 3),
            build_conv_block(bands, features, 1),
            nn.Conv2d(features, features, 1),
        )

    def forward(self, noise_floor: Tensor) -> Tensor:
        if self.stationary:
            return self.layers(noise_floor)
        shape = (noise_floor - noise_floor.amax(1, keepdim=True)).clamp(min=-NOISE_FLOOR_RANGE)
        is_used = noise_floor.amin(1, keepdim=True) > math.log(2 * MIN_POWER)  # false if the file lacks some bands
        if self.training:
            is_used &= torch.rand_like(shape[:, :1, :1]) > NOISE_FLOOR_DROPOUT
        return self.layers(shape - shape.mean(1, keepdim=True)) * is_used


def _build_stage(inputs: int, outputs: int, depth: int, stride: tuple[int, int]) -> list[nn.Module]:
    first_block = build_conv_block(inputs, outputs, 3, stride)
    return [first_block, *(build_conv_block(outputs, outputs, 3) for _ in range(depth - 1))]
