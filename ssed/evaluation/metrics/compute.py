"""All metrics, by class and averaged."""

from dataclasses import dataclass, field

import numpy as np

from ssed.evaluation.ground_truth import SECOND, GroundTruthIndex
from ssed.evaluation.matching import match_by_collar, match_by_iou
from ssed.evaluation.metrics import bootstrap
from ssed.evaluation.metrics.bootstrap import Estimate, MinInterval
from ssed.evaluation.metrics.psds import compute_psds
from ssed.evaluation.metrics.ranking import Ranking, ScoredItems, compute_nanmean, rank_scores, safe_divide
from ssed.evaluation.predictions import Predictions

_MAX_CURVE_POINTS = 200


@dataclass
class Metrics:
    by_class: dict[str, dict[str, Estimate]]  # [class][metric]
    overall: dict[str, dict[str, Estimate]] = field(default_factory=dict)  # [metric]["macro", "weighted" or "micro"]
    counts: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)  # [class][unit][outcome]
    curves: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # [class][unit]: recall and precision rows


def compute_metrics(ground_truth: GroundTruthIndex, predictions: Predictions) -> Metrics:
    accumulator = MetricAccumulator(ground_truth)
    _add_event_metrics(accumulator, ground_truth, predictions)
    _add_segment_metrics(accumulator, ground_truth, predictions)
    if predictions.frames:
        accumulator.add_rankings("window", predictions.frames.compute_rankings())
        accumulator.add_counts("window", *predictions.frames.counts)
    return accumulator.metrics


def _add_event_metrics(
    accumulator: MetricAccumulator, ground_truth: GroundTruthIndex, predictions: Predictions
) -> None:
    events, detections, candidates = ground_truth.events, predictions.detections, predictions.candidates
    positives, detected = ground_truth.event_counts, ground_truth.count_positions(detections.start)
    hits = ground_truth.count_positions(detections.start, match_by_iou(detections, events) >= 0)
    collar_hits = ground_truth.count_positions(detections.start, match_by_collar(detections, events) >= 0)
    accumulator.add_counts("event", hits, detected, positives)
    accumulator.add_counts("collar", collar_hits, detected, positives)

    is_hit, slices = match_by_iou(candidates, events) >= 0, ground_truth.split_by_class(candidates)
    items = [ScoredItems(candidates.start[rows], candidates.confidence[rows], is_hit[rows]) for rows in slices]
    accumulator.add_scored_items("event", items, positives)
    class_psds, overall_psds = compute_psds(candidates, ground_truth)
    accumulator.add_metric("psds", class_psds[None], positives.sum(axis=0)[None], np.array([overall_psds]))

    weights, hours, poisson = accumulator.weights, ground_truth.hours, bootstrap.compute_poisson_interval
    support, rates = weights @ positives, safe_divide(weights @ (detected - hits), weights @ hours)
    accumulator.add_metric("false_alarms_per_hour", rates, support, np.nansum(rates, 1), hours.sum(axis=0), poisson)
    excess = detected - positives
    accumulator.add_ratio("count_bias", weights @ excess, support, support, bootstrap.compute_signed_rate_interval)
    accumulator.add_ratio("count_error", weights @ abs(excess), support, support, poisson)


def _add_segment_metrics(
    accumulator: MetricAccumulator, ground_truth: GroundTruthIndex, predictions: Predictions
) -> None:
    items, detections = list(predictions.segments.iter_classes()), predictions.detections.union()
    counts = np.zeros((4, *ground_truth.shape))
    for class_index, (start, _, positive) in enumerate(items):
        recording_indices = ground_truth.get_recording_indices(start)
        detected = detections.compute_coverage(start, start + SECOND) > 0
        for table, mask in zip(counts, (detected & positive, detected, positive, None), strict=True):
            table[:, class_index] = np.bincount(recording_indices, mask, len(table))
    accumulator.add_scored_items("segment", items, counts[2])
    accumulator.add_counts("segment", *counts)


