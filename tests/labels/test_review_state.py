"""How decisions apply to detections and to one another, by interval and class."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssed.labels.decisions import Review
from ssed.labels.overlaps import EventIndex, is_nested
from ssed.labels.review_state import ReviewState
from ssed.structures.events import Event

FIRST, SECOND, JOINED = Event(1, 2, "owl"), Event(2.5, 3.5, "owl"), Event(0.9, 3.6, "owl")


def build_state(*decisions):
    return ReviewState(
        tuple(Review(str(index), "f", status, event, event) for index, (status, event) in enumerate(decisions))
    )


def build_score_reader(*calls, background=0.05):
    def read_scores(event):
        times = np.arange(event.onset + 0.005, event.offset, 0.01)
        return np.where(sum((call.onset < times) & (times < call.offset) for call in calls), 0.9, background)

    return read_scores


@pytest.mark.parametrize(
    ("decisions", "detections", "expected"),
    [
        ([("rejected", FIRST), ("rejected", SECOND)], [JOINED], []),
        ([("accepted", FIRST), ("accepted", SECOND)], [JOINED], [FIRST, SECOND]),
        ([("accepted", FIRST), ("unsure", SECOND)], [JOINED], [FIRST, SECOND]),
        ([("rejected", FIRST)], [JOINED], [Event(2, 3.6, "owl")]),
        ([("rejected", JOINED)], [FIRST, SECOND], []),
        ([("accepted", JOINED)], [FIRST, SECOND], [JOINED]),
        ([("rejected", JOINED)], [FIRST._replace(label="dove")], [FIRST._replace(label="dove")]),
        ([("rejected", FIRST)], [Event(1.9, 2.9, "owl")], [Event(1.9, 2.9, "owl")]),
        ([("unsure", FIRST)], [], []),
        ([("accepted", FIRST), ("rejected", FIRST)], [FIRST], []),
        ([("accepted", FIRST), ("accepted", SECOND), ("accepted", JOINED)], [JOINED], [FIRST, SECOND]),
        ([("accepted", FIRST), ("accepted", SECOND), ("unsure", JOINED)], [JOINED], [FIRST, SECOND]),
        ([("accepted", JOINED), ("accepted", FIRST)], [FIRST, SECOND], [JOINED]),
        ([("accepted", JOINED), ("rejected", FIRST)], [FIRST, SECOND], [Event(2, 3.6, "owl")]),
        ([("rejected", JOINED), ("accepted", FIRST)], [FIRST, SECOND], [FIRST]),
    ],
)
def test_decisions_apply_to_the_interval_and_class_that_they_cover(decisions, detections, expected):
    state = build_state(*decisions)
    assert state.apply_to(detections) == state.apply_to(detections, build_score_reader(FIRST, SECOND)) == expected


def test_a_short_unreviewed_call_between_reviewed_ones_is_kept_by_its_score_peak():
    state = build_state(("rejected", FIRST), ("rejected", SECOND))
    read_scores = build_score_reader(FIRST, Event(2.2, 2.3, "owl"), SECOND)
    assert state.apply_to([JOINED], read_scores) == [Event(2, 2.5, "owl")]


def test_a_long_remainder_is_kept_unless_it_is_silent():
    state, bout = build_state(("rejected", FIRST)), Event(1, 30, "owl")
    assert state.apply_to([bout], build_score_reader(bout)) == [Event(2, 30, "owl")]
    assert state.apply_to([bout], build_score_reader(FIRST, background=0)) == []


@pytest.mark.parametrize(
    ("distinct_from", "detection", "expected_count"),
    [((FIRST,), FIRST, 2), ((), FIRST, 1), ((), Event(0.5, 2.8, "owl"), 1), (None, FIRST, 1), (None, JOINED, 2)],
)
def test_an_added_event_covers_only_detections_that_it_was_not_drawn_over(distinct_from, detection, expected_count):
    state = ReviewState((Review("1", "f", "accepted", Event(1.1, 2.1, "owl"), distinct_from=distinct_from),))
    assert len(state.apply_to([detection])) == expected_count


def test_duplicate_decisions_of_format_1_count_once_in_a_sample():
    decisions = enumerate(("accepted", "accepted", "rejected"))
    state = ReviewState(tuple(Review(str(i), "f", status, FIRST, FIRST, sample="s") for i, status in decisions))
    assert state.samples == {"s": {FIRST: state.history[2]}}
    assert (state.decisions, state.positives, state.negatives) == ([state.history[2]], [], [FIRST])


@given(st.lists(st.tuples(st.floats(0.01, 5), st.floats(0.1, 2), st.booleans(), st.booleans()), min_size=1))
def test_joining_fully_reviewed_calls_in_any_way_gives_the_accepted_ones(specifications):
    calls, boundaries = [], [0]
    for pause, duration, _, starts_detection in specifications:
        if calls and starts_detection:
            boundaries.append(len(calls))
        onset = pause + (calls[-1].offset if calls else 0)
        calls.append(Event(onset, onset + duration, "owl"))
    decisions = [("accepted" if row[2] else "rejected", call) for row, call in zip(specifications, calls, strict=True)]
    joined = [Event(calls[i].onset, calls[j - 1].offset, "owl") for i, j in pairwise([*boundaries, len(calls)])]
    events = build_state(*decisions).apply_to(joined, build_score_reader(*calls, background=0))
    assert events == [call for status, call in decisions if status == "accepted"]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12), st.sampled_from("ab"))))
def test_the_index_finds_what_a_linear_search_finds(rows):
    events = [Event(onset, onset + duration, label) for onset, duration, label in rows]
    index = EventIndex((event, None) for event in events)
    for query in events:
        expected = [event for event in events if event.label == query.label and is_nested(event, query)]
        assert sorted(event for event, _ in index.find_nested(query)) == sorted(expected)
