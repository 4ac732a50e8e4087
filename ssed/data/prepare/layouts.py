"""The three output layouts. Each writes a split below a directory, and returns the source of every file's audio."""

import csv
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from tqdm import tqdm

from ssed.data.annotated import AnnotatedRecording, get_subset_name
from ssed.data.prepare import excerpts
from ssed.data.prepare.excerpts import Excerpt, SampleRange
from ssed.data.splits import Split
from ssed.labels.writers import AudacityWriter
from ssed.structures.events import Event, to_samples
from ssed.structures.intervals import Interval, merge_intervals, sum_durations
from ssed.utils.tables import escape_formula

FADE_SECONDS = 0.01
MAX_WAV_FRAMES = 10**9  # of float32; a longer recording needs RF64
_RESERVED_NAME = re.compile(r"con|prn|aux|nul|com\d|lpt\d|", re.IGNORECASE)  # on Windows, and the empty name

type Sources = dict[str, list[dict[str, Any]]]
type LabelWriter = Callable[[Path, list[Event]], None]
type Selection = Iterator[tuple[Path, Iterable[SampleRange]]]  # output stems, with their ranges


def write_clips(split: Split, directory: Path, seconds: float, hop: float) -> Sources:
    """Write SUBSET/NAME-0001.wav and NAME-0001.csv, keeping the recording's subdirectory."""

    def select_clips(recording: AnnotatedRecording) -> Selection:
        parts = recording.info.path.with_suffix("").relative_to(split.directory).parts
        has_subset = bool(get_subset_name(recording.info.path, split.directory))
        yield Path(*parts[has_subset:]), excerpts.iter_clip_ranges(recording, seconds, hop)

    return _write_numbered_files(split, directory, select_clips, _write_csv_labels)


def write_events(split: Split, directory: Path, padding: float) -> Sources:
    """Write SUBSET/CLASS/NAME-0001.wav, with a label file that distinguishes the event from its padding."""
    names = _build_file_names(split.classes)

    def select_events(recording: AnnotatedRecording) -> Selection:
        for label, name in names.items():
            intervals = excerpts.iter_padded_events(recording, label, padding)
            yield Path(name, recording.info.path.stem), excerpts.to_sample_ranges(recording, intervals)

    return _write_numbered_files(split, directory, select_events, _write_audacity_labels)


def write_joined(split: Split, directory: Path, padding: float) -> Sources:
    """Write SUBSET/CLASS.wav and its labels. Overlapping padded events are merged, so that no audio is repeated."""
    sources = {}
    for label, name in tqdm(_build_file_names(split.classes).items(), unit="class", leave=False, disable=None):
        for subset, recordings in split.subsets.items():
            intervals = [merge_intervals(excerpts.iter_padded_events(item, label, padding)) for item in recordings]
            if parts := [pair for pair in zip(recordings, intervals, strict=True) if pair[1]]:
                (path := directory / subset / f"{name}.wav").parent.mkdir(exist_ok=True)
                sources[f"{subset}/{name}.wav"] = _join_excerpts(split, parts, path, padding)
    return sources


def _write_numbered_files(
    split: Split, directory: Path, select_excerpts: Callable[[AnnotatedRecording], Selection], write_labels: LabelWriter
) -> Sources:
    """Recordings with the same stem share a counter, so their files never collide."""
    sources, counts = {}, Counter[str]()
    pairs = [(subset, recording) for subset, recordings in split.subsets.items() for recording in recordings]
    for subset, recording in tqdm(pairs, unit="recording", leave=False, disable=None):
        for stem, ranges in select_excerpts(recording):
            key = unicodedata.normalize("NFKC", stem.as_posix()).casefold()
            for excerpt in excerpts.read_excerpts(recording, ranges):
                counts[key] += 1
                path = directory / (name := f"{subset}/{stem.as_posix()}-{counts[key]:04}.wav")
                path.parent.mkdir(parents=True, exist_ok=True)
                _write_lossless_wav(path, excerpt.samples, recording.info.sample_rate)
                write_labels(path, excerpt.events)
                sources[name] = [_describe_source(split, recording, excerpt, 0.0)]
    return sources


def _join_excerpts(
    split: Split, parts: list[tuple[AnnotatedRecording, list[Interval]]], path: Path, padding: float
) -> list[dict[str, Any]]:
    rate = max(recording.info.sample_rate for recording, _ in parts)
    container = "WAV" if rate * sum(sum_durations(intervals) for _, intervals in parts) < MAX_WAV_FRAMES else "RF64"
    fade = to_samples(min(FADE_SECONDS, padding), rate)
    events, sources, tail = [], [], np.zeros(0, np.float32)  # `tail` is cross-faded with the next excerpt
    with path.open("wb") as file, soundfile.SoundFile(file, "w", rate, 1, "FLOAT", format=container) as output:
        for recording, intervals in parts:
            native_rate = recording.info.sample_rate
            for excerpt in excerpts.read_excerpts(recording, excerpts.to_sample_ranges(recording, intervals)):
                samples = excerpt.samples if native_rate == rate else soxr.resample(excerpt.samples, native_rate, rate)
                overlap = min(len(tail), len(samples) // 2)
                output.write(tail[: len(tail) - overlap])
                angles = np.linspace(0, np.pi / 2, overlap)  # an equal-power fade preserves the background level
                samples[:overlap] = samples[:overlap] * np.sin(angles) + tail[len(tail) - overlap :] * np.cos(angles)
                events += excerpts.shift_events(excerpt.events, output.frames / rate)
                sources.append(_describe_source(split, recording, excerpt, output.frames / rate))
                body, tail = np.split(samples, [len(samples) - min(fade, len(samples) // 2)])
                output.write(body)
        output.write(tail)
    _write_audacity_labels(path, events)
    return sources


def _describe_source(split: Split, recording: AnnotatedRecording, excerpt: Excerpt, start: float) -> dict[str, Any]:
    file = recording.info.path.relative_to(split.directory).as_posix()
    return {"at": round(start, 6), "file": file, "onset": round(excerpt.onset, 6), "offset": round(excerpt.offset, 6)}


def _build_file_names(classes: Iterable[str]) -> dict[str, str]:
    """Return names that are valid on every file system, and unique on case-insensitive ones."""
    names, counts = {}, Counter[str]()
    for label in classes:
        encodable = os.fsdecode(unicodedata.normalize("NFKC", label).encode(sys.getfilesystemencoding(), "replace"))
        name = re.sub(r"[^\w -]", "_", encodable)[:60].strip()
        name += "_" * bool(_RESERVED_NAME.fullmatch(name))
        counts[name.casefold()] += 1
        names[label] = name if counts[name.casefold()] == 1 else f"{name}~{counts[name.casefold()]}"
    return names


def _write_lossless_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    integers = (samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
    data, subtype = (integers, "PCM_16") if np.array_equal(integers / 2**15, samples) else (samples, "FLOAT")
    with path.open("wb") as file:
        soundfile.write(file, data, rate, subtype, format="WAV")


def _write_csv_labels(audio_path: Path, events: list[Event]) -> None:
    with audio_path.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["", "onset", "offset", "class"])
        for index, event in enumerate(events):
            writer.writerow((index, f"{event.onset:.6f}", f"{event.offset:.6f}", escape_formula(event.label)))


def _write_audacity_labels(audio_path: Path, events: list[Event]) -> None:
    with audio_path.with_suffix(".txt").open("w", encoding="utf-8") as file:
        AudacityWriter(file).write(events)
