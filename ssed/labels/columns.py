"""The layout of a label table: its columns, and its non-data rows, such as comments, units and totals.

In a column name, case, spaces and punctuation are ignored. Earlier names rank first.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from ssed.utils.tables import Row, Table, normalize_column_name, quote_text, unescape_formula

logger = logging.getLogger(__name__)


def parse_keys(text: str) -> list[str]:
    """Return the column keys of comma-separated names."""
    return list(map(normalize_column_name, text.split(",")))


GENERIC_ONSET = parse_keys("time, date time, timestamp")
ONSET = parse_keys(
    """onset, begin time, start time, start, begin, event onset, event start, time start, t start, onset time, t min,
    time min, min t, x min, start offset, from, start date time, begin date time, date time start, start timestamp,
    detection start"""
)
OFFSET = parse_keys(
    """offset, end time, end, stop time, stop, event offset, event end, time end, t end, offset time, t max, time max,
    max t, x max, end offset, to, finish, end date time, stop date time, date time end, end timestamp, detection end"""
)
DURATION = parse_keys("duration, delta time, length, dur")
DATE, END_DATE = parse_keys("date, start date, begin date"), parse_keys("end date, stop date")
PATH = parse_keys("begin path, file path, path, audio path, notated path, wav path, recording path")
FILE = parse_keys(
    """begin file, filename, file, audio filename, audio file, in file, sound file, sound files, wav file, wav, audio,
    recording, recording name, fname, recording file, recording filename, wav filename, wav name, audio name"""
)
FILE_ID = parse_keys("recording id, rec id, audio id, file id, wav id, soundscape id")
DIRECTORY = parse_keys("folder, directory, dir, subfolder, subdirectory")
CLASS = parse_keys(
    """manual id, corrected species, verified species, true species, class, label, event label, annotation, species,
    common name, species code, scientific name, class name, label species, species name, sound type, call type, tag,
    category, labels, annotations, primary label, latin name, ebird code, classes, event labels"""
)
CLASS_ID = parse_keys("species id, class id, label id, category id, taxon id")
CONFIDENCE = parse_keys("confidence, score, probability")
LOW_HZ = parse_keys("low freq (Hz), low freq, low Hz, low frequency, f min, min freq, min frequency, freq min")
HIGH_HZ = parse_keys("high freq (Hz), high freq, high Hz, high frequency, f max, max freq, max frequency, freq max")
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "-"}
TRUE_VALUES = {"1", "1.0", "1,0", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si", "✓"}
FALSE_VALUES = {"0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "nein", "faux", "non", "falso", "nee", "✗"}
AUDIO_NAME = re.compile(r".+\.(wav|flac|mp3|ogg|opus|aiff?|m4a|w64|wac|w4v)", re.IGNORECASE)

RECORDING_NAME = re.compile(r".+\.[a-z][a-z0-9]{2,3}", re.IGNORECASE)
_BARE_NAME = re.compile(r"[\w/\\-]+")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|#+$)")  # not a spreadsheet's error value
_UNIT = re.compile(r"[(\[]?(s|secs?|seconds|Hz|dB|-)?[)\]]?")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_NON_SOURCE_KEY = re.compile(r"^end|out|clip|segment|template")  # audio files other than the annotated one
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("", "s", "sec", "secs", "seconds", "inseconds", "hhmmss", "mmss", "iso8601", "utc"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 0.001),
}
# Sonic Visualiser's layers of instants, values and text.
_POINT_HEADERS = [["time", *middle, "label"] for middle in ([], ["value"], ["height"])]


def _add_units(keys: Sequence[str]) -> dict[str, tuple[int, float]]:
    """Map the spellings of time columns' keys to their rank and seconds per unit."""
    return {key + unit: (rank, scale) for rank, key in enumerate(keys) for unit, scale in _SECONDS_PER_UNIT.items()}


_ONSETS, _OFFSETS, _DURATIONS = map(_add_units, (ONSET + GENERIC_ONSET, OFFSET, DURATION))


class TimeColumn(NamedTuple):
    column_index: int
    seconds_per_unit: float = 1.0


class TimeColumns(NamedTuple):
    onset: TimeColumn
    offset: TimeColumn | None
    duration: TimeColumn | None


