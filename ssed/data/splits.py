"""The split into training, validation and test subsets, with no audio shared between training and validation."""

from __future__ import annotations  # inspect.signature cannot resolve the lazily imported types

import difflib
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssed.audio import compute_fingerprint, find_audio
from ssed.data.annotated import AnnotatedRecording, LabelOptions, count_events, get_subset_name
from ssed.data.background import Background, find_background_audio, load_background
from ssed.data.corpus import Corpus, load_corpus
from ssed.data.duplicates import group_duplicates
from ssed.data.folds import Fold, Recordings, hold_out_fold, subsample_labels
from ssed.data.holdout import hold_out_validation
from ssed.data.label_matching import LabelCollector
from ssed.data.reviews import add_reviews
from ssed.errors import InputError
from ssed.structures.events import AnnotatedInterval
from ssed.structures.intervals import sum_durations
from ssed.utils.atomic_write import write_atomically
from ssed.utils.tables import quote_text

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1  # of split.json; 0.3.0 wrote this format without the "version" key


@dataclass(frozen=True)
class Split:
    """A recording that is split by time is in both `train` and `val`, with disjoint annotated intervals."""

    directory: Path
    train: Recordings
    val: Recordings
    test: Recordings
    classes: list[str]
    notes: tuple[str, ...] = ()
    background: Background = field(default_factory=Background)

    @property
    def subsets(self) -> dict[str, Recordings]:
        return {"train": self.train, "val": self.val, "test": self.test}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the audio and labels that affect training. It is independent of file paths."""
        return self._compute_digest(self.train, self.val, self.background.train, self.background.val)

    @cached_property
    def held_out_fingerprint(self) -> str:
        """Metrics are comparable between splits with the same value."""
        return self._compute_digest(self.val, self.test)

    def _compute_digest(self, *subsets: Sequence[AnnotatedRecording]) -> str:
        digest = hashlib.sha256(repr(self.classes).encode())
        for index, recordings in enumerate(subsets):
            for info, events, intervals in recordings:
                # This text is a stored format: runs and sweeps compare its digest with the one that they saved.
                rows = ["Section(onset={!r}, offset={!r}, label={!r})".format(*interval) for interval in intervals]
                text, labels = f"({', '.join(rows)}{',' * (len(rows) == 1)})", [event[:3] for event in events]
                digest.update(f"({index}, {compute_fingerprint(info.path)!r}, {labels!r}, {text})".encode())
        return digest.hexdigest()[:16]

    def to_dict(self) -> dict[str, Any]:
        """Reviewed recordings may lie outside `directory`, and their annotated intervals have a class."""
        stored: dict[str, Any] = {"version": FORMAT_VERSION, "folder": os.fspath(self.directory)}
        stored |= {"fingerprint": self.fingerprint, "classes": self.classes, "train": [], "val": [], "test": []}
        background = {"background_train": self.background.train, "background_val": self.background.val}
        for name, recordings in {**self.subsets, **background}.items():
            for info, _, intervals in recordings:
                path = info.path.relative_to(self.directory) if info.path.is_relative_to(self.directory) else info.path
                rows = [interval[:2] if interval.label is None else interval for interval in intervals]
                stored.setdefault(name, []).append({"file": path.as_posix(), "sections": rows})
        return stored

    def read_saved_paths(self, path: Path) -> dict[str, set[Path]]:
        """Return each subset's recordings in a split.json of the same data. The file has no events to restore."""
        stored = json.loads(path.read_bytes())
        if (version := stored.get("version", 1)) != FORMAT_VERSION:
            raise InputError(path, f"has format version {version}, which needs a newer ssed")
        return {name: {self.directory / entry["file"] for entry in stored[name]} for name in self.subsets}

    def save(self, path: str | Path) -> None:
        with write_atomically(Path(path)) as partial_path:
            partial_path.write_text(json.dumps(self.to_dict(), indent=1) + "\n", encoding="utf-8")

    def format_summary(self) -> str:
        """Return a table of event counts and hours by subset, followed by the notes."""
        subsets = {name: recordings for name, recordings in self.subsets.items() if recordings or name != "test"}
        counts = list(map(count_events, subsets.values()))
        rows = [["class", *subsets], *([name, *(f"{count[name]:,}" for count in counts)] for name in self.classes)]
        if others := set().union(*counts) - set(self.classes):
            rows.append([f"({len(others)} other)", *(f"{sum(count[name] for name in others):,}" for count in counts)])
        rows.append(["recordings", *(f"{len(recordings):,}" for recordings in subsets.values())])
        rows.append(["hours", *(f"{sum_annotated_hours(recordings):.3f}" for recordings in subsets.values())])
        width = max(len(row[0]) for row in rows)
        lines = [row[0].ljust(width) + "".join(cell.rjust(10) for cell in row[1:]) for row in rows]
        return "\n".join([*lines, *self.notes])


