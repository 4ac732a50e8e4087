"""A recording as mono float samples in real time, independent of its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from os import PathLike
from pathlib import Path

import numpy as np

from ssed.audio.decoder import AudioDecoder
from ssed.audio.formats import open_decoder
from ssed.audio.mixing import MIX_BLOCK_FRAMES, ChannelMixer
from ssed.audio.start_time import Clock
from ssed.errors import InputError
from ssed.structures.playback import Gap, PlaybackMap

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE, MAX_CHANNELS = 100, 2_000_000, 1024
SAMPLES_PER_CHUNK = 2**19  # fits in the CPU cache, and is large enough to limit GIL contention
MAX_AMPLITUDE = 2.0**32  # float files may exceed full scale, but their power must not overflow
ENDS_EARLY = "is truncated or damaged: it has less audio than its header declares"
NO_AUDIO = "holds no audio, only a header"


@dataclass(frozen=True)
class AudioInfo:
    path: Path
    sample_rate: int  # in real time: that of the header, times `time_expansion`
    channels: int
    frames: int  # of the audio data, including `gaps`
    start: datetime | None = None  # naive when the zone is unknown
    warnings: tuple[str, ...] = ()  # predicates whose subject is the file
    site: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    time_expansion: int = 1  # playback duration over real duration
    gaps: tuple[Gap, ...] = field(default=(), repr=False)  # intervals that a triggered recorder omitted

    @property
    def duration(self) -> float:
        return self.frames / self.sample_rate

    @property
    def playback(self) -> PlaybackMap:
        return PlaybackMap(self.sample_rate, self.time_expansion, self.gaps)


class Recording:
    """An open recording; not thread-safe. Reads return new float32 arrays with full scale at 1.

    `channel` counts from 1, and None is the mix of all channels.
    """

    def __init__(self, decoder: AudioDecoder, info: AudioInfo) -> None:
        self._decoder, self.info = decoder, info
        self._mixer = ChannelMixer()
        # The unread remainder of the last mixed block, so that sequential reads never seek backwards.
        self._buffer_start, self._buffer = 0, np.empty(0, np.float32)

    @property
    def warnings(self) -> list[str]:
        """`info.warnings`, followed by the warnings from decoding."""
        return self._decoder.warnings

    def blocks(self, frames: int, channel: int | None = None) -> Iterator[np.ndarray]:
        """Yield the entire recording. All blocks but the last have `frames` samples."""
        for start in range(0, self.info.frames, frames):
            if length := len(block := self.read(start, frames, channel)):
                yield block
            if length < frames:
                return

    def read(self, start: int, frames: int, channel: int | None = None) -> np.ndarray:
        """Return `frames` samples from index `start`, or fewer at the end of the recording."""
        if start < 0 or frames < 0:
            raise ValueError(f"cannot read {frames} frames from frame {start}")
        if channel is not None and not 1 <= channel <= self.info.channels:
            raise InputError(self.info.path, f"has no channel {channel}; it has {self.info.channels}, counted from 1")
        mono = np.empty(max(0, min(frames, self.info.frames - start)), np.float32)
        if channel is None and self.info.channels > 1 and len(mono):
            return self._read_mix(start, start + len(mono))
        return mono[: self._read_into(mono, start, channel, ChannelMixer())]

    def _read_mix(self, start: int, stop: int) -> np.ndarray:
        """Mix complete blocks. After a seek, start one block early, for the crossfade from that block."""
        first, buffer = self._buffer_start, self._buffer
        if not 0 < first <= start <= first + len(buffer):
            first, buffer = max(0, start // MIX_BLOCK_FRAMES - 1) * MIX_BLOCK_FRAMES, buffer[:0]
            self._mixer = ChannelMixer()
        self._buffer_start = 0  # invalid until the read succeeds
        mono = np.empty(min(stop + -stop % MIX_BLOCK_FRAMES, self.info.frames) - first, np.float32)
        mono[: len(buffer)] = buffer
        frame_count = len(buffer) + self._read_into(mono[len(buffer) :], first + len(buffer), None, self._mixer)
        if frame_count == len(mono):
            self._buffer_start, self._buffer = stop, mono[stop - first :].copy()
        return mono[:frame_count][start - first : stop - first]

    def _read_into(self, mono: np.ndarray, start: int, channel: int | None, mixer: ChannelMixer) -> int:
        """Return the number of frames written to `mono`."""
        chunk_frames = max(1, SAMPLES_PER_CHUNK // self.info.channels // MIX_BLOCK_FRAMES) * MIX_BLOCK_FRAMES
        for offset in range(0, len(mono), chunk_frames):
            chunk = mono[offset : offset + chunk_frames]
            samples = self._decoder.read(start + offset, len(chunk))
            if channel is not None:
                samples = samples[:, channel - 1 : channel]
            mixer.mix_chunk(self._zero_invalid_samples(samples), chunk[: len(samples)])
            if len(samples) < len(chunk):
                self._decoder.file.check_readable()
                self._decoder.add_warning(ENDS_EARLY)
                return offset + len(samples)
        return len(mono)

    def _zero_invalid_samples(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype.kind != "f":
            return samples
        if samples.min(initial=0) >= -MAX_AMPLITUDE and samples.max(initial=0) <= MAX_AMPLITUDE:  # false for NaN
            return samples
        self._decoder.add_warning("has samples that are NaN, infinite or above 2**32; they are read as zeros")
        return np.where(np.abs(samples) <= MAX_AMPLITUDE, samples, 0)


@contextmanager
def open_audio(path: str | PathLike[str], clock: Clock | None = None) -> Iterator[Recording]:
    """Raises InputError for invalid content, and OSError if the file cannot be read."""
    with open_decoder(Path(path)) as decoder:
        yield Recording(decoder, _build_info(decoder, clock or Clock()))


def probe(path: str | PathLike[str], clock: Clock | None = None) -> AudioInfo:
    with open_audio(path, clock) as recording:
        return recording.info


def _build_info(decoder: AudioDecoder, clock: Clock) -> AudioInfo:
    path, metadata = decoder.file.path, decoder.metadata
    # Some bat detectors declare a factor for playback only, and have the real rate in the header.
    expansion = 1 if metadata.true_sample_rate == decoder.sample_rate else metadata.time_expansion
    sample_rate = decoder.sample_rate * expansion
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        limits = f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE:,} Hz"
        raise InputError(path, f"declares a sample rate of {sample_rate:,} Hz, outside the limits of {limits}")
    if decoder.channel_count > MAX_CHANNELS:
        raise InputError(path, f"declares {decoder.channel_count:,} channels, above the limit of {MAX_CHANNELS:,}")
    if expansion > 1:
        decoder.add_warning(
            f"is time-expanded by {expansion}; label files use playback times and frequencies, "
            "and detections.csv uses real time"
        )
    start, site, latitude, longitude = clock.resolve_metadata(decoder)
    if not decoder.frame_count:
        decoder.warnings[:] = [NO_AUDIO]
    shape, warnings = (decoder.channel_count, decoder.frame_count), tuple(decoder.warnings)
    return AudioInfo(path, sample_rate, *shape, start, warnings, site, latitude, longitude, expansion, decoder.gaps)
