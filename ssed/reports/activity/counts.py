"""Summing recorded time and events by class and local hour."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from ssed.errors import SsedError
from ssed.evaluation.ground_truth import expand_ranges
from ssed.reports.activity.sites import compute_previous_ends

BIN_SECONDS = 900  # every time zone's hours start at a multiple of this
MAX_CLASS_HOURS = 50_000_000
RECORDED_SECONDS, EVENT_COUNT, EVENT_SECONDS = range(3)  # axis 0 of all arrays of sums


@dataclass(frozen=True)
class ActivityCounts:
    dates: np.ndarray  # those with audio, sorted
    by_date_and_hour: np.ndarray  # (3, classes, dates, 24)
    undated: np.ndarray  # (3, classes), from recordings without a start time

    @property
    def by_hour(self) -> np.ndarray:
        return self.by_date_and_hour.sum(2)

    @property
    def date_range(self) -> np.ndarray:
        """Every date from the first to the last."""
        return np.arange(self.dates[0], self.dates[-1] + np.timedelta64(1, "D")) if len(self.dates) else self.dates

    def expand_dates(self, sums: np.ndarray) -> np.ndarray:
        """Reindex the last axis from `dates` to `date_range`."""
        expanded = np.zeros((*sums.shape[:-1], len(date_range := self.date_range)))
        expanded[..., np.searchsorted(date_range, self.dates)] = sums
        return expanded

    @staticmethod
    def merge(items: Sequence[ActivityCounts]) -> ActivityCounts:
        dates = np.unique(np.concatenate([item.dates for item in items]))
        sums = _allocate_sums(items[0].undated.shape[1], len(dates))
        for item in items:
            sums[:, :, np.searchsorted(dates, item.dates)] += item.by_date_and_hour
        return ActivityCounts(dates, sums, np.sum([item.undated for item in items], axis=0))


def compute_hourly_rates(sums: np.ndarray) -> np.ndarray:
    """Return events and event seconds per recorded hour, or NaN where there is no audio."""
    return 3600 * sums[EVENT_COUNT:] / np.where(sums[RECORDED_SECONDS] > 0, sums[RECORDED_SECONDS], np.nan)


def count_activity(
    recordings: pd.DataFrame, events: pd.DataFrame, class_settings: Sequence[frozenset[str]], zone: tzinfo | None
) -> ActivityCounts:
    """Count one site. `class_settings[class_index]` has the keys of the settings that include that class."""
    groups, counts = defaultdict(list), []
    for class_index, settings in enumerate(class_settings):
        groups[settings].append(class_index)
    for settings, indices in groups.items():
        subsets = recordings[recordings.settings.isin(settings)], events[events.class_index.isin(indices)]
        counts.append(_count_classes(*subsets, indices, len(class_settings), zone))
    return ActivityCounts.merge(counts)


def _count_classes(
    recordings: pd.DataFrame, events: pd.DataFrame, class_indices: list[int], class_count: int, zone: tzinfo | None
) -> ActivityCounts:
    start, duration = recordings.start.to_numpy(), recordings.duration.to_numpy()
    repeated = recordings.repeated_seconds.where(recordings.original.isin(recordings.index), 0).to_numpy()
    events = _merge_channels(events)
    rows, classes = recordings.index.get_indexer(events.recording), events.class_index.to_numpy()
    has_onset = (events.onset.to_numpy() >= repeated[rows]) & (events.onset.to_numpy() < duration[rows])
    onset, offset = (edge.to_numpy().clip(repeated[rows], duration[rows]) for edge in (events.onset, events.offset))

    is_dated, undated = ~np.isnan(start), np.zeros((3, class_count))
    undated[RECORDED_SECONDS, class_indices] = duration[~is_dated].sum()
    for measure, weights in (EVENT_COUNT, has_onset), (EVENT_SECONDS, offset - onset):
        undated[measure] = np.bincount(classes, weights * ~is_dated[rows], class_count)

    has_audio = is_dated & (repeated < duration)
    _, hours, seconds = _split_into_bins((start + repeated)[has_audio], (start + duration)[has_audio], zone)
    days = np.unique(hours // 24)
    sums = _allocate_sums(class_count, len(days))

    def sum_by_hour(hours: np.ndarray, weights: np.ndarray, group: np.ndarray | int = 0, count: int = 1) -> np.ndarray:
        indices = (group * len(days) + np.searchsorted(days, hours // 24).clip(max=len(days) - 1)) * 24 + hours % 24
        return np.bincount(indices, weights, count * len(days) * 24).reshape(count, len(days), 24)

    sums[RECORDED_SECONDS, class_indices] = sum_by_hour(hours, seconds)
    mask = has_audio[rows] & (has_onset | (onset < offset))
    event_indices, hours, seconds = _split_into_bins((start[rows] + onset)[mask], (start[rows] + offset)[mask], zone)
    is_first_bin = np.diff(event_indices, prepend=-1) > 0
    for measure, weights in (EVENT_COUNT, has_onset[mask][event_indices] & is_first_bin), (EVENT_SECONDS, seconds):
        sums[measure] = sum_by_hour(hours, weights, classes[mask][event_indices], class_count)
    return ActivityCounts(days.astype("datetime64[D]"), sums, undated)


def _merge_channels(events: pd.DataFrame) -> pd.DataFrame:
    """Merge overlapping events of one class and recording, which are one sound on several channels."""
    events = events.iloc[np.lexsort((events.onset, events.class_index, events.recording))]
    groups = ((events.recording.diff() != 0) | (events.class_index.diff() != 0)).cumsum()
    first_rows = np.flatnonzero(~(events.onset < compute_previous_ends(events.offset, groups)))
    return events.iloc[first_rows].assign(offset=np.maximum.reduceat(events.offset.to_numpy(), first_rows))


def _split_into_bins(starts: np.ndarray, ends: np.ndarray, zone: tzinfo | None) -> tuple[np.ndarray, ...]:
    """Split intervals of Unix time. Return each part's interval index, local hour since 1970 and duration."""
    first_bins = (starts // BIN_SECONDS).astype(np.int64)
    bin_counts = np.maximum(np.ceil(ends / BIN_SECONDS - 1e-7).astype(np.int64) - first_bins, 1)
    indices, bins = expand_ranges(first_bins, first_bins + bin_counts)
    seconds = np.minimum(ends[indices], (bins + 1) * BIN_SECONDS) - np.maximum(starts[indices], bins * BIN_SECONDS)
    local_times = pd.to_datetime(bins * BIN_SECONDS, unit="s", utc=True).tz_convert(zone or UTC).tz_localize(None)
    return indices, local_times.to_numpy().astype("datetime64[h]").astype(np.int64), seconds


def _allocate_sums(class_count: int, date_count: int) -> np.ndarray:
    if class_count * date_count * 24 > MAX_CLASS_HOURS:
        raise SsedError(f"{class_count:,} classes on {date_count:,} dates exceed {MAX_CLASS_HOURS:,} class-hours")
    return np.zeros((3, class_count, date_count, 24))
