"""Executors for jobs: local threads, or a Dask cluster with a shared file system."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from ssed.errors import InputError
from ssed.inference.batch.job import Job, JobResult, ProgressCallback, run_job
from ssed.inference.batch.spool import Spool
from ssed.inference.detector import Detector

PENDING_JOBS_PER_THREAD = 32  # enough to keep a thread busy during a commit
MAX_PENDING_CLUSTER_JOBS = 4096  # independent of the worker count, since workers may join later

_load_lock = Lock()


class JobExecutor(NamedTuple):
    submit: Callable[[Job, ProgressCallback], Future[JobResult]]
    max_pending: int


@contextmanager
def open_thread_executor(detector: Detector) -> Iterator[JobExecutor]:
    with ThreadPoolExecutor(detector.workers, thread_name_prefix="ssed-recording") as pool:
        max_pending = PENDING_JOBS_PER_THREAD * detector.workers
        yield JobExecutor(lambda job, on_progress: pool.submit(run_job, detector, job, on_progress), max_pending)


@contextmanager
def open_cluster_executor(
    cluster: Executor, detector: Detector, thread_count: int | None, device: str, scratch_directory: Path
) -> Iterator[JobExecutor]:
    load_detector = partial(_load_detector, detector.path.absolute(), detector.fingerprint, thread_count, device)
    # Detects a worker that has a local directory at the same path, where its results would be lost.
    sentinel_path = Spool(scratch_directory.absolute()).flush()

    def submit(job: Job, _: ProgressCallback) -> Future[JobResult]:
        scores = [item.absolute() if isinstance(item, Path) else item for item in job.sparse_scores]
        job = job._replace(scratch_directory=sentinel_path.parent, sparse_scores=scores)
        return cluster.submit(_run_remote_job, load_detector, sentinel_path, job)

    try:
        yield JobExecutor(submit, MAX_PENDING_CLUSTER_JOBS)
    finally:
        sentinel_path.unlink()


def _run_remote_job(load_detector: Callable[[], Detector], sentinel_path: Path, job: Job) -> JobResult:
    if not sentinel_path.exists():
        raise InputError(sentinel_path.parent, "a worker cannot see this directory; mount it at this path on all hosts")
    with _load_lock:
        detector = load_detector()
    return run_job(detector, job)


@lru_cache(maxsize=2)
def _load_detector(path: Path, fingerprint: str, thread_count: int | None, device: str) -> Detector:
    detector = Detector.load(path, thread_count, device)
    if detector.fingerprint != fingerprint:
        raise InputError(path, "is another detector on a worker, or has changed since the run began")
    return detector
