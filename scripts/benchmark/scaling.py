"""Each feature as a command and from Python, on a small input, a usual one and one ten times that."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scripts.benchmark.context import Benchmark
from scripts.benchmark.inputs import list_class_names
from scripts.benchmark.timing import SSED, Measurement, Row, run_command, run_ssed
from ssed.inference.detector_file import DetectorFile


class Feature(NamedTuple):
    """In `command` and `call`, the names `model`, `source` and `out` stand for paths."""

    command: str
    call: str
    make_source: Callable[[int], Path]
    small: int
    usual: int
    unit: str


def time_labels(benchmark: Benchmark) -> Iterator[Row]:
    call = "import ssed.labels; ssed.labels.read_labels(source)"
    yield _measure_scaling(
        benchmark, Feature("labels source", call, benchmark.inputs.get_label_file, 10, 100_000, "events")
    )


def time_listen(benchmark: Benchmark) -> Iterator[Row]:
    call = "list(ssed.listen(model, sys.stdin.buffer))"
    yield _measure_scaling(benchmark, Feature("listen model", call, benchmark.inputs.get_excerpt, 10, 120, "s"))


def time_prepare(benchmark: Benchmark) -> Iterator[Row]:
    annotated = partial(benchmark.inputs.get_annotated_files, classes=list_class_names(5))
    command, call = "prepare --data source --out out", "ssed.prepare(source, out)"
    yield _measure_scaling(benchmark, Feature(command, call, annotated, 1, 12, "min"))


def time_evaluate(benchmark: Benchmark) -> Iterator[Row]:
    names = DetectorFile(benchmark.args.detector).training.settings["MODEL.CLASSES"]
    annotated = partial(benchmark.inputs.get_annotated_files, classes=names)
    command, call = "evaluate model --data source --out out", "ssed.evaluate(model, source)"
    yield _measure_scaling(benchmark, Feature(command, call, annotated, 1, 30, "min"))


def time_report(benchmark: Benchmark) -> Iterator[Row]:
    def run_inference(count: int) -> Path:
        directory = benchmark.inputs.directory / f"detections-{count}"
        run_ssed(
            "infer",
            benchmark.args.detector,
            benchmark.inputs.get_scheduled_files(count),
            "--out",
            directory,
            "--timezone",
            "UTC",
        )
        return directory

    command, call = "report source --out out", "ssed.report_activity(source, out)"
    yield _measure_scaling(benchmark, Feature(command, call, run_inference, 5, 500, "recordings"))


def time_pretrain(benchmark: Benchmark) -> Iterator[Row]:
    annotated = partial(benchmark.inputs.get_annotated_files, classes=list_class_names(5))
    overrides = "TRAINER.EPOCHS 1 TRAINER.STEPS_PER_EPOCH 2 MODEL.AST.LAYERS 1"
    call = f"ssed.pretrain('ssast', source, out, {overrides.split()})"
    yield _measure_scaling(
        benchmark, Feature(f"pretrain --data source --out out {overrides}", call, annotated, 2, 12, "min, 2 steps")
    )


def time_others(benchmark: Benchmark) -> Iterator[Row]:
    for model in benchmark.args.others:
        name = DetectorFile(model).training.settings["MODEL.NAME"]
        yield _measure_inference(benchmark, model, f"s with `{name}`")


def time_classes(benchmark: Benchmark) -> Iterator[Row]:
    """The detector has hardly been trained, so its scores are less sparse than a real one's."""
    model = benchmark.inputs.directory / "200-classes"
    if not (model / "detector.ssed").exists():
        overrides = "TRAINER.EPOCHS 1 TRAINER.STEPS_PER_EPOCH 20 TRAINER.REFIT false INPUT.VAL_FRACTION 0"
        run_ssed(
            "train",
            "--data",
            benchmark.inputs.get_annotated_files(240, list_class_names(200)),
            "--out",
            model,
            *overrides.split(),
        )
    yield _measure_inference(benchmark, model, "s with 200 classes")


def _measure_inference(benchmark: Benchmark, model: Path, unit: str) -> Row:
    command, call = "infer model source --out out", "ssed.infer(model, source, out)"
    return _measure_scaling(benchmark, Feature(command, call, benchmark.inputs.get_excerpt, 10, 720, unit), model)


def _measure_scaling(benchmark: Benchmark, feature: Feature, model: Path | None = None) -> Row:
    def measure_size(size: int, in_python: bool = False) -> Measurement:
        benchmark.reset_and_warm_cache(source := feature.make_source(size))
        paths = {"model": model or benchmark.args.detector, "source": source, "out": benchmark.out}
        arguments = [*SSED, *(paths.get(word, word) for word in feature.command.split())]
        if in_python:
            start = f"import sys, pathlib, ssed; {', '.join(paths)} = map(pathlib.Path, sys.argv[1:])"
            arguments = [sys.executable, "-c", f"{start}; {feature.call}", *paths.values()]
        return run_command(*arguments, source=source) if source.is_file() else run_command(*arguments)

    small, usual, large = feature.small, feature.usual, 10 * feature.usual
    comparison = f"a tenth: {measure_size(usual)}; {small}: {measure_size(small)}"
    in_python = f"in Python, all: {measure_size(large, in_python=True)}; {small}: {measure_size(small, in_python=True)}"
    return Row(
        f"`{feature.command.split()[0]}`, {large:,} {feature.unit}", measure_size(large), f"{comparison}; {in_python}"
    )
