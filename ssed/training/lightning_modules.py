"""The Lightning modules for detection and for self-supervised pretraining (SSAST), and their checkpoint format."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from ssed.errors import SsedError
from ssed.evaluation.metrics.ranking import rank_scores
from ssed.models.network import Network
from ssed.training.distributed import SyncBatchNormMode
from ssed.training.fine_tuning import Distillation
from ssed.training.optimizers import OptimizerConfig
from ssed.transforms.transformer import AudioTransformer, Batch

logger = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 2


class BaseModule(LightningModule):
    """Logs `train_loss` and `validation_metric_names` per epoch. `history` has them all, with None where undefined."""

    validation_metric_names: tuple[str, ...]
    criterion: nn.Module

    def __init__(
        self, network: Network, transformer: AudioTransformer, optimizer_config: OptimizerConfig, seed: int
    ) -> None:
        super().__init__()
        self.network, self.transformer, self.optimizer_config, self.seed = network, transformer, optimizer_config, seed
        self.history: list[dict[str, Any]] = []
        self._sample_losses: defaultdict[str, list[Tensor]] = defaultdict(list)
        self._epoch_metrics: dict[str, float] = {}

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the total under the key `loss`, and any components."""
        raise NotImplementedError

    def compute_validation_metrics(self) -> dict[str, float]:
        """Return the metrics other than losses, after the last validation batch."""
        return {}

    def configure_optimizers(self) -> Any:
        optimizer = self.optimizer_config.build_optimizer(self, use_bfloat16=self.trainer.precision == "bf16-mixed")
        scheduler = self.optimizer_config.build_scheduler(optimizer)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_epoch_start(self) -> None:
        # Seeding per epoch makes a resumed run identical to an uninterrupted one.
        rng = np.random.default_rng([self.seed, self.current_epoch, self.global_rank, 1])
        torch.manual_seed(int(rng.integers(2**63)))
        last_epoch = self.optimizer_config.epoch_count - 1
        self.transformer.set_progress(self.current_epoch / last_epoch if last_epoch else 1)
        self._epoch_metrics = {}
        if self.current_epoch + 1 == self.trainer.max_epochs:  # the last epoch is always validated
            self.trainer.check_val_every_n_epoch = 1

    def on_after_batch_transfer(self, batch: Sequence[Tensor], dataloader_idx: int) -> Batch:
        """Augment and compute features on the device, outside autocast."""
        return self.transformer(Batch(*batch))

    def training_step(self, batch: Batch) -> Tensor:
        with SyncBatchNormMode() if self.trainer.world_size > 1 else nullcontext():
            return self._run_step(batch, "train")

    def validation_step(self, batch: Batch) -> None:
        self._run_step(batch, "val")

    def _run_step(self, batch: Batch, subset: str) -> Tensor:
        losses = self.compute_losses(batch)
        for name, loss in losses.items():
            self._sample_losses[f"{subset}_{name}"].append(loss.detach().expand(len(batch.inputs)))
        return losses["loss"]

    def _average_losses(self) -> None:
        self._epoch_metrics |= {name: float(torch.cat(losses).mean()) for name, losses in self._sample_losses.items()}
        self._sample_losses.clear()

    def on_validation_epoch_end(self) -> None:
        self._average_losses()
        self._epoch_metrics |= self.compute_validation_metrics()
        self.log_dict(self._epoch_metrics, logger=False)  # for callbacks that monitor them in `on_validation_end`

    def on_train_epoch_end(self) -> None:
        self._average_losses()
        self._check_finite(epoch := self.current_epoch + 1)
        row = {name: self._epoch_metrics.get(name) for name in ("train_loss", *self.validation_metric_names)}
        self.history.append({"epoch": epoch, **row})
        metrics = {name: value for name, value in row.items() if value is not None}
        self.log_dict(metrics | {"step": float(epoch)})  # loggers use `step` as the x-axis
        summary = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
        logger.info("Epoch %d of %d: %s", epoch, self.trainer.max_epochs, summary)

    def _check_finite(self, epoch: int) -> None:
        if not math.isfinite(loss := self._epoch_metrics["train_loss"]):
            raise SsedError(f"the loss became {loss} in epoch {epoch}; lower TRAINER.LR")
        for name, tensor in self.network.state_dict().items():
            if not tensor.isfinite().all():
                raise SsedError(
                    f"the tensor {name} became NaN or infinite in epoch {epoch}; "
                    "lower TRAINER.LR, or set TRAINER.PRECISION to full"
                )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"format": CHECKPOINT_FORMAT, "history": self.history}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        migrate_checkpoint(checkpoint)  # Lightning restores the weights and the callbacks after this hook
        self.history = checkpoint["history"]


class DetectionModule(BaseModule):
    validation_metric_names = "val_loss", "val_map"

    def __init__(self, *arguments: Any, class_weights: Tensor, distillation: Distillation | None) -> None:
        super().__init__(*arguments)
        self.criterion, self.distillation = self.network.build_loss(class_weights), distillation
        self._validation_outputs: list[list[np.ndarray]] = []

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        if self.distillation and self.training:
            with self.distillation.record_logits(self.network) as logits:
                loss, _ = self.criterion(self.network, *batch)
            return {"loss": loss + self.distillation.compute_loss(logits, batch.inputs)}
        loss, scores = self.criterion(self.network, *batch)
        if not self.training:  # the targets also have the auxiliary classes, which have no scores
            outputs = (tensor[..., : scores.shape[2]] for tensor in (scores, batch.targets, batch.mask))
            self._validation_outputs.append([tensor.flatten(0, 1).cpu().numpy() for tensor in outputs])
        return {"loss": loss}

    def compute_validation_metrics(self) -> dict[str, float]:
        """The mean average precision over unmasked frames, of the classes that have a positive."""
        by_class = (np.concatenate(arrays).T for arrays in zip(*self._validation_outputs, strict=True))
        precisions = [
            rank_scores(scores[mask], targets[mask]).compute_ap() if np.isfinite(scores[mask]).all() else math.nan
            for scores, targets, mask in zip(*by_class, strict=True)
            if targets[mask].any()
        ]
        self._validation_outputs = []
        return {"val_map": float(np.mean(precisions))} if precisions and np.isfinite(precisions).all() else {}


class PretrainingModule(BaseModule):
    validation_metric_names = "val_loss", "val_contrastive", "val_reconstruction"
    network: Any

    def __init__(self, *arguments: Any, masked_fraction: float) -> None:
        from ssed.models.backbones.ast import MaskedPatchLoss  # timm takes seconds to import

        super().__init__(*arguments)
        self.criterion = MaskedPatchLoss(self.network.backbone, masked_fraction)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        return dict(self.criterion(self.network.backbone, batch.inputs))


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Convert format 1, which has no `format` key, in place. A newer format is rejected earlier, by `RunRecord`."""
    if "format" in checkpoint:
        return
    history, best = checkpoint.pop("progress")
    states = {"best_weights": {"metrics": history[best["epoch"] - 1], "weights": best["weights"]}}
    if losses := [row["val_loss"] for row in history if row["val_loss"] is not None]:
        index = int(np.argmin(losses))
        states["early_stopping"] = {"best_score": torch.tensor(losses[index]), "wait_count": len(losses) - 1 - index}
    weights = {re.sub(r"^objective\.", "criterion.", name): tensor for name, tensor in checkpoint["state_dict"].items()}
    checkpoint |= {"format": CHECKPOINT_FORMAT, "history": history, "callbacks": states, "state_dict": weights}
