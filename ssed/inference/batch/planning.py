"""Deciding, without decoding audio, which stored results of a recording are out of date."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ssed.audio import probe
from ssed.audio.files import is_audio_name
from ssed.errors import InputError
from ssed.inference.batch.job import Job
from ssed.inference.batch.outputs import OutputFiles
from ssed.inference.batch.records import SCORES_FORMAT, InferenceSettings, RecordingState, compute_key
from ssed.inference.batch.state_database import RecordingEntry, StateDatabase


class JobPlanner:
    """Plans the jobs of one run.

    A start time also depends on other files: segments of the same recording in its directory, and the first
    recording of its series. The context key covers both, so that a header is read again only if they change.
    """

    def __init__(self, settings: InferenceSettings, database: StateDatabase, outputs: OutputFiles) -> None:
        self._settings, self._database, self._outputs = settings, database, outputs
        self._clock = replace(settings.clock)  # a copy, so that its caches are not pickled with every job
        self._get_directory_key = cache(_compute_directory_key)  # valid for this run only

    def plan_job(self, entry: RecordingEntry, state: RecordingState, is_unchanged: bool) -> Job | None:
        """Return None if nothing is out of date. Formats that only an earlier run requested are updated too."""
        settings, outputs, path = self._settings, self._outputs, Path(entry.path)
        context_key = f"{self._get_directory_key(entry.path.rpartition('/')[0])} {self._clock.find_series_start(path)}"
        job = Job(entry.path, entry.name, state, context_key, frozenset(), [], settings, self._database.scratch)
        existing = outputs.list_files(entry.id)
        if state.scores_key != settings.compute_scores_key(state) or not is_unchanged:
            earlier_formats = {file.format for file in existing if outputs.is_unedited(file)}
            return job._replace(formats=settings.formats | earlier_formats)

        header_key = settings.compute_header_key(entry.path)
        if state.header_key == header_key and state.context_key != context_key and self._is_header_current(path, state):
            state.context_key = context_key
            self._database.set_state(entry, state)
        expected = replace(state, error="", header_key=header_key, context_key=context_key, settings_key=settings.key)
        channels = settings.select_channels(state.channel_count)
        current_names = {
            file.name
            for file in existing
            if file.cache_key == expected.get_cache_key(file.format) and outputs.is_present(file)
        }
        formats = frozenset(
            name for name in settings.formats if {job.get_output_name(name, item) for item in channels} - current_names
        )
        needs_lower_scores = settings.min_score < state.min_score
        if not formats and expected == state and not needs_lower_scores:
            return None
        formats |= {file.format for file in existing if file.name not in current_names and outputs.is_unedited(file)}
        if SCORES_FORMAT in formats or needs_lower_scores:
            return job._replace(formats=formats)
        return job._replace(formats=formats, sparse_scores=self._database.read_sparse_scores(entry, len(channels)))

    def _is_header_current(self, path: Path, state: RecordingState) -> bool:
        with suppress(InputError, OSError):  # the job reports the error
            (updated := replace(state)).set_header(probe(path, self._clock))
            return updated == state
        return False


def _compute_directory_key(directory: str) -> str:
    """Hash the names, sizes and modification times of the directory's audio files."""
    signatures = []
    with suppress(OSError), os.scandir(f"{directory}/") as entries:  # the directory may not be listable
        for entry in entries:
            with suppress(OSError):
                if is_audio_name(entry.name):
                    signatures.append((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns))
    return compute_key(sorted(signatures))