def load_split(
    folder: str | Path,
    options: LabelOptions | None = None,
    val_fraction: float = 0.17,
    seed: int = 0,
    classes: Sequence[str] | None = None,
    fold: Fold | None = None,
    label_fraction: float = 1.0,
    near_copies: bool = True,
    labels: DataFrame | None = None,
    background: Sequence[Path] | None = (),
) -> Split:
    """`folder` contains recordings, or `train` and optionally `val` and `test`. A missing `val` is split from `train`.

    A `fold` is drawn from `train` and `val` together, and replaces `test`. `label_fraction` subsamples `train`.
    Without `near_copies`, only exact copies are excluded from `val`. A `labels` table replaces all label files.
    The `background` directories hold no events, nor does one of that name in `folder`. None ignores that one too.
    """
    background_paths = find_background_audio(background or ())
    directory, corpus, subsets = Path(folder), load_corpus(folder, options, labels), defaultdict(list)
    for recording in corpus.recordings:
        subsets[get_subset_name(recording.info.path, directory)].append(recording)
    train, val, test = subsets["train"] or subsets[None], subsets["val"], subsets["test"]
    excluded = {"have no labels": len(corpus.unlabelled), "cannot be read": len(corpus.unreadable)}
    excluded["are in none of train, val and test"] = len(subsets[None]) if subsets["train"] else 0
    notes = [f"Recordings excluded, as they {reason}: {count:,}." for reason, count in excluded.items() if count]
    if class_count := len(corpus.directory_classes):
        notes.append(f"Directory names were taken as classes ({class_count:,}): each recording in one is one event.")
    requested_classes, classes = classes, _resolve_classes(directory, train, classes)

    if fold:
        (train, test), val = hold_out_fold([*train, *val], fold, classes, seed), []
        notes.append(f"Test is fold {fold.number} of {fold.fold_count}, by {fold.group_by}.")
        _resolve_classes(directory, train, classes)
    if val and (leaked := _find_leaked_paths(train, val, near_copies)):
        val = [recording for recording in val if recording.info.path not in leaked]
        notes.append(f"Recordings excluded from val, as train has their audio: {len(leaked):,}, such as {min(leaked)}.")
    if not val and val_fraction:
        train, val = _split_validation(train, set(classes), val_fraction, seed, near_copies)
        train, val = (sorted(subset, key=lambda recording: recording.info.path) for subset in (train, val))
        if not val:
            notes.append("There is too little data for a validation subset.")
        if cut_count := len(_get_paths(train) & _get_paths(val)):
            notes.append(f"Recordings split by time interval, with a gap: {cut_count:,}.")
    if label_fraction < 1:
        train = subsample_labels(train, label_fraction, classes, seed)
    if options and options.reviews:
        train, note = add_reviews(train, [*val, *test], options.reviews, options)
        classes = classes if requested_classes else sorted({*classes, *count_events(train)})
        notes.append(note)
    if background is not None:
        background_paths += [path for path in corpus.background if get_subset_name(path, directory) != "test"]
    negatives = load_background(
        background_paths, [*corpus.recordings, *train], classes, options or LabelOptions(), seed
    )
    notes += [*negatives.notes, *_list_class_notes(train, val, corpus, classes)]
    return Split(directory, train, val, test, classes, tuple(notes), negatives)


