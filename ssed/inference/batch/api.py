"""The Python API of `ssed infer`."""

import logging
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from ssed.audio import Clock
from ssed.errors import ConfigError
from ssed.inference.batch.executors import open_cluster_executor, open_thread_executor
from ssed.inference.batch.inputs import find_inputs
from ssed.inference.batch.outputs import open_outputs
from ssed.inference.batch.records import SCORES_FORMAT, Channel, InferenceSettings
from ssed.inference.batch.runner import BatchRunner, Progress, Summary
from ssed.inference.batch.state_database import open_state_database
from ssed.inference.detector import Detector, Threshold
from ssed.labels.writers import FORMATS
from ssed.utils.cluster import Cluster

logger = logging.getLogger(__name__)

AnyPath = str | PathLike[str]


def infer(
    model: AnyPath | Detector,
    audio: AnyPath | Iterable[AnyPath],
    out: AnyPath | None = None,
    formats: str | Iterable[str] | None = None,
    threshold: Threshold = None,
    precision: float | None = None,
    scores: bool = False,
    channel: Channel = "mix",
    timezone: str | None = None,
    deployments: AnyPath | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
    every_window: bool = False,
) -> Summary:
    """Detect events in recordings or directories, and write label files, detections.csv and manifest.csv.

    Results that are already in `out` are reused. A recording that fails is listed in the summary and raises nothing.
    `threshold` is one value or a value per class, and overrides `precision` for those classes. `channel` is "mix",
    "each" or a number from 1. `workers` and `device` apply when `model` is a path, and on the workers of a Dask
    `scheduler`. Through `progress`, another thread can monitor the run, or stop it with finished results kept. With
    `every_window`, a windowed detector prunes no windows, so that thresholds can be lowered later without the network.
    """
    if channel not in ("mix", "each") and not (isinstance(channel, int) and channel >= 1):
        raise ConfigError(f"the channel must be 'mix', 'each' or a number from 1, not {channel!r}")
    clock = Clock(timezone, Path(deployments).absolute() if deployments else None)
    local_device = device if scheduler is None else "cpu"
    detector = Detector.load(Path(model), workers, local_device) if isinstance(model, str | PathLike) else model
    formats = _parse_formats(detector.description.output_format if formats is None else formats)
    formats |= {SCORES_FORMAT} if scores else set()
    decoder_config = detector.get_decoder_config(threshold, precision)
    min_score = decoder_config.min_cached_score if every_window else detector.get_min_required_score(decoder_config)
    settings = InferenceSettings(formats, channel, decoder_config, min_score, clock, detector.fingerprint)
    inputs = find_inputs(map(Path, [audio] if isinstance(audio, str | PathLike) else audio))
    if decoder_config.unvalidated:
        logger.warning("warning: not validated, so check their detections: %s", ", ".join(decoder_config.unvalidated))
    progress, output_directory = progress or Progress(), detector.description.output_directory if out is None else out

    def run_batch(cluster: Cluster | None) -> Summary:
        with (
            open_state_database(Path(output_directory)) as database,
            open_outputs(database) as outputs,
            open_cluster_executor(cluster, detector, workers, device, database.scratch)
            if cluster
            else open_thread_executor(detector) as executor,
        ):
            database.add_settings(settings.key, {"detector": str(Path(detector.path).resolve()), **settings.to_dict()})
            return BatchRunner(database, outputs, progress).run(inputs, settings, executor)

    # The run has a separate thread, so that KeyboardInterrupt is never raised in the middle of a commit.
    with nullcontext() if scheduler is None else Cluster(scheduler) as cluster, ThreadPoolExecutor(1) as thread:
        try:
            future = thread.submit(run_batch, cluster)
            _show_progress(future, progress, len(inputs.depths))
        finally:
            progress.stop.set()
    return future.result()


def _parse_formats(formats: str | Iterable[str]) -> frozenset[str]:
    names = frozenset(name.strip().lower() for name in (formats.split(",") if isinstance(formats, str) else formats))
    if unknown := sorted(names - FORMATS.keys()):
        raise ConfigError(f"the format {unknown[0]!r} is unknown; choose from {', '.join(FORMATS)}")
    return names


def _show_progress(future: Future[Summary], progress: Progress, total: int) -> None:
    layout = "{percentage:3.0f}%|{bar}| {desc} of {total:,} recordings, {remaining} left"
    with (
        tqdm(total=total, desc="0", bar_format=layout, disable=None, leave=False, miniters=0, smoothing=0.02) as bar,
        nullcontext() if bar.disable else logging_redirect_tqdm([logging.getLogger("ssed")]),
    ):
        while not wait([future], timeout=0.2).done:
            bar.desc = f"{progress.finished:,}"
            bar.update(min(progress.get_completed_count(), total) - bar.n)
