"""Background audio, which holds none of the classes: a bounded sample, split for training and threshold tuning."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ssed.audio import compute_fingerprint, find_audio
from ssed.data.annotated import AnnotatedRecording, LabelOptions, sample_excerpts
from ssed.data.duplicates import group_duplicates
from ssed.data.holdout import hold_out_validation
from ssed.data.label_matching import LabelCollector
from ssed.errors import InputError
from ssed.structures.events import AnnotatedInterval
from ssed.structures.intervals import merge_intervals, sum_durations

MAX_FILE_COUNT, MAX_SECONDS, EXCERPT_SECONDS = 2000, 3 * 3600, 60
VAL_FRACTION = 0.25


class Background(NamedTuple):
    train: Sequence[AnnotatedRecording] = ()
    val: Sequence[AnnotatedRecording] = ()
    notes: Sequence[str] = ()


def find_background_audio(directories: Iterable[Path]) -> list[Path]:
    paths = []
    for directory in directories:
        if not directory.is_dir() or not (directory_paths := list(find_audio(directory))):
            raise InputError(directory, "is given as background, but is not a directory with recordings")
        paths += directory_paths
    return paths


def load_background(
    paths: Sequence[Path],
    labelled: Iterable[AnnotatedRecording],
    classes: Sequence[str],
    options: LabelOptions,
    seed: int,
) -> Background:
    """Raise InputError if a sampled file is a `labelled` recording with events of the `classes`, or a copy of one."""
    if not (paths := list({path.resolve(): path for path in paths}.values())):
        return Background()
    rng = np.random.default_rng(seed)
    sampled_paths = [paths[index] for index in sorted(rng.permutation(len(paths))[:MAX_FILE_COUNT])]
    collector = LabelCollector(sampled_paths, options)
    infos = list(filter(None, map(collector.get_info, sampled_paths)))
    if not infos:
        raise next(iter(collector.unreadable.values()))
    positives = (recording.info for recording in labelled if any(event.label in classes for event in recording.events))
    positive_paths = {compute_fingerprint(info.path): info.path for info in positives}
    for info in infos:
        if source := positive_paths.get(compute_fingerprint(info.path)):
            raise InputError(info.path, f"is given as background, but has the audio of {source}, which has events")

    recordings = [AnnotatedRecording(info, (), (AnnotatedInterval(0.0, info.duration),)) for info in infos]
    train, val = hold_out_validation(group_duplicates(recordings, near_copies=False), (), VAL_FRACTION, seed)
    if not val:  # too few files, so the end of each is held out
        cuts = [(recording, (1 - VAL_FRACTION) * recording.info.duration) for recording in recordings]
        train = [recording.restrict_to([(0.0, cut)]) for recording, cut in cuts]
        val = [recording.restrict_to([(cut, recording.info.duration)]) for recording, cut in cuts]
    train, train_seconds = _subsample_recordings(train, (1 - VAL_FRACTION) * MAX_SECONDS, rng)
    val, val_seconds = _subsample_recordings(val, VAL_FRACTION * MAX_SECONDS, rng)
    note = (
        f"Background: {train_seconds / 60:.1f} min for training and {val_seconds / 60:.1f} min for tuning thresholds."
    )
    return Background(train, val, [note, *(f"Excluded: {error}" for error in collector.unreadable.values())])


def _subsample_recordings(
    recordings: Sequence[AnnotatedRecording], max_seconds: float, rng: np.random.Generator
) -> tuple[list[AnnotatedRecording], float]:
    """Restrict `recordings` to random excerpts of at most `max_seconds` in all. Also return their total duration."""
    excerpts, by_recording = sample_excerpts(recordings, EXCERPT_SECONDS, max_seconds, rng), defaultdict(list)
    for index, interval in excerpts:
        by_recording[index].append(interval)
    restricted = [
        recordings[index].restrict_to(merge_intervals(intervals)) for index, intervals in by_recording.items()
    ]
    return restricted, sum_durations(interval for _, interval in excerpts)
