"""Converting the entries of a label file to another format."""

import hashlib
import io
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import groupby
from pathlib import Path, PureWindowsPath

from ssed.errors import InputError
from ssed.labels.entries import Entry
from ssed.labels.writers import FORMATS, CsvWriter
from ssed.structures.playback import PlaybackMap
from ssed.utils import provenance
from ssed.utils.atomic_write import write_file
from ssed.utils.output_guards import check_overwrite
from ssed.utils.tables import escape_formula

logger = logging.getLogger(__name__)

PlaybackMaps = Mapping[str, PlaybackMap]  # of the available recordings, by `entry.path or entry.file`


class _LabelCsvWriter(CsvWriter):
    columns = CsvWriter.columns[:4]  # without the confidence


def format_as_one_file(source: Path, entries: Sequence[Entry], format_name: str, playback_maps: PlaybackMaps) -> bytes:
    text, entries = io.StringIO(), _prepare_entries(source, entries, playback_maps)
    if format_name != "csv":
        if len(recordings := _group_by_recording(source, entries)) > 1:
            raise InputError(
                source, f"covers {len(recordings)} recordings; give --out DIR to write one file per recording"
            )
        return _encode_outputs(source, [_format_entries(entries, format_name, playback_maps)])[0]
    writer = _LabelCsvWriter(text)
    if any(entry.clock for entry in entries):
        for file, event, clock, *_ in entries:
            if event and clock:
                times = ((clock + timedelta(seconds=time)).isoformat() for time in event[:2])
                writer.csv_writer.writerow((escape_formula(file), *times, escape_formula(event.label)))
    else:
        for file, group in groupby(entries, key=lambda entry: entry.file):
            writer.recording = Path(file) if file else None
            writer.write(entry.event for entry in group if entry.event)
    return _encode_outputs(source, [text.getvalue()])[0]


def write_files(
    source: Path, entries: Sequence[Entry], format_name: str, directory: Path, playback_maps: PlaybackMaps
) -> list[Path]:
    """Write one label file per recording. Nothing is written if one would replace a different file."""
    recordings = _group_by_recording(source, _prepare_entries(source, entries, playback_maps))
    paths = [directory / f"{name}{FORMATS[format_name].suffix}" for name in _build_stems(source, [*recordings])]
    texts = [_format_entries(group, format_name, playback_maps) for group in recordings.values()]
    contents = dict(zip(paths, _encode_outputs(source, texts), strict=True))
    for path in paths:
        check_overwrite(path, lambda existing: existing.read_bytes() == contents[existing])
    for path, content in contents.items():
        write_file(path, content)
    return paths


def _prepare_entries(source: Path, entries: Sequence[Entry], playback_maps: PlaybackMaps) -> list[Entry]:
    """Convert real time to playback time, and drop the events of rejected rows while keeping their recordings."""
    if rejected_count := sum(entry.is_rejected for entry in entries):
        logger.warning(
            "%s: %d rejected rows are not events and are omitted; train on this file to use them as negatives",
            *(source, rejected_count),
        )
    prepared, missing_recordings = [], set()
    for entry in entries:
        if entry.is_rejected:
            entry = entry._replace(event=None)
        elif entry.event and entry.is_real_time:
            if playback := playback_maps.get(entry.path or entry.file):
                entry = entry._replace(event=playback.to_playback(entry.event), is_real_time=False)
            else:
                missing_recordings.add(entry.file)
        prepared.append(entry)
    if missing_recordings:
        logger.warning(
            "%s: %d recordings were not found, such as %r; if they are triggered or time-expanded, pass --audio DIR",
            *(source, len(missing_recordings), min(missing_recordings)),
        )
    return prepared


def _group_by_recording(source: Path, entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    recordings = defaultdict(list)
    for entry in entries:
        if entry.clock:
            raise InputError(source, "its labels are in clock time; give the directory of its recordings with --audio")
        recordings[entry.path or entry.file].append(entry)
    return recordings or {"": []}


def _format_entries(entries: Sequence[Entry], format_name: str, playback_maps: PlaybackMaps) -> str:
    text, recording = io.StringIO(), (entries[0].path or entries[0].file) if entries else ""
    band = None
    if playback := playback_maps.get(recording):  # the events are in playback time: only the Nyquist limit applies
        band, playback = (0.0, playback.nyquist_hz), PlaybackMap(int(2 * playback.nyquist_hz))
    writer = FORMATS[format_name](text, Path(recording.replace("\\", "/")) if recording else None, band, playback)
    writer.write(entry.event for entry in entries if entry.event)
    return text.getvalue()


def _build_stems(source: Path, recordings: list[str]) -> list[str]:
    """Return the shortest distinct suffixes of the recordings' paths, without a root or `..`."""
    if recordings == [""]:
        return [source.stem.partition(".Table.")[0]]
    paths = [
        [part for part in path.parts if part not in (path.anchor, "..")] or ["_"]
        for path in map(PureWindowsPath, recordings)
    ]
    for depth in range(1, max(map(len, paths)) + 1):
        suffixes = ["/".join(parts[-depth:]).replace(":", "_") for parts in paths]
        for names in ([suffix.removesuffix(Path(suffix).suffix) for suffix in suffixes], suffixes):
            if len({name.casefold() for name in names}) == len(names):
                return names
    raise InputError(source, "names a recording in two ways, or two whose names differ only by case")


def _encode_outputs(source: Path, texts: list[str]) -> list[bytes]:
    """Encode as UTF-8, and record the digests as unedited output if `source` is one."""
    contents = [text.encode(errors="surrogateescape") for text in texts]  # a file's name may be in another encoding
    if provenance.is_unedited_output(source):
        with_events = (content for content in contents if re.search(rb"\d", content))
        provenance.record_output_digests(hashlib.new(provenance.DIGEST, content).digest() for content in with_events)
    return contents
