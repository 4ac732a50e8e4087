"""Open a local web page to detect, look, listen, review and train."""

import argparse
import signal
from pathlib import Path

from ssed.cli.options import add_clock_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directories", nargs="*", type=Path, metavar="DIR", help="the directories that the page may read (default: .)"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("ssed-work"),
        metavar="DIR",
        help="the work directory, for reviews, results, new detectors and uploads (default: ssed-work)",
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the port on 127.0.0.1 (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the URL")
    parser.add_argument(
        "--upload-limit", type=_parse_gigabytes, default="20", metavar="GB", help="the largest upload (default: 20)"
    )
    add_clock_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ssed.audio import Clock
    from ssed.web.directories import ServedDirectories
    from ssed.web.server import serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are cancelled on exit
    directories = ServedDirectories(args.directories or [Path()], args.out)
    serve(directories, args.port, Clock(args.timezone, args.deployments), args.upload_limit, not args.no_browser)
    return 0


def _parse_gigabytes(gigabytes: str) -> int:
    try:
        return round(float(gigabytes) * 1e9)
    except ValueError, OverflowError:
        raise argparse.ArgumentTypeError(f"{gigabytes!r} is not a number of gigabytes") from None
