"""Train a detector on annotated recordings, or resume an interrupted run."""

import argparse
import re
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, "one is derived")
    parser.add_argument("--data", type=Path, metavar="DIR", help="recordings with labels, or train, val and test")
    parser.add_argument("--classes", type=Path, metavar="FILE", help="classes to detect, one per line (default: all)")
    parser.add_argument(
        "--background",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="audio with none of the classes, to learn as negatives; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    config, overrides = parse_config_arguments(args.config_arguments)
    from ssed.training.api import train

    print(train(config, args.data, args.classes, args.out, overrides, args.overwrite, background=args.background))
    return 0


def add_run_arguments(parser: argparse.ArgumentParser, without_config: str) -> None:
    parser.add_argument(
        "config_arguments",
        nargs="*",
        metavar="[CONFIG] KEY VALUE",
        help=f"a YAML file or a bundled recipe's name, then overrides; with no config, {without_config}",
    )
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run directory (default: the config's OUTPUT_DIR)")
    parser.add_argument("--overwrite", action="store_true", help="discard any run in the run directory")


def parse_config_arguments(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Also validates them, so that an error is reported before the slow import of torch."""
    from ssed.config import read_settings

    has_config = arguments and not _is_config_key(arguments[0])
    config, overrides = (arguments[0], arguments[1:]) if has_config else (None, arguments)
    read_settings(config, overrides)
    return config, overrides


def _is_config_key(argument: str) -> bool:
    is_yaml = argument.lower().endswith((".yaml", ".yml"))
    return not is_yaml and bool(re.fullmatch(r"[A-Z][A-Z0-9_]*(\.\w+)*", argument))
