"""Label tables without a header: Audacity, BirdNET's Audacity output, DCASE, Sonic Visualiser."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from ssed.labels.columns import RECORDING_NAME, TimeColumn, is_comment, is_non_data_row
from ssed.labels.entries import Entry, LabelFile
from ssed.labels.header_table import SAMPLE_ROWS, TableReader
from ssed.labels.sonic_visualiser import infer_header
from ssed.labels.times import read_seconds
from ssed.structures.events import Event
from ssed.utils.tables import MAX_ROWS_ABOVE_HEADER, Row, Table, iter_candidate_parses, parse_number, quote_text

FREQUENCY_LINE = "\\"
_SCORED_TITLE = re.compile(r"(.+, .+)(?:, | \()([01]\.\d{4})\)?")  # older BirdNET: both names, then the confidence
_TIME = re.compile(r"[+-]?[.,]?\d[\d.,:]*(e[+-]?\d+)?", re.I)


def open_headerless_table(path: Path, column: str | None) -> LabelFile | None:
    for rows in chain(iter_candidate_parses(path), [_split_at_spaces(path)]):
        sample = list(islice(rows, SAMPLE_ROWS))
        rows = chain(sample, rows)
        if layer := _open_layer(path, sample, rows):
            return layer
        pending: list[Row] = []  # point labels or invalid rows, before the first row that identifies the format
        for row in islice(rows, MAX_ROWS_ABOVE_HEADER):
            has_file = bool(RECORDING_NAME.fullmatch(row.cells[0]))
            time_count = sum(bool(_TIME.fullmatch(cell)) for cell in row.cells[has_file : has_file + 2])
            if time_count == 2:
                table = Table(path, row, chain(pending, [row], rows))
                return LabelFile(_iter_entries(table, int(has_file)), identifies_recordings=has_file)
            if pending or has_file or (time_count and len(row.cells) > 1):
                pending.append(row)
            elif any(row.cells[1:]) and not is_comment(row):
                break  # possibly an unrecognized header, whose columns need not be start and end
    return None


def _open_layer(path: Path, sample: list[Row], rows: Iterator[Row]) -> LabelFile | None:
    """Read a Sonic Visualiser export, or time-frequency boxes in its layout, perhaps after a column of file names."""
    sample = [row for row in sample if (any(row.cells[1:]) or row.cells[0][:1].isdigit()) and not is_comment(row)]
    has_files = all(RECORDING_NAME.fullmatch(row.cells[0]) and len(row.cells) > 1 for row in sample)
    if not (header := infer_header(path, [Row(row.line, row.cells[has_files:]) for row in sample])):
        return None
    table = Table(path, Row(0, ["file"] * has_files + header), rows)
    return LabelFile(TableReader(table, None).read_entries(), identifies_recordings=has_files)


def _iter_entries(table: Table, onset_column: int) -> Iterator[Entry]:
    pending: Entry | None = None  # a frequency line may follow
    for row in table.rows:
        if is_non_data_row(table, row, bool(onset_column)):
            continue
        if row.cells[0] == FREQUENCY_LINE:
            if pending and pending.event:
                low_hz, high_hz = (hz if (hz := table.get_number(row, column)) >= 0 else None for column in (1, 2))
                yield pending._replace(event=pending.event._replace(low_hz=low_hz, high_hz=high_hz))
            pending = None
            continue
        if pending:
            yield pending
        file = table.get_text(row, 0) if onset_column else ""
        pending = Entry(file, _read_event(table, row, onset_column) if any(row.cells[onset_column:]) else None)
    if pending:
        yield pending


def _read_event(table: Table, row: Row, onset_column: int) -> Event:
    onset, second_cell = read_seconds(table, row, TimeColumn(onset_column)), table.get_text(row, onset_column + 1)
    label, extra = table.get_text(row, onset_column + 2), row.cells[onset_column + 3 :]
    if not label and not _TIME.fullmatch(second_cell) and parse_number(second_cell)[0] is None:
        return Event(onset, onset, second_cell)  # Audacity's short form of a point label
    offset = read_seconds(table, row, TimeColumn(onset_column + 1))
    if offset < onset:
        raise table.build_error(row, "the label ends before it starts; a column of durations needs a header")
    if not any(extra):
        if label[-2:-1].isdigit() and (scored := _SCORED_TITLE.fullmatch(label)):
            return Event(onset, offset, scored[1], float(scored[2]))
        return Event(onset, offset, label)
    confidence = parse_number(extra[0])[0]
    if confidence is not None and not 0 <= confidence <= 1:
        confidence = None
    if (confidence is None or any(extra[1:])) and parse_number(label)[0] is not None:
        raise table.build_error(
            row, f"the class may be {quote_text(label)} or a later cell; add a header: onset, offset, class"
        )
    return Event(onset, offset, label, confidence)


def _split_at_spaces(path: Path) -> Iterator[Row]:
    for row in next(iter_candidate_parses(path), iter(())):
        yield Row(row.line, " ".join(row.cells).split(maxsplit=2))
