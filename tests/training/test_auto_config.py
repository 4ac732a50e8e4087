import numpy as np
import pytest
import scipy.signal
import soundfile

import ssed
from ssed.config import build_config, read_settings
from ssed.data.splits import load_split
from ssed.errors import InputError
from ssed.training.auto_config import derive_settings


def write_bursts(directory, rate, band, duration, boxes="", seed=0):
    """Twenty bursts of noise in `band`, over white noise."""
    rng, length = np.random.default_rng(seed), round(duration * rate)
    audio = rng.normal(0, 0.01, 80 * length)
    burst = scipy.signal.sosfilt(scipy.signal.butter(8, band, "bandpass", fs=rate, output="sos"), audio[::-1])
    lines = []
    for start in range(length, len(audio), 4 * length):
        audio[start : start + length] += 4 * burst[start : start + length]
        lines.append(f"{start / rate}\t{(start + length) / rate}\tcall\n{boxes}")
    directory.mkdir(exist_ok=True)
    soundfile.write(directory / "a.wav", audio, rate)
    (directory / "a.txt").write_text("".join(lines))


def derive_config(directory, rate, band, duration, user_settings=None, boxes=""):
    write_bursts(directory, rate, band, duration, boxes)
    user_settings = {"MODEL.NAME": "single-pass"} | (user_settings or {})
    settings, reasons = derive_settings(load_split(directory), user_settings)
    return build_config(user_settings | settings), "\n".join(reasons)


@pytest.mark.parametrize(
    ("rate", "band", "duration"),
    [
        pytest.param(44_100, (5000, 8000), 0.03, id="chips"),
        pytest.param(48_000, (400, 600), 1, id="owl"),
        pytest.param(2000, (80, 200), 2, id="whale"),
        pytest.param(250_000, (40_000, 80_000), 0.006, id="bat"),
        pytest.param(1000, (20, 150), 120, id="ship"),
    ],
)
def test_the_band_and_hop_match_the_events(tmp_path, rate, band, duration):
    config, reasons = derive_config(tmp_path, rate, band, duration)
    bands, sample_rate = config.INPUT.TRANSFORM.BANDS, config.INPUT.SAMPLE_FREQ
    assert band[0] / 5 < bands.RANGE[0] <= band[0] and band[1] <= bands.RANGE[1] < 3 * band[1]
    assert 2 * bands.RANGE[1] < sample_rate <= rate
    assert 3.9 <= duration * sample_rate / bands.HOP < 400
    assert config.MODEL.STEADY_SOUNDS is (duration > 60)
    assert "BANDS.RANGE" in reasons


def test_user_settings_are_kept_and_constrain_the_derived_ones(tmp_path):
    user_settings = {"INPUT.SAMPLE_FREQ": 16_000, "INPUT.TRANSFORM.BANDS.HOP": 80, "TRAINER.LR": 0.5}
    config, reasons = derive_config(tmp_path, 44_100, (2000, 7000), 0.1, user_settings)
    assert (config.INPUT.SAMPLE_FREQ, config.INPUT.TRANSFORM.BANDS.HOP, config.TRAINER.LR) == (16_000, 80, 0.5)
    assert config.INPUT.TRANSFORM.BANDS.RANGE[1] < 8000 and config.INPUT.RECORD_LENGTH % 80 == 0
    assert "BANDS.HOP" not in reasons


