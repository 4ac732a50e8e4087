import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint

import ssed
from ssed.cli import main
from ssed.config import load_config
from ssed.demo.soundscape import SAMPLE_RATE, make_soundscape, write_soundscape
from ssed.errors import ConfigError, InputError, RunMismatchError, SsedError
from ssed.inference.detector_file import INT8_GRAPH, WEIGHTS, DetectorFile
from ssed.training.progress import TrainingProgress

ROOT = Path(__file__).parents[2]
FEW_STEPS = {
    "MODEL.WIDTH": 0.25,
    "TRAINER.EPOCHS": 6,
    "TRAINER.STEPS_PER_EPOCH": 6,
    "TRAINER.BATCH_SIZE": 4,
    "INFERENCE.INT8": False,
}


def to_arguments(settings):
    return [str(item) for pair in settings.items() for item in pair]


def test_the_run_directory_has_the_metrics_log_config_and_split(detector_file):
    run = detector_file.parent
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows] == ["1", "2", "3"]
    # Validation is one recording, whose loss may rise from one epoch to the next.
    initial_loss = float(rows[0]["train_loss"])
    assert float(rows[-1]["train_loss"]) < initial_loss / 3
    assert float(rows[-1]["val_loss"]) < initial_loss and float(rows[-1]["val_map"]) > 0.8
    assert "Derived from the data" in (run / "train.log").read_text()
    assert load_config(run / "config.yaml").MODEL.CLASSES == ["caw", "chip", "trill", "warble", "whistle"]
    split = json.loads((run / "split.json").read_text())
    assert split["val"] and not {entry["file"] for entry in split["val"]} & {entry["file"] for entry in split["train"]}
    assert INT8_GRAPH in DetectorFile(detector_file)


def test_a_finished_run_is_not_overwritten_by_default(detector_file, soundscapes):
    before = detector_file.read_bytes()
    with pytest.raises(InputError, match="holds a finished run"):
        ssed.train(data=soundscapes, out=detector_file.parent)
    assert detector_file.read_bytes() == before


def test_a_user_config_is_never_overwritten(soundscapes, tmp_path):
    (tmp_path / "config.yaml").write_text("# mine\nMODEL: {NAME: single-pass}")
    with pytest.raises(InputError, match=r"has no ssed-run\.json"):
        ssed.train(tmp_path / "config.yaml", soundscapes, out=tmp_path, overwrite=True)
    assert (tmp_path / "config.yaml").read_text().startswith("# mine")


def test_a_killed_run_resumes_to_the_weights_of_an_uninterrupted_run(soundscapes, tmp_path):
    run = tmp_path / "run"
    command = [sys.executable, ROOT / "train.py", "--data", soundscapes, "--out", run, *to_arguments(FEW_STEPS)]
    with subprocess.Popen(command) as process:
        while not (run / "metrics.csv").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    assert len((run / "metrics.csv").read_text().splitlines()) < 7
    with pytest.raises(RunMismatchError, match=r"unfinished run that differs in TRAINER\.LR") as error:
        ssed.train(data=soundscapes, out=run, overrides=FEW_STEPS | {"TRAINER.LR": 0.1})
    assert error.value.differences == ["TRAINER.LR"]

    resumed = ssed.train(data=soundscapes, out=run, overrides=FEW_STEPS).read_bytes()
    assert "Resuming" in (run / "train.log").read_text()
    assert ssed.train(run / "config.yaml", overwrite=True).read_bytes() == resumed
    assert "Resuming" not in (run / "train.log").read_text()


