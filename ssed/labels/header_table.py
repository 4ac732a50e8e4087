"""Label tables with a header: those of annotation tools and detectors, ssed's CSV, and spreadsheets."""

import logging
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice, pairwise
from pathlib import Path

from ssed.errors import InputError
from ssed.labels import aplose, columns
from ssed.labels.class_columns import ClassReader, find_class_columns, is_indicator_column
from ssed.labels.columns import MISSING, RecordingColumns, TimeColumn, collect_values, find_time_columns, parse_keys
from ssed.labels.entries import Entry, LabelFile, NotLabelsError
from ssed.labels.times import ClockTimeReader, check_not_serial_dates, is_in_clock_time, read_seconds
from ssed.labels.verification import Status, VerificationColumns, is_verification_key
from ssed.structures.events import Event
from ssed.utils.tables import Row, Table, find_tables, parse_number, quote_text

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 2000  # inspected to infer what a column holds
FILE_OFFSET_ROUNDING = 0.001

_CATALOG_KEYS = set(parse_keys("lic, license, licence, url, rec, recordist, cnt, country, xc id, gen, genus, ssp, en"))
_DETECTION_KEYS = parse_keys("file, channel, onset, offset, class, confidence")
_MANIFEST_KEYS = set(parse_keys("file, status, events, sample_rate, detector"))
_WRITER_KEYS = parse_keys("file, onset, offset, class"), parse_keys("file offset (s), annotation, confidence")
_WRITER_TIME = re.compile(r"\d+\.\d{6}")


def open_header_table(path: Path, column: str | None) -> LabelFile | None:
    readers = []
    for table in find_tables(path, lambda cells: bool(find_time_columns(cells))):
        if _MANIFEST_KEYS.issubset(table.keys):
            raise NotLabelsError(path, "is the manifest of an output directory, not a table of events")
        readers.append(TableReader(table, column))
    if not readers:
        return None
    if all(reader.is_recording_metadata() for reader in readers):
        raise NotLabelsError(path, "lists recordings with their dates and durations, not events within them")
    nonempty = [reader for reader in readers if reader.sample and not reader.is_recording_metadata()]
    if len(nonempty) > 1 and not all(reader.identifies_recordings for reader in nonempty):
        raise InputError(path, "has labels on several sheets that name no recording; keep one, or add a 'file' column")
    return LabelFile(
        chain.from_iterable(reader.read_entries() for reader in nonempty),
        identifies_recordings=any(reader.identifies_recordings for reader in nonempty),
        lacks_class_column=not any(reader.has_classes() for reader in nonempty),
    )


