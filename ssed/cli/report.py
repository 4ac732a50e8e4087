"""Chart when each class is active, by hour and by date, from the detections of `ssed infer`."""

import argparse
from pathlib import Path

from ssed.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detections", type=Path, metavar="DETECTIONS", help="the output directory of `ssed infer`")
    parser.add_argument("--out", type=Path, default="report", metavar="DIR", help="report directory (default: report)")
    parser.add_argument(
        "--timezone", metavar="ZONE", help="the zone to show: UTC, UTC-5 or Europe/Oslo (default: the recordings')"
    )
    for name, direction in ("latitude", "north"), ("longitude", "east"):
        parser.add_argument(
            f"--{name}", type=float, metavar="DEGREES", help=f"{direction}; for sunrise and sunset at sites without one"
        )


def run(args: argparse.Namespace) -> int:
    from ssed.reports import report_activity

    position = args.latitude, args.longitude
    if position.count(None) == 1:
        raise ConfigError("give both --latitude and --longitude, or neither")
    report_activity(args.detections, args.out, args.timezone, None if None in position else position)
    return 0
