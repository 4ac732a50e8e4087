"""Detection: a day of audio, other formats, short commands and the classic recipe."""

import shlex
import statistics
from collections.abc import Iterator

from scripts.benchmark.context import Benchmark
from scripts.benchmark.inputs import HOUR
from scripts.benchmark.timing import Row, run_command, run_python, run_ssed
from ssed.audio import probe

DECODE = """import sys, ssed.audio
for path in sys.argv[1:]:
    with ssed.audio.open_audio(path) as recording:
        sum(map(len, recording.blocks(2**19)))"""
DETECT = "import sys, ssed; ssed.Detector.load(sys.argv[1]).detect(sys.argv[2])"
CLASSIC_SECONDS, START_UP_SECONDS = 600, 10


def time_day(benchmark: Benchmark) -> Iterator[Row]:
    """The peer runs before and after each repeat, since a shared computer's speed drifts."""
    args, seconds = benchmark.args, benchmark.inputs.info.duration

    def measure_peer() -> list[float]:
        return [float(run_command(*shlex.split(args.peer)).output.split()[-1])] if args.peer else []

    peer_speeds, repeats = measure_peer(), []
    for _ in range(args.repeats):
        repeats.append(benchmark.time_inference(args.day))
        peer_speeds += measure_peer()
    usual = sorted(repeats)[len(repeats) // 2]
    speed, peer_speed = seconds / usual.seconds, statistics.median(peer_speeds or [0])
    against = f"; {speed / peer_speed:.1f} times the peer's {peer_speed:.0f}" if peer_speeds else ""
    yield Row(f"`infer`, {seconds / HOUR:g} h of WAV", usual, f"{speed:,.0f} times real time{against}")
    again = run_ssed("infer", args.detector, args.day, "--out", benchmark.out, "--threshold", 0.3)
    yield Row("the same again with `--threshold`", again)
    yield Row("`Detector.detect`, the same file", run_python("-c", DETECT, args.detector, args.day))
    yield Row("`infer`, 1 h of WAV", benchmark.time_inference(benchmark.inputs.get_excerpt(HOUR)))


def time_formats(benchmark: Benchmark) -> Iterator[Row]:
    """The WAV is timed anew beside each, for the same drift."""
    hours, excerpt = benchmark.args.hours, benchmark.inputs.get_excerpt
    seconds = hours * HOUR
    for name, audio in {
        "FLAC": excerpt(seconds, "flac"),
        "MP3": excerpt(seconds, "mp3"),
        "44.1 kHz stereo": excerpt(seconds, rate=44_100, channels=2),
        f"{hours * 60:,} files": benchmark.inputs.get_files(hours * 60, 60),
    }.items():
        wav, measurement = benchmark.time_inference(excerpt(seconds)), benchmark.time_inference(audio)
        decoding = run_python("-c", DECODE, *(audio.iterdir() if audio.is_dir() else [audio]))
        yield Row(
            f"`infer`, {hours} h as {name}",
            measurement,
            f"WAV: {wav.seconds:.1f} s; decoding: {decoding.seconds:.1f} s",
        )
    for name, audio, length, options in [
        ("5,000 files of 10 s", benchmark.inputs.get_files(5000, 10), 50_000, []),
        ("2 h of 250 kHz", excerpt(2 * HOUR, rate=250_000), 2 * HOUR, []),
        ("2 h with `--scores`", excerpt(2 * HOUR), 2 * HOUR, ["--scores"]),
    ]:
        wav, measurement = benchmark.time_inference(excerpt(length)), benchmark.time_inference(audio, *options)
        yield Row(f"`infer`, {name}", measurement, f"one plain 48 kHz WAV as long: {wav.seconds:.1f} s")


def time_small(benchmark: Benchmark) -> Iterator[Row]:
    clip = benchmark.inputs.get_excerpt(10)
    yield Row("`infer`, one 10 s file", benchmark.time_inference(clip))
    yield Row("`--help`", run_ssed("--help"))
    yield Row("`labels`", run_ssed("labels", benchmark.out / f"{clip.stem}.txt"))
    yield Row("`info`", run_ssed("info", clip))
    yield Row("`export`", run_ssed("export", benchmark.args.detector, "--out", benchmark.out / "detector.onnx"))


def time_classic(benchmark: Benchmark) -> Iterator[Row]:
    """How many windows can be skipped depends on the audio, so `--field` adds a recording with fewer calls."""
    if not (detector := benchmark.args.classic):
        return
    start_up = benchmark.time_inference(benchmark.inputs.get_excerpt(START_UP_SECONDS), detector=detector).seconds
    for audio in filter(None, [benchmark.inputs.get_excerpt(CLASSIC_SECONDS), benchmark.args.field]):
        every, ours = (
            benchmark.time_inference(audio, *options, detector=detector) for options in (["--every-window"], [])
        )
        loop = run_python("-m", "scripts.benchmark.plain_loop", detector, audio, benchmark.out / f"{audio.stem}.txt")
        (seconds, f1, events), length = map(float, loop.output.split()), probe(audio).duration
        ratio, unskipped = (
            seconds / length * (length - START_UP_SECONDS) / (measurement.seconds - start_up)
            for measurement in (ours, every)
        )
        yield Row(
            f"`infer`, classic recipe, {length / 60:.0f} min of {audio.name}",
            ours,
            f"{ratio:.1f} times a plain loop, without start-up; event F1 {f1:.3f} against it, over {events:.0f} events",
        )
        yield Row("the same with `--every-window`", every, f"{unskipped:.1f} times the loop")
