"""`train` and `pretrain`: settings, split, auto-configuration, fit, optional refit, packaging."""

from __future__ import annotations  # inspect.signature cannot resolve the lazily imported types

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from lightning import Callback
from lightning.pytorch.loggers.logger import DummyLogger

from ssed.config import Overrides, Settings, build_config, flatten_config
from ssed.config.keys import AST_MODELS
from ssed.data.background import Background
from ssed.data.build import build_split, build_unlabelled_split
from ssed.data.corpus import ClassSource
from ssed.data.splits import Split
from ssed.errors import ConfigError
from ssed.training.auto_config import derive_settings
from ssed.training.callbacks import ProgressReporter
from ssed.training.distributed import DistributedContext
from ssed.training.fine_tuning import FINE_TUNING_RECIPE, InitialCheckpoint
from ssed.training.packaging import package_detector, package_encoder
from ssed.training.progress import ProgressHandler, TrainingProgress
from ssed.training.run_directory import RunDirectory, RunRecord
from ssed.training.session import TrainingSession, check_plugin_network
from ssed.training.settings import adapt_split, read_user_settings, resolve_settings, warn_of_ineffective_settings
from ssed.training.trainer import build_loggers, fit_session
from ssed.utils.devices import select_training_device
from ssed.utils.log_suppression import suppress_logging
from ssed.utils.threads import count_available_cores

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

type AnyPath = str | PathLike[str]
PRETRAINING_OVERRIDES: Settings = {
    "MODEL.CLASSES": None,
    "INPUT.TRANSFORM.RAND_WARP.ACTIVE": False,
    "INPUT.TRANSFORM.RAND_MASK.ACTIVE": False,
}


def train(
    config: AnyPath | None = None,
    data: AnyPath | None = None,
    classes: ClassSource | None = None,
    out: AnyPath | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    *,
    background: AnyPath | Sequence[AnyPath] = (),
    labels: DataFrame | None = None,
    callbacks: Sequence[Callback] = (),
    on_progress: ProgressHandler = lambda _: None,
) -> Path:
    """Train a detector, or resume an interrupted run, and return the path of the detector file.

    `classes` is a list, or a file with one name per line. `overrides` maps dotted keys to values.
    `background` is one or more directories of audio that holds none of the classes.
    `labels` replaces the label files in `data`, and has the columns `file`, `onset`, `offset` and `label`.
    `callbacks` are Lightning's. They run in the refit too, unless they monitor a validation metric.
    `on_progress` receives a `TrainingProgress` after every step, and at the start of every phase.
    """
    user_settings = read_user_settings(config, data, classes, out, overrides)
    if background:
        directories = [background] if isinstance(background, str | PathLike) else background
        user_settings["INPUT.BACKGROUND"] = list(map(str, directories))
    return _run_training(user_settings, overwrite, labels=labels, callbacks=callbacks, on_progress=on_progress)


def pretrain(
    config: AnyPath | None = None,
    data: AnyPath | None = None,
    out: AnyPath | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
) -> Path:
    """Pretrain an AST on unlabelled recordings, and return the path of an encoder file for `MODEL.INIT`.

    The config's classes and SpecAugment are ignored, so the same config (default: `ssast`) can be used to fine-tune.
    """
    user_settings = read_user_settings(config or "ssast", data, None, out, overrides)
    user_config = build_config(resolve_settings(user_settings))
    if (model_name := user_config.MODEL.NAME) not in AST_MODELS:
        raise ConfigError(f"MODEL.NAME must be one of {', '.join(AST_MODELS)} for pretraining, not {model_name}")
    if out is None:  # OUTPUT_DIR itself is for the fine-tuning run
        user_settings["OUTPUT_DIR"] = str(Path(user_config.OUTPUT_DIR, "pretrained"))
    return _run_training(user_settings | PRETRAINING_OVERRIDES, overwrite, is_pretraining=True)


