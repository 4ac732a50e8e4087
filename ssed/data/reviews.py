"""Reviews as training data: positives, negatives for one class, and masked context around them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ssed.audio import compute_fingerprint, probe
from ssed.data.annotated import AnnotatedRecording, LabelOptions
from ssed.data.duplicates import group_duplicates
from ssed.data.holdout import GAP_SECONDS
from ssed.errors import InputError
from ssed.labels.reviews import ReviewLog
from ssed.structures.events import AnnotatedInterval, Event
from ssed.structures.intervals import Interval, clip_events, intersect_intervals, merge_intervals, subtract_intervals

logger = logging.getLogger(__name__)

NO_CLASS = ""  # the label of an interval that is input to the model, but masked for every class
MIN_CONTEXT_SECONDS, MAX_CONTEXT_SECONDS, CONTEXT_DURATION_RATIO = 3.0, 60.0, 10  # before and after an event


def add_reviews(
    train: Sequence[AnnotatedRecording], held_out: Sequence[AnnotatedRecording], path: Path, options: LabelOptions
) -> tuple[list[AnnotatedRecording], str]:
    """Return the training recordings with the reviews in `path`, and a summary note.

    Reviews are selected by a detector's scores, so they would bias validation or test metrics.
    """
    if not path.is_file():
        raise InputError(path, "no such review file")
    review_log, held_out_intervals = ReviewLog(path), defaultdict[str, list[Interval]](list)
    train_indices = {compute_fingerprint(recording.info.path): index for index, recording in enumerate(train)}
    for recording in held_out:
        padded = [(onset - GAP_SECONDS, offset + GAP_SECONDS) for onset, offset, _ in recording.annotated_intervals]
        held_out_intervals[compute_fingerprint(recording.info.path)] += padded
    recordings, external, counts = list(train), [], {}

    for fingerprint, file in review_log.recordings.items():
        if not (state := review_log.get_state(fingerprint)).decisions:
            continue
        if (index := train_indices.get(fingerprint)) is not None:
            recording = train[index]
        elif file.is_file() and compute_fingerprint(file) == fingerprint:
            recording = AnnotatedRecording(probe(file, options.clock), (), ())
        else:
            logger.warning("%s: is missing or has changed, so its reviews are excluded", file)
            continue
        allowed = subtract_intervals([(0.0, recording.info.duration)], merge_intervals(held_out_intervals[fingerprint]))
        positives, negatives = (
            [Event(*event[:2], options.rename.get(event.label, event.label)) for event in clip_events(events, allowed)]
            for events in (state.positives, state.negatives)
        )
        if not positives and not negatives:
            continue
        counts[recording.info.path] = len(positives), len(negatives)
        if index is None:
            external.append(merge_reviews(recording, positives, negatives, allowed))
        else:
            recordings[index] = merge_reviews(recording, positives, negatives, allowed)

    for group in group_duplicates([*external, *held_out]) if external else ():  # exclude copies of held-out audio
        members = [member.recording for member in group if any(member.recording is item for item in external)]
        if len(members) == len(group):
            recordings += members
        else:
            counts |= {recording.info.path: (0, 0) for recording in members}
    positive_count, negative_count = (sum(pair[index] for pair in counts.values()) for index in (0, 1))
    note = f"Reviews in training: {positive_count:,} positive and {negative_count:,} negative."
    return recordings, f"{note} Any in validation or test audio are excluded."


def merge_reviews(
    recording: AnnotatedRecording, positives: list[Event], negatives: list[Event], allowed: list[Interval]
) -> AnnotatedRecording:
    """Add reviews, with context within `allowed`. Existing events take precedence over positives of the same class."""
    labelled = {
        label: merge_intervals(event for event in recording.events if event.label == label)
        for label in {event.label for event in positives}
    }
    new_events = [event for event in positives if not any(intersect_intervals(*event[:2], labelled[event.label]))]
    annotated = [*recording.annotated_intervals, *(AnnotatedInterval(*event[:3]) for event in negatives)]
    context = merge_intervals(
        interval
        for event in (*positives, *negatives)
        for interval in intersect_intervals(*_add_context(event), allowed)
    )
    masked = [AnnotatedInterval(*item, NO_CLASS) for item in subtract_intervals(context, merge_intervals(annotated))]
    return recording.replace_labels([*recording.events, *new_events], [*annotated, *masked])


def _add_context(event: Event) -> Interval:
    seconds = min(max(CONTEXT_DURATION_RATIO * (event.offset - event.onset), MIN_CONTEXT_SECONDS), MAX_CONTEXT_SECONDS)
    return event.onset - seconds, event.offset + seconds
