import numpy as np
import pytest
import soundfile
from lightning.pytorch.callbacks import LambdaCallback

import ssed
from ssed.cli import main
from ssed.demo.soundscape import SAMPLE_RATE, make_soundscape
from ssed.training.hard_negatives import HardNegativeMining

SHORT_TRAINING = {"TRAINER.EPOCHS": 3, "TRAINER.STEPS_PER_EPOCH": 4, "TRAINER.BATCH_SIZE": 8, "INFERENCE.INT8": False}


@pytest.fixture
def background(tmp_path):
    """Quiet noise, except for `loud.wav`, whose sounds the tests' detector fires on."""
    (directory := tmp_path / "background").mkdir()
    for seed in range(7):
        soundfile.write(
            directory / f"{seed}.wav", np.random.default_rng(seed).normal(0, 0.01, 10 * SAMPLE_RATE), SAMPLE_RATE
        )
    soundfile.write(directory / "loud.wav", make_soundscape(60, 99)[0], SAMPLE_RATE)
    return directory


def test_mining_scores_false_positives_highest(soundscapes, detector_file, background, tmp_path):
    scores = {True: [], False: []}

    def record_scores(trainer, _):
        [mining] = (callback for callback in trainer.callbacks if isinstance(callback, HardNegativeMining))
        for crop, score in zip(mining.sampler.hard_negatives, mining.sampler.scores, strict=True):
            scores[mining.data.train_dataset.segments[crop.segment_index].info.path.stem == "loud"].append(score)

    overrides = SHORT_TRAINING | {"MODEL.INIT": str(detector_file), "TRAINER.STEPS_PER_EPOCH": 10, "TRAINER.LR": 1e-6}
    callbacks = [LambdaCallback(on_train_epoch_start=record_scores)]
    ssed.train(data=soundscapes, out=tmp_path / "run", overrides=overrides, background=background, callbacks=callbacks)
    assert np.median(scores[True]) > 0.5 > 2 * np.median(scores[False])


def test_a_run_with_background_resumes_to_the_same_detector_and_reports_false_alarms(
    soundscapes, background, tmp_path, capsys
):
    def interrupt(progress):
        if (progress.phase, progress.step) == ("training", 6):
            raise KeyboardInterrupt

    options = {"data": soundscapes, "overrides": SHORT_TRAINING, "background": [background]}
    expected = ssed.train(out=tmp_path / "uninterrupted", **options).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        ssed.train(out=tmp_path / "resumed", on_progress=interrupt, **options)
    settings = [str(item) for pair in SHORT_TRAINING.items() for item in pair]
    paths = ["--data", soundscapes, "--background", background, "--out", tmp_path / "resumed"]
    assert main(["train", *map(str, paths), *settings]) == 0
    assert (tmp_path / "resumed/detector.ssed").read_bytes() == expected
    assert str(tmp_path).encode() not in expected
    log = capsys.readouterr().err
    assert "Resuming" in log and "False alarms per hour in 0." in log
