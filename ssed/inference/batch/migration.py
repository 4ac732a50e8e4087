"""Migrating the database of an output directory from format 1 to format 2."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ssed.errors import InputError
from ssed.inference.batch.detections import HEADER, Edits, format_file_cell, read_saved_rows
from ssed.inference.batch.names import DETECTIONS_NAME
from ssed.inference.batch.spool import BLANK_TOLERANCE_SECONDS, EMPTY_DIGEST, Spool
from ssed.utils.provenance import OutputIndex, is_blank
from ssed.utils.tables import normalize_cell

if TYPE_CHECKING:
    from ssed.inference.batch.state_database import StateDatabase

MAX_BASELINE_ATTEMPTS = 20  # an attempt builds the full table
_CLOCK_TIME_SEPARATOR = re.compile(rb"(?<=,\d{4}-\d\d-\d\d)T(?=[\d:.+-]+\n)")


def migrate_format_1(database: StateDatabase, last_run_time: float) -> None:
    _migrate_outputs(database, last_run_time)
    if (digest := database.get_table_digest()) is not None:
        # Format 1 stored only the digest of the last detections.csv, so search for the rows with that digest.
        for table in _iter_possible_tables(database, database.directory / DETECTIONS_NAME):
            if table.compute_digest() == digest:
                break
        ids = {format_file_cell(entry.path): entry.id for entry in database.list_entries()}
        database.add_snapshot(digest, table.flush(), b"", ids, Edits())
    settings = database.read_settings()
    for entry in database.list_entries():
        if not (state := database.get_state(entry)).scores_key:
            continue
        state.status = "done"  # format 1 hid the rows of a recording that failed on a rerun
        state.header_key = ""  # format 1 did not store the playback timeline
        if state.channel_count > 1 and settings[state.settings_key]["channel"] == "mix":
            state.scores_key += "-1"  # the channels may have cancelled in the mix, so score it again
        database.set_state(entry, state)
        database.set_rows(entry, _CLOCK_TIME_SEPARATOR.sub(b" ", b"".join(database.read_rows(entry))))
    if replaced_rows := b"".join(database.read_replaced_rows()):
        database.connection.execute("DELETE FROM replaced")
        database.add_replaced_rows([_CLOCK_TIME_SEPARATOR.sub(b" ", replaced_rows)])


def _migrate_outputs(database: StateDatabase, last_run_time: float) -> None:
    connection = database.connection
    connection.execute("INSERT INTO output_files SELECT *, NULL FROM outputs")
    connection.execute("INSERT INTO staged_outputs SELECT * FROM promises")
    for old, new in ("outputs", "output_files"), ("promises", "staged_outputs"):
        connection.execute(f"DROP TABLE {old}")
        # Label files were in real time, and Raven's band could exceed the Nyquist frequency.
        connection.execute(f"UPDATE {new} SET cache_key = '' WHERE format NOT IN ('scores', 'table')")
    index, query = OutputIndex(connection), "SELECT owner, name, format, digest FROM output_files WHERE digest NOT NULL"
    for owner, name, output_format, digest in connection.execute(query).fetchall():
        path, deadline = database.directory / os.fsdecode(name), math.inf if output_format == "table" else None
        # Format 1 stored no write times, so only files from the end of the last run count as lost in a power cut.
        is_blanked = digest != EMPTY_DIGEST and is_blank(path)
        if is_blanked and abs(path.stat().st_mtime - last_run_time) < BLANK_TOLERANCE_SECONDS:
            deadline = last_run_time + BLANK_TOLERANCE_SECONDS
        query = "UPDATE output_files SET blank_deadline = ? WHERE owner = ? AND name = ?"
        connection.execute(query, (deadline, owner, name))
        index.add(name, digest, deadline)


def _iter_possible_tables(database: StateDatabase, path: Path) -> Iterator[Spool]:
    """The last one is the fallback: it treats a recording without a row in the saved table as added since."""
    states = {entry: database.get_state(entry) for entry in database.list_entries()}
    with_rows = {entry.id for entry, state in states.items() if state.event_count}
    failed = {entry.id for entry, state in states.items() if state.status == "failed"}

    def build_table(entry_ids: set[int]) -> Spool:
        table = Spool(database.scratch, [HEADER])
        table.writelines(chunk for entry in states if entry.id in entry_ids for chunk in database.read_rows(entry))
        return table

    yield build_table(with_rows - failed)
    saved_files = set()
    with suppress(InputError, OSError):
        yield Spool(database.scratch, [path.read_bytes()])
        saved_files = {normalize_cell(file) for file, _ in read_saved_rows(path)[1]}
    listed = {entry.id for entry in states if normalize_cell(format_file_cell(entry.path)) in saved_files}
    highest_listed = max(listed, default=0)
    for last_id in sorted(key for key in with_rows if key >= highest_listed)[:MAX_BASELINE_ATTEMPTS]:
        yield build_table({key for key in with_rows - (failed - listed) if key <= last_id})
    yield build_table(listed)
