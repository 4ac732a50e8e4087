"""Reviewing detections: sessions, sampling, the score index and the recording of decisions."""

from ssed.review.sampling import draw_sample_item, estimate_precisions, find_least_certain_item
from ssed.review.session import ReviewItem
from ssed.review.work_directory import open_work_directory

__all__ = ["ReviewItem", "draw_sample_item", "estimate_precisions", "find_least_certain_item", "open_work_directory"]
