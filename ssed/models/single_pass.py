"""The default network: a CNN along an entire spectrogram, with a score for every frame.

Its receptive field is finite, so a recording can be scored in chunks of any size. A score combines three heads: whether
the class occurs in the context of a few seconds, in this segment of 8 frames, and, if so, in this frame.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from ssed.models.backbones.conv_encoder import ENCODER_RADIUS, FEATURES, PATCH_FRAMES, TIME_STRIDE, ConvEncoder
from ssed.models.layers import (
    build_classifier,
    compute_nonsilent_mask,
    moving_max,
    moving_mean,
    to_channels_first,
    to_time_major,
    upsample_time,
)
from ssed.models.losses import SinglePassLoss
from ssed.models.network import Network

FRAME_FEATURES = 32


class Encoding(NamedTuple):
    segment_features: Tensor  # (clips, features, segments, 1)
    context_features: Tensor  # their moving maximum and mean, concatenated
    frame_logits: Tensor  # (clips, frames, classes)
    nonsilent_mask: Tensor  # (clips, frames, 1)


class SinglePassNetwork(ConvEncoder, Network):
    has_dynamic_length = True
    stride = TIME_STRIDE
    context_radius = 20  # segments
    context_frames = TIME_STRIDE * (ENCODER_RADIUS + context_radius)
    min_input_frames = 8 * TIME_STRIDE
    quantization_exclusions = "segment_head.", "context_head.", "frame_head.", "noise_floor."

    def __init__(self, bands: int, class_count: int, width: float, depth: int, stationary: bool) -> None:
        super().__init__(bands, width, depth, stationary)
        stem_channels, stem_height = self.stem_shape
        self.segment_head = build_classifier(FEATURES, class_count)
        self.context_head = build_classifier(2 * FEATURES, class_count)
        self.stem_projection = nn.Conv2d(stem_channels, FRAME_FEATURES, (1, stem_height))
        self.segment_projection = nn.Conv2d(FEATURES, FRAME_FEATURES, 1)
        self.frame_head = nn.Conv2d(FRAME_FEATURES, PATCH_FRAMES * class_count, (3, 1), padding=(1, 0))

    def forward(self, power: Tensor) -> Tensor:
        encoding = self.encode(power)
        logits = self.segment_head(encoding.segment_features), self.context_head(encoding.context_features)
        return self.combine_logits(*logits, encoding)

    def encode(self, power: Tensor) -> Encoding:
        nonsilent_mask = compute_nonsilent_mask(power)
        patches, segments = self.extract_features(power, nonsilent_mask)
        patches = self.stem_projection(patches)
        patches = relu(patches + upsample_time(self.segment_projection(segments), TIME_STRIDE // PATCH_FRAMES))
        patch_logits = self.frame_head(patches)
        nonsilent = segments * to_channels_first(nonsilent_mask[:, ::TIME_STRIDE])
        context = torch.cat([pool(nonsilent, self.context_radius) for pool in (moving_max, moving_mean)], 1)
        frame_logits = to_time_major(patch_logits).unflatten(2, (PATCH_FRAMES, -1)).flatten(1, 2)
        return Encoding(segments, context, frame_logits, nonsilent_mask)

    def combine_logits(self, segment_logits: Tensor, context_logits: Tensor, encoding: Encoding) -> Tensor:
        product = segment_logits.float().sigmoid() * context_logits.float().sigmoid()
        segment_scores = to_time_major(product.abs().sqrt())  # ONNX Runtime's sigmoid can be just below zero
        frame_scores = encoding.frame_logits.float().sigmoid() * encoding.nonsilent_mask
        return (segment_scores[:, :, None] * frame_scores.unflatten(1, (-1, TIME_STRIDE))).flatten(1, 2).clamp(0, 1)

    def build_loss(self, class_weights: Tensor) -> nn.Module:
        return SinglePassLoss(self, class_weights)
