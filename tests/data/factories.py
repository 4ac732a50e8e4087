"""Short recordings of noise, with label files."""

import zlib

import numpy as np
import soundfile

from ssed.data.corpus import LabelOptions, load_corpus

RATE = 1000
OWL = [(1, 2, "owl")]


def generate_noise(seconds, seed):
    return np.random.default_rng(seed).integers(-3000, 3000, round(seconds * RATE), dtype=np.int16)


def write_recording(path, labels=None, seconds=5, samples=None):
    """`labels` are (onset, offset, class), and are written to an Audacity file beside the recording."""
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = zlib.crc32(f"{path.parent.name}/{path.name}".encode())
    soundfile.write(path, generate_noise(seconds, seed) if samples is None else samples, RATE)
    if labels is not None:
        path.with_suffix(".txt").write_text("".join(f"{a}\t{b}\t{name}\n" for a, b, name in labels), encoding="utf-8")
    return path


def write_survey(directory):
    """Write 12 recordings from 3 sites on 4 days. All have a call, and every fourth has a song."""
    for index in range(12):
        labels = [(1, 2, "call"), *[(3, 4, "song")] * (index % 4 == 0)]
        write_recording(directory / f"site{index % 3}" / f"2024050{1 + index // 3}_06{index:02}00.wav", labels)
    return directory


def load_events(directory, **options):
    recordings = load_corpus(directory, LabelOptions(**options)).recordings
    return {r.info.path.relative_to(directory).as_posix(): [event[:3] for event in r.events] for r in recordings}


def load_intervals(directory, **options):
    return [
        [interval[:2] for interval in r.annotated_intervals]
        for r in load_corpus(directory, LabelOptions(**options)).recordings
    ]


def write_clock_labels(directory, *times):
    rows = "".join(f"2024-05-01T{start},2024-05-01T{end},owl\n" for start, end in times)
    (directory / "labels.csv").write_text(f"start,end,class\n{rows}")


def get_names(recordings):
    return {recording.info.path.name for recording in recordings}
