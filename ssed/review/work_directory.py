"""The work directory: the review log, each detector's results and thresholds, and the latest selection."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ssed.audio import Clock
from ssed.errors import InputError, SsedError
from ssed.inference.batch import infer
from ssed.inference.batch.inputs import find_inputs
from ssed.inference.batch.runner import Progress
from ssed.inference.detector import Detector
from ssed.labels.reviews import ReviewLog
from ssed.review.recorder import DecisionRecorder
from ssed.review.session import ReviewSession
from ssed.utils.atomic_write import write_atomically
from ssed.utils.output_guards import lock_directory

FORMAT_VERSION = 2  # of the selection and the thresholds; version 1 had no version field
THRESHOLDS_NAME = "thresholds.json"


class Selection(NamedTuple):
    """The paths of a session's detector, and of its audio files or directories."""

    detector: str
    audio: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, "detector": self.detector, "audio": self.audio}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Selection:
        return cls(fields["detector"], fields["audio"])


class Thresholds(NamedTuple):
    by_class: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, "thresholds": self.by_class}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Thresholds:
        return cls({label: float(threshold) for label, threshold in fields["thresholds"].items()})


class WorkDirectory:
    def __init__(self, path: Path) -> None:
        self.path, self._selection_path = path, path / ".survey.json"
        self.reviews, self.recorder = ReviewLog(path / "reviews.jsonl"), DecisionRecorder()

    def open_session(self, detector_path: str | Path, *audio: str | Path, clock: Clock | None = None) -> ReviewSession:
        """Score the recordings in `audio` that have no results yet, and return a session on all that were read."""
        detector, audio_paths = Detector.load(detector_path), [Path(path).resolve() for path in audio]
        self.run_detector(detector, audio_paths, clock or Clock())
        session = self.load_session(detector, find_inputs(audio_paths).depths)
        if not session.recordings:
            raise SsedError(f"no recording in {', '.join(map(str, audio))} could be read")
        self.activate_session(session, Selection(str(detector.path.resolve()), list(map(str, audio_paths))))
        return session

    def run_detector(
        self, detector: Detector, audio: list[Path], clock: Clock, progress: Progress | None = None
    ) -> list[InputError]:
        """Return the errors of the recordings that could not be scored."""
        return infer(
            detector,
            audio,
            self._get_results_directory(detector),
            formats=(),
            timezone=clock.timezone,
            deployments=clock.deployments,
            progress=progress,
            every_window=True,  # a session shows low scores too, and may lower its thresholds to them
        ).failures

    def load_session(self, detector: Detector, depths: Mapping[str, int]) -> ReviewSession:
        """Return a session on the recordings in `depths` that have current results. Nothing is scored."""
        session = ReviewSession(detector, directory := self._get_results_directory(detector), depths, self.reviews)
        if thresholds := _read_file(directory / THRESHOLDS_NAME, Thresholds.from_dict):
            session.decoder_config = session.decoder_config.with_threshold(thresholds.by_class)
        return session

    def save_thresholds(self, session: ReviewSession) -> None:
        path = self._get_results_directory(session.detector) / THRESHOLDS_NAME
        _write_file(path, Thresholds(session.decoder_config.thresholds))

    def activate_session(self, session: ReviewSession, selection: Selection) -> None:
        """Attach earlier reviews to `session`, and store `selection` for the next start of `ssed serve`."""
        session.link_reviews()
        _write_file(self._selection_path, selection)

    def read_selection(self) -> Selection | None:
        return _read_file(self._selection_path, Selection.from_dict)

    def _get_results_directory(self, detector: Detector) -> Path:
        return self.path / ".detections" / detector.fingerprint  # hidden, so that training never reads it as labels


@contextmanager
def open_work_directory(path: str | Path) -> Iterator[WorkDirectory]:
    """Create and lock the directory. A second process would not see the decisions that this one appends."""
    with lock_directory(directory := Path(path).resolve(), "serve"):
        yield WorkDirectory(directory)


def _migrate_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 stored the thresholds at the top level, where "version" may be the name of a class."""
    if all(isinstance(value, int | float) for value in fields.values()):
        return {"version": 1, "thresholds": fields}
    return {"version": 1} | fields


def _read_file[T](path: Path, from_dict: Callable[[dict[str, Any]], T]) -> T | None:
    if not path.exists():
        return None
    try:
        if (fields := _migrate_fields(json.loads(path.read_bytes())))["version"] > FORMAT_VERSION:
            raise InputError(path, f"has version {fields['version']}, from a newer ssed; upgrade to open it")
        return from_dict(fields)
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(path, "is damaged; delete it, which loses no reviews") from None


def _write_file(path: Path, content: Selection | Thresholds) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content.to_dict()), encoding="utf-8")
