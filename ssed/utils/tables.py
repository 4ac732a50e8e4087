"""Reading delimited text and xlsx workbooks, with any common separator and title rows, and escaping their cells."""

import csv
import math
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterator
from datetime import date, time, timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ssed.errors import InputError, get_first_line

_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?!\1)(?:([.,])\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # decimals or thousands
MAX_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 200_000_000  # a workbook is far slower to read than text
MAX_ROWS, MAX_COLUMNS = 1_048_576, 512
MAX_ROWS_ABOVE_HEADER = 50
SEPARATORS = "\t;,"  # commas last, since they are also decimal marks
# Leading apostrophes match too, so that a name with one round-trips.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and not all empty


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name[:200]).casefold()))


def parse_number(cell: str) -> tuple[float | None, str]:
    """Return the value, or None unless it is a finite number, and the decimal mark if there is one."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        grouped = _GROUPED_NUMBER.fullmatch(cell)
        return parse_number(cell.replace(grouped[1], "")) if grouped else (None, "")
    mark = "," if "," in cell else "." if "." in cell else ""
    return (value if math.isfinite(value) and "_" not in cell else None), mark


def quote_text(text: str) -> str:
    """Quote and truncate user input for a one-line message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


class Table:
    """`rows` is a lazy, single-use iterator over the rows below the header."""

    def __init__(self, path: Path, header: Row, rows: Iterator[Row]) -> None:
        self.path, self.header, self.rows = path, header, rows
        self.keys = list(map(normalize_column_name, header.cells))
        self._decimal_marks: set[str] = set()
        self._ambiguous_cell: tuple[Row, str] | None = None

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of `names` in the header, ignoring case, spaces and punctuation."""
        return next((self.keys.index(key) for key in map(normalize_column_name, names) if key in self.keys), None)

    def get_text(self, row: Row, column: int | None) -> str:
        """Return "" if `column` is None or the row is too short."""
        cell = row.cells[column] if column is not None and column < len(row.cells) else ""
        if cell.isascii():
            return cell
        if "\ufffd" in cell:
            raise self.build_error(row, f"{quote_text(cell)} is not UTF-8; save the file as UTF-8 (Excel: 'CSV UTF-8')")
        return unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ")

    def get_number(self, row: Row, column: int | None, unit: str = "") -> float:
        """Parse a finite number with a decimal point or comma, and optionally the suffix `unit`."""
        cell = self.get_text(row, column)
        value, mark = parse_number(cell.removesuffix(unit))
        if value is None:
            raise self.build_error(row, f"{quote_text(cell)} is not a number" if cell else "a number is missing")
        if mark:
            self._decimal_marks.add(mark)
            if not self._ambiguous_cell and _AMBIGUOUS_NUMBER.fullmatch(cell):
                self._ambiguous_cell = row, cell
            if self._ambiguous_cell and len(self._decimal_marks) > 1:
                row, cell = self._ambiguous_cell
                raise self.build_error(
                    row,
                    f"{cell} may have decimals or thousands, as the table uses both points and commas; "
                    "save it with one decimal mark and no thousands separators",
                )
        return value

    def build_error(self, row: Row, message: str) -> InputError:
        return InputError(self.path, f"line {row.line}: {message}")


def read_table(path: Path, *names: str) -> Table:
    """Return the table whose header is the first row with several cells, of which one is in `names`."""
    keys = set(map(normalize_column_name, names))
    tables = find_tables(path, lambda cells: len(cells) > 1 and not keys.isdisjoint(map(normalize_column_name, cells)))
    if table := next(tables, None):
        return table
    raise InputError(path, f"has no header with a column named {names[0]!r}")


def find_tables(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[Table]:
    """Yield at most one table per text file or sheet, from the first row for which `is_header` is true."""
    for rows in iter_candidate_parses(path):
        title_rows: list[Row] = []
        for row in islice(rows, MAX_ROWS_ABOVE_HEADER):
            if is_header(row.cells):
                yield Table(path, row, rows)
                if not _is_workbook(path):
                    return
                break
            title_rows.append(row)
        if title_rows and not _is_workbook(path) and all(len(row.cells) > 1 for row in title_rows):
            return  # this is the separator, and the table has no such header


def read_lines(path: Path) -> Iterator[str]:
    """Yield the non-empty cells of the first column."""
    table = Table(path, Row(0, []), next(iter_candidate_parses(path), iter(())))
    return (name for row in table.rows if (name := table.get_text(row, 0)))


def check_table_file(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(path, f"is larger than the limit of {MAX_BYTES // 10**6} MB for a table")
    if not path.is_file():  # a pipe would be empty the second time
        raise InputError(path, "is not a regular file")


def iter_candidate_parses(path: Path) -> Iterator[Iterator[Row]]:
    """Yield the rows of a workbook per sheet, or of a text file per candidate separator."""
    check_table_file(path)
    if _is_workbook(path):
        return map(iter, _read_sheets(path))
    with path.open("rb") as file:
        if b"\0" in file.read(32):
            raise InputError(path, "is neither UTF-8 text nor an .xlsx workbook")
    return (_iter_text_rows(path, separator) for separator in SEPARATORS)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _iter_text_rows(path: Path, separator: str) -> Iterator[Row]:
    # Invalid UTF-8 matters only in the cells that are used, and `Table.get_text` rejects those.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if separator == "\t":  # Audacity and Raven do not quote: a lone " must not consume the next lines
            for line, text in enumerate(file, 1):
                cells = [cell.strip() for cell in text.split("\t")]
                if any(cells := list(map(_unquote_cell, cells)) if '"' in text else cells):
                    yield Row(line, cells)
            return
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for record in reader:
                cells = [cell.strip() for cell in record]
                if reader.line_num > line and any(_contains_rows(cell, separator, len(cells)) for cell in record):
                    raise InputError(path, f"line {line}: a quotation mark is opened and not closed")
                if any(cells):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(path, f"line {line}: {error}; is a quotation mark left open?") from error


def _contains_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a multi-line cell appears to contain further rows of the table."""
    row_pattern = re.compile(rf"(^|{separator})[\d.,: ]+{separator}|^[^{separator}]*\d{{4}}\S*{separator}")
    return width > 1 and any(
        line.count(separator) >= width - 1 and row_pattern.search(line[:200]) for line in cell.split("\n")[1:]
    )


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _read_sheets(path: Path) -> list[list[Row]]:
    """Return the visible sheets. A formula is read as its cached value."""
    import openpyxl  # slow to import, as it loads NumPy

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles and extensions
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(path, f"unpacks past the limit of {MAX_UNPACKED_BYTES // 10**6} MB; save it as CSV")
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return [
                list(_iter_sheet_rows(path, sheet)) for sheet in workbook.worksheets if sheet.sheet_state == "visible"
            ]
        except InputError:
            raise
        except Exception as error:  # openpyxl propagates the exceptions of its zip and XML parsers
            reason = get_first_line(error)
            raise InputError(path, f"is damaged, has a password or is not an xlsx workbook ({reason})") from error


def _iter_sheet_rows(path: Path, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs declare an incorrect size
    for line, values in enumerate(sheet.iter_rows(max_col=MAX_COLUMNS, values_only=True), 1):
        if line > MAX_ROWS:
            raise InputError(path, f"has a sheet past the limit of {MAX_ROWS:,} rows")
        if values.count(None) < len(values):
            width = max(index for index, value in enumerate(values, 1) if value is not None)
            if any(cells := list(map(_format_cell, values[:width]))):
                yield Row(line, cells)


def _format_cell(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value).total_seconds(), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return "" if value is None else str(value).strip()


def escape_formula(cell: str) -> str:
    """Escape text that a spreadsheet would evaluate, such as `=1+1`."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def normalize_cell(cell: str) -> str:
    """Return text as a `Table` reads it, to compare it with a cell of one."""
    cell = cell.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", cell).strip()


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
