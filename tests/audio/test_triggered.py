import numpy as np
import pytest

from ssed.audio import probe
from tests.audio.factories import (
    assert_crops_match,
    build_comment_chunk,
    build_triggered_samples,
    generate_int16_noise,
    read_all,
    write_wav,
)

SAMPLES = generate_int16_noise(5_000)


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("20240903_202615T.WAV", build_comment_chunk("Recorded by AudioMoth")),
        ("renamed.wav", build_comment_chunk("Amplitude threshold was 4% with 5s minimum trigger duration.")),
        ("20240903_202615T.wav", b""),  # saved again, with a shorter header
    ],
)
def test_omitted_intervals_are_restored_as_zeros(tmp_path, name, before):
    stored, expected = build_triggered_samples(SAMPLES[:12], 704, SAMPLES[:1_024], 1, 3, SAMPLES[:2_048], 40)
    path = write_wav(tmp_path / name, stored, before=before)
    samples, warnings = read_all(path)
    np.testing.assert_array_equal(samples * 2**15, expected)
    assert (probe(path).frames, warnings) == (len(expected), [])
    assert_crops_match(path, samples)


@pytest.mark.parametrize("shift", [-300, -256, -255, -30, -1, 0])
def test_marker_at_a_scan_boundary_is_counted_once(tmp_path, shift):
    stored, expected = build_triggered_samples(generate_int16_noise(2**19 - 22 + shift), 9, SAMPLES)
    assert probe(write_wav(tmp_path / "20240903_202615T.WAV", stored)).frames == len(expected)


def test_an_ordinary_recording_is_never_expanded(tmp_path):
    stored, _ = build_triggered_samples(SAMPLES[:12], 704)
    assert probe(write_wav(tmp_path / "20240903_202615.WAV", stored)).frames == len(stored)
