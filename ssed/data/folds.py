"""Subsets of the training data for experiments: cross-validation folds, and a fraction of the labels."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ssed.audio import AudioInfo
from ssed.data.annotated import AnnotatedRecording, count_events
from ssed.data.duplicates import group_duplicates
from ssed.errors import ConfigError, InputError
from ssed.structures.intervals import merge_intervals, sum_durations

MIN_CHUNK_SECONDS, CHUNK_COUNT = 20.0, 200  # the chunk length is the larger of this and total duration / CHUNK_COUNT
_MISSING_KEY_MESSAGES = {
    "site": "has no site; list each directory's site in LABELS.DEPLOYMENTS, or set INPUT.GROUP_BY to 'folder'",
    "day": "has no start time in its name or metadata, so INPUT.GROUP_BY cannot be 'day'",
}

type Recordings = list[AnnotatedRecording]


class Fold(NamedTuple):
    number: int  # 1-based
    fold_count: int
    group_by: str = "recording"


def hold_out_fold(
    recordings: Recordings, fold: Fold, classes: Collection[str], seed: int
) -> tuple[Recordings, Recordings]:
    """Return the other folds' recordings, and those of `fold`. Folds are balanced greedily by class and duration."""
    groups = _group_recordings(recordings, fold.group_by)
    if len(groups) < fold.fold_count:
        raise ConfigError(
            f"INPUT.FOLDS is {fold.fold_count}, but there are only {len(groups)} groups by {fold.group_by}"
        )
    random.Random(seed).shuffle(groups)
    seconds = [sum(sum_durations(recording.annotated_intervals) for recording in group) for group in groups]
    counts = [[count[label] for label in sorted(classes)] for count in map(count_events, groups)]
    amounts = np.column_stack([seconds, counts])
    fractions = amounts / amounts.sum(axis=0).clip(1e-9)
    fold_fractions, paths = np.zeros((fold.fold_count, fractions.shape[1])), set()
    for index in np.argsort(-fractions[:, 1:].max(axis=1), kind="stable"):  # groups that dominate a class come first
        fold_index = int(np.argmin((fold_fractions * fractions[index]).sum(axis=1)))
        fold_fractions[fold_index] += fractions[index]
        if fold_index == fold.number - 1:
            paths |= {recording.info.path for recording in groups[index]}
    train = [recording for recording in recordings if recording.info.path not in paths]
    return train, [recording for recording in recordings if recording.info.path in paths]


def _group_recordings(recordings: Sequence[AnnotatedRecording], group_by: str) -> list[Recordings]:
    """Groups that contain the same audio are merged by union-find."""
    parents: dict[object, object] = {}

    def find_root(info: AudioInfo) -> object:
        keys: dict[str, object] = {"recording": info.path, "folder": info.path.parent, "site": info.site}
        if not (key := (keys | {"day": info.start and info.start.date()})[group_by]):
            raise InputError(info.path, _MISSING_KEY_MESSAGES[group_by])
        while key in parents:
            key = parents[key]
        return key

    for duplicates in group_duplicates(recordings):
        root, *other_roots = dict.fromkeys(find_root(member.recording.info) for member in duplicates)
        parents |= dict.fromkeys(other_roots, root)
    groups = defaultdict(list)
    for recording in recordings:
        groups[find_root(recording.info)].append(recording)
    return list(groups.values())


def subsample_labels(recordings: Recordings, fraction: float, classes: Collection[str], seed: int) -> Recordings:
    """Keep about `fraction` of the annotated time, stratified by class. The subsets of one seed are nested."""
    total_seconds = sum(sum_durations(recording.annotated_intervals) for recording in recordings)
    chunk_seconds = max(MIN_CHUNK_SECONDS, total_seconds / CHUNK_COUNT)
    chunks = [
        (index, recording.restrict_to([interval]))
        for index, recording in enumerate(recordings)
        for onset, offset in merge_intervals(recording.annotated_intervals)
        for interval in pairwise(np.linspace(onset, offset, math.ceil((offset - onset) / chunk_seconds) + 1).tolist())
    ]
    random.Random(seed).shuffle(chunks)
    chunk_labels = [sorted({event.label for event in chunk.events}.intersection(classes)) for _, chunk in chunks]
    chunk_counts = Counter(label for labels in chunk_labels for label in labels)
    by_rarest_class = defaultdict(list)
    for labels, indexed_chunk in zip(chunk_labels, chunks, strict=True):
        by_rarest_class[min(labels, key=chunk_counts.__getitem__, default="")].append(indexed_chunk)
    prioritized = [
        (rank / len(class_chunks), not label, indexed_chunk)
        for label, class_chunks in by_rarest_class.items()
        for rank, indexed_chunk in enumerate(class_chunks)
    ]
    selected, seconds = defaultdict(list), 0.0
    for *_, (index, chunk) in sorted(prioritized, key=lambda item: item[:2]):
        if seconds >= fraction * total_seconds:
            break
        selected[index].append(chunk.annotated_intervals[0])
        seconds += sum_durations(chunk.annotated_intervals)
    return [recordings[index].restrict_to(merge_intervals(selected[index])) for index in sorted(selected)]
