"""The acceptance test of an int8 graph against its float graph."""

from collections.abc import Sequence

import numpy as np

from ssed.evaluation.matching import match_by_iou
from ssed.evaluation.metrics.validation import ValidationScores, build_ground_truth
from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import DecoderConfig

MIN_ACTIVE_SCORE = 0.1  # most scores are lower, and would dominate the mean error
MAX_MEAN_ERROR = 0.04
MIN_EVENT_F1 = 0.9
MAX_UNMATCHED_EVENTS = 4  # per class, beyond MIN_EVENT_F1: any error can move a marginal score across the threshold


def check_quantization_parity(
    float_scores: ValidationScores, int8_scores: ValidationScores, classes: Sequence[str], threshold: float
) -> str | None:
    """Return a message for the first class whose scores or events differ too much, or None."""
    expected, actual = (np.concatenate([scores.values for _, scores in x]) for x in (float_scores, int8_scores))
    is_active = np.maximum(expected, actual) > MIN_ACTIVE_SCORE
    errors = (abs(expected - actual) * is_active).sum(0) / np.maximum(is_active.sum(0), 1)

    index, config = build_ground_truth(float_scores, classes), DecoderConfig.from_threshold(classes, threshold)
    float_events = index.index_events(decode_events(scores, config) for _, scores in float_scores)
    int8_events = index.index_events(decode_events(scores, config) for _, scores in int8_scores)
    totals = index.count_positions(np.concatenate([float_events.start, int8_events.start])).sum(0)
    hits = index.count_positions(int8_events.start[match_by_iou(int8_events, float_events) >= 0]).sum(0)
    for name, error, unmatched, total in zip(classes, errors, totals - 2 * hits, totals, strict=True):
        if not error <= MAX_MEAN_ERROR:
            return f"scores of {name} differ by {error:.3f} on average"
        if unmatched > MAX_UNMATCHED_EVENTS + (1 - MIN_EVENT_F1) * total:
            return f"events of {name} agree with an F1 of only {1 - unmatched / total:.2f}"
    return None
