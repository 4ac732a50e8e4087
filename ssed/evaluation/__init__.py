"""Evaluation metrics and threshold tuning."""

from ssed.evaluation.evaluator import evaluate
from ssed.evaluation.results import Evaluation

__all__ = ["Evaluation", "evaluate"]
