"""detections.csv: writing and parsing its rows, and merging a user's edits into the rows of a later run."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from ssed.errors import InputError
from ssed.structures.events import Event
from ssed.utils.tables import (
    Table,
    escape_formula,
    normalize_cell,
    normalize_column_name,
    parse_number,
    quote_text,
    read_table,
    unescape_formula,
)

COLUMNS = "file", "channel", "onset", "offset", "class", "confidence", "clock_time"
HEADER = ",".join(COLUMNS).encode() + b"\n"
SPREADSHEET_MAX_ROWS = 1_048_575  # below the header


class DetectionWriter:
    """Writes one recording's rows. Clock times keep the UTC offset of `start`, as a recorder's clock does."""

    def __init__(self, file: TextIO, recording_path: str, start: str) -> None:
        self._file, self._file_cell = file, format_text_cell(recording_path)
        naive_start = datetime.fromisoformat(start).replace(tzinfo=None) if start else None
        self._start = naive_start and np.datetime64(naive_start, "us")
        self._utc_offset = start.removeprefix(naive_start.isoformat()) if naive_start else ""

    def write(self, events: Sequence[Event], extra_cells: Sequence[str] = ()) -> None:
        suffix = self._utc_offset + "".join(f",{_quote_cell(cell)}" for cell in extra_cells)
        rows = [
            f"{self._file_cell},{event.channel or ''},{event.onset:.6f},{event.offset:.6f},"
            f"{format_text_cell(event.label)},{event.confidence:.4f},{time}{suffix}\n"
            for event, time in zip(events, self._format_clock_times(events), strict=True)
        ]
        self._file.write("".join(rows))

    def _format_clock_times(self, events: Sequence[Event]) -> list[str]:
        if self._start is None:
            return [""] * len(events)
        onsets = np.array([round(event.onset * 1e6) for event in events], "timedelta64[us]")
        # With a T between date and time, R's as.POSIXct silently reads midnight.
        return [time.replace("T", " ") for time in np.datetime_as_string(self._start + onsets, "ms").tolist()]


def format_file_cell(path: str) -> str:
    """Return a path as it reads back from the table: bytes that are not Unicode are escaped."""
    return path.encode(errors="backslashreplace").decode()


@lru_cache(maxsize=4096)
def format_text_cell(text: str) -> str:
    return _quote_cell(escape_formula(text))


def _quote_cell(text: str) -> str:
    csv.writer(row := io.StringIO()).writerow([text, ""])
    return row.getvalue().removesuffix(",\r\n")


class TableRow(NamedTuple):
    event: Event
    extra_cells: tuple[tuple[str, str], ...] = ()  # (column, text), for the columns that the user added

    def get_key(self) -> tuple[object, ...]:
        """Numbers are rounded, since spreadsheets drop digits."""
        numbers = (round(value, 3) for value in (self.event.onset, self.event.offset, self.event.confidence or 0))
        return *numbers, normalize_cell(self.event.label), self.event.channel, self.extra_cells

    def to_dict(self) -> dict[str, Any]:
        event, cells = self
        interval = {"onset": event.onset, "offset": event.offset, "channel": event.channel}
        return interval | {"class": event.label, "confidence": event.confidence, "extra_cells": cells}

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> TableRow:
        event = Event(*itemgetter("onset", "offset", "class", "confidence")(stored))._replace(channel=stored["channel"])
        return TableRow(event, tuple(map(tuple, stored["extra_cells"])))


@dataclass
class Edits:
    """Rows by recording id. A modified row is a deleted row and an added one."""

    deleted: dict[int, list[TableRow]] = field(default_factory=dict)
    added: dict[int, list[TableRow]] = field(default_factory=dict)
    extra_columns: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        deleted, added = (
            {entry_id: list(map(TableRow.to_dict, rows)) for entry_id, rows in rows_by_id.items()}
            for rows_by_id in (self.deleted, self.added)
        )
        return {"deleted": deleted, "added": added, "extra_columns": self.extra_columns}

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> Edits:
        deleted, added = (
            {int(entry_id): list(map(TableRow.from_dict, rows)) for entry_id, rows in stored[key].items()}
            for key in ("deleted", "added")
        )
        return Edits(deleted, added, stored["extra_columns"])

    def add_differences(self, path: Path, baseline: Iterable[bytes], ids: Mapping[str, int]) -> None:
        """Compare the table at `path` with `baseline`, which ssed wrote. `ids` is keyed by the column `file`."""
        self.extra_columns, rows = read_saved_rows(path)
        saved = [((normalize_cell(file), row.get_key()), row) for file, row in rows]
        unmatched = Counter(key for key, _ in saved)
        missing = []
        for file, row in parse_rows(b"".join(baseline)):
            if unmatched[key := (normalize_cell(file), row.get_key())]:
                unmatched[key] -= 1
            else:
                missing.append((file, row))
        if missing and len(saved) == SPREADSHEET_MAX_ROWS:
            raise InputError(path, f"was truncated by a spreadsheet at {SPREADSHEET_MAX_ROWS:,} rows")
        ids = {normalize_cell(file): entry_id for file, entry_id in ids.items()} | dict(ids)
        added = {entry_id: {row.get_key(): row for row in rows} for entry_id, rows in self.added.items()}
        for file, row in missing:
            if file in ids and not added.get(ids[file], {}).pop(row.get_key(), None):
                self.deleted.setdefault(ids[file], []).append(TableRow(row.event))
        for key, row in saved:
            if unmatched[key]:
                if key[0] not in ids:
                    raise InputError(path, f"has events in {quote_text(key[0])}, which manifest.csv does not list")
                added.setdefault(ids[key[0]], {})[key[1]] = row
        self.added = {entry_id: list(rows.values()) for entry_id, rows in added.items() if rows}

    def affects_any(self, entry_ids: Iterable[int]) -> bool:
        return bool(self.extra_columns) or any(key in self.deleted or key in self.added for key in entry_ids)

    def apply_to(self, rows: Iterable[TableRow], entry_ids: list[int]) -> list[TableRow]:
        """Return one recording's rows with the edits that were made to it or to its duplicates.

        A deletion matches by class and interval, so it still applies after a change of threshold or detector.
        """
        intervals = defaultdict(list)
        for event in (row.event for entry_id in entry_ids for row in self.deleted.get(entry_id, ())):
            intervals[event.label].append((event.onset, event.offset, event.channel or 0))
        deleted = {label: np.array(values).T for label, values in intervals.items()}

        def is_deleted(event: Event) -> bool:
            onsets, offsets, channels = deleted[event.label]
            overlaps = np.minimum(offsets, event.offset) - np.maximum(onsets, event.onset)
            is_match = 2 * overlaps > np.minimum(offsets - onsets, event.offset - event.onset)
            return bool((is_match & ((channels == 0) | (channels == (event.channel or channels)))).any())

        added = dict.fromkeys(row for entry_id in entry_ids for row in self.added.get(entry_id, ()))
        kept = [row for row in rows if row.event.label not in deleted or not is_deleted(row.event)]
        return sorted([*kept, *added], key=lambda row: (row.event.channel or 0, row.event.onset))


def parse_rows(content: bytes) -> Iterator[tuple[str, TableRow]]:
    """Parse a table that ssed wrote, with its header, into the `file` and the other cells of each row."""
    reader = csv.reader(io.StringIO(content.decode(), newline=""))
    extra_columns = next(reader)[len(COLUMNS) :]
    for file, channel, onset, offset, label, confidence, _, *cells in reader:
        extra_cells = tuple(pair for pair in zip(extra_columns, cells, strict=True) if pair[1])
        values = float(onset), float(offset), unescape_formula(label), float(confidence)
        yield unescape_formula(file), TableRow(Event(*values, channel=int(channel) if channel else None), extra_cells)


def find_required_columns(table: Table, *names: str) -> list[int]:
    if None in (indices := list(map(table.find_column, names))):
        raise InputError(table.path, f"has no column named {names[indices.index(None)]!r}")
    return [index for index in indices if index is not None]


def read_saved_rows(path: Path) -> tuple[list[str], list[tuple[str, TableRow]]]:
    """Read a table that any program saved. Return the names of the columns that the user added, and the rows."""
    table = read_table(path, "file")
    file, *number_columns, label = find_required_columns(table, "file", "onset", "offset", "confidence", "class")
    channel_column, header = table.find_column("channel"), table.header.cells
    ignored = set(map(table.find_column, COLUMNS))
    if not normalize_column_name(header[0]):  # R and pandas add an unnamed index column
        ignored.add(0)
    extra_columns = {index: name for index, name in enumerate(header) if name and index not in ignored}
    rows = []
    for row in table.rows:
        onset, offset, confidence = (table.get_number(row, column) for column in number_columns)
        if not 0 <= onset <= offset:
            raise table.build_error(row, f"has an event from {onset:g} to {offset:g} s")
        extra_cells = tuple(
            (extra_columns.setdefault(index, f"column {index + 1}"), table.get_text(row, index))
            for index, cell in enumerate(row.cells)
            if cell and index not in ignored
        )
        channel = int(parse_number(table.get_text(row, channel_column))[0] or 0) or None
        event = Event(onset, offset, unescape_formula(table.get_text(row, label)), confidence, channel=channel)
        rows.append((unescape_formula(table.get_text(row, file)), TableRow(event, extra_cells)))
    return list(extra_columns.values()), rows