@pytest.mark.parametrize(("gain", "is_kept"), [(0.8, False), (4, True)])
def test_a_detached_band_is_included_only_with_a_comparable_snr(tmp_path, gain, is_kept):
    write_bursts(tmp_path, 32_000, (5000, 8000), 0.25)
    audio, rate = soundfile.read(tmp_path / "a.wav")
    rumble = scipy.signal.sosfilt(scipy.signal.butter(4, (250, 500), "bandpass", fs=rate, output="sos"), audio[::-1])
    soundfile.write(tmp_path / "a.wav", audio + 2 * gain * rumble * (np.arange(len(audio)) // 8000 % 4 == 1), rate)
    low, _ = derive_settings(load_split(tmp_path), {"MODEL.NAME": "single-pass"})[0]["INPUT.TRANSFORM.BANDS.RANGE"]
    assert low < 300 if is_kept else low > 2000


def derive_band_and_rate(directory):
    settings, _ = derive_settings(load_split(directory, val_fraction=0), {"MODEL.NAME": "single-pass"})
    return *settings["INPUT.TRANSFORM.BANDS.RANGE"], settings["INPUT.SAMPLE_FREQ"]


def write_class(directory, label, rate, band, duration=0.1, seed=0):
    write_bursts(directory, rate, band, duration, seed=seed)
    (directory / "a.txt").write_text((directory / "a.txt").read_text().replace("call", label))


@pytest.mark.parametrize("high_rate_label", ["cricket", "frog"])
def test_the_band_covers_events_above_the_dominant_nyquist_frequency(tmp_path, high_rate_label):
    write_class(tmp_path / "north", "frog", 8000, (700, 1200), duration=0.4)
    write_class(tmp_path / "south", high_rate_label, 22_050, (8500, 9500))
    low, high, rate = derive_band_and_rate(tmp_path)
    assert low <= 700 and high >= 9500 and rate == 22_050


def test_a_higher_rate_is_not_used_if_no_class_needs_it(tmp_path):
    write_class(tmp_path / "north", "frog", 8000, (700, 1200), duration=0.4)
    write_class(tmp_path / "south", "owl", 48_000, (400, 600))
    low, high, rate = derive_band_and_rate(tmp_path)
    assert low <= 400 and 1200 <= high < 4000 and rate == 8000


def test_clips_of_a_class_at_a_higher_rate_keep_their_band(tmp_path):
    for label, rate, seconds in [("frog", 8000, 8), ("bat", 96_000, 1)]:
        (tmp_path / label).mkdir()
        soundfile.write(tmp_path / label / "a.wav", np.random.default_rng(0).normal(0, 0.1, rate * seconds), rate)
    low, high, rate = derive_band_and_rate(tmp_path)
    assert low < 20 and high > 45_000 and rate == 96_000
    settings, _ = derive_settings(load_split(tmp_path), read_settings("marine-resnet18", {}))
    assert settings["INPUT.SAMPLE_FREQ"] == 96_000


@pytest.mark.parametrize(("gain", "is_covered"), [(0.01, False), (1, True)])
def test_high_frequencies_are_included_only_with_enough_energy(tmp_path, gain, is_covered):
    """The noise floor is as faint as the upper component of the sound, so both components have the same SNR."""
    write_bursts(tmp_path, 44_100, (10_000, 18_000), 0.1, seed=1)
    upper, rate = soundfile.read(tmp_path / "a.wav")
    write_bursts(tmp_path, rate, (2000, 7000), 0.1)
    low_pass = scipy.signal.butter(16, 8000, fs=rate, output="sos")
    lower = scipy.signal.sosfilt(low_pass, soundfile.read(tmp_path / "a.wav")[0])
    soundfile.write(tmp_path / "a.wav", lower + gain * upper, rate, "FLOAT")
    _, high, _ = derive_band_and_rate(tmp_path)
    assert high >= 16_000 if is_covered else 7000 <= high <= 11_000


def write_point_labels(directory, seed=0):
    write_bursts(directory, 8000, (1500, 2500), 0.05, seed=seed)
    intervals = np.loadtxt(directory / "a.txt", usecols=(0, 1))
    (directory / "a.txt").write_text("".join(f"{time}\t{time}\tpulse\n" for time in intervals.mean(1)))


def test_point_labels_give_a_detector(tmp_path):
    for seed, subset in enumerate(["train", "val", "test"]):
        write_point_labels(tmp_path / subset, seed)
    overrides = {"TRAINER.EPOCHS": 1, "TRAINER.STEPS_PER_EPOCH": 100, "TRAINER.BATCH_SIZE": 4, "MODEL.WIDTH": 0.25}
    detector = ssed.Detector.load(ssed.train(data=tmp_path, out=tmp_path / "run", overrides=overrides))
    centers = [(event.onset + event.offset) / 2 for event in detector.detect(tmp_path / "test/a.wav")]
    expected = np.loadtxt(tmp_path / "test/a.txt", usecols=0)
    assert sum(np.abs(expected - center).min() < 0.05 for center in centers) >= 16 and len(centers) <= 24


def test_point_labels_that_give_no_positive_window_are_an_error(tmp_path):
    write_point_labels(tmp_path)
    with pytest.raises(InputError, match=r"points in time.*MODEL\.THRESHOLD"):
        derive_settings(load_split(tmp_path), {"MODEL.NAME": "resnet18"})


def test_labelled_frequency_bounds_set_the_band(tmp_path):
    config, _ = derive_config(tmp_path, 44_100, (5000, 8000), 0.1, boxes="\\\t1000\t2000\n")
    low, high = config.INPUT.TRANSFORM.BANDS.RANGE
    assert low < 1000 and 2000 < high < 5000


@pytest.mark.parametrize(
    ("rate", "band", "duration"),
    [pytest.param(250_000, (40_000, 80_000), 0.006, id="bat"), pytest.param(1000, (20, 150), 240, id="ship")],
)
def test_twenty_events_of_extreme_duration_give_a_detector(tmp_path, rate, band, duration):
    for seed, subset in enumerate(["train", "test"]):
        write_bursts(tmp_path / subset, rate, band, duration, seed=seed)
    overrides = {"TRAINER.EPOCHS": 2, "TRAINER.BATCH_SIZE": 8, "MODEL.WIDTH": 0.25, "TRAINER.REFIT": False}
    detector = ssed.train(data=tmp_path, out=tmp_path / "run", overrides=overrides)
    # Three validation events cannot tune a threshold, so precision at the default one depends on the seed.
    metrics = ssed.evaluate(detector, tmp_path).summary_metrics
    assert metrics["Event mAP"].value > 0.9 and metrics["Event recall"].value > 0.9
