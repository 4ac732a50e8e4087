import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssed.audio import open_audio, probe
from ssed.audio.decoder import TRUNCATED, WRONG_LENGTH
from ssed.audio.recording import NO_AUDIO
from ssed.errors import InputError
from tests.audio.factories import (
    assert_crops_match,
    build_chunk,
    decode_reference,
    generate_chirp,
    generate_int16_noise,
    read_all,
    write_audio,
    write_wav,
)

FRAMES = 200_123
OPTIONS = {"opus": {"format": "OGG", "subtype": "OPUS"}, "mp3": {"bitrate_mode": "VARIABLE", "compression_level": 0.3}}
SUFFIXES = ["wav", "aiff", "w64", "flac", "ogg", "opus", "mp3"]
ID3 = b"ID3\3\0\0\0\0\x08\0" + b"\xff\xfb\x90\x00" * 256  # cover art can resemble frames


@pytest.fixture(scope="module")
def intact_files(tmp_path_factory):
    """The bytes and samples of an intact file, by suffix."""
    directory = tmp_path_factory.mktemp("intact")
    paths = {
        suffix: write_audio(directory / f"a.{suffix}", generate_chirp(FRAMES), **OPTIONS.get(suffix, {}))
        for suffix in SUFFIXES
    }
    return {suffix: (path.read_bytes(), decode_reference(path)) for suffix, path in paths.items()}


