"""Builders that translate the config into label options and splits."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from yacs.config import CfgNode

from ssed.audio import Clock
from ssed.config import KeyFlag, flatten_config, has_flag
from ssed.data.annotated import LabelOptions
from ssed.data.folds import Fold
from ssed.data.splits import Split, load_split, load_unlabelled_split
from ssed.errors import ConfigError

if TYPE_CHECKING:
    from pandas import DataFrame


def get_data_directory(config: CfgNode) -> Path:
    return Path(config.DATASET_DIR, config.INPUT.NAME or "")


def build_split(config: CfgNode, stored_fingerprint: str | None = None, labels: DataFrame | None = None) -> Split:
    """`stored_fingerprint` is that of a resumed run, whose split may be that of 0.3.0."""
    keys = config.INPUT
    if not keys.FOLDS and (keys.FOLD, keys.GROUP_BY) != (1, "recording"):
        raise ConfigError("INPUT.FOLD and INPUT.GROUP_BY are for cross-validation; set INPUT.FOLDS too")
    if keys.FOLDS and keys.FOLD > keys.FOLDS:
        raise ConfigError(f"INPUT.FOLD must be from 1 to INPUT.FOLDS, which is {keys.FOLDS}, not {keys.FOLD}")
    load = partial(
        load_split,
        get_data_directory(config),
        build_label_options(config),
        keys.VAL_FRACTION,
        keys.SPLIT_SEED,
        config.MODEL.CLASSES,
        Fold(keys.FOLD, keys.FOLDS, keys.GROUP_BY) if keys.FOLDS else None,
        keys.LABEL_FRACTION,
        labels=labels,
    )
    split = load(background=list(map(Path, keys.BACKGROUND)))
    if stored_fingerprint in (None, split.fingerprint) or keys.BACKGROUND:
        return split
    return stored if (stored := load(near_copies=False, background=None)).fingerprint == stored_fingerprint else split


def build_unlabelled_split(config: CfgNode) -> Split:
    keys = config.INPUT
    if keys.FOLDS or keys.LABEL_FRACTION < 1 or keys.BACKGROUND:
        raise ConfigError(
            "INPUT.FOLDS, LABEL_FRACTION and BACKGROUND do not apply to pretraining, which uses no labels"
        )
    return load_unlabelled_split(
        get_data_directory(config), build_label_options(config), keys.VAL_FRACTION, keys.SPLIT_SEED
    )


def get_split_settings(config: CfgNode) -> str:
    """Return a cache key: configs with equal keys have equal splits."""
    values = [value for key, value in flatten_config(config).items() if has_flag(key, KeyFlag.SPLIT)]
    return repr([get_data_directory(config), *values])


def build_label_options(config: CfgNode) -> LabelOptions:
    labels = config.LABELS
    return LabelOptions(
        column=labels.COLUMN,
        rename=dict(labels.RENAME),
        default_class=labels.DEFAULT_CLASS,
        coverage=labels.COVERAGE,
        unlabelled=labels.UNLABELLED,
        clock=Clock(labels.TIMEZONE, Path(labels.DEPLOYMENTS) if labels.DEPLOYMENTS else None),
        class_directories=labels.CLASS_DIRECTORIES,
        timeline=labels.TIMELINE,
        trust_detections=labels.TRUST_DETECTIONS,
        reviews=Path(labels.REVIEWS) if labels.REVIEWS else None,
    )