def test_an_unfinished_run_keeps_what_an_earlier_version_derived_for_it(soundscapes, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    overrides = FEW_STEPS | {"TRAINER.EPOCHS": 1}
    config, record = tmp_path / "config.yaml", tmp_path / "ssed-run.json"
    with monkeypatch.context() as patch:
        patch.setattr("ssed.training.api.package_detector", interrupt)
        with pytest.raises(KeyboardInterrupt):
            ssed.train(data=soundscapes, out=tmp_path, overrides=overrides | {"MODEL.DEPTH": 2})
        with pytest.raises(InputError, match=r"differs in MODEL\.DEPTH"):  # the user set it, and now does not
            ssed.train(data=soundscapes, out=tmp_path, overrides=overrides)

        # A run directory of format 1, without the derived keys.
        config.write_text(config.read_text().replace("  DEPTH: 2\n", ""))
        record.write_text(json.dumps({"data_fingerprint": json.loads(record.read_text())["data_fingerprint"]}))
        with pytest.raises(KeyboardInterrupt):
            ssed.train(data=soundscapes, out=tmp_path, overrides=overrides)
    assert ssed.Detector.load(ssed.train(data=soundscapes, out=tmp_path, overrides=overrides)).config.MODEL.DEPTH == 2
    assert "MODEL.DEPTH stays 2" in (tmp_path / "train.log").read_text()


def test_one_long_stereo_recording_is_split_within_its_annotated_interval(tmp_path):
    audio, events = make_soundscape(150, seed=7)
    soundfile.write(tmp_path / "long.flac", np.stack([audio, audio], 1), SAMPLE_RATE)
    lines = [(10, 10, "BEGIN"), *(event[:3] for event in events if 10 < event.onset < 139), (140, 140, "END")]
    (tmp_path / "long.txt").write_text("".join(f"{onset}\t{offset}\t{label}\n" for onset, offset, label in lines))
    ssed.train(data=tmp_path, classes=["chip"], out=tmp_path / "run", overrides=FEW_STEPS | {"TRAINER.EPOCHS": 1})
    split = json.loads((tmp_path / "run/split.json").read_text())
    train, val = (split[subset][0]["sections"] for subset in ("train", "val"))
    assert all(10 <= onset < offset <= 140 for onset, offset in train + val)
    assert not any(a < d and c < b for a, b in train for c, d in val)


def test_the_classic_recipe_trains_and_detects(tmp_path):
    for seed, subset in enumerate(["train", "val"]):
        write_soundscape(tmp_path / "waders" / subset / "a.wav", 6, seed)
    overrides = {
        "DATASET_DIR": tmp_path,
        "INPUT.NAME": "waders",
        "OUTPUT_DIR": tmp_path / "run",
        "MODEL.PRETRAINED": False,
        "MODEL.THRESHOLD": 0.05,
        "INPUT.TRANSFORM.SPECTROGRAM.RESOLUTION": [64, 128],
        "INPUT.TRANSFORM.SPECTROGRAM.FREQ_CROP": [4, 64],
        "TRAINER.EPOCHS": 2,
        "TRAINER.BATCH_SIZE": 2,
    }
    assert main(["train", str(ROOT / "configs/classic-resnet34.yaml"), *to_arguments(overrides)]) == 0
    recording = tmp_path / "waders/val/a.wav"
    assert (
        main(
            [
                "infer",
                str(tmp_path / "run/config.yaml"),
                str(recording),
                "--out",
                str(tmp_path / "detections"),
                "--scores",
            ]
        )
        == 0
    )
    scores = np.loadtxt(tmp_path / "detections/a.scores.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(scores[:, :2], np.minimum(0.64 * (np.arange(10)[:, None] + [0, 1]), 6))

    detector, (audio, rate) = (
        ssed.Detector.load(tmp_path / "run", workers=3),
        soundfile.read(recording, dtype="float32"),
    )
    assert set(detector.decoder_config.thresholds.values()) == {0.76}
    blocks = detector.score_blocks(np.array_split(audio, 13), rate)
    np.testing.assert_allclose(np.concatenate([block.values for block in blocks]), scores[:, 2:], atol=1e-5)
    for length, frame_count in [(1, 1), (rate, 2), (round(0.64 * 5 * rate) + 1, 6)]:
        assert len(detector.scores(audio[:length], rate).values) == frame_count
    assert not detector.scores(np.zeros(5 * rate), rate).values.any()


def test_only_settings_that_the_user_changed_and_that_have_no_effect_give_a_warning(soundscapes, tmp_path):
    settings = {"TRAINER.EPOCHS": 1, "TRAINER.REFIT": False, "TRAINER.LR_STEPS": [3], "TRAINER.GAMMA": 0.1}
    ssed.train(data=soundscapes, out=tmp_path, overrides=FEW_STEPS | settings)
    [warning] = [line for line in (tmp_path / "train.log").read_text().splitlines() if "has no effect" in line]
    assert warning.endswith("TRAINER.LR_STEPS has no effect, as TRAINER.SCHEDULER is not multistep")


def test_weights_that_cannot_be_fetched_are_an_error(soundscapes, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    command = [
        sys.executable,
        "-m",
        "ssed",
        "train",
        "classic-resnet34",
        "--data",
        soundscapes,
        "--out",
        tmp_path / "run",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "could not get the pretrained weights of resnet34" in result.stderr
    assert "Traceback" not in result.stderr and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"MODEL.NAME": "resnet43"}, ConfigError, "is not a model; the nearest is resnet"),
        ({"TRAINER.CLASS_WEIGHTS": {"chirp": 2}}, ConfigError, "the nearest is chip"),
        ({"MODEL.NUM_CLASSES": 4}, ConfigError, "should be 5"),
        ({"INPUT.TRANSFORM.BANDS.RANGE": [100, 20_000]}, ConfigError, "end at 11025 Hz"),
        ({"INPUT.RECORD_LENGTH": 1000}, ConfigError, "must be at least"),
        (FEW_STEPS | {"TRAINER.OPTIMIZER": "sgd", "TRAINER.LR": 1e30}, SsedError, "lower TRAINER.LR"),
    ],
)
def test_invalid_settings_raise_an_error_with_the_cause(settings, error, message, soundscapes, tmp_path):
    with pytest.raises(error, match=message):
        ssed.train(data=soundscapes, out=tmp_path, overrides=settings)
    assert not (tmp_path / "detector.ssed").exists()


