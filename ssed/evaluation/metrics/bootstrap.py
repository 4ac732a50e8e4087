"""95% confidence intervals, by bootstrap resampling of the recordings."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ssed.evaluation.metrics.ranking import ScoredItems, rank_scores, safe_divide

RESAMPLE_COUNT = 500
MIN_RECORDINGS = 5  # with fewer, the intervals are far too narrow
_MAX_THRESHOLD_COUNT = 256  # in a resampled precision-recall curve
_Z = 1.96

MinInterval = Callable[[float, float], tuple[float, float]]  # takes a value and its sample size


class Estimate(NamedTuple):
    """A metric value, NaN if undefined, and its 95% confidence interval, if available."""

    value: float
    interval: tuple[float, float] | None = None

    @staticmethod
    def from_samples(samples: np.ndarray, min_interval: MinInterval, sample_size: float) -> Estimate:
        """`samples` is the value, then its resamples. `min_interval` avoids zero width where there are no errors."""
        value, resamples = float(samples[0]), samples[1:][~np.isnan(samples[1:])]
        if math.isnan(value) or not len(resamples):
            return Estimate(value)
        low, high = np.quantile(resamples, [0.025, 0.975]).tolist()
        lower_bound, upper_bound = min_interval(value, max(float(sample_size), 1e-9))
        return Estimate(value, (min(low, lower_bound), max(high, upper_bound)))


def compute_wilson_interval(proportion: float, trial_count: float) -> tuple[float, float]:
    center, total = proportion * trial_count + _Z**2 / 2, trial_count + _Z**2
    radius = _Z * math.sqrt(max(proportion * (1 - proportion), 0) * trial_count + _Z**2 / 4)
    return max((center - radius) / total, 0), min((center + radius) / total, 1)


def compute_ranking_interval(average_precision: float, event_count: float) -> tuple[float, float]:
    """Average precision varies less than a proportion, so only the Wilson bounds of no hit and of no miss apply."""
    margin = _Z**2 / (event_count + _Z**2)
    return min(average_precision, 1 - margin), max(average_precision, margin)


def compute_poisson_interval(rate: float, exposure: float) -> tuple[float, float]:
    root = math.sqrt(rate * exposure + _Z**2 / 4)
    return (root - _Z / 2) ** 2 / exposure, (root + _Z / 2) ** 2 / exposure


def compute_signed_rate_interval(rate: float, exposure: float) -> tuple[float, float]:
    """Apply the Poisson bound for a count of zero in both directions."""
    return rate - _Z**2 / exposure, rate + _Z**2 / exposure


def sample_weights(recording_count: int) -> np.ndarray:
    """Return seeded multiplicities of shape (1 + resamples, recordings). Row 0 is all ones."""
    size = RESAMPLE_COUNT if recording_count >= MIN_RECORDINGS else 0
    weights = np.random.default_rng(0).multinomial(recording_count, np.full(recording_count, 1 / recording_count), size)
    return np.vstack([np.ones(recording_count), weights])


def resample_ap(items: ScoredItems, recordings: np.ndarray, support: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the AP for every row of `weights`. `recordings` are indices by item, and `support` is by recording."""
    thresholds = np.unique(items.score[items.is_positive])
    thresholds = thresholds[:: max(math.ceil(len(thresholds) / _MAX_THRESHOLD_COUNT), 1)]
    bins = len(thresholds) - thresholds.searchsorted(items.score, "right")  # by descending score
    hits, totals = (
        coo_array((counts, (bins, recordings)), (len(thresholds) + 1, len(support))).tocsr() @ weights.T
        for counts in (items.is_positive.astype(float), np.ones(len(bins)))
    )
    precision_sums = (hits * hits.cumsum(axis=0) / np.maximum(totals.cumsum(axis=0), 1)).sum(axis=0)
    samples = safe_divide(precision_sums, weights @ support)
    exact_ap = rank_scores(items.score, items.is_positive, support.sum()).compute_ap()
    return np.clip(samples + (exact_ap - samples[0]), 0, 1)  # binning biases all samples about equally
