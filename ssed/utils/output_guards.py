"""The checks that keep a command from overwriting users' files, or another process's outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ssed.errors import InputError


def check_overwrite(path: Path, is_replaceable: Callable[[Path], bool] = lambda _: False) -> None:
    """Raise InputError unless `path` is absent, or is a regular file for which `is_replaceable` returns true."""
    if path.is_symlink() or (path.exists() and not (path.is_file() and is_replaceable(path))):
        message = "already exists and is not an unedited output of this command; move it, or choose another --out"
        raise InputError(path, message)


def check_empty_directory(directory: Path) -> None:
    """Raise InputError unless `directory` is absent or holds only hidden files."""
    if directory.exists() and not (directory.is_dir() and all(path.name[0] == "." for path in directory.iterdir())):
        raise InputError(directory, "is not an empty directory; choose another --out")


@contextmanager
def lock_directory(directory: Path, command: str, lock_name: str = ".lock", timeout: float = 0) -> Iterator[None]:
    """Create `directory` and hold the lock file `lock_name` in it. `command` names the holder in the error."""
    lock_path = directory / lock_name
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path).acquire(timeout)
    except Timeout:
        raise InputError(
            directory, f"is locked by another `ssed {command}`; wait for it, or choose another --out"
        ) from None
    with lock:
        yield
