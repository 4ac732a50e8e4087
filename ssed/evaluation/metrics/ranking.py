"""Precision-recall curves, average precision and AUROC."""

import math
from typing import NamedTuple

import numpy as np


def safe_divide(numerator: np.ndarray | float, denominator: np.ndarray | float) -> np.ndarray:
    """Return NaN where `denominator` is 0."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def compute_nanmean(values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """Return the weighted mean along the last axis, ignoring NaN."""
    return safe_divide(np.nansum(values * weights, axis=-1), (~np.isnan(values) * weights).sum(axis=-1))


class ScoredItems(NamedTuple):
    """The segments or detections of one class."""

    position: np.ndarray  # in a `GroundTruthIndex`
    score: np.ndarray
    is_positive: np.ndarray


class Ranking(NamedTuple):
    """The counts of positives and negatives by distinct score, in descending order of score."""

    positives: np.ndarray
    negatives: np.ndarray
    support: float  # includes the positives without a score

    def compute_curve(self, interpolated: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return recall and precision at the score of every positive, optionally with interpolated precision."""
        hits, false_alarms = (counts.cumsum()[self.positives > 0] for counts in (self.positives, self.negatives))
        recall, precision = safe_divide(hits, self.support), hits / (hits + false_alarms)
        return recall, np.maximum.accumulate(precision[::-1])[::-1] if interpolated else precision

    def compute_ap(self, interpolated: bool = False) -> float:
        recall, precision = self.compute_curve(interpolated)
        return float(np.diff(recall, prepend=0) @ precision) if self.support else math.nan

    def compute_auroc(self) -> float:
        higher_positives = self.positives.cumsum() - self.positives / 2
        return float(safe_divide(higher_positives @ self.negatives, self.support * self.negatives.sum()))


def rank_scores(scores: np.ndarray, is_positive: np.ndarray, support: float | None = None) -> Ranking:
    _, ranks = np.unique(-scores, return_inverse=True)
    support = is_positive.sum() if support is None else support
    return Ranking(np.bincount(ranks, is_positive), np.bincount(ranks, ~is_positive), float(support))
