"""Writing an evaluation as JSON and as a self-contained HTML page."""

from __future__ import annotations  # otherwise inspect.signature looks up Detector, which is not imported

import json
import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ssed.errors import InputError
from ssed.evaluation import Evaluation, evaluate
from ssed.evaluation.error_analysis import EventError
from ssed.inference.detector_file import DETECTOR_FILE_NAME
from ssed.reports import rendering

if TYPE_CHECKING:
    from ssed.inference.detector import Detector

logger = logging.getLogger(__name__)

JSON_NAME, HTML_NAME = "evaluation.json", "evaluation.html"
MAX_CONFUSION_CLASSES = 40
_TRAINING_CHARTS = {
    "Loss": {"train_loss": "training", "val_loss": "validation"},
    "Window mAP": {"val_map": "validation"},
}


class Chart(NamedTuple):
    """Polylines as SVG points in a 100 by 100 box, and the axis ranges of the box."""

    lines: dict[str, str]
    x_range: tuple[float, float] = (0, 1)
    y_range: tuple[float, float] = (0, 1)


def report_evaluation(
    model: Detector | str | Path | None, data: str | Path, out: str | Path = "evaluation", **options: Any
) -> Evaluation:
    """Run `ssed.evaluation.evaluate` with `options`, and write `evaluation.json` and `evaluation.html` in `out`."""
    rendering.check_report_files(out := Path(out), JSON_NAME, HTML_NAME)
    evaluation = evaluate(model, data, **options)
    stored = {"seal": rendering.CHECKSUM_PLACEHOLDER, **evaluation.to_dict()}
    text = json.dumps(stored, indent=1, ensure_ascii=False, allow_nan=False)
    rendering.write_report_file(out / JSON_NAME, text + "\n")
    rendering.write_report_file(out / HTML_NAME, _render_html(evaluation))
    logger.info("Wrote %s and %s.", out / HTML_NAME, out / JSON_NAME)
    return evaluation


def _render_html(evaluation: Evaluation) -> str:
    source = evaluation.source.resolve()
    return rendering.render_page(
        HTML_NAME,
        result=evaluation,
        name=(source.parent if source.name == DETECTOR_FILE_NAME else source).name,
        curves={
            name: Chart({unit: _format_step_curve(*curve) for unit, curve in curves.items() if curve.size})
            for name, curves in evaluation.figures.curves.items()
            if evaluation.count_events(name)
        },
        confused_indices=_select_confused_classes(evaluation.errors.confusion),
        training_charts=_build_training_charts(evaluation.history),
        embed_error=partial(_embed_error, evaluation),
    )


def _format_points(xs: np.ndarray, ys: np.ndarray) -> str:
    return " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in zip(xs, ys, strict=True))


def _format_step_curve(recall: np.ndarray, precision: np.ndarray) -> str:
    """Return the outline of the area that average precision measures."""
    return _format_points(np.append(0, recall).repeat(2)[1:-1], precision.repeat(2))


def _select_confused_classes(confusion: np.ndarray) -> list[int]:
    """Return the sorted indices of the classes with the largest off-diagonal sums."""
    matrix = confusion[:-1, :-1]
    error_counts = matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal()
    return sorted(np.argsort(-error_counts, kind="stable")[:MAX_CONFUSION_CLASSES].tolist())


def _build_training_charts(history: Sequence[Mapping[str, Any]]) -> dict[str, Chart]:
    def get_points(key: str) -> list[tuple[float, float]]:
        return [(row["epoch"], row[key]) for row in history if row.get(key) is not None and math.isfinite(row[key])]

    charts = {}
    for title, names in _TRAINING_CHARTS.items():
        if series := {name: np.array(points).T for key, name in names.items() if (points := get_points(key))}:
            epochs, values = np.hstack(list(series.values()))
            first, last = epochs.min(), max(epochs.max(), epochs.min() + 1)
            y_max = values.max() if title == "Loss" and values.max() > 0 else 1
            lines = {name: _format_points((x - first) / (last - first), y / y_max) for name, (x, y) in series.items()}
            charts[title] = Chart(lines, (first, last), (0, y_max))
    return charts


def _embed_error(evaluation: Evaluation, event_error: EventError) -> rendering.SpectrogramImage | None:
    path = evaluation.recordings[event_error.recording_index].path
    try:
        return rendering.embed_spectrogram(path, event_error.view, evaluation.band)
    except InputError as error:  # evaluating label files reads no audio, so damage may first be detected here
        logger.warning("%s; it has no spectrogram in the report", error)
        return None
