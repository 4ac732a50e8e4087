"""A run of the fake detector with an injected fault: python fault_injection.py AUDIO OUT FAULT"""

import os
import resource
import signal
import sys
import time
from pathlib import Path

from fake_detector import LevelDetector

from ssed.inference.batch import infer, runner


class EndlessDetector(LevelDetector):
    """Never finishes a recording of more than one block."""

    def score_blocks(self, *args):
        first, *remaining = super().score_blocks(*args)
        yield first
        while remaining:
            time.sleep(0.01)
            yield type(first)(first.values[:0], first.grid, len(first.values), first.end)


def kill_at_second_rename(*, before):
    rename, renamed = Path.replace, []

    def replace(source, target):
        if not (renamed and before):
            rename(source, target)
        if renamed:
            os.kill(os.getpid(), signal.SIGKILL)
        renamed.append(target)

    Path.replace = replace


if __name__ == "__main__":
    audio, output_directory, fault = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    detector = EndlessDetector() if fault == "endless" else LevelDetector()
    if fault.endswith("rename"):
        kill_at_second_rename(before=fault == "before rename")
    else:
        runner.COMMIT_INTERVAL_SECONDS, detector.workers = 0.01, 1
    if fault == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    infer(detector, audio, output_directory, threshold=0.2, scores=True)
