"""The state of one recording's reviews: the effective decisions, their events, and the detections that they cover."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from ssed.labels.decisions import ACCEPTED, REJECTED, UNSURE, Review
from ssed.labels.overlaps import EventIndex, ScoreReader, get_duration, is_nested, is_same_event, subtract_events
from ssed.structures.events import Event


class ReviewState:
    """Immutable, so threads can share it. `history` is in chronological order, without undone decisions."""

    def __init__(self, history: tuple[Review, ...] = ()) -> None:
        self.history = history

    @cached_property
    def decisions(self) -> list[Review]:
        """The effective decisions, which nothing has replaced, in chronological order."""
        return [decision for index, decision in enumerate(self.history) if self._final_indices[index] == index]

    @cached_property
    def samples(self) -> dict[str, dict[Event, Review]]:
        """By sample name, the effective decision on each drawn detection."""
        samples: defaultdict[str, dict[Event, Review]] = defaultdict(dict)
        for decision, final_index in zip(self.history, self._final_indices, strict=True):
            if decision.sample and decision.detected_event:
                samples[decision.sample][decision.detected_event._replace(confidence=None)] = self.history[final_index]
        return dict(samples)

    @cached_property
    def resolved(self) -> list[Review]:
        """The effective decisions without duplicates, with `reviewed_event` trimmed where another overrides a part."""
        return [
            decision._replace(reviewed_event=event)
            for decision in self.decisions
            if (decision.detected_event or decision.status != REJECTED) and not self._is_duplicate(decision)
            for event in self._trim_event(decision.reviewed_event, decision)
        ]

    @cached_property
    def positives(self) -> list[Event]:
        return [decision.reviewed_event for decision in self.resolved if decision.status == ACCEPTED]

    @cached_property
    def negatives(self) -> list[Event]:
        false_positives = ((event, decision) for event, decision in self._detections if decision.is_false_positive)
        return [part for event, decision in false_positives for part in self._trim_event(event, decision)]

    @cached_property
    def covered(self) -> list[tuple[Event, Review]]:
        """Every interval and class on which there is an effective decision."""
        edited = (decision for decision in self.decisions if decision.reviewed_event != decision.detected_event)
        return self._detections + [(review.reviewed_event, review) for review in edited if review.status != REJECTED]

    def get_successor(self, decision_id: str) -> Review | None:
        """Return the effective decision that has this id, or that replaced the one with it."""
        indices = (index for index, decision in enumerate(self.history) if decision.id == decision_id)
        return next((self.history[self._final_indices[index]] for index in indices), None)

    def find_decision(self, detection: Event) -> Review | None:
        """Return the effective decision on the same sound as `detection`."""
        for _, decision in self._find_covering(detection):
            event = decision.detected_event or decision.reviewed_event
            if event.label == detection.label and is_same_event(event, detection):
                return decision
        return None

    def find_contradicted(self, false_positive: Event) -> list[Review]:
        """Return the decisions that accepted a detection within `false_positive` as its class."""
        return [
            decision
            for event, decision in self._find_covering(false_positive)
            if decision.detected_event and decision.status == ACCEPTED and event == decision.reviewed_event
            if get_duration(event) < get_duration(false_positive) or is_same_event(event, false_positive)
        ]

    def subtract_reviewed(self, detection: Event, read_scores: ScoreReader | None = None) -> list[Event]:
        """Return the parts of `detection` that are still to be reviewed."""
        return subtract_events(detection, (event for event, _ in self._find_covering(detection)), read_scores)

    def apply_to(self, detections: Iterable[Event], read_scores: ScoreReader | None = None) -> list[Event]:
        """Return the accepted events, the unsure ones that are added or still detected, and the unreviewed ones."""
        detections = list(detections)
        index = EventIndex((detection, None) for detection in detections)
        unsure = [
            decision.reviewed_event
            for decision in self.resolved
            if decision.status == UNSURE and (not decision.detected_event or index.find_nested(decision.detected_event))
        ]
        unreviewed = [part for detection in detections for part in self.subtract_reviewed(detection, read_scores)]
        return sorted([*self.positives, *unsure, *unreviewed], key=lambda event: event[:3])

    @cached_property
    def _final_indices(self) -> list[int]:
        """For each entry of `history`, the index of the effective decision that it resolves to."""
        events = (decision.detected_event for decision in self.history)
        detections = EventIndex((event, index) for index, event in enumerate(events) if event)
        successors, index_by_id = list(range(len(self.history))), dict[str, int]()
        for index, decision in enumerate(self.history):
            earlier = [index_by_id[key] for key in (decision.id, *decision.replaces) if key in index_by_id]
            if detected := decision.detected_event:
                earlier += [i for event, i in detections.find_nested(detected) if is_same_event(event, detected)]
            for other in earlier:
                if other < index and successors[other] == other:
                    successors[other] = index
            index_by_id[decision.id] = index
        for index in reversed(range(len(successors))):
            successors[index] = successors[successors[index]]
        return successors

    @cached_property
    def _detections(self) -> list[tuple[Event, Review]]:
        return [(decision.detected_event, decision) for decision in self.decisions if decision.detected_event]

    @cached_property
    def _coverage_index(self) -> EventIndex[Review]:
        return EventIndex(self.covered)

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {decision.id: rank for rank, decision in enumerate(self.decisions)}

    def _find_covering(self, event: Event) -> list[tuple[Event, Review]]:
        return [item for item in self._coverage_index.find_nested(event) if _can_cover(item[1], event)]

    def _is_later(self, decision: Review, other: Review) -> bool:
        return self._ranks[decision.id] > self._ranks[other.id]

    def _find_accepted(self, decision: Review) -> list[Review]:
        """Return the other acceptances that describe the sound of `decision`, a part of it, or more than it."""
        return [
            other
            for event, other in self._find_covering(decision.reviewed_event)
            if other.status == ACCEPTED and event == other.reviewed_event and other is not decision
            if _can_cover(decision, event)
        ]

    def _is_group(self, decision: Review) -> bool:
        """Whether it spans several accepted events, which then count instead of it."""
        events = (other.reviewed_event for other in self._find_accepted(decision))
        parts = [event for event in events if _is_shorter(event, decision.reviewed_event)]
        return any(not is_nested(part, parts[0]) for part in parts)

    def _is_duplicate(self, decision: Review) -> bool:
        """Whether another acceptance counts instead, as after a change of threshold, detector or class."""
        if decision.status == REJECTED or not (others := self._find_accepted(decision)):
            return False
        if decision.status == UNSURE or self._is_group(decision):
            return True
        return any(
            self._is_later(other, decision)
            if is_same_event(other.reviewed_event, decision.reviewed_event)
            else _is_shorter(decision.reviewed_event, other.reviewed_event)
            for other in others
            if not self._is_group(other)
        )

    def _trim_event(self, event: Event, decision: Review) -> list[Event]:
        """Subtract the later decisions with another outcome on parts of the detection."""
        if not (detected := decision.detected_event):
            return [event]
        overriding = []
        for interval, other in self._find_covering(detected):
            if interval != other.detected_event or other is decision or not is_nested(interval, event):
                continue
            is_part, is_later = _is_shorter(interval, detected), self._is_later(other, decision)
            if decision.status == UNSURE:
                overrides = is_part or (is_later and other.status != UNSURE)
            elif decision.status == ACCEPTED:
                overrides = is_part and is_later and other.status != UNSURE and not _is_same_outcome(other, decision)
            else:
                overrides = is_part and is_later and other.status != REJECTED
            if overrides:
                overriding.append(interval)
        return subtract_events(event, overriding)


def _is_same_outcome(first: Review, second: Review) -> bool:
    return (first.status, first.reviewed_event.label) == (second.status, second.reviewed_event.label)


def _is_shorter(first: Event, second: Event) -> bool:
    return get_duration(first) < get_duration(second)


def _can_cover(decision: Review, event: Event) -> bool:
    """An added event never covers the events that it was drawn over."""
    if decision.detected_event:
        return True
    if decision.distinct_from is None:
        return is_same_event(decision.reviewed_event, event)
    return not any(is_nested(other, event) for other in decision.distinct_from)
