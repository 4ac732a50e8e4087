"""FLAC. The length is read from the last frame, because STREAMINFO is wrong in truncated files and on some recorders.

FFmpeg can also find that length, but is slower to open and to seek, and fails on very short files and segments.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ssed.audio.decoder import TRUNCATED, WRONG_LENGTH, AudioFile
from ssed.audio.metadata import parse_metadata, parse_vorbis_comments
from ssed.audio.sndfile import HeaderPatch, SndfileDecoder
from ssed.errors import InputError

STREAM_INFO_BYTES, FORMAT_OFFSET, LENGTH_BITS = 42, 18, 36
MAX_FRAME_HEADER_BYTES, SEARCH_BYTES = 16, 2**14
COMMENT_BLOCK_TYPE, MAX_COMMENT_BYTES, MAX_METADATA_BLOCKS = 4, 2**16, 1000
_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)


class _Frame(NamedTuple):
    start: int  # in samples
    end: int


class FlacDecoder(SndfileDecoder):
    def __init__(self, file: AudioFile, offset: int) -> None:
        if len(stream_info := file.read(offset, STREAM_INFO_BYTES)) < STREAM_INFO_BYTES:
            raise InputError(file.path, "has a damaged or incomplete header, and no audio")
        audio_offset, comment_block = _read_metadata_blocks(file, offset + 4)
        format_bits, declared_end = divmod(int.from_bytes(stream_info[FORMAT_OFFSET:][:8]), 2**LENGTH_BITS)
        block_size, header = int.from_bytes(stream_info[10:12]), file.read(audio_offset, MAX_FRAME_HEADER_BYTES)
        first = _SYNC.match(header) and _parse_frame_header(header, block_size)
        self.first_frame = first.start if first else 0
        last = _find_last_frame(_iter_frames_reversed(file, audio_offset, block_size), declared_end, self.first_frame)

        field = (format_bits << LENGTH_BITS | last.end % 2**LENGTH_BITS).to_bytes(8)
        super().__init__(file, None if last.end in (0, declared_end) else HeaderPatch(offset + FORMAT_OFFSET, field))
        self.frame_count = last.end - self.first_frame
        if last.end != declared_end:
            if self.try_decode(last.start - self.first_frame, last.end - last.start) is None:
                file.check_readable()
                self.frame_count = last.start - self.first_frame
                self.add_warning(TRUNCATED)
            elif declared_end and not self.first_frame:  # 0 means unknown
                self.add_warning(TRUNCATED if last.end < declared_end != 2 * last.end else WRONG_LENGTH)
        tags = parse_vorbis_comments(comment_block)
        self.metadata = parse_metadata(
            comment=tags.get("comment") or tags.get("description", ""),
            software=tags.get("encoder", ""),
            timestamp=tags.get("recordingstart", ""),
            position=tags.get("sensorlocation", ""),
        )


def _read_metadata_blocks(file: AudioFile, offset: int) -> tuple[int, bytes]:
    """Return the offset of the first frame, and the comment block."""
    comment_block = b""
    for _ in range(MAX_METADATA_BLOCKS):
        if len(header := file.read(offset, 4)) < 4:
            break
        (is_last, block_type), size = divmod(header[0], 128), int.from_bytes(header[1:])
        if block_type == COMMENT_BLOCK_TYPE:
            comment_block = file.read(offset + 4, min(size, MAX_COMMENT_BYTES))
        offset += 4 + size
        if is_last:
            break
    return offset, comment_block


def _find_last_frame(reversed_frames: Iterator[_Frame], declared_end: int, first_frame: int) -> _Frame:
    """Audio data can resemble a header, so a frame must agree with `declared_end` or with its predecessor."""
    candidates: list[_Frame] = []
    for frame in reversed_frames:
        if not candidates and frame.end == declared_end:
            return frame
        if successor := next((candidate for candidate in candidates if candidate.start == frame.end), None):
            return successor
        candidates = [*candidates[-3:], frame]
    return candidates[-1] if candidates and candidates[-1].start == first_frame else _Frame(first_frame, first_frame)


def _iter_frames_reversed(file: AudioFile, audio_offset: int, block_size: int) -> Iterator[_Frame]:
    for end in range(file.size, audio_offset, -SEARCH_BYTES):
        start = max(audio_offset, end - SEARCH_BYTES)
        data = file.read(start, end - start + MAX_FRAME_HEADER_BYTES)
        for sync in reversed(list(_SYNC.finditer(data, 0, end - start + 1))):
            if frame := _parse_frame_header(data[sync.start() : sync.start() + MAX_FRAME_HEADER_BYTES], block_size):
                yield frame


def _parse_frame_header(header: bytes, block_size: int) -> _Frame | None:
    header = header.ljust(MAX_FRAME_HEADER_BYTES, b"\0")
    size_code, rate_code = divmod(header[2], 16)
    leading_ones = 8 - (header[4] ^ 0xFF).bit_length()  # the index is encoded like a UTF-8 code point
    if leading_ones in (1, 8) or size_code == 0 or rate_code == 15 or header[3] & 1 or header[3] >> 4 > 10:
        return None
    index, cursor = header[4] & 0x7F >> leading_ones, 4 + max(1, leading_ones)
    for byte in header[5:cursor]:
        if byte >> 6 != 0b10:
            return None
        index = index << 6 | byte & 0x3F
    size_bytes, rate_bytes = {6: 1, 7: 2}.get(size_code, 0), {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
    if _compute_crc8(header[: cursor + size_bytes + rate_bytes + 1]):
        return None
    start = index if header[1] & 1 else index * block_size  # with a variable block size, the index is in samples
    return _Frame(start, start + (_BLOCK_SIZES[size_code] or int.from_bytes(header[cursor : cursor + size_bytes]) + 1))


def _compute_crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    return crc
