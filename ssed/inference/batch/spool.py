"""Buffers between a worker and the output directory: in memory while small, then in a scratch file."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, TextIO, cast
from uuid import uuid4

from ssed.errors import SsedError
from ssed.utils.provenance import DIGEST

MAX_BUFFER_BYTES = 1 << 18
EMPTY_DIGEST = hashlib.new(DIGEST).digest()
BLANK_TOLERANCE_SECONDS = 60  # an output that was blank within this time of its commit was lost in a power cut

Spooled = bytes | Path


class WriteError(SsedError):
    """The output directory is not writable. Unlike an unreadable recording, this ends the run."""

    def __str__(self) -> str:
        return "{}: cannot write here ({}); fix this, and run the same command to resume".format(*self.args)


class Spool:
    """A write-only file object for bytes or text. It keeps no descriptor open, so it needs no closing."""

    def __init__(self, scratch_directory: Path, chunks: Iterable[bytes | str] = ()) -> None:
        self._directory, self._buffer, self._hash = scratch_directory, bytearray(), hashlib.new(DIGEST)
        self._path: Path | None = None
        self.writelines(chunks)

    @property
    def binary(self) -> BinaryIO:
        return cast(BinaryIO, self)

    @property
    def text(self) -> TextIO:
        return cast(TextIO, self)

    def write(self, data: bytes | str) -> None:
        # A file name that is not valid Unicode must not stop a run.
        self._buffer += data.encode(errors="backslashreplace") if isinstance(data, str) else data
        if len(self._buffer) > MAX_BUFFER_BYTES:
            self.flush()

    def writelines(self, chunks: Iterable[bytes | str]) -> None:
        for chunk in chunks:
            self.write(chunk)

    def flush(self) -> Path:
        """Append the buffer to the scratch file, and return its path."""
        self._path = self._path or self._directory / uuid4().hex
        try:
            with self._path.open("ab", buffering=MAX_BUFFER_BYTES) as file:
                file.write(self._buffer)
        except OSError as error:
            raise WriteError(self._directory, error.strerror) from error
        self._hash.update(self._buffer)
        self._buffer.clear()
        return self._path

    def compute_digest(self) -> bytes:
        digest = self._hash.copy()
        digest.update(self._buffer)
        return digest.digest()

    def get_content(self) -> Spooled:
        return self.flush() if self._path else bytes(self._buffer)


def open_spooled(spooled: Spooled) -> BinaryIO:
    return io.BytesIO(spooled) if isinstance(spooled, bytes) else spooled.open("rb")


def delete_spooled(spooled: Spooled) -> None:
    if isinstance(spooled, Path):
        spooled.unlink()
