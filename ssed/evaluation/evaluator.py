"""Evaluation of a detector, or of any tool's label files, on annotated recordings."""

from __future__ import annotations  # inspect.signature cannot resolve the lazily imported Detector

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ssed.audio import AudioInfo, compute_fingerprint
from ssed.config import Overrides
from ssed.data.corpus import ClassSource, Corpus, read_classes
from ssed.errors import ConfigError, InputError
from ssed.evaluation.error_analysis import analyze_errors
from ssed.evaluation.ground_truth import GroundTruthIndex
from ssed.evaluation.inputs import check_predictions_directory, load_held_out, read_predictions, resolve_label_options
from ssed.evaluation.metrics.bootstrap import MIN_RECORDINGS
from ssed.evaluation.metrics.compute import compute_metrics
from ssed.evaluation.predictions import collect_event_predictions, collect_score_predictions
from ssed.evaluation.results import Evaluation
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.events import Event
from ssed.structures.scores import Scores

if TYPE_CHECKING:
    from ssed.inference.detector import Detector

logger = logging.getLogger(__name__)


def evaluate(
    model: Detector | str | Path | None,
    data: str | Path,
    *,
    predictions: str | Path | None = None,
    predictions_column: str | None = None,
    classes: ClassSource | None = None,
    threshold: float | Mapping[Any, float] | None = None,
    precision: float | None = None,
    settings: Overrides = (),
) -> Evaluation:
    """Compare `model`, or the label files in `predictions`, with the labels in `data`.

    `classes` is a list, or a file with one name per line; the default is the detector's classes, or those in `data`.
    `threshold` is the minimum confidence, for all classes or by class; the key None stands for all other classes.
    `precision` selects the detector's remaining thresholds from its validation results.
    `settings` are `LABELS` keys of the config.
    """
    if (model is None) == (predictions is None):
        raise ConfigError("give either a MODEL or a directory of --predictions to evaluate")
    if predictions_column and predictions is None:
        raise ConfigError("--predictions-column requires --predictions")
    if precision is not None and model is None:
        raise ConfigError("--precision requires a MODEL, as label files have no validation results; use --threshold")
    data, classes, warnings = Path(data), read_classes(classes) if classes else None, _Warnings()
    if predictions is not None:
        check_predictions_directory(Path(predictions), data)
    if isinstance(model, str | Path):
        from ssed.inference.detector import Detector  # label files need no ONNX Runtime

        model = Detector.load(model)
    options = resolve_label_options(model.config if model else None, settings)
    corpus, subset = load_held_out(data, options)
    recordings = [recording.info for recording in corpus.recordings]
    logger.info(
        "Evaluating on %s: %s recordings.", f"the {subset} subset of {data}" if subset else data, len(recordings)
    )
    ground_truth = GroundTruthIndex(corpus.recordings, _select_classes(data, corpus, model, classes, warnings))
    _check_data(corpus, ground_truth, warnings)

    thresholds: Mapping[str, float | None]
    if model:
        source, config = model.path, model.get_decoder_config(_expand_threshold(threshold, model.classes), precision)
        class_configs = {name: config.class_configs[name] for name in ground_truth.classes}
        config = DecoderConfig(config.method, class_configs, config.validated)
        _check_detector(model, recordings, subset, warnings)
        warnings.add_list("Training could not validate these classes", config.unvalidated)
        progress = tqdm(recordings, unit="recording", leave=False, disable=None)
        streams = (_stream_scores(model, info.path, config.classes) for info in progress)
        thresholds, collected = config.thresholds, collect_score_predictions(ground_truth, streams, config)
    else:
        source, config = Path(predictions or ""), None
        thresholds = dict.fromkeys(ground_truth.classes) | _expand_threshold(threshold, ground_truth.classes)
        events = read_predictions(source, data, subset, recordings, replace(options, column=predictions_column))
        _check_predictions(events, recordings, ground_truth.classes, warnings)
        collected = collect_event_predictions(ground_truth, (x or () for x in events), list(thresholds.values()))
    return Evaluation(
        source=source,
        data=data,
        subset=subset,
        recordings=recordings,
        hours=float(ground_truth.hours.max(axis=1).sum()),
        figures=compute_metrics(ground_truth, collected),
        errors=analyze_errors(ground_truth, collected.detections),
        warnings=warnings,
        unreadable=corpus.unreadable,
        thresholds=thresholds,
        decoder_config=config,
        band=model.band if model else None,
        history=model.history if model else [],
    )


