"""Assigning recordings to sites and absolute times, and finding audio that overlapping recordings repeat."""

from bisect import insort
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, tzinfo
from itertools import zip_longest
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssed.audio.deployments import ZONE_HELP
from ssed.audio.timestamps import parse_file_name, parse_zone
from ssed.errors import ConfigError
from ssed.reports.activity.inputs import ManifestRow
from ssed.utils.tables import quote_text

MIN_SPLIT_GAIN = 1.1  # the factor by which inferred sites must increase the recorded time
ONSET_TOLERANCE_SECONDS = 0.1
MAX_COMPARISONS = 16  # per recording, with the earlier recordings that end last


class _RecordingSpan(NamedTuple):
    end: float
    start: float
    recording: int
    file: str


def choose_timezone(recordings: Sequence[ManifestRow], requested: str | None, warnings: list[str]) -> tzinfo | None:
    """The default is the most common UTC offset, or None if all start times are naive."""
    starts = [recording.start for recording in recordings if recording.start]
    naive = [start for start in starts if not start.tzinfo]
    hint = "run `ssed infer` again with the recorders' --timezone or --deployments, which reads only headers"
    if requested is None:
        if naive and len(naive) < len(starts):
            raise ConfigError(f"{len(naive):,} of {len(starts):,} start times state no time zone; {hint}")
        return Counter(start.tzinfo for start in starts).most_common(1)[0][0] if starts else None
    if (zone := parse_zone(requested)) is None:
        raise ConfigError(f"the time zone {quote_text(requested)} is not {ZONE_HELP}")
    if len({zone.utcoffset(start) for start in naive}) > 1:
        raise ConfigError(f"the start times state no time zone, and {zone} changes its UTC offset among them; {hint}")
    if naive:
        warnings.append(f"Start times that state no time zone are taken to be in {zone}. If they are not, {hint}.")
    return zone


def assign_sites(rows: Sequence[ManifestRow], zone: tzinfo | None, warnings: list[str]) -> pd.DataFrame:
    """Return `rows` as a table in which every `site` is set, and `start` is Unix time or NaN."""
    starts = [
        start.replace(tzinfo=start.tzinfo or zone or UTC).timestamp() if (start := row.start) else np.nan
        for row in rows
    ]
    recordings = pd.DataFrame(rows, columns=ManifestRow._fields).assign(start=starts)
    if sites := _infer_sites(recordings[recordings.site == ""]):
        recordings.loc[recordings.site == "", "site"] = sites
        warnings.append(
            f"Recordings without a site were made at the same time, so they count as {len(set(sites))} sites, "
            "by directory or by file name prefix. A deployments table for `ssed infer` names the sites."
        )
    return recordings.assign(site=recordings.site.replace("", "unnamed"))


def _infer_sites(recordings: pd.DataFrame) -> list[str] | None:
    """If several recorders ran concurrently, name them by the directory at some depth or by the file name prefix."""

    def compute_coverage(sites: Sequence[str] | str) -> float:
        return float(recordings.duration.sum() - compute_overlap_seconds(recordings.assign(site=sites)).sum())

    if recordings.duration.sum() <= (min_coverage := MIN_SPLIT_GAIN * compute_coverage("")):
        return None
    paths = [PureWindowsPath(file) for file in recordings.file]  # accepts both separators
    prefixes = [parsed.prefix.strip("_-. ") if (parsed := parse_file_name(path.stem)) else "" for path in paths]
    candidates = [*map(list, zip_longest(*(path.parent.parts for path in paths), fillvalue="")), prefixes]
    best = max(candidates, key=lambda sites: round(compute_coverage(sites)))
    return best if compute_coverage(best) > min_coverage else None


def compute_previous_ends(ends: pd.Series, groups: pd.Series) -> pd.Series:
    """For intervals sorted by start, return the end of the union of the earlier ones in the same group, or NaN.

    Unlike `merge_intervals`, this is vectorized over millions of rows, and keeps touching intervals and points apart.
    """
    return ends.groupby(groups).cummax().groupby(groups).shift()


def compute_overlap_seconds(recordings: pd.DataFrame) -> pd.Series:
    """Return the seconds at the start of each recording that earlier ones at its site cover."""
    ordered = _sort_by_start(recordings)
    overlaps = compute_previous_ends(ordered.start + ordered.duration, ordered.site) - ordered.start
    return overlaps.round(3).clip(0, ordered.duration).reindex(recordings.index).fillna(0)


def find_repeated_audio(recordings: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """For each recording, return the `repeated_seconds` at its start, and the index of their `original` (or -1).

    Two recordings contain the same audio if most events in their overlap coincide. An overlap without events is
    treated like the majority of the others at its site.
    """
    onsets, offsets, labels = (column.to_numpy() for column in (events.onset, events.offset, events["class"].cat.codes))
    rows_by_recording = events.groupby("recording").indices

    def get_event_keys(span: _RecordingSpan, start: float, end: float) -> np.ndarray:
        """Return the sorted onsets of the events from `start` to `end`, with each class in a separate range."""
        rows, shift = rows_by_recording.get(span.recording, np.zeros(0, int)), span.start - start
        rows = rows[(offsets[rows] + shift > 0) & (onsets[rows] + shift < end - start)]
        return np.sort((onsets[rows] + shift).clip(0) + labels[rows] * (end - start + 1))

    def is_same_audio(earlier: _RecordingSpan, later: _RecordingSpan) -> bool | None:
        if earlier.start == later.start and not _is_derived_file(earlier, later):
            return False
        first, second = (get_event_keys(span, later.start, min(earlier.end, later.end)) for span in (earlier, later))
        if not len(first) and not len(second):
            return None
        low, high = (np.searchsorted(first, second + sign * ONSET_TOLERANCE_SECONDS) for sign in (-1, 1))
        return bool(2 * (high > low).sum() > max(len(first), len(second)))

    repeated, originals = np.zeros(len(recordings)), np.full(len(recordings), -1)
    for _, site in _sort_by_start(recordings).groupby("site"):
        active: list[_RecordingSpan] = []
        pairs = []
        for later in map(_RecordingSpan, site.start + site.duration, site.start, site.index, site.file, strict=True):
            active = [earlier for earlier in active[-MAX_COMPARISONS:] if earlier.end > later.start + 5e-4]
            pairs += [(earlier, later, is_same_audio(earlier, later)) for earlier in active]
            insort(active, later)
        votes = Counter(is_same for *_, is_same in pairs)
        for earlier, later, is_same in pairs:  # by increasing end, so the longest overlap is assigned last
            if is_same or (is_same is None and votes[True] >= votes[False]):
                overlap = round(earlier.end - later.start, 3)
                repeated[later.recording] = min(overlap, recordings.duration[later.recording])
                originals[later.recording] = earlier.recording
    return pd.DataFrame({"repeated_seconds": repeated, "original": originals})


def _sort_by_start(recordings: pd.DataFrame) -> pd.DataFrame:
    return recordings.dropna(subset="start").sort_values(["start", "duration"], ascending=[True, False])


def _is_derived_file(first: _RecordingSpan, second: _RecordingSpan) -> bool:
    """Whether one file may be a conversion or an excerpt of the other, as opposed to a sibling with the same start."""
    paths = PureWindowsPath(first.file), PureWindowsPath(second.file)
    shorter_stem, longer_stem = sorted((path.stem for path in paths), key=len)
    suffixes = {path.suffix.lower().partition("#")[0] for path in paths}
    return shorter_stem in longer_stem and (len(suffixes) > 1 or abs(first.end - second.end) > 1)
