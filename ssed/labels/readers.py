"""Detecting the format of a label file. To add a format, add its function to `READERS`."""

from collections.abc import Callable
from pathlib import Path

from ssed.labels.entries import Entry, LabelFile, NotLabelsError
from ssed.labels.header_table import open_header_table
from ssed.labels.headerless_table import open_headerless_table
from ssed.labels.sonic_visualiser import open_svl
from ssed.labels.textgrid import open_textgrid
from ssed.utils.tables import check_table_file, iter_candidate_parses

LABEL_SUFFIXES = frozenset({".txt", ".csv", ".tsv", ".xlsx", ".textgrid", ".svl"})

type LabelReader = Callable[[Path, str | None], LabelFile | None]  # (path, class column); None for other formats
READERS: tuple[LabelReader, ...] = (open_textgrid, open_svl, open_header_table, open_headerless_table)


def read_labels(path: str | Path, column: str | None = None) -> list[Entry]:
    """Return the entries in file order. `column` is the name of the class column."""
    return list(open_labels(Path(path), column).entries)


def open_labels(path: Path, column: str | None = None) -> LabelFile:
    check_table_file(path)
    for reader in READERS:
        if label_file := reader(path, column):
            return label_file
    if not any(row for rows in iter_candidate_parses(path) for row in rows):
        return LabelFile((), identifies_recordings=False)
    raise NotLabelsError(
        path, "has neither a header with columns such as 'onset' and 'offset', nor lines of start, end and class"
    )
