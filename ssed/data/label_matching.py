"""Reading label files, and grouping their rows by recording."""

import csv
import io
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ssed.audio import AudioInfo, find_audio, probe
from ssed.data.annotated import LabelOptions
from ssed.data.file_matching import FileMatcher
from ssed.data.label_times import align_to_recordings, check_playback_time, convert_to_real_time
from ssed.errors import InputError
from ssed.labels import Entry, LabelFile, NotLabelsError, open_labels
from ssed.labels.columns import find_time_columns
from ssed.labels.header_table import TableReader
from ssed.structures.events import Event
from ssed.structures.intervals import Interval, clip_events
from ssed.utils.tables import Row, Table

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

JOIN_TOLERANCE_SECONDS = 0.01  # between one file's end and the next one's start in a Raven table


class _RejectedEvent(Event):
    """Marks a rejected row while its times are aligned with the other rows' times. `_replace` keeps the type."""


class FileLabels(NamedTuple):
    """One label file's content for one recording."""

    path: Path
    events: list[Event]
    annotated_intervals: list[Interval] | None = None  # set only by clock-time tables and class directories
    rejected: Sequence[Event] = ()  # negative intervals, each for its own class
    is_real_time: bool = True


class LabelCollector:
    """Collects `labels` by recording as label files are added."""

    def __init__(
        self, recordings: Sequence[Path], options: LabelOptions, get_directory: Callable[[Path], Path] | None = None
    ) -> None:
        self.recordings, self.options = recordings, options
        self.labels: defaultdict[Path, list[FileLabels]] = defaultdict(list)
        self.unreadable: dict[Path, InputError] = {}
        self.unmatched_files: list[Path] = []  # label files that pair with no recording
        self.unrecognized: list[InputError] = []  # one for each file in no label format
        self._matcher = FileMatcher(recordings, get_directory)
        self._infos: dict[Path, AudioInfo] = {}

    def get_info(self, recording: Path) -> AudioInfo | None:
        """Probe `recording` on first use. Return None if it is unreadable."""
        if recording not in self._infos and recording not in self.unreadable:
            try:
                info = probe(recording, self.options.clock)
                if not info.frames:
                    raise InputError(recording, "contains no audio")
                self._infos[recording] = info
            except InputError as error:
                self.unreadable[recording] = error
            except OSError as error:
                self.unreadable[recording] = InputError(recording, error.strerror or str(error))
        return self._infos.get(recording)

    def add_files(self, label_files: Iterable[Path]) -> None:
        """Read `label_files`, and convert their labels to real time."""
        self.read_files(label_files)
        self._convert_to_real_time()

    def add_dataframe(self, labels: DataFrame, directory: Path) -> None:
        """Read `labels` like a CSV file in `directory`. Line numbers in errors are those of `labels.to_csv()`."""
        path = directory / "<labels DataFrame>"
        if not hasattr(labels, "to_csv"):
            raise InputError(path, f"labels must be a pandas DataFrame, not {type(labels).__name__}")
        records = csv.reader(io.StringIO(labels.to_csv(index=any(labels.index.names)), newline=""))
        header, *rows = (Row(line, [cell.strip() for cell in cells]) for line, cells in enumerate(records, 1))
        if not find_time_columns(header.cells):
            raise InputError(path, f"has no 'onset' and 'offset' columns; its columns are {header.cells}")
        reader = TableReader(Table(path, header, (row for row in rows if any(row.cells))), self.options.column)
        if reader.sample and not reader.identifies_recordings:
            raise InputError(path, f"has no 'file' column; its columns are {header.cells}")
        self._add_entries(path, reader.read_entries(), None)
        if not self.labels:
            raise InputError(path, f"none of its {len(rows):,} rows matches a recording in {directory}")
        self._convert_to_real_time()

    def _convert_to_real_time(self) -> None:
        if self.options.timeline == "real":
            return
        pending = [
            (files, index, info)
            for recording, files in self.labels.items()
            for index, labels in enumerate(files)
            if not labels.is_real_time and (info := self.get_info(recording)) and (info.gaps or info.time_expansion > 1)
        ]
        if self.options.timeline == "check":
            check_playback_time([(files[index].path, files[index].events, info) for files, index, info in pending])
        for files, index, info in pending:
            labels = files[index]
            events, rejected = (convert_to_real_time(rows, info) for rows in (labels.events, labels.rejected))
            files[index] = labels._replace(events=events, rejected=rejected, is_real_time=True)

    def read_files(self, label_files: Iterable[Path]) -> None:
        """Pair the rows of `label_files` with recordings, and leave their times on each file's timeline."""
        unpaired: list[tuple[Path, LabelFile]] = []
        read_errors: list[tuple[Path | None, InputError]] = []
        classless: list[tuple[Path, LabelFile]] = []
        for path in label_files:
            audio_path = self._matcher.match_file(path)
            try:
                label_file = open_labels(path, self.options.column)
            except InputError as error:
                if not isinstance(error, NotLabelsError) and (audio_path or path.suffix.lower() != ".txt"):
                    raise  # an unclosed quotation mark is tolerated only in unmatched text files
                read_errors.append((audio_path, error))
                continue
            if not audio_path and not label_file.identifies_recordings:
                if path.stat().st_size:
                    unpaired.append((path, label_file))
            elif not audio_path and label_file.lacks_class_column:
                classless.append((path, label_file))
            else:
                self._add_entries(path, label_file.entries, audio_path)

        paired = set(self.labels)  # `a_old.txt` is not merged with `a.txt`
        for path, label_file in unpaired:
            if (recording := self._matcher.match_prefix(path)) and recording not in paired:
                self._add_entries(path, label_file.entries, recording)
            else:
                self.unmatched_files.append(path)
        has_labels = bool(self.labels)
        for path, label_file in classless:
            if has_labels:
                logger.warning("%s: skipped, as it has no 'class' column; LABELS.COLUMN selects another", path)
            else:
                self._add_entries(path, label_file.entries, None)
        for audio_path, read_error in read_errors:
            if audio_path and audio_path not in self.labels:  # else it is a note beside the label file
                raise read_error
            self.unrecognized.append(read_error)

    def _add_entries(self, path: Path, entries: Iterable[Entry], audio_path: Path | None) -> None:
        events: defaultdict[str, list[Event]] = defaultdict(list)
        clock_rows: defaultdict[str, list[tuple[datetime, Event]]] = defaultdict(list)
        file_starts: dict[str, float] = {}
        rename, default_class = self.options.rename, self.options.default_class or ""
        real_time_names: set[str] = set()
        for name, event, timestamp, full_name, file_start, is_rejected, is_real_time, is_uncertain in entries:
            file = full_name if full_name.endswith(name) else name
            file_events = events[file]
            if event is None:
                continue
            label = event.label or default_class
            if not is_uncertain and (label := rename.get(label, label)) != event.label:
                event = event._replace(label=label)
            if is_rejected:
                event = _RejectedEvent(*event)
            if is_real_time:
                real_time_names.add(file)
            if timestamp:
                clock_rows[file].append((timestamp, event))
            else:
                file_events.append(event)
                file_starts[file] = file_start

        if "" in clock_rows:
            descendants = [recording for recording in self.recordings if recording.is_relative_to(path.parent)]
            self._add_clock_labels(path, clock_rows[""], [audio_path] if audio_path else descendants or self.recordings)
            del events[""]
            if not events:  # else another sheet names its recordings
                return
        matches = self._matcher.match_names(path, events)
        if (
            audio_path and not matches and len(events) <= 1 and not any(file_starts.values())
        ):  # the recording was renamed
            matches = {next(iter(events), ""): audio_path}
        self._split_across_files(events, file_starts, matches)
        for name, recording in matches.items():
            if name in clock_rows:
                self._add_clock_labels(path, clock_rows[name], [recording])
            else:
                self._add_labels(recording, path, events[name], None, name in real_time_names)
        if not matches:
            self.unmatched_files.append(path)
        elif missing := [name for name in events if name not in matches]:
            logger.warning("%s: names %d recordings that do not exist, such as %r", path, len(missing), missing[0])

    def _add_clock_labels(self, path: Path, labels: list[tuple[datetime, Event]], recordings: Sequence[Path]) -> None:
        if infos := list(filter(None, map(self.get_info, recordings))):
            for recording, (events, annotated) in align_to_recordings(path, labels, infos, self.options).items():
                self._add_labels(recording, path, events, annotated, is_real_time=True)

    def _add_labels(
        self, recording: Path, path: Path, rows: list[Event], annotated: list[Interval] | None, is_real_time: bool
    ) -> None:
        events = [row for row in rows if not isinstance(row, _RejectedEvent)]
        rejected = [Event(*row) for row in rows if isinstance(row, _RejectedEvent)]
        self.labels[recording].append(FileLabels(path, events, annotated, rejected, is_real_time))

    def _split_across_files(
        self, events: dict[str, list[Event]], file_starts: dict[str, float], matches: dict[str, Path]
    ) -> None:
        """In a Raven table of concatenated files, copy the remainder of an event to the next file."""
        if not any(file_starts.values()):
            return
        for name, next_name in pairwise(sorted(file_starts, key=file_starts.__getitem__)):
            info = self.get_info(matches[name]) if name in matches else None
            duration = info.playback.to_playback_seconds(info.duration) if info else math.inf
            if abs(file_starts[name] + duration - file_starts[next_name]) < JOIN_TOLERANCE_SECONDS:
                events[next_name] += [
                    event._replace(onset=0.0, offset=event.offset - duration)
                    for event in events[name]
                    if event.offset > duration + JOIN_TOLERANCE_SECONDS
                ]


def resolve_entries(label_file: Path, directory: Path, options: LabelOptions) -> list[Entry]:
    """Return a label file's rows, matched to the recordings below `directory`, in playback time."""
    collector, directory = LabelCollector(list(find_audio(directory.resolve())), options), directory.resolve()
    collector.read_files([label_file.resolve()])
    if not collector.labels:
        raise InputError(label_file, f"pairs with no recording in {directory}")
    entries = []
    for recording, files in sorted(collector.labels.items()):
        info, name = collector.get_info(recording), recording.relative_to(directory).as_posix()
        duration = info.playback.to_playback_seconds(info.duration) if info else math.inf
        rows = [
            Entry(name, event, path=str(recording), is_rejected=is_rejected)
            for labels in files
            for is_rejected, events in ((False, labels.events), (True, labels.rejected))
            for event in clip_events(
                map(info.playback.to_playback, events) if info and labels.is_real_time else events, [(0.0, duration)]
            )
        ]
        entries += rows or [Entry(name, None, path=str(recording))]
    return entries
