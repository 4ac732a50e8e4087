"""Detect events in live audio on standard input, and print each as an Audacity label once it has ended."""

import argparse
import os
import signal
import sys
from pathlib import Path

from ssed.cli.options import add_threshold_arguments
from ssed.errors import SsedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a detector file, a run directory or a config")
    parser.add_argument(
        "--rate", type=int, metavar="HZ", help="the sample rate of the 16-bit mono input; a WAV stream declares it"
    )
    add_threshold_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ssed.inference.live import listen
    from ssed.labels.writers import AudacityWriter

    if sys.stdin.isatty():
        raise SsedError("pipe audio in, as in `arecord -f S16_LE -r 48000 | ssed listen MODEL`")
    writer = AudacityWriter(sys.stdout)
    events = listen(args.model, sys.stdin.buffer, args.rate, dict(args.threshold), args.precision)
    previous_handler = signal.signal(signal.SIGINT, _end_input)
    try:
        for event in events:
            writer.write([event])
            sys.stdout.flush()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    return 0


def _end_input(*_: object) -> None:
    """Ctrl-C counts as the end of the audio, so that the events of its last seconds are not lost."""
    with Path(os.devnull).open("rb") as null_device:
        os.dup2(null_device.fileno(), sys.stdin.fileno())
