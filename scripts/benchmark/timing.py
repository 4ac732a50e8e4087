"""Running a command, for its wall time and peak memory."""

import os
import subprocess
import sys
import time
from collections import deque
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

SSED = sys.executable, "-m", "ssed"


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    output: str = ""  # its last line

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s and {self.megabytes:,.0f} MB"


class Row(NamedTuple):
    job: str
    measurement: Measurement
    comparison: str = ""


def run_command(*arguments: object, source: Path = Path(os.devnull)) -> Measurement:
    """`source` is its standard input."""
    with source.open("rb") as stdin, TemporaryFile("w+") as output, TemporaryFile("w+") as messages:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, arguments)), stdin=stdin, stdout=output, stderr=messages)
        seconds, megabytes = wait_for_process(process, started)
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(map(str, arguments))} failed:\n{messages.read()}")
        return Measurement(seconds, megabytes, "".join(deque(output, maxlen=1)))


def wait_for_process(process: subprocess.Popen[bytes], started: float) -> tuple[float, float]:
    """Its seconds and peak megabytes. Linux counts this process's own as the least, so it imports little."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def run_python(*arguments: object) -> Measurement:
    return run_command(sys.executable, *arguments)


def run_ssed(*arguments: object) -> Measurement:
    return run_command(*SSED, *arguments)
