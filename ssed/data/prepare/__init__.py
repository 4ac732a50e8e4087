"""Cutting annotated recordings into clips, into events, or into one recording per class."""

import json
import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from ssed.config import KeyFlag, Overrides, build_config, has_flag, read_settings
from ssed.data.annotated import AnnotatedRecording
from ssed.data.build import build_split
from ssed.data.corpus import ClassSource, read_classes
from ssed.data.prepare.layouts import write_clips, write_events, write_joined
from ssed.errors import ConfigError, InputError
from ssed.utils.atomic_write import PARTIAL_SUFFIX
from ssed.utils.output_guards import check_empty_directory

logger = logging.getLogger(__name__)

LAYOUTS = ("clips", "events", "joined")
MIN_SECONDS, MAX_SECONDS = 0.01, 600


def prepare(
    data: str | PathLike[str],
    out: str | PathLike[str],
    layout: str = "clips",
    classes: ClassSource | None = None,
    overrides: Overrides = (),
    length: float = 10.0,
    hop: float | None = None,
    padding: float = 0.5,
) -> int:
    """Write the training split's subsets into the new or empty directory `out`. Return the number of audio files.

    Clips last `length` seconds and start every `hop` seconds (default: half of `length`). Events get `padding` seconds
    at both ends. `classes` is a list of names or a file of them. `overrides` are settings for the labels and the split.
    """
    data, out, hop = Path(data), Path(out), length / 2 if hop is None else hop
    if layout not in LAYOUTS:
        raise ConfigError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
    if not MIN_SECONDS <= hop <= length <= MAX_SECONDS:
        raise ConfigError(f"clips need {MIN_SECONDS} <= hop <= length <= {MAX_SECONDS} s, not {hop=:g} and {length=:g}")
    if not 0 <= padding <= MAX_SECONDS:
        raise ConfigError(f"padding must be from 0 to {MAX_SECONDS} s, not {padding:g}")
    settings = read_settings(None, overrides) | {"DATASET_DIR": str(data)}
    if key := next((key for key in settings if not (has_flag(key, KeyFlag.SPLIT) or key == "DATASET_DIR")), None):
        raise ConfigError(f"{key} has no effect on prepare, which uses only the label and split settings")
    if settings.get("LABELS.REVIEWS"):
        raise ConfigError("LABELS.REVIEWS is for training; a label file cannot state that only one class was reviewed")
    if settings.get("INPUT.BACKGROUND"):
        raise ConfigError(f"INPUT.BACKGROUND is for training; to prepare such audio, put it in {data / 'background'}")
    if classes is not None:
        settings["MODEL.CLASSES"] = read_classes(classes)
    if out.resolve().is_relative_to(data.resolve()):
        raise InputError(out, f"is inside {data}, where training would find the audio twice; choose another --out")
    check_empty_directory(out)
    split = build_split(build_config(settings))
    logger.info("%s", split.format_summary())
    train, val, test = (list(map(_drop_class_intervals, recordings)) for recordings in split.subsets.values())
    split = replace(split, train=[*train, *split.background.train], val=[*val, *split.background.val], test=test)

    out.mkdir(parents=True, exist_ok=True)
    # Training would silently accept an incomplete data set, so the files are staged in a hidden directory.
    with TemporaryDirectory(PARTIAL_SUFFIX, ".", out) as name:
        staging_directory = Path(name)
        if layout == "clips":
            sources = write_clips(split, staging_directory, length, hop)
        else:
            sources = (write_events if layout == "events" else write_joined)(split, staging_directory, padding)
        (staging_directory / "sources.json").write_text(json.dumps(sources, indent=1) + "\n", encoding="utf-8")
        for path in sorted(staging_directory.iterdir(), reverse=True):  # train never appears without val
            path.rename(out / path.name)
    return len(sources)


def _drop_class_intervals(recording: AnnotatedRecording) -> AnnotatedRecording:
    """Drop the intervals of rejected rows. Once written, their audio would count as background for every class."""
    intervals = tuple(interval for interval in recording.annotated_intervals if interval.label is None)
    return recording._replace(annotated_intervals=intervals)
