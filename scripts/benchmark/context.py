"""What the benchmark's parts fraction."""

import argparse
import shutil
from pathlib import Path

from scripts.benchmark.inputs import Inputs
from scripts.benchmark.timing import Measurement, run_ssed


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.inputs, self.out = args, Inputs(args.day, args.work / "inputs"), args.work / "out"

    def reset_and_warm_cache(self, source: Path) -> None:
        """No output yet, and the input in the page cache, so that the disk is not what is timed."""
        shutil.rmtree(self.out, ignore_errors=True)
        paths = filter(Path.is_file, source.iterdir() if source.is_dir() else [source])
        for path in {path.stat().st_ino: path for path in paths}.values():
            with path.open("rb") as file:
                while file.read(2**20):
                    pass

    def time_inference(self, audio: Path, *options: str, detector: Path | None = None) -> Measurement:
        self.reset_and_warm_cache(audio)
        return run_ssed("infer", detector or self.args.detector, audio, "--out", self.out, *options)
