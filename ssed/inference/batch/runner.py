"""One batch run: submitting jobs to an executor, and committing their results at intervals."""

import logging
import time
from collections import Counter
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event

from ssed.errors import InputError
from ssed.inference.batch.executors import JobExecutor
from ssed.inference.batch.inputs import Inputs, register_inputs
from ssed.inference.batch.job import Job, JobResult, build_failed_result
from ssed.inference.batch.names import REPLACED_NAME
from ssed.inference.batch.outputs import OutputFiles
from ssed.inference.batch.planning import JobPlanner
from ssed.inference.batch.records import InferenceSettings, RecordingState
from ssed.inference.batch.spool import delete_spooled
from ssed.inference.batch.state_database import TABLE_OWNER, RecordingEntry, StateDatabase
from ssed.inference.batch.tables import TableBuilder
from ssed.utils.cluster import TaskLostError

logger = logging.getLogger(__name__)

COMMIT_INTERVAL_SECONDS = 1.0  # bounds the finished work that a killed run loses
MAX_WARNING_REPEATS = 5


@dataclass
class Summary:
    """The outcome of one call of `infer`."""

    out: Path
    scored: int = 0  # recordings on which the network ran
    decoded: int = 0  # recordings whose events were decoded from cached scores
    unchanged: int = 0
    events: int = 0
    seconds: float = 0.0
    failures: list[InputError] = field(default_factory=list)
    duplicates: int = 0  # copies and links, which `events` and `seconds` count once

    def __str__(self) -> str:
        counts = {"scored": self.scored, "decoded again": self.decoded, "already done": self.unchanged}
        counts |= {"duplicated": self.duplicates, "with errors": len(self.failures)}
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
        events = f"{self.events:,} event{'s' * (self.events != 1)}"
        return f"{events} in {self.seconds / 3600:,.2f} h of audio ({outcomes}): {self.out}"


class Progress:
    """The state that a run shares with a monitoring thread. Setting `stop` cancels the run."""

    def __init__(self) -> None:
        self.stop, self.finished = Event(), 0
        self.fractions: dict[int, float] = {}  # by id, for the recordings in progress

    def set_fraction(self, entry_id: int, fraction: float) -> None:
        if self.stop.is_set():
            raise CancelledError
        self.fractions[entry_id] = fraction

    def get_completed_count(self) -> float:
        return self.finished + sum(self.fractions.copy().values())


class BatchRunner:
    def __init__(self, database: StateDatabase, outputs: OutputFiles, progress: Progress) -> None:
        self._database, self._outputs, self._progress = database, outputs, progress
        self._summary = Summary(outputs.directory)
        self._pending: dict[Future[JobResult], tuple[RecordingEntry, Job]] = {}
        self._completed: SimpleQueue[Future[JobResult]] = SimpleQueue()
        self._commit_deadline: float | None = None  # None while no result is uncommitted
        self._warning_counts: Counter[str] = Counter()
        self._succeeded_ids: list[int] = []

    def run(self, inputs: Inputs, settings: InferenceSettings, executor: JobExecutor) -> Summary:
        entries, unchanged_ids = register_inputs(self._database, inputs.depths, self._progress.stop)
        self._database.connection.commit()
        for error in inputs.errors:
            self._add_failure(error.path, error.reason)
        planner = JobPlanner(settings, self._database, self._outputs)
        try:
            for entry in entries:
                if self._progress.stop.is_set():
                    break
                state = self._database.get_state(entry)
                if job := planner.plan_job(entry, state, entry.id in unchanged_ids):
                    future = executor.submit(job, partial(self._progress.set_fraction, entry.id))
                    self._pending[future] = entry, job
                    future.add_done_callback(self._completed.put)
                else:
                    self._summary.unchanged += 1
                    self._mark_finished(entry, state)
                self._collect_results(executor.max_pending)
            self._collect_results(0)
        except BaseException:
            self._progress.stop.set()
            raise
        self._outputs.commit()
        for warning, count in self._warning_counts.items():
            if count > MAX_WARNING_REPEATS:
                logger.warning("warning: the same for %d more: %s", count - MAX_WARNING_REPEATS, warning)
        return self._finish_run(entries)

    def _finish_run(self, entries: list[RecordingEntry]) -> Summary:
        (tables := TableBuilder(self._database, self._outputs)).write_tables()
        distinct = {tables.duplicates.get(key, key): tables.states[key] for key in self._succeeded_ids}
        self._summary.duplicates = sum(key in tables.duplicates for key in self._succeeded_ids)
        self._summary.events = sum(state.event_count for state in distinct.values())
        self._summary.seconds = sum(state.duration for state in distinct.values())
        errors = self._outputs.get_errors()
        for owner in (TABLE_OWNER, *(entry.id for entry in entries)):
            for name, reason in errors[owner].items():
                self._add_failure(self._outputs.directory / name, reason)
        return self._summary

    def _collect_results(self, max_pending: int) -> None:
        while len(self._pending) > max_pending or not self._completed.empty():
            if self._progress.stop.is_set():  # a remote worker cannot see the event
                for future in self._pending:
                    future.cancel()
            with suppress(Empty, CancelledError):
                self._store_result(self._completed.get(timeout=COMMIT_INTERVAL_SECONDS / 10))
            self._commit_if_due()
        self._commit_if_due()

    def _commit_if_due(self) -> None:
        if self._commit_deadline is not None and time.monotonic() >= self._commit_deadline:
            self._outputs.commit()
            self._commit_deadline = None

    def _store_result(self, future: Future[JobResult]) -> None:
        entry, job = self._pending.pop(future)
        try:
            result = future.result()
        except TaskLostError as error:
            result = build_failed_result(job, str(error))
        database, state = self._database, result.state
        database.set_state(entry, state)
        self._mark_finished(entry, state)
        self._commit_deadline = self._commit_deadline or time.monotonic() + COMMIT_INTERVAL_SECONDS
        for spooled in job.sparse_scores:
            delete_spooled(spooled)
        if state.error:  # the earlier rows, scores and outputs are kept
            return
        if job.state.fingerprint not in ("", state.fingerprint):
            database.add_replaced_rows(database.read_rows(entry))
            self._log_warning(entry, f"has changed since it was last scored; earlier events are in {REPLACED_NAME}")
        if result.sparse_scores:
            self._summary.scored += 1
            database.set_sparse_scores(entry, result.sparse_scores)
        else:
            self._summary.decoded += 1
        database.set_rows(entry, result.rows)
        staged_names = {output.name for output in result.outputs}
        for file in self._outputs.list_files(entry.id):
            if file.name not in staged_names and file.cache_key != state.get_cache_key(file.format):
                self._outputs.remove_file(entry.id, file)
        for output in result.outputs:
            self._outputs.stage_output(entry.id, output)

    def _mark_finished(self, entry: RecordingEntry, state: RecordingState) -> None:
        self._progress.fractions.pop(entry.id, None)
        self._progress.finished += 1
        if state.error:
            self._add_failure(entry.path, state.error)
            return
        self._succeeded_ids.append(entry.id)
        for warning in state.warnings:
            self._log_warning(entry, warning)

    def _log_warning(self, entry: RecordingEntry, warning: str) -> None:
        self._warning_counts[warning] += 1
        if self._warning_counts[warning] <= MAX_WARNING_REPEATS:
            logger.warning("warning: %s: %s", entry.path, warning)

    def _add_failure(self, path: str | PathLike[str], reason: str) -> None:
        self._summary.failures.append(InputError(path, reason))
        logger.error("error: %s", self._summary.failures[-1])
