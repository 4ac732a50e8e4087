"""The orders in which items are reviewed, and the precision that a random sample estimates."""

import math
import zlib
from collections import defaultdict
from datetime import datetime, time
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from ssed.labels.decisions import ACCEPTED, UNSURE, Review
from ssed.labels.overlaps import is_same_event
from ssed.review.session import ReviewItem, ReviewSession

CONFIDENCE_BIN_COUNT = 5
INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

SortKey = tuple[float, str, float]  # onset, class, offset


class PrecisionEstimate(NamedTuple):
    """Of one class at one threshold, with Wilson's 95% interval. `sample_size` excludes the unsure decisions."""

    threshold: float
    true_positives: int
    sample_size: int
    unsure_count: int
    interval: tuple[float, float] | None


def find_adjacent_item(
    session: ReviewSession, recording_index: int, labels: list[str], after: SortKey, backwards: bool
) -> ReviewItem | None:
    """Return the item that follows the sort key `after` in a recording, or the one that precedes it."""
    items = session.get_reviewed_items(recording_index)
    for label in labels:
        remainder = session.get_unreviewed(recording_index, label).remainder
        index = int(remainder.onset.searchsorted(after[0]))
        indices = range(max(index - 1, 0), min(index + 2, len(remainder.onset)))
        items += [ReviewItem.from_detection(recording_index, event) for event in map(remainder.get_event, indices)]
    if backwards:
        return max((item for item in items if _get_sort_key(item) < after), key=_get_sort_key, default=None)
    return min((item for item in items if _get_sort_key(item) > after), key=_get_sort_key, default=None)


def find_least_certain_item(session: ReviewSession, label: str) -> ReviewItem | None:
    """Return the unreviewed detection with the lowest confidence."""
    items = [
        ReviewItem.from_detection(recording_index, remainder.get_event(int(remainder.confidence.argmin())))
        for recording_index in session.recording_indices
        if len((remainder := session.get_unreviewed(recording_index, label).remainder).onset)
    ]
    return min(items, key=lambda item: item.event.confidence or 0, default=None)


def draw_sample_item(session: ReviewSession, label: str) -> ReviewItem | None:
    """Return the first detection of the class's random sample that has no decision within that sample.

    No item can be skipped, and one that was reviewed outside the sample is drawn again, so the reviewer adds no bias.
    """
    strata = [_compute_strata(session, index, label) for index in session.recording_indices]
    starts = np.cumsum([0, *(recording_strata.shape[1] for recording_strata in strata)])
    # Stored with each decision. Another detector, threshold or set of recordings is another population.
    name = f"{session.content_key}@{session.decoder_config.class_configs[label].threshold!r}"
    for position in compute_stratified_order(np.hstack(strata), zlib.crc32(f"{name}{label}".encode())):
        index = int(starts.searchsorted(position, "right")) - 1
        detection = session.get_detections(index, label).get_event(position - starts[index])
        state = session.get_review_state(index)
        if not any(drawn.label == label and is_same_event(drawn, detection) for drawn in state.samples.get(name, ())):
            return ReviewItem.from_detection(index, detection, state.find_decision(detection))._replace(sample=name)
    return None


def compute_stratified_order(strata: np.ndarray, seed: int) -> np.ndarray:
    """Return a permutation of the columns of `strata` of which every prefix is a proportional stratified sample.

    Columns are sorted by stratum and visited with a golden-ratio stride from a random start. Every column is equally
    likely at every position, so the sample needs no weights.
    """
    rng, item_count = np.random.default_rng(seed), max(strata.shape[1], 1)
    sorted_indices = np.lexsort([rng.random(strata.shape[1]), *strata[::-1]])
    stride = next(step for step in count(round(item_count * INVERSE_GOLDEN_RATIO)) if math.gcd(step, item_count) == 1)
    return sorted_indices[(rng.integers(item_count) + stride * np.arange(len(sorted_indices))) % item_count]


def estimate_precisions(session: ReviewSession) -> dict[str, list[PrecisionEstimate]]:
    """Return, by class, an estimate for each threshold at which the session's recordings were sampled."""
    samples: defaultdict[tuple[str, float], list[Review]] = defaultdict(list)
    for fingerprint in {recording.record.fingerprint for recording in session.recordings}:
        for name, drawn in session.reviews.get_state(fingerprint).samples.items():
            content_key, _, threshold_text = name.partition("@")
            for detection, decision in drawn.items() if content_key == session.content_key else ():
                samples[detection.label, float(threshold_text)].append(decision)
    estimates = defaultdict(list)
    for (label, threshold), reviews in sorted(samples.items()):
        true_positives = sum(review.status == ACCEPTED and review.reviewed_event.label == label for review in reviews)
        size = sum(review.status != UNSURE for review in reviews)
        interval = tuple(binomtest(true_positives, size).proportion_ci(method="wilson")) if size else None
        estimates[label].append(PrecisionEstimate(threshold, true_positives, size, len(reviews) - size, interval))
    return estimates


def _get_sort_key(item: ReviewItem) -> SortKey:
    return item.event.onset, item.event.label, item.event.offset


def _compute_strata(session: ReviewSession, recording_index: int, label: str) -> np.ndarray:
    """Return the confidence bin, site and hour of day of the detections, with shape (3, detection count)."""
    recording, detections = session.get_recording(recording_index), session.get_detections(recording_index, label)
    site = zlib.crc32(repr(recording.record.site or recording.path.parent.name).encode())
    start = datetime.fromisoformat(recording.record.start).time() if recording.record.start else time()
    hours = (start.hour * 3600 + start.minute * 60 + start.second + detections.onset) // 3600 % 24
    return np.array([detections.confidence * CONFIDENCE_BIN_COUNT // 1, np.full(len(hours), site), hours])
