"""M4A (AAC or ALAC), decoded by PyAV, an optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np

from ssed.audio.decoder import AudioDecoder, AudioFile
from ssed.errors import InputError

PRE_ROLL_FRAMES = 8192  # decoded and discarded after a seek, to prime the codec


class M4aDecoder(AudioDecoder):
    def __init__(self, file: AudioFile) -> None:
        super().__init__(file)
        with self._translate_errors():  # without "file:", FFmpeg parses a name with a colon as a URL
            self._container = av.open(f"file:{file.path}", format="mov")
        streams = self._container.streams.audio
        if not streams or not streams[0].codec_context or not streams[0].duration:
            self._container.close()
            raise InputError(file.path, "has no readable audio track")
        self._stream, self._codec = streams[0], streams[0].codec_context
        self.sample_rate, self.channel_count = self._codec.sample_rate, self._codec.channels
        time_base = self._stream.time_base or Fraction(1, self.sample_rate)
        self._frames_per_tick = Fraction(time_base.numerator * self.sample_rate, time_base.denominator)
        self.frame_count = round((self._stream.duration or 0) * self._frames_per_tick)
        self._blocks = self._decode_blocks()
        self._block_start, self._block = 0, np.empty((0, self.channel_count), np.float32)

    def read(self, start: int, count: int) -> np.ndarray:
        samples = np.zeros((count, self.channel_count), np.float32)
        with self._translate_errors():
            if not self._block_start <= start <= self._block_start + len(self._block) + PRE_ROLL_FRAMES:
                self._container.seek(round((start - PRE_ROLL_FRAMES) / self._frames_per_tick), stream=self._stream)
                self._blocks, self._block_start, self._block = self._decode_blocks(), start, self._block[:0]
            while True:
                offset = self._block_start - start
                overlap = self._block[max(0, -offset) : max(0, count - offset)]
                samples[max(0, offset) :][: len(overlap)] = overlap
                if (end := offset + len(self._block)) >= count or (next_block := next(self._blocks, None)) is None:
                    return samples[: max(0, end)]
                self._block_start, self._block = next_block

    def close(self) -> None:
        self._container.close()

    def _decode_blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (first frame, samples)."""
        resampler = av.AudioResampler("flt", self._codec.layout, self.sample_rate)
        for packet in self._container.demux(self._stream):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self.add_warning("is damaged; audio that cannot be decoded is read as zeros")
                continue
            for frame in frames:
                start = round(((frame.pts or 0) - (self._stream.start_time or 0)) * self._frames_per_tick)
                for block in resampler.resample(frame):
                    yield start, block.to_ndarray().reshape(-1, self.channel_count)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise
        except av.FFmpegError as error:
            raise InputError(self.file.path, f"is a damaged or unfinished M4A file ({error.strerror})") from error
