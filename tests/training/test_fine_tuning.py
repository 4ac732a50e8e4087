import csv
import json
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch

import ssed
from ssed.config import flatten_config, load_config
from ssed.data.splits import load_split
from ssed.demo.soundscape import write_soundscape
from ssed.errors import ConfigError
from ssed.inference.description import TrainingMetadata
from ssed.inference.detector_file import FLOAT_GRAPH, WEIGHTS, write_detector
from ssed.models.build import build_network, find_class_axes
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.events import AnnotatedInterval
from ssed.structures.scores import FrameGrid
from ssed.training.data_module import PartialTargetTransform
from ssed.training.fine_tuning import Distillation, InitialCheckpoint
from ssed.training.settings import adapt_split, resolve_settings

FEW_STEPS = {"TRAINER.EPOCHS": 1, "TRAINER.STEPS_PER_EPOCH": 8, "TRAINER.BATCH_SIZE": 4, "INFERENCE.INT8": False}
SMALL_IMAGES = {"INPUT.TRANSFORM.SPECTROGRAM": {"RESOLUTION": [32, 64], "FREQ_CROP": [4, 32]}}


def write_partly_labelled_soundscape(path, seed, seconds=15):
    """Its trills and warbles have no labels."""
    write_soundscape(path, seconds, seed)
    rows = path.with_suffix(".txt").read_text().splitlines(keepends=True)
    path.with_suffix(".txt").write_text("".join(row for row in rows if "trill" not in row and "warble" not in row))


def write_untrained_detector(path, settings):
    config = load_config(None, settings)
    network = build_network(config, pretrained=False)
    for weight in network.parameters():
        if not weight.any():  # some heads start at 0, which would make all classes equal
            torch.nn.init.normal_(weight, std=0.1)
    parts = {WEIGHTS: safetensors.torch.save(network.state_dict()), FLOAT_GRAPH: b""}
    decoder_config = DecoderConfig.from_threshold(config.MODEL.CLASSES, 0.5)
    write_detector(path, parts, TrainingMetadata(flatten_config(config)), None, decoder_config)
    return network


@pytest.mark.parametrize(
    "model", ["single-pass", "lines", "dla46_c", "dpn48b", "deit_tiny_distilled_patch16_224", "test_resnet"]
)
@pytest.mark.parametrize("classes", [["c", "new", "a"], ["c", "new", "a", "other"]])
def test_shared_classes_start_with_their_scores(model, classes, tmp_path):
    torch.manual_seed(0)
    is_windowed = model not in ("single-pass", "lines")
    settings = {"MODEL.NAME": model, "MODEL.CLASSES": ["a", "b", "c"]} | (SMALL_IMAGES if is_windowed else {})
    initial_network = write_untrained_detector(path := tmp_path / "initial.ssed", settings)
    config = load_config(None, resolve_settings({"MODEL.INIT": str(path), "MODEL.CLASSES": classes}))
    network = build_network(config, pretrained=False)
    InitialCheckpoint(str(path)).load_into(network, classes, find_class_axes(network, config))
    inputs = torch.rand(1, 3, 32, 32) if is_windowed else torch.rand(1, 512, 64)
    with torch.no_grad():
        scores, expected = network.eval()(inputs), initial_network.eval()(inputs)
    assert not torch.allclose(expected[..., 0], expected[..., 2], atol=1e-5)
    torch.testing.assert_close(scores[..., [2, 0]], expected[..., [0, 2]], atol=1e-5, rtol=0)


@pytest.mark.parametrize("model", ["single-pass", "test_resnet"])
@pytest.mark.parametrize("has_config", [False, True])
def test_augmentation_and_inference_settings_are_inherited_unless_set(model, has_config, tmp_path):
    inherited = {"INPUT.TRANSFORM.CHANCE": 0.3, "INFERENCE.DECODER": "boxes", "INFERENCE.SMOOTHING": 3}
    inherited |= {"INPUT.TRANSFORM.RAND_AMP_ATT.CHANCE": 0.2, "MODEL.THRESHOLD": 0.4}
    write_untrained_detector(path := tmp_path / "a.ssed", inherited | {"MODEL.NAME": model, "MODEL.CLASSES": ["a"]})
    user_settings = {"MODEL.INIT": str(path)} | ({"MODEL.NAME": model} if has_config else {})
    assert resolve_settings(user_settings).items() >= inherited.items()
    assert resolve_settings(user_settings | {"INFERENCE.SMOOTHING": 0})["INFERENCE.SMOOTHING"] == 0
    with pytest.raises(ConfigError, match=r"INPUT\.SAMPLE_FREQ is 8000, but 16000 in"):
        resolve_settings(user_settings | {"INPUT.SAMPLE_FREQ": 8000})


def test_audio_that_the_initial_detector_trained_on_is_in_neither_validation_nor_test(
    detector_file, soundscapes, tmp_path
):
    config = load_config(None, {"MODEL.INIT": str(detector_file)})
    write_soundscape(tmp_path / "train/new.wav", 10, 100)
    shutil.copytree(soundscapes, tmp_path / "val")
    (tmp_path / "test").mkdir()
    for path in tmp_path.glob("val/synthetic-0.*"):
        path.rename(tmp_path / "test" / path.name)
    split = adapt_split(load_split(tmp_path), config)
    assert (len(split.train), split.val, split.test) == (6, [], [])
    assert "There is no validation" in split.format_summary()

    write_soundscape(tmp_path / "val/new.wav", 10, 101)
    split = adapt_split(load_split(tmp_path), config)
    assert [recording.info.path.name for recording in split.val] == ["new.wav"] and len(split.train) == 6


