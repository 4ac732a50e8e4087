"""The line detector's backbones and its feature pyramid.

Both return feature maps of shape (clips, channels, time, height), in which time halves from one map to the next.
"""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ssed.errors import ConfigError
from ssed.models.backbones.conv_encoder import FEATURES, TIME_STRIDE, ConvEncoder, subtract_noise_floor
from ssed.models.layers import build_conv_block, compute_nonsilent_mask, to_time_major, upsample_time

FIRST_STRIDE = 4  # of the first map, in frames
EXTRA_STAGES = 3


class SmallBackbone(ConvEncoder):
    def __init__(self, bands: int, width: float, depth: int, stationary: bool) -> None:
        super().__init__(bands, width, depth, stationary)
        channels, height = self.stem_shape
        self.flatten = nn.Conv2d(channels, FEATURES // 2, (1, height))

    def forward(self, power: Tensor) -> list[Tensor]:
        patches, segments = self.extract_features(power, compute_nonsilent_mask(power))
        return [self.flatten(patches).relu(), segments]


class TimmBackbone(nn.Module):
    def __init__(self, name: str, pretrained: bool, stationary: bool) -> None:
        from ssed.models.backbones.timm_models import create_timm_model  # timm takes seconds to import

        super().__init__()
        # Other variants pool over all of time, so scores would depend on chunk boundaries.
        if not re.fullmatch(r"(resnet\d+d?|(tf_)?efficientnet[-_]b\d)(\.\w+)?", name):
            raise ConfigError(
                f"MODEL.LINES.BACKBONE must be small, or such as resnet50 or efficientnet-b0, not {name!r}"
            )
        self.input_norm = nn.BatchNorm2d(1) if stationary else None
        self.stages = create_timm_model(name, pretrained, in_chans=1, features_only=True, out_indices=(1, 2, 3, 4))
        for block in list(self.stages.modules()):
            if hasattr(getattr(block, "se", None), "conv_reduce"):
                block.se = _LocalExcitation(block.se)

    def forward(self, power: Tensor) -> list[Tensor]:
        log_snr, noise_floor = subtract_noise_floor(power, compute_nonsilent_mask(power))
        if self.input_norm is None:
            return list(self.stages(log_snr[:, None]))
        log_power = log_snr + to_time_major(upsample_time(noise_floor, TIME_STRIDE))
        return list(self.stages(self.input_norm(log_power[:, None])))


class _LocalExcitation(nn.Module):
    """Squeeze-and-excitation with local instead of global pooling over time."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.squeeze = nn.AvgPool2d((3, 1), 1, (1, 0), count_include_pad=False)
        self.excite = nn.Sequential(original.conv_reduce, original.act1, original.conv_expand, original.gate)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.excite(self.squeeze(features.mean(3, keepdim=True)))


class FeaturePyramid(nn.Module):
    """Appends three coarser maps to its input. With BiFPN layers, all have `features` channels."""

    def __init__(self, examples: Sequence[Tensor], features: int, bifpn_layers: int) -> None:
        super().__init__()
        channels, heights = ([example.shape[axis] for example in examples] for axis in (1, 3))
        self.extra_stages = nn.ModuleList()
        for _ in range(EXTRA_STAGES):
            self.extra_stages.append(build_conv_block(channels[-1], features, _get_kernel_size(heights[-1]), stride=2))
            channels.append(features)
            heights.append(-(-heights[-1] // 2))
        self.lateral = nn.ModuleList(build_conv_block(inputs, features, 1) for inputs in channels if bifpn_layers)
        self.layers = nn.ModuleList(_BiFpn(heights, features) for _ in range(bifpn_layers))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        for stage in self.extra_stages:
            maps = [*maps, stage(maps[-1])]
        if self.lateral:
            maps = [lateral(feature_map) for lateral, feature_map in zip(self.lateral, maps, strict=True)]
        for layer in self.layers:
            maps = layer(maps)
        return maps


class _BiFpn(nn.Module):
    """A top-down pass and a bottom-up pass."""

    def __init__(self, heights: Sequence[int], features: int) -> None:
        super().__init__()
        self.upsample, self.downsample = nn.Upsample(scale_factor=2), nn.MaxPool2d(3, 2, 1)
        self.down = nn.ModuleList(_Fusion(2, features, height) for height in heights[:-1])
        self.up = nn.ModuleList(_Fusion(3, features, height) for height in heights[1:])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        fused = maps[:]
        for scale, fuse in reversed(list(enumerate(self.down))):
            fused[scale] = fuse(maps[scale], self.upsample(fused[scale + 1])[..., : maps[scale].shape[3]])
        for scale, fuse in enumerate(self.up, 1):
            fused[scale] = fuse(maps[scale], fused[scale], self.downsample(fused[scale - 1]))
        return fused


class _Fusion(nn.Module):
    def __init__(self, inputs: int, features: int, height: int) -> None:
        super().__init__()
        self.fusion_logits = nn.Parameter(torch.zeros(inputs))
        self.layer = build_conv_block(features, features, _get_kernel_size(height))

    def forward(self, *maps: Tensor) -> Tensor:
        weights = self.fusion_logits.softmax(0).to(maps[0].dtype)
        return self.layer(sum(weights[index] * feature_map for index, feature_map in enumerate(maps)))


def _get_kernel_size(height: int) -> tuple[int, int]:
    return 3, 3 if height > 1 else 1
