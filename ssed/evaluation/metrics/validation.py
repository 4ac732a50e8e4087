"""The validation metrics that training monitors."""

from collections.abc import Sequence

import numpy as np

from ssed.data.corpus import AnnotatedRecording
from ssed.evaluation.ground_truth import GroundTruthIndex
from ssed.evaluation.matching import match_by_iou
from ssed.evaluation.metrics.ranking import compute_nanmean, rank_scores, safe_divide
from ssed.evaluation.predictions import SegmentAccumulator
from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.scores import Scores

ValidationScores = Sequence[tuple[AnnotatedRecording, Scores]]


def build_ground_truth(validation: ValidationScores, classes: Sequence[str]) -> GroundTruthIndex:
    """Index the ground truth within the scored time range of every recording."""
    time_ranges = [(scores.first_frame * scores.grid.hop_seconds, scores.end) for _, scores in validation]
    return GroundTruthIndex([recording for recording, _ in validation], classes, time_ranges)


def compute_segment_map(validation: ValidationScores, classes: Sequence[str]) -> float:
    """Return the AP of 1 s segments, averaged over the classes with events, or NaN if there are no events."""
    segments = SegmentAccumulator(build_ground_truth(validation, classes))
    for index, (_, scores) in enumerate(validation):
        segments.add_scores(index, scores)
    rankings = (rank_scores(items.score, items.is_positive) for items in segments.iter_classes())
    return float(compute_nanmean(np.array([ranking.compute_ap() for ranking in rankings])))


def compute_event_f1(validation: ValidationScores, config: DecoderConfig) -> float:
    """Return the micro-averaged event F1 at an IoU of 0.5, or NaN if there are neither events nor detections."""
    ground_truth = build_ground_truth(validation, config.classes)
    detections = ground_truth.index_events(decode_events(scores, config) for _, scores in validation)
    hit_count = int(np.count_nonzero(match_by_iou(detections, ground_truth.events) >= 0))
    return float(safe_divide(2 * hit_count, len(detections.start) + len(ground_truth.events.start)))
