import numpy as np
import pytest

from ssed.audio import open_audio
from ssed.audio.spectrogram import compute_spectrogram_image, read_padded
from tests.audio.factories import write_audio, write_wav

SAMPLE_RATE = 16_000


@pytest.mark.parametrize("duration", [1, 300])  # one contiguous read, and one read per column
def test_tone_is_at_its_time_and_frequency(tmp_path, duration):
    time = np.arange(duration * SAMPLE_RATE) / SAMPLE_RATE
    noise = np.random.default_rng(0).normal(0, 0.001, len(time))
    samples = noise + 0.5 * np.sin(2 * np.pi * 6_050 * time) * (time >= duration / 2)
    with open_audio(write_audio(tmp_path / "a.wav", samples[:, None])) as audio:
        image = compute_spectrogram_image(audio, (0, duration), (0, 8_000), width=100, height=80)
    assert (image.shape, image.dtype) == ((80, 100), np.uint8)
    assert set(image[:, 52:98].argmax(axis=0)) == {19}  # 6,000 to 6,100 Hz, counted from the top
    assert image[19, 52:98].min() > 240 and image[:, :48].max() < 100


@pytest.mark.parametrize(("start", "expected"), [(-2, [0, 0, 1, 2]), (1, [2, 3, 0, 0]), (-9, [0] * 4), (9, [0] * 4)])
def test_read_padded_returns_zeros_outside_the_recording(tmp_path, start, expected):
    with open_audio(write_wav(tmp_path / "a.wav", np.array([1, 2, 3]))) as audio:
        assert (read_padded(audio, start, 4) * 2**15).tolist() == expected
