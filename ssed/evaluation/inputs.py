"""Loading of the held-out recordings, and of another tool's predictions for them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from yacs.config import CfgNode

from ssed.audio import AudioInfo, find_audio
from ssed.config import Overrides, build_config, flatten_config, read_settings
from ssed.data.build import build_label_options
from ssed.data.corpus import AnnotatedRecording, Corpus, LabelOptions, get_subset_name, load_corpus
from ssed.data.file_matching import find_label_files
from ssed.data.label_matching import LabelCollector
from ssed.errors import ConfigError, InputError
from ssed.structures.events import AnnotatedInterval, Event

logger = logging.getLogger(__name__)


def resolve_label_options(training_config: CfgNode | None, overrides: Overrides) -> LabelOptions:
    """Apply `overrides` to the `LABELS` keys of `training_config`. `TRUST_DETECTIONS` is never inherited."""
    settings, defaults = read_settings(None, overrides), flatten_config(build_config({}))
    if invalid_key := next((key for key in settings if not key.startswith("LABELS.")), None):
        raise ConfigError(f"{invalid_key} has no effect on an evaluation; only LABELS settings are accepted")
    inherited = {
        key: value
        for key, value in (flatten_config(training_config) if training_config else {}).items()
        if key.startswith("LABELS.") and key not in ("LABELS.TRUST_DETECTIONS", *settings) and value != defaults[key]
    }
    if inherited:
        logger.info("Reading labels as in training: %s.", ", ".join(inherited))
    return build_label_options(build_config(inherited | settings))


def load_held_out(directory: Path, options: LabelOptions) -> tuple[Corpus, str | None]:
    """Return the `test` subset, else the `val` subset, else all recordings; and the name of the subset."""
    corpus = load_corpus(directory, options)
    collector = LabelCollector(corpus.background, options)
    for info in filter(None, map(collector.get_info, corpus.background)):
        corpus.recordings.append(AnnotatedRecording(info, (), (AnnotatedInterval(0.0, info.duration),)))
    corpus.unreadable.extend(collector.unreadable.values())
    subsets = {get_subset_name(recording.info.path, directory) for recording in corpus.recordings}
    if subset := next((name for name in ("test", "val") if name in subsets), None):
        corpus = Corpus(
            [recording for recording in corpus.recordings if get_subset_name(recording.info.path, directory) == subset],
            [path for path in corpus.unlabelled if get_subset_name(path, directory) == subset],
            [error for error in corpus.unreadable if get_subset_name(Path(error.path), directory) == subset],
        )
    if not corpus.recordings:
        raise InputError(directory, "has no labelled recording that can be read")
    return corpus, subset


def check_predictions_directory(directory: Path, data: Path) -> None:
    if not directory.is_dir():
        raise InputError(directory, "is not a directory")
    if directory.resolve().is_relative_to(data.resolve()) or data.resolve().is_relative_to(directory.resolve()):
        raise InputError(
            directory, f"overlaps {data}, so predictions would be read as labels; use separate directories"
        )


def read_predictions(
    directory: Path, data: Path, subset: str | None, recordings: Sequence[AudioInfo], options: LabelOptions
) -> list[list[Event] | None]:
    """Return the detections by recording, with None for a recording that no label file refers to."""
    audio_paths = [path for path in find_audio(data) if subset in (None, get_subset_name(path, data))]
    root = data / audio_paths[0].relative_to(data).parts[0] if subset else data
    root = data if (directory / root.relative_to(data)).is_dir() else root
    # Tools mirror the directory tree of their input, so a label file is matched by its relative path below `root`.
    collector = LabelCollector(audio_paths, options, lambda path: root / path.parent.relative_to(directory))
    label_paths = find_label_files(directory)
    collector.add_files(
        path for path in label_paths if not subset or get_subset_name(path, directory) in (None, subset)
    )
    label_files = [collector.labels.get(info.path) for info in recordings]
    if not any(label_files):
        raise InputError(directory, f"has no label file for a recording in {data}; use the recordings' file names")
    return [_deduplicate_events([file.events for file in files]) if files else None for files in label_files]


def _deduplicate_events(events_by_file: list[list[Event]]) -> list[Event]:
    """Drop the detections that another file repeats, preferring a file with confidences."""
    unique_events: list[Event] = []
    seen_keys: set[tuple[float, float, str]] = set()
    for events in sorted(events_by_file, key=lambda events: all(event.confidence is None for event in events)):
        keys = [(round(event.onset, 3), round(event.offset, 3), event.label) for event in events]
        unique_events += [event for event, key in zip(events, keys, strict=True) if key not in seen_keys]
        seen_keys.update(keys)
    return unique_events