class _Warnings(list[str]):
    """Warnings that are logged immediately and stored for the report."""

    def add(self, message: str) -> None:
        logger.warning("warning: %s", message)
        self.append(message)

    def add_list(self, message: str, items: Iterable[object]) -> None:
        """Add `message` with the first five `items`, unless there are none."""
        if names := list(map(str, items)):
            self.add(f"{message}: {', '.join(names[:5])}{f' and {len(names) - 5:,} more' * (len(names) > 5)}.")


def _expand_threshold(threshold: float | Mapping[Any, float] | None, classes: Sequence[str]) -> dict[str, float]:
    if threshold is None:
        return {}
    requested: dict[Any, float] = dict(threshold) if isinstance(threshold, Mapping) else {None: threshold}
    for name, value in requested.items():
        if not math.isfinite(value):
            raise ConfigError(f"a threshold must be a number, not {value}")
        if name not in (None, *classes):
            raise ConfigError(f"a threshold names the unknown class {name!r}; the classes are {', '.join(classes)}")
    return dict.fromkeys(classes, requested.pop(None)) | requested if None in requested else requested


def _select_classes(
    data: Path, corpus: Corpus, detector: Detector | None, requested: list[str] | None, warnings: _Warnings
) -> list[str]:
    labels = {event.label for recording in corpus.recordings for event in recording.events}
    if not (classes := requested or (detector.classes if detector else sorted(labels))):
        raise InputError(data, "has no labelled events; name the classes with --classes to count false alarms")
    if detector and (unknown := next((name for name in classes if name not in detector.classes), None)):
        raise ConfigError(f"the detector has no class {unknown!r}; it has {', '.join(detector.classes)}")
    if not requested:
        warnings.add_list("Ignored, as the detector lacks these classes", sorted(labels.difference(classes)))
    warnings.add_list("No labelled events, so only false alarms count for", (x for x in classes if x not in labels))
    return classes


def _check_data(corpus: Corpus, ground_truth: GroundTruthIndex, warnings: _Warnings) -> None:
    warnings.add_list("Skipped, as they cannot be read", (error.path for error in corpus.unreadable))
    warnings.add_list("Skipped, as they have no labels", corpus.unlabelled)
    if point_count := int((ground_truth.events.length == 0).sum()):
        warnings.add(f"Labels of zero length can be matched only by collar: {point_count:,} of them.")
    if len(corpus.recordings) < MIN_RECORDINGS:
        warnings.add(f"Confidence intervals are omitted, as they need at least {MIN_RECORDINGS} recordings.")


def _check_detector(detector: Detector, recordings: list[AudioInfo], subset: str | None, warnings: _Warnings) -> None:
    if subset == "val":
        warnings.add("These are validation recordings. If thresholds were tuned on them, the metrics are optimistic.")
    paths = (info.path for info in recordings if compute_fingerprint(info.path) in detector.training_fingerprints)
    warnings.add_list("The detector was trained on these recordings, so the metrics are optimistic", paths)
    paths = (info.path for info in recordings if detector.get_band_warnings(info.sample_rate))
    warnings.add_list("These recordings lack part of the detector's frequency range", paths)


def _check_predictions(
    predictions: list[list[Event] | None], recordings: list[AudioInfo], classes: Sequence[str], warnings: _Warnings
) -> None:
    paths = (info.path for info, events in zip(recordings, predictions, strict=True) if events is None)
    warnings.add_list("No prediction file exists, which counts as no detections, for", paths)
    all_events = [event for events in predictions for event in events or ()]
    labels = sorted({event.label or "(no class)" for event in all_events}.difference(classes))
    warnings.add_list("Predictions of other classes are ignored (see LABELS.RENAME and --predictions-column)", labels)
    if count := sum(event.confidence is None for event in all_events):
        warnings.add(f"Predictions without a confidence count as 1, which lowers AP and PSDS: {count:,} of them.")


def _stream_scores(detector: Detector, path: Path, classes: Sequence[str]) -> Iterator[Scores]:
    indices = [detector.classes.index(name) for name in classes]
    return (replace(scores, values=scores.values.take(indices, axis=1)) for scores in detector.stream_scores(path))
