"""The annotated recording, which every stage of the data pipeline uses, and the options for reading labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ssed.audio import AudioInfo, Clock
from ssed.structures.events import AnnotatedInterval, Event
from ssed.structures.intervals import Interval, clip_events, intersect_intervals, merge_intervals

SUBSETS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class AnnotatedRecording(NamedTuple):
    """`events` lie within `annotated_intervals`. Both are sorted by time."""

    info: AudioInfo
    events: tuple[Event, ...]
    annotated_intervals: tuple[AnnotatedInterval, ...]

    def restrict_to(self, merged: Sequence[Interval]) -> AnnotatedRecording:
        intervals = [
            AnnotatedInterval(*intersection, label)
            for onset, offset, label in self.annotated_intervals
            for intersection in intersect_intervals(onset, offset, merged)
        ]
        return self.replace_labels(clip_events(self.events, merged), intervals)

    def replace_labels(self, events: Iterable[Event], intervals: Iterable[AnnotatedInterval]) -> AnnotatedRecording:
        events, intervals = sorted(events, key=lambda event: event[:3]), sorted(intervals, key=lambda item: item[:2])
        return AnnotatedRecording(self.info, tuple(events), tuple(intervals))

    def widen_events(self, seconds: float) -> AnnotatedRecording:
        """Extend each event by `seconds` at both ends, and merge the events of a class that then touch."""
        events = [
            Event(onset, offset, label)
            for label in {event.label for event in self.events}
            for onset, offset in merge_intervals(
                (event.onset - seconds, event.offset + seconds) for event in self.events if event.label == label
            )
        ]
        return self._replace(events=tuple(events)).restrict_to(merge_intervals(self.annotated_intervals))


@dataclass(frozen=True)
class LabelOptions:
    """The `LABELS` keys of the config."""

    column: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    default_class: str | None = None
    coverage: str = "check"  # or "whole" or "labelled"
    clock: Clock = field(default_factory=Clock)
    trust_detections: bool = False
    unlabelled: str = "skip"  # or "background"
    reviews: Path | None = None  # added to the training subset by `load_split`; `load_corpus` ignores it
    class_directories: bool = False
    timeline: str = "check"  # or "playback" or "real"


def get_subset_name(path: Path, directory: Path) -> str | None:
    """Return "train", "val" or "test" if `path` is below that subdirectory of `directory`."""
    parts = path.parts[len(directory.parts) :]
    return SUBSETS.get(parts[0].lower()) if len(parts) > 1 else None


def sample_excerpts(
    recordings: Sequence[AnnotatedRecording], max_excerpt_seconds: float, max_seconds: float, rng: np.random.Generator
) -> list[tuple[int, Interval]]:
    """Split the annotated audio into excerpts, and sample up to `max_seconds` of them.

    Return the recording index and the interval of each, in order.
    """
    excerpts = [
        (index, excerpt)
        for index, recording in enumerate(recordings)
        for onset, offset in merge_intervals(recording.annotated_intervals)
        for excerpt in pairwise(np.linspace(onset, offset, int((offset - onset) // max_excerpt_seconds) + 2).tolist())
    ]
    order = rng.permutation(len(excerpts))
    durations = np.array([offset - onset for _, (onset, offset) in excerpts])[order]
    return [excerpts[index] for index in sorted(order[np.cumsum(durations) <= max_seconds])]


def count_events(recordings: Iterable[AnnotatedRecording]) -> Counter[str]:
    return Counter(event.label for recording in recordings for event in recording.events)
