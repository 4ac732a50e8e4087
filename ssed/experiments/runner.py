"""Training and evaluating the runs of a sweep, each in a child process, on this machine or on a cluster."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from queue import SimpleQueue
from threading import Event

import numpy as np

from ssed.config import load_config
from ssed.data.annotated import AnnotatedRecording, count_events
from ssed.data.build import build_split
from ssed.data.splits import sum_annotated_hours
from ssed.errors import SsedError
from ssed.evaluation.ground_truth import GroundTruthIndex
from ssed.evaluation.metrics.compute import compute_metrics
from ssed.evaluation.predictions import collect_score_predictions
from ssed.experiments import METRICS
from ssed.experiments.planning import get_evaluation_split
from ssed.experiments.runs import LOG_FILE, METRICS_FILE, SETTINGS_FILE, Run, RunMetrics, write_json
from ssed.inference.detector import Detector
from ssed.training.process import run_training_process
from ssed.training.progress import ProgressHandler
from ssed.training.run_directory import RunDirectory
from ssed.utils.cluster import Cluster, count_worker_threads
from ssed.utils.devices import is_gpu_supported, select_training_device
from ssed.utils.threads import count_available_cores

DEFAULT_CORES_PER_RUN = 4  # this also bounds the memory use of concurrent runs

type Submit = Callable[[Run], Future[str | None]]  # the result is that of `execute_run`


@contextmanager
def open_local_pool(runs: list[Run], jobs: int | None, cores: int | None) -> Iterator[Submit]:
    """`jobs` defaults to one per GPU, or else one per `cores`. Exiting the context stops the runs in progress."""
    devices = {select_training_device(run.settings.get("TRAINER.DEVICE", "auto")) for run in runs}
    gpus: list[str | None] = [*_list_cuda_devices()] if "cuda" in devices else [None]
    jobs = min(jobs or (len(gpus) if devices != {"cpu"} else _divide_cores(cores or DEFAULT_CORES_PER_RUN)), len(runs))
    cores_per_job, stop_event, idle_gpus = cores or _divide_cores(jobs), Event(), SimpleQueue[str | None]()
    for gpu in islice(cycle(gpus), jobs):
        idle_gpus.put(gpu)

    def execute_locally(run: Run) -> str | None:
        gpu = idle_gpus.get()
        try:
            return execute_run(run, cores_per_job, gpu, stop_event)
        finally:
            idle_gpus.put(gpu)

    with ThreadPoolExecutor(jobs) as executor:
        try:
            yield lambda run: executor.submit(execute_locally, run)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            stop_event.set()


@contextmanager
def open_cluster(address: str, cores: int | None) -> Iterator[Submit]:
    with Cluster(address) as cluster:
        yield lambda run: cluster.submit(_execute_on_worker, run, cores)


def execute_run(run: Run, cores: int, gpu: str | None = None, stop_event: Event | None = None) -> str | None:
    """Bring a run up to date, and return an error message if that fails. It can be repeated after an interruption."""
    thread_limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(cores))
    environment = os.environ | thread_limits | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
    environment.pop("SLURM_STEP_NUM_TASKS", None)  # the other tasks are Dask workers, not distributed training ranks
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask's nanny sets it, causing page faults for every large array
    path, cwd = run.directory.path, run.working_directory
    arguments, log_path = (path / SETTINGS_FILE, cores), path / LOG_FILE
    try:
        run.prepare_directory()
        run_training_process(
            _train_and_evaluate, arguments, log_path, stop_event=stop_event, cwd=cwd, environment=environment
        )
    except (SsedError, OSError) as error:
        return str(error)
    return None


def _execute_on_worker(run: Run, cores: int | None) -> str | None:
    if not run.working_directory.is_dir():
        return f"a worker cannot access {run.working_directory}; all machines must mount it at this path"
    return execute_run(run, cores or _divide_cores(count_worker_threads()))


def _train_and_evaluate(config_path: Path, cores: int, on_progress: ProgressHandler) -> None:
    """The entry point of the child process."""
    directory = RunDirectory(config_path.parent)
    if not directory.detector.exists():
        from ssed.training.api import train  # torch takes seconds to import

        train(config_path, on_progress=on_progress)
    config, detector = load_config(config_path), Detector.load(directory.path, cores, "cpu")
    split = get_evaluation_split(build_split(config), config)
    # The saved validation list cannot be used directly: that of a 0.3.0 run may have audio that MODEL.INIT trained on.
    saved_paths, train_counts = split.read_saved_paths(directory.split), count_events(split.train)
    train_only_paths = saved_paths["train"] - saved_paths["val"]
    val = [recording for recording in split.val if recording.info.path not in train_only_paths]
    values: dict[str, float | None] = {"train_hours": sum_annotated_hours(split.train)}
    values["train_events"] = sum(train_counts[label] for label in set(split.classes))
    for subset, recordings in (("val", [] if detector.config.TRAINER.REFIT else val), ("test", split.test)):
        # A class that only MODEL.INIT has is not annotated, so its detections are not false positives.
        labels = train_counts + count_events(recordings)
        class_mask = np.array([name in labels or not config.MODEL.INIT for name in detector.classes])
        metrics = _evaluate_detector(detector, recordings, class_mask) if recordings else {}
        values |= {f"{subset}_{name}": None if math.isnan(value) else value for name, value in metrics.items()}
    run_metrics = RunMetrics(detector.fingerprint, split.held_out_fingerprint, values)
    write_json(directory.path / METRICS_FILE, run_metrics.to_dict())


def _evaluate_detector(
    detector: Detector, recordings: Sequence[AnnotatedRecording], class_mask: np.ndarray
) -> dict[str, float]:
    ground_truth = GroundTruthIndex(recordings, detector.classes)
    streams = (
        (replace(scores, values=scores.values * class_mask) for scores in detector.stream_scores(recording.info.path))
        for recording in recordings
    )
    predictions = collect_score_predictions(ground_truth, streams, detector.decoder_config)
    overall = compute_metrics(ground_truth, predictions).overall
    return {name: overall[metric.key][metric.average].value for name, metric in METRICS.items()}


def _divide_cores(divisor: int) -> int:
    return max(count_available_cores() // divisor, 1)


def _list_cuda_devices() -> list[str]:
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [name.strip() for name in visible.split(",")[:count]] if visible else list(map(str, range(count)))
    return [name for index, name in enumerate(names) if is_gpu_supported(index)]
