"""Every bundled recipe, reduced to a few steps on small inputs, from labels to detections."""

import copy
import csv
import json

import numpy as np
import pytest
import safetensors.torch
import scipy.signal
import soundfile
import soxr
import torch

import ssed
from ssed.cli import main
from ssed.config import load_config
from ssed.config.keys import AST, LINES, SINGLE_PASS, get_model_traits
from ssed.config.loader import RECIPES
from ssed.data.build import build_split
from ssed.demo.soundscape import write_soundscape
from ssed.errors import ConfigError, InputError
from ssed.inference.detector_file import WEIGHTS, DetectorFile
from ssed.inference.onnx_backend import onnxruntime
from ssed.inference.torch_backend import load_torch_backend
from ssed.onnx_export import export
from ssed.training.distributed import DistributedContext
from ssed.training.session import TrainingSession
from ssed.training.settings import resolve_settings
from ssed.transforms.transformer import Batch

T = "INPUT.TRANSFORM"
ALL_RECIPES = sorted(path.stem for path in RECIPES.glob("*.yaml"))
FEW_STEPS = {"TRAINER.EPOCHS": 2, "TRAINER.STEPS_PER_EPOCH": 2, "TRAINER.BATCH_SIZE": 2, "TRAINER.REFIT": False}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recipes")
    for seed, subset in enumerate(["train", "val"]):
        write_soundscape(directory / subset / "a.wav", 8, seed)
    return directory


def build_small_overrides(recipe):
    config = load_config(recipe)
    traits, steps = get_model_traits(config.MODEL.NAME), config.INPUT.TRANSFORM
    changes = [
        (config.MODEL.NAME != SINGLE_PASS, {"MODEL.PRETRAINED": False}),
        (SINGLE_PASS in traits, {f"{T}.BANDS.COUNT": 32, "MODEL.WIDTH": 0.25}),
        (LINES in traits, {"MODEL.LINES.BIFPN": min(config.MODEL.LINES.BIFPN, 1)}),
        (AST in traits, {"MODEL.AST.LAYERS": 1}),
        (config.INPUT.CLIPS.ACTIVE, {"INPUT.CLIPS.SECONDS": 1, f"{T}.MEL.BANDS": 32}),
        (
            SINGLE_PASS not in traits and steps.SPECTROGRAM.ACTIVE,
            {f"{T}.SPECTROGRAM": {"RESOLUTION": [64, 128], "FREQ_CROP": [4, 64]}},
        ),
    ]
    return (
        FEW_STEPS
        | {"INFERENCE.INT8": False}
        | {k: v for applies, overrides in changes if applies for k, v in overrides.items()}
    )


def load_session(run):
    config = load_config(run / "config.yaml")
    return TrainingSession(config, build_split(config), None, "cpu", DistributedContext.detect())


def transform_batch(device, module, crops):
    return module.transformer(Batch(*(tensor.to(device) for tensor in crops)))


@pytest.mark.parametrize("recipe", ALL_RECIPES)
def test_a_recipe_trains_and_its_graph_scores_as_its_network_does(recipe, data, tmp_path):
    path = ssed.train(recipe, data, out=tmp_path / "run", overrides=build_small_overrides(recipe))
    assert main(["infer", str(path), str(data / "val/a.wav"), "--out", str(tmp_path / "detections"), "--scores"]) == 0
    table = np.loadtxt(tmp_path / "detections/a.scores.csv", delimiter=",", skiprows=1)
    assert table[0, 0] == 0 and table[-1, 1] == 8 and table[:, 2:].any()

    detector = ssed.Detector.load(path, device="cpu")
    assert len(detector.scores(np.full(100, 0.1), 22_050).values) == 1
    detector.scorer.backend = load_torch_backend(detector.config, DetectorFile(path), "cpu")
    # NMS may break ties of an untrained network either way.
    assert np.mean(abs(detector.scores(data / "val/a.wav").values - table[:, 2:]) < 1e-3) > 0.98

    # Like a GPU, the meta device rejects a tensor that was left on the CPU.
    session = load_session(path.parent)
    module = session.module.to("meta")
    assert module.network(
        transform_batch("meta", module, next(iter(session.data_module.train_dataloader()))).inputs
    ).is_meta

    if recipe in ("lines", "marine-ast", "waveform", "efficientnetv2"):  # one per front end
        audio = soxr.resample(*soundfile.read(data / "val/a.wav", dtype="float32"), detector.grid.sample_rate)
        onnx_session = onnxruntime.InferenceSession(export(path, tmp_path / "end-to-end.onnx"))
        assert np.mean(abs(onnx_session.run(None, {"audio": audio})[0] - table[:, 2:]) < 1e-3) > 0.98


