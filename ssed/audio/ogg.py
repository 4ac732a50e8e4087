"""Ogg Vorbis and Opus. libsndfile silently skips corrupt pages, so their checksums are verified here.

FFmpeg decodes Opus only at 48 kHz, which would change the samples of files that were encoded at another rate.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ssed.audio.decoder import TRUNCATED, AudioFile
from ssed.audio.sndfile import SndfileDecoder
from ssed.errors import InputError

PAGE_HEADER = struct.Struct("<5xBqIIIB")
MAX_PAGE_BYTES, READ_BYTES = PAGE_HEADER.size + 255 + 255 * 255, 2**20
FIRST_PAGE_FLAG, LAST_PAGE_FLAG = 2, 4
OPUS_GRANULE_RATE, MAX_BLOCK_FRAMES = 48_000, 8192
RESYNC_PAGES = 2  # discarded after a gap, because seeks into them are inexact
MULTIPLE_STREAMS = "contains several Ogg streams; split it, or convert it to FLAC"
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Page(NamedTuple):
    flags: int
    granule: int  # position of the page's end, or -1
    serial: int
    sequence_number: int


class _PageIndex(NamedTuple):
    gaps: list[tuple[int, int]]  # start and end granules
    tail_granule: int  # start of the last two pages
    end_granule: int
    stream_count: int


class OggDecoder(SndfileDecoder):
    def __init__(self, file: AudioFile) -> None:
        super().__init__(file)
        last_pages = list(_iter_valid_pages(file, max(0, file.size - MAX_PAGE_BYTES)))
        if last_pages and last_pages[-1].serial != PAGE_HEADER.unpack(file.read(0, PAGE_HEADER.size))[2]:
            raise InputError(file.path, MULTIPLE_STREAMS)
        if last_pages and not last_pages[-1].flags & LAST_PAGE_FLAG:
            self.add_warning(TRUNCATED)

    def read(self, start: int, count: int) -> np.ndarray:
        index = self.file.scan_cached(_build_page_index)
        if index.stream_count > 1:
            raise InputError(self.file.path, MULTIPLE_STREAMS)
        if not index.gaps:
            return super().read(start, count)

        samples, position = np.zeros((count, self.channel_count), np.float32), start
        gaps = [(self._to_frame(first), self._to_frame(last) + 2 * MAX_BLOCK_FRAMES) for first, last in index.gaps]
        self.add_damage_warning(gaps[0][0])
        for gap_start, gap_end in [*gaps, (self.frame_count, self.frame_count)]:
            if position < (end := min(gap_start, start + count)):
                samples[position - start : end - start] = super().read(position, end - position)
            position = max(position, gap_end)
        return samples

    def get_seek_target(self, start: int) -> int:
        """After a seek in Vorbis, libsndfile's first block may be wrong, and in the last page its position too."""
        tail_start = self._to_frame(self.file.scan_cached(_build_page_index).tail_granule)
        return start if self.codec == "OPUS" else max(0, min(start, tail_start) - MAX_BLOCK_FRAMES)

    def _to_frame(self, granule: int) -> int:
        remaining = self.file.scan_cached(_build_page_index).end_granule - granule
        if self.codec == "OPUS":
            remaining = -(-remaining * self.sample_rate // OPUS_GRANULE_RATE)
        return max(0, self.frame_count - remaining)


def _build_page_index(file: AudioFile) -> _PageIndex:
    gaps: list[tuple[int, int]] = []
    last_granules, stream_count, expected_number, resync_pages = (0, 0, 0), 0, 0, 0
    for page in _iter_valid_pages(file, 0):
        stream_count += bool(page.flags & FIRST_PAGE_FLAG)
        if page.sequence_number != expected_number:
            gaps.append((last_granules[-1], last_granules[-1]))
            resync_pages = RESYNC_PAGES
        expected_number = page.sequence_number + 1
        if page.granule > 0:
            last_granules = *last_granules[1:], page.granule
            if resync_pages:
                gaps[-1], resync_pages = (gaps[-1][0], page.granule), resync_pages - 1
    return _PageIndex(gaps, last_granules[0], last_granules[-1], stream_count)


def _iter_valid_pages(file: AudioFile, offset: int) -> Iterator[_Page]:
    for block_offset in range(offset, file.size, READ_BYTES):
        data, start = file.read(block_offset, READ_BYTES + MAX_PAGE_BYTES), 0
        while 0 <= (start := data.find(b"OggS", start)) < min(READ_BYTES, len(data) - PAGE_HEADER.size):
            *fields, checksum, segment_count = PAGE_HEADER.unpack_from(data, start)
            body_start = start + PAGE_HEADER.size + segment_count
            end = body_start + sum(data[start + PAGE_HEADER.size : body_start])
            if _compute_crc32(data[start : start + 22] + bytes(4) + data[start + 26 : end]) == checksum:
                yield _Page(*fields)
                start = end
            else:
                start += 1


def _compute_crc32(page: bytes) -> int:
    """Ogg's CRC is zlib's with the opposite bit order, and without its inversions."""
    reflected = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(reflected.to_bytes(4, "little").translate(_REVERSED_BITS))
