"""Lightning callbacks: early stopping, best weights, checkpoints, progress and a bfloat16 correction."""

import csv
import logging
import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping
from torch import Tensor, nn
from torch.optim import Optimizer

from ssed.training.progress import Phase, ProgressHandler, TrainingProgress
from ssed.utils.atomic_write import write_atomically

logger = logging.getLogger(__name__)


class ResumableEarlyStopping(EarlyStopping):
    """Also stops a resumed run that was interrupted after it had stopped early."""

    state_key = "early_stopping"

    def __init__(self, patience: int) -> None:
        super().__init__("val_loss", patience=patience, check_finite=False, check_on_train_epoch_end=False)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(self.state_dict() | state_dict)  # a migrated state has only the score and the count

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop |= self.wait_count >= self.patience

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.wait_count >= self.patience:
            logger.info("Stopping early, after %d validations without a lower val_loss.", self.patience)


class BestWeights(Checkpoint):
    """Keeps the weights of the epoch with the best `metric`. Ties, and epochs without a value, favour the later epoch.

    They are stored in the resume checkpoint. `ModelCheckpoint` needs a second file, which a kill can leave out of sync.
    """

    state_key = "best_weights"

    def __init__(self, metric: str) -> None:
        self.metric = metric
        self.epoch_metrics: dict[str, Any] = {}
        self.weights: dict[str, Tensor] = {}

    @property
    def epoch(self) -> int:
        return int(self.epoch_metrics["epoch"])

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self._get_score(latest := module.history[-1]) >= self._get_score(self.epoch_metrics):
            self.epoch_metrics = latest
            self.weights = {name: tensor.cpu().clone() for name, tensor in module.network.state_dict().items()}

    def _get_score(self, metrics: dict[str, Any]) -> float:
        """The value of `metric`, signed so that higher is better."""
        if (value := metrics.get(self.metric)) is None or not math.isfinite(value):
            return -math.inf
        return float(value if self.metric == "val_map" else -value)

    def format_selection(self) -> str:
        has_score = math.isfinite(self._get_score(self.epoch_metrics))
        reason = f"which has the best {self.metric}" if has_score else "the last"
        return f"Keeping the weights of epoch {self.epoch}, {reason}."

    def state_dict(self) -> dict[str, Any]:
        return {"metrics": self.epoch_metrics, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epoch_metrics, self.weights = state_dict["metrics"], state_dict["weights"]


class EpochCheckpoint(Checkpoint):
    """Atomically writes the resume checkpoint after every epoch, then the history as a CSV file.

    Lightning's `CSVLogger` would delete the earlier rows when a run resumes.
    """

    def __init__(self, path: Path, metrics_path: Path | None) -> None:
        self.path, self.metrics_path = path, metrics_path

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        # Every rank must call `save_checkpoint`, and only rank 0 writes.
        with write_atomically(self.path) if trainer.is_global_zero else nullcontext(self.path) as temporary_path:
            trainer.save_checkpoint(temporary_path, weights_only=False)
        if self.metrics_path and trainer.is_global_zero:
            with write_atomically(self.metrics_path) as path, path.open("w", encoding="utf-8") as file:
                writer = csv.DictWriter(file, module.history[0], lineterminator="\n")
                writer.writeheader()
                writer.writerows(module.history)


class ProgressReporter(Callback):
    """Calls `on_progress` on rank 0, at the start of training and after every step."""

    def __init__(self, on_progress: ProgressHandler, phase: Phase, has_refit: bool) -> None:
        self.on_progress, self.phase, self.has_refit = on_progress, phase, has_refit

    def _report_progress(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        step, epoch_steps, epochs = trainer.global_step, int(trainer.num_training_batches), trainer.max_epochs or 0
        if trainer.is_global_zero:
            counts = step // epoch_steps, epochs, step, epochs * epoch_steps
            self.on_progress(TrainingProgress(self.phase, self.has_refit, *counts))

    on_train_start = on_train_batch_end = _report_progress


class ZeroPaddingGradients(Callback):
    """Sets the gradient of kernel taps that only overlap padding to its true value, 0.

    The CPU's bfloat16 kernels can return arbitrary values for them, NaN included. No other gradient is changed.
    """

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.masks: dict[nn.Conv2d, Tensor] = {}
        layers = (layer for layer in module.modules() if isinstance(layer, nn.Conv2d) and layer.padding_mode == "zeros")
        self.hooks = [layer.register_forward_hook(self._record_mask) for layer in layers]

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        for hook in self.hooks:
            hook.remove()

    def on_train_batch_start(self, *_: object, **__: object) -> None:
        self.masks = {}

    def on_before_optimizer_step(self, trainer: Trainer, module: LightningModule, optimizer: Optimizer) -> None:
        for layer, mask in self.masks.items():
            if layer.weight.grad is not None and mask.any():
                layer.weight.grad.masked_fill_(mask, 0)

    def _record_mask(self, layer: nn.Conv2d, inputs: tuple[Tensor], output: Tensor) -> None:
        mask = find_padding_taps(layer, inputs[0].shape[-2:], output.shape[-2:])
        self.masks[layer] = mask & self.masks.get(layer, mask)  # a layer may run on several inputs


def find_padding_taps(layer: nn.Conv2d, input_size: torch.Size, output_size: torch.Size) -> Tensor:
    """A mask of shape `kernel_size`, true for the taps that overlap the input at no output position."""

    def find_on_axis(axis: int) -> Tensor:
        kernel_size, dilation, padding = layer.kernel_size[axis], layer.dilation[axis], layer.padding
        offset = (padding == "same") * dilation * (kernel_size - 1) // 2 if isinstance(padding, str) else padding[axis]
        positions = torch.arange(output_size[axis]) * layer.stride[axis] - offset
        positions = positions + torch.arange(kernel_size)[:, None] * dilation
        return ((positions < 0) | (positions >= input_size[axis])).all(1)

    return find_on_axis(0)[:, None] | find_on_axis(1)
