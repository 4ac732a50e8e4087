"""Best weights, early stopping, resuming, loggers and non-finite values, through Lightning's real loop."""

import csv
import math
from itertools import product

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from sklearn.metrics import average_precision_score
from torch import nn

from ssed.config import load_config
from ssed.data.build import build_split
from ssed.errors import SsedError
from ssed.training.callbacks import find_padding_taps
from ssed.training.distributed import DistributedContext
from ssed.training.session import TrainingSession
from ssed.training.trainer import fit_session
from ssed.transforms.transformer import Batch


@pytest.fixture
def build_session(soundscapes):
    def build(overrides, **metric_values):
        """`metric_values` replace validation metrics, with one value per epoch."""
        settings = {
            "DATASET_DIR": str(soundscapes),
            "MODEL": {"NAME": "single-pass", "WIDTH": 0.25, "CLASSES": ["chip"]},
            "INPUT": {"SAMPLE_FREQ": 22050, "RECORD_LENGTH": 64 * 512},
            "INPUT.TRANSFORM.BANDS": {"RANGE": [500, 9000], "COUNT": 16, "HOP": 512, "WINDOW": 768},
            "TRAINER": {"STEPS_PER_EPOCH": 1, "BATCH_SIZE": 2},
        }
        config = load_config(None, settings | overrides)
        session = TrainingSession(config, build_split(config), None, "cpu", DistributedContext.detect())
        if metric_values:
            session.module.compute_validation_metrics = lambda: {
                name: values[session.module.current_epoch] for name, values in metric_values.items()
            }
        return session

    return build


@pytest.fixture
def checkpoint_path(tmp_path):
    return tmp_path / "last.ckpt"


@pytest.mark.parametrize(
    ("metric", "epoch", "reason"),
    [("val_map", 2, "the best val_map"), ("val_loss", 3, "the best val_loss"), ("last", 4, "the last")],
)
def test_the_final_weights_are_those_of_the_selected_epoch(metric, epoch, reason, build_session, checkpoint_path):
    session = build_session({"TRAINER.KEEP": metric}, val_map=[0.5, 0.8, 0.79, 0.75], val_loss=[2, 1, 1, math.nan])
    *_, bias = session.network.parameters()
    biases = []
    recorder = LambdaCallback(on_train_epoch_end=lambda *_: biases.append(bias.sum().item()))
    fit_session(session, checkpoint_path, False, 4, [recorder])
    assert len(set(biases)) == 4 and bias.sum().item() == biases[epoch - 1]
    assert f"epoch {epoch}," in session.best_weights.format_selection()
    assert reason in session.best_weights.format_selection()


def convert_to_format_1(checkpoint_path):
    checkpoint = torch.load(checkpoint_path)
    best = checkpoint["callbacks"]["best_weights"]
    checkpoint["progress"] = checkpoint.pop("history"), {"epoch": best["metrics"]["epoch"], "weights": best["weights"]}
    weights = {name.replace("criterion.", "objective."): tensor for name, tensor in checkpoint["state_dict"].items()}
    del checkpoint["format"]
    torch.save(checkpoint | {"callbacks": {}, "state_dict": weights}, checkpoint_path)


@pytest.mark.parametrize("checkpoint_format", [1, 2])
@pytest.mark.parametrize("interrupted_epoch", [3, 4])
def test_early_stopping_and_best_weights_survive_a_resume(
    interrupted_epoch, checkpoint_format, build_session, checkpoint_path
):
    overrides, losses = {"TRAINER.PATIENCE": 2, "TRAINER.KEEP": "val_loss"}, [3, 2, 2.5, 2.5, 1, 0.5]
    interrupted, resumed = (build_session(overrides, val_loss=losses) for _ in range(2))
    fit_session(interrupted, checkpoint_path, False, interrupted_epoch)
    if checkpoint_format == 1:
        convert_to_format_1(checkpoint_path)
    fit_session(resumed, checkpoint_path, True, 6)
    assert [row["val_loss"] for row in resumed.module.history] == losses[:4] and resumed.best_weights.epoch == 2
    torch.testing.assert_close(resumed.network.state_dict(), interrupted.network.state_dict(), atol=0, rtol=0)


