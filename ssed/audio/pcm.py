"""Uncompressed WAV and AIFF, read directly: several times faster than through libsndfile."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ssed.audio.chunks import ChunkedFile
from ssed.audio.decoder import AudioDecoder
from ssed.errors import InputError

WAV_EXTENSIBLE = 0xFFFE
WAV_TYPES = {1: "i", 3: "f"}
AIFF_TYPES = {b"": ">i", b"NONE": ">i", b"twos": ">i", b"sowt": "<i", b"fl32": ">f", b"FL32": ">f", b"fl64": ">f"}
SAMPLE_BYTES = {"u": (1,), "i": (1, 2, 3, 4), "f": (4, 8)}
INVALID_FORMAT = "has a damaged header: its sample format is missing or invalid"


class SampleLayout(NamedTuple):
    sample_rate: int
    channel_count: int
    sample_type: str  # NumPy's byte order and kind, such as "<i"
    sample_bytes: int
    data_offset: int = 0  # of the first sample in the audio chunk


def read_layout(chunks: ChunkedFile) -> SampleLayout | None:
    """Return None if the samples are compressed."""
    if chunks.container.audio_chunk_name == b"SSND":
        return _read_aiff_layout(chunks)
    return parse_wav_format(chunks.file.path, chunks.read_chunk(b"fmt "), chunks.container.chunk_header.format[0])


def parse_wav_format(path: Path | str, content: bytes, byte_order: str = "<") -> SampleLayout | None:
    try:
        codec, channel_count, sample_rate, frame_bytes, bits = struct.unpack_from(f"{byte_order}HHI4xHH", content)
        if codec == WAV_EXTENSIBLE:
            (codec,) = struct.unpack_from(f"{byte_order}I", content, 24)
        if codec not in WAV_TYPES:
            return None
        sample_bytes = max(frame_bytes // channel_count, -(-bits // 8))
    except struct.error, ArithmeticError:
        raise InputError(path, INVALID_FORMAT) from None
    if sample_bytes * 8 - bits >= 8 and len(content) < 40:  # only the extensible format defines the bit alignment
        return None
    sample_type = byte_order + ("u" if sample_bytes == 1 else WAV_TYPES[codec])
    return _validate_layout(path, SampleLayout(sample_rate, channel_count, sample_type, sample_bytes))


def _read_aiff_layout(chunks: ChunkedFile) -> SampleLayout | None:
    path, content = chunks.file.path, chunks.read_chunk(b"COMM")
    try:
        channel_count, bits, exponent, mantissa = struct.unpack_from(">H4xHHQ", content)
        if (sample_type := AIFF_TYPES.get(content[18:22])) is None:
            return None
        sample_rate = round(mantissa * 2.0 ** (exponent - 16383 - 63))  # an 80-bit float
    except struct.error, ArithmeticError:
        raise InputError(path, INVALID_FORMAT) from None
    data_offset = 8 + int.from_bytes(chunks.file.read(chunks.audio.start, 4))
    return _validate_layout(path, SampleLayout(sample_rate, channel_count, sample_type, -(-bits // 8), data_offset))


def _validate_layout(path: Path | str, layout: SampleLayout) -> SampleLayout:
    if not layout.channel_count or layout.sample_bytes not in SAMPLE_BYTES[layout.sample_type[1]]:
        raise InputError(path, INVALID_FORMAT)
    return layout


class PcmDecoder(AudioDecoder):
    def __init__(self, chunks: ChunkedFile, layout: SampleLayout) -> None:
        super().__init__(chunks.file)
        self.sample_rate, self.channel_count = layout.sample_rate, layout.channel_count
        self.first_byte = chunks.audio.start + layout.data_offset
        self.frame_bytes = layout.channel_count * layout.sample_bytes
        self.frame_count = max(0, chunks.audio.size - layout.data_offset) // self.frame_bytes
        self._layout, self._buffer = layout, np.empty(0, np.uint8)

    def read(self, start: int, count: int) -> np.ndarray:
        margin, size = 16, count * self.frame_bytes
        if len(self._buffer) < size + 2 * margin:
            self._buffer = np.empty(size + 2 * margin, np.uint8)
        data = self._buffer[margin : margin + size]
        self.file.read_into(self.first_byte + start * self.frame_bytes, data.data)

        sample_type, sample_bytes = self._layout.sample_type, self._layout.sample_bytes
        if sample_bytes == 3:  # view as overlapping int32 values, and clear their least significant bytes
            offset = margin - (sample_type[0] == "<")
            samples = np.ndarray(size // 3, f"{sample_type}4", self._buffer, offset, strides=(3,)) & -256
        elif sample_type[1] == "u":
            samples = (data ^ 128).view(np.int8)
        else:
            samples = data.view(f"{sample_type}{sample_bytes}")
        return samples.reshape(count, self.channel_count)