def test_a_short_fine_tuning_on_seen_audio_keeps_the_decoder_and_the_accuracy(detector_file, soundscapes, tmp_path):
    write_soundscape(tmp_path / "unseen/a.wav", 60, seed=50)
    path = ssed.train(data=soundscapes, out=tmp_path / "run", overrides=FEW_STEPS | {"MODEL.INIT": str(detector_file)})
    initial, tuned = (ssed.Detector.load(model).decoder_config for model in (detector_file, path))
    assert tuned == replace(initial, validated=frozenset())
    assert "Validation:" not in (tmp_path / "run/train.log").read_text()
    before, after = (
        ssed.evaluate(model, tmp_path / "unseen").summary_metrics["Event F1"].value for model in (detector_file, path)
    )
    assert after > before - 0.15


def test_classes_that_the_new_labels_lack_are_still_detected(detector_file, tmp_path):
    for seed in range(100, 104):
        write_partly_labelled_soundscape(tmp_path / f"data/{seed}.wav", seed)
    write_soundscape(tmp_path / "unseen/a.wav", 60, seed=50)
    settings = {"MODEL.INIT": str(detector_file), "TRAINER.STEPS_PER_EPOCH": 60, "TRAINER.REFIT": False}
    path = ssed.train(data=tmp_path / "data", out=tmp_path / "run", overrides=FEW_STEPS | settings)
    initial, tuned = map(ssed.Detector.load, (detector_file, path))
    assert tuned.classes == initial.classes
    assert tuned.decoder_config.class_configs["trill"] == initial.decoder_config.class_configs["trill"]
    assert ssed.evaluate(path, tmp_path / "unseen", classes=["trill", "warble"]).summary_metrics["Event F1"].value > 0.7


@pytest.mark.parametrize("model", ["lines", "deit_tiny_distilled_patch16_224"])
def test_distillation_penalizes_only_changes_to_the_classes_without_labels(model):
    settings = {"MODEL.NAME": model, "MODEL.CLASSES": ["a", "b", "c"]} | ({} if model == "lines" else SMALL_IMAGES)
    network = build_network(config := load_config(None, settings), pretrained=False).eval()
    class_axes = find_class_axes(network, config)
    distillation = Distillation(network, class_axes, class_indices=[1], class_count=3)
    inputs = torch.rand(1, 512, 64) if model == "lines" else torch.rand(1, 3, 32, 32)
    for class_index, expected_loss in (0, 0), (1, 4):
        for name in class_axes:
            if name.endswith(".bias"):
                network.state_dict()[name][class_index::3] += 2
        with distillation.record_logits(network) as logits:
            network(inputs)
        assert distillation.compute_loss(logits, inputs).item() == pytest.approx(expected_loss, abs=1e-3)


def test_a_class_without_labels_is_masked_except_in_class_specific_intervals():
    transform = PartialTargetTransform(["labelled", "unlabelled"], FrameGrid(1, 1, 1), 0.5)
    transform.unlabelled_indices = [1]
    _, mask = transform([], [AnnotatedInterval(0, 4), AnnotatedInterval(2, 3, "unlabelled")], 0, 4)
    assert mask.T.tolist() == [[True] * 4, [False, False, True, False]]


def test_a_sweep_measures_only_on_the_validation_that_training_used(detector_file, soundscapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):  # the audio that the initial detector was trained on
        write_partly_labelled_soundscape(path := tmp_path / f"data/val/{seed}.wav", seed, seconds=20)
        shutil.copy(soundscapes / f"synthetic-{seed}.wav", path)
    for seed, name in enumerate(["data/train/a.wav", "data/val/new.wav"], 100):
        write_partly_labelled_soundscape(tmp_path / name, seed)
    write_partly_labelled_soundscape(tmp_path / "unseen/new.wav", 101)
    (tmp_path / "grid.yaml").write_text("vary: {SEED: [0]}")
    assert not ssed.sweep(
        "grid.yaml", "data", out="out", overrides=FEW_STEPS | {"MODEL.INIT": str(detector_file)}
    ).failures
    assert [entry["file"] for entry in json.loads((tmp_path / "out/seed-0/split.json").read_text())["val"]] == [
        "val/new.wav"
    ]
    [row] = csv.DictReader((tmp_path / "out/runs.csv").read_text().splitlines())
    expected = ssed.evaluate("out/seed-0", "unseen", classes=["caw", "chip", "whistle"]).summary_metrics
    assert float(row["val_event_f1"]) == pytest.approx(expected["Event F1"].value, abs=1e-5)
    assert float(row["val_segment_map"]) == pytest.approx(expected["Segment mAP"].value, abs=1e-5)
    assert float(row["train_hours"]) == pytest.approx((2 * 20 + 15) / 3600, rel=1e-3)
