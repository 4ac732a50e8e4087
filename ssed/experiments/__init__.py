"""Grids of configs, and sweeps that train and compare them. `ssed --help` imports this, so it loads no NumPy."""

from typing import NamedTuple


class Metric(NamedTuple):
    """A ranking metric. It is independent of the frame grid, so it is comparable between any runs."""

    title: str
    key: str  # with `average`, its index in an evaluation's overall metrics
    average: str


METRICS = {
    "event_f1": Metric("Event F1", "event_f1", "micro"),
    "event_map": Metric("Event mAP", "event_ap", "macro"),
    "segment_f1": Metric("Segment F1", "segment_f1", "micro"),
    "segment_map": Metric("Segment mAP", "segment_ap", "macro"),
}
SUBSET_TITLES = {"val": "validation (tuned on)", "test": "test (untouched)"}
