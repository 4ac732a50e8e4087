"""Sonic Visualiser layers: `.svl` files, and the column layouts of delimited exports without a header."""

import re
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

from ssed.errors import InputError
from ssed.labels.class_columns import remove_placeholder
from ssed.labels.entries import Entry, LabelFile
from ssed.structures.events import Event
from ssed.utils.tables import Row, parse_number, quote_text

_TIME = re.compile(r"-?\d+\.\d{9}")  # other numbers have at most six significant digits
_BOX_HEADER = ["start", "end", "low freq", "high freq", "label"]
_MAX_DECIMAL_COMMA_SECONDS = 60


def open_svl(path: Path, column: str | None) -> LabelFile | None:
    with path.open("rb") as file:
        if path.suffix.lower() != ".svl" and b"<!DOCTYPE sonic-visualiser>" not in file.read(100):
            return None
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(path, f"is not valid XML: {error}") from None
    models = [model for model in root.iterfind("data/model") if model.get("type") == "sparse"]
    if not models:
        raise InputError(path, "has no Sonic Visualiser layer of instants, values, regions, notes or boxes")
    datasets = {dataset.get("id"): dataset for dataset in root.iterfind("data/dataset")}
    events = []
    for model in models:
        if (dataset := datasets.get(model.get("dataset"))) is None:
            raise InputError(path, f"model {model.get('id')} has no <dataset>; export the layer again")
        if not (sample_rate := _read_attribute(path, model, "sampleRate")):
            raise InputError(path, "has sampleRate=0")
        events += [_read_point(path, point, sample_rate) for point in dataset.iterfind("point")]
    return LabelFile([Entry("", event) for event in events], identifies_recordings=False)


def _read_point(path: Path, point: ElementTree.Element, sample_rate: float) -> Event:
    frame, duration = _read_attribute(path, point, "frame"), _read_attribute(path, point, "duration", "0")
    label = remove_placeholder(unicodedata.normalize("NFC", point.get("label", "")).strip())
    event = Event(frame / sample_rate, (frame + duration) / sample_rate, label)
    if "extent" not in point.attrib:
        return event
    low_hz = _read_attribute(path, point, "frequency", point.get("value", ""))
    return event._replace(low_hz=low_hz, high_hz=low_hz + _read_attribute(path, point, "extent"))


def _read_attribute(path: Path, element: ElementTree.Element, name: str, default: str = "") -> float:
    value = parse_number(text := element.get(name, default))[0]
    if value is None or value < 0:
        raise InputError(path, f"<{element.tag}> has {name}={quote_text(text)}; expected a non-negative number")
    return value


def infer_header(path: Path, rows: list[Row]) -> list[str] | None:
    """Return the header that a layer's export would have had, or None if `rows` are not one."""
    if not rows:
        return None

    def is_time(index: int) -> bool:
        return all(_TIME.fullmatch("".join(row.cells[index : index + 1])) for row in rows)

    numbers = [[parse_number(cell)[0] for cell in row.cells] for row in rows]
    width = max(index for row in rows for index, cell in enumerate(row.cells, 1) if cell or index == 1)

    def precedes_label(index: int) -> bool:
        """Whether column `index` is numeric and followed by another, which may be empty."""
        return all(len(row) > index + 1 and row[index] is not None for row in numbers)

    # Times with nine decimals from other tools may lose trailing zeros, but not so many.
    has_short_values = all(len(re.sub(r"\D", "", "".join(row.cells[1:2])).lstrip("0")) <= 6 for row in rows)
    if is_time(0) and not is_time(1) and has_short_values:
        if is_time(2):  # regions, or notes with their level
            return ["time", "value", "duration", *["level"] * (width > 4 or precedes_label(3)), "label"]
        if all(len(row) > 1 and row[1] is not None and row[1] >= (row[0] or 0) for row in numbers):
            raise InputError(
                path, "its second column may be an end, a value or a class; export it with a header row or as .svl"
            )
        if all(len(row) > 1 for row in numbers) and width <= 2 + precedes_label(1):
            return ["time", *["value"] * precedes_label(1), "label"]
    if (width == 5 or (width == 4 and is_time(0) and is_time(1))) and all(map(_is_box, numbers)):
        return None if all(map(_may_have_decimal_commas, rows)) else _BOX_HEADER
    return None


def _is_box(numbers: list[float | None]) -> bool:
    values = [number for number in numbers[:4] if number is not None]
    return len(values) == 4 and values[2] <= values[3] and values[3] > 1  # else a class ID and a confidence


def _may_have_decimal_commas(row: Row) -> bool:
    """`1,25,2,75,owl` may also be a label from 1.25 to 2.75 s."""
    is_integral = all(map(str.isdecimal, row.cells[:4]))
    return is_integral and 0 <= int(row.cells[2]) - int(row.cells[0]) < _MAX_DECIMAL_COMMA_SECONDS
