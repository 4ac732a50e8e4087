"""Maximum bipartite matching of detections to reference events, which must be sorted."""

from collections import defaultdict, deque

import numpy as np

from ssed.evaluation.ground_truth import SECOND, Intervals, expand_ranges

COLLAR = SECOND // 5
OFFSET_COLLAR_FRACTION = 0.2  # of the reference event's length; the offset collar is at least COLLAR


def match_by_iou(detections: Intervals, events: Intervals) -> np.ndarray:
    """Return, by detection, the index of the event matched at an IoU of 0.5 or more, or -1."""
    rows, columns = _find_candidates(detections, events, detections.length)
    left, right = detections.take(rows), events.take(columns)
    mask = 3 * (np.minimum(left.stop, right.stop) - np.maximum(left.start, right.start)) >= left.length + right.length
    return _find_matching(detections.confidence, rows[mask], columns[mask])


def match_by_collar(detections: Intervals, events: Intervals) -> np.ndarray:
    """Like `match_by_iou`, for pairs whose onsets and offsets are within the collars."""
    rows, columns = _find_candidates(detections, events, COLLAR)
    offset_collar = np.maximum(COLLAR, OFFSET_COLLAR_FRACTION * events.length[columns])
    mask = abs(detections.stop[rows] - events.stop[columns]) <= offset_collar
    return _find_matching(detections.confidence, rows[mask], columns[mask])


def _find_candidates(detections: Intervals, events: Intervals, radius: np.ndarray | int) -> tuple[np.ndarray, ...]:
    first = events.start.searchsorted(detections.start - radius)
    return expand_ranges(first, events.start.searchsorted(detections.start + radius, "right"))


def _find_matching(confidence: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Match along the edges from detections (`rows`) to events (`columns`), by augmenting paths.

    Detections are added by descending confidence and never unmatched, so the matching is maximum at every threshold.
    """
    matched_event = np.full(len(confidence), -1)
    is_isolated = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    matched_event[rows[is_isolated]] = columns[is_isolated]
    edges: dict[int, list[int]] = defaultdict(list)
    for detection, event in zip(rows[~is_isolated].tolist(), columns[~is_isolated].tolist(), strict=True):
        edges[detection].append(event)
    matched_detection: dict[int, int] = {}
    exhausted_events: set[int] = set()  # a search through these failed once, so it always will
    for root in sorted(edges, key=lambda index: -confidence[index]):
        predecessor: dict[int, int] = {}
        queue, free_event = deque([root]), -1
        while queue and free_event < 0:
            for event in edges[detection := queue.popleft()]:
                if event not in predecessor and event not in exhausted_events:
                    predecessor[event] = detection
                    if event not in matched_detection:
                        free_event = event
                        break
                    queue.append(matched_detection[event])
        if free_event < 0:
            exhausted_events.update(predecessor)
        while free_event >= 0:
            matched_detection[free_event] = detection = predecessor[free_event]
            matched_event[detection], free_event = free_event, int(matched_event[detection])
    return matched_event
