"""Train every config of a grid or a directory, and compare the runs in a table and a plot."""

import argparse
from pathlib import Path

from ssed.cli.options import add_scheduler_argument
from ssed.experiments import METRICS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("configs", type=Path, metavar="GRID|DIR", help="a grid, a bundled grid's name, or configs")
    parser.add_argument("settings", nargs="*", metavar="KEY VALUE", help="settings to change in every run")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the annotated recordings, for every run")
    parser.add_argument("--classes", type=Path, metavar="FILE", help="the classes of every run, one per line")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the runs and the results (default: outputs/NAME)")
    parser.add_argument("--metric", choices=METRICS, default="event_f1", help="the ranking metric (default: event_f1)")
    parser.add_argument("--jobs", type=int, metavar="N", help="concurrent runs (default: one per GPU or four cores)")
    parser.add_argument("--cores", type=int, metavar="N", help="cores per run (default: all, divided by the jobs)")
    add_scheduler_argument(parser)


def run(args: argparse.Namespace) -> int:
    from ssed.experiments.sweep import sweep

    results = sweep(
        args.configs,
        data=args.data,
        classes=args.classes,
        out=args.out,
        overrides=args.settings,
        metric=args.metric,
        jobs=args.jobs,
        cores=args.cores,
        scheduler=args.scheduler,
    )
    print(results)
    return 1 if results.failures else 0
