import numpy as np
import pytest
import soxr
import torch

from ssed.config import load_config
from ssed.models.build import build_transformer
from ssed.transforms.augmentations import Contrast, Gain, GaussianNoise, PolarityInversion, SpectrogramMixup
from ssed.transforms.build import FILTERBANK_STEPS, WAVEFORM_STEPS
from ssed.transforms.filterbank import FilterbankConfig
from ssed.transforms.spectrogram import Differentiate
from ssed.transforms.transformer import AudioTransformer, Batch

T = "INPUT.TRANSFORM"
SINGLE_PASS = {"MODEL.NAME": "single-pass", f"{T}.BANDS": {"RANGE": [500, 7000], "HOP": 160, "WINDOW": 256}}


@pytest.fixture
def batch():
    torch.manual_seed(0)
    targets = torch.eye(8, dtype=torch.bool)[:, None]
    return Batch(0.1 * torch.randn(8, 40960), targets, torch.ones_like(targets))


@pytest.mark.parametrize(
    ("model", "step"),
    [*(({}, name) for name in WAVEFORM_STEPS), *((SINGLE_PASS, name) for name in FILTERBANK_STEPS)],
)
def test_augmentation_applies_in_training_only(model, step, batch):
    if model:
        batch = batch._replace(inputs=torch.rand(8, 100, 64))

    def make_transformer(probability):
        other_steps = {f"{T}.{name}.ACTIVE": False for name in FILTERBANK_STEPS if name != step}
        config = load_config(
            None, model | (other_steps if model else {}) | {f"{T}.{step}": {"ACTIVE": True, "CHANCE": probability}}
        )
        return AudioTransformer(build_transformer(config).steps[0])  # without the spectrogram, which hides a flip

    assert ((make_transformer(1)(batch).inputs - batch.inputs).flatten(1).abs().amax(1) > 1e-5).all()
    assert torch.equal(make_transformer(0)(batch).inputs, batch.inputs)
    assert torch.equal(make_transformer(1).eval()(batch).inputs, batch.inputs)


def test_waveform_steps_match_their_definitions(batch):
    audio = batch.inputs
    assert torch.equal(PolarityInversion(1).change(audio), -audio)
    assert torch.equal(Differentiate(3)(audio)[:, :-3], audio[:, 3:] - audio[:, :-3])
    added = (GaussianNoise(1, 0.35, randomize_intensity=False).change(audio) - audio).std(1) / audio.std(1)
    np.testing.assert_allclose(added, 0.35, rtol=0.02)
    varied = (GaussianNoise(1, 0.35, randomize_intensity=True).change(audio) - audio).std(1) / audio.std(1)
    assert varied.max() < 0.36 and varied.std() > 0.03
    gains = Gain(1, 5).change(torch.ones(4000, 1))
    assert 0.2 <= gains.min() < 0.21 and 4.8 < gains.max() <= 5 and abs(gains.median() - 1) < 0.1
    ramp = torch.linspace(-3, 3, 100)[None]
    assert (Contrast(1, 25).change(ramp).diff() > 0).all()


def test_mixup_merges_targets_and_preserves_masking():
    targets = torch.tensor([[[True, False, False]], [[False, True, False]]])
    mask = torch.tensor([[[True, False, False]], [[True, True, True]]])
    mixed = SpectrogramMixup(1, 1, 0, match=True)(Batch(torch.ones(2, 1, 4), targets, mask))
    assert mixed.targets[:, 0].tolist() == mixed.mask[:, 0].tolist() == [[True, True, False]] * 2


@pytest.mark.parametrize("channels", [["normal", "mel", "log"], ["log", "normal"], ["mel"]])
def test_classic_spectrogram_is_standardized(channels, batch):
    transformer = build_transformer(load_config(None, {f"{T}.SPECTROGRAM.CHANNELS": channels}))
    tone = torch.sin(2 * torch.pi * 2000 * torch.arange(40960) / 16000)
    images = transformer.compute_features(torch.stack([batch.inputs[0] * 1e-4, tone, torch.zeros(40960)]))
    assert images.shape == (3, len(channels), 224, 224)
    np.testing.assert_allclose(images[:2].mean((2, 3)), 0, atol=1e-3)
    np.testing.assert_allclose(images[:2].std((2, 3)), 1, atol=1e-2)
    assert (images[0].std(2) > 0.05).all(), "no filter is empty"
    assert images[2].abs().max() < 0.1
    if "normal" in channels:
        assert abs(images[1, channels.index("normal"), :, 100].argmax() - (2000 / 16000 * 900 - 12)) <= 0.5


@pytest.mark.parametrize("rate", [22_050, 32_000, 48_000, 250_000])
def test_band_power_is_the_same_at_any_rate(rate):
    bands = FilterbankConfig(44_100, 730, 550, 1000, 9000, 64)
    time = np.arange(44_100) / 44_100
    audio = (np.random.default_rng(0).normal(0, 0.01, len(time)) + np.sin(2 * np.pi * 4000 * time**2)).astype("f")
    expected, actual = (
        bands.build_filterbank(native_rate).compute_band_power(
            lambda a, b, sound=sound: sound[a:b], bands.get_frame_starts(np.arange(2, 78), native_rate)
        )
        for native_rate, sound in [(44_100, audio), (rate, soxr.resample(audio, 44_100, rate))]
    )
    filterbank, starts = bands.build_filterbank(44_100), bands.get_frame_starts(np.arange(2, 78), 44_100)
    in_torch = filterbank.compute_band_power_in_torch(lambda start, stop: audio[start:stop], starts, "cpu")
    np.testing.assert_allclose(in_torch, expected, rtol=0.01)
    decibels = 10 * np.log10(actual / expected)
    assert abs(decibels.mean()) < 0.1 and decibels.std() < 1
