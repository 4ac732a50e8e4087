"""The state of one server, and the background jobs that the page starts, polls and cancels."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock, Thread
from typing import Any

from ssed.audio import Clock
from ssed.config import Settings, to_yaml
from ssed.errors import RunMismatchError, SsedError, UnconfirmedClassDirectoriesError, format_error
from ssed.inference.batch.inputs import find_inputs
from ssed.inference.batch.runner import Progress
from ssed.inference.detector import Detector
from ssed.inference.detector_file import DETECTOR_FILE_NAME
from ssed.review.session import ReviewSession
from ssed.review.work_directory import Selection, WorkDirectory
from ssed.training.process import run_training_process
from ssed.training.progress import TrainingProgress
from ssed.web.directories import ServedDirectories
from ssed.web.views import describe_classes

logger = logging.getLogger(__name__)

MAX_FAILURES, MAX_LOG_LINES = 100, 500  # in one status response

type TrainingEvent = TrainingProgress | tuple[str, ...]  # a tuple lists the classes that came from directory names


class Workspace:
    """Hold `lock` for every change to the reviews, the thresholds, the session or the jobs."""

    def __init__(self, directories: ServedDirectories, work: WorkDirectory, clock: Clock) -> None:
        self.directories, self.work, self.clock, self.lock = directories, work, clock, Lock()
        self.jobs: dict[str, Job] = {}
        self.session: ReviewSession | None = None
        self.audio_paths: list[str] = []  # that the session was opened on

    def get_session(self, key: str) -> ReviewSession:
        """Reject the key of an earlier session, whose recording indices mean other files."""
        if not (session := self.session) or session.key != key:
            raise SsedError("other results have been opened since; reload the page")
        return session

    def get_status(self) -> dict[str, Any]:
        # Read before the session, so that a job that is reported as done has already set it.
        jobs = {job_type: job.get_status() for job_type, job in self.jobs.copy().items()}
        return {"jobs": jobs, "session_key": self.session and self.session.key, "review_count": len(self.work.reviews)}

    def start_job(self, job_type: str, job: Job) -> None:
        with self.lock:
            if job_type in self.jobs and self.jobs[job_type].state == "running":
                raise SsedError(f"{job_type} is already running; wait for it, or cancel it")
            self.jobs[job_type] = job
            job.start()

    def close(self) -> None:
        for job in self.jobs.values():
            job.cancel()
            job.join()


class Job(Thread, ABC):
    """`state` is "running", then "done", "cancelled" or "failed"."""

    def __init__(self) -> None:
        super().__init__()
        self.state, self.error, self.cancel_event = "running", "", Event()

    @abstractmethod
    def execute(self) -> None: ...

    @abstractmethod
    def get_details(self) -> dict[str, Any]:
        """Return `progress` from 0 to 1, a `message`, and the fields of this job type."""

    def cancel(self) -> None:
        self.cancel_event.set()

    def get_status(self) -> dict[str, Any]:
        return {"state": self.state, "error": self.error, **self.get_details()}

    def run(self) -> None:
        try:
            self.execute()
        except (SsedError, OSError) as error:
            self.error = format_error(error)
        except Exception as error:
            logger.exception("error: internal error in ssed")
            self.error = repr(error)
        self.state = "cancelled" if self.cancel_event.is_set() else "failed" if self.error else "done"


class DetectionJob(Job):
    """With `load_only`, nothing is scored and only the stored results are loaded."""

    def __init__(self, workspace: Workspace, selection: Selection, load_only: bool = False) -> None:
        super().__init__()
        self.workspace, self.selection, self.load_only = workspace, selection, load_only
        self.progress, self.recording_count, self.message = Progress(), 0, "Looking for recordings"
        self.failures: list[str] = []

    def execute(self) -> None:
        directories, work = self.workspace.directories, self.workspace.work
        detector = Detector.load(directories.check_path(self.selection.detector))
        audio = list(map(directories.check_tree, self.selection.audio))
        depths = find_inputs(audio).depths
        if not self.load_only:
            self.recording_count, self.message = len(depths), ""
            errors = work.run_detector(detector, audio, self.workspace.clock, self.progress)
            self.failures = [f"{directories.format_path(Path(error.path))}: {error.reason}" for error in errors]
        if self.cancel_event.is_set():
            return
        self.message = "Opening the results"
        session = work.load_session(detector, depths)
        if not session.recordings:
            raise SsedError("the recordings have moved or changed" if self.load_only else "no recording could be read")
        if missing_count := self.load_only and len(depths) - len(session.recordings):
            self.failures = [f"Recordings without results, as they are new, changed or unreadable: {missing_count:,}"]
        describe_classes(session)  # caches the detections of every class, so that no view waits for decoding
        with self.workspace.lock:
            work.activate_session(session, self.selection)
            self.workspace.session, self.workspace.audio_paths = session, self.selection.audio

    def cancel(self) -> None:
        super().cancel()
        self.progress.stop.set()  # a separate event, because `infer` also sets it when it finishes

    def get_details(self) -> dict[str, Any]:
        return {
            "progress": self.progress.get_completed_count() / self.recording_count if self.recording_count else 0,
            "message": self.message or f"{self.progress.finished:,} of {self.recording_count:,} recordings",
            "failures": self.failures[:MAX_FAILURES],
            "failure_count": len(self.failures),
        }


class TrainingJob(Job):
    """Trains in a child process, so that the server stays responsive and cancellation is immediate."""

    def __init__(self, settings: Settings, directories: ServedDirectories) -> None:
        super().__init__()
        self.settings, self.log_path = settings, directories.work / ".training.log"
        self.detector = directories.describe_path(Path(settings["OUTPUT_DIR"], DETECTOR_FILE_NAME))
        self.progress: TrainingProgress | None = None
        self.directory_classes: tuple[str, ...] = ()
        self.needs_confirmation = False
        self.log_path.touch()

    def execute(self) -> None:
        self.log_path.write_bytes(b"")
        with TemporaryDirectory() as directory:
            (config_path := Path(directory, "config.yaml")).write_text(to_yaml(self.settings), encoding="utf-8")
            try:
                run_training_process(_train_in_child, [config_path], self.log_path, self._on_event, self.cancel_event)
            except UnconfirmedClassDirectoriesError:
                self.needs_confirmation = True
                raise
            except RunMismatchError as error:
                keys = ", ".join(error.differences[:5])
                raise SsedError(f"an unfinished run has this name and differs in {keys}; choose another name") from None

    def get_details(self) -> dict[str, Any]:
        with self.log_path.open(encoding="utf-8", errors="replace") as log_file:
            log = "".join(deque(log_file, MAX_LOG_LINES))
        return {
            "progress": self.progress.fraction if self.progress else 0,
            "message": _format_progress(self.progress) if self.progress else "Reading the labels",
            "log": log,
            "detector": self.detector,
            "directory_classes": self.directory_classes,
            "needs_confirmation": self.needs_confirmation,
        }

    def _on_event(self, event: TrainingEvent) -> None:
        if isinstance(event, TrainingProgress):
            self.progress = event
        else:
            self.directory_classes = event


def _format_progress(progress: TrainingProgress) -> str:
    if progress.phase == "packaging":
        return "Choosing thresholds"
    is_refit = progress.phase == "refit"
    if not progress.epoch:
        return "Training again, with the validation audio too" if is_refit else "Training"
    suffix = f", in round {1 + is_refit} of 2" if progress.has_refit else ""
    return f"Epoch {progress.epoch} of {progress.total_epochs} done{suffix}"


def _train_in_child(config_path: Path, on_progress: Callable[[TrainingEvent], None]) -> None:
    from ssed.training.api import train  # imports torch, which the server does not need

    class DirectoryClassHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if classes := getattr(record, "directory_classes", None):
                on_progress(classes)

    logging.getLogger("ssed").addHandler(DirectoryClassHandler())
    train(config_path, on_progress=on_progress)
