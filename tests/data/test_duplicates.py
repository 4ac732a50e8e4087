from collections import Counter

import numpy as np
import pytest
import soundfile
import soxr

from ssed.config import build_config
from ssed.data.build import build_split
from ssed.data.corpus import load_corpus
from ssed.data.duplicates import group_duplicates
from ssed.data.splits import load_split
from tests.data.factories import RATE, generate_noise, get_names, write_recording


def test_copies_stay_in_one_subset(tmp_path):
    for index in range(10):
        for name in (f"a{index}.wav", f"copies/z{index}.flac"):
            write_recording(tmp_path / name, [(1, 2, "owl")], samples=generate_noise(3, index))
    split = load_split(tmp_path, val_fraction=0.3)
    assert sorted(Counter(r.info.path.stem[1] for r in split.val).values()) == [2, 2, 2]


@pytest.mark.parametrize(("suffix", "rate", "gain"), [("ogg", 16_000, 1), ("mp3", 16_000, 1), ("wav", 44_100, 0.3)])
def test_lossy_resampled_and_rescaled_copies_are_grouped(tmp_path, suffix, rate, gain):
    hum = 0.3 * np.sin(2 * np.pi * 48 * np.arange(48_000) / 16_000)
    for seed in range(6):
        audio = np.random.default_rng(seed).normal(0, 0.05, len(hum)) + hum
        soundfile.write(tmp_path / f"a{seed}.wav", audio, 16_000)
        soundfile.write(tmp_path / f"z{seed}.{suffix}", gain * soxr.resample(audio, 16_000, rate), rate)
        for name in "az":
            (tmp_path / f"{name}{seed}.txt").write_text("1\t2\towl\n")
    groups = group_duplicates(load_corpus(tmp_path).recordings)
    assert [[member.recording.info.path.stem for member in group] for group in groups] == [
        [f"a{seed}", f"z{seed}"] for seed in range(6)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_a_near_copy_changes_the_split_only_if_it_would_leak(tmp_path, seed):
    for index in range(6):
        write_recording(tmp_path / f"{index}.wav", [(1, 2, "owl")], samples=generate_noise(3, index))
    unrelated = get_names(load_split(tmp_path, seed=seed).val)
    write_recording(tmp_path / "5.wav", samples=generate_noise(3, 0) // 2)
    val, copies = get_names(load_split(tmp_path, seed=seed).val), {"0.wav", "5.wav"}
    assert len(val & copies) != 1
    assert val == unrelated or unrelated & copies


def test_unfinished_run_keeps_a_split_that_separated_near_copies(tmp_path):
    for index in range(6):
        write_recording(
            tmp_path / f"{index}.wav", [(1, 2, "owl")], samples=generate_noise(3, index // 2) // (1 + index % 2)
        )
    config, stored_fingerprint = build_config({"DATASET_DIR": str(tmp_path)}), "7c4b8eb5fbec625c"  # from version 0.3.0
    assert build_split(config).fingerprint != stored_fingerprint
    assert build_split(config, stored_fingerprint).fingerprint == stored_fingerprint


def test_overlapping_clips_are_grouped_after_normalization(tmp_path):
    for seed, source in enumerate("ab"):
        for index, gain in enumerate([1, 3.7, 0.6]):
            samples = gain * generate_noise(20, seed)[5 * index * RATE :][: 10 * RATE] / 2**15
            write_recording(tmp_path / f"{source}_{index}.wav", [(1, 2, "owl")], samples=samples)
    groups = group_duplicates(load_corpus(tmp_path).recordings)
    assert [[member.start for member in group] for group in groups] == [[0, 5, 10]] * 2
