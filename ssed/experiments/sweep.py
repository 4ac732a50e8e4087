"""`ssed sweep` as a function."""

import logging
from concurrent.futures import as_completed
from os import PathLike
from pathlib import Path

from ssed.config import Overrides, read_settings
from ssed.data.corpus import ClassSource, read_classes
from ssed.errors import ConfigError
from ssed.experiments import METRICS
from ssed.experiments.grid import DEFAULT_OUTPUT_ROOT, read_configs
from ssed.experiments.planning import plan_runs
from ssed.experiments.plots import save_plot
from ssed.experiments.results import Results, tabulate_results, write_table
from ssed.experiments.runner import Submit, open_cluster, open_local_pool
from ssed.experiments.runs import BACKUP_DIRECTORY, LOG_FILE, Run
from ssed.utils.cluster import TaskLostError
from ssed.utils.output_guards import check_overwrite, lock_directory

logger = logging.getLogger(__name__)

RESULTS_FILE, RUNS_FILE, PLOT_FILE, STATE_DIRECTORY = "results.csv", "runs.csv", "results.png", ".ssed-sweep"


def sweep(
    configs: str | PathLike[str],
    data: str | PathLike[str] | None = None,
    classes: ClassSource | None = None,
    out: str | PathLike[str] | None = None,
    overrides: Overrides = (),
    metric: str = "event_f1",
    jobs: int | None = None,
    cores: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Train every config of a grid or a directory, and write the result tables and the plot in `out`.

    Finished runs are skipped. A failed run is listed in the results and raises nothing. `classes` is a list of names or
    a file of them. `jobs` runs execute concurrently with `cores` each; with a Dask `scheduler`, one per worker thread.
    """
    if metric not in METRICS:
        raise ConfigError(f"metric must be one of {', '.join(METRICS)}, not {metric!r}")
    if any(count is not None and count < 1 for count in (jobs, cores)):
        raise ConfigError(f"jobs and cores must be at least 1, not {jobs=} and {cores=}")
    if jobs and scheduler is not None:
        raise ConfigError("with a scheduler, each worker thread executes one run; omit --jobs")
    source, common_settings = Path(configs), read_settings(None, overrides)
    if data is not None:
        common_settings |= {"DATASET_DIR": str(data), "INPUT.NAME": None}
    if classes is not None:
        common_settings["MODEL.CLASSES"] = read_classes(classes)
    out, run_configs = out or common_settings.get("OUTPUT_DIR"), read_configs(source)
    if source.is_dir():
        directory = Path(out or DEFAULT_OUTPUT_ROOT / source.resolve().name)
    else:  # all runs of a grid have the same parent directory
        directory = Path(out or Path(run_configs[min(run_configs)]["OUTPUT_DIR"]).parent)
    runs = plan_runs(run_configs, common_settings, directory, keep_directories=not out)

    if not (directory / STATE_DIRECTORY).exists():
        for name in RESULTS_FILE, RUNS_FILE, PLOT_FILE:
            check_overwrite(directory / name)
    with lock_directory(directory, "sweep", f"{STATE_DIRECTORY}/lock"):
        failures, pending = {}, [run for run in runs if run.read_metrics() is None]
        logger.info("%d runs, of which %d are finished.", len(runs), len(runs) - len(pending))
        if pending:
            logger.info("Each run writes its progress to a log, such as %s.", pending[0].directory.path / LOG_FILE)
            pool = open_local_pool(pending, jobs, cores) if scheduler is None else open_cluster(scheduler, cores)
            with pool as submit:
                failures = _execute_runs(pending, submit)
        results = tabulate_results(runs, failures, metric)
        _write_results(results, directory)
    return results


def _execute_runs(runs: list[Run], submit: Submit) -> dict[str, str]:
    """Return the error messages of the failed runs, by run name."""
    for run in runs:
        if changes := run.find_changes():
            backup = run.directory.path / BACKUP_DIRECTORY
            logger.info("%s: differs in %s, so the old run moves to %s.", run.name, ", ".join(changes[:5]), backup)
    futures, failures = {submit(run): run for run in runs}, {}
    for index, future in enumerate(as_completed(futures), 1):
        run, progress = futures[future], f"[{index}/{len(runs)}]"
        try:
            message = future.result()
        except TaskLostError as error:
            message = str(error)
        if not message and run.read_metrics() is None:
            message = "its metrics are missing or out of date; did the data change, or is its directory not shared?"
        if message:
            failures[run.name] = message
            logger.error("%s error: %s: %s (log: %s)", progress, run.name, message, run.directory.path / LOG_FILE)
        else:
            logger.info("%s %s is done.", progress, run.name)
    return failures


def _write_results(results: Results, directory: Path) -> None:
    write_table(results.runs, directory / RUNS_FILE)
    write_table(results.ranked, directory / RESULTS_FILE)
    if results.table["split"].nunique() > 1:
        logger.warning("warning: the runs were evaluated on different audio or classes; ranks apply within each split")
    if results.subsets:
        save_plot(results, directory / PLOT_FILE)
        logger.info("Wrote %s and %s.", directory / RESULTS_FILE, directory / PLOT_FILE)
    else:
        (directory / PLOT_FILE).unlink(missing_ok=True)  # it would show an earlier sweep
