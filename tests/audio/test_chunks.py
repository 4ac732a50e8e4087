import os
import struct
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssed.audio import open_audio, probe
from ssed.audio.decoder import TRUNCATED, WRONG_LENGTH
from tests.audio.factories import (
    build_chunk,
    build_guano_chunk,
    decode_reference,
    generate_chirp,
    generate_int16_noise,
    read_all,
    write_audio,
    write_wav,
)

SAMPLES = generate_int16_noise(5_000)
TRAILER = build_guano_chunk("Timestamp: 2024-09-03T20:26:15+01:00") + build_chunk(b"id3 ", bytes(30))


@pytest.mark.parametrize("after", [b"", TRAILER])
@pytest.mark.parametrize("size", [0, 44, 4_001, 10_044, 2**31 - 1, 2**32 - 1])
def test_a_wrong_size_loses_no_audio_and_no_metadata(tmp_path, size, after):
    path = write_wav(tmp_path / "a.wav", SAMPLES, size=size, after=after)
    samples, warnings = read_all(path)
    np.testing.assert_array_equal(samples * 2**15, SAMPLES)
    assert warnings == [WRONG_LENGTH] or (size, after) == (10_044, TRAILER)
    assert (probe(path).start is not None) == bool(after)


@given(size=st.integers(0, 9_990), silence=st.integers(0, 4_000))
def test_any_undersized_data_chunk_is_recovered(tmp_path_factory, size, silence):
    samples = np.where(np.arange(5_000) < silence, 0, SAMPLES)
    assert probe(write_wav(tmp_path_factory.mktemp("small") / "a.wav", samples, size=size)).frames == 5_000


@pytest.mark.parametrize(
    "after",
    [
        TRAILER,
        TRAILER[:30],
        build_chunk(b"abcd", b"odd") + bytes(500),
        bytes(4_096),
        b"TAG" + b"x" * 125,
        b"ID3\3\0" + b"x" * 99,
    ],
    ids=["chunks", "truncated chunk", "unknown chunk", "padding", "ID3v1", "ID3v2"],
)
def test_trailers_are_not_decoded_as_audio(tmp_path, after):
    info = probe(write_wav(tmp_path / "a.wav", SAMPLES, after=after))
    assert (info.frames, info.warnings) == (5_000, ())


@pytest.mark.parametrize("padded", [True, False])
def test_an_odd_chunk_before_the_audio_may_lack_its_padding(tmp_path, padded):
    path = write_wav(tmp_path / "a.wav", SAMPLES, before=build_chunk(b"conf", b"odd", padded))
    np.testing.assert_array_equal(read_all(path)[0] * 2**15, SAMPLES)


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
@pytest.mark.parametrize("size", [10_000, 2**32 - 1])
def test_a_size_that_does_not_fit_in_32_bits(tmp_path, size):
    path = write_wav(tmp_path / "a.wav", SAMPLES, size=size)
    with path.open("r+b") as file:
        file.seek(44 + 2**32)
        file.write(SAMPLES.tobytes() + TRAILER)
    with open_audio(path) as recording:
        assert (recording.info.frames, recording.warnings) == (2**31 + 5_000, [WRONG_LENGTH])
        assert recording.info.start.year == 2024
        np.testing.assert_array_equal(recording.read(2**31, 9_000) * 2**15, SAMPLES)
    path.unlink()


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF"])
def test_truncated_file_gives_its_complete_frames(tmp_path, container):
    path = write_audio(tmp_path / "a.wav", generate_chirp(4_000, 2), format=container, subtype="PCM_24")
    expected = read_all(path)[0]
    os.truncate(path, path.stat().st_size - 6_001)
    samples, warnings = read_all(path)
    np.testing.assert_array_equal(samples, expected[:2_999])
    assert warnings == [TRUNCATED]


def test_compressed_wav_with_a_size_of_zero(tmp_path):
    path = write_audio(tmp_path / "a.wav", generate_chirp(4_000), subtype="ULAW")
    expected = decode_reference(path)
    path.write_bytes(path.read_bytes().replace(b"data" + struct.pack("<I", 4_000), b"data" + bytes(4)))
    np.testing.assert_array_equal(read_all(path)[0], expected)
