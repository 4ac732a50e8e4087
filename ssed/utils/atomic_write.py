"""Atomic file writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

PARTIAL_SUFFIX = ".ssed-partial"
# Windows refuses to replace a file that is open, and says only that access is denied.
FILE_IN_USE_HINT = "; if it is open in another program, such as Excel, close it"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without an error."""
    partial = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if str(error.filename) != str(partial):
            raise
        hint = FILE_IN_USE_HINT if isinstance(error, PermissionError) and partial.exists() else ""
        raise OSError(error.errno, f"{error.strerror}{hint}", str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Write atomically, creating any missing parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
