"""The interface of every network, and the adapters for modules that only return logits."""

from torch import Tensor, nn

from ssed.models.layers import compute_nonsilent_mask
from ssed.models.losses import MaskedBceLoss
from ssed.models.migrations import migrate_state_dict


class Network(nn.Module):
    """`forward` maps the AudioTransformer's output to scores from 0 to 1, of shape (clips, windows, classes)."""

    has_dynamic_length = False  # the input is (clips, frames, bands), for any multiple of `stride` frames
    stride = 1
    context_frames = 0  # the receptive field's radius, a multiple of `stride`
    min_input_frames = 1  # of a training crop
    quantization_exclusions: tuple[str, ...] = ()  # name prefixes of the layers that stay in float

    def __init__(self) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(migrate_state_dict)

    def build_loss(self, class_weights: Tensor) -> nn.Module:
        """Return a module from (this network, inputs, targets, mask) to (loss, scores). It is not part of a detector.

        Only validation reads the scores. Weights, targets and mask may have auxiliary classes after the network's,
        which are labelled but not to be detected.
        """
        raise NotImplementedError


class LogitNetwork(Network):
    """Trains `backbone` by binary cross-entropy."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def compute_logits(self, inputs: Tensor) -> Tensor:
        return self.backbone(inputs)

    def build_loss(self, class_weights: Tensor) -> nn.Module:
        return MaskedBceLoss(class_weights)


class WindowClassifier(LogitNetwork):
    """`backbone` maps (clips, channels, bins, frames) to (clips, classes) logits."""

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images).sigmoid()[:, None]

    def compute_logits(self, inputs: Tensor) -> Tensor:
        return self.backbone(inputs)[:, None]


class FrameClassifier(LogitNetwork):
    """`backbone` maps (clips, frames, bands) of power to (clips, frames, classes) logits."""

    has_dynamic_length = True

    def __init__(self, backbone: nn.Module, context_frames: int, stride: int) -> None:
        super().__init__(backbone)
        self.stride, self.min_input_frames = stride, 2 * stride
        self.context_frames = max(-(-context_frames // stride), 1) * stride

    def forward(self, power: Tensor) -> Tensor:
        # ONNX Runtime's sigmoid can return values just below zero.
        return self.backbone(power).float().sigmoid().clamp(0, 1) * compute_nonsilent_mask(power)
