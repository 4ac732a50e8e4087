"""Reading the results that are stored in an output directory."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ssed.errors import InputError
from ssed.inference.batch.identity import find_duplicates, is_unchanged
from ssed.inference.batch.names import DETECTIONS_NAME, MANIFEST_NAME, SETTINGS_NAME
from ssed.inference.batch.outputs import OutputFiles
from ssed.inference.batch.records import RecordingState
from ssed.inference.batch.spool import delete_spooled, open_spooled
from ssed.inference.batch.state_database import (
    DATABASE_PATH,
    FORMAT_VERSION,
    TABLE_OWNER,
    RecordingEntry,
    StateDatabase,
    open_state_database,
)
from ssed.inference.batch.tables import TableBuilder
from ssed.inference.sparse_scores import read_sparse_scores
from ssed.structures.scores import Scores


class StoredResult(NamedTuple):
    entry: RecordingEntry
    state: RecordingState
    read_scores: Callable[[], Iterator[Scores]]  # the sparse scores of the mix, or of the first scored channel
    duplicates: list[RecordingState]


def read_stored_results(output_directory: Path, paths: Collection[str]) -> Iterator[StoredResult]:
    """Yield the results of `paths`, except changed recordings and duplicates. The directory is locked meanwhile."""
    with open_state_database(output_directory) as database:
        entries = {entry.id: entry for entry in database.list_entries() if entry.path in paths}
        states = {
            entry.id: state
            for entry in entries.values()
            if (state := database.get_state(entry)).status == "done" and is_unchanged(entry.path, state)
        }
        paths_by_id = {entry.id: entry.path for entry in entries.values()}
        copies = defaultdict(list)
        for entry_id, primary_id in find_duplicates(states, paths_by_id, list(database.read_settings())).items():
            copies[primary_id].append(states.pop(entry_id))
        for entry_id, state in states.items():
            entry = entries[entry_id]
            yield StoredResult(entry, state, partial(_read_scores, database, entry), copies[entry_id])


def _read_scores(database: StateDatabase, entry: RecordingEntry) -> Iterator[Scores]:
    [spooled] = database.read_sparse_scores(entry, 1)
    with open_spooled(spooled) as file:
        yield from read_sparse_scores(file)
    delete_spooled(spooled)


@contextmanager
def open_current_tables(output_directory: Path) -> Iterator[Path]:
    """Yield a directory with the current detections.csv, manifest.csv and settings.json, including the user's edits.

    That is `output_directory`, which is only read, unless a run could not write a table or was of an older format.
    """
    path = output_directory / DATABASE_PATH
    with TemporaryDirectory() as scratch:
        try:
            is_rebuilt = path.is_file() and _rebuild_tables(output_directory, Path(scratch))
        except sqlite3.DatabaseError as error:
            raise InputError(path, f"cannot be read ({error})") from error
        yield Path(scratch) if is_rebuilt else output_directory


def _rebuild_tables(directory: Path, scratch: Path) -> bool:
    with closing(sqlite3.connect(directory / DATABASE_PATH)) as source, closing(sqlite3.connect("")) as connection:
        [version] = source.execute("PRAGMA user_version").fetchone()
        query = "SELECT 1 FROM output_files WHERE owner = ? AND error NOT NULL"
        if version == FORMAT_VERSION and not source.execute(query, (TABLE_OWNER,)).fetchone():
            return False
        source.backup(connection)
        outputs = OutputFiles(database := StateDatabase(connection, directory, scratch))
        for file in outputs.list_files(TABLE_OWNER):
            if file.name == MANIFEST_NAME and outputs.is_present(file) and not outputs.is_unedited(file):
                if not (errors := outputs.get_errors()[TABLE_OWNER]):
                    return False
                if MANIFEST_NAME in errors:
                    reason = "was edited, and lacks the results of the last run; move it and run `ssed infer` again"
                    raise InputError(directory / MANIFEST_NAME, reason)
                (scratch / MANIFEST_NAME).write_bytes((directory / MANIFEST_NAME).read_bytes())
        tables = TableBuilder(database, outputs)
        tables.build_detections(tables.read_edits()).flush().replace(scratch / DETECTIONS_NAME)
        tables.build_settings().flush().replace(scratch / SETTINGS_NAME)
        if not (scratch / MANIFEST_NAME).exists():
            tables.build_manifest().flush().replace(scratch / MANIFEST_NAME)
        return True