def test_patience_counts_validations_and_the_last_epoch_is_validated(build_session, checkpoint_path):
    session = build_session({"TRAINER.PATIENCE": 2, "TRAINER.EVAL_STEP": 2}, val_loss=[1] * 5)
    fit_session(session, checkpoint_path, False, 5)
    assert [row["val_loss"] for row in session.module.history] == [None, 1, None, 1, 1]


def test_a_run_that_resumes_with_loader_workers_equals_an_uninterrupted_run(
    build_session, checkpoint_path, monkeypatch
):
    monkeypatch.setattr("ssed.training.data_module.count_available_cores", lambda: 8)
    monkeypatch.setattr("ssed.data.datasets.CACHE_BYTES", 0)
    expected, interrupted, resumed = (build_session({"DATA_LOADER.NUM_WORKERS": count}) for count in (0, 0, 1))
    fit_session(expected, checkpoint_path, False, 2)
    fit_session(interrupted, checkpoint_path, False, 1)
    fit_session(resumed, checkpoint_path, True, 2)
    assert resumed.module.history == expected.module.history
    torch.testing.assert_close(resumed.network.state_dict(), expected.network.state_dict(), atol=0, rtol=0)


def test_loggers_receive_one_row_per_epoch_without_stale_metrics(build_session, checkpoint_path, tmp_path):
    session = build_session({"TRAINER.EVAL_STEP": 2}, val_loss=[4, 3, 2, 1])
    fit_session(session, checkpoint_path, False, 4, loggers=[CSVLogger(tmp_path, "log", "")])
    rows = csv.DictReader((tmp_path / "log/metrics.csv").read_text().splitlines())
    assert [(row["step"], row["val_loss"]) for row in rows] == [("1", ""), ("2", "3.0"), ("3", ""), ("4", "1.0")]


def test_val_map_equals_scikit_learns_average_precision(build_session, checkpoint_path):
    fit_session(session := build_session({"TRAINER.PRECISION": "full"}), checkpoint_path, False, 1)
    module, outputs = session.module.eval(), []
    with torch.no_grad():
        for crops in session.data_module.val_dataloader():
            batch = module.transformer(Batch(*crops))
            _, scores = module.criterion(module.network, *batch)
            outputs.append(torch.stack([batch.targets[..., 0], scores[..., 0]])[:, batch.mask[..., 0]])
    assert module.history[0]["val_map"] == pytest.approx(average_precision_score(*torch.cat(outputs, 1)), rel=1e-4)


@pytest.mark.parametrize("precision", ["full", "mixed"])
def test_a_weight_that_becomes_nan_is_an_error(precision, build_session, checkpoint_path):
    session = build_session({"TRAINER.PRECISION": precision})
    name, weight = next(session.network.named_parameters())
    weight.register_hook(lambda gradient: gradient * math.nan)
    with pytest.raises(SsedError, match=f"{name} became NaN or infinite in epoch 1"):
        fit_session(session, checkpoint_path, False, 1)
    assert not checkpoint_path.exists()


def test_bfloat16_gradients_of_taps_that_only_overlap_padding_are_zeroed(build_session, checkpoint_path):
    session = build_session({"TRAINER.PRECISION": "mixed", "MODEL.DEPTH": 2})
    weight = session.network.stages[-1][0].weight  # its input is one band high
    weight.register_hook(lambda gradient: gradient.index_fill(3, torch.tensor([0, 2]), math.nan))
    fit_session(session, checkpoint_path, False, 1)
    assert weight.isfinite().all()


def test_padding_taps_are_those_with_a_true_gradient_of_zero():
    for size, stride, dilation, padding in product((1, 2, 3, 5), (1, 2), (1, 2), (2, "same")):
        if padding != "same" or stride == 1:
            layer, inputs = nn.Conv2d(1, 1, 3, stride, padding, dilation), torch.ones(1, 1, size, 4)
            (outputs := layer(inputs)).sum().backward()
            mask = find_padding_taps(layer, inputs.shape[2:], outputs.shape[2:])
            assert torch.equal(mask, layer.weight.grad[0, 0] == 0)
