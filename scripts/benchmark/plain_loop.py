"""The baseline for the classic recipe: float PyTorch, one window at a time.

It prints its seconds without start-up, and the event F1 of a label file against its own events.
"""

import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch

from scripts.benchmark.agreement import compute_agreement
from ssed import Detector
from ssed.audio import probe
from ssed.inference.detector_file import DetectorFile
from ssed.inference.torch_backend import load_torch_backend
from ssed.models.build import build_transformer
from ssed.postprocessing.moving_mean import compute_moving_mean
from ssed.structures.scores import Scores


def main(model: Path, recording: Path, labels: Path) -> None:
    detector = Detector.load(model, device="cpu")
    grid, transformer = detector.grid, build_transformer(detector.config)
    network = load_torch_backend(detector.config, DetectorFile(detector.path), "cpu")

    started = time.perf_counter()
    audio = soxr.resample(*soundfile.read(recording, dtype="float32"), grid.sample_rate)
    frame_count = grid.count_frames(len(audio), grid.sample_rate)
    padded = torch.from_numpy(np.pad(audio, (0, frame_count * grid.hop - len(audio))))
    windows = [
        network.run(transformer.compute_features(one[None]))[0] for one in padded.unfold(0, grid.window, grid.hop)
    ]
    values = np.concatenate(list(compute_moving_mean(windows, grid.hops_per_window, 0, lambda: frame_count)))
    seconds = time.perf_counter() - started

    print(seconds, *compute_agreement(detector, Scores(values, grid, 0, probe(recording).duration), recording, labels))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
