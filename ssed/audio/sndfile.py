"""Compressed audio, decoded by libsndfile."""

import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from ssed.audio.decoder import AudioDecoder, AudioFile
from ssed.audio.metadata import parse_metadata
from ssed.errors import InputError

MIN_BISECTION_FRAMES, MAX_FAILED_BLOCKS, SKIP_BLOCK_FRAMES = 4096, 2000, 2**16


class HeaderPatch(NamedTuple):
    """Bytes that libsndfile reads instead of an incorrect header field."""

    offset: int
    content: bytes


class SequentialSoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # otherwise soundfile seeks after every read, which is slow and corrupts lossy formats

    def flush(self) -> None:
        """soundfile would sync the file to disk on closing it, even in read mode."""


def encode_path(path: Path) -> str | bytes:
    return os.fspath(path) if sys.platform == "win32" else os.fsencode(path)


class SndfileDecoder(AudioDecoder):
    """libsndfile reads the file directly, without the GIL, unless there is a `patch`."""

    def __init__(self, file: AudioFile, patch: HeaderPatch | None = None) -> None:
        super().__init__(file)
        # soundfile assumes that a .raw file has no header; an empty patch hides the name.
        self._patch = patch or (HeaderPatch(0, b"") if file.path.suffix.lower() == ".raw" else None)
        self._position = self._failed_block_count = 0
        try:
            handle = self._open_handle()
        except soundfile.LibsndfileError as error:
            self.file.check_readable()
            raise InputError(file.path, f"is damaged or not audio ({error.error_string.rstrip('.')})") from error
        self._handle: SequentialSoundFile | None = handle
        self.sample_rate, self.channel_count, self.frame_count = handle.samplerate, handle.channels, handle.frames
        self.codec, self._is_seekable = handle.subtype, soundfile.SoundFile.seekable(handle)
        self.metadata = parse_metadata(handle.comment, handle.software)
        self._dtype = np.int16 if self.codec == "PCM_16" else np.float32

    def read(self, start: int, count: int) -> np.ndarray:
        """Locate undecodable blocks by bisection, and fill them with zeros to preserve the timeline."""
        if (samples := self.try_decode(start, count)) is not None:
            return samples
        self.file.check_readable()
        if count > MIN_BISECTION_FRAMES:
            return np.concatenate([self.read(start, count // 2), self.read(start + count // 2, count - count // 2)])
        self._failed_block_count += 1
        if self._failed_block_count == 1:
            self.add_damage_warning(start)
        if self._failed_block_count > MAX_FAILED_BLOCKS:
            raise InputError(self.file.path, f"is too damaged to read past {start / self.sample_rate:.1f} s")
        return np.zeros((count, self.channel_count), self._dtype)

    def try_decode(self, start: int, count: int) -> np.ndarray | None:
        """Return None after an error or a short read."""
        with suppress(soundfile.LibsndfileError):
            samples = self._seek_handle(start).read(out=np.empty((count, self.channel_count), self._dtype))
            if len(samples) == count:
                self._position = start + count
                return samples
        self.close()
        return None

    def close(self) -> None:
        if self._handle is not None:
            self._handle.close()
        self._handle = None

    def get_seek_target(self, start: int) -> int:
        """Return the frame from which decoding gives exact samples at `start`."""
        return start

    def add_damage_warning(self, frame: int) -> None:
        self.add_warning(f"is damaged near {frame / self.sample_rate:.1f} s; undecodable audio is read as zeros")

    def _seek_handle(self, start: int) -> SequentialSoundFile:
        target = self.get_seek_target(start) if self._is_seekable else 0
        if self._handle is None or not target <= self._position <= start:
            if self._handle is None or self._position:  # in Ogg, only a new handle seeks exactly
                self.close()
                self._handle = self._open_handle()
            self._position = self._handle.seek(self.first_frame + target) - self.first_frame if target else 0
        for position in range(self._position, start, SKIP_BLOCK_FRAMES):
            self._handle.read(min(SKIP_BLOCK_FRAMES, start - position), "float32")
        return self._handle

    def _open_handle(self) -> SequentialSoundFile:
        return SequentialSoundFile(_PatchedFile(self.file, self._patch) if self._patch else encode_path(self.file.path))


class _PatchedFile(io.RawIOBase):
    def __init__(self, file: AudioFile, patch: HeaderPatch) -> None:
        self._file, self._patch, self._position = file, patch, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._file.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        try:
            data = bytearray(self._file.read(self._position, len(buffer)))
        except OSError:  # cannot propagate through libsndfile; `check_readable` raises it again
            return 0
        for index, byte in enumerate(self._patch.content, self._patch.offset - self._position):
            if 0 <= index < len(data):
                data[index] = byte
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
