"""The request bodies of the JSON API."""

import unicodedata
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from ssed.review.session import ReviewItem
from ssed.structures.events import Event

NonNegative = Annotated[float, Field(ge=0, le=1e9)]  # seconds or hertz
Pixels = Annotated[int, Field(ge=1, le=4096)]


def _normalize_class_name(text: str) -> str:
    """Normalize as the label readers do."""
    if not (name := unicodedata.normalize("NFC", text).strip()) or len(name) > 1000:
        raise ValueError("a class needs a name, of at most 1,000 characters")
    return name


class BrowseRequest(BaseModel):
    directory: str | None = None


class DetectRequest(BaseModel):
    detector: str
    audio: list[str] = Field(min_length=1)


class TrainRequest(BaseModel):
    data_directory: str
    name: str
    settings: str = ""  # a config key and its value on each line
    with_reviews: bool = False
    same_classes: bool = False
    class_directories: bool = False


class ThresholdRequest(BaseModel):
    label: str
    threshold: float


class TimeRange(BaseModel):
    recording_index: int
    start: NonNegative
    end: NonNegative

    @model_validator(mode="after")
    def _check_duration(self) -> Self:
        if self.end <= self.start:
            raise ValueError(f"end ({self.end}) must be greater than start ({self.start})")
        return self


class ViewRequest(TimeRange):
    labels: list[str]
    width: Pixels


class SpectrogramRequest(TimeRange):
    min_hz: NonNegative
    max_hz: NonNegative
    width: Pixels
    height: Annotated[int, Field(ge=1, le=1024)]

    @model_validator(mode="after")
    def _check_bandwidth(self) -> Self:
        if self.max_hz < self.min_hz + 1:
            raise ValueError(f"max_hz ({self.max_hz}) must be at least min_hz ({self.min_hz}) + 1")
        return self


class AudioRequest(TimeRange):
    speed: Annotated[float, Field(ge=0.05, le=20)] = 1


class AdjacentItemRequest(BaseModel):
    recording_index: int
    labels: list[str]
    after: tuple[float, str, float]
    backwards: bool


class NextItemRequest(BaseModel):
    label: str
    order: Literal["uncertain", "sample"]


class EventSchema(BaseModel):
    onset: NonNegative
    offset: NonNegative
    label: Annotated[str, AfterValidator(_normalize_class_name)]
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None

    @model_validator(mode="after")
    def _check_duration(self) -> Self:
        if self.offset <= self.onset:
            raise ValueError("an event must end after it starts")
        return self

    def to_event(self) -> Event:
        return Event(self.onset, self.offset, self.label, self.confidence)


class DecisionRequest(EventSchema):
    recording_index: int
    status: Literal["accepted", "rejected", "unsure"]
    detected_event: EventSchema | None = None
    decision_id: str | None = None
    sample: str | None = None
    client_id: str = ""  # identifies the browser tab
    visible_labels: list[str] | None = None  # the classes whose detections the tab shows; None is all
    visible_ids: list[str] | None = None  # the decisions that it shows; None is all

    def to_item(self) -> ReviewItem:
        detection = self.detected_event.to_event() if self.detected_event else None
        return ReviewItem(self.recording_index, self.to_event(), detection, self.decision_id, sample=self.sample)


class UndoRequest(BaseModel):
    client_id: str = ""
