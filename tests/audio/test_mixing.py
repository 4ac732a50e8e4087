import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssed.audio import open_audio
from ssed.audio.mixing import MIX_BLOCK_FRAMES
from tests.audio.factories import generate_chirp, read_all, write_audio

FRAME_COUNT = 12 * MIX_BLOCK_FRAMES + 100


def generate_noise(channel_count, scale):
    return np.random.default_rng(1).normal(0, scale, (FRAME_COUNT, channel_count)).astype(np.float32)


def read_mix(tmp_path, samples):
    return read_all(write_audio(tmp_path / "a.wav", samples, subtype="FLOAT"))[0]


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.6), (-0.5, 1), (1, 1, -1), (1, -1, 1, -1), (0, 1, -1)])
@pytest.mark.parametrize("frame_count", [300, MIX_BLOCK_FRAMES, FRAME_COUNT])
def test_cancelling_channels_give_the_first_live_channel(tmp_path, gains, frame_count):
    samples = generate_chirp(frame_count) * np.float32(gains)
    np.testing.assert_array_equal(read_mix(tmp_path, samples), samples[:, np.flatnonzero(gains)[0]])


def test_common_offset_and_hum_do_not_hide_cancellation(tmp_path):
    hum = 0.3 + 0.1 * np.sin(2 * np.pi * 50 * np.arange(FRAME_COUNT) / 16_000)[:, None]
    samples = (generate_noise(1, 0.1) * [1, -1] + hum).astype(np.float32)
    np.testing.assert_array_equal(read_mix(tmp_path, samples), samples[:, 0])


def test_an_isolated_inverted_call_in_independent_noise_survives(tmp_path):
    samples, call = generate_noise(2, 0.01), slice(50_000, 52_000)
    samples[call] += 0.1 * np.sin(np.arange(2_000))[:, None] * [1, -1]
    assert read_mix(tmp_path, samples)[call].std() == pytest.approx(samples[call, 0].std(), rel=0.05)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0.3), (1, 0), (0, 0)])
@pytest.mark.parametrize("noise_scale", [0, 0.01, 0.3])
def test_in_phase_or_uncorrelated_channels_give_exactly_their_mean(tmp_path, gains, noise_scale):
    samples = generate_chirp(FRAME_COUNT) * np.float32(gains) + generate_noise(2, noise_scale)
    np.testing.assert_array_equal(read_mix(tmp_path, samples), samples.mean(axis=1))


def test_a_change_of_selection_makes_no_click(tmp_path):
    phase = 2 * np.pi * 200 * np.arange(FRAME_COUNT) / 16_000
    drift = np.linspace(0, 4 * np.pi, FRAME_COUNT)
    samples = np.stack([np.sin(phase), np.sin(phase + drift)], axis=1).astype(np.float32)
    mono = read_mix(tmp_path, samples)
    assert not np.array_equal(mono, samples.mean(axis=1)) and not np.array_equal(mono, samples[:, 0])
    assert np.abs(np.diff(mono)).max() < 1.1 * np.abs(np.diff(samples[:, 0])).max()


@pytest.fixture(scope="module", params=["a.wav", "a.flac"])
def alternating_polarity(request, tmp_path_factory):
    samples = generate_chirp(FRAME_COUNT) + generate_noise(2, 0.01)
    samples[:, 1] *= np.sign(np.sin(np.arange(FRAME_COUNT) / 5_000))
    path = write_audio(tmp_path_factory.mktemp("mix") / request.param, samples)
    return path, read_all(path, block_frames=FRAME_COUNT)[0]


positions = st.integers(0, FRAME_COUNT + 10) | st.integers(0, 12).map(lambda index: index * MIX_BLOCK_FRAMES)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(reads=st.lists(st.tuples(st.none() | positions, st.integers(0, 300) | positions), max_size=8))
def test_the_mix_is_independent_of_read_position_and_size(alternating_polarity, reads):
    path, expected = alternating_polarity
    position = 0
    with open_audio(path) as recording:
        for seek_position, frame_count in reads:
            position = position if seek_position is None else seek_position
            samples = recording.read(position, frame_count)
            np.testing.assert_array_equal(samples, expected[position : position + frame_count])
            samples[:] = 0  # the caller owns the array
            position += frame_count
