"""AudioMoth's triggered recordings (T.WAV), in which markers replace the intervals below the trigger threshold.

A marker is 256 samples: 32 of +1 or -1, which encode the number of 256-sample blocks that it replaces, then zeros.
"""

import re
from bisect import bisect_right

import numpy as np

from ssed.audio.decoder import AudioDecoder, AudioFile
from ssed.audio.pcm import PcmDecoder
from ssed.structures.playback import Gap

MARKER_FRAMES, MARKER_BYTES, COUNT_BYTES, SCAN_BYTES = 256, 512, 64, 2**20
_ONE, _ZERO = b"\x01\x00", b"\xff\xff"
_COUNT = re.compile(b"(?:%b|%b){32}" % (_ONE, _ZERO))
_MARKER_END = 4 * _ZERO + bytes(MARKER_BYTES - COUNT_BYTES)  # the high bits of a real count are never set
_NAME, _COMMENT = re.compile(r"[\dA-F]T\b|\dT_"), re.compile("threshold|trigger", re.IGNORECASE)


def restore_gaps(decoder: PcmDecoder) -> AudioDecoder:
    """Return a decoder in real time. A file is scanned only if its name or metadata indicate a trigger."""
    names = f"{decoder.file.path.stem.upper()} {decoder.metadata.original_name}"
    may_be_triggered = _NAME.search(names) or _COMMENT.search(decoder.metadata.comment)
    if not may_be_triggered or decoder.channel_count != 1 or decoder.frame_bytes != 2:
        return decoder
    gaps, omitted_frames = [], 0
    for offset, block_count in decoder.file.scan_cached(_find_markers):
        frame, is_misaligned = divmod(offset - decoder.first_byte, 2)
        if not is_misaligned and 0 <= frame <= decoder.frame_count - MARKER_FRAMES:
            real_start = frame + omitted_frames
            gaps.append(Gap(frame, frame + MARKER_FRAMES, real_start, real_start + block_count * MARKER_FRAMES))
            omitted_frames += (block_count - 1) * MARKER_FRAMES
    return TriggeredDecoder(decoder, tuple(gaps), decoder.frame_count + omitted_frames) if gaps else decoder


def _find_markers(file: AudioFile) -> list[tuple[int, int]]:
    """Return (byte offset, block count) pairs. Editors change the header's size, so markers may be unaligned."""
    markers = []
    for block_offset in range(0, file.size, SCAN_BYTES):
        data, index = file.read(block_offset, SCAN_BYTES + MARKER_BYTES - 1), -1
        while (index := data.find(_MARKER_END, index + 1)) >= 0:
            start = index + len(_MARKER_END) - MARKER_BYTES
            if start >= 0 and _COUNT.match(data, start):
                block_count = sum(1 << bit for bit in range(32) if data.startswith(_ONE, start + 2 * bit))
                if block_count:
                    markers.append((block_offset + start, block_count))
    return markers


class TriggeredDecoder(AudioDecoder):
    def __init__(self, stored: PcmDecoder, gaps: tuple[Gap, ...], frame_count: int) -> None:
        super().__init__(stored.file)
        self.sample_rate, self.channel_count, self.frame_count, self.gaps = stored.sample_rate, 1, frame_count, gaps
        self._stored, self.metadata, self.warnings = stored, stored.metadata, stored.warnings

    def read(self, start: int, count: int) -> np.ndarray:
        samples, gaps, stop = np.zeros((count, 1), np.int16), self.gaps, start + count
        # Segment `index` of the stored audio lies between gaps `index - 1` and `index`.
        for index in range(bisect_right(gaps, start, key=lambda gap: gap.real_start), len(gaps) + 1):
            previous_gap = gaps[index - 1] if index else Gap(0, 0, 0, 0)
            if (first := max(previous_gap.real_stop, start)) >= stop:
                break
            end = min(gaps[index].real_start, stop) if index < len(gaps) else stop
            omitted_frames = previous_gap.real_stop - previous_gap.stored_stop
            samples[first - start : end - start] = self._stored.read(first - omitted_frames, end - first)
        return samples
