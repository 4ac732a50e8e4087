import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssed.audio import open_audio, probe
from ssed.errors import InputError
from tests.audio.factories import assert_crops_match, decode_reference, generate_chirp, read_all, write_audio, write_wav

DEPTHS = ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]
LOSSLESS = [
    *((container, subtype, "FILE") for container in ("WAV", "WAVEX", "RF64", "W64", "AIFF") for subtype in DEPTHS),
    *((container, "PCM_U8", "FILE") for container in ("WAV", "W64")),
    *(("FLAC", subtype, "FILE") for subtype in ("PCM_S8", "PCM_16", "PCM_24")),
    ("AIFF", "PCM_S8", "FILE"),
    ("AIFF", "PCM_16", "LITTLE"),
    ("WAV", "PCM_24", "BIG"),
]
LOSSY = {
    "vorbis.ogg": (44_100, 2, {}),
    "vorbis-mono.OGG": (16_000, 1, {}),
    "a.opus": (16_000, 1, {"format": "OGG", "subtype": "OPUS"}),
    "variable.mp3": (44_100, 2, {"bitrate_mode": "VARIABLE", "compression_level": 0.5}),
    "low-bit-rate.MP3": (48_000, 1, {"bitrate_mode": "CONSTANT", "compression_level": 0.95}),
    "min-bit-rate.mp3": (22_050, 2, {"bitrate_mode": "CONSTANT", "compression_level": 0.99}),
    "low-sample-rate.mp3": (8_000, 1, {}),
    "ulaw.wav": (8_000, 1, {"subtype": "ULAW"}),
    "adpcm.wav": (8_000, 1, {"subtype": "IMA_ADPCM"}),
    "gsm.wav": (8_000, 1, {"subtype": "GSM610"}),
}


@pytest.mark.parametrize(("container", "subtype", "endian"), LOSSLESS)
@settings(max_examples=6)
@given(frames=st.integers(1, 9_000), channels=st.integers(1, 5), rate=st.sampled_from([1_000, 22_050, 500_000]))
def test_lossless_formats_read_as_written(tmp_path_factory, container, subtype, endian, frames, channels, rate):
    if (container, subtype) == ("AIFF", "PCM_S8"):
        frames += frames % 2  # libsndfile writes its padding as a sample
    samples = generate_chirp(frames, channels)
    path = tmp_path_factory.mktemp("lossless") / "any.wav"
    write_audio(path, samples, rate, format=container, subtype=subtype, endian=endian)
    info = probe(path)
    assert (info.sample_rate, info.channels, info.frames, info.warnings) == (rate, channels, frames, ())
    np.testing.assert_allclose(read_all(path, 1_000)[0], decode_reference(path), atol=1e-7)
    step = 2**-7 if subtype.endswith("8") else 2**-15
    np.testing.assert_allclose(read_all(path, channel=channels)[0], samples[:, -1], atol=step)


@pytest.mark.parametrize("name", [*LOSSY, "a.flac", "a.wav"])
def test_blocks_and_crops_equal_one_long_read(tmp_path, capfd, name):
    rate, channels, options = LOSSY.get(name, (16_000, 2, {}))
    path = write_audio(tmp_path / name, generate_chirp(200_123, channels, rate), rate, **options)
    expected, warnings = read_all(path)
    np.testing.assert_allclose(expected, decode_reference(path), atol=1e-6)
    assert_crops_match(path, expected, tolerance=1e-6 if "mp3" in name.lower() else 0)
    assert (probe(path).frames, warnings, capfd.readouterr().err) == (len(expected), [], "")


