"""A fake detector whose scores a test controls exactly, and recordings for it.

The score of "up" in a frame is its highest sample, and that of "down" its lowest, negated.
"""

import csv
import os
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile

from ssed.inference.detector import Detector
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.scores import FrameGrid, Scores

RATE = 1000


class LevelDetector:
    path = Path("level.ssed")
    grid = FrameGrid(RATE, 10, 10)
    workers = 2
    get_band_warnings, get_decoder_config = Detector.get_band_warnings, Detector.get_decoder_config
    description = SimpleNamespace(output_format="audacity", output_directory="predictions/")

    def __init__(self, classes=("up", "down"), fingerprint="level", band=(0, 500), decoding=None):
        self.classes, self.fingerprint, self.band = classes, fingerprint, band
        self.decoder_config = decoding or DecoderConfig.from_threshold(classes, 0.5)

    def get_block_frames(self, sample_rate):
        return 10 * sample_rate

    def get_min_required_score(self, decoder_config):
        return decoder_config.min_cached_score

    def score_blocks(self, blocks, sample_rate, min_score):
        sample_count = 0
        for block in blocks:
            frames = np.pad(block, (0, -len(block) % 10)).reshape(-1, 10)
            values = np.stack([frames.max(1), -frames.min(1)], axis=1).clip(0, 1)
            yield Scores(values, self.grid, sample_count // 10, (sample_count + len(block)) / RATE)
            sample_count += len(block)
        if not sample_count:
            yield Scores(np.zeros((0, 2), np.float32), self.grid, 0, 0.0)


def make_pulses(pulses, seconds):
    audio = np.zeros(round(seconds * RATE))
    for onset, offset, level in pulses:
        audio[round(onset * RATE) : round(offset * RATE)] = level
    return audio


def write_recording(path, *pulses, seconds=2.0):
    """Write a recording of (onset, offset, level) pulses; by default one, which gives `ONE_EVENT`.

    Faint noise between the pulses, seeded by the path and the pulses, makes it a distinct recording.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = make_pulses(pulses or [(0.5, 1.0, 0.75)], seconds)
    seed = zlib.crc32(os.fsencode(Path(*path.parts[-2:])) + repr(pulses[:9]).encode())
    noise = np.random.default_rng(seed).uniform(-0.001, 0.001, len(samples))
    soundfile.write(path, np.where(samples == 0, noise, samples), RATE)
    return path


ONE_EVENT = "0.500000\t1.000000\tup\n"


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_files(directory):
    """Return the bytes of every file outside .ssed, by relative path."""
    files = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(".ssed/")}


def read_label_files(directory):
    return {name: data.decode() for name, data in read_files(directory).items() if name.endswith(".txt")}
