"""Detect events in recordings, and write label files and a combined table."""

import argparse
import logging
from pathlib import Path

from ssed.cli.options import add_clock_arguments, add_scheduler_argument, add_threshold_arguments

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a detector file, a run directory or a config")
    parser.add_argument("audio", nargs="+", type=Path, metavar="AUDIO", help="recordings, or directories of them")
    parser.add_argument("--out", type=Path, metavar="DIR", help="output directory (default: predictions)")
    parser.add_argument("--format", metavar="LIST", help="any of audacity,raven,csv (default: audacity)")
    parser.add_argument("--scores", action="store_true", help="also write NAME.scores.csv, with a row per frame")
    add_threshold_arguments(parser)
    parser.add_argument(
        "--every-window",
        action="store_true",
        help="for windowed detectors: prune no windows, so that a rerun can lower the threshold without the network",
    )
    parser.add_argument(
        "--channel",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="mix",
        metavar="mix|each|N",
        help="mix the channels (the default), score each, or select one, from 1",
    )
    add_clock_arguments(parser)
    parser.add_argument("--workers", type=int, metavar="N", help="threads to use (default: one per core)")
    parser.add_argument("--device", default="auto", help="auto (the default), cpu or cuda")
    add_scheduler_argument(parser)


def run(args: argparse.Namespace) -> int:
    from ssed.inference.batch import infer

    summary = infer(
        args.model,
        args.audio,
        out=args.out,
        formats=args.format,
        threshold=dict(args.threshold),
        precision=args.precision,
        scores=args.scores,
        channel=args.channel,
        timezone=args.timezone,
        deployments=args.deployments,
        workers=args.workers,
        device=args.device,
        scheduler=args.scheduler,
        every_window=args.every_window,
    )
    logger.info("%s", summary)
    return 1 if summary.failures else 0