def write_m4a(path, samples, codec, **options):
    av = pytest.importorskip("av")
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=44_100, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = 44_100, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(("codec", "tolerance"), [("alac", 1e-6), ("aac", 0.01)])
def test_m4a_keeps_its_length_and_timing(tmp_path, codec, tolerance):
    time = np.arange(60_123) / 44_100
    tones = np.stack([np.sin(2 * np.pi * (900 * time + 500 * time**2)), np.sin(2 * np.pi * 3_000 * time)], axis=1)
    samples = (0.3 * tones * np.hanning(len(time))[:, None]).astype(np.float32)
    path = write_m4a(tmp_path / "phone 12:30.m4a".replace(":", "." if os.name == "nt" else ":"), samples, codec)
    expected, warnings = read_all(path)
    assert warnings == []
    np.testing.assert_allclose(expected, samples.mean(axis=1), atol=tolerance)
    np.testing.assert_allclose(read_all(path, channel=2)[0], samples[:, 1], atol=2 * tolerance)
    assert_crops_match(path, expected, tolerance / 10)


def test_m4a_tags_in_any_encoding_are_ignored(tmp_path):
    path = write_m4a(tmp_path / "a.m4a", generate_chirp(5_000, 2), "alac")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xf8vf").replace(b"SoundHandler", b"S\xf8undHandler"))
    assert len(read_all(path)[0]) == 5_000


def test_truncated_m4a_is_decoded_or_rejected(tmp_path):
    path = write_m4a(tmp_path / "a.m4a", generate_chirp(90_000, 2), "aac", movflags="faststart")
    expected = read_all(path)[0]
    os.truncate(path, path.stat().st_size // 2)
    truncated, warnings = read_all(path)
    assert 20_000 < len(truncated) < 60_000 and "truncated" in warnings[-1]
    np.testing.assert_array_equal(truncated[:-2048], expected[: len(truncated) - 2048])

    os.truncate(write_m4a(path, generate_chirp(90_000, 2), "aac"), 5_000)  # its index comes last
    with pytest.raises(InputError, match="unfinished M4A"):
        probe(path)


def test_m4a_without_pyav_gives_an_install_hint(tmp_path):
    path = tmp_path / "a.m4a"
    path.write_bytes(b"\0\0\0\x18ftypM4A " + bytes(100))
    code = "import sys; sys.modules['av'] = None; from ssed.cli import main; main(['info', sys.argv[1]])"
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert result.stderr == f"error: {path}: is M4A, which needs an extra: pip install 'ssed[m4a]'\n"


def test_blocks_do_not_alias(tmp_path):
    path = write_audio(tmp_path / "a.wav", generate_chirp(3_000), subtype="FLOAT")
    with open_audio(path) as recording:
        first, second, _ = recording.blocks(1_000)
        assert not np.shares_memory(first, second)
        first[:] = 0
        np.testing.assert_array_equal(recording.read(0, 1_000), generate_chirp(3_000)[:1_000, 0])


def test_full_scale_channels_mix_without_overflow(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.full((10, 2), -32768, np.int16))
    assert read_all(path)[0].tolist() == [-1.0] * 10


@pytest.mark.parametrize("channel", [0, 2])
def test_invalid_channel_is_rejected(tmp_path, channel):
    with pytest.raises(InputError, match=f"has no channel {channel}; it has 1"):
        read_all(write_wav(tmp_path / "a.wav"), channel=channel)


@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE"])
def test_samples_that_are_not_finite_become_zeros_with_a_warning(tmp_path, subtype):
    samples = np.array([[0.5], [np.nan], [np.inf], [-np.inf], [1e30], [-1.5]])
    actual, warnings = read_all(write_audio(tmp_path / "a.wav", samples, subtype=subtype))
    assert actual.tolist() == [0.5, 0, 0, 0, 0, -1.5]
    assert len(warnings) == 1 and "NaN" in warnings[0]


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_any_name_can_be_read_from_several_threads(tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", generate_chirp(20_000))
    expected = decode_reference(path)
    path = path.rename(tmp_path / "鳥 [-27.1 153.0] ørn.raw")
    with ThreadPoolExecutor(4) as pool:
        for samples, _ in pool.map(read_all, [path] * 8):
            np.testing.assert_allclose(samples, expected, atol=1e-6)