def load_unlabelled_split(directory: Path, options: LabelOptions, val_fraction: float, seed: int) -> Split:
    """Return a split without classes or events, for pretraining. A `test` directory is excluded."""
    if not directory.is_dir():
        raise InputError(directory, "is not a directory")
    paths = [path for path in find_audio(directory) if get_subset_name(path, directory) != "test"]
    collector, train, val = LabelCollector(paths, options), list[AnnotatedRecording](), list[AnnotatedRecording]()
    for info in filter(None, map(collector.get_info, paths)):
        subset = val if get_subset_name(info.path, directory) == "val" else train
        subset.append(AnnotatedRecording(info, (), (AnnotatedInterval(0, info.duration),)))
    if not train:
        raise InputError(directory, "contains no readable recordings outside val and test")
    if not val and val_fraction:
        train, val = hold_out_validation(group_duplicates(train), (), val_fraction, seed)
    return Split(directory, train, val, [], [], tuple(f"Excluded: {error}" for error in collector.unreadable.values()))


def sum_annotated_hours(recordings: Recordings) -> float:
    """Only intervals that are annotated for all classes count."""
    intervals = (interval for recording in recordings for interval in recording.annotated_intervals)
    return sum_durations(interval for interval in intervals if interval.label is None) / 3600


def _split_validation(
    recordings: Recordings, classes: set[str], fraction: float, seed: int, near_copies: bool
) -> tuple[Recordings, Recordings]:
    """Near copies change the split only if one would be in validation, since any change invalidates stored sweeps."""
    groups = group_duplicates(recordings, near_copies)
    if grouped_paths := _get_paths(member.recording for group in groups if len(group) > 1 for member in group):
        train, val = hold_out_validation(group_duplicates(recordings, near_copies=False), classes, fraction, seed)
        if grouped_paths.isdisjoint(_get_paths(val)):
            return train, val
    return hold_out_validation(groups, classes, fraction, seed)


def _find_leaked_paths(train: Recordings, val: Recordings, near_copies: bool) -> set[Path]:
    val_paths, groups = _get_paths(val), group_duplicates([*train, *val], near_copies)
    group_paths = (_get_paths(member.recording for member in group) for group in groups)
    return val_paths & {path for paths in group_paths if not paths <= val_paths for path in paths}


def _get_paths(recordings: Iterable[AnnotatedRecording]) -> set[Path]:
    return {recording.info.path for recording in recordings}


def _resolve_classes(directory: Path, train: Recordings, requested: Sequence[str] | None) -> list[str]:
    if not (counts := count_events(train)):
        raise InputError(directory, "has no labelled events to train on")
    classes = list(requested) if requested else sorted(counts)
    if counts.keys().isdisjoint(classes):
        nearest = ", ".join(map(quote_text, difflib.get_close_matches(classes[0], counts, n=5, cutoff=0)))
        message = f"has no label of the requested classes, such as {quote_text(classes[0])}; it has {nearest}"
        raise InputError(directory, message)
    return classes


def _list_class_notes(train: Recordings, val: Recordings, corpus: Corpus, classes: list[str]) -> list[str]:
    notes, spellings = [], defaultdict(list)
    for name in sorted({*count_events(corpus.recordings), *classes}):
        spellings["".join(name.casefold().replace("_", " ").split())].append(quote_text(name))
    for names in (" and ".join(names) for names in spellings.values() if len(names) > 1):
        notes.append(f"{names} differ only by case or spaces; if they are one class, merge them with LABELS.RENAME.")
    for subset, recordings in (("training", train), ("validation", val)):
        if recordings and (missing := sorted(set(classes) - set(count_events(recordings)))):
            notes.append(f"No {subset} events of {', '.join(missing[:10])}{' and more' * (len(missing) > 10)}.")
    if point_count := sum(event.onset == event.offset for recording in train for event in recording.events):
        notes.append(f"Point labels, each of which counts as one sample: {point_count:,}.")
    return notes
