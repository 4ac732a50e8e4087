"""Scoring a bounded sample of annotated audio as inference would, and tuning the decoder on the validation scores."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from ssed.audio import open_audio
from ssed.data.annotated import AnnotatedRecording, sample_excerpts
from ssed.evaluation.metrics.validation import compute_event_f1, compute_segment_map
from ssed.inference.detector import BLOCK_FRAMES
from ssed.inference.scorers import Scorer
from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.events import to_samples
from ssed.structures.intervals import intersect_intervals, merge_intervals, sum_durations
from ssed.structures.scores import Scores

logger = logging.getLogger(__name__)

MAX_SEGMENT_SECONDS = 600.0
MAX_TUNING_SCORES, MAX_TUNING_WINDOWS = 30_000_000, 20_000  # for a frame-level model, and for a windowed one

type ScoredSegments = list[tuple[AnnotatedRecording, Scores]]


def score_validation(
    scorer: Scorer,
    recordings: Sequence[AnnotatedRecording],
    classes: Sequence[str],
    unlabelled_classes: Collection[str] = (),
    clip_threshold: float | None = None,
) -> ScoredSegments:
    """`clip_threshold` is `MODEL.THRESHOLD`, for a model that was trained on clips."""
    grid, is_frame_level = scorer.grid, scorer.description.family.is_frame_level
    max_frame_count = MAX_TUNING_SCORES / len(classes) if is_frame_level else MAX_TUNING_WINDOWS
    scored = score_segments(scorer, sample_segments(recordings, max_frame_count * grid.hop_seconds))
    if clip_threshold is not None:
        # A perfect clip classifier extends every event by this margin. Thresholds that removed it would lose events.
        margin = (0.5 - min(clip_threshold, 0.5)) * grid.window / grid.sample_rate
        scored = [(segment.widen_events(margin), scores) for segment, scores in scored]
    if unlabelled_classes:  # their detections would count as false positives
        is_labelled = np.array([name not in unlabelled_classes for name in classes])
        scored = [(segment, replace(scores, values=scores.values * is_labelled)) for segment, scores in scored]
    return scored


def log_validation_metrics(scored: ScoredSegments, classes: Sequence[str], decoder_config: DecoderConfig) -> None:
    if any(segment.events for segment, _ in scored):
        logger.info(
            "Validation: segment mAP %.3f, event F1 %.3f with the %s decoder. The decoder was tuned on this audio, "
            "so expect lower values elsewhere.",
            compute_segment_map(scored, classes),
            compute_event_f1(scored, decoder_config),
            decoder_config.method,
        )
    if decoder_config.unvalidated:
        logger.warning("Not validated, for too few events or no detection: %s.", ", ".join(decoder_config.unvalidated))


def log_false_alarms(background: ScoredSegments, decoder_config: DecoderConfig) -> None:
    if not (hours := sum(sum_durations(segment.annotated_intervals) for segment, _ in background) / 3600):
        logger.info("False alarms at other sites are unknown: there was no held-out background audio (--background).")
        return
    counts = Counter(event.label for _, scores in background for event in decode_events(scores, decoder_config))
    rates = ", ".join(f"{name} {count / hours:.1f}" for name, count in counts.most_common())
    logger.info(
        "False alarms per hour in %.1f min of background, on which the thresholds were tuned: %s.",
        60 * hours,
        rates + "; none for the other classes" * (len(counts) < len(decoder_config.classes)) if counts else "none",
    )


def sample_segments(recordings: Sequence[AnnotatedRecording], max_seconds: float) -> list[AnnotatedRecording]:
    """Split the annotated audio into contiguous segments, and return a random sample of up to `max_seconds`."""
    excerpts = sample_excerpts(recordings, min(MAX_SEGMENT_SECONDS, max_seconds), max_seconds, np.random.default_rng(0))
    return [recordings[index].restrict_to([interval]) for index, interval in excerpts]


def sample_event_segments(
    recordings: Sequence[AnnotatedRecording], classes: Sequence[str], seconds: float, count: int
) -> list[AnnotatedRecording]:
    """Return about `count` segments of up to `seconds`, centred on event onsets and stratified by class."""
    by_class = defaultdict(list)
    for recording in recordings:
        for event in recording.events:
            by_class[event.label].append((recording, event.onset))
    count_per_class, segments = max(count // len(classes), 2), []
    for name in classes:
        for recording, onset in by_class[name][:: len(by_class[name]) // count_per_class + 1]:
            annotated = merge_intervals(recording.annotated_intervals)
            intervals = intersect_intervals(onset - seconds / 2, onset + seconds / 2, annotated)
            segments += [recording.restrict_to([interval]) for interval in intervals]
    return segments


def score_segments(scorer: Scorer, segments: Sequence[AnnotatedRecording]) -> ScoredSegments:
    progress_bar = tqdm(segments, "Scoring", leave=False, disable=None, delay=2)
    return [(segment, _score_segment(scorer, segment)) for segment in progress_bar]


def _score_segment(scorer: Scorer, segment: AnnotatedRecording) -> Scores:
    grid, rate, intervals = scorer.grid, segment.info.sample_rate, segment.annotated_intervals
    first_frame = to_samples(intervals[0].onset, grid.sample_rate) // grid.hop
    onset = first_frame * grid.hop_seconds
    start, stop = to_samples(onset, rate), to_samples(max(interval.offset for interval in intervals), rate)
    with open_audio(segment.info.path) as audio:
        blocks = (audio.read(first, min(BLOCK_FRAMES, stop - first)) for first in range(start, stop, BLOCK_FRAMES))
        scores = Scores.concatenate(scorer.score_blocks(blocks, rate))
    return Scores(scores.values, grid, first_frame, onset + scores.end)
