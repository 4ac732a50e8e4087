import numpy as np
import pytest
import torch

from ssed.transforms.augmentations import ProgressiveResize, TimeFrequencyMask, TimeWarp
from ssed.transforms.spectrogram import MelSpectrogram, Spectrogram
from ssed.transforms.transformer import AudioTransformer, Batch

RATE = 16000


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def test_a_time_warp_keeps_the_ends_and_the_order_of_frames():
    frames = torch.arange(101.0).expand(50, 1, 3, -1)
    warped = TimeWarp(1, 0.1).change(frames)
    torch.testing.assert_close(warped[..., [0, -1]], frames[..., [0, -1]], rtol=0, atol=1e-3)
    assert (warped.diff() >= 0).all() and 8 < (warped - frames).abs().max() <= 10


def test_masks_zero_entire_frames_and_bins_up_to_their_fraction():
    masked = TimeFrequencyMask(1, 0.2, 0.5).change(torch.ones(200, 1, 20, 100))[:, 0]
    frames, bins = ~masked.any(1), ~masked.any(2)
    assert (frames.sum(1).max(), bins.sum(1).max()) == (20, 10)
    assert torch.equal(masked == 0, frames[:, None] | bins[:, :, None])


def test_images_grow_to_their_full_size_by_the_last_epoch():
    transformer, batch = (
        AudioTransformer(ProgressiveResize(0.5)),
        Batch(torch.rand(2, 3, 40, 80), torch.empty(0), torch.empty(0)),
    )
    for progress, size in [(0, (20, 40)), (0.5, (30, 60)), (1, (40, 80))]:
        transformer.set_progress(progress)
        assert transformer(batch).inputs.shape[2:] == size
    transformer.set_progress(0)
    assert transformer.compute_features(batch.inputs) is batch.inputs


def test_mel_bands_are_in_decibels_on_a_fixed_scale():
    tone, mel = torch.sin(2 * np.pi * 1000 * torch.arange(RATE) / RATE), MelSpectrogram(RATE, 400, 160, 64, -30, 10)
    loud, soft, silent = mel(torch.stack([tone, tone / 10, 0 * tone]))[:, 0, :, 50]
    centres = 700 * ((1 + 8000 / 700) ** (np.arange(1, 65) / 65) - 1)
    assert loud.argmax() == abs(centres - 1000).argmin()
    assert loud.max() - soft.max() == pytest.approx(2, abs=1e-3) and silent.tolist() == pytest.approx([-9] * 64)


def test_the_cepstrum_peaks_at_the_delay_of_an_echo():
    noise = torch.randn(1, RATE)
    image = Spectrogram(RATE, 30, 512, slice(256), ["cepstral"])(noise + noise.roll(40))
    assert image[0, 0].mean(1).argmax() == 40


def test_phase_sign_gives_the_position_of_a_click_in_its_frame():
    clicks = torch.zeros(2, 1024)
    clicks[0, 512 - 100] = clicks[1, 512 + 100] = 1
    early, late = Spectrogram(RATE, 3, 512, slice(256), ["phase"])(clicks)[:, 0, :-1, 1]
    assert (early < -1).all() and (late > 1).all()


@pytest.mark.parametrize("channel", ["phase", "cepstral"])
def test_silence_gives_finite_channels(channel):
    assert Spectrogram(RATE, 8, 128, slice(64), [channel])(torch.zeros(1, 1000)).isfinite().all()
