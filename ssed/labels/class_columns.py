"""Finding and parsing the classes of a label table: one column of names, or one indicator column per class."""

import re
from collections.abc import Set
from typing import NamedTuple

from ssed.errors import InputError
from ssed.labels.columns import CLASS, CLASS_ID, FALSE_VALUES, MISSING, TRUE_VALUES, collect_values, parse_keys
from ssed.utils.tables import Row, Table, parse_number, quote_text, unescape_formula

_PLACEHOLDER = re.compile(r"Marker \d+|New (Point|Region|Box|Label)|Enter Label")  # Audition, Sonic Visualiser
_QUOTED_NAME = r"""(?:'[^']*'|"[^"]*")"""
_LIST_LITERAL = re.compile(rf"(?:\[|c\(|\{{)\s*(?:{_QUOTED_NAME}[,\s]*)*[\])}}]")  # Python, NumPy, JSON, R
_SPECIES_CODES = re.compile(r"[a-z]+\d( [a-z]+\d)+")
_LIST_KEYS = {"labels", "classes", "tags", "eventlabels", "annotations"}
BIRDNET_NO_EVENTS = "nocall"
_INDICATORS: dict[str, bool | None] = {  # None: unknown
    **dict.fromkeys(map(str.casefold, (*MISSING, "unk", "?"))),
    **dict.fromkeys((*TRUE_VALUES, "x", "pos", "present"), True),
    **dict.fromkeys((*FALSE_VALUES, "", "-", "neg", "absent"), False),
}

_GENERIC_KEYS = parse_keys("event, type, call, sound, name")
_ROW_TYPES = {"Cue", "Subclip", "Track", "CD Track", "Cart Timer", "WEAK", "BOX", "POINT"}  # Audition, APLOSE
_NON_CLASS_KEY = re.compile(
    r"view|selection|channel|note|comment|remark|file|path|folder|dir|date|time|begin|end|start|freq|contour|slope"
    r"|annotator|analyst|observer|author|site|location|station|record|quality|unnamed|clip|audio|deployment|device"
    r"|sensor|dataset|split|description|^$"
)
_NON_INDICATOR_NAME = re.compile(  # full names, then units, then words within a name
    r"^(is.)?(\W*|n|x|no\.?|row|train|test|val|cluster|code|value|level|height|week|day|hour|year|month|sequence|notes?"
    r"|no.?call|background|none|silence)$|\((s|hz|khz|db|u|bits|%)\)|(?<![a-z])("
    r"id|idx|index|num|number|count|unnamed|selec|selection|view|channel|fold|split|rating|quality|snr|amplitude|db"
    r"|conf|prob|score|overlap|sensitivity|date|time|duration|freq|site|station|recorder|annotator|observer|comments?"
    r")(?![a-z])",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"(?=.{6})(?:[^\d\s]*\d){4}\S*")  # a hash, serial number or timestamp


class ClassColumns(NamedTuple):
    name_column: int | None = None
    indicator_columns: tuple[int, ...] = ()


def find_class_columns(table: Table, sample: list[Row], requested: str | None, used: set[int | None]) -> ClassColumns:
    """`requested` is LABELS.COLUMN, and `used` the columns that have another role."""
    keys = table.keys
    if requested:
        if (column := table.find_column(requested)) is None:
            names = ", ".join(map(quote_text, table.header.cells[:30]))
            raise InputError(table.path, f"has no column {quote_text(requested)}; it has {names}")
        is_indicator = keys[column] not in CLASS and is_indicator_column(table, sample, column)
        return ClassColumns(None, (column,)) if is_indicator else ClassColumns(column)
    if (column := _find_standard_column(table, sample)) is not None:
        return ClassColumns(column)

    unused = [column for column in range(len(keys)) if column not in used]
    indicators = [column for column in unused if is_indicator_column(table, sample, column)]
    values = {column: collect_values(sample, column) - MISSING for column in unused if column not in indicators}
    candidates = [
        column
        for column in values
        if not values[column] <= _ROW_TYPES and not all(map(_IDENTIFIER.fullmatch, values[column]))
    ]
    name_columns = [column for column in candidates if keys[column] in _GENERIC_KEYS] or [
        column
        for column in candidates
        if not _NON_CLASS_KEY.match(keys[column])
        and any(value[:1].isalpha() and parse_number(value)[0] is None for value in values[column])
    ]
    if (id_column := table.find_column(*CLASS_ID)) is not None and values.get(id_column):
        # A column of names is preferred only if it maps one to one to the IDs.
        def is_bijective(column: int) -> bool:
            pairs = {(table.get_text(row, column), table.get_text(row, id_column)) for row in sample}
            return len(values[column]) == len(pairs) == len(values[id_column])

        if not name_columns or not all(map(is_bijective, name_columns)):
            name_columns = list(dict.fromkeys([id_column, *name_columns]))
        indicators = []
    if name_columns:
        return ClassColumns(_get_unique_column(table, name_columns + indicators))
    for column in values if "selection" not in keys else ():  # Raven's measurements are numeric too
        _check_not_counts(table, column, values[column])
    return ClassColumns(None, tuple(indicators))


def is_indicator_column(table: Table, sample: list[Row], column: int) -> bool:
    values = {value.casefold() for value in collect_values(sample, column) - MISSING}
    name = table.header.cells[column]
    has_other_role = name.isascii() and _NON_INDICATOR_NAME.search(name)
    is_excluded = table.keys[column] in _GENERIC_KEYS + CLASS_ID or has_other_role
    return bool(values) and values <= _INDICATORS.keys() and not is_excluded


