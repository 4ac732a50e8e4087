"""Write a detector as one ONNX file from waveform to scores, which needs only onnxruntime and NumPy."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a detector file, a run directory or a config")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx", help="the output file")
    parser.add_argument(
        "--rate", type=int, metavar="HZ", help="the sample rate of the model's input (default: the detector's)"
    )


def run(args: argparse.Namespace) -> int:
    from ssed.onnx_export import export

    export(args.model, args.out, args.rate)
    return 0
