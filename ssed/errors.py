"""Errors that a user can act on. The command line prints them as one line, without a traceback."""

import stat
from os import PathLike, stat_result
from pathlib import Path


class SsedError(Exception):
    """A call that cannot run. The message gives the cause and, where there is one, a hint."""


class ConfigError(SsedError):
    """A setting that is unknown, of the wrong type or impossible."""


class InputError(SsedError):
    """A file that cannot be used."""

    def __init__(self, path: str | PathLike[str], reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class UnconfirmedClassDirectoriesError(InputError):
    """Subdirectories that may be classes or survey sites. LABELS.CLASS_DIRECTORIES confirms that they are classes."""


class RunMismatchError(InputError):
    """An unfinished run that cannot resume. `differences` lists the config keys that changed, or "the data"."""

    differences: list[str]


def check_regular_file(path: str | PathLike[str]) -> stat_result:
    """Call before opening a user's path: opening a named pipe blocks, and a device may never end."""
    status = Path(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(path, "is a directory" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
    return status


def format_error(error: BaseException) -> str:
    """Return the message for a user. For an OSError that is the file and the cause, without the errno."""
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def get_first_line(error: BaseException) -> str:
    """Return the first line of a library's error, truncated for quoting."""
    return str(error).strip().partition("\n")[0][:200]
