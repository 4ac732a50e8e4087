"""Training in a child process, for sweeps and the web page. The parent needs no torch, and survives a crash.

The child's stdout is a stream of pickled messages: progress events, heartbeats (None) and at most one SsedError.
Everything that it prints or logs goes to stderr, which is the log file.
"""

import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from ssed.errors import SsedError, format_error

HEARTBEAT_SECONDS = 0.2  # bounds the latency of `stop_event`


def run_training_process(
    target: Callable[..., object],
    arguments: Sequence[object],
    log_path: Path,
    on_progress: Callable[[Any], None] = lambda event: None,
    stop_event: Event | None = None,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Call `target(*arguments, on_progress=...)` in a new interpreter, and append its output to `log_path`.

    `target` is a module-level function. An SsedError of the child is raised here with its type and attributes; any
    other failure, or a stop, raises a plain SsedError. The child exits when `stop_event` is set or this process dies.
    """
    # -P keeps the working directory off sys.path, where a data file that is named like a module would be imported.
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__]
    error = None
    with (
        log_path.open("ab") as log_file,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log_file, cwd=cwd, env=environment
        ) as child,
    ):
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):  # the child has exited
            with child.stdin:
                pickle.dump((target, arguments), child.stdin)
            while not (stop_event and stop_event.is_set()):
                if isinstance(message := pickle.load(child.stdout), SsedError):
                    error = message
                elif message is not None:
                    on_progress(message)
    if error:
        raise error
    if child.returncode < 0:
        raise SsedError(f"training was killed by signal {-child.returncode}, perhaps for lack of memory")
    if child.returncode:
        raise SsedError(f"training exited with status {child.returncode}; see its log")


def _run_child() -> int:
    pipe, pipe_lock = os.dup(1), Lock()
    os.dup2(2, 1)

    def send_message(message: object) -> None:
        with pipe_lock:
            try:
                os.write(pipe, pickle.dumps(message))
            except OSError:
                # The parent has stopped reading. An orphan would keep the run directory locked; checkpoints are atomic.
                os._exit(1)

    def send_heartbeats() -> None:
        while True:
            send_message(None)
            time.sleep(HEARTBEAT_SECONDS)

    Thread(target=send_heartbeats, daemon=True).start()
    logger = logging.getLogger("ssed")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    try:
        target, arguments = pickle.load(sys.stdin.buffer)
        target(*arguments, on_progress=send_message)
    except (SsedError, OSError) as error:
        logger.error("error: %s", format_error(error))
        send_message(error if isinstance(error, SsedError) else SsedError(format_error(error)))
        return 1
    except Exception as error:
        send_message(SsedError(f"{type(error).__name__}: {error}"))
        raise
    return 0


if __name__ == "__main__":
    sys.exit(_run_child())
