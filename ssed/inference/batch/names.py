"""Output names that mirror the input tree and collide on no file system.

A name is a relative path without the output's suffix. Paths are absolute strings with forward slashes.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ssed.audio import AUDIO_SUFFIXES

DETECTIONS_NAME, REPLACED_NAME = "detections.csv", "detections.replaced.csv"
MANIFEST_NAME, SETTINGS_NAME = "manifest.csv", "settings.json"
_RESERVED = {name.removesuffix(".csv"): name for name in (DETECTIONS_NAME, MANIFEST_NAME, REPLACED_NAME)}
# With these suffixes, one name's label file is another name's score table or Raven table.
_AMBIGUOUS_SUFFIXES = re.compile(r"(\.scores|\.table\.1\.selections)+$")


def choose_names(depths: Mapping[str, int], existing: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """Name each path by at least its last `depths[path]` components. `existing` has the fixed (path, name) pairs."""
    paths_by_key = _RESERVED | {_get_collision_key(name): path for path, name in existing}
    pending = [_Candidate(path, depth, _get_suffix(path) not in AUDIO_SUFFIXES) for path, depth in depths.items()]
    names: dict[str, str] = {}
    while pending:
        groups = defaultdict(list)
        for candidate in pending:
            groups[_get_collision_key(candidate.name)].append(candidate)
        pending = []
        for key, group in groups.items():
            if len(group) == 1 and key not in paths_by_key:
                paths_by_key[key], names[group[0].path] = group[0].path, group[0].name
            else:
                _disambiguate_names(group, paths_by_key.get(key))
                pending += group
    return {path: names[path] for path in depths}


@dataclass(slots=True)
class _Candidate:
    path: str
    depth: int
    keeps_suffix: bool
    counter: int = 0

    @property
    def name(self) -> str:
        name = "/".join(self.path.split("/")[-self.depth :])
        return (name if self.keeps_suffix else name.rpartition(".")[0]) + (f"~{self.counter}" if self.counter else "")


def _disambiguate_names(candidates: list[_Candidate], existing_path: str | None) -> None:
    """Extend colliding names: by the audio suffix, else by a parent directory, else by a counter."""
    paths = [candidate.path for candidate in candidates] + ([existing_path] if existing_path else [])
    suffix_counts = Counter(map(_get_suffix, paths))
    is_one_directory = len({_fold_case(path.rpartition("/")[0]) for path in paths}) == 1
    for index, candidate in enumerate(candidates, 1):
        if not candidate.keeps_suffix and (is_one_directory or suffix_counts[_get_suffix(candidate.path)] == 1):
            candidate.keeps_suffix = True
        elif not is_one_directory and candidate.depth < candidate.path.removeprefix("//").count("/"):
            candidate.depth += 1  # never includes the drive or host
        else:
            candidate.counter += index


def _get_suffix(path: str) -> str:
    stem, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return dot + suffix.lower() if stem else ""


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFD", text).casefold()


def _get_collision_key(name: str) -> str:
    return _AMBIGUOUS_SUFFIXES.sub("", _fold_case(name))
