"""Fine-tuning from `MODEL.INIT`: its weights and decoder, the learning rates, and distillation."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from lightning import Callback, Trainer
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ssed.config import Settings
from ssed.data.splits import Split
from ssed.inference.detector_file import WEIGHTS, open_initial_checkpoint
from ssed.models.build import ClassAxes
from ssed.models.families import get_family
from ssed.models.migrations import migrate_state_dict
from ssed.models.network import Network
from ssed.postprocessing.decoder_config import DecoderConfig

# For a single-pass detector that keeps a class. Muon's step size does not depend on the gradient, so at the learning
# rate for a new network it overwrites the trained weights within a few steps.
FINE_TUNING_RECIPE: Settings = {"TRAINER.LR": 0.0004, "TRAINER.WEIGHT_DECAY": 0.0}
NEW_HEAD_LR_FACTOR, MAX_NEW_HEAD_LR = 50, 0.02


class InitialCheckpoint:
    def __init__(self, model: str) -> None:
        file = open_initial_checkpoint(model)
        self.classes: list[str] = file.training.settings["MODEL.CLASSES"]
        self.weights = safetensors.torch.load(file[WEIGHTS])
        self.training_fingerprints: list[str] = file.training.fingerprints
        self.decoder_config = file.decoder_config if self.classes else None
        self.fixed_threshold: float | None = file.training.settings["INFERENCE.THRESHOLD"]

    def uses_recipe(self, model_name: str, classes: list[str]) -> bool:
        """Whether `FINE_TUNING_RECIPE` and `FineTuningCallback` apply."""
        return get_family(model_name).is_frame_level and not set(self.classes).isdisjoint(classes)

    def find_unlabelled_classes(self, split: Split) -> list[str]:
        """The classes that the new detector inherits from this one without any training event."""
        labels = {event.label for recording in split.train for event in recording.events}
        return [name for name in split.classes if name in self.classes and name not in labels]

    def load_into(self, network: Network, classes: list[str], class_axes: ClassAxes) -> None:
        """Classes that both have keep their output weights; new ones keep their random initialization."""
        migrate_state_dict(network, self.weights)
        shared_classes = [name for name in classes if name in self.classes]

        def index_shared_classes(tensor: Tensor, axes: list[int], names: list[str]) -> tuple[np.ndarray, ...]:
            indices = [np.arange(size) for size in tensor.shape]
            for axis in axes:
                indices[axis] = indices[axis].reshape(-1, len(names))[:, list(map(names.index, shared_classes))].ravel()
            return np.ix_(*indices)

        for name, tensor in network.state_dict().items():
            if not (axes := class_axes.get(name)):
                tensor.copy_(self.weights[name])
            elif shared_classes:
                source = self.weights[name][index_shared_classes(self.weights[name], axes, self.classes)]
                tensor[index_shared_classes(tensor, axes, classes)] = source

    def complete_decoder_config(self, tuned: DecoderConfig, threshold: float | None) -> tuple[DecoderConfig, list[str]]:
        """Use this detector's decoder settings for the classes that `tuned` has not validated. Returns those too."""
        if (initial := self.decoder_config) is None:
            return tuned, []
        names = [name for name in tuned.unvalidated if name in initial.class_configs]
        if initial.method == tuned.method:
            curves = dict(tuned.curves) | {name: initial.curves[name] for name in names if initial.curves}
            configs = dict(tuned.class_configs) | {name: initial.class_configs[name] for name in names}
            tuned = replace(tuned, class_configs=configs, curves=curves if len(curves) == len(configs) else {})
        if threshold in (None, self.fixed_threshold):
            return tuned.with_threshold({name: initial.thresholds[name] for name in names}), names
        return tuned.with_threshold(threshold), []


class FineTuningCallback(Callback):
    """Freezes the batch norm statistics, and raises the learning rate of the randomly initialized output weights.

    Those of new classes are rows of tensors that all classes share, so a parameter group cannot select them.
    """

    def __init__(self, class_axes: ClassAxes, is_new_class: list[bool], learning_rate: float) -> None:
        self.head_names, self.is_new_class = list(class_axes), torch.tensor(is_new_class)
        self.factor = min(NEW_HEAD_LR_FACTOR, max(MAX_NEW_HEAD_LR / learning_rate, 1))

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        for layer in module.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        heads = (module.network.get_parameter(name).detach() for name in self.head_names)
        new_rows: list[tuple[Tensor, Any]] = [
            (weight, self.is_new_class.repeat(len(weight) // len(self.is_new_class))) for weight in heads
        ]
        new_rows += [(weight.detach(), ...) for weight in module.criterion.parameters()]  # auxiliary heads
        self.snapshots = [(weight, rows, weight[rows].clone()) for weight, rows in new_rows]

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        for weight, rows, previous in self.snapshots:
            weight[rows] = previous.lerp(weight[rows], self.factor)


class Distillation:
    """Learning without forgetting: penalizes changes to the logits of `class_indices`, which the new labels lack.

    It is not an `nn.Module`, which keeps the teacher out of checkpoints and optimizers.
    """

    def __init__(self, network: Network, class_axes: ClassAxes, class_indices: list[int], class_count: int) -> None:
        self.teacher = deepcopy(network).eval()
        self.head_names = {name.rpartition(".")[0] for name, axes in class_axes.items() if 0 in axes}
        self.class_indices, self.class_count = class_indices, class_count

    @contextmanager
    def record_logits(self, network: nn.Module) -> Iterator[dict[str, Tensor]]:
        """Yields a dict that the next forward pass fills with each head's logits of `class_indices`."""
        logits, names = {}, {network.get_submodule(name): name for name in self.head_names}

        def store_logits(head: nn.Module, inputs: object, output: Tensor) -> None:
            by_class = output.movedim(-1 if isinstance(head, nn.Linear) else 1, -1)
            logits[names[head]] = by_class.unflatten(-1, (-1, self.class_count))[..., self.class_indices].float()

        with ExitStack() as hooks:
            for head in names:
                hooks.enter_context(head.register_forward_hook(store_logits))
            yield logits

    def compute_loss(self, logits: dict[str, Tensor], inputs: Tensor) -> Tensor:
        with torch.no_grad(), self.record_logits(self.teacher) as targets:
            self.teacher.to(inputs.device)(inputs)
        losses = [mse_loss(logits[name], target) for name, target in targets.items()]
        return torch.stack(losses).mean()
