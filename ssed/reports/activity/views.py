"""The activity of one site, or of all, as tables and chart elements, with sunrise and sunset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from astral import Observer, sun
from scipy.optimize import brentq

from ssed.reports.activity.counts import ActivityCounts, compute_hourly_rates
from ssed.reports.activity.inputs import Position
from ssed.reports.rendering import encode_image

HORIZON_DEGREES = -0.833  # solar elevation at sunrise and sunset
MAX_POSITION_SPREAD_DEGREES = 1.0  # in longitude, this shifts sunrise by four minutes


class SunTimes(NamedTuple):
    """Local hours. NaN means that the sun does not rise, or set, on this date."""

    sunrise: float
    sunset: float
    night: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class SiteView:
    site: str  # empty for the sum over all sites
    classes: Sequence[str]
    counts: ActivityCounts
    position: Position | None
    zone: tzinfo | None

    @cached_property
    def sun_times(self) -> list[SunTimes]:
        """One per date of `counts.date_range`; empty without a position and a zone."""
        position, zone, dates = self.position, self.zone, self.counts.date_range.tolist()
        return [compute_sun_times(position, day, zone) for day in dates] if position and zone else []

    @cached_property
    def total(self) -> pd.DataFrame:
        return self._build_table((self.counts.by_date_and_hour.sum((2, 3)) + self.counts.undated)[..., None])

    @cached_property
    def by_hour(self) -> pd.DataFrame:
        return self._build_table(self.counts.by_hour, hour=np.arange(24))

    @cached_property
    def by_date(self) -> pd.DataFrame:
        dates, sums = self.counts.date_range.astype(str), self.counts.expand_dates(self.counts.by_date_and_hour.sum(3))
        sun_columns = {
            name: [format_hours(getattr(times, name)) for times in self.sun_times] or [""] * len(dates)
            for name in ("sunrise", "sunset")
        }
        return self._build_table(sums, date=dates, **sun_columns)

    @property
    def median_date_index(self) -> int:
        """The index in `counts.date_range` of the median date with audio."""
        return int(np.searchsorted(self.counts.date_range, self.counts.dates[len(self.counts.dates) // 2]))

    @cached_property
    def sun_path(self) -> str:
        """An SVG path for the heatmap, with a dash at every sunrise and sunset."""
        width = 100 / max(len(self.sun_times), 1)
        return "".join(
            f"M{index * width:.2f} {100 - hours / 0.24:.1f}h{width:.2f}"
            for index, times in enumerate(self.sun_times)
            for hours in (times.sunrise, times.sunset)
            if not np.isnan(hours)
        )

    def get_rates(self, table: pd.DataFrame, measure: str) -> np.ndarray:
        """Return shape (classes, hours or dates)."""
        return np.asarray(table[f"{measure}_per_hour"]).reshape(len(self.classes), -1)

    def draw_heatmap(self, class_index: int, measure: str) -> tuple[str, float]:
        """Return an image of hours by dates, and the rate at which its colormap saturates."""
        sums = self.counts.expand_dates(self.counts.by_date_and_hour[:, class_index].swapaxes(1, 2))
        rates = compute_hourly_rates(sums)[0 if measure == "events" else 1]
        max_rate = float(np.quantile(rates[rates > 0], 0.98)) if (rates > 0).any() else 1
        return encode_image(rates, max_rate, "Blues", "png"), max_rate

    def _build_table(self, sums: np.ndarray, **key_columns: Any) -> pd.DataFrame:
        """`sums` has shape (3, classes, rows per class). Without audio, a count is missing, not zero."""
        recorded_seconds, event_counts, event_seconds = flat_sums = sums.reshape(3, -1)
        has_audio, rates = recorded_seconds > 0, compute_hourly_rates(flat_sums)
        return pd.DataFrame(
            {
                "site": self.site,
                "class": np.repeat(self.classes, sums.shape[2]),
                **{name: np.tile(values, len(self.classes)) for name, values in key_columns.items()},
                "recorded_hours": recorded_seconds / 3600,
                "events": pd.Series(event_counts.round(), dtype="Int64").where(has_audio),
                "seconds": np.where(has_audio, event_seconds, np.nan),
                "events_per_hour": rates[0],
                "seconds_per_hour": rates[1],
            }
        )


def draw_bars(rates: np.ndarray) -> tuple[str, str, float]:
    """Return SVG paths of the bars and of the missing values in a 100 by 100 box, and the rate at its top."""
    width, max_rate = 100 / len(rates), float(np.nanmax(rates, initial=0)) or 1
    bars = "".join(
        f"M{(index + 0.08) * width:.2f} 100v{-100 * rates[index] / max_rate:.1f}h{0.84 * width:.2f}V100z"
        for index in np.flatnonzero(rates > 0)
    )
    gaps = np.flatnonzero(np.diff(np.isnan(rates), prepend=False, append=False)).reshape(-1, 2) * width
    return bars, "".join(f"M{start:.2f} 0H{end:.2f}V100H{start:.2f}z" for start, end in gaps), max_rate


def find_common_position(positions: Iterable[Position | None]) -> Position | None:
    """Return the median position, unless the positions are too far apart for one sunrise time."""
    coordinates = np.array(list(filter(None, positions)))
    if not len(coordinates) or np.ptp(coordinates, axis=0).max() > MAX_POSITION_SPREAD_DEGREES:
        return None
    return tuple(np.median(coordinates, axis=0).tolist())


def compute_sun_times(position: Position, day: date, zone: tzinfo) -> SunTimes:
    """Solve for the elevation, since astral's `sunrise` fails on the date when sunrise crosses midnight in UTC."""
    observer, midnight = Observer(*position), datetime.combine(day, time(), zone)

    def compute_elevation(hours: float) -> float:
        return sun.elevation(observer, midnight + timedelta(hours=hours), with_refraction=False) - HORIZON_DEGREES

    noon = sun.noon(observer, day, zone)
    extremum = (noon.hour + noon.minute / 60) % 12
    sunrise = sunset = np.nan
    edges = [] if compute_elevation(0) > 0 else [0.0]
    for start, end in pairwise((0, extremum, extremum + 12, 24)):  # the elevation is monotonic in these intervals
        if (was_up := compute_elevation(start) > 0) != (compute_elevation(end) > 0):
            edges.append(crossing := brentq(compute_elevation, start, end, xtol=1e-3))
            sunrise, sunset = (sunrise, crossing) if was_up else (crossing, sunset)
    return SunTimes(sunrise, sunset, tuple(zip_longest(edges[::2], edges[1::2], fillvalue=24.0)))


def format_hours(hours: float) -> str:
    return "" if np.isnan(hours) else "{:02}:{:02}".format(*divmod(int(hours * 60), 60))
