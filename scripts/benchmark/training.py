"""Training: how soon it starts, how much of a step is the network's, and what a sweep or the demo adds."""

import shutil
from collections.abc import Iterator

from scripts.benchmark.context import Benchmark
from scripts.benchmark.inputs import list_class_names
from scripts.benchmark.timing import Row, run_python, run_ssed

SHORT_TRAINING = "TRAINER.EPOCHS 1 TRAINER.STEPS_PER_EPOCH 2"
SWEEP = "import sys, ssed; ssed.sweep(sys.argv[1], sys.argv[2], out=sys.argv[3], overrides=sys.argv[4:])"


def time_training(benchmark: Benchmark) -> Iterator[Row]:
    jobs = [
        ("default", "100 h of 200 classes", benchmark.inputs.get_annotated_files(6000, list_class_names(200)), 5, 50)
    ]
    if data := benchmark.args.data:
        jobs += [("default", data.name, data, 100, 50), ("classic-resnet34", data.name, data, 1, 2)]
    for recipe, name, data, warm_up, steps in jobs:
        benchmark.reset_and_warm_cache(data)
        measurement = run_python("-m", "scripts.benchmark.training_steps", recipe, data, warm_up, steps)
        first, fraction = map(float, measurement.output.split())
        job = f"`train {recipe}`, {name}, {warm_up + steps + 1} steps"
        yield Row(job, measurement, f"first step after {first:.0f} s; the network is {fraction:.0%} of a step")


def time_sweep(benchmark: Benchmark) -> Iterator[Row]:
    data, grid = benchmark.inputs.get_annotated_files(12, list_class_names(5)), benchmark.inputs.directory / "grid.yaml"
    for runs in (1, 10):
        benchmark.reset_and_warm_cache(data)
        grid.write_text(f"base: default\nvary: {{SEED: {list(range(runs))}}}", encoding="utf-8")
        measurement = run_ssed("sweep", grid, "--data", data, "--out", benchmark.out, *SHORT_TRAINING.split())
        again = run_python("-c", SWEEP, grid, data, benchmark.out, *SHORT_TRAINING.split())
        yield Row(f"`sweep`, runs of 2 steps: {runs}", measurement, f"again in Python, with nothing to do: {again}")


def time_demo(benchmark: Benchmark) -> Iterator[Row]:
    shutil.rmtree(benchmark.out, ignore_errors=True)
    yield Row("`demo`", run_ssed("demo", "--out", benchmark.out))
