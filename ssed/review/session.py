"""A detector's results on a set of recordings, at adjustable thresholds and with the reviews applied."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from ssed.audio import compute_fingerprint, probe
from ssed.errors import InputError, SsedError
from ssed.inference.batch.names import choose_names
from ssed.inference.batch.records import RecordingState
from ssed.inference.batch.stored import read_stored_results
from ssed.inference.detector import Detector
from ssed.labels.decisions import Review
from ssed.labels.review_state import ReviewState
from ssed.labels.reviews import ReviewLog
from ssed.labels.writers import FORMATS
from ssed.review.score_index import INDEX_DIRECTORY, ClassDetections, ScoreIndex
from ssed.structures.events import Event
from ssed.structures.playback import PlaybackMap
from ssed.utils.provenance import DIGEST, record_output_digests


class ScoredRecording(NamedTuple):
    path: Path
    name: str
    record: RecordingState
    score_index: ScoreIndex
    duplicates: list[RecordingState]

    @property
    def audio_digest(self) -> str:
        """Empty for silent audio, whose digest does not identify the recording."""
        return "" if self.record.is_silent else self.record.audio_digest


class ReviewItem(NamedTuple):
    """A detection, a reviewed event, or both."""

    recording_index: int
    event: Event  # with the reviewer's class and boundaries
    detected_event: Event | None = None  # None for an added event
    decision_id: str | None = None
    status: str | None = None
    sample: str | None = None  # name of the random sample that drew the detection

    @classmethod
    def from_detection(cls, recording_index: int, detection: Event, decision: Review | None = None) -> ReviewItem:
        item = cls.from_decision(recording_index, decision) if decision else cls(recording_index, detection)
        return item._replace(detected_event=detection)

    @classmethod
    def from_decision(cls, recording_index: int, decision: Review) -> ReviewItem:
        return cls(recording_index, decision.reviewed_event, decision.detected_event, decision.id, decision.status)


class Unreviewed(NamedTuple):
    """`remainder` is `detections` minus the intervals that the decisions in `state` cover."""

    state: ReviewState
    detections: ClassDetections
    remainder: ClassDetections
    reviewed_count: int  # of the detections with no remainder


class ReviewSession:
    """`directory` is an output directory of `infer`. Recordings are addressed by their index in `recordings`."""

    def __init__(self, detector: Detector, directory: Path, depths: Mapping[str, int], reviews: ReviewLog) -> None:
        self.detector, self.decoder_config, self.reviews = detector, detector.decoder_config, reviews
        self.recordings = list(_load_recordings(detector, directory, depths))
        self.recording_indices = range(len(self.recordings))
        fingerprints = [recording.record.fingerprint for recording in self.recordings]
        # `content_key` is stored in sample names, so a rename must not change it. `key` changes with the indices.
        self.content_key = _compute_key(detector.fingerprint, sorted(fingerprints))
        self.key = _compute_key(detector.fingerprint, fingerprints, [recording.name for recording in self.recordings])
        self._detections: dict[tuple[int, str], tuple[float, ClassDetections]] = {}
        self._unreviewed: dict[tuple[int, str], Unreviewed] = {}

    def set_threshold(self, label: str, threshold: float) -> None:
        if not threshold >= (min_score := self.detector.decoder_config.min_cached_score):
            raise SsedError(f"scores below {min_score:g} were not kept, so a threshold cannot be lower")
        self.decoder_config = self.decoder_config.with_threshold({label: threshold})

    def get_recording(self, recording_index: int) -> ScoredRecording:
        if recording_index not in self.recording_indices:
            raise SsedError(f"recording_index must be from 0 to {len(self.recordings) - 1}, not {recording_index}")
        return self.recordings[recording_index]

    def get_detections(self, recording_index: int, label: str) -> ClassDetections:
        config = self.decoder_config  # read once, since another thread may set a threshold
        if label not in config.class_configs:
            raise SsedError(f"the detector has no class {label!r}")
        threshold, cached = config.class_configs[label].threshold, self._detections.get((recording_index, label))
        if not cached or cached[0] != threshold:
            cached = threshold, self.get_recording(recording_index).score_index.decode_class(label, config)
            self._detections[recording_index, label] = cached
        return cached[1]

    def check_audio(self, recording_index: int) -> Path:
        """Return the recording's path, if that file still holds the audio that was scored."""
        path, _, record, *_ = self.get_recording(recording_index)
        if not path.is_file() or compute_fingerprint(path) != record.fingerprint:
            raise InputError(path, "is missing or has changed since detection; restore it, or run Detect again")
        return path

    def link_reviews(self) -> None:
        """Attach the reviews of moved, retagged, converted and duplicate files to this session's recordings."""
        recordings = {recording.record.fingerprint: recording for recording in self.recordings}
        for target, recording in recordings.items():
            sources = [duplicate.fingerprint for duplicate in recording.duplicates]
            for source in (*sources, self.reviews.fingerprints_by_digest.get(recording.audio_digest, target)):
                if source not in recordings:
                    self.reviews.transfer_decisions(source, target, recording.path)
            self.reviews.update_path(target, recording.path, recording.audio_digest)

    def get_review_state(self, recording_index: int) -> ReviewState:
        return self.reviews.get_state(self.get_recording(recording_index).record.fingerprint)

    def get_reviewed_items(self, recording_index: int) -> list[ReviewItem]:
        decisions = self.get_review_state(recording_index).resolved
        return [ReviewItem.from_decision(recording_index, decision) for decision in decisions]

    def get_unreviewed(self, recording_index: int, label: str) -> Unreviewed:
        state, detections = self.get_review_state(recording_index), self.get_detections(recording_index, label)
        if not state.history:
            return Unreviewed(state, detections, detections, 0)
        cached = self._unreviewed.get((recording_index, label))
        if not cached or cached.state is not state or cached.detections is not detections:
            read_scores = self.get_recording(recording_index).score_index.read_scores
            intervals = (event[:2] for event, _ in state.covered if event.label == label)
            indices = {index for interval in intervals for index in detections.find_overlapping(*interval)}
            parts = {index: state.subtract_reviewed(detections.get_event(index), read_scores) for index in indices}
            cached = Unreviewed(state, detections, detections.replace_events(parts), list(parts.values()).count([]))
            self._unreviewed[recording_index, label] = cached
        return cached

    def get_events(self, recording_index: int, apply_reviews: bool = True) -> list[Event]:
        """Return the events of all classes at the current thresholds, in time order."""
        by_class = (self.get_detections(recording_index, label) for label in self.detector.classes)
        events = (detections.get_event(index) for detections in by_class for index in range(len(detections.onset)))
        state = self.get_review_state(recording_index) if apply_reviews else ReviewState()
        return state.apply_to(events, self.get_recording(recording_index).score_index.read_scores)

    def write_archive(self, file: IO[bytes], output_format: str, apply_reviews: bool = True) -> None:
        """Write a zip archive with a label file for each recording."""
        if not (writer_class := FORMATS.get(output_format)):
            raise SsedError(f"the format {output_format!r} is unknown; choose from {', '.join(FORMATS)}")
        digests = []
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for recording_index, recording in enumerate(self.recordings):
                events, text = self.get_events(recording_index, apply_reviews), io.StringIO()
                playback = self._get_playback(recording_index) if events else None
                writer_class(text, recording.path, self.detector.band, playback).write(events)
                name = (recording.name + writer_class.suffix).encode(errors="backslashreplace").decode()
                archive.writestr(name, content := text.getvalue().encode(errors="backslashreplace"))
                if events:
                    digests.append(hashlib.new(DIGEST, content).digest())
        record_output_digests(digests)  # so that training never reads these files as complete annotations

    def _get_playback(self, recording_index: int) -> PlaybackMap:
        record = self.get_recording(recording_index).record
        if record.has_gaps is False:
            return PlaybackMap(record.sample_rate, record.time_expansion)
        return probe(self.check_audio(recording_index)).playback  # the record does not hold the gaps


def _compute_key(*values: object) -> str:
    return hashlib.sha256(repr(list(values)).encode()).hexdigest()[:16]


def _load_recordings(detector: Detector, directory: Path, depths: Mapping[str, int]) -> Iterator[ScoredRecording]:
    (index_directory := directory / INDEX_DIRECTORY).mkdir(parents=True, exist_ok=True)
    names = choose_names(depths)  # the stored names also avoid collisions with recordings outside this session
    for entry, record, read_scores, duplicates in read_stored_results(directory, depths):
        index_path = index_directory / f"{record.scores_key}.npy"
        score_index = ScoreIndex(index_path, detector.classes, detector.grid, record.duration)
        if not index_path.exists():
            score_index.write(read_scores())
        yield ScoredRecording(Path(entry.path), names[entry.path], record, score_index, duplicates)
