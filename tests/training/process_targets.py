"""Functions that test_process.py runs in a child process."""

import os
import signal
from threading import Event


def report_progress(text, event, on_progress):
    print(text)
    on_progress(event)


def raise_error(error, on_progress):
    raise error


def kill_self(on_progress):
    os.kill(os.getpid(), signal.SIGKILL)


def block_forever(on_progress):
    on_progress(os.getpid())
    Event().wait()
