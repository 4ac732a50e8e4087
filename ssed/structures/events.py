"""Events, annotated intervals, and the one rounding rule from seconds to samples."""

from __future__ import annotations  # inspect.signature cannot resolve the lazily imported types

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Event(NamedTuple):
    """A labelled or detected sound. Times are seconds from the start of its recording."""

    onset: float
    offset: float
    label: str
    confidence: float | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    channel: int | None = None  # counted from 1; None when the channels were mixed


class EventList(list[Event]):
    """A list of events with a short repr, for notebooks."""

    def __repr__(self) -> str:
        counts = Counter(event.label for event in self)
        summary = ", ".join(f"{label} {count:,}" for label, count in counts.most_common(5))
        summary += ", ..." * (len(counts) > 5)
        return f"<EventList of {len(self):,} events{': ' * bool(self)}{summary}>"

    def to_dataframe(self) -> DataFrame:
        """Return a row for each event, with the column names of a label table."""
        import pandas as pd

        dtypes = dict.fromkeys(Event._fields, "float64") | {"label": "str", "channel": "Int64"}
        return pd.DataFrame(list(self), columns=Event._fields).astype(dtypes).rename(columns={"label": "class"})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw a row of bars for each class."""
        labels = sorted({event.label for event in self})
        ax = create_class_axes(labels, ax)
        for row, label in enumerate(labels):
            bars = [(event.onset, event.offset - event.onset) for event in self if event.label == label]
            ax.broken_barh(bars, (row - 0.4, 0.8), color=f"C{row}")
        return ax


class AnnotatedInterval(NamedTuple):
    """An interval, in seconds, in which every event is labelled: of the class `label`, or of all if that is None."""

    onset: float
    offset: float
    label: str | None = None


def to_samples(seconds: float, sample_rate: int) -> int:
    """Return the nearest sample index; halves round up."""
    return math.floor(seconds * sample_rate + 0.5)


def create_class_axes(labels: list[str], ax: Axes | None) -> Axes:
    """Return `ax`, or new axes, with time along x and row `i` named `labels[i]`."""
    from matplotlib import pyplot

    ax = ax or pyplot.subplots(figsize=(10, 1.2 + 0.25 * len(labels)), layout="constrained")[1]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set(xlabel="Time (s)", ylim=(max(len(labels), 1) - 0.5, -0.5))
    return ax
