"""One review decision, and its stored form."""

import math
from typing import Any, NamedTuple

from ssed.structures.events import Event

ACCEPTED, REJECTED, UNSURE = STATUSES = "accepted", "rejected", "unsure"


class Review(NamedTuple):
    id: str  # format 1 repeats it to replace an earlier decision
    fingerprint: str  # of the recording
    status: str
    reviewed_event: Event  # with the reviewer's class and boundaries
    detected_event: Event | None = None  # as the detector returned it; None for an added event
    detector: str | None = None  # its fingerprint
    sample: str | None = None  # name of the random sample that drew the detection
    replaces: tuple[str, ...] = ()  # ids of earlier decisions
    distinct_from: tuple[Event, ...] | None = None  # the events that an added event was drawn over; None in format 1

    @property
    def is_false_positive(self) -> bool:
        """Whether the detection is a false positive: rejected, or accepted as another class."""
        if self.detected_event is None or self.status == UNSURE:
            return False
        return self.status == REJECTED or self.reviewed_event.label != self.detected_event.label

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "fingerprint": self.fingerprint,
            "verdict": self.status,
            "judged": _serialize_event(self.reviewed_event),
            "detected": self.detected_event and _serialize_event(self.detected_event),
            "detector": self.detector,
            "sample": self.sample,
            "replaces": self.replaces,
            "distinct_from": self.distinct_from and list(map(_serialize_event, self.distinct_from)),
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Review:
        if fields["verdict"] not in STATUSES:
            raise ValueError(f"verdict must be one of {', '.join(STATUSES)}, not {fields['verdict']!r}")
        distinct_from = fields.get("distinct_from")
        return cls(
            fields["id"],
            fields["fingerprint"],
            fields["verdict"],
            _parse_event(fields["judged"]),
            fields["detected"] and _parse_event(fields["detected"]),
            fields["detector"],
            fields["sample"],
            tuple(fields.get("replaces", ())),
            None if distinct_from is None else tuple(map(_parse_event, distinct_from)),
        )


def _serialize_event(event: Event) -> dict[str, Any]:
    return {"onset": event.onset, "offset": event.offset, "class": event.label, "confidence": event.confidence}


def _parse_event(fields: dict[str, Any]) -> Event:
    event = Event(float(fields["onset"]), float(fields["offset"]), fields["class"], fields["confidence"])
    if not (0 <= event.onset < event.offset < math.inf and isinstance(event.label, str) and event.label):
        raise ValueError(f"an event needs a class and 0 <= onset < offset, not {event[:3]}")
    return event
