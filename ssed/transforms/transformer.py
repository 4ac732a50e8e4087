"""The transform pipeline from a batch of crops to a network's input."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Batch(NamedTuple):
    inputs: Tensor  # at first (clips, samples) of audio, or (clips, frames, bands) of power for a single-pass model
    targets: Tensor  # (clips, windows, classes), boolean
    mask: Tensor  # true where a target is valid


class RandomStep(nn.Module):
    """Base class of augmentations. In training, `change` is applied to a clip with the probability `chance`."""

    progress = 1.0  # 0 in the first epoch and 1 in the last

    def __init__(self, chance: float) -> None:
        super().__init__()
        self.chance = chance

    def forward(self, batch: Batch) -> Batch:
        is_selected = sample_uniform(batch.inputs) < self.chance
        return batch._replace(inputs=torch.where(is_selected, self.change(batch.inputs), batch.inputs))

    def change(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError


class AudioTransformer(nn.Module):
    """Composes transforms, like torchvision's `Compose`; it is not a Transformer network.

    A step is a `RandomStep`, or a module from inputs to inputs that runs in inference too.
    """

    def __init__(self, *steps: nn.Module) -> None:
        super().__init__()
        self.steps = nn.ModuleList(steps)

    def forward(self, batch: Batch) -> Batch:
        for step in self.steps:
            if not isinstance(step, RandomStep):
                batch = batch._replace(inputs=step(batch.inputs))
            elif self.training:
                batch = step(batch)
        return batch

    def set_progress(self, progress: float) -> None:
        for step in self.steps:
            if isinstance(step, RandomStep):
                step.progress = progress

    def compute_features(self, audio: Tensor) -> Tensor:
        """Return the network's input for audio without labels."""
        empty = torch.empty(0)
        return self.eval()(Batch(audio, empty, empty)).inputs


def sample_uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Return one uniform sample per clip, shaped to broadcast over it."""
    return like.new_empty((len(like),) + (1,) * (like.ndim - 1)).uniform_(low, high)
