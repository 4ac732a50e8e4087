"""Recording and undoing the decisions of several clients, such as browser tabs."""

from collections.abc import Collection
from itertools import chain
from uuid import uuid4

from ssed.errors import SsedError
from ssed.labels.decisions import ACCEPTED, REJECTED, Review
from ssed.labels.overlaps import is_nested
from ssed.review.session import ReviewItem, ReviewSession

REMOVED = "removed"  # the status of an added event whose last decision was undone; it is never stored


class DecisionRecorder:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._client_ids: dict[str, str] = {}  # by decision id, for the decisions of this process

    def record_decision(
        self,
        session: ReviewSession,
        item: ReviewItem,
        status: str,
        client_id: str = "",
        visible_labels: Collection[str] | None = None,
        visible_ids: Collection[str] | None = None,
    ) -> ReviewItem:
        """Store `status` for `item`, and return the item as it was stored.

        An added event stays distinct from the detections of `visible_labels` and the decisions in `visible_ids` that
        it overlaps, since the reviewer saw them. None means all.
        """
        index, event, detection = item.recording_index, item.event, item.detected_event
        path, state = session.check_audio(index), session.get_review_state(index)
        if detection and status == REJECTED:
            event = detection
        elif detection and (status != ACCEPTED or event.label == detection.label):
            event = detection._replace(onset=event.onset, offset=event.offset)
        previous = state.get_successor(item.decision_id) if item.decision_id else None
        if previous and detection and previous.id != item.decision_id:
            previous = None  # another client's decision may span more; on the same sound it is replaced anyway
        recording, distinct_events = session.get_recording(index), None
        if not detection:
            others = list(previous.distinct_from or ()) if previous else []
            visible = (other for other in state.resolved if visible_ids is None or other.id in visible_ids)
            others += [other.reviewed_event for other in visible if not (previous and other.id == previous.id)]
            if event.label in session.detector.classes and (visible_labels is None or event.label in visible_labels):
                remainder = session.get_unreviewed(index, event.label).remainder
                others += map(remainder.get_event, remainder.find_overlapping(event.onset, event.offset))
            nested = (other for other in others if other.label == event.label and is_nested(other, event))
            distinct_events = tuple(dict.fromkeys(nested))
        decision = Review(
            uuid4().hex,
            recording.record.fingerprint,
            status,
            event,
            detection,
            session.detector.fingerprint,
            item.sample,
            distinct_from=distinct_events,
        )
        # With all predecessors, so that the chain survives if another client undoes one of them.
        replaced_ids = [*previous.replaces, previous.id] if previous else []
        if detection and decision.is_false_positive:
            replaced_ids += [other.id for other in state.find_contradicted(detection)]
        decision = decision._replace(replaces=tuple(dict.fromkeys(replaced_ids)))
        session.reviews.add_decision(path, decision, recording.audio_digest)
        self._client_ids[decision.id] = client_id
        return ReviewItem.from_decision(index, decision)

    def undo_decision(self, session: ReviewSession, client_id: str = "") -> ReviewItem:
        """Undo the latest decision in `session` of `client_id` or of an earlier process, and return its item."""
        indices = {recording.record.fingerprint: index for index, recording in enumerate(session.recordings)}
        for undone in reversed(session.reviews.history):
            if undone.fingerprint in indices and self._client_ids.get(undone.id, client_id) == client_id:
                break
        else:
            raise SsedError("there is nothing to undo in these recordings")
        session.reviews.undo_decision(undone.id)
        state = session.get_review_state(index := indices[undone.fingerprint])
        if detection := undone.detected_event:
            item = ReviewItem.from_detection(index, detection, state.find_decision(detection))
            return item._replace(sample=undone.sample)
        successors = (decision for decision in state.decisions if undone.id in decision.replaces)
        predecessors = filter(None, map(state.get_successor, (undone.id, *undone.replaces)))
        if current := next(chain(successors, predecessors), None):
            return ReviewItem.from_decision(index, current)._replace(detected_event=None)
        return ReviewItem(index, undone.reviewed_event, status=REMOVED)
