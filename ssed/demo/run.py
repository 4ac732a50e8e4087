"""The demo: generate, train, detect in a held-out recording, and evaluate the result."""

import logging
from pathlib import Path
from typing import NamedTuple

from ssed.demo.soundscape import write_soundscape
from ssed.evaluation import Evaluation, evaluate
from ssed.inference.batch import infer
from ssed.training.api import train
from ssed.utils.output_guards import check_empty_directory

logger = logging.getLogger(__name__)

RECORDING_COUNT, RECORDING_SECONDS, TEST_SECONDS = 12, 30, 120
SETTINGS = {"TRAINER.EPOCHS": 4, "TRAINER.STEPS_PER_EPOCH": 60, "TRAINER.REFIT": False}


class Demo(NamedTuple):
    recording: Path
    labels: Path
    evaluation: Evaluation


def run_demo(directory: Path) -> Demo:
    check_empty_directory(directory)
    logger.info(
        "Generating %d minutes of synthetic calls over wind and rain.", RECORDING_COUNT * RECORDING_SECONDS // 60
    )
    for seed in range(RECORDING_COUNT):
        write_soundscape(directory / "annotated" / f"synthetic-{seed:02d}.wav", RECORDING_SECONDS, seed)
    test_path = directory / "fresh" / "synthetic-fresh.wav"
    write_soundscape(test_path, TEST_SECONDS, seed=RECORDING_COUNT)

    detector = train(data=directory / "annotated", out=directory / "run", overrides=SETTINGS)
    predictions = infer(detector, test_path, out=directory / "predictions").out
    return Demo(test_path, predictions / f"{test_path.stem}.txt", evaluate(detector, test_path.parent))
