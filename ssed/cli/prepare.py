"""Cut annotated recordings into clips, into one file per event, or into one recording per class."""

import argparse
import logging
from pathlib import Path

from ssed.errors import ConfigError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", nargs="*", metavar="KEY VALUE", help="settings for the labels and the split")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="recordings with labels")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty directory")
    parser.add_argument("--as", dest="layout", default="clips", metavar="clips|events|joined", help="default: clips")
    parser.add_argument("--classes", type=Path, metavar="FILE", help="the classes, one per line (default: all)")
    parser.add_argument("--length", type=float, metavar="SECONDS", help="the clip length (default: 10)")
    parser.add_argument("--hop", type=float, metavar="SECONDS", help="the clip step (default: half the length)")
    parser.add_argument("--padding", type=float, metavar="SECONDS", help="before and after an event (default: 0.5)")


def run(args: argparse.Namespace) -> int:
    from ssed.data.prepare import prepare

    options = {name: value for name in ("length", "hop", "padding") if (value := getattr(args, name)) is not None}
    if unused := [name for name in options if (name == "padding") == (args.layout == "clips")]:
        raise ConfigError(f"--{unused[0]} has no effect with --as {args.layout}")
    count = prepare(args.data, args.out, args.layout, args.classes, args.settings, **options)
    logger.info("Wrote %s recordings with their labels: %s", f"{count:,}", args.out)
    return 0
