"""Matching label files, and the file names in label tables, to recordings."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ssed.audio.files import RECORDING_SUFFIXES, find_files, split_path
from ssed.errors import InputError
from ssed.labels import LABEL_SUFFIXES

# What annotation tools append to a recording's stem. Other words may belong to another recording's name.
_TOOL_SUFFIX = re.compile(r"((\.table\.\d+)?\.selections|\.table\.\d+|\.birdnet\..+|[._ -]+(labels?|annotations?))$")
# The start of any other suffix. A number or a single letter may belong to the name of a deleted recording.
_SUFFIX_START = re.compile(r"[._ -]+[(\[]?(?=[^\W\d_]{2}|v\d)")

type PathParts = tuple[str, ...]


def find_label_files(directory: Path) -> list[Path]:
    return [path for path in find_files(directory, LABEL_SUFFIXES) if not path.name.endswith(".scores.csv")]


class FileMatcher:
    """A case-insensitive index of recordings by every tail of their paths, with and without the file extension.

    `get_directory` maps a label file to the directory in which it is matched, by default its parent.
    """

    def __init__(self, recordings: Iterable[Path], get_directory: Callable[[Path], Path] | None = None) -> None:
        self._get_directory = get_directory or (lambda label_file: label_file.parent)
        self._by_tail: defaultdict[PathParts, list[Path]] = defaultdict(list)
        self._parts = {path: _split_absolute(path) for path in recordings}
        self._directories = {parts[:-1] for parts in self._parts.values()}
        self._directory_names = {parts[-1:] for parts in self._directories if parts}
        self._ancestors = {parts[:depth] for parts in self._directories for depth in range(len(parts) + 1)}
        for path, (*parents, name) in self._parts.items():
            for variant in {name, _strip_extension(name)}:
                for start in range(len(parents) + 1):
                    self._by_tail[*parents[start:], variant].append(path)

    def match_file(self, label_file: Path, names: Sequence[str] = ()) -> Path | None:
        """As `match_sibling`, but search the nearest recordings if the label file's directory contains none."""
        if sibling := self.match_sibling(label_file, names):
            return sibling
        *parents, name = _split_absolute(label_file)
        if tuple(parents) in self._directories:
            return None
        variants = [(*parents, candidate) for candidate in names or _list_recording_names(name)]
        match = self._match_longest_tail(label_file, tuple(parents), variants)
        return match[1] if match else None

    def match_sibling(self, label_file: Path, names: Sequence[str] = ()) -> Path | None:
        """Return the recording in the same directory that has the label file's name, or the first of `names`."""
        directory = self._get_directory(label_file)
        *parents, name = _split_absolute(directory / label_file.name)
        for candidate in names or _list_recording_names(name):
            if paths := [path for path in self._by_tail.get((*parents, candidate), ()) if path.parent == directory]:
                exact_paths = [path for path in paths if path.stem == label_file.stem]
                return _get_unique_match(label_file, candidate, exact_paths or paths)
        return None

    def match_prefix(self, label_file: Path) -> Path | None:
        """Return the recording with the longest name that, followed by a word, makes up the label file's name."""
        stem = _split_absolute(label_file)[-1].rpartition(".")[0]
        if any((name,) in self._by_tail for name in _list_recording_names(f"{stem}.txt")):
            return None  # it is named after a recording in another directory
        prefixes = [stem[: match.start()] for match in _SUFFIX_START.finditer(stem)][::-1]
        return self.match_file(label_file, prefixes) if prefixes else None

    def match_names(self, label_file: Path, names: Iterable[str]) -> dict[str, Path]:
        """Match the file names in a table, which may be paths on another computer or have another extension."""
        directory, matches = _split_absolute(self._get_directory(label_file)), {}
        parts_by_name = {name: parts for name in names if (parts := split_path(name))}
        table_directories = {parts[-2] for parts in parts_by_name.values() if len(parts) > 1}
        for name, parts in parts_by_name.items():
            variants = parts, (*parts[:-1], _strip_extension(parts[-1]))
            if paths := next(filter(None, (self._by_tail.get((*directory, *tail)) for tail in variants)), None):
                matches[name] = len(parts), _get_unique_match(label_file, name, paths)
            elif match := self._match_longest_tail(label_file, directory, variants):
                # south/a.wav does not match north/a.wav if the table has any rows for north.
                is_other_site = match[0] == 1 < len(parts) and self._parts[match[1]][-2] in table_directories
                if not is_other_site:
                    matches[name] = match
        # A missing site2/a.wav does not match site1/a.wav if the table lists that file too.
        max_depths: defaultdict[Path, int] = defaultdict(int)
        for depth, path in matches.values():
            max_depths[path] = max(max_depths[path], depth)
        return {
            name: path for name, (depth, path) in matches.items() if depth in (max_depths[path], len(split_path(name)))
        }

    def _match_longest_tail(
        self, label_file: Path, scope: PathParts, variants: Sequence[PathParts]
    ) -> tuple[int, Path] | None:
        """Return the longest tail's length and its recording, within the nearest ancestor of `scope` with recordings.

        Recorders on one schedule produce identical file names, so a path that names a site matches only at that site.
        """
        while scope and scope not in self._ancestors:
            scope = scope[:-1]
        has_site_name = variants[0][-2:-1] in self._directory_names
        for start in range(len(variants[0]) - has_site_name):
            for tail in (variant[start:] for variant in variants):
                if paths := [path for path in self._by_tail.get(tail, ()) if self._parts[path][: len(scope)] == scope]:
                    return len(tail), _get_unique_match(label_file, tail[-1], paths)
        return None


def _get_unique_match(label_file: Path, name: str, paths: list[Path]) -> Path:
    if len(paths) > 1:
        missing_part = "file extension" if paths[0].parent == paths[1].parent else "directory"
        raise InputError(label_file, f"{name!r} may be {paths[0]} or {paths[1]}; add its {missing_part} to the name")
    return paths[0]


def _split_absolute(path: Path) -> PathParts:
    return split_path(str(path.absolute()))


def _strip_extension(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return stem if dot + extension in RECORDING_SUFFIXES else name


def _list_recording_names(label_name: str) -> list[str]:
    """Return candidate recording names by priority: `a_labels.txt` gives `a_labels`, then `a`."""
    stem = label_name.rpartition(".")[0]
    return list(dict.fromkeys((stem, _TOOL_SUFFIX.sub("", stem))))
