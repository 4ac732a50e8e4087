"""Reading directory names as classes, and distinguishing class directories from the sites of a survey."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

from ssed.audio import AudioInfo
from ssed.audio.files import find_files
from ssed.data.annotated import get_subset_name
from ssed.data.label_matching import FileLabels, LabelCollector
from ssed.errors import InputError, UnconfirmedClassDirectoriesError
from ssed.structures.events import Event
from ssed.utils.tables import iter_candidate_parses, parse_number

NON_EVENT_NAMES = frozenset({"background", "noise", "other", "silence"})  # as in BirdNET's training data
MAX_CLIP_SECONDS = 30.0
MAX_TIMESTAMPED_CLIP_SECONDS = 10.0
SAMPLE_ROW_COUNT = 200
ANNOTATION_SUFFIXES = frozenset({".sv", ".eaf", ".jams", ".lab", ".trs", ".rttm", ".aup", ".aup3", ".data"})
# These count as label files only if they are named after a recording or as annotations.
DATA_SUFFIXES = frozenset(
    {".json", ".jsonl", ".xml", ".yaml", ".mat", ".npy", ".npz", ".h5", ".pkl", ".rds", ".xls", ".ods", ".xlsm"}
)

_GENERIC_WORD = r"(audio|clips?|data(set)?|files?|recordings?|samples?|segments?|sounds?|wavs?|raw|short|label+ed)"
_WRAPPER = re.compile(rf"(({_GENERIC_WORD}|train(ing)?|fold\d+|classes|species)[\W_]*)+", re.IGNORECASE)
_EXCLUDED = re.compile(
    rf".*(unlabel+ed|soundscapes).*|(test|val|valid|validation|eval)([\W_]*{_GENERIC_WORD})*", re.IGNORECASE
)
_SITE_OR_DATE = re.compile(
    r"(site|station|plot|point|transect|location|recorder|audiomoth|unit|deployment|(sd\W?)?card|night|day)"
    r"([\W_]*\d+|[\W_]+[a-z]\d*)|(19|20)\d\d[\W_]?[01]\d([\W_]?[0-3]\d)?",
    re.IGNORECASE,
)
_TIMESTAMP_THEN_OFFSET = re.compile(r"\d{8}\D?\d{6}\D+\d")  # the name of an excerpt from a recorder's file
_ANNOTATION_NAME = re.compile(r"annot|label|selection", re.IGNORECASE)


def add_directory_labels(directory: Path, collector: LabelCollector) -> tuple[str, ...]:
    """In subsets without label files, label each recording with its directory's classes. Return those classes."""
    labelled_subsets = {get_subset_name(path, directory) for path in collector.labels}
    labelled_classes = {event.label for files in collector.labels.values() for file in files for event in file.events}
    parents = {
        path: path.parts[len(directory.parts) + bool(subset) : -1]
        for path in collector.recordings
        if (subset := get_subset_name(path, directory)) not in labelled_subsets and (subset or not labelled_subsets)
    }
    names = _find_class_directories(parents, labelled_classes)
    classes_by_name = _parse_directory_names(set(names.values()), collector.options.rename, labelled_classes)
    if not (classes := sorted({label for labels in classes_by_name.values() for label in labels})):
        return ()
    if not collector.options.class_directories:
        # A single directory, or names unlike any labelled class, are more likely sites whose labels are missing.
        if labelled_classes.isdisjoint(classes) if collector.labels else len(classes_by_name) < 2:
            return ()
        infos, evidence = list(filter(None, map(collector.get_info, names))), None
        if collector.unmatched_files:
            evidence = f"the label file {collector.unmatched_files[0]} pairs with no recording"
        elif unread := _find_unread_label_file(
            directory, infos, (Path(error.path) for error in collector.unrecognized)
        ):
            evidence = f"{unread} may contain labels, in a format that ssed does not read"
        elif not collector.labels:
            pairs = [(names[info.path], info) for info in infos]
            evidence = _find_survey_evidence([(name, info) for name, info in pairs if classes_by_name[name]])
        if evidence:
            raise UnconfirmedClassDirectoriesError(
                directory,
                f"its subdirectories ({', '.join(classes[:5])}{', ...' * (len(classes) > 5)}) may not be classes: "
                f"{evidence}. Add Audacity, Raven or CSV label files, or set LABELS.CLASS_DIRECTORIES to true if each "
                "recording is one example of its directory's class",
            )
    for path, name in names.items():
        info = collector.get_info(path)
        events = [Event(0.0, info.duration, label) for label in classes_by_name[name]] if info else []
        collector.labels[path].append(FileLabels(path, events, annotated_intervals=[(0.0, float("inf"))]))
    return tuple(classes)


