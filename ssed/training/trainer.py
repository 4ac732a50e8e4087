"""Runs Lightning's `Trainer` on a session, with its experiment loggers."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback, ProgressBar
from lightning.pytorch.loggers import Logger, TensorBoardLogger, WandbLogger
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from ssed.config import Settings
from ssed.errors import ConfigError
from ssed.training.callbacks import EpochCheckpoint
from ssed.training.session import TrainingSession
from ssed.utils.log_suppression import suppress_lightning_logging

logger = logging.getLogger(__name__)


def fit_session(
    session: TrainingSession,
    checkpoint_path: Path,
    resume: bool,
    max_epochs: int,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    metrics_path: Path | None = None,
) -> None:
    """Train, then load the weights that `session.best_weights` selected into `session.network`, on the CPU."""
    context, resume = session.context, resume and checkpoint_path.exists()
    hardware = session.device.upper() + (f" in {context.world_size} processes" if context.world_size > 1 else "")
    logger.info("%s on %s, in %s precision.", "Resuming" if resume else "Training", hardware, session.precision)
    session.module.to(memory_format=torch.channels_last)
    has_progress_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    total_steps = max_epochs * session.data_module.steps_per_epoch
    with (
        _open_wandb_runs(loggers),
        suppress_lightning_logging(),
        _open_progress_bar(total_steps, context.is_global_zero and not has_progress_bar) as progress_bar,
    ):
        checkpoint = EpochCheckpoint(checkpoint_path, metrics_path)
        trainer = Trainer(
            accelerator=session.device,
            strategy="ddp" if context.world_size > 1 else "auto",
            devices=context.local_world_size,
            num_nodes=context.world_size // context.local_world_size,
            plugins=[context.environment],
            use_distributed_sampler=False,
            precision=session.precision,
            max_epochs=max_epochs,
            check_val_every_n_epoch=session.validation_interval,
            limit_val_batches=None if session.data_module.val_indices else 0,
            num_sanity_val_steps=0,
            callbacks=[*session.callbacks, session.best_weights, progress_bar, *callbacks, checkpoint],
            benchmark=session.device == "cuda",
            logger=list(loggers) or False,
            default_root_dir=checkpoint_path.parent,
            enable_progress_bar=has_progress_bar,
            enable_model_summary=False,
        )
        try:
            resume_path = checkpoint_path if resume else None
            trainer.fit(session.module, datamodule=session.data_module, ckpt_path=resume_path, weights_only=True)
        except SystemExit:  # raised by Lightning on Ctrl-C and on SIGTERM
            raise KeyboardInterrupt from None
    session.network.load_state_dict(session.best_weights.weights)
    session.network.cpu().to(memory_format=torch.contiguous_format)


def build_loggers(settings: Settings, directory: Path) -> list[Logger]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # disables wandb's telemetry to Sentry
    builders = {
        "tensorboard": lambda: TensorBoardLogger(directory, name="tensorboard", version="", default_hp_metric=False),
        "wandb": lambda: WandbLogger(directory.resolve().name, save_dir=directory, project="ssed", config=settings),
    }
    loggers: list[Logger] = []
    for name in settings["TRAINER.LOGGERS"]:
        try:
            loggers.append(builders[name]())
        except ModuleNotFoundError:
            raise ConfigError(f"TRAINER.LOGGERS names {name}, which is not installed; run pip install {name}") from None
    return loggers


@contextmanager
def _open_wandb_runs(loggers: Sequence[Logger]) -> Iterator[None]:
    """Lightning never finishes a wandb run, so the next training in the same process would log to it."""
    with ExitStack() as runs:
        for wandb_logger in (item for item in loggers if isinstance(item, WandbLogger)):
            import wandb

            try:
                run = wandb_logger.experiment
            except wandb.Error as error:
                raise ConfigError(f"wandb cannot start: {error}; log in, or set WANDB_MODE=offline") from None
            runs.push(lambda error_type, *_, run=run: run.finish(exit_code=int(error_type is not None)))
        yield


@contextmanager
def _open_progress_bar(total_steps: int, is_enabled: bool) -> Iterator[Callback]:
    """One bar for all epochs, shown only on a terminal."""
    bar = tqdm(total=total_steps, unit="step", leave=False, disable=None if is_enabled else True)
    with bar, logging_redirect_tqdm([] if bar.disable else [logging.getLogger("ssed")]):
        yield LambdaCallback(on_train_batch_end=lambda trainer, *_: bar.update(trainer.global_step - bar.n))
