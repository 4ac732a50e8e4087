"""Windows that cannot affect an event are pruned, which changes no result."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssed.inference.batch import infer
from ssed.inference.description import InferenceDescription
from ssed.inference.detector import Detector
from ssed.inference.windowed_scorer import WindowedScorer, score_with_pruning
from ssed.models.families import FAMILIES
from ssed.postprocessing.decoder_config import ClassDecoderConfig, DecoderConfig
from ssed.postprocessing.moving_mean import compute_moving_mean
from ssed.structures.scores import FrameGrid
from tests.inference.batch.fake_detector import (
    RATE,
    LevelDetector,
    make_pulses,
    read_files,
    read_label_files,
    write_recording,
)

CALLS = (0, 0.3, 0.9), (5.03, 5.5, -0.8), (12.1, 12.3, 0.6), (24.2, 24.6, 1), (29.8, 30, 0.77)


class WindowedLevelDetector(LevelDetector, Detector):
    """A windowed detector whose network gives each window's highest and lowest sample, and counts its calls."""

    grid, device = FrameGrid(RATE, 400, 100), "cpu"
    score_blocks, get_min_required_score = Detector.score_blocks, Detector.get_min_required_score

    def __init__(self, method="threshold", low_threshold=1.0, smoothing=0):
        super().__init__(
            decoding=DecoderConfig(method, dict.fromkeys(("up", "down"), ClassDecoderConfig(0.76, low_threshold)))
        )
        front_end = SimpleNamespace(grid=self.grid, build_steps=list)
        description = InferenceDescription(
            FAMILIES["windowed"], front_end, ["up", "down"], 1, 0, smoothing, 1, 2, "csv", ""
        )
        self.scorer = WindowedScorer(description, self, 2)
        self._checked_rates, self.runs = set(), []

    def run(self, windows):
        self.runs.append(len(windows))
        return np.stack([windows.amax(1), -windows.amin(1)], 1).clip(0, 1)[:, None]


@given(
    st.integers(0, 10**6),
    st.lists(st.integers(1, 79), max_size=4, unique=True).map(sorted),
    st.integers(1, 6),
    st.integers(0, 2),
    st.sampled_from([0.3, 0.5, 0.75, 0.76, 0.9, 1]),
)
def test_means_of_at_least_min_score_are_exact_for_any_chunking(
    seed, split_indices, hops_per_window, smoothing, min_score
):
    rng = np.random.default_rng(seed)
    loud = (rng.random((16, 2)) < 0.3).repeat(5, 0) ^ (rng.random((80, 2)) < 0.1)
    windows = np.where(loud, rng.choice([0.8, 1, 1], (80, 2)), rng.choice([0, 0.04, 0.1], (80, 2))).astype(np.float32)
    span = hops_per_window + 2 * smoothing
    pruned = [
        score_with_pruning(chunk.__getitem__, chunk.shape, span, min_score)
        for chunk in np.split(windows, split_indices)
    ]
    expected, actual = (
        np.concatenate(list(compute_moving_mean(scores, hops_per_window, smoothing, lambda: 79 + hops_per_window)))
        for scores in ([windows], pruned)
    )
    np.testing.assert_array_equal(*(np.where(means >= min_score, means, 0) for means in (actual, expected)))


def test_the_classic_rule_gives_the_same_files_from_a_third_of_the_windows(tmp_path):
    path, pruned, unpruned = (
        write_recording(tmp_path / "a.wav", *CALLS, seconds=30),
        WindowedLevelDetector(),
        WindowedLevelDetector(),
    )
    infer(pruned, path, tmp_path / "pruned", "audacity,csv")
    infer(unpruned, path, tmp_path / "unpruned", "audacity,csv", every_window=True)
    assert read_files(tmp_path / "pruned") == read_files(tmp_path / "unpruned")
    assert read_label_files(tmp_path / "pruned")["a.txt"].count("\n") == 4
    assert sum(unpruned.runs) == 297 and sum(pruned.runs) < 105

    arrays = WindowedLevelDetector()
    assert len(arrays.detect(make_pulses(CALLS, 30), RATE)) == 4 and sum(arrays.runs) == sum(pruned.runs)


@pytest.mark.parametrize(
    ("first", "second", "scored"),
    [
        ({}, {}, 0),
        ({}, {"threshold": 0.85}, 0),
        ({}, {"threshold": 0.5}, 1),
        ({}, {"threshold": {"up": 0.5}}, 1),
        ({}, {"every_window": True}, 1),
        ({"threshold": 0.95}, {}, 1),
        ({"threshold": 0.75}, {"threshold": 0.1}, 0),
        ({"every_window": True}, {"threshold": 0.5}, 0),
        ({"scores": True}, {"threshold": 0.5, "scores": True}, 0),
    ],
)
def test_a_later_run_scores_again_only_if_it_needs_what_was_skipped(tmp_path, first, second, scored):
    path = write_recording(tmp_path / "a.wav", *CALLS, seconds=30)
    infer(WindowedLevelDetector(), path, tmp_path / "out", **first)
    assert infer(WindowedLevelDetector(), path, tmp_path / "out", **second).scored == scored
    infer(WindowedLevelDetector(), path, tmp_path / "fresh", **second | {"every_window": True})
    assert read_label_files(tmp_path / "out") == read_label_files(tmp_path / "fresh")


@pytest.mark.parametrize(
    "settings", [{"method": "hysteresis", "low_threshold": 0.4}, {"method": "boxes"}, {"smoothing": 1}]
)
def test_nothing_is_pruned_if_the_decoder_uses_lower_scores(settings):
    detector = WindowedLevelDetector(**settings)
    detector.detect(make_pulses(CALLS, 30), RATE)
    assert sum(detector.runs) == 297