class TableReader:
    def __init__(self, table: Table, requested_column: str | None) -> None:
        self.table, self.requested_column = table, requested_column
        self.sample = [row for row in islice(table.rows, SAMPLE_ROWS) if row.cells != table.header.cells]
        times = find_time_columns(table.header.cells)
        assert times is not None
        self.times, self.recordings = times, RecordingColumns(table, self.sample)
        self.time_format = table.find_column("Time Format")  # Audition
        self.selection = table.find_column("Selection") if table.find_column("View") is not None else None
        self.in_clock_time = is_in_clock_time(table, times, self.sample)
        self.identifies_recordings = self.in_clock_time or self.recordings.file is not None
        self.file_offset = self._find_file_offset()
        details = columns.CONFIDENCE, columns.LOW_HZ, columns.HIGH_HZ, ("channel",)
        self.details = [table.find_column(*names) for names in details]
        self.is_kaleidoscope, self.is_das = "infile" in table.keys, {"startseconds", "stopseconds"} <= set(table.keys)
        if self.is_kaleidoscope:  # its Fmin and Fmax are in kHz or in Hz, depending on the analysis mode
            self.details[1:3] = None, None
        self.is_aplose = aplose.is_aplose_table(table, self.sample)
        self.used_columns = {
            *(column.column_index for column in times if column),
            *(self.recordings.file, self.recordings.path, self.recordings.directory, self.recordings.root),
            *(self.file_offset, self.time_format, *self.details),
            *(column for column, key in enumerate(table.keys) if is_verification_key(key)),
        }
        if self.has_classes() and self.time_format is None:
            check_not_serial_dates(table, times, self.sample)

    def has_classes(self) -> bool:
        if self.table.find_column(*columns.CLASS, *columns.CLASS_ID, self.requested_column or "class") is not None:
            return True
        unused = set(range(len(self.table.keys))) - self.used_columns
        return self.selection is not None or (
            not self.in_clock_time and any(is_indicator_column(self.table, self.sample, column) for column in unused)
        )

    def is_recording_metadata(self) -> bool:
        """Whether the rows give the time of day and the duration of entire recordings, as xeno-canto's do."""
        onset, file = self.times.onset.column_index, self.recordings.file
        if self.table.keys[onset] not in columns.GENERIC_ONSET or self.times.offset:
            return False
        if all(parse_number(value)[0] is not None for value in collect_values(self.sample, onset) - MISSING):
            return False
        catalog_key_count = len(_CATALOG_KEYS.intersection(self.table.keys))
        if file is None or catalog_key_count > 2:
            return catalog_key_count > 1
        has_unique_files = len(collect_values(self.sample, file)) == len(self.sample)
        return has_unique_files and (catalog_key_count > 0 or (self.in_clock_time and not self.has_classes()))

    def read_entries(self) -> Iterator[Entry]:
        entries = self._iter_entries()
        if self.selection is not None and self.recordings.file is not None and self.file_offset is None:
            return iter(self._check_times_per_file(list(entries)))
        return entries

    def _iter_entries(self) -> Iterator[Entry]:
        table, remaining_rows = self.table, self._iter_label_rows()
        needs_all_rows = self.in_clock_time or self.is_aplose or any(map(is_verification_key, table.keys))
        sample = list(islice(remaining_rows, None if needs_all_rows else SAMPLE_ROWS))
        classes = find_class_columns(table, sample, self.requested_column, self.used_columns)
        reviewer_columns = aplose.find_reviewer_columns(table, sample) if self.is_aplose else []
        verification = VerificationColumns(table, sample, classes.name_column, reviewer_columns)
        weak_lines: set[int] = set()
        if self.is_aplose:
            group_columns = [self.recordings.file, classes.name_column]
            sample, weak_lines = aplose.select_rows(table, sample, group_columns)
            if not self.in_clock_time:
                group_columns += verification.columns
                sample = aplose.remove_duplicates(table, sample, group_columns, self._read_interval)
        clock_reader = ClockTimeReader(table, self.times, sample) if self.in_clock_time else None
        class_reader = ClassReader(table, sample, classes, self._is_writer_output())
        is_real_time = table.keys[:6] == _DETECTION_KEYS or {"onset", "class", "clocktime"} <= set(table.keys)
        selections: set[tuple[object, ...]] = set()
        uncertain_lines = []

        for row in chain(sample, remaining_rows):
            file, path = self.recordings.read_names(row)
            if file and table.get_text(row, classes.name_column) in MISSING and self._has_no_times(row):
                labels: list[str | None] = []
            else:
                labels = class_reader.read_labels(row)
            if not labels:
                yield Entry(file, None, path=path)
                continue
            onset, offset, clock, file_start = self._read_times(row, clock_reader)
            if self.selection is not None:  # Raven repeats a selection per view
                if (key := (table.get_text(row, self.selection), path or file, onset, offset, *labels)) in selections:
                    continue
                selections.add(key)
            status = verification.read_status(row) if verification.columns else Status.ACCEPTED
            if status is Status.UNCERTAIN or (row.line in weak_lines and status is Status.ACCEPTED):
                labels = [None]
            details, is_uncertain = self._read_details(row), None in labels
            if is_uncertain:
                uncertain_lines.append(row.line)
            is_rejected = status is Status.REJECTED and not is_uncertain
            for label in labels:
                event = Event(onset, offset, label or "", *details)
                yield Entry(file, event, clock, path, file_start, is_rejected, is_real_time, is_uncertain)
        if uncertain_lines:
            logger.warning(
                "%s: %d rows are unreviewed, uncertain or weak, and are read without a class; the first is line %d",
                *(table.path, len(uncertain_lines), uncertain_lines[0]),
            )

    def _iter_label_rows(self) -> Iterator[Row]:
        """Skip repeated headers, comments, and the rows with which DAS declares a class that has no events."""
        table, header = self.table, self.table.header.cells
        for row in chain(self.sample, table.rows):
            if row.cells == header or columns.is_non_data_row(table, row, self.recordings.file == 0):
                continue
            if any(row.cells[len(header) :]):
                raise table.build_error(row, "has more cells than the header; is a comma in a name or number unquoted?")
            has_no_onset = self.is_das and table.get_text(row, self.times.onset.column_index) in MISSING
            if not has_no_onset or parse_number(table.get_text(row, table.find_column("stop_seconds")))[0]:
                yield row

    def _has_no_times(self, row: Row) -> bool:
        return all(self.table.get_text(row, column.column_index) in MISSING for column in self.times[:2] if column)

    def _read_times(
        self, row: Row, clock_reader: ClockTimeReader | None
    ) -> tuple[float, float, datetime | None, float]:
        """Return the onset, the offset, `Entry.clock` and `Entry.file_start`."""
        clock, file_start = None, 0.0
        if clock_reader:
            (clock, offset), onset = clock_reader.read_start_and_duration(row), 0.0
        else:
            onset, offset = self._read_interval(row)
        if offset < onset:
            raise self.table.build_error(row, "the label ends before it starts")
        if self.file_offset is not None:
            file_onset = read_seconds(self.table, row, TimeColumn(self.file_offset))
            if clock:
                if (cell := self.table.get_text(row, self.times.onset.column_index)).count(":") == 1:
                    raise self.table.build_error(row, f"{quote_text(cell)} has no seconds; export the table again")
                clock, onset, offset = None, file_onset, file_onset + offset
            elif abs(onset - file_onset) > FILE_OFFSET_ROUNDING:  # else Begin Time is the same with more digits
                file_start, onset, offset = onset - file_onset, file_onset, file_onset + offset - onset
        return onset, offset, clock, file_start

    def _read_details(self, row: Row) -> tuple[float | None, float | None, float | None, int | None]:
        confidence, low_hz, high_hz, channel = [
            None if column is None or column >= len(row.cells) else parse_number(row.cells[column])[0]
            for column in self.details
        ]
        channel = 0 if channel is None else int(channel) + (self.is_kaleidoscope or self.is_das)  # they count from 0
        return confidence, low_hz, high_hz, channel if channel > 0 else None

    def _read_interval(self, row: Row) -> tuple[float, float]:
        table, (onset_column, offset_column, duration_column) = self.table, self.times
        time_format = table.get_text(row, self.time_format)
        onset = read_seconds(table, row, onset_column, time_format)
        if self.is_aplose and table.get_text(row, table.find_column("type")) == "POINT":
            return onset, onset
        if offset_column:
            return onset, read_seconds(table, row, offset_column, time_format)
        assert duration_column is not None
        return onset, onset + read_seconds(table, row, duration_column, time_format)

    def _find_file_offset(self) -> int | None:
        """Return the column of onsets within a file, if the time columns are on another timeline."""
        names = ["File Offset (s)", "File Offset"]
        if self.in_clock_time and self.table.keys[self.times.onset.column_index] == "detectionstart":
            names.insert(0, "Start (s)")  # Chirpity rounds its 'File offset'
        matches = (column for name in names if (column := self.table.find_column(name)) is not None)
        return next((column for column in matches if collect_values(self.sample, column)), None)

    def _is_writer_output(self) -> bool:
        """Whether ssed wrote the table, so that a class cell is exactly one name."""
        onsets = collect_values(self.sample, self.times.onset.column_index)
        has_writer_columns = any(set(keys) <= set(self.table.keys) for keys in _WRITER_KEYS)
        return has_writer_columns and all(map(_WRITER_TIME.fullmatch, onsets))

    def _check_times_per_file(self, entries: list[Entry]) -> list[Entry]:
        """Without File Offset, Raven's times across several files cannot be distinguished from per-file times."""
        onsets = sorted((entry.event.onset, entry.file) for entry in entries if entry.event)
        change_count = sum(file != next_file for (_, file), (_, next_file) in pairwise(onsets))
        if change_count and change_count == len({file for _, file in onsets}) - 1:
            message = "its times appear to be cumulative across files; add Raven's 'File Offset (s)' measurement"
            raise InputError(self.table.path, message)
        return entries
