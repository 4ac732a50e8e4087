"""Pretrain an AST on recordings without labels (SSAST), for `ssed train` to start from."""

import argparse
from pathlib import Path

from ssed.cli.train import add_run_arguments, parse_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, "the recipe `ssast` is used")
    parser.add_argument("--data", type=Path, metavar="DIR", help="recordings; labels and a test directory are ignored")


def run(args: argparse.Namespace) -> int:
    config, overrides = parse_config_arguments(args.config_arguments)
    from ssed.training.api import pretrain

    print(pretrain(config, args.data, args.out, overrides, args.overwrite))
    return 0