def _run_training(
    user_settings: Settings,
    overwrite: bool,
    is_pretraining: bool = False,
    labels: DataFrame | None = None,
    callbacks: Sequence[Callback] = (),
    on_progress: ProgressHandler = lambda _: None,
) -> Path:
    config = build_config(settings := resolve_settings(user_settings))
    initial = InitialCheckpoint(config.MODEL.INIT) if config.MODEL.INIT else None
    device, context = select_training_device(config.TRAINER.DEVICE), DistributedContext.detect()
    context.check_devices(device)
    run = RunDirectory(Path(config.OUTPUT_DIR))
    run.check_output_directory(overwrite)

    unfinished = None if overwrite else run.read_unfinished_record()
    stored_fingerprint = unfinished.data_fingerprint if unfinished else None
    data_split = build_unlabelled_split(config) if is_pretraining else build_split(config, stored_fingerprint, labels)
    split = adapt_split(data_split, config)

    derived, messages = derive_settings(split, settings)
    if initial and initial.uses_recipe(config.MODEL.NAME, split.classes):
        derived |= {key: value for key, value in FINE_TUNING_RECIPE.items() if key not in settings}
    config = build_config(settings := settings | derived | {"MODEL.CLASSES": split.classes})
    if unfinished:
        automatic_keys = set(derived if unfinished.derived_keys is None else unfinished.derived_keys)
        automatic_keys |= settings.keys() - user_settings.keys() - derived.keys() if initial else set()  # inherited
        restored = run.restore_automatic_settings(flatten_config(config), automatic_keys, user_settings)
        config, derived = build_config(settings | restored), derived | restored
        split = replace(split, classes=config.MODEL.CLASSES)
        messages += [f"  {key} stays {value}, as in the unfinished run" for key, value in restored.items()]

    torch.set_num_threads(min(torch.get_num_threads(), count_available_cores()))
    session = final_session = TrainingSession(config, split, initial, device, context)
    if session.unlabelled_classes:
        messages.append(f"Classes kept from MODEL.INIT without new labels: {', '.join(session.unlabelled_classes)}.")
    check_plugin_network(config, session.network)
    loggers = build_loggers(settings := flatten_config(config), run.path)
    has_refit = bool(config.TRAINER.REFIT and split.val)

    record = RunRecord(data_split.fingerprint, sorted(derived))
    with run.open(settings, record, split, overwrite) if context.is_global_zero else suppress_logging():
        logger.info("%s\n", "\n".join([split.format_summary(), *messages]))
        warn_of_ineffective_settings(user_settings, config, split)
        fit_callbacks = [*callbacks, ProgressReporter(on_progress, "training", has_refit)]
        fit_session(session, run.checkpoint, not overwrite, config.TRAINER.EPOCHS, fit_callbacks, loggers, run.metrics)
        logger.info("%s", session.best_weights.format_selection())
        if has_refit:
            logger.info("Refitting on the training and validation audio.")
            final_session = TrainingSession(config, _merge_validation(split), initial, device, context)
            fit_callbacks = [*filter(_runs_without_validation, callbacks), ProgressReporter(on_progress, "refit", True)]
            epoch_count = session.best_weights.epoch
            # Callbacks such as LearningRateMonitor require a logger.
            fit_session(final_session, run.refit_checkpoint, not overwrite, epoch_count, fit_callbacks, [DummyLogger()])
        if context.is_global_zero:
            on_progress(TrainingProgress("packaging", has_refit))
            if is_pretraining:
                package_encoder(final_session, session, split, run.encoder)
            else:
                package_detector(final_session, session, split, run.detector)
            run.remove_checkpoints()
    return run.encoder if is_pretraining else run.detector


def _merge_validation(split: Split) -> Split:
    background = Background([*split.background.train, *split.background.val])
    return replace(split, train=[*split.train, *split.val], val=[], background=background)


def _runs_without_validation(callback: Callback) -> bool:
    return not str(getattr(callback, "monitor", "")).startswith("val_")
