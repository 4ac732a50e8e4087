"""Building the tables of an output directory from its database: detections, manifest and settings."""

import csv
import json
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any

from ssed.errors import InputError
from ssed.inference.batch.detections import (
    HEADER,
    DetectionWriter,
    Edits,
    format_file_cell,
    format_text_cell,
    parse_rows,
)
from ssed.inference.batch.identity import find_duplicates
from ssed.inference.batch.job import StagedOutput
from ssed.inference.batch.names import DETECTIONS_NAME, MANIFEST_NAME, REPLACED_NAME, SETTINGS_NAME
from ssed.inference.batch.outputs import OutputFiles
from ssed.inference.batch.records import RecordingState
from ssed.inference.batch.spool import Spool
from ssed.inference.batch.state_database import TABLE_OWNER, StateDatabase
from ssed.utils.provenance import compute_file_digest, is_blank
from ssed.utils.tables import escape_formula

RESULT_COLUMNS = (  # of the manifest; empty for a recording that is not counted
    *("events", "duration", "start", "end", "site", "latitude", "longitude", "sample_rate", "channels"),
    *("channel", "detector", "unvalidated_classes", "settings"),
)


class TableBuilder:
    def __init__(self, database: StateDatabase, outputs: OutputFiles) -> None:
        self._database, self._outputs, settings = database, outputs, database.read_settings()
        self._entries = {entry.id: entry for entry in database.list_entries()}
        self.states = {entry.id: database.get_state(entry) for entry in self._entries.values()}
        paths = {entry.id: entry.path for entry in self._entries.values()}
        self.duplicates = find_duplicates(self.states, paths, list(settings))
        counted_ids = [key for key in paths if self.states[key].status == "done" and key not in self.duplicates]
        self._counted = {self._entries[key]: self.states[key] for key in counted_ids}
        self._settings = {state.settings_key: settings[state.settings_key] for state in self._counted.values()}

    def write_tables(self) -> None:
        self._stage_detections()
        self._stage_table(MANIFEST_NAME, self.build_manifest())
        self._stage_table(SETTINGS_NAME, self.build_settings())
        if replaced_rows := self._database.read_replaced_rows():
            self._stage_table(REPLACED_NAME, Spool(self._database.scratch, [HEADER, *replaced_rows]), has_events=True)
        self._outputs.commit()
        self._database.delete_old_snapshots()

    def read_edits(self) -> Edits:
        """Return the edits that earlier runs merged, and those in the file now. Deleting the file discards them."""
        path, snapshot = self._outputs.directory / DETECTIONS_NAME, self._database.get_snapshot()
        if snapshot is None or not path.exists():
            return Edits()
        if not is_blank(path) and compute_file_digest(path) != snapshot.digest:
            ids = {format_file_cell(entry.path): entry.id for entry in self._entries.values()}
            snapshot.edits.add_differences(path, snapshot.chunks, ids | snapshot.ids)
        return snapshot.edits

    def build_detections(self, edits: Edits) -> Spool:
        extra_header = "".join(f",{format_text_cell(name)}" for name in edits.extra_columns)
        table = Spool(self._database.scratch, [HEADER[:-1], extra_header, "\n"])
        duplicates_by_primary = defaultdict(list)
        for duplicate, primary in self.duplicates.items():
            duplicates_by_primary[primary].append(duplicate)
        for entry, state in self._counted.items():
            chunks = self._database.read_rows(entry) if state.event_count else ()
            if not edits.affects_any(entry_ids := [entry.id, *duplicates_by_primary[entry.id]]):
                table.writelines(chunks)
                continue
            writer = DetectionWriter(table.text, entry.path, state.start)
            rows = edits.apply_to((row for _, row in parse_rows(b"".join([HEADER, *chunks]))), entry_ids)
            for extra_cells, group in groupby(rows, attrgetter("extra_cells")):
                cells = [dict(extra_cells).get(name, "") for name in edits.extra_columns]
                writer.write([row.event for row in group], cells)
        return table

    def build_manifest(self) -> Spool:
        manifest, errors = Spool(self._database.scratch), self._outputs.get_errors()
        writer = csv.writer(manifest.text)
        writer.writerow(["file", "name", "status", "notes", *RESULT_COLUMNS])
        for entry in self._entries.values():
            state, results = self.states[entry.id], [""] * len(RESULT_COLUMNS)
            status, notes = str(state.status), [state.error]
            if entry.id in self.duplicates:
                status, notes = "duplicate", [f"is counted as {self._entries[self.duplicates[entry.id]].path}"]
            elif state.status == "done":
                results = _format_results(state, self._settings[state.settings_key])
                status = "unwritten" if errors[entry.id] else status
                notes = [f"has the results of an earlier run; the last one failed: {state.error}"] * bool(state.error)
                notes += [*map(" ".join, errors[entry.id].items()), *state.warnings]
            writer.writerow([*map(escape_formula, (entry.path, entry.name, status, " | ".join(notes))), *results])
        return manifest

    def build_settings(self) -> Spool:
        return Spool(self._database.scratch, [json.dumps(self._settings, indent=2, ensure_ascii=False), "\n"])

    def _stage_detections(self) -> None:
        path, snapshot = self._outputs.directory / DETECTIONS_NAME, self._database.get_snapshot()
        table = self.build_detections(Edits())
        source_digest = table.compute_digest()
        try:
            is_present = path.is_file() and not is_blank(path)
            if is_present and snapshot and snapshot.source_digest == source_digest:
                self._outputs.set_error(TABLE_OWNER, DETECTIONS_NAME, None)
                return
            if (lock := path.with_name(f".~lock.{path.name}#")).exists():  # its next save would drop the new rows
                raise InputError(path, f"is open in LibreOffice; close it, or delete {lock.name} if it is not")
            merged_digest = compute_file_digest(path) if is_present and snapshot else b""
            edits = self.read_edits()
        except (InputError, OSError) as error:
            reason = error.reason if isinstance(error, InputError) else error.strerror
            self._outputs.set_error(TABLE_OWNER, DETECTIONS_NAME, f"was not updated: {reason}")
            return
        if edits != Edits():
            table = self.build_detections(edits)
        with_rows = [entry for entry, state in self._counted.items() if state.event_count or entry.id in edits.added]
        self._stage_table(DETECTIONS_NAME, table, merged_digest.hex(), has_events=bool(with_rows))
        ids = {format_file_cell(entry.path): entry.id for entry in with_rows}
        self._database.add_snapshot(table.compute_digest(), table.flush(), source_digest, ids, edits)

    def _stage_table(self, name: str, table: Spool, merged_digest: str = "", *, has_events: bool = False) -> None:
        output = StagedOutput(name, "table", merged_digest, table.compute_digest(), table.flush(), has_events)
        self._outputs.stage_output(TABLE_OWNER, output)


def _format_results(state: RecordingState, settings: dict[str, Any]) -> list[Any]:
    start = end = ""
    if state.start:
        start_time = datetime.fromisoformat(state.start)
        start = start_time.isoformat(" ", "milliseconds")
        end = (start_time + timedelta(seconds=state.duration)).isoformat(" ", "milliseconds")
    return [
        *(state.event_count, f"{state.duration:.6f}", start, end, escape_formula(state.site or "")),
        *(state.latitude, state.longitude, state.sample_rate, state.channel_count, settings["channel"]),
        *map(escape_formula, (settings["detector"], " | ".join(settings["unvalidated_classes"]), state.settings_key)),
    ]
