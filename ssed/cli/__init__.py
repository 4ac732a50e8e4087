"""The `ssed` command.

Each command is a module here with a docstring, `add_arguments(parser)` and `run(args) -> exit status`.
A command imports heavy libraries inside `run`, so that `--help` stays fast.
"""

import argparse
import io
import logging
import re
import sys
from collections.abc import Sequence
from importlib import import_module

import ssed
from ssed.errors import SsedError, format_error

COMMANDS = (
    "demo",
    "train",
    "infer",
    "evaluate",
    "labels",
    "info",
    "report",
    "serve",
    "listen",
    "export",
    "prepare",
    "sweep",
    "pretrain",
)
EXIT_ERROR, EXIT_INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(prog="ssed", description="Train sound event detectors and run them.")
    parser.add_argument(
        "--version", action="version", version=f"ssed {ssed.__version__}" if "--version" in arguments else ""
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"ssed.cli.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser._negative_number_matcher = re.compile(r"-\.?\d")  # or `--timezone -05:00` would parse as two options
        subparser.set_defaults(run=command.run)
    if arguments and arguments[0] in COMMANDS:  # options may occur between a command's positional arguments
        args = subparsers.choices[arguments[0]].parse_intermixed_args(arguments[1:])
    else:
        args = parser.parse_args(arguments or ["--help"])

    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows would take only the local code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger, stderr_handler = logging.getLogger("ssed"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(stderr_handler)
    try:
        return int(args.run(args))
    except BrokenPipeError:  # as in `ssed labels FILE | head`
        return 0
    except (SsedError, OSError) as error:
        logger.error("error: %s", format_error(error))
        return EXIT_ERROR
    except KeyboardInterrupt:
        logger.error("Interrupted. Run the same command to resume.")
        return EXIT_INTERRUPTED
    finally:
        logger.removeHandler(stderr_handler)
