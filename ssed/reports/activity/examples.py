"""Example spectrograms of each class: the events with the highest, median and lowest confidence."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import pandas as pd

from ssed.audio import probe
from ssed.errors import InputError, SsedError
from ssed.inference.detector import Detector
from ssed.reports.activity.inputs import ManifestRow
from ssed.reports.rendering import SpectrogramImage, embed_spectrogram
from ssed.structures.events import Event

QUANTILES = {"Most confident": 1.0, "Median": 0.5, "Least confident": 0.0}
MAX_CLASSES = 100  # the most frequent classes get examples
MAX_MARGIN_SECONDS = 3.0  # unless the event is longer than twice this
MARGIN_CYCLES = 5000  # of the highest frequency shown: 0.5 s for birds, 50 ms for bats


class Example(NamedTuple):
    title: str
    file_name: str
    event: Event
    interval: tuple[float, float]
    image: SpectrogramImage


def select_examples(
    recordings: Sequence[ManifestRow], events: pd.DataFrame, warnings: list[str]
) -> dict[str, list[Example]]:
    examples: dict[str, list[Example]] = {}
    read_band = cache(_read_band)
    classes, unreadable = events["class"].value_counts().index[:MAX_CLASSES], []
    for label, class_events in events[events["class"].isin(classes)].groupby("class", observed=True):
        order = class_events.confidence.to_numpy().argsort(kind="stable")
        titles = {order[round(quantile * (len(order) - 1))]: title for title, quantile in reversed(QUANTILES.items())}
        for index, title in reversed(titles.items()):
            row = class_events.iloc[index]
            recording, event = recordings[row.recording], Event(row.onset, row.offset, label, row.confidence)
            try:
                example = _build_example(title, recording, event, read_band(recording.detector))
                examples.setdefault(label, []).append(example)
            except InputError, OSError:
                unreadable.append(recording.file)
    if unreadable:
        warnings.append(f"Examples are left out where the recording cannot be read, as with {unreadable[0]}.")
    return examples


def _read_band(detector_path: str) -> tuple[float, float] | None:
    try:
        return Detector.load(detector_path, workers=1, device="cpu").band if detector_path else None
    except SsedError, OSError:
        return None


def _build_example(title: str, recording: ManifestRow, event: Event, band: tuple[float, float] | None) -> Example:
    high_hz = band[1] if band else probe(recording.file).sample_rate / 2
    margin = max(min(MARGIN_CYCLES / high_hz, MAX_MARGIN_SECONDS), (event.offset - event.onset) / 2)
    interval = max(event.onset - margin, 0), max(min(event.offset + margin, recording.duration), event.offset + 1e-3)
    image = embed_spectrogram(Path(recording.file), interval, band)
    return Example(title, PureWindowsPath(recording.file).name, event, interval, image)
