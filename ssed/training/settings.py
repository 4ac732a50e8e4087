"""A run's settings before auto-configuration: the user's, and those inherited from `MODEL.INIT`. No torch on import."""

import logging
import runpy
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path

from yacs.config import CfgNode

from ssed.audio import compute_fingerprint
from ssed.config import (
    KEYS,
    KeyFlag,
    Overrides,
    Settings,
    build_config,
    flatten_config,
    get_recipe,
    has_flag,
    read_settings,
)
from ssed.config.effects import ValidationKind, find_ineffective_keys
from ssed.config.keys import BUILTIN_MODELS, SINGLE_PASS
from ssed.config.loader import check_custom_keys
from ssed.data.corpus import ClassSource, get_subset_name, read_classes
from ssed.data.splits import Split
from ssed.errors import ConfigError
from ssed.inference.detector_file import DETECTOR_FILE_NAME, ENCODER_FILE_NAME, open_initial_checkpoint
from ssed.models.families import get_family

logger = logging.getLogger(__name__)


def read_user_settings(
    config: str | PathLike[str] | None,
    data: str | PathLike[str] | None,
    classes: ClassSource | None,
    out: str | PathLike[str] | None,
    overrides: Overrides,
) -> Settings:
    if config is None and data is None:
        raise ConfigError("give a config, or a directory of annotated recordings with --data")
    settings = read_settings(None if config is None else Path(config), overrides)
    if config is None and not settings.get("MODEL.INIT"):
        settings.setdefault("MODEL.NAME", SINGLE_PASS)
    if data is not None:
        settings |= {"DATASET_DIR": str(data), "INPUT.NAME": None}
    if classes is not None:
        settings["MODEL.CLASSES"] = read_classes(classes)
    if out is not None:
        settings["OUTPUT_DIR"] = str(out)
    return settings


def load_plugins(names: Iterable[str]) -> None:
    """Only training calls this, with the user's config. A detector file never names code."""
    for name in names:
        try:
            if name.endswith(".py"):
                runpy.run_path(str(Path(name)))
            else:
                import_module(name)
        except (FileNotFoundError, ModuleNotFoundError) as error:
            raise ConfigError(f"PLUGINS names {name}, which cannot be imported: {error}") from error


def resolve_settings(user_settings: Settings) -> Settings:
    """Import the plugins, add the settings inherited from `MODEL.INIT` and validate `MODEL.NAME`."""
    load_plugins(user_settings.get("PLUGINS", ()))
    check_custom_keys(user_settings)
    settings = inherit_settings(user_settings) if user_settings.get("MODEL.INIT") else user_settings
    config = build_config(settings)
    if config.MODEL.NAME not in BUILTIN_MODELS:
        from ssed.models.build import check_model_name  # torch takes seconds to import

        check_model_name(config.MODEL.NAME)
    return settings


def inherit_settings(user_settings: Settings) -> Settings:
    file = open_initial_checkpoint(user_settings["MODEL.INIT"])
    output_directory = Path(user_settings.get("OUTPUT_DIR", KEYS["OUTPUT_DIR"].default)).resolve()
    if file.path.resolve() in (output_directory / DETECTOR_FILE_NAME, output_directory / ENCODER_FILE_NAME):
        raise ConfigError(
            f"MODEL.INIT {file.path} is in the run directory, and could be overwritten; choose another --out"
        )
    stored = flatten_config(file.training.config)
    for key, value in stored.items():
        if has_flag(key, KeyFlag.FIXED) and user_settings.get(key, value) != value:
            raise ConfigError(f"{key} is {user_settings[key]}, but {value} in {file.path}, which MODEL.INIT names")
    flags = KeyFlag.FIXED | KeyFlag.INHERITED
    if "MODEL.NAME" not in user_settings and not get_family(stored["MODEL.NAME"]).is_frame_level:
        flags |= KeyFlag.OPTIMIZATION
    if (decoder_config := file.decoder_config) and decoder_config.curves:
        stored["INFERENCE.DECODER"] = decoder_config.method  # what `auto` chose on validation
    return {key: value for key, value in stored.items() if has_flag(key, flags)} | user_settings


def adapt_split(split: Split, config: CfgNode) -> Split:
    """Add the classes of `MODEL.INIT`, and remove the recordings that it trained on from validation and test.

    A pretrained encoder has neither classes nor labels that it could have memorized.
    """
    training = open_initial_checkpoint(config.MODEL.INIT).training if config.MODEL.INIT else None
    if not (training and split.classes and (initial_classes := training.settings["MODEL.CLASSES"])):
        return split
    seen_fingerprints = set(training.fingerprints)
    held_out_paths = {recording.info.path for recording in (*split.val, *split.test)}
    seen_paths = {path for path in held_out_paths if compute_fingerprint(path) in seen_fingerprints}
    val, test = ([r for r in subset if r.info.path not in seen_paths] for subset in (split.val, split.test))
    notes = list(split.notes)
    if len(val) < len(split.val) and not any(e.label in split.classes for r in val for e in r.events):
        val = []
        notes.append("There is no validation: MODEL.INIT was trained on all validation recordings that have events.")
    elif moved_count := len(split.val) - len(val):
        notes.append(f"Recordings moved from validation to training, as MODEL.INIT trained on them: {moved_count:,}.")
    if dropped_count := len(split.test) - len(test):
        notes.append(f"Recordings left out of test, as MODEL.INIT trained on them: {dropped_count:,}.")
    val_paths = {recording.info.path for recording in val}
    train = [*split.train, *(recording for recording in split.val if recording.info.path not in val_paths)]
    classes = split.classes if config.MODEL.CLASSES else sorted({*split.classes, *initial_classes})
    unseen = [r for r in split.background.val if compute_fingerprint(r.info.path) not in seen_fingerprints]
    background = split.background._replace(val=unseen)
    return replace(split, train=train, val=val, test=test, classes=classes, notes=tuple(notes), background=background)


def describe_validation(split: Split) -> ValidationKind:
    if not split.val:
        return "none"
    return "directory" if get_subset_name(split.val[0].info.path, split.directory) == "val" else "split"


def warn_of_ineffective_settings(user_settings: Settings, config: CfgNode, split: Split) -> None:
    """Default values are exempt, because a run's `config.yaml` lists every key."""
    reasons = find_ineffective_keys(config, describe_validation(split), pretraining=not split.classes)
    for key, value in user_settings.items():
        if key in reasons and value != get_recipe(config.MODEL.NAME).get(key, KEYS[key].default):
            logger.warning("warning: %s has no effect, as %s", key, reasons[key])
