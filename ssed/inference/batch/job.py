"""Processing one recording. A job is picklable and writes only scratch files, so it can run in any process."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ssed.audio import AudioInfo, compute_fingerprint, open_audio, probe
from ssed.errors import InputError
from ssed.inference.batch.detections import DetectionWriter
from ssed.inference.batch.identity import AudioDigest, get_file_signatures, read_excerpt
from ssed.inference.batch.records import SCORES_FORMAT, InferenceSettings, RecordingState
from ssed.inference.batch.score_table import ScoreWriter
from ssed.inference.batch.spool import Spool, Spooled, WriteError, open_spooled
from ssed.inference.detector import Detector
from ssed.inference.sparse_scores import SparseScoreWriter, read_sparse_scores
from ssed.labels.writers import FORMATS
from ssed.postprocessing.decoder import EventDecoder
from ssed.structures.events import Event
from ssed.structures.playback import Gap, PlaybackMap
from ssed.structures.scores import Scores

SUFFIXES = {name: writer.suffix for name, writer in FORMATS.items()} | {SCORES_FORMAT: ScoreWriter.suffix}

ProgressCallback = Callable[[float], None]  # receives the completed fraction, and may raise CancelledError


class Job(NamedTuple):
    path: str
    name: str
    state: RecordingState
    context_key: str
    formats: frozenset[str]
    sparse_scores: list[Spooled]  # one per channel; empty if the network must run
    settings: InferenceSettings
    scratch_directory: Path

    def get_output_name(self, output_format: str, channel: int | None) -> str:
        return self.name + (f".ch{channel}" if self.settings.channel == "each" else "") + SUFFIXES[output_format]


class StagedOutput(NamedTuple):
    """A complete output file in the scratch directory."""

    name: str
    format: str
    cache_key: str
    digest: bytes
    path: Path
    has_events: bool


@dataclass
class JobResult:
    state: RecordingState
    outputs: list[StagedOutput] = field(default_factory=list)
    rows: Spooled = b""  # of detections.csv
    sparse_scores: list[Spooled] = field(default_factory=list)  # empty unless the network ran


def run_job(detector: Detector, job: Job, on_progress: ProgressCallback = lambda _: None) -> JobResult:
    try:
        on_progress(0.0)
        return _JobProcessor(detector, job, on_progress).run()
    except WriteError, CancelledError:
        raise
    except InputError as error:
        return build_failed_result(job, error.reason)
    except Exception as error:  # no error in one recording may stop the others
        return build_failed_result(job, (isinstance(error, OSError) and error.strerror) or repr(error))


def build_failed_result(job: Job, error: str) -> JobResult:
    """The recording keeps the results of an earlier run."""
    return JobResult(replace(job.state, status="done" if job.state.scores_key else "failed", error=error))


class _JobProcessor:
    def __init__(self, detector: Detector, job: Job, on_progress: ProgressCallback) -> None:
        self.detector, self.job, self.on_progress = detector, job, on_progress
        self.path, self.settings = Path(job.path), job.settings
        self.state = replace(job.state, status="done", error="", event_count=0, settings_key=job.settings.key)
        self.result, self.rows = JobResult(self.state), Spool(job.scratch_directory)
        self.header_keys = self.settings.compute_header_key(job.path), job.context_key
        self.processed_seconds = 0.0
        self.gaps: tuple[Gap, ...] = ()

    def run(self) -> JobResult:
        state, had_gaps = self.state, self.state.has_gaps
        # The gaps of a triggered recording are not stored.
        if self.job.sparse_scores and (had_gaps or (state.header_key, state.context_key) != self.header_keys):
            self._set_header(probe(self.path, self.settings.clock))
        # The name may be all that marks a triggered recording, so a rename can change its timeline.
        if self.job.sparse_scores and had_gaps in (None, state.has_gaps):
            channels = self.settings.select_channels(state.channel_count)
            for channel, sparse_scores in zip(channels, self.job.sparse_scores, strict=True):
                with open_spooled(sparse_scores) as file:
                    self._write_events(read_sparse_scores(file), channel)
        else:
            self._score_audio()
        self.result.rows = self.rows.get_content()
        return self.result

    def _score_audio(self) -> None:
        state, settings = self.state, self.settings
        state.content_signature, state.file_signature = get_file_signatures(self.job.path)  # first: the file may grow
        state.fingerprint = compute_fingerprint(self.path)
        state.scores_key = settings.compute_scores_key(state)
        has_score_table = SCORES_FORMAT in self.job.formats
        state.min_score = settings.decoder_config.min_cached_score if has_score_table else settings.min_score
        with open_audio(self.path, settings.clock) as recording:
            self._set_header(info := recording.info)
            state.duration, channels = info.duration, settings.select_channels(info.channels)
            digest, state.digest_channel = AudioDigest(info.sample_rate), channels[0]
            for channel in channels:
                blocks = recording.blocks(self.detector.get_block_frames(info.sample_rate), channel)
                stream = self.detector.score_blocks(digest.update_from(blocks), info.sample_rate, state.min_score)
                self._write_events(self._save_scores(stream, channel), channel)
            warnings = [warning for warning in dict.fromkeys(recording.warnings) if warning not in info.warnings]
        state.audio_digest, state.is_silent = digest.hexdigest(), digest.is_silent
        state.audio_warnings = warnings + self.detector.get_band_warnings(info.sample_rate)

    def _set_header(self, info: AudioInfo) -> None:
        self.state.set_header(info)
        self.state.header_key, self.state.context_key = self.header_keys
        self.state.excerpt, self.gaps = read_excerpt(self.job.path, self.state.content_signature[0]), info.gaps

    def _save_scores(self, stream: Iterable[Scores], channel: int | None) -> Iterator[Scores]:
        """Yield `stream` unchanged, while writing the sparse scores and, if requested, the score table."""
        sparse_scores, table = Spool(self.job.scratch_directory), Spool(self.job.scratch_directory)
        sparse_writer = SparseScoreWriter(sparse_scores.binary, self.state.min_score)
        table_writer = ScoreWriter(table.binary, self.detector.classes) if SCORES_FORMAT in self.job.formats else None
        for scores in stream:
            sparse_writer.push(scores)
            if table_writer:
                table_writer.push(scores)
            yield scores
        self.state.duration = scores.end  # less than the header states, if the file is damaged
        sparse_writer.finish()
        self.result.sparse_scores.append(sparse_scores.get_content())
        if table_writer:
            self._add_output(table, SCORES_FORMAT, channel, has_events=False)

    def _write_events(self, stream: Iterable[Scores], channel: int | None) -> None:
        spools = {name: Spool(self.job.scratch_directory) for name in sorted(self.job.formats - {SCORES_FORMAT})}
        playback = PlaybackMap(self.state.sample_rate, self.state.time_expansion, self.gaps)
        writers = [FORMATS[name](spool.text, self.path, self.detector.band, playback) for name, spool in spools.items()]
        row_writer = DetectionWriter(self.rows.text, self.job.path, self.state.start)
        initial_count = self.state.event_count
        for events in filter(None, self._decode_events(stream)):
            if channel:
                events = [Event(*event[:-1], channel) for event in events]
            row_writer.write(events)
            for writer in writers:
                writer.write(events)
            self.state.event_count += len(events)
        for name, spool in spools.items():
            self._add_output(spool, name, channel, has_events=self.state.event_count > initial_count)

    def _decode_events(self, stream: Iterable[Scores]) -> Iterator[list[Event]]:
        decoder = EventDecoder(self.settings.decoder_config, self.detector.grid)
        total_seconds = self.state.duration * len(self.settings.select_channels(self.state.channel_count))
        for scores in stream:
            self.processed_seconds += len(scores.values) * scores.grid.hop_seconds
            self.on_progress(min(1.0, self.processed_seconds / (total_seconds or 1)))
            yield decoder.push(scores)
        yield decoder.finish()

    def _add_output(self, spool: Spool, output_format: str, channel: int | None, *, has_events: bool) -> None:
        name, key = self.job.get_output_name(output_format, channel), self.state.get_cache_key(output_format)
        path = spool.flush()
        self.result.outputs.append(StagedOutput(name, output_format, key, spool.compute_digest(), path, has_events))
