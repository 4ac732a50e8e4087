"""MP3, decoded in runs of frames.

libsndfile stops at an estimated length, and its seeks are slow and corrupt the following samples. It therefore only
decodes short runs, which a frame index locates. FFmpeg's seeks are slower than this index.
"""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

from ssed.audio import mp3_frames
from ssed.audio.decoder import TRUNCATED, AudioDecoder, AudioFile
from ssed.audio.mp3_frames import INDEX_STRIDE, FrameIndex, StreamFormat, VbrHeader, get_frame_sizes
from ssed.audio.sndfile import SequentialSoundFile, encode_path
from ssed.errors import InputError

MAX_READ_AHEAD_FRAMES = 512
OVERLAP_FRAMES = 2  # the state of the synthesis filterbank
RESERVOIR_BYTES = 511  # the maximum distance of a frame's data before its header
ID3V1_BYTES = 128


class Mp3Decoder(AudioDecoder):
    def __init__(self, file: AudioFile, offset: int, stream: StreamFormat) -> None:
        super().__init__(file)
        self.sample_rate, self.channel_count = stream.sample_rate, stream.channel_count
        first_frame = file.read(offset, get_frame_sizes(stream)[file.read(offset, 3)])
        vbr_header = mp3_frames.parse_vbr_header(first_frame, stream)
        self._stream, self._offset = stream, offset + len(first_frame) if vbr_header else offset
        declared_count, declared_size, self._delay, padding = vbr_header or VbrHeader()

        mp3_frame_count = declared_count
        if not (declared_count and declared_size and file.size - offset - declared_size in (0, ID3V1_BYTES)):
            _, mp3_frame_count, _, end = self._get_index()
            if mp3_frames.find_first_frame(file, end):
                message = "concatenates MP3 files of different sample rates; split it, or convert it to FLAC"
                raise InputError(file.path, message)
            if mp3_frame_count < declared_count or file.read(end, 3) in get_frame_sizes(stream):
                self.add_warning(TRUNCATED)
                padding = 0
        self.frame_count = max(0, mp3_frame_count * stream.frame_samples - self._delay - padding)
        self._run, self._run_start = np.empty((0, self.channel_count), np.float32), 0
        self._last_seek = 0

    def read(self, start: int, count: int) -> np.ndarray:
        start += self._delay
        run_end, frame_samples = self._run_start + len(self._run), self._stream.frame_samples
        if not self._run_start <= start <= run_end:
            self._last_seek = start
        if start < self._run_start or start + count > run_end:
            # Read-ahead grows during sequential reads, to amortize the start of a run. A crop gets none.
            read_ahead = min(MAX_READ_AHEAD_FRAMES, max(0, start - self._last_seek) // frame_samples // 8)
            first, end = start // frame_samples, -(-(start + count) // frame_samples)
            self._run, self._run_start = self._decode_frames(first, end + read_ahead), first * frame_samples
        return self._run[start - self._run_start :][:count]

    def _get_index(self) -> FrameIndex:
        index = self.file.scan_cached(mp3_frames.build_index, self._offset, self._stream)
        if index.gap_count:
            self.add_warning("is damaged: bytes outside MP3 frames are skipped, so times after them may be early")
        return index

    def _decode_frames(self, first: int, end: int) -> np.ndarray:
        stream, offsets, entry = self._stream, self._get_index().offsets, max(0, first // INDEX_STRIDE - 1)
        if entry >= len(offsets):
            return self._run[:0]
        first, end = first - entry * INDEX_STRIDE, end - entry * INDEX_STRIDE
        frames = [frame for _, frame in islice(mp3_frames.iter_frames(self.file, offsets[entry], stream), end)]

        # Frames before the overlap only fill the bit reservoir. They are muted, because their data may be missing.
        first_unmuted = start = min(len(frames), max(0, first - OVERLAP_FRAMES))
        reservoir_bytes = 0
        while start and (reservoir_bytes < RESERVOIR_BYTES or start % 8):  # the codec's rounding has a period of 8
            start -= 1
            reservoir_bytes += len(frames[start]) - 6 - stream.side_info_bytes
        run = [self._build_silent_frame(), *self._mute_frames(frames[start:first_unmuted]), *frames[first_unmuted:]]
        return self._decode_run(run)[(1 + first - start) * stream.frame_samples :]

    def _decode_run(self, frames: list[bytes]) -> np.ndarray:
        # From memory, libsndfile would call into Python and acquire the GIL for every frame.
        with tempfile.TemporaryDirectory(prefix="ssed-") as directory:
            (path := Path(directory, "run.mp3")).write_bytes(b"".join(frames))
            samples = np.empty((len(frames) * self._stream.frame_samples, self.channel_count), np.float32)
            try:
                with SequentialSoundFile(encode_path(path)) as sound_file:
                    return sound_file.read(out=samples)
            except (soundfile.LibsndfileError, ValueError) as error:
                raise InputError(self.file.path, "has MP3 frames that cannot be decoded") from error

    def _build_silent_frame(self) -> bytes:
        """libsndfile estimates a run's length from its first frame, so one of minimum size prevents an early stop."""
        header, size = next(iter(get_frame_sizes(self._stream).items()))
        return (header + (b"\xc0" if self.channel_count == 1 else b"\x40")).ljust(size, b"\0")

    def _mute_frames(self, frames: list[bytes]) -> Iterator[bytes]:
        """Zero the side information, except for a main_data_begin that preserves the bit reservoir."""
        size, pointer_bits = self._stream.side_info_bytes, 9 if self._stream.frame_samples == 1152 else 8
        reservoir_bytes = 0
        for frame in frames:
            start = 4 if frame[1] & 1 else 6  # after the optional CRC
            pointer = min(reservoir_bytes, 2**pointer_bits - 1) << 8 * size - pointer_bits
            yield frame[:start] + pointer.to_bytes(size) + frame[start + size :]
            reservoir_bytes += len(frame) - start - size
