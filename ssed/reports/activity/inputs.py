"""Reading the recordings, events and settings from the tables of an output directory."""

import csv
import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssed.audio.timestamps import is_plausible_timestamp, parse_timestamp
from ssed.errors import InputError
from ssed.inference.batch.detections import HEADER, find_required_columns, read_saved_rows
from ssed.inference.batch.stored import open_current_tables
from ssed.utils.tables import Row, Table, normalize_cell, quote_text, read_table, unescape_formula

Position = tuple[float, float]  # latitude, longitude

MAX_SECONDS = 400 * 86_400  # of one recording
_TEXT_COLUMNS = "file", "class"


class ManifestRow(NamedTuple):
    file: str
    duration: float
    start: datetime | None  # naive where the zone is unknown
    site: str
    position: Position | None
    settings: str
    detector: str
    event_count: int  # before any edit of detections.csv


class Detections(NamedTuple):
    recordings: list[ManifestRow]  # those that were scored
    events: pd.DataFrame  # recording (an index), class (categorical), onset, offset, confidence
    thresholds: dict[str, dict[str, float]]  # by settings key and class
    unvalidated: set[str]
    unscored_count: int


def read_detections(output_directory: Path) -> Detections:
    with open_current_tables(output_directory) as table_directory:
        try:
            return _read_tables(table_directory)
        except InputError as error:  # name the user's file, not the temporary one
            raise InputError(output_directory / Path(error.path).relative_to(table_directory), error.reason) from None


def _read_tables(directory: Path) -> Detections:
    for name in "manifest.csv", "detections.csv":
        if not (directory / name).is_file():
            raise InputError(directory, f"has no {name}; give an output directory of `ssed infer`")
    recordings, unvalidated, unscored_count = _read_manifest(directory / "manifest.csv")
    events = _read_events(path := directory / "detections.csv")
    indices = {normalize_cell(recording.file): index for index, recording in enumerate(recordings)}
    indices |= {recording.file: index for index, recording in enumerate(recordings)}
    files = events.pop("file").cat
    names = [name if name in indices else normalize_cell(name) for name in files.categories]
    if unlisted := [name for name in names if name not in indices]:
        raise InputError(path, f"has events in {quote_text(unlisted[0])}, which manifest.csv does not list as scored")
    events["recording"] = np.array([indices[name] for name in names], int)[files.codes]
    events["class"] = events["class"].map(normalize_cell).astype("category")
    if len(invalid := events[~(events.onset.between(0, events.offset) & (events.offset <= MAX_SECONDS))]):
        raise InputError(path, f"has an event from {invalid.onset.iloc[0]:g} to {invalid.offset.iloc[0]:g} s")
    thresholds = _read_thresholds(directory / "settings.json")
    if events.empty and not any(thresholds.get(recording.settings) for recording in recordings):
        raise InputError(directory, "has no events, and no settings.json that names the classes")
    return Detections(recordings, events, thresholds, unvalidated, unscored_count)


def _read_manifest(path: Path) -> tuple[list[ManifestRow], set[str], int]:
    table, recordings, unvalidated, unscored_count = read_table(path, "file"), [], set[str](), 0
    file, status, duration, start = find_required_columns(table, "file", "status", "duration", "start")
    text_columns = [file, *map(table.find_column, ("site", "settings", "detector", "unvalidated_classes"))]
    coordinates = table.find_column("latitude"), table.find_column("longitude")
    exact_names, events = _read_exact_names(path), table.find_column("events")
    for row in table.rows:
        if table.get_text(row, status) not in ("done", "unwritten"):
            unscored_count += table.get_text(row, status) != "duplicate"
            continue
        if not 0 <= (seconds := table.get_number(row, duration)) <= MAX_SECONDS:
            raise table.build_error(row, f"a duration must be from 0 to {MAX_SECONDS:,} s, not {seconds:g}")
        position = None
        if table.get_text(row, coordinates[0]):
            position = table.get_number(row, coordinates[0]), table.get_number(row, coordinates[1])
        name, site, settings, detector, classes = (unescape_formula(table.get_text(row, key)) for key in text_columns)
        event_count = int(table.get_number(row, events)) if table.get_text(row, events) else 0
        values = seconds, _parse_start(table, row, start), site, position, settings, detector, event_count
        recordings.append(ManifestRow(exact_names.get(row.line, name), *values))
        unvalidated.update(filter(None, classes.split(" | ")))
    if not any(recording.duration for recording in recordings):
        raise InputError(path, "lists no audio that was scored")
    return recordings, unvalidated, unscored_count


def _read_exact_names(path: Path) -> dict[int, str]:
    """Return `file` by line number if the manifest has ssed's layout, since a `Table` normalizes control characters."""
    names = {}
    with path.open(encoding="utf-8", newline="") as file, suppress(ValueError, csv.Error):
        reader = csv.reader(file)
        if next(reader)[:2] == ["file", "name"]:
            line = reader.line_num + 1
            for cells in reader:
                names[line], line = unescape_formula("".join(cells[:1])), reader.line_num + 1
    return names


def _parse_start(table: Table, row: Row, column: int) -> datetime | None:
    if not (text := table.get_text(row, column)):
        return None
    if (start := parse_timestamp(text)) is None or not is_plausible_timestamp(start):
        raise table.build_error(row, f"{quote_text(text)} is not a start time such as 2024-05-01 04:30:00+02:00")
    return start


def _read_events(path: Path) -> pd.DataFrame:
    """Read ssed's layout in bulk, and any other layout row by row."""
    types = dict.fromkeys(_TEXT_COLUMNS, "category") | dict.fromkeys(("onset", "offset", "confidence"), "float64")
    text_types = types | dict.fromkeys(_TEXT_COLUMNS, "object")  # as a category, the class 007 would parse as 7
    with path.open("rb") as file, suppress(ValueError):
        if file.read(len(HEADER)) == HEADER:
            events = pd.read_csv(path, usecols=list(types), dtype=text_types, na_filter=False, index_col=False)
            for name in _TEXT_COLUMNS:
                events[name] = events[name].astype("category").map(unescape_formula).astype("category")
            return events
    rows = [(file, event.label, *event[:2], event.confidence) for file, (event, _) in read_saved_rows(path)[1]]
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _read_thresholds(path: Path) -> dict[str, dict[str, float]]:
    """Without the file, only the classes that were detected are available."""
    try:
        stored = json.loads(path.read_bytes()) if path.is_file() else {}
        return {
            key: {name: float(config["threshold"]) for name, config in settings["classes"].items()}
            for key, settings in stored.items()
        }
    except ValueError, RecursionError, KeyError, TypeError, AttributeError:
        raise InputError(path, "is damaged; the same `ssed infer` writes it again once it is deleted") from None
