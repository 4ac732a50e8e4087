"""Path checks, listings and uploads for the directories that the server may access."""

import filecmp
import os
from collections.abc import AsyncIterator, Iterable
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

from anyio import open_file, to_thread

from ssed.audio.files import SYSTEM_DIRECTORIES, is_audio_name
from ssed.errors import InputError
from ssed.utils.atomic_write import write_atomically

DETECTOR_SUFFIX = ".ssed"
DETECTOR_SEARCH_DEPTH = 3  # directory levels
MAX_LISTED_ENTRIES = 2000
OUTSIDE_MESSAGE = "is outside the folders that ssed serve was given; start it with that folder too"


class ServedDirectories:
    def __init__(self, input_directories: Iterable[Path], work: Path) -> None:
        self.work = work.resolve()
        self.roots = [*dict.fromkeys(path.resolve() for path in input_directories), self.work]
        for path in self.roots[:-1]:
            if not path.is_dir():
                raise InputError(path, "is not a directory")

    def is_allowed(self, path: Path) -> bool:
        real_path = Path(os.path.realpath(path))
        return any(real_path.is_relative_to(root) for root in self.roots)

    def check_path(self, path: str | Path) -> Path:
        """Return the resolved path, or raise InputError if it is outside `roots`."""
        if "\0" in str(path) or not self.is_allowed(Path(path)):
            raise InputError(path, OUTSIDE_MESSAGE)
        return Path(path).resolve()

    def check_tree(self, path: str | Path) -> Path:
        """Like `check_path`, but also check every link below `path`."""
        root, visited = self.check_path(path), set()
        for parent, subdirectories, files in os.walk(root, followlinks=True):
            real_parent = Path(parent).resolve()
            subdirectories[:] = [] if real_parent in visited else list(filter(_is_visible, subdirectories))
            visited.add(real_parent)
            for entry in (Path(parent, name) for name in (*subdirectories, *filter(_is_visible, files))):
                if (entry.is_symlink() or entry.name in subdirectories) and not self.is_allowed(entry):
                    raise InputError(entry, f"is a link to something that {OUTSIDE_MESSAGE}")
        return root

    def format_path(self, path: Path) -> str:
        """Return the path relative to the parent of its root."""
        root = next((root for root in self.roots if path.is_relative_to(root)), path)
        return path.relative_to(root.parent).as_posix()

    def describe_path(self, path: Path) -> dict[str, str]:
        return {"path": str(path), "name": self.format_path(path)}

    def list_directory(self, directory: str | None) -> dict[str, Any]:
        """List the subdirectories, recordings and detectors in `directory`, or `roots` if it is None."""
        path = self.check_path(directory) if directory else None
        children = sorted(child for child in path.iterdir() if _is_visible(child.name)) if path else self.roots
        entries = [(child, entry_type) for child in children if (entry_type := _get_entry_type(child))]
        entries.sort(key=lambda entry: entry[1] != "directory")
        return {
            "directory": path and self.describe_path(path),
            "parent": str(path.parent) if path and path != path.parent and self.is_allowed(path.parent) else None,
            "entries": [
                self.describe_path(child) | {"type": entry_type}
                for child, entry_type in entries[:MAX_LISTED_ENTRIES]
                if self.is_allowed(child)
            ],
            "unlisted_count": max(len(entries) - MAX_LISTED_ENTRIES, 0),
        }

    def find_detectors(self) -> list[Path]:
        patterns = ["*/" * depth + f"[!.]*{DETECTOR_SUFFIX}" for depth in range(DETECTOR_SEARCH_DEPTH)]
        matches = {path for root in self.roots for pattern in patterns for path in root.glob(pattern)}
        return sorted(path for path in matches if path.is_file() and self.is_allowed(path))

    async def receive_upload(self, name: str, chunks: AsyncIterator[bytes], max_size: int) -> Path:
        """Stream an upload to disk. It keeps its name, which may hold its start time, and overwrites nothing."""
        name = PureWindowsPath(name).name  # splits at both slashes and backslashes
        if not name.isprintable() or not (is_audio_name(name) or name.endswith(DETECTOR_SUFFIX)):
            raise InputError(name, "is neither a recording nor a detector")
        (staged_path := self.work / "uploads" / f".{os.urandom(8).hex()}").parent.mkdir(exist_ok=True)
        with write_atomically(staged_path) as temporary_path:
            async with await open_file(temporary_path, "wb") as file:
                size = 0
                async for chunk in chunks:
                    check_upload_size(name, size := size + len(chunk), max_size)
                    await file.write(chunk)
        return await to_thread.run_sync(_commit_upload, staged_path, name)


def check_upload_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(name, f"is past the limit of {limit / 1e9:g} GB for a dropped file; choose it from a folder")


def _commit_upload(staged_path: Path, name: str) -> Path:
    """Files with one name and different content, as from two recorders on one schedule, get numbered directories."""
    paths = (staged_path.parent / (str(index) if index > 1 else "") / name for index in count(1))
    try:
        target = next(path for path in paths if not path.exists() or filecmp.cmp(path, staged_path, shallow=False))
        if not target.exists():
            target.parent.mkdir(exist_ok=True)
            staged_path.rename(target)
        return target
    finally:
        staged_path.unlink(missing_ok=True)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_DIRECTORIES


def _get_entry_type(path: Path) -> str | None:
    if is_audio_name(path.name):
        return "recording"
    return "directory" if path.is_dir() else "detector" if path.suffix == DETECTOR_SUFFIX else None
