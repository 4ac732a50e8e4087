"""Evaluate a detector, or any tool's label files, on labelled recordings."""

import argparse
from pathlib import Path

from ssed.cli.options import add_threshold_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="a detector file, a run directory or a config")
    parser.add_argument("settings", nargs="*", metavar="KEY VALUE", help="LABELS settings, as for training")
    parser.add_argument(
        "--data", type=Path, required=True, metavar="DIR", help="labelled recordings; its test or val subset, if any"
    )
    parser.add_argument("--predictions", type=Path, metavar="DIR", help="label files to evaluate instead of a MODEL")
    parser.add_argument("--predictions-column", metavar="NAME", help="the class column of those files")
    parser.add_argument("--classes", type=Path, metavar="FILE", help="the classes to evaluate, one per line")
    add_threshold_arguments(parser)
    parser.add_argument(
        "--out", type=Path, default="evaluation", metavar="DIR", help="the output directory (default: evaluation)"
    )


def run(args: argparse.Namespace) -> int:
    from ssed.reports import report_evaluation

    model, settings = args.model, args.settings
    if args.predictions and len(settings) % 2:  # there is no MODEL, so the first positional argument is a KEY
        model, settings = None, [model, *settings]
    options = {name: getattr(args, name) for name in ("predictions", "predictions_column", "classes", "precision")}
    result = report_evaluation(model, args.data, args.out, threshold=dict(args.threshold), settings=settings, **options)
    print(result.summary())
    return 1 if result.unreadable else 0
