"""Committing output files atomically, and never over a file that ssed did not write or that was edited since.

An output is journaled in `staged_outputs`, renamed, and then recorded in `output_files`. After a kill at any step, a
journaled file that is missing from the scratch directory was renamed, and one that is present still can be.
"""

import errno
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ssed.inference.batch.job import StagedOutput
from ssed.inference.batch.spool import BLANK_TOLERANCE_SECONDS, EMPTY_DIGEST, WriteError
from ssed.inference.batch.state_database import StateDatabase
from ssed.utils.atomic_write import FILE_IN_USE_HINT
from ssed.utils.provenance import OutputIndex, compute_file_digest, is_blank, record_output_digests

_FATAL_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO}


class OutputFile(NamedTuple):
    name: str
    format: str
    cache_key: str | None  # None if the last commit failed; for a table, the digest of the edited file that it merges
    digest: bytes | None  # of the content that ssed last wrote
    blank_deadline: float | None  # see `OutputIndex`


class OutputFiles:
    """The files of an output directory, by `owner`: a recording id, or `TABLE_OWNER`.

    Unlike `check_overwrite`, a conflict raises nothing: it is stored, and the other files are still written.
    """

    def __init__(self, database: StateDatabase) -> None:
        self.directory, self._scratch, self._connection = database.directory, database.scratch, database.connection
        self._index = OutputIndex(database.connection)

    def list_files(self, owner: int) -> list[OutputFile]:
        query = "SELECT name, format, cache_key, digest, blank_deadline FROM output_files WHERE owner = ?"
        return [OutputFile(os.fsdecode(name), *values) for name, *values in self._connection.execute(query, (owner,))]

    def get_errors(self) -> dict[int, dict[str, str]]:
        """Return the errors of failed commits, by owner and file name."""
        errors: dict[int, dict[str, str]] = defaultdict(dict)
        query = "SELECT owner, name, error FROM output_files WHERE error NOT NULL"
        for owner, name, error in self._connection.execute(query):
            errors[owner][os.fsdecode(name)] = error
        return errors

    def set_error(self, owner: int, name: str, error: str | None) -> None:
        query = "INSERT INTO output_files (owner, name, error) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET error = ?"
        self._connection.execute(query, (owner, os.fsencode(name), error, error))

    def is_present(self, file: OutputFile) -> bool:
        return os.path.lexists(self.directory / file.name) and not self._is_lost(file)

    def is_unedited(self, file: OutputFile) -> bool:
        return file.digest is not None and (self._compute_digest(file.name) == file.digest or self._is_lost(file))

    def remove_file(self, owner: int, file: OutputFile) -> None:
        """Stop tracking an outdated output, and delete it unless it was edited."""
        if self.is_unedited(file):
            with suppress(PermissionError):  # on Windows, while a program has it open
                (self.directory / file.name).unlink()
        name = os.fsencode(file.name)
        self._connection.execute("DELETE FROM output_files WHERE owner = ? AND name = ?", (owner, name))
        self._index.remove(name, file.digest)

    def stage_output(self, owner: int, output: StagedOutput) -> None:
        name, output_format, cache_key, digest, path, has_events = output
        row = owner, os.fsencode(name), output_format, cache_key, digest, path.name, has_events
        self._connection.execute("INSERT INTO staged_outputs VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def commit(self) -> None:
        """Commit the database, and move the staged outputs into the output directory."""
        self._connection.commit()
        rows = self._connection.execute(
            "SELECT staged_outputs.*, output_files.digest, blank_deadline "
            "FROM staged_outputs LEFT JOIN output_files USING (owner, name)"
        ).fetchall()
        record_output_digests([digest for *_, digest, _, has_events, _, _ in rows if has_events])
        unused_paths = []
        for owner, name, output_format, cache_key, new_digest, scratch_name, _, digest, deadline in rows:
            path, message = self._scratch / scratch_name, None
            file = OutputFile(os.fsdecode(name), output_format, cache_key, digest, deadline)
            try:
                if self._replace_file(file, path, new_digest):
                    digest = new_digest
                    deadline = math.inf if output_format == "table" else time.time() + BLANK_TOLERANCE_SECONDS
                    self._index.add(name, digest, deadline)
                else:
                    unused_paths.append(path)
            except OSError as error:
                if error.errno in _FATAL_ERRNOS:
                    raise WriteError(self.directory, error.strerror) from error
                cache_key, message = None, _format_error(error, was_written=digest is not None)
                unused_paths.append(path)
            row = owner, name, output_format, cache_key, digest, message, deadline
            self._connection.execute("INSERT OR REPLACE INTO output_files VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self._connection.execute("DELETE FROM staged_outputs")
        self._connection.commit()
        for path in unused_paths:  # only now: while it is journaled, a missing file counts as renamed
            path.unlink()

    def rollback(self) -> None:
        """Discard uncommitted changes and their scratch files."""
        self._connection.rollback()
        staged_names = {name for (name,) in self._connection.execute("SELECT scratch_name FROM staged_outputs")}
        for path in self._scratch.iterdir():
            if path.name not in staged_names:
                path.unlink()

    def _replace_file(self, file: OutputFile, source: Path, new_digest: bytes) -> bool:
        """Return False if the file needs no update."""
        if not source.exists():
            return True
        if self.is_present(file):
            digest = self._compute_digest(file.name)
            if digest is None or digest.hex() != file.cache_key:
                if new_digest in (file.digest, digest):
                    return False
                if file.digest is None or digest != file.digest:
                    raise _ConflictError
        target = self.directory / file.name
        try:
            source.replace(target)
        except FileNotFoundError:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
        return True

    def _is_lost(self, file: OutputFile) -> bool:
        """Whether a power cut left the file without the content that ssed wrote."""
        if file.blank_deadline is None or file.digest == EMPTY_DIGEST:
            return False
        return is_blank(path := self.directory / file.name) and path.stat().st_mtime <= file.blank_deadline

    def _compute_digest(self, name: str) -> bytes | None:
        with suppress(OSError):
            if (path := self.directory / name).is_file() and not path.is_symlink():
                return compute_file_digest(path)
        return None


@contextmanager
def open_outputs(database: StateDatabase) -> Iterator[OutputFiles]:
    outputs = OutputFiles(database)
    outputs.rollback()
    try:
        outputs.commit()  # the outputs that a killed run had staged
        yield outputs
    finally:
        outputs.rollback()


class _ConflictError(OSError):
    pass


def _format_error(error: OSError, *, was_written: bool) -> str:
    if isinstance(error, _ConflictError):
        reason = "it has been edited" if was_written else "ssed did not write it"
        return f"was not replaced, since {reason}; move it, or choose another --out"
    return f"could not be written: {error.strerror}{FILE_IN_USE_HINT if isinstance(error, PermissionError) else ''}"
