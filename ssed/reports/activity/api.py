"""The Python API of `ssed report`."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ssed.errors import ConfigError
from ssed.reports.activity.counts import ActivityCounts, count_activity
from ssed.reports.activity.examples import select_examples
from ssed.reports.activity.inputs import Detections, Position, read_detections
from ssed.reports.activity.sites import assign_sites, choose_timezone, compute_overlap_seconds, find_repeated_audio
from ssed.reports.activity.views import SiteView, draw_bars, find_common_position, format_hours
from ssed.reports.rendering import check_report_files, render_page, write_report_file
from ssed.utils.atomic_write import write_file
from ssed.utils.output_guards import check_overwrite
from ssed.utils.tables import escape_formula

logger = logging.getLogger(__name__)

PAGE_NAME = "activity.html"
TABLE_NAMES = "total", "by_hour", "by_date"


@dataclass(frozen=True)
class Activity:
    """The tables, as in the CSV files. Rows with an empty `site` are sums over all sites."""

    total: pd.DataFrame
    by_hour: pd.DataFrame
    by_date: pd.DataFrame
    warnings: list[str]
    page: Path


def report_activity(
    detections: str | PathLike[str],
    out: str | PathLike[str] = "report",
    timezone: str | None = None,
    position: Position | None = None,
) -> Activity:
    """Write a page and tables of activity for an output directory of `ssed infer`.

    `timezone` is the zone of all reported times. `position`, a latitude and longitude, is for recordings without one.
    """
    directory, out = Path(detections), Path(out)
    directory = directory.parent if directory.name == "detections.csv" and directory.is_file() else directory
    if position and not (abs(position[0]) <= 90 and abs(position[1]) <= 180):
        raise ConfigError(f"{position[0]:g}, {position[1]:g} is not a latitude and longitude in decimal degrees")
    check_report_files(out, PAGE_NAME)

    results, warnings = read_detections(directory), list[str]()
    views = _build_views(results, timezone, position, warnings)
    zone = str(views[0].zone or "the recorder's clock")
    tables = {name: pd.concat([getattr(view, name) for view in views], ignore_index=True) for name in TABLE_NAMES}
    tables["total"]["validated"] = ~tables["total"]["class"].isin(results.unvalidated)
    tables["by_hour"]["timezone"] = tables["by_date"]["timezone"] = zone
    files = {f"{name}.csv": _format_csv(table) for name, table in tables.items()}
    page = render_page(
        PAGE_NAME,
        name=directory.resolve().name,
        detections=results,
        views=views,
        zone=zone,
        examples=select_examples(results.recordings, results.events, warnings),
        warnings=warnings,
        digests={name: _compute_digest(content) for name, content in files.items()},
        draw_bars=draw_bars,
        format_hours=format_hours,
        nanmax=lambda rates: np.nanmax(rates, initial=0),
    )
    _write_tables(out, files)
    write_report_file(out / PAGE_NAME, page)
    for warning in warnings:
        logger.warning("warning: %s", warning)
    logger.info("Wrote %s and the tables %s. Times are by %s.", out / PAGE_NAME, ", ".join(files), zone)
    return Activity(**tables, warnings=warnings, page=out / PAGE_NAME)


def _build_views(
    detections: Detections, timezone: str | None, default_position: Position | None, warnings: list[str]
) -> list[SiteView]:
    """Return the view of all sites and, if there are several, one per site."""
    zone, events = choose_timezone(detections.recordings, timezone, warnings), detections.events
    recordings = assign_sites(detections.recordings, zone, warnings)
    recordings = recordings.join(find_repeated_audio(recordings, events))
    settings_by_class = _get_settings_by_class(detections, recordings, warnings)
    classes, class_settings = list(settings_by_class), list(settings_by_class.values())
    events = events.assign(class_index=events["class"].cat.set_categories(classes).cat.codes.astype(int))
    views = []
    for site, group in recordings.groupby("site"):
        counts = count_activity(group, events[events.recording.isin(group.index)], class_settings, zone)
        position = find_common_position(group.position) if group.position.notna().any() else default_position
        views.append(SiteView(site, classes, counts, position, zone))
    position = find_common_position(view.position for view in views)
    all_sites = SiteView("", classes, ActivityCounts.merge([view.counts for view in views]), position, zone)

    if count := detections.unscored_count:
        warnings.append(f"Recordings that failed or were never scored count as not recorded: {count:,} of them.")
    if count := int(recordings.start.isna().sum()):
        warnings.append(f"Recordings without a start time count in the totals alone: {count:,} of them.")
    if (seconds := recordings.repeated_seconds.sum()) >= 1:
        count = (events.onset < recordings.repeated_seconds.to_numpy()[events.recording]).sum()
        warnings.append(
            f"Recordings at one site overlap by {seconds:,.0f} s of the same audio, which counts once: "
            f"{count:,} repeated events are left out."
        )
    if (concurrent := compute_overlap_seconds(recordings) - recordings.repeated_seconds).sum() >= 1:
        warnings.append(
            f"Distinct recordings at one site claim the same time, {concurrent.sum():,.0f} s in all, and each counts "
            f"in full. If they are not from separate recorders, check start times such as that of "
            f"{recordings.file[concurrent.idxmax()]}."
        )
    row_counts = np.bincount(events.recording, minlength=len(recordings))
    if count := (recordings.event_count - row_counts).clip(lower=0).sum():
        warnings.append(
            f"Rows deleted from detections.csv are left out: {count:,} of them, "
            f"including every row of {((recordings.event_count > 0) & (row_counts == 0)).sum():,} recordings."
        )
    if zone is None and any(view.position for view in views):
        warnings.append("Sunrise and sunset need the time zone of the recorder's clock: give --timezone.")
    return [all_sites, *views] if len(views) > 1 else [all_sites]


def _get_settings_by_class(
    detections: Detections, recordings: pd.DataFrame, warnings: list[str]
) -> dict[str, frozenset[str]]:
    """Return the keys of the settings that include each class. Under other settings its count is missing, not zero."""
    keys = frozenset(recordings.settings)
    thresholds = {key: detections.thresholds[key] for key in keys if key in detections.thresholds}
    pairs = detections.events[["class", "recording"]].drop_duplicates()
    detected = set(zip(pairs["class"], recordings.settings[pairs.recording], strict=True))
    classes = sorted({name for name, _ in detected}.union(*thresholds.values()))
    if names := [name for name in classes if len({row[name] for row in thresholds.values() if name in row}) > 1]:
        warnings.append(f"The threshold differs between recordings, so rates do not compare, for: {', '.join(names)}.")
    return {
        name: frozenset(key for key in keys if name in thresholds.get(key, classes) or (name, key) in detected)
        for name in classes
    }


def _format_csv(table: pd.DataFrame) -> bytes:
    columns = {name: table[name].astype("category").map(escape_formula) for name in ("site", "class")}
    for name in table.select_dtypes(bool):  # R reads True and False as text
        columns[name] = table[name].map({True: "TRUE", False: "FALSE"})
    return table.assign(**columns).round(6).to_csv(index=False, lineterminator="\n").encode()


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write_tables(directory: Path, files: Mapping[str, bytes]) -> None:
    """A CSV file has no field for a checksum, so the page lists the digests of its tables."""
    old_page = (directory / PAGE_NAME).read_bytes() if (directory / PAGE_NAME).exists() else b""

    def is_replaceable(path: Path) -> bool:
        return (content := path.read_bytes()) == files[path.name] or _compute_digest(content).encode() in old_page

    for name in files:
        check_overwrite(directory / name, is_replaceable)
    for name, content in files.items():
        write_file(directory / name, content)