def test_progress_events_and_user_callbacks_cover_every_phase(soundscapes, tmp_path):
    events, epochs = [], []
    callback = LambdaCallback(on_train_epoch_end=lambda trainer, _: epochs.append(trainer.current_epoch))
    overrides = FEW_STEPS | {"TRAINER.EPOCHS": 2, "TRAINER.STEPS_PER_EPOCH": 2, "TRAINER.REFIT": True}
    ssed.train(data=soundscapes, out=tmp_path, overrides=overrides, callbacks=[callback], on_progress=events.append)
    assert epochs == [0, 1, 0, 1]
    expected = [(phase, step // 2, step) for phase in ("training", "refit") for step in range(5)]
    assert [(event.phase, event.epoch, event.step) for event in events] == [*expected, ("packaging", 0, 0)]
    assert [8 * event.fraction for event in events] == [0, 1, 2, 3, 4, 4, 5, 6, 7, 8, 8]
    assert TrainingProgress(**json.loads(json.dumps(events[3].to_dict()))) == events[3]


def test_a_callback_that_monitors_validation_can_stop_training_and_is_left_out_of_the_refit(soundscapes, tmp_path):
    callbacks = [EarlyStopping("val_loss", min_delta=100, patience=1), ModelCheckpoint(monitor="val_map", mode="max")]
    events, overrides = [], FEW_STEPS | {"TRAINER.STEPS_PER_EPOCH": 1, "TRAINER.REFIT": True}
    ssed.train(data=soundscapes, out=tmp_path, overrides=overrides, callbacks=callbacks, on_progress=events.append)
    assert {event.phase: event.epoch for event in events} == {"training": 2, "refit": 2, "packaging": 0}
    assert len(list(tmp_path.glob("checkpoints/*.ckpt"))) == 1


def test_a_dataframe_of_labels_gives_the_weights_of_the_same_labels_in_files(soundscapes, tmp_path):
    (audio_directory := tmp_path / "audio").mkdir()
    rows = []
    for path in sorted(soundscapes.glob("*.wav"))[:2]:
        shutil.copy(path, audio_directory)
        lines = [line.split("\t") for line in path.with_suffix(".txt").read_text().splitlines()]
        rows += [(path.name, *cells) for cells in lines if cells[0] != "\\"]
    labels = pd.DataFrame(rows, columns=["file", "onset", "offset", "label"]).astype({"onset": float, "offset": float})
    (tmp_path / "classes.txt").write_text("chip\ncaw\n")
    overrides = FEW_STEPS | {"TRAINER.EPOCHS": 1, "TRAINER.REFIT": False}
    actual = ssed.train(None, audio_directory, ("chip", "caw"), tmp_path / "dataframe", overrides, labels=labels)
    labels.to_csv(audio_directory / "labels.csv", index=False)
    expected = ssed.train(None, audio_directory, tmp_path / "classes.txt", tmp_path / "file", overrides)
    assert DetectorFile(actual)[WEIGHTS] == DetectorFile(expected)[WEIGHTS]


@pytest.mark.parametrize(
    ("record", "message"), [('{"format": 3}', "requires a newer ssed"), ("{", "cannot be resumed")]
)
def test_an_unreadable_run_record_is_an_error_that_keeps_the_checkpoint(record, message, soundscapes, tmp_path):
    (tmp_path / "ssed-run.json").write_text(record)
    (tmp_path / "last.ckpt").touch()
    with pytest.raises(InputError, match=message):
        ssed.train(data=soundscapes, out=tmp_path)
    assert (tmp_path / "last.ckpt").exists()
