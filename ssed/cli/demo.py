"""Generate a synthetic soundscape, train on it, and detect in a held-out recording. It downloads nothing."""

import argparse
from itertools import chain, count
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="an empty directory (default: demo, or demo-2 and so on)"
    )


def run(args: argparse.Namespace) -> int:
    from ssed.demo.run import run_demo

    names = chain(["demo"], (f"demo-{index}" for index in count(2)))
    demo = run_demo(args.out or next(path for path in map(Path, names) if not path.exists()))
    print(f"On a fresh synthetic recording (real ones are harder):\n\n{demo.evaluation.summary()}\n")
    print(f"Recording: {demo.recording}\nLabels:    {demo.labels}")
    print("Open the recording in Audacity, then choose File > Import > Labels.")
    return 0
