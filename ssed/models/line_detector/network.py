"""Anchors at several time scales, with a classification head and a regression head per scale."""

from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ssed.models.backbones.conv_encoder import NOISE_FLOOR_RADIUS, TIME_STRIDE
from ssed.models.layers import build_classifier, compute_nonsilent_mask, to_time_major
from ssed.models.line_detector.backbones import FIRST_STRIDE, FeaturePyramid
from ssed.models.line_detector.losses import AnchorMatcher, LineLoss
from ssed.models.line_detector.nms import NMS_ROUNDS, RangeMaxTable, suppress_and_rasterize
from ssed.models.network import Network

ANCHOR_WIDTHS = 1.5, 2.25  # in strides of their feature map
MAX_LOG_WIDTH_DELTA = 5.0  # keeps widths finite early in training
PROBE_FRAMES = 512


class Predictions(NamedTuple):
    logits: Tensor  # (clips, anchors, classes)
    centers: Tensor  # (anchors, 1), in frames
    anchors: Tensor  # (anchors, 2), start and stop relative to `centers`
    intervals: Tensor  # (clips, anchors, 2), the predicted start and stop, likewise


class LineDetector(Network):
    """Maps band power to scores, in which an interval that NMS keeps is a run of frames at its confidence."""

    has_dynamic_length = True

    def __init__(
        self,
        backbone: nn.Module,
        bands: int,
        class_count: int,
        features: int,
        bifpn_layers: int,
        matcher: AnchorMatcher,
        core_fraction: float,
    ) -> None:
        super().__init__()
        self.backbone, self.class_count = backbone, class_count
        self.matcher, self.core_fraction = matcher, core_fraction
        silence, anchor_count = torch.zeros(1, PROBE_FRAMES, bands), len(ANCHOR_WIDTHS)
        with torch.no_grad():
            self.pyramid = FeaturePyramid(maps := backbone.eval()(silence), features, bifpn_layers)
            shapes = [(output.shape[1], (3, output.shape[3])) for output in self.pyramid.eval()(maps)]
        self.class_heads = nn.ModuleList(
            build_classifier(channels, anchor_count * class_count, kernel) for channels, kernel in shapes
        )
        self.regression_heads = nn.ModuleList(
            nn.Conv2d(channels, anchor_count * 2, kernel, padding=(1, 0)) for channels, kernel in shapes
        )
        self.stride = FIRST_STRIDE * 2 ** (len(shapes) - 1)
        self.min_input_frames = self.max_offset = 2 * self.stride  # from an anchor's center to a predicted boundary
        nms_radius = (2 * NMS_ROUNDS + 1) * self.max_offset + 1
        radius = TIME_STRIDE * (NOISE_FLOOR_RADIUS + 1) + _measure_receptive_field(self, silence) + nms_radius
        self.context_frames = radius + -radius % self.stride
        self.train()

    def forward(self, power: Tensor) -> Tensor:
        return self.rasterize_intervals(self.predict_intervals(power), power)

    def predict_intervals(self, power: Tensor) -> Predictions:
        logits, deltas, centers, widths = [], [], [], []
        for scale, features in enumerate(self.pyramid(self.backbone(power))):
            stride, positions = FIRST_STRIDE * 2**scale, torch.arange(features.shape[2], device=power.device)
            logits.append(to_time_major(self.class_heads[scale](features)).reshape(len(power), -1, self.class_count))
            deltas.append(to_time_major(self.regression_heads[scale](features)).reshape(len(power), -1, 2))
            centers.append((positions * stride + stride // 2)[:, None].expand(-1, len(ANCHOR_WIDTHS)).flatten())
            widths.append((power.new_tensor(ANCHOR_WIDTHS) * stride).repeat(features.shape[2]))
        width, unit_interval = torch.cat(widths)[:, None], power.new_tensor([-0.5, 0.5])
        center_delta, log_width_delta = torch.cat(deltas, 1).float().split(1, 2)
        intervals = width * (center_delta + log_width_delta.clamp(max=MAX_LOG_WIDTH_DELTA).exp() * unit_interval)
        return Predictions(torch.cat(logits, 1).float(), torch.cat(centers)[:, None], width * unit_interval, intervals)

    def rasterize_intervals(self, predictions: Predictions, power: Tensor) -> Tensor:
        intervals = predictions.intervals.clamp(-self.max_offset, self.max_offset)
        cores = self.core_fraction * intervals + (1 - self.core_fraction) * intervals.mean(2, keepdim=True)
        tables = (
            RangeMaxTable(predictions.centers + offsets.round().long(), power.shape[1], 2 * self.max_offset - 1)
            for offsets in (cores, intervals)
        )
        # Confidences saturate at 1, so NMS ranks by -log(1 - confidence).
        strengths = suppress_and_rasterize(nn.functional.softplus(predictions.logits), *tables)
        return (1 - (-strengths).exp()) * compute_nonsilent_mask(power)

    def build_loss(self, class_weights: Tensor) -> nn.Module:
        return LineLoss(self.matcher, class_weights[: self.class_count])


def _measure_receptive_field(network: LineDetector, example: Tensor) -> int:
    """Return an upper bound on the radius in frames: the sum over all layers."""
    radii = []

    def record_radius(layer: nn.Module, inputs: tuple[Tensor], _: Tensor) -> None:
        sizes = (getattr(layer, name, 1) for name in ("kernel_size", "dilation"))
        kernel, dilation = (size if isinstance(size, int) else size[0] for size in sizes)
        positions = 1 if isinstance(layer, nn.Upsample) else kernel // 2 * dilation
        radii.append(positions * example.shape[1] // inputs[0].shape[2])

    with torch.no_grad(), ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d | nn.Upsample):
                hooks.enter_context(layer.register_forward_hook(record_radius))
        network.eval().predict_intervals(example)
    return sum(radii)