def write_bytes(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncated_file_gives_its_remaining_samples_and_a_warning(tmp_path, intact_files, suffix):
    content, expected = intact_files[suffix]
    path = write_bytes(tmp_path / f"a.{suffix}", content[: len(content) * 2 // 3])
    samples, warnings = read_all(path)
    assert FRAMES / 2 < len(samples) == probe(path).frames < FRAMES * 0.75
    np.testing.assert_allclose(samples, expected[: len(samples)], atol=1e-6)
    assert warnings == [TRUNCATED]
    assert_crops_match(path, samples, 1e-6)


@pytest.mark.parametrize("suffix", ["flac", "ogg", "opus"])
@pytest.mark.parametrize("size", [1, 3_000])
def test_corrupt_data_is_zeroed_and_preserves_the_timeline(tmp_path, intact_files, suffix, size):
    content, expected = intact_files[suffix]
    offset = len(content) // 3
    damaged = (
        content[:offset] + bytes(byte ^ 0x55 for byte in content[offset : offset + size]) + content[offset + size :]
    )
    samples, warnings = read_all(write_bytes(tmp_path / f"a.{suffix}", damaged))
    is_corrupt = np.abs(samples - expected) > 1e-4
    assert is_corrupt.any() and not samples[is_corrupt].any() and not is_corrupt[-20_000:].any()
    assert len(warnings) == 1 and "is damaged near" in warnings[0]


@pytest.mark.parametrize("declared_length", [0, 1_000, FRAMES // 2, FRAMES + 1, 2 * FRAMES])
def test_flac_with_a_wrong_length(tmp_path, intact_files, declared_length):
    content, expected = intact_files["flac"]
    path = write_bytes(tmp_path / "a.flac", content[:22] + declared_length.to_bytes(4) + content[26:])
    samples, warnings = read_all(path)
    np.testing.assert_array_equal(samples, expected)
    assert warnings == {0: [], FRAMES + 1: [TRUNCATED]}.get(declared_length, [WRONG_LENGTH])
    assert_crops_match(path, expected)


@pytest.mark.parametrize("suffix", ["flac", "mp3"])
def test_id3_tags_are_ignored(tmp_path, intact_files, suffix):
    content, expected = intact_files[suffix]
    samples, warnings = read_all(write_bytes(tmp_path / f"a.{suffix}", ID3 + content + b"TAG" + b"\xff" * 125))
    np.testing.assert_allclose(samples, expected, atol=1e-6)
    assert warnings == []


@pytest.mark.parametrize("in_wav", [False, True])
def test_vbr_mp3_without_a_vbr_header_is_read_completely(tmp_path, intact_files, in_wav):
    content, expected = intact_files["mp3"]
    frames = content[content.index(content[:2], 200) :]
    if in_wav:
        frames = build_chunk(
            b"RIFF", b"WAVE" + build_chunk(b"fmt ", b"\x55\0\1\0".ljust(30, b"\0")) + build_chunk(b"data", frames)
        )
    path = write_bytes(tmp_path / "a.mp3", frames)
    samples, warnings = read_all(path)
    encoder_and_decoder_delay = 1_105  # only the VBR header declares it
    np.testing.assert_allclose(samples[encoder_and_decoder_delay:][:FRAMES], expected, atol=1e-6)
    assert (probe(path).frames, warnings) == (len(samples), [])
    assert_crops_match(path, samples, 1e-6)


def test_concatenated_mp3_files_are_read_completely(tmp_path, intact_files):
    content, expected = intact_files["mp3"]
    samples, warnings = read_all(write_bytes(tmp_path / "a.mp3", content + ID3 + content))
    np.testing.assert_allclose(samples[-FRAMES + 2_000 :], expected[2_000:], atol=1e-5)
    assert len(samples) > 2 * FRAMES and warnings == []


def test_corrupt_mp3_data_is_skipped_with_a_warning(tmp_path, intact_files):
    content, expected = intact_files["mp3"]
    samples, warnings = read_all(write_bytes(tmp_path / "a.mp3", content[:9_000] + bytes(3_000) + content[12_000:]))
    np.testing.assert_allclose(samples[:5_000], expected[:5_000], atol=1e-6)
    assert 0.9 * FRAMES < len(samples) < FRAMES and "times after them may be early" in warnings[0]


@pytest.mark.parametrize(("suffix", "message"), [("ogg", "several Ogg streams"), ("mp3", "different sample rates")])
def test_incompatible_concatenated_streams_are_rejected(tmp_path, intact_files, suffix, message):
    other = write_audio(tmp_path / f"b.{suffix}", generate_chirp(30_000), 44_100).read_bytes()
    with pytest.raises(InputError, match=message):
        read_all(write_bytes(tmp_path / f"a.{suffix}", intact_files[suffix][0] + other))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncation_during_reading_raises_os_error(tmp_path, intact_files, suffix):
    path = write_bytes(tmp_path / f"a.{suffix}", intact_files[suffix][0])
    with open_audio(path) as recording, pytest.raises(OSError) as raised:
        recording.read(0, 100)
        os.truncate(path, path.stat().st_size // 2)
        list(recording.blocks(10_000))
    assert raised.value.filename == str(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (bytes(9_000), "starts with zeros"),
        (b"<html>Not found</html>", "is not WAV"),
        (generate_int16_noise(50_000).tobytes(), "is not WAV"),
        (b"RIFF\0\0\0\0WAVEfmt ", "incomplete header"),
        (b"RIFF\0\0\0\0WAVEdata\0\0\0\0", "sample format is missing or invalid"),
        (b"fLaC\0\0", "incomplete header"),
        (b"OggS" + bytes(99), "damaged or not audio"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_invalid_content_raises_a_one_line_error(tmp_path, capfd, name, content, message):
    with pytest.raises(InputError, match=message) as raised:
        probe(write_bytes(tmp_path / name, content))
    assert name in str(raised.value) and "\n" not in str(raised.value) and capfd.readouterr().err == ""


@pytest.mark.parametrize("rate", [0, 2**32 - 1])
def test_invalid_sample_rate_is_rejected(tmp_path, rate):
    with pytest.raises(InputError, match="outside the limits"):
        probe(write_wav(tmp_path / "a.wav", rate=rate))


def test_a_header_alone_has_no_frames_and_one_warning(tmp_path, intact_files):
    flac = intact_files["flac"][0]
    stubs = [
        write_wav(tmp_path / "a.wav", generate_int16_noise(0)),
        write_wav(tmp_path / "b.wav", generate_int16_noise(0), size=96_000),
        write_bytes(tmp_path / "c.flac", flac[: flac.index(b"\xff\xf8")]),
    ]
    for path in stubs:
        samples, warnings = read_all(path)
        assert (len(samples), warnings) == (0, [NO_AUDIO])


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=40)
@given(changes=st.dictionaries(st.integers(0, 130), st.integers(0, 255), max_size=4), size=st.integers(0, 9_000))
def test_fuzzed_header_is_decoded_or_rejected(tmp_path_factory, intact_files, suffix, changes, size):
    content = bytes(changes.get(offset, byte) for offset, byte in enumerate(intact_files[suffix][0][: 9_000 - size]))
    with (
        suppress(InputError),
        open_audio(write_bytes(tmp_path_factory.mktemp("garbled") / f"a.{suffix}", content)) as file,
    ):
        assert np.isfinite(file.read(0, 20_000)).all()
