"""The result of an evaluation, and its conversions to JSON, text, a DataFrame and a plot."""

from __future__ import annotations  # inspect.signature cannot resolve the lazily imported types

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssed.audio import AudioInfo
from ssed.errors import ConfigError, InputError
from ssed.evaluation.error_analysis import ErrorAnalysis, EventError
from ssed.evaluation.metrics.bootstrap import Estimate
from ssed.evaluation.metrics.compute import Metrics
from ssed.postprocessing.decoder_config import DecoderConfig

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

FORMAT_VERSION = 1  # of evaluation.json, which ssed never reads back
SUMMARY_METRICS = {  # title: (metric, average)
    "Event F1": ("event_f1", "micro"),
    "Event precision": ("event_precision", "micro"),
    "Event recall": ("event_recall", "micro"),
    "Segment mAP": ("segment_ap", "macro"),
    "Event mAP": ("event_ap", "macro"),
    "PSDS": ("psds", "micro"),
    "False alarms per hour": ("false_alarms_per_hour", "micro"),
    "Count error": ("count_error", "micro"),
}
_SUMMARY_COLUMNS = {"precision": "event_precision", "recall": "event_recall", "F1": "event_f1", "seg. AP": "segment_ap"}


@dataclass(frozen=True, repr=False)
class Evaluation:
    source: Path  # the detector file, or the directory of label files
    data: Path
    subset: str | None  # "test" or "val", if `data` has such a subdirectory
    recordings: Sequence[AudioInfo]
    hours: float  # of annotated audio
    figures: Metrics
    errors: ErrorAnalysis
    warnings: Sequence[str]
    unreadable: Sequence[InputError]
    thresholds: Mapping[str, float | None]  # by class
    decoder_config: DecoderConfig | None  # this and the following fields are empty for label files
    band: tuple[float, float] | None
    history: Sequence[Mapping[str, Any]]

    def __repr__(self) -> str:
        f1, segment_map = (format_metric(self.summary_metrics[title].value) for title in ("Event F1", "Segment mAP"))
        sizes = f"recordings={len(self.recordings)}, classes={len(self.classes)}"
        return f"Evaluation({sizes}, event_f1={f1}, segment_map={segment_map})"

    @property
    def classes(self) -> list[str]:
        return list(self.figures.by_class)

    @property
    def unvalidated(self) -> tuple[str, ...]:
        return self.decoder_config.unvalidated if self.decoder_config else ()

    @property
    def summary_metrics(self) -> dict[str, Estimate]:
        return {title: self.figures.overall[metric][average] for title, (metric, average) in SUMMARY_METRICS.items()}

    def count_events(self, name: str) -> int:
        return sum(self.figures.counts[name]["event"][outcome] for outcome in ("hits", "misses"))

    def to_dataframe(self) -> DataFrame:
        """Return one row per class, with its event count, threshold and metric values. Undefined values are NaN."""
        from pandas import DataFrame

        rows = [
            {"class": name, "events": self.count_events(name), "threshold": self.thresholds[name]}
            | {metric: estimate.value for metric, estimate in metrics.items()}
            for name, metrics in self.figures.by_class.items()
        ]
        return DataFrame(rows).set_index("class").astype({"threshold": float})

    def plot(self, ax: Axes | None = None, unit: str = "event") -> Axes:
        """Draw the precision-recall curves of the classes with events. `unit` is "event", "segment" or "window"."""
        from matplotlib import pyplot

        if unit not in (units := self.figures.curves[self.classes[0]]):
            raise ConfigError(f"unit must be one of {', '.join(units)}, not {unit!r}")
        ax = ax or pyplot.subplots(layout="constrained")[1]
        for name in filter(self.count_events, self.classes):
            recall, precision = self.figures.curves[name][unit]
            label = f"AP {format_metric(self.figures.by_class[name][f'{unit}_ap'].value)}: {name}"
            ax.step([0, *recall], [*precision[:1], *precision] or [0], label=label.replace("$", r"\$"))
        ax.set(xlabel=f"{unit} recall", ylabel=f"{unit} precision", xlim=(0, 1.02), ylim=(0, 1.02))
        ax.legend(handles=ax.lines, fontsize="small")
        return ax

    def to_dict(self) -> dict[str, Any]:
        """Return everything except the curves, as JSON types. Undefined values are None."""
        return {
            "format_version": FORMAT_VERSION,
            "source": str(self.source),
            "decoder": self.decoder_config.method if self.decoder_config else None,
            "data": str(self.data),
            "part": self.subset,
            "recordings": len(self.recordings),
            "hours": self.hours,
            "warnings": list(self.warnings),
            "overall": {metric: _serialize_estimates(averages) for metric, averages in self.figures.overall.items()},
            "classes": {
                name: {
                    "validated": name in self.decoder_config.validated if self.decoder_config else None,
                    "threshold": self.thresholds[name],
                    "events": self.count_events(name),
                    "counts": self.figures.counts[name],
                    **_serialize_estimates(metrics),
                }
                for name, metrics in self.figures.by_class.items()
            },
            "confusion": self.errors.confusion.tolist(),
            "worst_misses": list(map(self._serialize_error, self.errors.misses)),
            "worst_false_alarms": list(map(self._serialize_error, self.errors.false_alarms)),
        }

    def summary(self) -> str:
        """Return a text table by class, followed by `summary_metrics`."""
        rows = [["class", "events", *_SUMMARY_COLUMNS]]
        for name, metrics in self.figures.by_class.items():
            values = (format_metric(metrics[metric].value) for metric in _SUMMARY_COLUMNS.values())
            rows.append([name + " *" * (name in self.unvalidated), f"{self.count_events(name):,}", *values])
        width = max(len(row[0]) for row in rows)
        lines = [row[0].ljust(width) + "".join(cell.rjust(11) for cell in row[1:]) for row in rows]
        lines += ["* not validated in training", ""] if self.unvalidated else [""]
        for title, (value, interval) in self.summary_metrics.items():
            suffix = f"  (95%: {format_metric(interval[0])} to {format_metric(interval[1])})" if interval else ""
            lines.append(f"{title:<22}{format_metric(value):>8}{suffix}")
        return "\n".join(lines)

    def _serialize_error(self, error: EventError) -> dict[str, Any]:
        path, event = self.recordings[error.recording_index].path, error.event
        return {"file": str(path), "onset": event.onset, "offset": event.offset, "class": event.label}


def format_metric(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:,.{3 if abs(value) < 5 else 1 if abs(value) < 100 else 0}f}"


def _serialize_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {
        key: {"value": None if math.isnan(value) else value, "interval": interval and list(interval)}
        for key, (value, interval) in estimates.items()
    }
