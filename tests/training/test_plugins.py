import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ssed
from ssed.demo.soundscape import write_soundscape
from ssed.errors import ConfigError
from ssed.models.build import BACKBONES

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unseen_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unseen")
    write_soundscape(directory / "a.wav", 60, seed=50)
    return directory


def compute_event_f1(detector, data):
    return ssed.evaluate(detector, data).summary_metrics["Event F1"].value


def test_fine_tuning_learns_a_new_class_in_few_steps_and_logs_to_tensorboard(
    detector_file, soundscapes, unseen_directory, tmp_path
):
    rename = {"LABELS.RENAME": {"trill": "buzz"}}
    settings = {
        "MODEL.INIT": str(detector_file),
        "TRAINER.EPOCHS": 1,
        "TRAINER.STEPS_PER_EPOCH": 60,
        "TRAINER.BATCH_SIZE": 8,
    }
    settings |= rename | {"TRAINER.LOGGERS": ["tensorboard"], "TRAINER.REFIT": False, "INFERENCE.INT8": False}
    shutil.copytree(soundscapes, tmp_path / "data/train")
    write_soundscape(tmp_path / "data/val/a.wav", 40, seed=51)
    tuned = ssed.train(data=tmp_path / "data", classes=["buzz", "chip"], out=tmp_path, overrides=settings)
    assert ssed.Detector.load(tuned).classes == ["buzz", "chip"]
    relabelled = shutil.copytree(unseen_directory, tmp_path / "unseen")
    (relabelled / "a.txt").write_text((unseen_directory / "a.txt").read_text().replace("trill", "buzz"))
    assert compute_event_f1(tuned, relabelled) > 0.7
    assert b"val_loss" in next(tmp_path.glob("tensorboard/events*")).read_bytes()
    assert not list(detector_file.parent.glob("tensorboard"))


def test_two_processes_train_as_well_as_one(detector_file, soundscapes, unseen_directory, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    launcher += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = [*launcher, ROOT / "train.py", detector_file.with_name("config.yaml"), "--out", tmp_path]
    result = subprocess.run([*command, "INFERENCE.INT8", "false"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Training on CPU in 2 processes") == 1
    assert compute_event_f1(tmp_path, unseen_directory) > compute_event_f1(detector_file, unseen_directory) - 0.15 > 0.6


def test_the_plugin_in_the_docs_trains_and_its_detector_runs_without_it(soundscapes, tmp_path):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    (tmp_path / "mine.yaml").write_text(re.search(r"```yaml\n(PLUGINS.*?)```", page, re.S)[1])
    ssed_command = [sys.executable, "-m", "ssed"]
    subprocess.run(
        [*ssed_command, "train", "mine.yaml", "--data", soundscapes, "TRAINER.EPOCHS", "1"], cwd=tmp_path, check=True
    )
    (tmp_path / "mine.py").write_text("raise SystemExit('the plugin was imported')")
    subprocess.run([*ssed_command, "infer", "mine.yaml", soundscapes], cwd=tmp_path, check=True)
    assert b"mine.py" not in (tmp_path / "outputs/detector.ssed").read_bytes()
    assert len(list(tmp_path.glob("predictions/*.txt"))) == 6


class DataDependentBranch(torch.nn.Module):
    def forward(self, logits):
        return logits / 2 if logits.max() > 1 else logits


@pytest.mark.parametrize(
    ("final_layers", "message"),
    [
        ([], r"must give logits of shape \(2, 5\) for 2 clips, not \(2, 5, 1, 1\)"),
        ([torch.nn.Flatten(), DataDependentBranch()], "cannot be exported by torch.onnx.export: .*data-dependent"),
    ],
)
def test_an_invalid_backbone_is_rejected_before_training(soundscapes, tmp_path, monkeypatch, final_layers, message):
    def build_backbone(channels, size, classes):
        return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Conv2d(channels, classes, 1), *final_layers)

    monkeypatch.setitem(BACKBONES, "faulty", build_backbone)
    with pytest.raises(ConfigError, match=message):
        ssed.train(data=soundscapes, out=tmp_path / "run", overrides={"MODEL.NAME": "faulty"})
    assert not (tmp_path / "run").exists()
