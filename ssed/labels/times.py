"""The times of a label table: offsets (seconds, milliseconds, `h:mm:ss`, samples, timecode) or clock times."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ssed.labels.columns import DATE, END_DATE, TimeColumn, TimeColumns
from ssed.utils.tables import Row, Table, parse_number, quote_text

MAX_OVERNIGHT_DURATION = timedelta(hours=12)  # a longer label more probably has a mistyped end
SERIAL_DATE_RANGE = 36_526, 54_789  # the years 2000 to 2049, in a spreadsheet's days
EXAMPLE = "2024-05-31 04:30:00"
MAX_SECONDS = 10**8  # three years; Unix times are larger

_ELAPSED = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_TIMECODE = re.compile(r"(\d\d?):(\d\d):(\d\d):(\d\d)")
_SAMPLE_RATE, _FRAME_RATE = re.compile(r"([1-9]\d{2,6}) ?Hz"), re.compile(r"([1-9]\d) ?fps")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_DATE = re.compile(rf"(\d{{1,4}}|{_MONTH})[-/., ]+(\d\d?|{_MONTH})[-/., ]+(\d{{4}}|\d\d?)(?![\d:])", re.I)
_TIME = re.compile(
    r"(\d{1,2}):(\d\d)(:\d\d(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?$", re.I
)
_PLACEHOLDER_DATE = re.compile(r"^(1899-12-3[01]|1900-01-0[01])[T ]")  # Excel, R and pandas add it to a bare time
_NEXT_DAY_HOURS = range(24, 36)  # as in 24:00 and 25:30


def read_seconds(table: Table, row: Row, column: TimeColumn, time_format: str = "") -> float:
    """`time_format` is the row's 'Time Format' in an Audition marker table."""
    cell = table.get_text(row, column.column_index)
    if time_format and time_format.lower() != "decimal":
        if sample_rate := _SAMPLE_RATE.fullmatch(time_format):
            return table.get_number(row, column.column_index) / int(sample_rate[1])
        if (frame_rate := _FRAME_RATE.fullmatch(time_format)) and (timecode := _TIMECODE.fullmatch(cell)):
            hours, minutes, seconds, frames = map(int, timecode.groups())
            return hours * 3600 + minutes * 60 + seconds + frames / int(frame_rate[1])
        message = f"cannot convert {quote_text(cell)} in Time Format {quote_text(time_format)}"
        raise table.build_error(row, f"{message}; export the markers as decimal")
    if ":" in cell and (elapsed := _ELAPSED.fullmatch(cell)):
        return int(elapsed[1] or 0) * 3600 + int(elapsed[2]) * 60 + float(elapsed[3].replace(",", "."))
    unit = "s" if column.seconds_per_unit == 1 else "ms"
    if abs(value := table.get_number(row, column.column_index, unit) * column.seconds_per_unit) > MAX_SECONDS:
        raise table.build_error(row, f"{quote_text(cell)} is too large for seconds; write clock times as {EXAMPLE}")
    return value


def is_in_clock_time(table: Table, times: TimeColumns, sample: list[Row]) -> bool:
    starts = [table.get_text(row, times.onset.column_index) for row in sample[:20]]
    has_dates = any(_DATE.match(cell) or re.match(r"\d{8}T\d", cell) for cell in starts)
    return has_dates or (table.find_column(*DATE) is not None and any(map(_is_time_of_day, starts)))


def check_not_serial_dates(table: Table, times: TimeColumns, sample: list[Row]) -> None:
    """An unformatted spreadsheet date is a number of days, which would be read as an onset of about 12 hours."""
    onset_column, offset_column = times.onset.column_index, (times.offset or times.onset).column_index
    if re.search(r"onset|(s|sec)$", table.keys[onset_column]):
        return
    first_row = None
    for row in sample:
        start, end = (parse_number(table.get_text(row, column))[0] for column in (onset_column, offset_column))
        if start is not None:
            if not SERIAL_DATE_RANGE[0] <= start < SERIAL_DATE_RANGE[1] or (end or start) - start >= 1:
                return
            first_row = first_row or row
    if first_row:
        cell, name = table.get_text(first_row, onset_column), f"{table.header.cells[onset_column]} (s)"
        raise table.build_error(
            first_row,
            f"{quote_text(cell)} may be seconds or a spreadsheet's number for a date; "
            f"format the cells as dates with times, or name the column {quote_text(name)}",
        )


