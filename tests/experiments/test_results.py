"""Planning and comparing runs, in run directories with fabricated metrics."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from matplotlib.image import imread

from ssed.config import build_config, flatten_config, to_yaml
from ssed.errors import SsedError
from ssed.experiments.grid import read_configs
from ssed.experiments.planning import plan_runs
from ssed.experiments.results import tabulate_results
from ssed.experiments.sweep import sweep
from ssed.inference.description import TrainingMetadata
from ssed.inference.detector_file import FLOAT_GRAPH, DetectorFile, write_detector
from tests.data.factories import write_recording


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan_grid(data, text):
    Path("grid.yaml").write_text(text)
    overrides = {"DATASET_DIR": str(data), "INPUT.NAME": None}
    return plan_runs(read_configs(Path("grid.yaml")), overrides, Path("outputs/grid"), keep_directories=True)


def write_finished_run(run, val=0.5, test=0.5, depth=1):
    directory = run.directory
    directory.path.mkdir(parents=True)
    directory.config.write_text(to_yaml(flatten_config(build_config(run.settings | {"MODEL.DEPTH": depth}))))
    (directory.path / "asked.yaml").write_text(to_yaml(run.settings))
    directory.record.write_text(json.dumps({"data_fingerprint": run.data_fingerprint}))
    write_detector(directory.detector, {FLOAT_GRAPH: b""}, TrainingMetadata({}))
    stored = {"detector": DetectorFile(directory.detector).fingerprint, "held_out": run.held_out_fingerprint}
    (directory.path / "figures.json").write_text(
        json.dumps(stored | {"figures": {"val_event_f1": val, "test_event_f1": test}})
    )


def test_the_table_has_means_over_seeds_ranked_on_validation(data):
    runs = plan_grid(data, "vary: {LABELS.DEFAULT_CLASS: [=a, b], SEED: [0, 1]}")
    for run, metrics in zip(runs, [(0.5, 0.9), (0.7, 0.9), (0.8, 0.1), (0.8, 0.3)], strict=True):
        write_finished_run(run, *metrics)
    results = sweep("grid.yaml", data)
    rows = list(csv.DictReader(Path("outputs/grid/results.csv").read_text().splitlines()))
    columns = "rank", "LABELS.DEFAULT_CLASS", "runs", "val_event_f1", "val_event_f1_sd", "test_event_f1"
    assert [[row[name] for name in columns] for row in rows] == [
        ["1", "b", "2", "0.8", "0", "0.2"],
        ["2", "'=a", "2", "0.6", "0.141421", "0.9"],
    ]
    assert "0.600 sd 0.141" in str(results) and len(results.runs) == 4


def test_a_setting_that_lacks_a_fold_is_not_ranked_with_the_others(data):
    runs = plan_grid(data, "set: {INPUT.FOLDS: 2}\nvary: {MODEL.WIDTH: [1, 2, 3], INPUT.FOLD: [1, 2]}")
    for index, run in enumerate(runs[:-1]):
        write_finished_run(run, index / 10)
    table = tabulate_results(runs, {runs[-1].name: "failed"}, "event_f1").table
    assert list(table["rank"]) == [2, 1, 1] and table["split"][0] == table["split"][1] != table["split"][2]


@pytest.mark.parametrize(
    "varied",
    [
        "SEED: [0, 1]",
        "TRAINER.LR: [0.001, 0.01, 0.1]",
        "INFERENCE.THRESHOLD: [0.5, null]",
        "INPUT.TRANSFORM.RAND_MIX.CLIPS: [1, 2]",  # the recipe activates this step
        "TRAINER.LR: [1, 2], LABELS.DEFAULT_CLASS: ['$\\x$', b], SEED: [0, 1]",
        "TRAINER.LR: [1, 2], INFERENCE.INT8: [yes, no], MODEL.WIDTH: [1, 2]",
    ],
)
def test_every_shape_of_grid_gets_a_plot(data, varied):
    for index, run in enumerate(plan_grid(data, f"vary: {{{varied}}}")):
        write_finished_run(run, index / 10, None)
    assert sweep("grid.yaml", data).subsets == ["val"]
    assert imread("outputs/grid/results.png").std() > 0


def test_a_run_of_the_earlier_default_depth_is_not_compared_with_new_ones(data):
    write_finished_run(plan_grid(data, "vary: {SEED: [0]}")[0], depth=2)
    assert plan_grid(data, "vary: {SEED: [0]}")[0].find_changes() == ["MODEL.DEPTH"]
    assert plan_grid(data, "set: {MODEL.DEPTH: 2}\nvary: {SEED: [0]}")[0].read_metrics()


def test_only_inputs_that_affect_the_detector_are_changes(data):
    grid = "set: {{{}}}\nvary: {{SEED: [0]}}".format
    write_finished_run(plan_grid(data, grid("MODEL.WIDTH: 2"))[0])
    moved = data.rename("moved")
    [run] = plan_grid(moved, grid("MODEL.WIDTH: 2.0, TRAINER.DEVICE: cpu"))
    assert run.read_metrics()
    assert replace(run, held_out_fingerprint="other test audio").read_metrics() is None
    for settings in "MODEL.WIDTH: 3", "":
        assert plan_grid(moved, grid(settings))[0].find_changes() == ["MODEL.WIDTH"]
    write_recording(moved / "new.wav", [(1, 2, "call")])
    assert plan_grid(moved, grid("MODEL.WIDTH: 2"))[0].find_changes() == ["the data"]


def test_sweep_files_have_a_version_and_a_newer_one_is_rejected(data):
    [run] = plan_grid(data, "vary: {SEED: [0]}")
    write_finished_run(run)
    replace(run, dependency_fingerprints={"version": "old"}).prepare_directory()
    assert run.read_metrics() and replace(run, dependency_fingerprints={"version": "new"}).find_changes() == ["version"]
    path = run.directory.path / "figures.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"version": 3}))
    with pytest.raises(SsedError, match="newer ssed"):
        run.read_metrics()


def test_a_copy_of_a_training_recording_is_excluded_from_the_test_metrics(data):
    root = Path("root")
    shutil.copytree(data, root / "train")
    write_recording(root / "test/new.wav", [(1, 2, "call")])
    [clean_run] = plan_grid(root, "vary: {SEED: [0]}")
    for path in data.glob("site0/20240501_060000.*"):
        shutil.copy(path, root / "test")
    assert len(list(root.glob("test/*.wav"))) == 2
    assert plan_grid(root, "vary: {SEED: [0]}")[0].held_out_fingerprint == clean_run.held_out_fingerprint


def test_configs_keep_their_output_directories_unless_they_collide(data):
    configs = {"a": {"OUTPUT_DIR": "unique"}, "b": {"OUTPUT_DIR": "both"}, "c": {"OUTPUT_DIR": "./both"}, "d": {}}
    overrides = {"DATASET_DIR": str(data), "MODEL.NAME": "single-pass"}
    runs = plan_runs(configs, overrides, Path("out"), keep_directories=True)
    assert [Path(run.settings["OUTPUT_DIR"]).as_posix() for run in runs] == ["unique", "both/b", "both/c", "out/d"]


@pytest.mark.parametrize(
    ("varied", "options", "message"),
    [
        ("MODEL.NAME: [resnet18, resnet81]", {}, "'resnet81' is not a model"),
        ("INPUT.FOLDS: [2, 20]", {}, "only 12 groups"),
        ("SEED: [0, 1]", {"overrides": ["SEED", "2"]}, "the runs differ in SEED"),
        ("SEED: [0, 1]", {"overrides": ["SED", "2"]}, "not a setting"),
        ("SEED: [0, 1]", {"jobs": 0}, "at least 1"),
        ("TRAINER.LR_STEPS: [[2], [4]], SEED: [0, 1]", {}, "identical: TRAINER.LR_STEPS has no effect"),
        ("TRAINER.SCHEDULER: [multistep, linear], TRAINER.LR_STEPS: [[2], [4]]", {}, "scheduler-linear.* identical"),
        ("INPUT.TRANSFORM.RAND_AMP_ATT.FACTOR: [2, 3]", {}, "RAND_AMP_ATT.ACTIVE is false"),
        ("DATA_LOADER.NUM_WORKERS: [1, 2]", {}, "does not change the results"),
    ],
)
def test_invalid_last_run_stops_the_sweep_before_the_first(data, varied, options, message):
    Path("grid.yaml").write_text(f"vary: {{{varied}}}")
    with pytest.raises(SsedError, match=message):
        sweep("grid.yaml", data, **options)
    assert not Path("outputs").exists()


def test_existing_results_file_is_not_overwritten(data):
    Path("results.csv").write_text("existing")
    with pytest.raises(SsedError, match="already exists"):
        sweep("cross-validation", data, out=".")
    assert Path("results.csv").read_text() == "existing"
