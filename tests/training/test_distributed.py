"""Training in several real processes, on the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from ssed.cli import main
from ssed.config import load_config
from ssed.data.build import build_split
from ssed.errors import ConfigError
from ssed.inference.detector_file import WEIGHTS, DetectorFile
from ssed.training.distributed import DistributedContext
from ssed.training.session import TrainingSession

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
TORCHRUN += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]


def test_synchronized_batch_norm_gives_the_outputs_statistics_and_gradients_of_one_process():
    command = [*TORCHRUN, Path(__file__).with_name("sync_batch_norm_worker.py")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def build_srun_environment(task_count, rank=0, node_count=1, layout=None):
    """As `srun -n` sets it: without SLURM_NTASKS_PER_NODE."""
    variables = {
        "NTASKS": task_count,
        "NNODES": node_count,
        "NODEID": 0,
        "NODELIST": "127.0.0.1",
        "PROCID": rank,
        "LOCALID": rank,
        "STEP_NUM_TASKS": task_count,
        "STEP_NUM_NODES": node_count,
        "STEP_TASKS_PER_NODE": layout or task_count,
    }
    return {f"SLURM_{name}": str(value) for name, value in variables.items()}


def test_srun_with_only_a_task_count_trains_with_batch_norm_over_all_processes(soundscapes, tmp_path):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(listener.getsockname()[1])}
    settings = "MODEL.WIDTH 0.25 TRAINER.EPOCHS 1 TRAINER.STEPS_PER_EPOCH 1 TRAINER.BATCH_SIZE 4 TRAINER.REFIT false"
    settings += " TRAINER.DEVICE cpu TRAINER.PRECISION full INFERENCE.INT8 false MODEL.STEADY_SOUNDS true"
    settings += " INPUT.TRANSFORM.CHANCE 0 INPUT.TRANSFORM.RAND_AMP_ATT.ACTIVE false"
    settings += " INPUT.TRANSFORM.RAND_MIX.ACTIVE false INPUT.TRANSFORM.RAND_LOW_PASS.ACTIVE false"
    command = [sys.executable, "-m", "ssed", "train", "--data", soundscapes, "--out", tmp_path, *settings.split()]
    environments = (os.environ | address | build_srun_environment(2, rank) for rank in range(2))
    processes = [subprocess.Popen(command, env=environment) for environment in environments]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert "Training on CPU in 2 processes" in (tmp_path / "train.log").read_text()

    config = load_config(tmp_path / "config.yaml")
    sessions = [
        TrainingSession(config, build_split(config), None, "cpu", DistributedContext(None, rank, 2, 2))
        for rank in range(2)
    ]
    network = sessions[0].network.train()
    network(torch.cat([next(iter(session.data_module.train_dataloader()))[0] for session in sessions]))
    weights = safetensors.torch.load(DetectorFile(tmp_path / "detector.ssed")[WEIGHTS])
    expected = {name: tensor for name, tensor in network.state_dict().items() if ".running_" in name}
    assert expected
    torch.testing.assert_close({name: weights[name] for name in expected}, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("task_count", "layout"), [(4, "3,1"), (5, "3,2")])
def test_an_uneven_srun_layout_is_a_clear_error(task_count, layout, tmp_path, monkeypatch, capsys):
    for name, value in build_srun_environment(task_count, node_count=2, layout=layout).items():
        monkeypatch.setenv(name, value)
    assert main(["train", "--data", str(tmp_path), "--out", str(tmp_path / "run")]) == 2
    assert "set --nodes and --ntasks-per-node" in capsys.readouterr().err


def test_the_layout_is_that_of_the_job_step(monkeypatch):
    for name, value in (build_srun_environment(4, 3, 2, "2(x2)") | {"SLURM_NTASKS": "16"}).items():
        monkeypatch.setenv(name, value)
    context = DistributedContext.detect()
    assert (context.rank, context.world_size, context.local_world_size) == (3, 4, 2)


def test_more_processes_than_visible_gpus_is_a_clear_error():
    with pytest.raises(ConfigError, match="number of visible cuda devices"):
        DistributedContext(None, 0, 64, 64).check_devices("cuda")
