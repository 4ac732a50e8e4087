"""Parsing and indexing the frames of an MP3 file."""

import re
from array import array
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from ssed.audio.decoder import AudioFile

DECODER_DELAY_SAMPLES, INDEX_STRIDE = 529, 64
READ_BYTES, LOOKAHEAD_BYTES, MAX_FIRST_FRAME_OFFSET = 2**16, 2**13, 2**18
MPEG_1 = 0b11
_SAMPLE_RATES = {MPEG_1: (44100, 48000, 32000), 0b10: (22050, 24000, 16000), 0b00: (11025, 12000, 8000)}
_MPEG_1_KBPS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG_2_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")


class StreamFormat(NamedTuple):
    """The header fields that are constant within a file."""

    version: int
    rate_index: int
    channel_count: int

    @property
    def sample_rate(self) -> int:
        return _SAMPLE_RATES[self.version][self.rate_index]

    @property
    def frame_samples(self) -> int:
        return 1152 if self.version == MPEG_1 else 576

    @property
    def side_info_bytes(self) -> int:
        return ((17, 32) if self.version == MPEG_1 else (9, 17))[self.channel_count - 1]


class VbrHeader(NamedTuple):
    """The optional first frame (Xing, Info or VBRI), which has no audio. An absent field is 0."""

    frame_count: int = 0
    byte_count: int = 0
    delay: int = 0  # decoded samples before the recording
    padding: int = 0  # and after it


class FrameIndex(NamedTuple):
    offsets: array  # of one frame in INDEX_STRIDE
    frame_count: int
    gap_count: int  # byte ranges between frames, other than tags
    end: int  # offset after the last complete frame


@cache
def get_frame_sizes(stream: StreamFormat) -> dict[bytes, int]:
    """Map the first three bytes of a header to the frame's size, smallest first."""
    bit_rates, sizes = enumerate(_MPEG_1_KBPS if stream.version == MPEG_1 else _MPEG_2_KBPS, 1), {}
    for (rate_code, kbps), padding, no_crc, private in product(bit_rates, (0, 1), (1, 0), (0, 1)):
        third_byte = rate_code << 4 | stream.rate_index << 2 | padding << 1 | private
        header = bytes([0xFF, 0xE2 | stream.version << 3 | no_crc, third_byte])
        sizes[header] = stream.frame_samples * kbps * 125 // stream.sample_rate + padding
    return sizes


def parse_tag_size(header: bytes) -> int:
    """Return the size of the ID3v2 tag with this 10-byte header, or 0."""
    if len(header) < 10 or not header.startswith((b"ID3\2", b"ID3\3", b"ID3\4")):
        return 0
    footer_bytes = 10 if header[5] & 0x10 else 0
    return 10 + sum((byte & 0x7F) << 7 * index for index, byte in enumerate(header[9:5:-1])) + footer_bytes


def find_first_frame(file: AudioFile, offset: int) -> tuple[int, StreamFormat] | None:
    for size in (LOOKAHEAD_BYTES, MAX_FIRST_FRAME_OFFSET):
        data = file.read(offset, size)
        for sync in _SYNC.finditer(data, 0, len(data) - 2):
            header = data[sync.start() : sync.start() + 4]
            stream = StreamFormat(header[1] >> 3 & 3, header[2] >> 2 & 3, 1 if header[3] >> 6 == 3 else 2)
            if stream.rate_index < 3 and _is_frame_sequence(data, sync.start(), stream, file.size - offset):
                return offset + sync.start(), stream
    return None


def parse_vbr_header(frame: bytes, stream: StreamFormat) -> VbrHeader | None:
    if frame.startswith(b"VBRI", 36):
        return VbrHeader()
    if not frame.startswith((b"Xing", b"Info"), cursor := 4 + stream.side_info_bytes):
        return None
    flags, cursor, fields = int.from_bytes(frame[cursor + 4 : cursor + 8]), cursor + 8, []
    for bit, size in enumerate((4, 4, 100, 4)):  # frame count, byte count, seek table, quality
        start, cursor = cursor, cursor + size * (flags >> bit & 1)
        fields.append(int.from_bytes(frame[start:cursor]))
    has_encoder_tag = frame[cursor : cursor + 1].isalpha()
    delay, padding = divmod(int.from_bytes(frame[cursor + 21 : cursor + 24]), 4096) if has_encoder_tag else (0, 0)
    return VbrHeader(fields[0], fields[1], delay + DECODER_DELAY_SAMPLES, max(0, padding - DECODER_DELAY_SAMPLES))


def iter_frames(file: AudioFile, offset: int, stream: StreamFormat) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and bytes of complete frames, skipping tags and corrupt data."""
    sizes, is_synchronized = get_frame_sizes(stream), True
    while offset < file.size:
        data = file.read(offset, READ_BYTES + LOOKAHEAD_BYTES)
        cursor, stop = 0, min(len(data), READ_BYTES)
        while cursor < stop:
            size = sizes.get(data[cursor : cursor + 3])
            if size and (is_synchronized or _is_frame_sequence(data, cursor, stream, file.size - offset)):
                if cursor + size > len(data):
                    return
                yield offset + cursor, data[cursor : cursor + size]
                cursor, is_synchronized = cursor + size, True
            elif size := parse_tag_size(data[cursor : cursor + 10]):
                cursor += size
            else:
                sync = _SYNC.search(data, cursor + 1, stop + 1)
                cursor, is_synchronized = sync.start() if sync else stop, False
        offset += cursor


def build_index(file: AudioFile, offset: int, stream: StreamFormat) -> FrameIndex:
    offsets, frame_count, gap_count, expected_offset = array("q"), 0, 0, offset
    for frame_offset, frame in iter_frames(file, offset, stream):
        if not frame_count % INDEX_STRIDE:
            offsets.append(frame_offset)
        if frame_offset != expected_offset and file.read(expected_offset, 3) not in (b"ID3", b"TAG"):
            gap_count += 1
        frame_count, expected_offset = frame_count + 1, frame_offset + len(frame)
    return FrameIndex(offsets, frame_count, gap_count, expected_offset)


def _is_frame_sequence(data: bytes, cursor: int, stream: StreamFormat, eof_cursor: int) -> bool:
    """Whether four consecutive frames start at `cursor`, or fewer that end at the end of the file."""
    for _ in range(4):
        if not (size := get_frame_sizes(stream).get(data[cursor : cursor + 3])):
            return False
        if (cursor := cursor + size) == len(data):
            return cursor == eof_cursor
    return True
