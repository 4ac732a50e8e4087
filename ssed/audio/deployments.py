"""The deployments table: the site, position and time zone of the recordings in a directory."""

from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from ssed.audio.files import split_path
from ssed.audio.timestamps import parse_zone
from ssed.errors import InputError
from ssed.utils.tables import Row, Table, quote_text, read_table

COLUMN_NAMES = (
    ("folder", "directory", "path", "dir", "folder name"),
    ("site", "site name", "site id", "location", "station"),
    ("latitude", "lat", "decimal latitude"),
    ("longitude", "lon", "long", "lng", "decimal longitude"),
    ("utc_offset", "utc offset (h)", "utc offset (hours)", "timezone", "tz", "offset", "utc"),
)
ZONE_HELP = "an offset such as +01:00 or UTC-5, or a name such as Europe/Oslo"
# How R, pandas, spreadsheets and databases write an empty cell. Case matters, since Nan may be a site.
MISSING_VALUES = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
MISSING_NUMBERS = frozenset({"", "-", ".", "?", "none", "unknown", *map(str.lower, MISSING_VALUES)})


class Deployment(NamedTuple):
    site: str | None = None
    position: tuple[float, float] | None = None  # latitude, longitude
    zone: tzinfo | None = None


class DeploymentTable:
    """A row matches any directory whose path ends with its `folder` cell, so the recordings can be moved."""

    def __init__(self, path: Path) -> None:
        table = read_table(path, *COLUMN_NAMES[0])
        directory, site, latitude, longitude, zone = (table.find_column(*names) for names in COLUMN_NAMES)
        if (latitude is None) != (longitude is None):
            raise InputError(path, "needs both a 'latitude' and a 'longitude' column, or neither")
        if site is None and latitude is None and zone is None:
            raise InputError(path, "has none of the columns 'site', 'latitude', 'longitude' and 'utc_offset'")
        self._rows: dict[tuple[str, ...], Deployment] = {}
        for row in table.rows:
            if not (name := table.get_text(row, directory)):
                raise table.build_error(row, "the directory is missing")
            site_name = "" if (cell := table.get_text(row, site)) in MISSING_VALUES else cell
            position = _read_position(table, row, latitude, longitude)
            deployment = Deployment(site_name or None, position, _read_zone(table, row, zone))
            posix_path = name.replace("\\", "/")
            is_relative_to_table = posix_path.split("/")[0] in (".", "..")
            parts = split_path(str((path.parent / posix_path).resolve()) if is_relative_to_table else name)
            if self._rows.setdefault(parts, deployment) != deployment:
                raise table.build_error(row, f"the directory {quote_text(name)} is listed twice, with different values")

    def find_deployment(self, directory: Path) -> Deployment | None:
        """Return the row of the deepest matching ancestor, or of `directory`. The longest suffix breaks ties."""
        for parts in (split_path(str(directory)), split_path(str(directory.resolve()))):
            for end in range(len(parts), 0, -1):
                for start in range(end):
                    if parts[start:end] in self._rows:
                        return self._rows[parts[start:end]]
        return None


def _read_position(table: Table, row: Row, *columns: int | None) -> tuple[float, float] | None:
    if all(table.get_text(row, column).lower() in MISSING_NUMBERS for column in columns):
        return None
    latitude, longitude = (table.get_number(row, column) for column in columns)
    if abs(latitude) > 90 or abs(longitude) > 180:
        raise table.build_error(row, f"{latitude:g}, {longitude:g} is not a latitude and longitude in decimal degrees")
    return latitude, longitude


def _read_zone(table: Table, row: Row, column: int | None) -> tzinfo | None:
    if (text := table.get_text(row, column)).lower() in MISSING_NUMBERS:
        return None
    if (zone := parse_zone(text)) is None:
        raise table.build_error(row, f"{quote_text(text)} is not {ZONE_HELP}")
    return zone