def _find_class_directories(
    parents: Mapping[Path, Sequence[str]], labelled_classes: Collection[str]
) -> dict[Path, str]:
    """Return each recording's class directory: the first of its `parents` that is not a wrapper, such as `audio`."""
    remaining = {path: [unicodedata.normalize("NFC", name).strip() for name in parents[path]] for path in parents}
    directories = {}
    while remaining := {path: names for path, names in remaining.items() if names}:
        if len({names[0] for names in remaining.values()}) > 1:
            remaining = {path: names for path, names in remaining.items() if not _EXCLUDED.fullmatch(names[0])}
        has_siblings = len({names[0] for names in remaining.values()}) > 1
        nested = {}
        for path, (name, *subdirectories) in remaining.items():
            if name in labelled_classes:
                directories[path] = name
            elif subdirectories and (_WRAPPER.fullmatch(name) or not (has_siblings or directories)):
                nested[path] = subdirectories
            elif name.lower() == "train" or not _WRAPPER.fullmatch(name):  # a train is also a sound
                directories[path] = name
        remaining = nested
    return directories


def _parse_directory_names(
    names: Collection[str], rename: Mapping[str, str], labelled_classes: Collection[str]
) -> dict[str, list[str]]:
    """Return the classes in each directory. As in BirdNET, `A,B` contains both, and `-A` and `Noise` none."""

    def parse_name(name: str) -> list[str]:
        if name in rename:
            return [] if rename[name].lower() == "background" else [rename[name]]
        if name in labelled_classes:
            return [name]
        parts = [part.strip() for part in name.split(",") if part.strip()]
        # "Owl, Tawny" is one class, unless one of its parts is a class too.
        if "," in name and (", " not in name or any(part in names for part in parts)):
            return list(dict.fromkeys(label for part in parts for label in parse_name(part)))
        return [] if name.startswith("-") or name.lower() in NON_EVENT_NAMES else [name]

    return {name: parse_name(name) for name in names}


def _find_survey_evidence(recordings: Sequence[tuple[str, AudioInfo]]) -> str | None:
    """Describe why these (directory name, recording) pairs look like a survey, or return None for clips."""
    by_directory = defaultdict(list)
    for name, info in recordings:
        by_directory[name].append(info)
    if site := next(filter(_SITE_OR_DATE.fullmatch, by_directory), None):
        return f"{site!r} looks like the name of a site or a date"
    groups = [([info for _, info in recordings], 0.5), *((infos, 0.9) for infos in by_directory.values())]
    for infos, min_fraction in groups:
        long_infos = [info for info in infos if info.duration >= MAX_CLIP_SECONDS]
        if len(long_infos) > max(min_fraction * len(infos), 1):
            path, duration = long_infos[0].path, long_infos[0].duration
            return f"the recordings are long, as in a survey ({path.name} lasts {duration:,.0f} s)"
        timestamped = list(filter(_is_recorder_output, infos))
        if len(timestamped) > max(min_fraction * len(infos), 1):
            return f"the recordings have a recorder's start times, as in a survey ({timestamped[0].path.name})"
    return None


def _find_unread_label_file(directory: Path, recordings: Sequence[AudioInfo], tables: Iterable[Path]) -> Path | None:
    """Return a likely label file: one in a format with no reader, or one of the unrecognized `tables`."""
    stems = {info.path.stem.casefold() for info in recordings}
    for path in find_files(directory, ANNOTATION_SUFFIXES | DATA_SUFFIXES):
        is_sidecar = not stems.isdisjoint((path.stem.casefold(), Path(path.stem).stem.casefold()))
        if path.suffix.lower() in ANNOTATION_SUFFIXES or is_sidecar or _ANNOTATION_NAME.search(path.stem):
            return path
    max_seconds = max((info.duration for info in recordings), default=0)
    return next((table for table in tables if _has_interval_columns(table, max_seconds)), None)


def _has_interval_columns(table: Path, max_seconds: float) -> bool:
    """Return whether two adjacent columns could be onsets and offsets, in every sampled row below the header."""
    with suppress(InputError):
        for rows in iter_candidate_parses(table):
            numbers = [[parse_number(cell)[0] for cell in row.cells] for row in islice(rows, 1, SAMPLE_ROW_COUNT)]
            for onsets, offsets in pairwise(zip(*numbers, strict=False)):
                pairs = zip(onsets, offsets, strict=True)
                if all(onset is not None and offset and 0 <= onset < offset <= max_seconds for onset, offset in pairs):
                    return True
    return False


def _is_recorder_output(info: AudioInfo) -> bool:
    is_excerpt = info.duration < MAX_TIMESTAMPED_CLIP_SECONDS and _TIMESTAMP_THEN_OFFSET.search(info.path.stem)
    return info.start is not None and not is_excerpt
