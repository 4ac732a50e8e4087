"""The line detector's loss: anchor matching, hard negative mining and boundary regression."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

if TYPE_CHECKING:
    from ssed.models.line_detector.network import LineDetector


def compute_iou(anchors: Tensor, events: Tensor) -> Tensor:
    """Both have start and stop along their last axis."""
    intersection = _compute_intersection(anchors, events)
    return intersection / (_compute_length(anchors) + _compute_length(events) - intersection)


def compute_iop_plus(anchors: Tensor, events: Tensor) -> Tensor:
    """It is 1 for an anchor anywhere inside an event of any length."""
    intersection = _compute_intersection(anchors, events)
    return intersection / (2 * _compute_length(anchors) - intersection)


OVERLAP_METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"iou": compute_iou, "iop+": compute_iop_plus}


class AnchorMatcher(NamedTuple):
    metric: str
    threshold: float
    negatives_per_positive: int

    def match_anchors(self, anchors: Tensor, events: Tensor) -> Tensor:
        """Return (events, anchors), true for the positives. Every event gets at least its anchor of highest IoU."""
        iou, overlap = (metric(anchors, events[:, None]) for metric in (compute_iou, OVERLAP_METRICS[self.metric]))
        return (overlap > self.threshold) | (iou == iou.amax(1, keepdim=True))


class LineLoss(nn.Module):
    def __init__(self, matcher: AnchorMatcher, class_weights: Tensor) -> None:
        super().__init__()
        self.matcher, self.class_weights = matcher, nn.Buffer(class_weights)

    def forward(self, network: LineDetector, power: Tensor, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        predictions = network.predict_intervals(power)
        logits, centers, anchors, intervals = predictions
        clip_indices, class_indices, events = find_events(targets[..., : len(self.class_weights)])
        event, anchor = self.matcher.match_anchors(centers + anchors, events).nonzero().T
        positive = torch.zeros_like(logits, dtype=torch.bool)
        positive[clip_indices[event], anchor, class_indices[event]] = True
        valid_mask = mask[:, centers[:, 0], : len(self.class_weights)]

        losses = binary_cross_entropy_with_logits(logits, positive.float(), self.class_weights, reduction="none")
        positive_count, negatives = max(len(event), 1), (losses * (valid_mask & ~positive)).flatten()
        negative_count = min(self.matcher.negatives_per_positive * positive_count, len(negatives))
        hard_negatives = negatives.topk(negative_count, sorted=False).values
        target_offsets = (events[event] - centers[anchor]).clamp(-network.max_offset, network.max_offset)
        classification_loss = losses[positive].sum() + hard_negatives.sum()
        regression_loss = compute_regression_loss(intervals[clip_indices[event], anchor], target_offsets)
        loss = (classification_loss + regression_loss) / positive_count
        return loss, logits if self.training else network.rasterize_intervals(predictions, power)


def find_events(targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the clip index, class index and (start, stop) of every run in (clips, frames, classes) targets."""
    changes = pad(targets.transpose(1, 2).int(), (1, 1)).diff().nonzero()
    return changes[::2, 0], changes[::2, 1], changes[:, 2].reshape(-1, 2)


def compute_regression_loss(intervals: Tensor, events: Tensor) -> Tensor:
    """The L1 boundary error, divided by the length of the convex hull to make it scale-invariant."""
    hull = torch.maximum(intervals[:, 1], events[:, 1]) - torch.minimum(intervals[:, 0], events[:, 0])
    return ((intervals - events).abs().sum(1) / hull).sum()


def _compute_intersection(first: Tensor, second: Tensor) -> Tensor:
    return (torch.minimum(first[..., 1], second[..., 1]) - torch.maximum(first[..., 0], second[..., 0])).clamp(min=0)


def _compute_length(intervals: Tensor) -> Tensor:
    return intervals[..., 1] - intervals[..., 0]
