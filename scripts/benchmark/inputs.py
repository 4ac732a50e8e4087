"""The benchmark's inputs, all cut from one long recording and kept for the next run."""

import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ssed.audio import open_audio, probe
from ssed.utils.atomic_write import write_atomically

HOUR = 3600
MAX_WAV_BYTES = 2**32 - 1000


def list_class_names(count: int) -> list[str]:
    return [f"class {number}" for number in range(count)]


class Inputs:
    def __init__(self, day: Path, directory: Path) -> None:
        self.day, self.directory, self.info = day, directory, probe(day)
        directory.mkdir(parents=True, exist_ok=True)

    def get_excerpt(self, seconds: int, suffix: str = "wav", rate: int = 48_000, channels: int = 1) -> Path:
        if (seconds, suffix, rate, channels) == (round(self.info.duration), "wav", self.info.sample_rate, 1):
            return self.day
        path, native = self.directory / f"{seconds}s-{rate}-{channels}.{suffix}", self.info.sample_rate
        container = "rf64" if suffix == "wav" and 2 * seconds * rate * channels > MAX_WAV_BYTES else suffix
        if not path.exists():
            with (
                write_atomically(path) as partial,
                open_audio(self.day) as day,
                soundfile.SoundFile(partial, "w", rate, channels, format=container) as file,
            ):
                for start in range(0, seconds, 10):
                    audio = soxr.resample(day.read(start * native, 10 * native), native, rate)
                    file.write(np.tile(audio[:, None].clip(-1, 1), channels))
        return path

    def get_files(self, count: int, seconds: int) -> Path:
        directory, rate = self.directory / f"{count}x{seconds}s", self.info.sample_rate
        directory.mkdir(exist_ok=True)
        with open_audio(self.day) as day:
            for index in range(len(list(directory.glob("*.wav"))), count):
                audio = day.read(index * seconds * rate, seconds * rate)
                soundfile.write(directory / f"{index:05d}.wav", (audio * 32768).astype(np.int16), rate)
        return directory

    def get_scheduled_files(self, count: int) -> Path:
        """Links to ten-second files, named as by a recorder that wakes every half hour."""
        directory = self.directory / f"scheduled-{count}"
        if not directory.exists():
            directory.mkdir()
            for index, path in enumerate(sorted(self.get_files(5000, 10).glob("*.wav"))[:count]):
                os.link(path, directory / f"{datetime(2026, 3, 1) + index * timedelta(minutes=30):%Y%m%d_%H%M%S}.wav")
        return directory

    def get_annotated_files(self, minutes: int, classes: Sequence[str]) -> Path:
        """Links to one-minute files, with a made-up label every 6 s, for timing only. Past a day, they are copies."""
        directory = self.directory / f"annotated-{minutes}m-{len(classes)}"
        if not directory.exists():
            files, rng = sorted(self.get_files(1440, 60).glob("*.wav")), np.random.default_rng(0)
            directory.mkdir()
            for index in range(minutes):
                os.link(files[index % len(files)], directory / f"{index:05d}.wav")
                _write_labels(directory / f"{index:05d}.txt", 10, classes, rng)
        return directory

    def get_label_file(self, events: int) -> Path:
        if not (path := self.directory / f"{events}-events.txt").exists():
            _write_labels(path, events, list_class_names(200), np.random.default_rng(0))
        return path


def _write_labels(path: Path, count: int, classes: Sequence[str], rng: np.random.Generator) -> None:
    with path.open("w", encoding="utf-8") as file:
        for index in range(count):
            onset = 6 * index + rng.uniform(0, 5)
            file.write(f"{onset:.3f}\t{onset + 0.06:.3f}\t{classes[int(rng.integers(len(classes)))]}\n")
