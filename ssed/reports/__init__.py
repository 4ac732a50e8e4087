"""Evaluation and activity reports, as HTML pages and tables."""

from ssed.reports.activity.api import report_activity
from ssed.reports.evaluation import report_evaluation

__all__ = ["report_activity", "report_evaluation"]
