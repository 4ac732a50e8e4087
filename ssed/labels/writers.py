"""Writing label files incrementally. To add a format, add a `Writer` subclass to `FORMATS`."""

import csv
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, TextIO

from ssed.structures.events import Event
from ssed.structures.playback import PlaybackMap
from ssed.utils.tables import escape_formula

Band = tuple[float, float]
DEFAULT_BAND: Band = (0.0, 24_000.0)  # Raven needs numbers

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")


class Writer(ABC):
    """Writes the header on creation. `band` is the default frequency range, for formats that require one.

    With `playback`, events and `band` are in real time, and are written as Audacity and Raven show the recording.
    """

    suffix: ClassVar[str]

    def __init__(
        self,
        text_file: TextIO,
        recording: Path | None = None,
        band: Band | None = None,
        playback: PlaybackMap | None = None,
    ) -> None:
        self.file, self.recording, self.playback = text_file, recording, playback
        self.band = [hz / (playback.time_expansion if playback else 1) for hz in band or DEFAULT_BAND]
        self.write_header()

    def write_header(self) -> None:  # noqa: B027
        """Write the header, if the format has one."""

    def write(self, events: Iterable[Event]) -> None:
        self.write_rows(map(self.playback.to_playback, events) if self.playback else events)

    @abstractmethod
    def write_rows(self, events: Iterable[Event]) -> None: ...


class AudacityWriter(Writer):
    suffix = ".txt"

    def write_rows(self, events: Iterable[Event]) -> None:
        for event in events:
            self.file.write(f"{event.onset:.6f}\t{event.offset:.6f}\t{_format_tsv_cell(event.label)}\n")
            if event.low_hz is not None or event.high_hz is not None:
                low, high = (-1 if hz is None else hz for hz in (event.low_hz, event.high_hz))
                self.file.write(f"\\\t{low:.6f}\t{high:.6f}\n")


class RavenWriter(Writer):
    """Both a selection table (Begin Time) and a sound selection table (Begin Path and File Offset)."""

    suffix = ".Table.1.selections.txt"

    def write_header(self) -> None:
        self.selection_count = 0
        self.file.write(
            "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
            "Begin File\tBegin Path\tFile Offset (s)\tAnnotation\tConfidence\n"
        )

    def write_rows(self, events: Iterable[Event]) -> None:
        names = (self.recording.name, str(self.recording)) if self.recording else ("", "")
        file_cells = "\t".join(_format_tsv_cell(escape_formula(name)) for name in names)
        for event in events:
            self.selection_count += 1
            low = self.band[0] if event.low_hz is None else event.low_hz
            high = max(self.band[1], low) if event.high_hz is None else event.high_hz
            if self.playback:  # Raven rejects a table with a bound above the Nyquist frequency
                high = min(high, math.floor(self.playback.nyquist_hz * 10) / 10)
                low = low if low <= high else 0.0
            self.file.write(
                f"{self.selection_count}\tSpectrogram 1\t{event.channel or 1}\t{event.onset:.6f}\t{event.offset:.6f}\t"
                f"{low:.1f}\t{high:.1f}\t{file_cells}\t{event.onset:.6f}\t"
                f"{_format_tsv_cell(escape_formula(_to_single_line(event.label)))}\t{_format_confidence(event)}\n"
            )


class CsvWriter(Writer):
    suffix = ".csv"
    columns: ClassVar[tuple[str, ...]] = ("file", "onset", "offset", "class", "confidence")

    def write_header(self) -> None:
        self.csv_writer = csv.writer(self.file, lineterminator="\n")
        self.csv_writer.writerow(self.columns)

    def write_rows(self, events: Iterable[Event]) -> None:
        file = escape_formula(_to_single_line(self.recording.as_posix())) if self.recording else ""
        for event in events:
            label = escape_formula(_to_single_line(event.label))
            row = file, f"{event.onset:.6f}", f"{event.offset:.6f}", label, _format_confidence(event)
            self.csv_writer.writerow(row[: len(self.columns)])


FORMATS: dict[str, type[Writer]] = {"audacity": AudacityWriter, "raven": RavenWriter, "csv": CsvWriter}


@lru_cache(maxsize=4096)
def _to_single_line(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text).strip()


def _format_tsv_cell(text: str) -> str:
    """Quote a cell that is already enclosed in quotation marks, which TSV readers would strip."""
    text = _to_single_line(text)
    return '"' + text.replace('"', '""') + '"' if len(text) > 1 and text[0] == text[-1] == '"' else text


def _format_confidence(event: Event) -> str:
    return "" if event.confidence is None else f"{event.confidence:.4f}"
