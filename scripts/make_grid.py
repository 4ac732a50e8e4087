"""Expand a grid into one config for each run, for `./run_experiments.sh DIR`."""

import argparse
import sys
from pathlib import Path

from ssed.errors import SsedError
from ssed.experiments.grid import write_configs

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path, metavar="GRID", help="a grid, or a bundled grid's name")
    parser.add_argument("directory", type=Path, metavar="DIR", help="where the configs go")
    args = parser.parse_args()
    try:
        print(*write_configs(args.grid, args.directory), sep="\n")
    except (SsedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
