"""Finding the input recordings, and matching them to entries of the state database."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

from ssed.audio import compute_fingerprint, find_audio
from ssed.errors import InputError, SsedError
from ssed.inference.batch.identity import get_file_signatures, is_other_recording, is_unchanged, read_excerpt
from ssed.inference.batch.names import choose_names
from ssed.inference.batch.state_database import RecordingEntry, StateDatabase

logger = logging.getLogger(__name__)


class Inputs(NamedTuple):
    depths: dict[str, int]  # by absolute path, the number of path components below the input directory
    errors: list[InputError]  # of directories that could not be listed


def find_inputs(paths: Iterable[Path]) -> Inputs:
    depths: dict[str, int] = {}
    os_errors: list[OSError] = []
    for path in paths:
        if path.is_dir():
            files = list(find_audio(directory := path.resolve(), os_errors.append))
            for file in files:
                depths.setdefault(file.as_posix(), len(file.parts) - len(directory.parts))
            if not files:
                logger.warning("warning: %s: contains no recordings", path)
        elif not path.name.startswith("._"):
            depths.setdefault((path.parent.resolve() / path.name).as_posix(), 1)
    errors = [InputError(error.filename, str(error.strerror)) for error in os_errors]
    if not any(Path(path).exists() for path in depths):
        missing = [InputError(path, "no such file or directory") for path in depths]
        raise (*errors, *missing, SsedError("found no recordings"))[0]
    return Inputs(depths, errors)


def register_inputs(
    database: StateDatabase, depths: Mapping[str, int], stop: Event
) -> tuple[list[RecordingEntry], set[int]]:
    """Return an entry for each input, and the ids of those whose audio is unchanged since it was scored.

    A recording keeps its entry when it is moved or renamed, and when another recording takes its path.
    """
    entries = {entry.path: entry for entry in database.list_entries()}
    unchanged_ids, unscored_paths = set(), []
    for path in depths:
        if stop.is_set():
            return [], set()
        if path not in entries or not (state := database.get_state(entries[path])).scores_key:
            unscored_paths.append(path)
        elif is_unchanged(path, state):
            unchanged_ids.add(entries[path].id)
        elif is_other_recording(path, state):
            previous = entries.pop(path)
            previous = database.move_entry(previous, f"{path}#{previous.id}", previous.name)  # `file` must stay unique
            entries[previous.path] = previous
            unscored_paths.append(path)
    other_entries = [entry for entry in entries.values() if entry.path not in depths] if unscored_paths else []
    moved = dict(_find_moves(database, other_entries, unscored_paths))
    # Label files are named after the recording, so a renamed one gets a new name.
    unnamed = {
        path: depths[path]
        for path in unscored_paths
        if (_get_file_name(moved[path]) != Path(path).name if path in moved else path not in entries)
    }
    names = choose_names(unnamed, ((entry.path, entry.name) for entry in entries.values())) if unnamed else {}
    for path in unscored_paths:
        if entry := moved.get(path):
            if path in entries:
                database.delete_entry(entries[path])
            entries[path] = database.move_entry(entry, path, names.get(path, entry.name))
            if is_unchanged(path, database.get_state(entry)):
                unchanged_ids.add(entry.id)
        elif path in names:
            entries[path] = database.add_entry(path, names[path])
    return [entries[path] for path in depths], unchanged_ids


def _find_moves(
    database: StateDatabase, entries: list[RecordingEntry], paths: list[str]
) -> Iterator[tuple[str, RecordingEntry]]:
    """Pair each of `paths` with the entry, if any, whose file has moved there.

    A fingerprint samples the file, so the name or the modification time must match as well. Other copies are scored,
    and then identified by `find_duplicates`.
    """
    missing: defaultdict[tuple[object, ...], list[RecordingEntry]] = defaultdict(list)
    for entry in entries:
        if (state := database.get_state(entry)).scores_key and not os.path.lexists(entry.path):
            size, mtime = state.content_signature
            missing[size, mtime, state.file_signature[0]].append(entry)
            if not state.is_silent:
                missing[size, _get_file_name(entry)].append(entry)
                if state.audio_digest:
                    missing[size, mtime].append(entry)
    paired = set()
    for path in paths if missing else ():
        with suppress(InputError, OSError):  # scoring reports the error
            (size, mtime), (inode, _) = get_file_signatures(path)
            keys = (size, mtime, inode), (size, Path(path).name), (size, mtime)
            candidates = [entry for key in keys for entry in missing.get(key, ()) if entry not in paired]
            fingerprint = compute_fingerprint(path) if candidates else None
            for entry in candidates:
                state = database.get_state(entry)
                if state.fingerprint == fingerprint and state.excerpt in ("", read_excerpt(path, size)):
                    paired.add(entry)
                    yield path, entry
                    break


def _get_file_name(entry: RecordingEntry) -> str:
    return entry.path.removesuffix(f"#{entry.id}").rpartition("/")[2]
