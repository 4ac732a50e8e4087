"""Distinguishing ssed's detections from labels that a user wrote or corrected.

Label formats have no field for a marker, so outputs are identified by digest. Each output directory has an index of
its files. A per-user registry also lists the digests, so that a copy elsewhere is recognized.
"""

import hashlib
import logging
import os
import sqlite3
import stat
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from platformdirs import user_state_dir

from ssed.errors import check_regular_file

logger = logging.getLogger(__name__)

DIGEST = "sha256"
OUTPUT_INDEX_PATH = Path(".ssed", "ledger.sqlite")  # relative to an output directory


class OutputIndex:
    """The table `outputs` at `OUTPUT_INDEX_PATH`. It shares the writer's connection, and so its transactions.

    A blank file that was last modified before its `blank_deadline` was lost in a power cut; a later one was emptied
    by the user. Format 1 of an output directory has a table with the same `name` and `digest`, and no deadline.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS outputs (name PRIMARY KEY, digest, blank_deadline)")

    def add(self, name: bytes, digest: bytes, blank_deadline: float | None) -> None:
        self._connection.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", (name, digest, blank_deadline))

    def remove(self, name: bytes, digest: bytes | None) -> None:
        self._connection.execute("DELETE FROM outputs WHERE name = ? AND digest = ?", (name, digest))


def compute_file_digest(path: str | Path) -> bytes:
    check_regular_file(path)
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, DIGEST).digest()


def is_blank(path: Path) -> bool:
    """Whether a regular file is empty or all zero bytes, as file systems leave an unflushed one after a power cut."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return False
        with path.open("rb", buffering=0) as file:
            return not any(any(block) for block in iter(lambda: file.read(4096), b""))
    except OSError:
        return False


def record_output_digests(digests: Iterable[bytes]) -> None:
    """Add to the user's registry. Omit outputs without events, which are identical to any empty label file."""
    path = _get_registry_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS outputs (digest BLOB PRIMARY KEY) WITHOUT ROWID")
            connection.executemany("INSERT OR IGNORE INTO outputs VALUES (?)", ((digest,) for digest in digests))
    except (OSError, sqlite3.Error) as error:  # a read-only home directory must not stop detection
        logger.debug("%s: %s", path, error)


def is_unedited_output(path: str | Path) -> bool:
    """Whether the file is identical to one that `ssed infer` wrote at any path, or a power cut blanked it."""
    path, digest = Path(path).resolve(), compute_file_digest(path)
    conditions: dict[str, bytes | float] = {"name = ? AND digest = ?": digest}
    if is_blank(path):
        conditions["name = ? AND blank_deadline >= ?"] = path.stat().st_mtime
    return _has_output(_get_registry_path(), "digest = ?", digest) or any(
        _has_output(parent / OUTPUT_INDEX_PATH, condition, os.fsencode(path.relative_to(parent).as_posix()), value)
        for parent in path.parents
        for condition, value in conditions.items()
    )


def _get_registry_path() -> Path:
    return Path(os.environ.get("SSED_STATE_DIR") or user_state_dir("ssed", appauthor=False), "outputs-1.sqlite")


def _has_output(database_path: Path, condition: str, *values: bytes | float) -> bool:
    try:
        if database_path.is_file():
            with closing(sqlite3.connect(database_path)) as connection:
                return connection.execute(f"SELECT 1 FROM outputs WHERE {condition}", values).fetchone() is not None
    except (OSError, sqlite3.Error) as error:
        logger.debug("%s: %s", database_path, error)
    return False