class ClockTimeReader:
    """`rows` must be all the rows of the table: they determine the order of day and month, which is never guessed."""

    def __init__(self, table: Table, times: TimeColumns, rows: list[Row]) -> None:
        self._table, self._times = table, times
        self._date_column, self._end_date_column = table.find_column(*DATE), table.find_column(*END_DATE)
        columns = self._date_column, self._end_date_column, *(column.column_index for column in times[:2] if column)
        cells = (table.get_text(row, column) for row in rows for column in columns)
        prefixes = {match.groups()[:2] for match in map(_DATE.match, cells) if match}
        pairs = [tuple(map(int, prefix)) for prefix in prefixes if len(prefix[0]) <= 2 and "".join(prefix).isdigit()]
        self._is_day_first, self._is_month_first = (any(pair[index] > 12 for pair in pairs) for index in (0, 1))

    def read_start_and_duration(self, row: Row) -> tuple[datetime, float]:
        onset, offset, duration = self._times
        start = self._read_timestamp(row, onset, self._table.get_text(row, self._date_column))
        if offset:
            return start, (self._read_end(row, offset, start) - start).total_seconds()
        assert duration is not None
        return start, read_seconds(self._table, row, duration)

    def _read_end(self, row: Row, column: TimeColumn, start: datetime) -> datetime:
        """A time without a date is in the zone of `start`, and on its day or the next."""
        table, end_date = self._table, self._table.get_text(row, self._end_date_column)
        has_date_column = _is_time_of_day(table.get_text(row, self._times.onset.column_index))
        start_date = table.get_text(row, self._date_column) if has_date_column else str(start.date())
        end = self._read_timestamp(row, column, end_date or start_date)
        lacks_date = _is_time_of_day(table.get_text(row, column.column_index))
        if lacks_date and not end.tzinfo:
            end = end.replace(tzinfo=start.tzinfo)
        if (start.tzinfo is None) != (end.tzinfo is None):
            raise table.build_error(row, "only one of the start and the end has a time zone")
        if lacks_date and not end_date and end < start:
            end += timedelta(days=1)
            if end - start > MAX_OVERNIGHT_DURATION:
                message = "the label ends before it starts; if it lasts over 12 hours, give its end a date"
                raise table.build_error(row, message)
        return end

    def _read_timestamp(self, row: Row, column: TimeColumn, default_date: str) -> datetime:
        if not (text := self._table.get_text(row, column.column_index)):
            raise self._table.build_error(row, "a time is missing")
        if _is_time_of_day(text):
            date = _DATE.match(default_date)
            text = f"{date[0] if date else default_date} {_PLACEHOLDER_DATE.sub('', text)}".strip()
        date, time, timestamp = _DATE.match(text), _TIME.search(text), None
        with suppress(ValueError):
            if date and time and not text[date.end() : time.start()].strip("Tt, "):
                timestamp = _combine_date_and_time(self._to_iso_date(row, date), time)
            elif not date or ":" in text or "T" in text:
                timestamp = datetime.fromisoformat(text)
        if timestamp is None:
            raise self._table.build_error(row, f"{quote_text(text)} is not a date and time; write it as {EXAMPLE}")
        is_utc = self._table.keys[column.column_index].endswith("utc")
        return timestamp.replace(tzinfo=UTC) if is_utc and timestamp.tzinfo is None else timestamp

    def _to_iso_date(self, row: Row, date: re.Match[str]) -> str:
        (first, second, last), hint = date.groups(), "write dates as 2024-05-31, or save the sheet as .xlsx"
        if first.isdigit() and len(first) == 4:
            year, month, day = first, second, last
        elif len(last) < 4 and first.isdigit() and second.isdigit():
            raise self._table.build_error(row, f"{quote_text(date[0])} has no four-digit year; {hint}")
        elif first.isalpha() or (second.isdigit() and self._is_month_first and not self._is_day_first):
            month, day, year = first, second, last
        elif second.isalpha() or first == second or "." in date[0] or (self._is_day_first and not self._is_month_first):
            day, month, year = first, second, last
        else:
            raise self._table.build_error(row, f"{quote_text(date[0])} may be day first or month first; {hint}")
        month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
        return f"{year if len(year) == 4 else '20' + year}-{month_number:02}-{int(day):02}"


def _is_time_of_day(cell: str) -> bool:
    return bool(_TIME.match(_PLACEHOLDER_DATE.sub("", cell)))


def _combine_date_and_time(iso_date: str, time: re.Match[str]) -> datetime:
    hour, minute, second, meridiem, utc, offset = time.groups("")
    hours = int(hour) % 12 + 12 * (meridiem.lower() == "p") if meridiem else int(hour)
    days, zone = int(hours in _NEXT_DAY_HOURS), offset or ("Z" if utc else "")
    return datetime.fromisoformat(f"{iso_date}T{hours - 24 * days:02}:{minute}{second}{zone}") + timedelta(days)
