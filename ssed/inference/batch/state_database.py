"""The SQLite database of an output directory: names, states, sparse scores and rows of its recordings."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

from ssed.errors import InputError, SsedError
from ssed.inference.batch.detections import Edits, format_file_cell, format_text_cell
from ssed.inference.batch.migration import migrate_format_1
from ssed.inference.batch.names import DETECTIONS_NAME
from ssed.inference.batch.records import RecordingState
from ssed.inference.batch.spool import Spool, Spooled, WriteError, delete_spooled, open_spooled
from ssed.utils.output_guards import lock_directory
from ssed.utils.provenance import OUTPUT_INDEX_PATH

DATABASE_PATH = OUTPUT_INDEX_PATH  # one file, so that both are updated in one transaction
FORMAT_VERSION = 2  # SQLite's user_version, which format 1 left at 0
TABLE_OWNER = 0  # the owner of the directory's tables; recording ids start at 1
CHUNK_BYTES = 1 << 20
ROW_STREAM = 0  # the sparse scores of a recording's channels are streams 1 and up

# Paths and names are bytes, since file names need not be valid Unicode.
_TABLES = (
    "recordings (id INTEGER PRIMARY KEY, path BLOB, name BLOB, record TEXT DEFAULT '{}')",
    "chunks (recording, stream, position, data BLOB, PRIMARY KEY (recording, stream, position))",
    "replaced (data BLOB)",
    "settings (key TEXT PRIMARY KEY, description TEXT)",
    "output_files (owner, name, format, cache_key, digest, error, blank_deadline, PRIMARY KEY (owner, name))"
    " WITHOUT ROWID",
    "staged_outputs (owner, name, format, cache_key, digest, scratch_name, has_events)",
    "snapshots (digest BLOB PRIMARY KEY, source_digest BLOB, ids TEXT, edits TEXT)",
)


class RecordingEntry(NamedTuple):
    id: int
    path: str
    name: str


class Snapshot(NamedTuple):
    """detections.csv as ssed last wrote it: the baseline for finding edits."""

    digest: bytes
    source_digest: bytes  # of the same table without `edits`
    ids: dict[str, int]  # the recording that each `file` then referred to
    edits: Edits
    chunks: Iterator[bytes]


class StateDatabase:
    """Changes persist when `connection` commits."""

    def __init__(self, connection: sqlite3.Connection, directory: Path, scratch: Path) -> None:
        self.connection, self.directory, self.scratch = connection, directory, scratch
        connection.execute("PRAGMA synchronous = NORMAL")
        if (version := self._fetch_value("PRAGMA user_version")) > FORMAT_VERSION:
            raise InputError(directory, "was written by a newer ssed; upgrade to open it")
        if version < FORMAT_VERSION:
            last_run_time = (directory / DATABASE_PATH).stat().st_mtime
            with connection:
                connection.execute("BEGIN")
                for table in _TABLES:
                    connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                if self._fetch_value("SELECT count(*) FROM sqlite_master WHERE name = 'promises'"):
                    migrate_format_1(self, last_run_time)
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def list_entries(self) -> list[RecordingEntry]:
        rows = self.connection.execute("SELECT id, path, name FROM recordings ORDER BY path")
        return [RecordingEntry(entry_id, os.fsdecode(path), os.fsdecode(name)) for entry_id, path, name in rows]

    def add_entry(self, path: str, name: str) -> RecordingEntry:
        query = "INSERT INTO recordings (path, name) VALUES (?, ?)"
        entry_id = self.connection.execute(query, (os.fsencode(path), os.fsencode(name))).lastrowid
        return RecordingEntry(cast(int, entry_id), path, name)

    def delete_entry(self, entry: RecordingEntry) -> None:
        self.connection.execute("DELETE FROM recordings WHERE id = ?", (entry.id,))

    def move_entry(self, entry: RecordingEntry, path: str, name: str) -> RecordingEntry:
        query = "UPDATE recordings SET path = ?, name = ? WHERE id = ?"
        self.connection.execute(query, (os.fsencode(path), os.fsencode(name), entry.id))
        old, new = (f"\n{format_file_cell(format_text_cell(file))},".encode() for file in (entry.path, path))
        self.set_rows(entry, b"".join([b"\n", *self.read_rows(entry)]).replace(old, new)[1:])
        return RecordingEntry(entry.id, path, name)

    def get_state(self, entry: RecordingEntry) -> RecordingState:
        query = "SELECT record FROM recordings WHERE id = ?"
        return RecordingState.from_dict(json.loads(self._fetch_value(query, entry.id)))

    def set_state(self, entry: RecordingEntry, state: RecordingState) -> None:
        query = "UPDATE recordings SET record = ? WHERE id = ?"
        self.connection.execute(query, (json.dumps(state.to_dict()), entry.id))

    def read_rows(self, entry: RecordingEntry) -> Iterator[bytes]:
        return self._read_stream(entry.id, ROW_STREAM)

    def set_rows(self, entry: RecordingEntry, rows: Spooled) -> None:
        self._write_stream(entry.id, ROW_STREAM, rows)
        delete_spooled(rows)

    def add_replaced_rows(self, chunks: Iterable[bytes]) -> None:
        self.connection.executemany("INSERT INTO replaced VALUES (?)", ((chunk,) for chunk in chunks))

    def read_replaced_rows(self) -> list[bytes]:
        return [data for (data,) in self.connection.execute("SELECT data FROM replaced ORDER BY rowid")]

    def read_sparse_scores(self, entry: RecordingEntry, channel_count: int) -> list[Spooled]:
        streams = range(ROW_STREAM + 1, ROW_STREAM + 1 + channel_count)
        return [Spool(self.scratch, self._read_stream(entry.id, stream)).get_content() for stream in streams]

    def set_sparse_scores(self, entry: RecordingEntry, channels: Iterable[Spooled]) -> None:
        self.connection.execute("DELETE FROM chunks WHERE recording = ? AND stream > ?", (entry.id, ROW_STREAM))
        for stream, spooled in enumerate(channels, ROW_STREAM + 1):
            self._write_stream(entry.id, stream, spooled)
            delete_spooled(spooled)

    def read_settings(self) -> dict[str, dict[str, Any]]:
        """Return the settings of all runs by key, in order of last use."""
        rows = self.connection.execute("SELECT key, description FROM settings ORDER BY rowid")
        return {key: json.loads(settings) for key, settings in rows}

    def add_settings(self, key: str, settings: dict[str, Any]) -> None:
        self.connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(settings)))

    def get_table_digest(self) -> bytes | None:
        query = "SELECT max(digest) FROM output_files WHERE owner = ? AND name = ?"
        return self._fetch_value(query, TABLE_OWNER, DETECTIONS_NAME.encode())

    def get_snapshot(self) -> Snapshot | None:
        query = "SELECT * FROM snapshots WHERE digest = ?"
        for digest, source_digest, ids, edits in self.connection.execute(query, (self.get_table_digest(),)).fetchall():
            chunks = self._read_stream(digest, ROW_STREAM)
            return Snapshot(digest, source_digest, json.loads(ids), Edits.from_dict(json.loads(edits)), chunks)
        return None

    def add_snapshot(self, digest: bytes, table: Path, source_digest: bytes, ids: dict[str, int], edits: Edits) -> None:
        """The snapshot becomes current once `output_files` records that the table with `digest` was written."""
        row = digest, source_digest, json.dumps(ids), json.dumps(edits.to_dict())
        self.connection.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?)", row)
        self._write_stream(digest, ROW_STREAM, table)

    def delete_old_snapshots(self) -> None:
        query = "DELETE FROM snapshots WHERE digest IS NOT ? RETURNING digest"
        digests = self.connection.execute(query, (self.get_table_digest(),)).fetchall()
        self.connection.executemany("DELETE FROM chunks WHERE recording = ?", digests)
        self.connection.commit()

    def _fetch_value(self, query: str, *values: object) -> Any:
        return self.connection.execute(query, values).fetchone()[0]

    def _read_stream(self, owner: int | bytes, stream: int) -> Iterator[bytes]:
        """`owner` is the id of a recording or the digest of a snapshot."""
        query = "SELECT data FROM chunks WHERE recording = ? AND stream = ? ORDER BY position"
        for (data,) in self.connection.execute(query, (owner, stream)):
            yield data

    def _write_stream(self, owner: int | bytes, stream: int, spooled: Spooled) -> None:
        self.connection.execute("DELETE FROM chunks WHERE recording = ? AND stream = ?", (owner, stream))
        with open_spooled(spooled) as file:
            for index, data in enumerate(iter(lambda: file.read(CHUNK_BYTES), b"")):
                self.connection.execute("INSERT INTO chunks VALUES (?, ?, ?, ?)", (owner, stream, index, data))


@contextmanager
def open_state_database(directory: Path) -> Iterator[StateDatabase]:
    """Open an output directory's database, and hold the directory's lock."""
    path = directory / DATABASE_PATH
    try:
        with lock_directory(directory, "infer", ".ssed/lock"), closing(sqlite3.connect(path)) as connection:
            (scratch := path.with_name("scratch")).mkdir(exist_ok=True)
            yield StateDatabase(connection, directory, scratch)
    except sqlite3.OperationalError as error:
        raise WriteError(directory, error) from error
    except sqlite3.DatabaseError as error:
        raise SsedError(f"{path}: is damaged ({error}); choose another --out") from error