def find_time_columns(header: list[str]) -> TimeColumns | None:
    """Return the time columns, or None if `header` is not that of a label table."""
    keys = list(map(normalize_column_name, header))
    onset, offset, duration = (_find_column(keys, names) for names in (_ONSETS, _OFFSETS, _DURATIONS))
    offset_key = keys[offset.column_index] if offset else ""
    if offset and duration and offset_key == "offset" and (not onset or keys[onset.column_index] in GENERIC_ONSET):
        return TimeColumns(offset, None, duration)  # Kaleidoscope's OFFSET is the onset within the file
    if offset_key == "detectionend" and "detectionstart" in keys:  # Chirpity's 'Start (s)' has no matching end
        onset = TimeColumn(keys.index("detectionstart"))
    if onset and keys in _POINT_HEADERS:
        offset = onset
    return TimeColumns(onset, offset, duration) if onset and (offset or duration) else None


def _find_column(keys: list[str], names: dict[str, tuple[int, float]]) -> TimeColumn | None:
    matches = [(names[key], index) for index, key in enumerate(keys) if key in names]
    if not matches:
        return None
    (_, scale), index = min(matches)
    return TimeColumn(index, scale)


def collect_values(rows: Sequence[Row], column: int) -> set[str]:
    return {row.cells[column] for row in rows if column < len(row.cells)} - {""}


class RecordingColumns:
    def __init__(self, table: Table, sample: list[Row]) -> None:
        self._table, self._sample = table, sample
        self.path = self._find_filled(PATH)
        self.directory, self.root = self._find_filled(DIRECTORY), self._find_filled(["indir"])
        named_columns = [column for key in FILE + PATH if (column := self._find_filled([key])) is not None]
        other_columns = [
            column
            for column, key in enumerate(table.keys)
            if key not in CLASS and not _NON_SOURCE_KEY.search(key) and self._has_audio_names(column)
        ]
        # File names identify a recording better than a column such as 'recording' that holds an index.
        candidates = [
            *filter(self._has_audio_names, named_columns),
            *named_columns,
            *other_columns,
            self._find_filled(FILE_ID),
        ]
        self.file = candidates[0]

    def read_names(self, row: Row) -> tuple[str, str]:
        """Return the recording's name, and its full path or ""."""
        get_text = self._table.get_text
        file, path = unescape_formula(get_text(row, self.file)), unescape_formula(get_text(row, self.path))
        if self.file is not None and not file:
            raise self._table.build_error(row, "the name of the recording is missing; fill it in on every row")
        if not file or path or (self.directory is None and self.root is None) or len(PureWindowsPath(file).parts) > 1:
            return file, path
        directory, root = (get_text(row, column) for column in (self.directory, self.root))
        directory, root = ("" if cell in MISSING else cell for cell in (directory, root))
        relative_path = PureWindowsPath(directory.lstrip("\\/") if root else directory, file)
        return relative_path.as_posix(), PureWindowsPath(root, relative_path).as_posix() if root else ""

    def _find_filled(self, keys: list[str]) -> int | None:
        matches = (column for key in keys if (column := self._table.find_column(key)) is not None)
        return next((column for column in matches if collect_values(self._sample, column) - MISSING), None)

    def _has_audio_names(self, column: int) -> bool:
        values = collect_values(self._sample, column) - MISSING
        return bool(values) and all(map(AUDIO_NAME.fullmatch, values))


def is_comment(row: Row) -> bool:
    return bool(_COMMENT.match(row.cells[0])) and not any(cell[:1].isdigit() for cell in row.cells[1:])


def is_non_data_row(table: Table, row: Row, has_file_column: bool) -> bool:
    """Whether to skip the row. Log a warning if it could be mistaken for a label."""
    first_cell = row.cells[0]
    if first_cell[:1].isdigit():  # even if alone: that may be a label with the wrong separator
        return False
    if any(row.cells[1:]) or not first_cell:
        if _TOTAL.fullmatch(first_cell) and not any(cell[:1].isalpha() for cell in row.cells[1:]):
            return _warn_skipped(table, row)
        return is_comment(row) or all(map(_UNIT.fullmatch, row.cells))
    if has_file_column and (RECORDING_NAME.fullmatch(first_cell) or _BARE_NAME.fullmatch(first_cell)):
        return False  # a recording without events
    if first_cell.count('"') % 2:
        return False  # the continuation of a quoted cell
    return is_comment(row) or _warn_skipped(table, row)


def _warn_skipped(table: Table, row: Row) -> bool:
    logger.warning("%s: line %d is not a label: %s", table.path, row.line, quote_text(row.cells[0]))
    return True
