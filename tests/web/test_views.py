"""The spectrogram images and playback audio of the page."""

import io

import numpy as np
import pytest
import soundfile

from ssed.web import views
from ssed.web.schemas import AudioRequest, SpectrogramRequest


@pytest.fixture
def tone(tmp_path):
    """3 kHz from 400 to 500 s, in ten minutes of faint noise."""
    time = np.arange(600 * 8000) / 8000
    noise = np.random.default_rng(0).normal(0, 1e-3, len(time))
    soundfile.write(tmp_path / "tone.wav", noise + np.sin(6000 * np.pi * time) * (abs(time - 450) < 50) / 9, 8000)
    return tmp_path / "tone.wav"


@pytest.mark.parametrize(
    ("view", "timeout_seconds", "first_column", "stop_column"),
    [((0, 600), 99, 200, 250), ((0, 600), 0, 224, 256), ((399, 402), 0, 100, 300)],
)
def test_a_sound_is_drawn_at_its_time_and_frequency(
    tone, view, timeout_seconds, first_column, stop_column, monkeypatch
):
    monkeypatch.setattr(views, "READ_TIMEOUT_SECONDS", timeout_seconds)
    request = SpectrogramRequest(
        recording_index=0, start=view[0], end=view[1], min_hz=0, max_hz=4000, width=300, height=100
    )
    image = np.frombuffer(views.render_spectrogram(tone, request), np.uint8).reshape(100, 300)
    rows, columns = (image > 230).nonzero()
    assert (rows.mean(), columns.min(), columns.max()) == pytest.approx((24.5, first_column, stop_column - 1), abs=1.1)


def test_slow_playback_lowers_the_pitch(tone):
    request = AudioRequest(recording_index=0, start=410, end=411, speed=0.25)
    samples, rate = soundfile.read(io.BytesIO(views.render_audio(tone, request)))
    assert len(samples) == 4 * rate
    assert abs(np.fft.rfft(samples)).argmax() / 4 == 750