def test_pretraining_needs_no_labels_and_starts_a_detector(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng, rate = np.random.default_rng(0), 22_050
    for index, subset in enumerate(["a", "a", "b", "b", "test"]):
        (tmp_path / "unlabelled" / subset).mkdir(parents=True, exist_ok=True)
        # Low-passed noise, whose steep spectrum makes a masked patch predictable within a few steps.
        audio = scipy.signal.lfilter([0.002], [1, -1.8, 0.81], rng.standard_normal(rate))
        soundfile.write(f"unlabelled/{subset}/{index}.wav", audio, rate)
    overrides = build_small_overrides("ssast")
    schedule = {"TRAINER.EPOCHS": 40, "TRAINER.STEPS_PER_EPOCH": 1, "TRAINER.LR": 0.002, "TRAINER.PATIENCE": "null"}
    arguments = [str(item) for pair in (overrides | schedule).items() for item in pair]
    assert main(["pretrain", "--data", "unlabelled", *arguments]) == 0
    encoder = tmp_path / capsys.readouterr().out.strip()
    first, *_, last = csv.DictReader(encoder.with_name("metrics.csv").read_text().splitlines())
    assert float(last["val_reconstruction"]) < 0.9 * float(first["val_reconstruction"])
    assert float(last["val_contrastive"])
    split = json.loads(encoder.with_name("split.json").read_text())
    assert (len(split["train"]), len(split["val"]), split["test"]) == (3, 1, [])
    with pytest.raises(InputError, match="is a pretrained encoder, not a detector"):
        ssed.Detector.load(encoder)

    with pytest.raises(ConfigError, match="is in the run directory"):
        ssed.train("ssast", data, out=encoder.parent, overrides={"MODEL.INIT": str(encoder)}, overwrite=True)
    inherited = resolve_settings({"MODEL.INIT": str(encoder), "TRAINER.LR": 0.1})
    assert [inherited[name] for name in ("MODEL.THRESHOLD", "TRAINER.OPTIMIZER", "TRAINER.LR")] == [0, "adamw", 0.1]

    frozen = {"MODEL.INIT": "outputs/ssast/pretrained", "TRAINER.LR": 1e-12}
    tuned = ssed.train("ssast", data, overrides=overrides | frozen)
    before, after = (safetensors.torch.load(DetectorFile(path, True)[WEIGHTS]) for path in (encoder, tuned))
    assert after.keys() > before.keys()
    torch.testing.assert_close({name: after[name] for name in before}, before)


@pytest.mark.parametrize(
    ("recipe", "message"), [("default", "must be one of ast-tiny"), ("marine-ast", "STRIDE must equal")]
)
def test_invalid_pretraining_settings_raise_an_error_with_the_cause(recipe, message, data, tmp_path):
    with pytest.raises(ConfigError, match=message):
        ssed.pretrain(recipe, data, tmp_path, build_small_overrides(recipe))


def test_pretraining_stops_early_on_a_constant_validation_loss(data, tmp_path):
    frozen = {"TRAINER.EPOCHS": 20, "TRAINER.LR": 1e-30, "TRAINER.PATIENCE": 2}
    encoder = ssed.pretrain("ssast", data, tmp_path, build_small_overrides("ssast") | frozen)
    assert len(DetectorFile(encoder, True).training.history) == 3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("recipe", ALL_RECIPES)
def test_a_gpu_learns_and_scores_as_the_cpu_does(recipe, data, tmp_path, monkeypatch):
    path = ssed.train(recipe, data, out=tmp_path, overrides=build_small_overrides(recipe) | {"TRAINER.DEVICE": "cuda"})
    gpu_scores, cpu_scores = (
        ssed.Detector.load(path, device=device).scores(data / "val/a.wav") for device in ("cuda", "cpu")
    )
    assert np.mean(abs(gpu_scores.values - cpu_scores.values) < 5e-3) > 0.98

    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    session = load_session(tmp_path)
    session.network.load_state_dict(safetensors.torch.load(DetectorFile(path)[WEIGHTS]))
    crops = next(iter(session.data_module.train_dataloader()))

    def compute_gradient(device):
        module = (
            copy.deepcopy(session.module).to(device).eval()
        )  # dropout and augmentations use another generator on a GPU
        module.criterion(module.network, *transform_batch(device, module, crops))[0].backward()
        return torch.cat([weight.grad.flatten().cpu() for weight in module.parameters() if weight.grad is not None])

    actual, expected = compute_gradient("cuda"), compute_gradient("cpu")
    assert (actual - expected).norm() < 0.01 * expected.norm()
