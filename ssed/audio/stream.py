"""16-bit PCM, raw or WAV, from a stream that cannot seek."""

import math
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from ssed.audio.chunks import RIFF, find_next_chunk, iter_chunks
from ssed.audio.mixing import MIX_BLOCK_FRAMES, ChannelMixer
from ssed.audio.pcm import SampleLayout, parse_wav_format
from ssed.audio.recording import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from ssed.errors import ConfigError, InputError

READ_SECONDS = 0.02
MAX_HEADER_CHUNK_BYTES = 2**24
MAX_TRAILING_CHUNK_BYTES = 2**20  # samples rarely resemble the header of a smaller chunk

_OTHER_SIGNATURES = re.compile(rb"fLaC|OggS|FORM|RIFX|riff|\.snd|ID3[\2-\4]|....ftyp", re.DOTALL)
_CONVERSION_HINT = "pipe it through `ffmpeg -i - -f s16le -ac 1 -`, or give arecord `-f S16_LE`"


class PcmStream:
    """`sample_rate` is required for raw samples, and must match the header of a WAV stream.

    The size of a data chunk only locates the next chunk, and never ends the stream: programs that write to a pipe
    use a placeholder, and arecord writes a new header every 2 GiB.
    """

    def __init__(self, stream: BinaryIO, sample_rate: int | None) -> None:
        self._stream, self._buffer, self._buffer_offset, self._offset = stream, b"", 0, 0
        self._name = "standard input" if (name := str(getattr(stream, "name", "stream"))) == "<stdin>" else name
        self.sample_rate, self._channel_count = sample_rate or 0, 1
        self._remaining_frames: float = math.inf
        if _OTHER_SIGNATURES.match(self._read(0, 8)):
            raise InputError(self._name, f"is neither raw samples nor WAV; {_CONVERSION_HINT}")
        self._parse_header()
        if sample_rate is None and not self.sample_rate:
            raise InputError(self._name, "has no WAV header to state its sample rate; give --rate")
        if not MIN_SAMPLE_RATE <= self.sample_rate <= MAX_SAMPLE_RATE:
            limits = f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE:,} Hz"
            raise ConfigError(f"the rate must be from {limits}, not {self.sample_rate}")

    @property
    def frames_per_read(self) -> int:
        return int(self.sample_rate * READ_SECONDS) if self._channel_count == 1 else MIX_BLOCK_FRAMES

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield mono float32 blocks of up to `frames_per_read` samples."""
        mixer = ChannelMixer()
        while True:
            while not self._remaining_frames:
                self._remaining_frames, previous_channel_count = math.inf, self._channel_count
                self._skip_trailing_chunks()
                self._parse_header()
                mixer = mixer if self._channel_count == previous_channel_count else ChannelMixer()
            frame_bytes = 2 * self._channel_count
            data = self._read(self._offset, frame_bytes * int(min(self.frames_per_read, self._remaining_frames)))
            if not (frame_count := len(data) // frame_bytes):
                return
            self._offset += len(data)
            self._remaining_frames -= frame_count
            samples = np.frombuffer(data, "<i2", frame_count * self._channel_count).reshape(frame_count, -1)
            mixer.mix_chunk(samples, block := np.empty(frame_count, np.float32))
            yield block

    def _skip_trailing_chunks(self) -> None:
        for chunk in iter_chunks(self._read, RIFF, self._offset):
            if chunk.size >= MAX_TRAILING_CHUNK_BYTES or chunk.name == b"RF64":
                return
            self._offset = find_next_chunk(self._read, RIFF, chunk.end)

    def _parse_header(self) -> None:
        """Advance to the samples, if a WAV header starts at the current offset."""
        if self._read(self._offset, 4) not in (b"RIFF", b"RF64"):
            return
        format_chunk = b""
        for chunk in iter_chunks(self._read, RIFF, self._offset + RIFF.first_chunk_offset):
            if chunk.name == RIFF.audio_chunk_name and format_chunk:
                self._set_layout(parse_wav_format(self._name, format_chunk))
                self._offset, self._remaining_frames = chunk.start, chunk.size // (2 * self._channel_count)
                return
            if chunk.size > MAX_HEADER_CHUNK_BYTES:
                limit = f"{MAX_HEADER_CHUNK_BYTES >> 20} MiB"
                raise InputError(self._name, f"has a WAV header with a chunk past the limit of {limit}")
            if chunk.name == b"fmt ":
                format_chunk = self._read(chunk.start, chunk.size)
        raise InputError(self._name, "has a damaged or incomplete WAV header")

    def _set_layout(self, layout: SampleLayout | None) -> None:
        if not layout or layout.sample_bytes != 2 or layout.channel_count > MAX_CHANNELS:
            encoding = f"{8 * layout.sample_bytes}-bit" if layout else "compressed or padded"
            raise InputError(self._name, f"has {encoding} samples, not plain 16-bit ones; {_CONVERSION_HINT}")
        if self.sample_rate not in (0, layout.sample_rate):
            message = f"has a WAV header that states {layout.sample_rate} Hz, where {self.sample_rate} Hz was expected"
            raise InputError(self._name, message)
        self.sample_rate, self._channel_count = layout.sample_rate, layout.channel_count

    def _read(self, offset: int, count: int) -> bytes:
        """Block until `count` bytes or the end of the stream. Earlier bytes are discarded: `offset` never decreases."""
        start = offset - self._buffer_offset
        while (shortfall := start + count - len(self._buffer)) > 0 and (data := self._stream.read(shortfall)):
            self._buffer += data
        self._buffer, self._buffer_offset = self._buffer[start:], offset
        return self._buffer[:count]
