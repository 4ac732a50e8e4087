"""Loading a directory of recordings and their labels as annotated recordings."""

from __future__ import annotations  # inspect.signature cannot resolve the lazily imported types

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ssed.audio import AudioInfo, find_audio
from ssed.data.annotated import AnnotatedRecording, LabelOptions, get_subset_name
from ssed.data.class_directories import add_directory_labels
from ssed.data.coverage import check_label_coverage, extract_markers, format_seconds
from ssed.data.file_matching import find_label_files
from ssed.data.label_matching import FileLabels, LabelCollector
from ssed.data.reviews import merge_reviews
from ssed.errors import ConfigError, InputError
from ssed.structures.events import AnnotatedInterval, Event
from ssed.structures.intervals import clip_events, get_extent, intersect_intervals, merge_intervals, subtract_intervals
from ssed.utils.provenance import is_unedited_output
from ssed.utils.tables import read_lines

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["AnnotatedRecording", "LabelOptions", "get_subset_name", "load_corpus", "read_classes"]

logger = logging.getLogger(__name__)

type ClassSource = str | PathLike[str] | Iterable[str]


class Corpus(NamedTuple):
    recordings: list[AnnotatedRecording]
    unlabelled: list[Path]  # excluded from `recordings`
    unreadable: list[InputError]
    directory_classes: tuple[str, ...] = ()  # the classes that were read from directory names
    background: Sequence[Path] = ()  # recordings without labels in a `background` directory


def load_corpus(folder: str | Path, options: LabelOptions | None = None, labels: DataFrame | None = None) -> Corpus:
    """Load the labelled recordings below `folder`, sorted by path. A `labels` table replaces all label files."""
    directory, options = Path(folder), options or LabelOptions()
    if not directory.is_dir():
        raise InputError(directory, "is not a directory")
    if not (paths := list(find_audio(directory))):
        raise InputError(directory, "contains no recordings")
    collector = LabelCollector(paths, options)
    if labels is not None:
        collector.add_dataframe(labels, directory)
    else:
        label_files, deployments = find_label_files(directory), options.clock.deployments
        collector.add_files(path for path in label_files if not (deployments and path.samefile(deployments)))
        if not options.trust_detections:
            _drop_unedited_detections(collector.labels)
    directory_classes = add_directory_labels(directory, collector)
    if not collector.labels:
        raise InputError(directory, f"no recording has labels; {_get_layout_hint(collector)}")

    recordings, unlabelled, unmarked, negatives = [], [], [], {}
    for path in paths:
        files = collector.labels.get(path, [])
        if not files and options.unlabelled == "skip":
            unlabelled.append(path)
        elif info := collector.get_info(path):
            recording, is_marked = _build_recording(info, files, options)
            recordings.append(recording)
            rejected = (event for file in files for event in file.rejected if event.label)
            negatives[path] = list(clip_events(rejected, [(0.0, info.duration)]))
            if files and not is_marked:
                unmarked.append((files[0].path, recording._replace(events=(*recording.events, *negatives[path]))))
    if options.coverage == "check":
        check_label_coverage(unmarked)
    recordings = _mask_classless_events(directory, recordings)
    for index, recording in enumerate(recordings):
        if events := negatives[recording.info.path]:
            recordings[index] = merge_reviews(recording, [], events, [(0.0, recording.info.duration)])
    recordings = [recording for recording in recordings if recording.annotated_intervals]
    background = [path for path in unlabelled if _is_in_background_directory(path, directory)]
    unlabelled = sorted(set(unlabelled).difference(background))
    corpus = Corpus(recordings, unlabelled, [*collector.unreadable.values()], directory_classes, background)
    _log_summary(corpus, collector)
    return corpus


def read_classes(classes: ClassSource) -> list[str]:
    """Return the unique class names in an iterable of names, or in a file with one name per line."""
    if isinstance(classes, str | PathLike):
        if not Path(classes).exists():
            raise InputError(classes, "no such file; classes must be a file with one name per line, or a list of names")
        if names := list(dict.fromkeys(read_lines(Path(classes)))):
            return names
        raise InputError(classes, "contains no class names")
    # A set's iteration order changes between processes, and the class order determines the network's outputs.
    names = sorted(classes, key=str) if isinstance(classes, set | frozenset) else list(classes)
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ConfigError(f"classes must be one or more non-empty strings, not {names!r}")
    return list(dict.fromkeys(unicodedata.normalize("NFC", str(name)).strip() for name in names))


def _is_in_background_directory(path: Path, directory: Path) -> bool:
    parents = path.parts[len(directory.parts) + bool(get_subset_name(path, directory)) : -1]
    return bool(parents) and parents[0].lower() == "background"


def _drop_unedited_detections(labels: dict[Path, list[FileLabels]]) -> None:
    """Raise InputError if that leaves a recording without a label file."""
    detection_paths = set(filter(is_unedited_output, {file.path for files in labels.values() for file in files}))
    for recording_path, files in labels.items():
        labels[recording_path] = [file for file in files if file.path not in detection_paths]
        if not labels[recording_path]:
            raise InputError(
                files[0].path,
                "is unedited ssed output, so a detector would be trained on its errors; correct the labels, "
                "move the file, or set LABELS.TRUST_DETECTIONS to true if you have checked them",
            )
    if detection_paths:
        logger.info("%s: skipped, as it is unedited ssed output", _format_first(sorted(detection_paths)))


