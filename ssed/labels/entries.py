"""The content of a label file, before it is matched to recordings."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from ssed.errors import InputError
from ssed.structures.events import Event


class NotLabelsError(InputError):
    """A file in none of the label formats, such as notes or a list of classes."""


class Entry(NamedTuple):
    """One row of a label file."""

    file: str  # the name of the recording, or ""
    event: Event | None  # None: the recording is annotated and has no events
    clock: datetime | None = None  # the origin of the event's times, for a label in clock time
    path: str = ""  # the recording's path, if the row has one in addition to the name
    file_start: float = 0.0  # the recording's onset on the timeline of a multi-file Raven table
    is_rejected: bool = False  # a reviewer rejected the row: `event` is a negative interval for its class
    is_real_time: bool = False  # as in detections.csv; other times and frequencies are those of playback
    is_uncertain: bool = False  # unreviewed or unknown: `event` has no class, and must not get a default one


class LabelFile(NamedTuple):
    """Rows are parsed, and may raise InputError, as `entries` is iterated."""

    entries: Iterable[Entry]
    identifies_recordings: bool  # by name or clock time, so the file's name need not match a recording's
    lacks_class_column: bool = False  # has times but no standard class column, like a list of deployments