class MetricAccumulator:
    """Builds `Metrics` from arrays of shape (samples, classes). Row 0 is the data, and the rest are resamples."""

    def __init__(self, ground_truth: GroundTruthIndex) -> None:
        self._ground_truth, self.weights = ground_truth, bootstrap.sample_weights(ground_truth.shape[0])
        self._has_interval = np.count_nonzero(ground_truth.event_counts, axis=0) >= bootstrap.MIN_RECORDINGS
        self.metrics = Metrics({name: {} for name in ground_truth.classes})

    def add_metric(
        self,
        metric: str,
        samples: np.ndarray,
        support: np.ndarray,
        micro: np.ndarray | None = None,
        sample_sizes: np.ndarray | None = None,
        min_interval: MinInterval = bootstrap.compute_wilson_interval,
    ) -> None:
        """`sample_sizes` are the denominators of the metric by class, and default to the support."""
        sizes = support[0] if sample_sizes is None else sample_sizes
        for index, class_metrics in enumerate(self.metrics.by_class.values()):
            class_samples = samples[:, index] if self._has_interval[index] else samples[:1, index]
            class_metrics[metric] = Estimate.from_samples(class_samples, min_interval, sizes[index])
        averages = self.metrics.overall[metric] = {
            average: Estimate.from_samples(compute_nanmean(samples, weights), min_interval, sizes.sum())
            for average, weights in (("macro", np.ones(1)), ("weighted", support))
        }
        if micro is not None:  # hourly rates are summed over classes, which have the same hours
            size = sizes.max() if metric.endswith("per_hour") else sizes.sum()
            averages["micro"] = Estimate.from_samples(micro, min_interval, size)

    def add_ratio(
        self,
        metric: str,
        numerator: np.ndarray,
        denominator: np.ndarray,
        support: np.ndarray,
        min_interval: MinInterval = bootstrap.compute_wilson_interval,
    ) -> None:
        micro = safe_divide(numerator.sum(axis=1), denominator.sum(axis=1))
        self.add_metric(metric, safe_divide(numerator, denominator), support, micro, denominator[0], min_interval)

    def add_counts(self, unit: str, *counts: np.ndarray) -> None:
        """`counts` are (recordings, classes) arrays of hits, detections, positives and, if countable, all items."""
        hits, detected, support, *totals = (self.weights @ table for table in counts)
        self.add_ratio(f"{unit}_precision", hits, detected, support)
        self.add_ratio(f"{unit}_recall", hits, support, support)
        self.add_ratio(f"{unit}_f1", 2 * hits, detected + support, support)
        outcomes = {"hits": hits, "false_alarms": detected - hits, "misses": support - hits}
        if totals:
            outcomes["rejections"] = totals[0] - detected - support + hits
            self.add_ratio(f"{unit}_accuracy", hits + outcomes["rejections"], totals[0], support)
        for index, name in enumerate(self._ground_truth.classes):
            self.metrics.counts.setdefault(name, {})[unit] = {key: int(n[0, index]) for key, n in outcomes.items()}

    def add_rankings(self, unit: str, rankings: list[Ranking]) -> None:
        support = np.array([[ranking.support for ranking in rankings]])
        for metric, interpolated in ((f"{unit}_ap", False), (f"{unit}_ap_interpolated", True)):
            self.add_metric(metric, np.array([[ranking.compute_ap(interpolated) for ranking in rankings]]), support)
        if unit != "event":  # events have no true negatives
            self.add_metric(f"{unit}_auroc", np.array([[ranking.compute_auroc() for ranking in rankings]]), support)
        for name, ranking in zip(self._ground_truth.classes, rankings, strict=True):
            curve = np.array(ranking.compute_curve())
            indices = np.linspace(0, curve.shape[1] - 1, min(curve.shape[1], _MAX_CURVE_POINTS)).round().astype(int)
            self.metrics.curves.setdefault(name, {})[unit] = curve[:, indices]

    def add_scored_items(self, unit: str, items_by_class: list[ScoredItems], positives: np.ndarray) -> None:
        """Like `add_rankings`, with confidence intervals for AP. `positives` has shape (recordings, classes)."""
        rankings, samples = [], []
        for items, support in zip(items_by_class, positives.T, strict=True):
            rankings.append(rank_scores(items.score, items.is_positive, support.sum()))
            recording_indices = self._ground_truth.get_recording_indices(items.position)
            samples.append(bootstrap.resample_ap(items, recording_indices, support, self.weights))
        self.add_rankings(unit, rankings)
        min_interval = bootstrap.compute_ranking_interval
        self.add_metric(f"{unit}_ap", np.transpose(samples), self.weights @ positives, min_interval=min_interval)