def _build_recording(
    info: AudioInfo, files: Sequence[FileLabels], options: LabelOptions
) -> tuple[AnnotatedRecording, bool]:
    """Return the recording without its rejected rows, and whether `files` state which intervals are annotated."""
    events: Sequence[Event] = [event for file in files for event in file.events]
    rejected = [event for file in files for event in file.rejected]
    if len(files) > 1:  # a label in two files counts once, and not at all if a verified copy rejects it
        unique_events = {_get_event_key(event): event for event in events}
        rejected_keys = set(map(_get_event_key, rejected))
        events = [event for key, event in unique_events.items() if key not in rejected_keys]
    annotated = None
    if files:
        events, annotated = extract_markers(files[0].path, events)
        _check_onsets(files[0].path, [*events, *rejected], info)
    stated = [interval for file in files for interval in file.annotated_intervals or ()]
    # A label file that states no intervals covers the entire recording.
    if stated and (annotated is not None or all(file.annotated_intervals for file in files)):
        annotated = merge_intervals([*stated, *(annotated or ())])
    is_marked = annotated is not None
    if annotated is None:
        # Rejected detections alone do not annotate the rest of the recording. An empty label file does.
        has_events = any(event.label for event in events)
        has_only_rejected = rejected and not has_events and all(file.rejected or file.events for file in files)
        if has_only_rejected and options.coverage != "whole" and options.unlabelled == "skip":
            annotated, is_marked = [], True
        elif events and options.coverage == "labelled":
            annotated = merge_intervals([get_extent([*events, *rejected])])
        else:
            annotated = [(0.0, info.duration)]
    recording = AnnotatedRecording(info, tuple(events), (AnnotatedInterval(0.0, info.duration),))
    return recording.restrict_to(list(intersect_intervals(0.0, info.duration, annotated))), is_marked


def _get_event_key(event: Event) -> tuple[float, float, str]:
    return round(event.onset, 3), round(event.offset, 3), event.label


def _check_onsets(path: Path, events: Sequence[Event], info: AudioInfo) -> None:
    if late_count := sum(event.onset >= info.duration for event in events):
        end = format_seconds(info.playback.to_playback_seconds(info.duration))
        message = f"{late_count} of {len(events)} labels start after the end of {info.path.name}, which plays for {end}"
        if late_count > max(1, len(events) / 2) and not info.warnings:  # truncation would explain the late labels
            raise InputError(path, f"{message}; are its times seconds from the start of this recording?")
        logger.warning("%s: %s", path, message)


def _mask_classless_events(directory: Path, recordings: list[AnnotatedRecording]) -> list[AnnotatedRecording]:
    """An event without a class is neither background nor a positive, so its interval becomes unannotated."""
    paths = [recording.info.path for recording in recordings if not all(event.label for event in recording.events)]
    if not paths:
        return recordings
    hint = "LABELS.DEFAULT_CLASS names them, and LABELS.COLUMN selects a table's class column"
    if not any(event.label for recording in recordings for event in recording.events):
        raise InputError(directory, f"its labels have no class; {hint}")
    logger.warning("%s: labels without a class are excluded, with their audio; %s", _format_first(paths), hint)
    masked = []
    for recording in recordings:
        if classless := [event for event in recording.events if not event.label]:
            events = tuple(event for event in recording.events if event.label)
            excluded = subtract_intervals(merge_intervals(classless), merge_intervals(events))
            remaining = subtract_intervals(merge_intervals(recording.annotated_intervals), excluded)
            recording = recording._replace(events=events).restrict_to(remaining)
        masked.append(recording)
    return masked


def _get_layout_hint(collector: LabelCollector) -> str:
    if collector.unmatched_files:
        return f"{collector.unmatched_files[0]} pairs with none; give it the name of its recording"
    hint = "put each recording's Audacity, Raven or CSV label file beside it, or use a directory per class"
    return f"{hint} (skipped {collector.unrecognized[0]})" if collector.unrecognized else hint


def _log_summary(corpus: Corpus, collector: LabelCollector) -> None:
    if errors := [error for error in collector.unrecognized if Path(error.path).suffix.lower() != ".txt"]:
        logger.warning("skipped %s", _format_first(errors))
    if collector.unmatched_files:
        logger.warning("%s: pairs with no recording", _format_first(collector.unmatched_files))
    if paths := corpus.unlabelled:
        logger.warning("%s: no labels, so excluded; an empty label file marks background", _format_first(paths))
    if classes := corpus.directory_classes:
        logger.info("Classes from directory names: %s", ", ".join(classes), extra={"directory_classes": classes})
    for error in corpus.unreadable:
        logger.warning("%s; excluded", error)


def _format_first(items: Sequence[object]) -> str:
    return f"{items[0]} and {len(items) - 1} more" if len(items) > 1 else str(items[0])
