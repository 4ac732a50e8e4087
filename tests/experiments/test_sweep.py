"""Real trainings, on this machine and on a cluster that loses a worker."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import pytest

import ssed
from ssed.cli import main
from ssed.config import read_settings, to_yaml
from ssed.errors import SsedError
from ssed.experiments.grid import read_configs
from ssed.experiments.planning import plan_runs
from ssed.experiments.runs import DEPENDENCIES_FILE
from ssed.experiments.sweep import sweep
from ssed.utils.cluster import Cluster
from tests.experiments.loopback import loopback_cluster, wait_until
from tests.inference.batch.fake_detector import read_files, read_rows

CONFIG = """
MODEL: {NAME: single-pass, WIDTH: 0.25}
TRAINER: {EPOCHS: 3, STEPS_PER_EPOCH: 20, BATCH_SIZE: 8, DEVICE: cpu}
INFERENCE: {INT8: false}
"""
FAILING_CONFIG = CONFIG.replace("EPOCHS: 3", "EPOCHS: 3, CLASS_WEIGHTS: {absent: 2}")
DATA_SETTINGS = {"DATASET_DIR": "data"}


@pytest.fixture(scope="module")
def finished_sweep(soundscapes, built_once):
    """A directory in which a sweep has run a config that fails, and then one that works."""
    return built_once("swept", lambda directory: run_sweep(directory, soundscapes))


def run_sweep(directory, soundscapes):
    for index, recording in enumerate(sorted(soundscapes.glob("*.wav"))):
        (subset := directory / "data" / ("train" if index else "test")).mkdir(parents=True, exist_ok=True)
        for file in soundscapes.glob(f"{recording.stem}.*"):
            shutil.copy(file, subset)
    (directory / "configs").mkdir()
    (directory / "configs/bad.yaml").write_text(FAILING_CONFIG)
    (directory / "configs/good.yaml").write_text(CONFIG)
    script = [Path(__file__).parents[2] / "run_experiments.sh"] if os.name == "posix" else ["ssed", "sweep"]
    environment = os.environ | {
        "VIRTUAL_ENV": sys.prefix,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
    }
    arguments = "configs", "--data", "data", "--cores", "1", "--jobs", "2"
    process = subprocess.run([*script, *arguments], cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 1, process.stderr


@pytest.fixture
def sweep_copy(finished_sweep, tmp_path, monkeypatch):
    """A copy of that directory to work in, without the config that fails."""
    monkeypatch.chdir(shutil.copytree(finished_sweep, tmp_path / "copy"))
    Path("configs/bad.yaml").unlink()


def find_changes(overrides=()):
    [run] = plan_runs(read_configs(Path("configs")), DATA_SETTINGS | dict(overrides), Path("outputs/configs"), False)
    return run.find_changes()


@pytest.fixture
def cluster(tmp_path):
    with loopback_cluster(tmp_path / "cluster") as loopback:
        yield loopback


def test_failed_run_is_reported_and_the_others_are_evaluated(finished_sweep):
    bad, good = read_rows(finished_sweep / "outputs/configs/runs.csv")
    assert bad["status"] == "failed" and "'absent', which is not a class" in bad["error"]
    metrics = ssed.evaluate(finished_sweep / "outputs/configs/good", finished_sweep / "data").summary_metrics
    assert float(good["test_event_f1"]) == pytest.approx(metrics["Event F1"].value, abs=1e-5)
    assert float(good["test_segment_map"]) == pytest.approx(metrics["Segment mAP"].value, abs=1e-5)
    assert float(good["val_segment_map"]) > 0.5 and (finished_sweep / "outputs/configs/results.png").exists()


def test_a_finished_run_is_skipped_and_new_test_labels_are_only_evaluated(sweep_copy):
    run = Path("outputs/configs/good")
    before = read_files(run)
    assert main(["sweep", "configs", "--data", "data"]) == 0 and read_files(run) == before
    labels = next(Path("data/test").glob("*.txt"))
    labels.write_text(labels.read_text().splitlines()[0])
    assert not sweep("configs", "data").failures
    assert {name for name, content in read_files(run).items() if before.get(name) != content} == {"figures.json"}


def test_a_key_that_is_newer_than_a_run_is_a_change_only_if_it_leaves_its_default(sweep_copy):
    stored = Path("outputs/configs/good/config.yaml")
    settings = read_settings(stored)
    default = settings.pop("TRAINER.PRECISION")
    stored.write_text(to_yaml(settings))
    assert find_changes() == find_changes({"TRAINER.PRECISION": default}) == []
    assert find_changes({"TRAINER.PRECISION": "full"}) == ["TRAINER.PRECISION"]


def test_a_run_of_another_depth_is_kept_only_if_that_depth_is_requested(sweep_copy):
    stored = Path("outputs/configs/good/config.yaml")
    settings = read_settings(stored)
    assert settings.pop("MODEL.DEPTH") == 1
    stored.write_text(to_yaml(settings))
    assert find_changes() == ["MODEL.DEPTH"] and find_changes({"MODEL.DEPTH": 2}) == []


def test_an_edited_plugin_or_initial_detector_is_a_change(sweep_copy):
    Path("plugin.py").write_text("")
    shutil.copy("outputs/configs/good/detector.ssed", "start.ssed")
    overrides = {"PLUGINS": ["plugin.py"], "MODEL.INIT": "start.ssed"}
    [run] = plan_runs(read_configs(Path("configs")), DATA_SETTINGS | overrides, Path("outputs/configs"), False)
    (run.directory.path / DEPENDENCIES_FILE).write_text(json.dumps(run.dependency_fingerprints))  # version 1
    assert find_changes(overrides) == list(overrides)
    Path("plugin.py").write_text("GAIN = 2")
    with zipfile.ZipFile("start.ssed", "a") as archive:
        archive.writestr("another part", "")
    assert find_changes(overrides) == [*overrides, "plugin.py", "the detector of MODEL.INIT"]


def test_a_changed_config_keeps_the_old_run_and_drops_its_metrics(sweep_copy, monkeypatch):
    before = read_files(run := Path("outputs/configs/good"))
    Path("configs/good.yaml").write_text(CONFIG + "SEED: 5")
    monkeypatch.setattr(sys, "executable", "absent")  # the new run fails immediately
    results = sweep("configs", "data")
    assert list(results.failures) == ["good"] and not results.subsets
    assert read_files(run / "earlier/1") == {name: content for name, content in before.items() if name != ".lock"}


def test_a_sweep_that_loses_a_worker_gives_the_same_detector(sweep_copy, cluster):
    run, local = Path("remote/good"), Path("outputs/configs/good")
    with ThreadPoolExecutor(1) as thread:
        results = thread.submit(sweep, "configs", "data", out="remote", cores=1, scheduler=cluster.address)
        wait_until(lambda: (run / "last.ckpt").exists() or results.done())
        cluster.kill_busy_worker()
        assert not results.result().failures
    assert "Resuming" in (run / "sweep.log").read_text()
    for name in "detector.ssed", "metrics.csv", "figures.json":
        assert (run / name).read_bytes() == (local / name).read_bytes()


def test_detection_that_loses_a_worker_gives_the_same_files(sweep_copy, cluster):
    for copy in range(8):
        shutil.copytree("data/train", f"audio/{copy}")
    Path("audio/broken.wav").write_text("not audio")
    command = [
        "infer",
        "outputs/configs/good",
        "audio",
        "--format",
        "audacity,raven,csv",
        "--scores",
        "--device",
        "cpu",
    ]
    assert subprocess.run([sys.executable, "-m", "ssed", *command, "--out", "local"]).returncode == 1
    with ThreadPoolExecutor(1) as thread:
        status = thread.submit(main, [*command, "--out", "remote", "--scheduler", cluster.address])
        wait_until(lambda: len(list(Path("remote/.ssed/scratch").glob("*"))) > 12 or status.done())
        assert not status.done()
        cluster.kill_busy_worker()
        assert status.result() == 1
    assert len(read_files(Path("local"))) > 160 and read_files(Path("remote")) == read_files(Path("local"))
    assert read_rows(Path("remote/detections.csv")) and not any(Path("remote/.ssed/scratch").iterdir())


def test_a_lost_scheduler_is_an_error(cluster):
    with dask.config.set({"distributed.comm.timeouts.connect": "2s"}), Cluster(cluster.address) as executor:
        assert executor.submit(divmod, 7, 2).result() == (3, 1)
        future = executor.submit(time.sleep, 300)
        cluster.scheduler.kill()
        with pytest.raises(SsedError, match="the scheduler was lost"):
            future.result(timeout=60)


def test_unreachable_scheduler_is_an_error():
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(SsedError, match="cannot reach"):
            Cluster(f"tcp://127.0.0.1:{unused.getsockname()[1]}")