def _find_standard_column(table: Table, sample: list[Row]) -> int | None:
    """Return the first column with a name in `CLASS` that has values."""
    keys = table.keys
    is_chirpity = "commonname" in keys and not {"callcount", "detectionstart"}.isdisjoint(keys)  # 'Label' is a tag
    standard = [keys.index(key) for key in (["commonname"] if is_chirpity else CLASS) if key in keys]
    nonempty = [column for column in standard if collect_values(sample, column)]
    if not nonempty:
        has_generic = any(collect_values(sample, keys.index(key)) for key in _GENERIC_KEYS if key in keys)
        return standard[0] if standard and not has_generic else None
    column = nonempty[0]
    duplicates = (other for other, key in enumerate(keys) if key == keys[column])
    if any(collect_values(sample, other) - collect_values(sample, column) for other in duplicates):
        raise InputError(table.path, f"has two columns named {quote_text(table.header.cells[column])}; rename one")
    # An 'Annotation' on a few rows may be a note where 'Species' is filled in throughout.
    counts = {other: sum(any(row.cells[other : other + 1]) for row in sample) for other in nonempty}
    return _get_unique_column(table, [column, *(other for other in nonempty if counts[other] >= 2 * counts[column])])


def _check_not_counts(table: Table, column: int, values: set[str]) -> None:
    """Reject a per-class column of counts or scores, whose rows of 0 would otherwise be events without a class."""
    numbers = [number for value in values if (number := parse_number(value)[0]) is not None]
    if not numbers or min(numbers) < 0 or _NON_INDICATOR_NAME.search(name := table.header.cells[column]):
        return
    if max(numbers) <= 1 or (0 in numbers and all(number.is_integer() for number in numbers)):
        raise InputError(
            table.path,
            f"column {quote_text(name)} may hold counts, scores or class IDs; "
            "write 0 and 1 for the absence and presence of a class, or add a 'class' column",
        )


def _get_unique_column(table: Table, candidates: list[int]) -> int:
    if len(candidates) > 1:
        names = " or ".join(quote_text(table.header.cells[column]) for column in candidates[:8])
        raise InputError(
            table.path, f"the class may be in {names}; choose with LABELS.COLUMN or --column, or delete the others"
        )
    return candidates[0]


class ClassReader:
    def __init__(self, table: Table, sample: list[Row], classes: ClassColumns, is_verbatim: bool) -> None:
        self.table, self.classes, self.is_verbatim = table, classes, is_verbatim
        self.values = {unescape_formula(table.get_text(row, classes.name_column)) for row in sample}
        self.cache: dict[str, list[str | None]] = {}

    def read_labels(self, row: Row) -> list[str | None]:
        """Return the row's classes: none for background, and None for a sound that may belong to a class."""
        table, (name_column, indicator_columns) = self.table, self.classes
        if indicator_columns:
            indicators = {column: self._read_indicator(row, column) for column in indicator_columns}
            labels: list[str | None] = [
                table.get_text(table.header, column) for column in indicators if indicators[column]
            ]
            return labels or [None] * (None in indicators.values())
        cell = unescape_formula(table.get_text(row, name_column))
        if cell not in self.cache:
            if self.is_verbatim or name_column is None:
                self.cache[cell] = [cell]
            elif cell == BIRDNET_NO_EVENTS:
                self.cache[cell] = []
            else:
                self.cache[cell] = [*_split_class_names(table, row, name_column, cell, self.values)]
        return self.cache[cell]

    def _read_indicator(self, row: Row, column: int) -> bool | None:
        if (cell := self.table.get_text(row, column)).casefold() not in _INDICATORS:
            name = quote_text(self.table.header.cells[column])
            raise self.table.build_error(row, f"{quote_text(cell)} in column {name} is neither 0 nor 1")
        return _INDICATORS[cell.casefold()]


def remove_placeholder(name: str) -> str:
    return "" if _PLACEHOLDER.fullmatch(name) else name


def _split_class_names(table: Table, row: Row, column: int, cell: str, column_values: Set[str]) -> list[str]:
    """Return the classes in `cell`. Separators that also occur within names need evidence from `column_values`."""
    if _LIST_LITERAL.fullmatch(cell):
        return list(dict.fromkeys(name[1:-1].strip() for name in re.findall(_QUOTED_NAME, cell)))
    if table.keys[column] in CLASS_ID and re.fullmatch(r"\d+[.,]0+", cell):  # an integer that was saved as a float
        return [re.split("[.,]", cell)[0]]
    if _SPECIES_CODES.fullmatch(cell):
        return _split_distinct(cell, " ")
    if names := _split_distinct(cell, "[;|]"):
        return names
    if names := _split_distinct(cell, ","):
        is_list = ", " not in cell or table.keys[column] in _LIST_KEYS or "infile" in table.keys  # Kaleidoscope
        if is_list or column_values >= set(names):
            return names
        if not column_values.isdisjoint(names):
            raise table.build_error(
                row, f"{quote_text(cell)} may be one class or several; separate classes with ';', or remove the comma"
            )
    names = _split_distinct(cell, r"(?<=\w) ?[+&] ?(?=\w)")
    return names if names and column_values >= set(names) else [remove_placeholder(cell)]


def _split_distinct(cell: str, separator: str) -> list[str]:
    """Return the distinct non-empty parts, or [] if `separator` does not occur."""
    parts = re.split(separator, cell)
    return list(dict.fromkeys(filter(None, map(str.strip, parts)))) if len(parts) > 1 else []
