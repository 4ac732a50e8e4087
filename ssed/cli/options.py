"""The options that several commands share."""

import argparse
from pathlib import Path


def add_threshold_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_parse_threshold,
        action="append",
        default=[],
        metavar="[CLASS=]X",
        help="the minimum confidence of an event, for all classes or for one; may be repeated",
    )
    parser.add_argument(
        "--precision", type=float, metavar="P", help="use the thresholds that had this precision on validation"
    )


def add_clock_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timezone",
        metavar="ZONE",
        help="the recorder's zone, for start times without one: UTC, UTC-5, +01:00 or a name such as Europe/Oslo",
    )
    parser.add_argument(
        "--deployments",
        type=Path,
        metavar="TABLE",
        help="a CSV or xlsx table with the columns folder, site, latitude, longitude and utc_offset",
    )


def add_scheduler_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers then do the work")


def _parse_threshold(text: str) -> tuple[str | None, float]:
    name, equals, number = text.rpartition("=")
    try:
        return name if equals else None, float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.5, or CLASS=0.5") from None
