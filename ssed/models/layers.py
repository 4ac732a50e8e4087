"""Building blocks for tensors of shape (clips, channels, time, frequency)."""

from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

Pair = int | tuple[int, int]


def build_conv_block(inputs: int, outputs: int, kernel: Pair, stride: Pair = 1, dilation: int = 1) -> nn.Module:
    """Convolution, batch norm and ReLU. `dilation` is along time."""
    time, frequency = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = time // 2 * dilation, frequency // 2
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding, (dilation, 1), bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def scale_channels(channels: int, width: float) -> int:
    """Round to a multiple of 16, which suits vector instructions."""
    return 16 * max(round(channels * width / 16), 1)


def build_classifier(inputs: int, class_count: int, kernel: tuple[int, int] = (1, 1)) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, class_count, kernel, padding=(kernel[0] // 2, 0))
    assert layer.bias is not None
    nn.init.constant_(layer.bias, -4)  # the prior: most frames are negative
    return layer


def compute_nonsilent_mask(power: Tensor) -> Tensor:
    """(clips, frames, bands) to (clips, frames, 1), which is 0 in digital silence and otherwise 1."""
    return power.sum(2, keepdim=True).sign()


def upsample_time(features: Tensor, factor: int) -> Tensor:
    return interpolate(features, scale_factor=(factor, 1))


def moving_mean(features: Tensor, radius: int) -> Tensor:
    return avg_pool2d(features, (2 * radius + 1, 1), 1, (radius, 0), count_include_pad=False)


def moving_max(features: Tensor, radius: int) -> Tensor:
    return max_pool2d(features, (2 * radius + 1, 1), 1, (radius, 0))


def to_time_major(features: Tensor) -> Tensor:
    """(clips, channels, time, 1) to (clips, time, channels)."""
    return features.squeeze(3).transpose(1, 2)


def to_channels_first(features: Tensor) -> Tensor:
    """(clips, time, channels) to (clips, channels, time, 1)."""
    return features.transpose(1, 2).unsqueeze(3)
