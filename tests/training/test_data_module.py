"""The marine recipes' clips, from sampling to decoder tuning."""

from collections import Counter

import numpy as np
import pytest
import soundfile
import torch

from ssed.config import build_config, read_settings
from ssed.data.splits import load_split
from ssed.errors import ConfigError
from ssed.evaluation.threshold_tuning import tune_decoder
from ssed.inference.description import build_description
from ssed.inference.scorers import Scorer
from ssed.models.build import build_transformer
from ssed.models.network import Network
from ssed.training.auto_config import derive_settings
from ssed.training.data_module import build_data_module
from ssed.training.decoder_tuning import score_validation
from ssed.training.distributed import DistributedContext
from tests.data.factories import RATE, generate_noise, write_recording


def load_marine_recipe(directory, **overrides):
    split, user_settings = load_split(directory), read_settings("marine-resnet18", overrides)
    return build_config(
        user_settings | derive_settings(split, user_settings)[0] | {"MODEL.CLASSES": split.classes}
    ), split


@pytest.fixture
def directory(tmp_path):
    for subset in ("train", "val"):
        write_recording(
            tmp_path / subset / "a.wav", [(0, 0, "BEGIN"), (9.9, 12.1, "ship"), (13, 13, "whale"), (64, 64, "END")], 64
        )
    return tmp_path


def test_clips_overlap_by_four_seconds_and_take_every_label_that_they_touch(directory):
    data_module = build_data_module(*load_marine_recipe(directory), Network(), "cpu", DistributedContext.detect())
    assert [index.start / RATE for index in data_module.val_indices] == list(range(0, 55, 6))
    ((audio, targets, _),) = data_module.val_dataloader()
    assert audio.shape == (10, 10 * RATE)
    assert targets[:, 0].int().tolist() == [[1, 0], [1, 1], [1, 1], *[[0, 0]] * 7]


@pytest.mark.parametrize(("balance", "fractions"), [(1, [1 / 3] * 3), (0, [0.7, 0.1, 0.2])])
def test_training_clips_are_balanced_by_label_combination(directory, balance, fractions):
    data_module = build_data_module(
        *load_marine_recipe(directory, INPUT={"BALANCE": balance}), Network(), "cpu", DistributedContext.detect()
    )
    batches = data_module.train_dataloader()
    counts = Counter(labels for _, targets, _ in batches for labels in targets.sum((1, 2)).tolist())
    assert [counts[labels] / counts.total() for labels in range(3)] == pytest.approx(fractions, abs=0.06)


def test_features_are_standardized_by_the_training_audio_only(directory):
    write_recording(directory / "val/a.wav", seconds=64, samples=generate_noise(64, 1) // 100)
    transformer = build_transformer(load_marine_recipe(directory)[0])
    train, val = (
        transformer.compute_features(
            torch.tensor(soundfile.read(directory / subset / "a.wav", dtype="float32")[0])[None]
        )
        for subset in ("train", "val")
    )
    assert [train.mean(), train.std()] == pytest.approx([0, 1], abs=0.05) and val.mean() < -5


@pytest.mark.parametrize(
    ("rate", "expected_rate", "frame_length"), [(2000, 2000, 256), (128_000, 128_000, 3200), (192_000, 128_000, 3200)]
)
def test_the_sample_rate_is_that_of_the_recordings_up_to_128_khz(tmp_path, rate, expected_rate, frame_length):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 11 * rate), rate)
    (tmp_path / "a.txt").write_text("1\t2\tship\n")
    config, _ = load_marine_recipe(tmp_path)
    mel = config.INPUT.TRANSFORM.MEL
    lengths = config.INPUT.SAMPLE_FREQ, config.INPUT.RECORD_LENGTH, mel.WINDOW, mel.HOP
    assert lengths == (expected_rate, 10 * expected_rate, frame_length, int(0.4 * frame_length))


def test_thresholds_are_not_raised_to_narrow_the_detections_of_short_calls(tmp_path):
    for subset in ("train", "val"):
        write_recording(
            tmp_path / subset / "a.wav", [(start, start + 1.5, "call") for start in range(20, 600, 30)], 610
        )
    config, split = load_marine_recipe(tmp_path)
    confidences = np.random.default_rng(0).uniform(0.6, 1, 30)

    class PerfectScorer(Scorer):
        def score_windows(self, blocks, sample_rate, step, floor):
            starts = np.arange(0, sum(map(len, blocks)) / sample_rate - 8, 2.0)[:, None]
            yield (((starts - 10) % 30 > 0) & ((starts - 10) % 30 < 11.5)) * confidences[(starts // 30).astype(int)]

        get_window_latency = None

    scorer = PerfectScorer(build_description(config, 1, 0), None, 1)
    recordings = [split.val[0].restrict_to([(0, 590)])]
    scored = score_validation(scorer, recordings, split.classes, clip_threshold=config.MODEL.THRESHOLD)
    decoder_config = tune_decoder(scored, split.classes, config.INFERENCE.DECODER, config.INFERENCE.THRESHOLD, False)
    assert 0.2 <= decoder_config.thresholds["call"] <= 0.55


def test_a_length_in_samples_must_agree_with_one_in_seconds(directory):
    with pytest.raises(ConfigError, match=r"INPUT\.RECORD_LENGTH is 4000 but should be 5000"):
        load_marine_recipe(directory, INPUT={"CLIPS.SECONDS": 5, "RECORD_LENGTH": 4000})
