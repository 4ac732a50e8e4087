"""python -m scripts.benchmark DETECTOR DAY.wav --work DIR [--peer COMMAND] [--classic DETECTOR] [--data DIR]"""

import argparse
import shutil
from pathlib import Path

from scripts.benchmark import gpu, inference, page, scaling, training
from scripts.benchmark.context import Benchmark
from ssed.inference.detector_file import find_detector

PARTS = {
    name.removeprefix("time_"): function
    for module in (inference, gpu, scaling, page, training)
    for name, function in vars(module).items()
    if name.startswith("time_")
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("detector", type=find_detector)
    parser.add_argument("day", type=Path, help="24 hours of real audio as a 48 kHz WAV")
    parser.add_argument("--work", type=Path, required=True, help="a directory for 25 GB of inputs; 45 with --hours 24")
    parser.add_argument("--peer", help="a command whose last word of output is a speed in multiples of real time")
    parser.add_argument("--classic", type=Path, help="a detector trained with the classic recipe")
    parser.add_argument("--field", type=Path, help="some minutes of other audio for the classic detector")
    parser.add_argument("--others", type=find_detector, nargs="+", default=[], help="detectors of other models")
    parser.add_argument("--data", type=Path, help="annotated recordings to time training steps on")
    parser.add_argument("--hours", type=int, default=2, help="how much of the day is converted to other formats")
    parser.add_argument("--repeats", type=int, default=3, help="runs of the whole day, of which the median counts")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    benchmark = Benchmark(parser.parse_args())
    print("| Job | Seconds | Peak MB | Compared |\n|---|--:|--:|---|")
    for name in benchmark.args.only:
        for job, (seconds, megabytes, _), comparison in PARTS[name](benchmark):
            print(f"| {job} | {seconds:.{1 + (seconds < 1)}f} | {megabytes:,.0f} | {comparison} |", flush=True)
    shutil.rmtree(benchmark.out, ignore_errors=True)


if __name__ == "__main__":
    main()
