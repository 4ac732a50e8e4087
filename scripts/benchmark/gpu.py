"""Detection on a GPU: whether it finds what the CPU does, and then how soon."""

import shutil
from collections.abc import Iterator

from scripts.benchmark.context import Benchmark
from scripts.benchmark.inputs import HOUR
from scripts.benchmark.timing import Row, run_python

RATE = 16_000  # that of the published time for the classic recipe
CHECKED_SECONDS = 1200
ON_GPU = "--device", "cuda"


def time_gpu(benchmark: Benchmark) -> Iterator[Row]:
    if not shutil.which("nvidia-smi"):
        return
    args, seconds = benchmark.args, round(benchmark.inputs.info.duration)
    clip, checked, day = (benchmark.inputs.get_excerpt(length, rate=RATE) for length in (10, CHECKED_SECONDS, seconds))
    whole = f"{seconds / HOUR:g} h at 16 kHz"
    for name, detector in [("default", args.detector), ("classic", args.classic)][: 1 + bool(args.classic)]:
        measurement = benchmark.time_inference(checked, *ON_GPU, detector=detector)
        labels = benchmark.out / f"{checked.stem}.txt"
        f1, events = run_python("-m", "scripts.benchmark.agreement", detector, checked, labels).output.split()
        comparison = f"event F1 {float(f1):.3f} against the CPU, over {events} events"
        yield Row(f"{name} on the GPU, {CHECKED_SECONDS // 60} min", measurement, comparison)
        start_up = benchmark.time_inference(clip, *ON_GPU, detector=detector)
        yield Row(
            f"{name} on the GPU, {whole}",
            benchmark.time_inference(day, *ON_GPU, detector=detector),
            f"10 s: {start_up}",
        )
    if args.classic:
        yield Row(
            "the same with `--every-window`",
            benchmark.time_inference(day, *ON_GPU, "--every-window", detector=args.classic),
        )
    on_cpu, start_up = (benchmark.time_inference(audio, "--device", "cpu") for audio in (day, clip))
    yield Row(f"default on the CPU, {whole}", on_cpu, f"10 s: {start_up}")
