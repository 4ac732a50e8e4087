"""Finding recordings, and fingerprinting their content."""

import hashlib
import os
import unicodedata
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from ssed.errors import check_regular_file

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc"}
    | {".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a"}
)
# Audio formats without a decoder here, and their converters.
UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys((".w4v", ".wac"), "Wildlife Acoustics' Kaleidoscope"),
    ".sud": "SoundTrap Host",
    **dict.fromkeys((".aac", ".ac3", ".amr", ".ape", ".au", ".caf", ".mka", ".mp2", ".wma", ".wv"), "ffmpeg"),
}
RECORDING_SUFFIXES = AUDIO_SUFFIXES | UNSUPPORTED_SUFFIXES.keys()
SYSTEM_DIRECTORIES = frozenset(
    {"$RECYCLE.BIN", "$Recycle.Bin", "System Volume Information", "lost+found", "__MACOSX", "@eaDir"}
)
FINGERPRINT_BLOCKS, FINGERPRINT_BLOCK_BYTES = 8, 16_384

ErrorHandler = Callable[[OSError], None]


def is_hidden(name: str) -> bool:
    """Whether `name` is a dotfile, a system directory or an office program's lock file."""
    return name.startswith((".", "~$")) or name in SYSTEM_DIRECTORIES


def is_audio_name(name: str) -> bool:
    return not is_hidden(name) and _get_suffix(name) in AUDIO_SUFFIXES


def find_audio(folder: str | os.PathLike[str], on_error: ErrorHandler | None = None) -> Iterator[Path]:
    """Files in unsupported formats are included, so that opening them reports them, unless they have been converted."""
    paths = list(find_files(Path(folder), RECORDING_SUFFIXES, on_error))
    # Kaleidoscope appends _000 to the names of the files that it converts.
    keys = {path: (path.parent, path.stem.removesuffix("_000")) for path in paths}
    supported_keys = {key for path, key in keys.items() if is_audio_name(path.name)}
    return (path for path, key in keys.items() if is_audio_name(path.name) or key not in supported_keys)


def find_files(directory: Path, suffixes: Container[str], on_error: ErrorHandler | None = None) -> Iterator[Path]:
    """Yield sorted, non-hidden files, following symlinks. Listing errors go to `on_error`, or else are raised."""

    def walk_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        try:
            with os.scandir(directory) as listing:
                entries = sorted((entry.name, _is_directory(entry)) for entry in listing if not is_hidden(entry.name))
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
            return
        for name, is_directory in entries:
            if not is_directory:
                if _get_suffix(name) in suffixes:
                    yield directory / name
            elif (target := (directory / name).resolve()) not in ancestors:
                yield from walk_directory(directory / name, ancestors | {target})

    root = directory.resolve()
    return walk_directory(directory, frozenset({root, *root.parents}))


def split_path(path: str) -> tuple[str, ...]:
    """Return the components of a path, normalized for separator, case and Unicode form."""
    normalized = unicodedata.normalize("NFKC", path).casefold().replace("\\", "/")
    return tuple(part for part in normalized.split("/") if part.strip("."))


def compute_fingerprint(path: str | os.PathLike[str]) -> str:
    """Hash a file's size and evenly spaced blocks, including its first and last. Stored, so it must never change."""
    size = check_regular_file(path).st_size
    with Path(path).open("rb") as file:
        digest = hashlib.sha256(size.to_bytes(8))
        for index in range(FINGERPRINT_BLOCKS):
            file.seek(max(size - FINGERPRINT_BLOCK_BYTES, 0) * index // (FINGERPRINT_BLOCKS - 1))
            digest.update(file.read(FINGERPRINT_BLOCK_BYTES))
    return digest.hexdigest()[:32]


def _get_suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a broken symlink is reported when it is opened
        return False
