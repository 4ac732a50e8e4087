"""A classifier that learns its filterbank from the waveform."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ssed.models.layers import build_conv_block

FILTERS, TAPS, FILTER_STRIDE = 48, 81, 8
CHANNELS = FILTERS, 64, 96, 128, 192
POOL = 4


class WaveformNetwork(nn.Module):
    """From (clips, channels, 1, samples), of any length, to logits."""

    def __init__(self, channels: int, size: tuple[int, int], class_count: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(channels, FILTERS, (TAPS, 1), (FILTER_STRIDE, 1), (TAPS // 2, 0), bias=False)
        self.envelope = nn.AvgPool2d((POOL, 1), ceil_mode=True)
        self.stages = nn.Sequential(nn.BatchNorm2d(FILTERS), *(_build_stage(*pair) for pair in pairwise(CHANNELS)))
        self.head = nn.Linear(2 * CHANNELS[-1], class_count)

    def forward(self, audio: Tensor) -> Tensor:
        log_envelopes = (self.envelope(self.filters(audio.transpose(2, 3)).abs()) + 0.01).log()
        features = self.stages(log_envelopes).flatten(2)
        return self.head(torch.cat([features.amax(2), features.mean(2)], 1))


def _build_stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(build_conv_block(inputs, outputs, (5, 1)), nn.MaxPool2d((POOL, 1), ceil_mode=True))
