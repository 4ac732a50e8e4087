"""Classification losses. LineLoss is in line_detector/losses.py, and MaskedPatchLoss in backbones/ast.py."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, dropout2d, max_pool2d

from ssed.models.layers import build_classifier, moving_max, to_channels_first, to_time_major, upsample_time
from ssed.models.migrations import migrate_state_dict

if TYPE_CHECKING:
    from ssed.models.network import LogitNetwork
    from ssed.models.single_pass import SinglePassNetwork

DROPOUT = 0.1
BAG_SIZE, BAG_STRIDE = 8, 4  # segments
FRAME_LOSS_RADIUS = 3  # segments around an event
SEGMENT_WEIGHT, BAG_WEIGHT, CONTEXT_WEIGHT, FRAME_WEIGHT = 0.5, 1.0, 0.5, 0.3


def compute_weighted_bce(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The mean is over all elements, including those of weight 0."""
    return binary_cross_entropy_with_logits(logits.float(), targets.float(), weights.float())


class MaskedBceLoss(nn.Module):
    """The loss of window classifiers and of plugins' frame-level networks. It ignores auxiliary classes."""

    def __init__(self, class_weights: Tensor) -> None:
        super().__init__()
        self.class_weights = nn.Buffer(class_weights)

    def forward(self, network: LogitNetwork, inputs: Tensor, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        logits = network.compute_logits(inputs)
        targets, weights = (tensor[..., : logits.shape[2]] for tensor in (targets, mask * self.class_weights))
        return compute_weighted_bce(logits, targets, weights), logits.float().sigmoid()


class SinglePassLoss(nn.Module):
    """The default network's loss: binary cross-entropy on segments, bags of segments, context and frames.

    Auxiliary classes get separate heads here, since learning them improves the features.
    """

    def __init__(self, network: SinglePassNetwork, class_weights: Tensor) -> None:
        super().__init__()
        self.class_count = network.segment_head.out_channels
        self.class_weights = nn.Buffer(class_weights[:, None, None])
        auxiliary_count = len(class_weights) - self.class_count
        heads = (network.segment_head, network.context_head) if auxiliary_count else ()
        self.auxiliary_heads = nn.ModuleList(build_classifier(head.in_channels, auxiliary_count) for head in heads)
        self.register_load_state_dict_pre_hook(migrate_state_dict)

    def forward(
        self, network: SinglePassNetwork, power: Tensor, targets: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        encoding = network.encode(power)
        segment_features = dropout(encoding.segment_features, DROPOUT, self.training)
        context_features = dropout2d(encoding.context_features, DROPOUT, self.training)
        segment_logits, context_logits = network.segment_head(segment_features), network.context_head(context_features)
        scores = network.combine_logits(segment_logits, context_logits, encoding).detach()
        if self.auxiliary_heads:
            segment_logits = torch.cat([segment_logits, self.auxiliary_heads[0](segment_features)], 1)
            context_logits = torch.cat([context_logits, self.auxiliary_heads[1](context_features)], 1)

        # One valid frame makes its segment valid, as a rejected detection may be one frame long.
        positive, any_valid, any_masked = (
            to_channels_first(frames.unflatten(1, (-1, network.stride)).amax(2).float())
            for frames in (targets, mask, ~mask)
        )
        # Multiple-instance learning: max-pooling logits and targets tolerates imprecise label boundaries.
        bags = (max_pool2d(tensor, (BAG_SIZE, 1), (BAG_STRIDE, 1)) for tensor in (segment_logits, positive, any_masked))
        context = (moving_max(tensor, network.context_radius) for tensor in (positive, any_masked))
        classes = slice(self.class_count)
        near_event = moving_max(positive[:, classes], FRAME_LOSS_RADIUS) * self.class_weights[classes]
        frame_weights = to_time_major(upsample_time(near_event, network.stride)) * mask[..., classes]
        loss = (
            SEGMENT_WEIGHT * self._compute_presence_loss(segment_logits, positive, 1 - any_valid)
            + BAG_WEIGHT * self._compute_presence_loss(*bags)
            + CONTEXT_WEIGHT * self._compute_presence_loss(context_logits, *context)
            + FRAME_WEIGHT * compute_weighted_bce(encoding.frame_logits, targets[..., classes], frame_weights)
        )
        return loss, scores

    def _compute_presence_loss(self, logits: Tensor, targets: Tensor, is_masked: Tensor) -> Tensor:
        """A positive always counts, and a negative only where `is_masked` is 0."""
        weights = torch.maximum(targets, 1 - is_masked) * self.class_weights
        return compute_weighted_bce(logits, targets, weights) * len(self.class_weights) / self.class_count
