"""The interface of a format's decoder, and random access to its file."""

import errno
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ssed.audio.metadata import Metadata
from ssed.errors import check_regular_file
from ssed.structures.playback import Gap

TRUNCATED = "is truncated; the remaining audio is used"
WRONG_LENGTH = "has an incorrect length in its header; all of its audio is used"


class AudioFile:
    """A file that is read by offset. A short read within its size at opening raises OSError."""

    def __init__(self, path: Path) -> None:
        status = check_regular_file(path)
        self.path, self.size = path, status.st_size
        self._signature = os.fspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self._file, self._is_verified = io.FileIO(path), False

    def read(self, offset: int, count: int) -> bytes:
        """Return fewer than `count` bytes only at the end of the file."""
        buffer = bytearray(max(0, min(count, self.size - offset)))
        self.read_into(offset, memoryview(buffer))
        return bytes(buffer)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        try:
            while buffer:
                self._file.seek(offset)
                if not (count := self._file.readinto(buffer)):
                    raise OSError(errno.EIO, "The file was truncated while it was being read")
                offset, buffer = offset + count, buffer[count:]
        except OSError as error:
            error.filename = os.fspath(self.path)
            raise

    def check_readable(self) -> None:
        """Read the entire file to raise any OSError, which codec libraries report as corrupt data."""
        self.path.stat()
        if not self._is_verified:
            for offset in range(0, self.size, 2**20):
                self.read(offset, 2**20)
            self._is_verified = True

    def scan_cached[T](self, scan: Callable[..., T], *arguments: object) -> T:
        """Return `scan(self, *arguments)`, cached across instances: training opens a file for every crop."""
        results = _get_scan_cache(self._signature)
        if scan not in results:
            results[scan] = scan(self, *arguments)
        return results[scan]

    def close(self) -> None:
        self._file.close()


@lru_cache(maxsize=4096)
def _get_scan_cache(_signature: tuple[object, ...]) -> dict[object, Any]:
    return {}


class AudioDecoder(ABC):
    sample_rate: int
    channel_count: int
    frame_count: int  # of the audio data, whatever the header declares
    first_frame = 0  # stream index of frame 0; nonzero in a segment of a FLAC stream
    gaps: tuple[Gap, ...] = ()  # intervals that a triggered recorder omitted

    def __init__(self, file: AudioFile) -> None:
        self.file, self.metadata = file, Metadata()
        self.warnings: list[str] = []

    @abstractmethod
    def read(self, start: int, count: int) -> np.ndarray:
        """Return (count, channel_count) floats or full-range signed integers, in a buffer that the next call may reuse.

        The range is within `frame_count`. The result has fewer rows only if the audio ends early.
        """

    def add_warning(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def close(self) -> None:  # noqa: B027
        """Release the codec, if there is one."""
