"""Test recordings. WAV files are assembled from chunks, so that their headers can be invalid."""

import struct

import numpy as np
import soundfile

from ssed.audio import open_audio


def generate_chirp(frames, channels=1, rate=16_000):
    """A chirp with bursts of noise, which makes lossy encoders vary their frames."""
    time = np.arange(frames)[:, None] / rate
    noise = np.random.default_rng(0).uniform(-0.2, 0.2, (frames, channels)) * (time * 1.7 % 1 < 0.3)
    return (0.3 * np.sin(2 * np.pi * (200 * time + 20 * time**2)) + noise).astype(np.float32)


def generate_int16_noise(frames):
    return np.random.default_rng(0).integers(-(2**15), 2**15, frames, dtype=np.int16)


def write_audio(path, samples, rate=16_000, **options):
    with soundfile.SoundFile(path, "w", rate, samples.shape[1], **options) as file:
        for start in range(0, len(samples), 20_000):  # the Vorbis encoder overflows its stack on more
            file.write(samples[start : start + 20_000])
    return path


def decode_reference(path):
    """A single libsndfile read, which is correct for intact files."""
    return soundfile.read(path, soundfile.info(path).frames, dtype="float32", always_2d=True)[0].mean(axis=1)


def build_chunk(name, content, padded=True):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2 * padded)


def build_comment_chunk(text):
    return build_chunk(
        b"LIST", b"INFO" + build_chunk(b"ICMT", text.encode().ljust(384, b"\0")) + build_chunk(b"IART", bytes(32))
    )


def build_guano_chunk(*lines):
    return build_chunk(b"guan", "\n".join(["GUANO|Version:1.0", *lines]).encode(), padded=False)


def write_wav(path, samples=None, rate=16_000, size=None, before=b"", after=b""):
    """A mono 16-bit WAV file whose header declares `size` bytes of audio."""
    audio = (generate_int16_noise(100) if samples is None else samples).astype("<i2").tobytes()
    size = len(audio) if size is None else size
    header = b"WAVE" + build_chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, rate, 2 * rate % 2**32, 2, 16)) + before
    header += b"data" + struct.pack("<I", size)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"RIFF" + struct.pack("<I", (len(header) + size + len(after)) % 2**32) + header + audio + after)
    return path


def build_triggered_samples(*parts):
    """Return the stored and the real-time samples. An integer is a gap of that many blocks."""
    stored, expected = [], []
    for part in parts:
        if isinstance(part, int):
            stored += [[1 if part >> bit & 1 else -1 for bit in range(32)], np.zeros(224)]
            expected.append(np.zeros(256 * part))
        else:
            stored.append(part)
            expected.append(part)
    return np.concatenate(stored), np.concatenate(expected)


def read_all(path, block_frames=9_973, channel=None):
    """Return the samples and the warnings."""
    with open_audio(path) as recording:
        blocks = list(recording.blocks(block_frames, channel))
        assert all(len(block) == block_frames for block in blocks[:-1])
        assert all(block.dtype == np.float32 and block.ndim == 1 for block in blocks)
        return np.concatenate([np.zeros(0), *blocks]), recording.warnings


def assert_crops_match(path, expected, tolerance=0.0):
    starts = [0, 1, len(expected) - 2_000, len(expected) - 1, *np.random.default_rng(0).integers(0, len(expected), 12)]
    with open_audio(path) as reused:
        for start in map(int, starts):
            with open_audio(path) as reopened:
                for recording in (reopened, reused):
                    crop = recording.read(start, 3_000)
                    np.testing.assert_allclose(crop, expected[start : start + 3_000], rtol=0, atol=tolerance)
        assert len(reused.read(len(expected) + 5, 10)) == 0
