import numpy as np
import pytest

from ssed.errors import ConfigError
from ssed.evaluation.metrics.validation import build_ground_truth, compute_event_f1
from ssed.evaluation.threshold_tuning import ThresholdSearch, tune_decoder
from ssed.postprocessing.decoder_config import METHODS, THRESHOLD_GRID, ClassDecoderConfig, DecoderConfig
from ssed.structures.scores import Scores
from tests.evaluation.factories import CLASSES, GRID, make_noisy_validation, make_recording, render_scores


def make_events(label, count, confidence, first=0.0):
    return [(first + index * 0.6, first + index * 0.6 + 0.24, label, confidence) for index in range(count)]


def make_scored_recording(events, false_alarms=()):
    return make_recording(10, events), render_scores(10, [*events, *false_alarms])


@pytest.mark.parametrize("method", METHODS)
def test_threshold_search_matches_the_decoder(method):
    validation = make_noisy_validation(1)
    recording, scores = validation[0]
    validation[0] = recording, Scores(scores.values[100:400], GRID, 100, 4.8)
    class_configs = {
        name: ClassDecoderConfig(0.5, 0.3, 0.02 * size, 0.05 * size, 0.04 * size)
        for size, name in enumerate(CLASSES, 1)
    }
    search = ThresholdSearch([scores for _, scores in validation], build_ground_truth(validation, CLASSES))
    tuned = DecoderConfig(method, class_configs)
    for config in (
        tuned,
        tuned.with_fixed_boundaries(),
        DecoderConfig(method, dict.fromkeys(CLASSES, ClassDecoderConfig(0.5, 0.3))),
    ):
        expected = [compute_event_f1(validation, config.with_threshold(threshold)) for threshold in THRESHOLD_GRID]
        assert search.count_events(config, THRESHOLD_GRID).sum_classes().f1.ravel() == pytest.approx(expected)


def test_ties_select_the_plateau_center_and_the_simplest_decoder():
    config = tune_decoder(
        [make_scored_recording(make_events("a", 5, 0.92), make_events("a", 5, 0.32, first=5))] * 4, CLASSES
    )
    assert config.method == "threshold"
    assert config.thresholds == dict.fromkeys(CLASSES, pytest.approx(0.62, abs=0.03))
    assert config.unvalidated == ("b", "c")


def test_a_separate_threshold_requires_min_bouts():
    common = [
        make_scored_recording([*make_events("a", 8, 0.9), *make_events("b", 2, 0.3)], make_events("a", 4, 0.4, first=6))
    ] * 12
    one_bout = make_scored_recording(make_events("c", 6, 0.3))
    thresholds = tune_decoder([*common, one_bout], CLASSES).thresholds
    assert thresholds["b"] < 0.3 < 0.4 < thresholds["a"] < 0.9
    assert thresholds["c"] == pytest.approx(thresholds["a"], abs=0.05)


def test_hysteresis_is_chosen_for_calls_with_dropouts():
    validation = [make_scored_recording(make_events("a", 15, 0.9))] * 4
    validation[0][1].values[::5] = 0
    config = tune_decoder(validation, CLASSES)
    assert (config.method, compute_event_f1(validation, config)) == ("hysteresis", 1)


def test_events_one_frame_apart_are_not_merged():
    validation = [make_scored_recording([(index * 0.096, index * 0.096 + 0.084, "a", 0.9) for index in range(100)])]
    for method in METHODS:
        assert compute_event_f1(validation, tune_decoder(validation, CLASSES, method)) == 1


def test_tuning_generalizes_to_unseen_recordings():
    config, unseen = tune_decoder(make_noisy_validation(2), CLASSES), make_noisy_validation(3, [60] * 4)
    best_baseline_f1 = max(
        compute_event_f1(unseen, DecoderConfig.from_threshold(CLASSES, threshold)) for threshold in THRESHOLD_GRID[2::2]
    )
    assert compute_event_f1(unseen, config) > best_baseline_f1 - 0.03
    assert DecoderConfig.from_dict(config.to_dict()) == config


def test_a_given_threshold_is_kept_and_curves_are_stored():
    validation = [make_scored_recording(make_events("a", 5, 0.92), make_events("a", 5, 0.82, first=5))] * 8
    config = tune_decoder(validation, CLASSES, "threshold", 0.76)
    assert (config.class_configs, config.validated) == (
        DecoderConfig.from_threshold(CLASSES, 0.76).class_configs,
        {"a"},
    )
    assert config.curves["a"].precision[THRESHOLD_GRID.index(0.75)] == pytest.approx(0.5, abs=0.01)
    assert compute_event_f1(validation, config.with_precision(0.9)) == 1


@pytest.mark.parametrize(
    "validation",
    [
        [],
        [make_scored_recording([], make_events("a", 9, 0.9))],
        [make_scored_recording(make_events("a", 2, 0.9))],
        [make_scored_recording(make_events("a", 9, 0))],
        [(make_recording(10, make_events("other", 9, 1)), render_scores(10, []))],
    ],
)
def test_too_few_events_give_unvalidated_defaults(validation):
    config = tune_decoder(validation, CLASSES)
    assert (config.method, config.unvalidated) == ("threshold", tuple(CLASSES))
    assert config.thresholds == dict.fromkeys(CLASSES, 0.5)


def test_unannotated_and_unscored_audio_is_ignored():
    events = make_events("a", 8, 0.9)
    clean = tune_decoder([make_scored_recording(events)], CLASSES)
    noisy_scores = render_scores(10, [*events, *make_events("a", 7, 0.7, first=5.4)])
    assert tune_decoder([(make_recording(10, events, [(0, 5)]), noisy_scores)], CLASSES) == clean
    partial_scores = Scores(np.array(noisy_scores.values[:410]), GRID, 0, 4.92)
    assert (
        tune_decoder([(make_recording(10, [*events, *make_events("a", 5, 1, first=6)]), partial_scores)], CLASSES)
        == clean
    )


def test_a_low_configured_threshold_does_not_merge_adjacent_events():
    validation = [make_scored_recording([(index * 0.096, index * 0.096 + 0.084, "a", 0.9) for index in range(100)])]
    validation[0][1].values[:790, 0].clip(min=0.2, out=validation[0][1].values[:790, 0])
    assert compute_event_f1(validation, tune_decoder(validation, CLASSES, "threshold", 0.1)) < 0.1
    config = tune_decoder(validation, CLASSES, "threshold", 0.1, fix_boundaries=True)
    assert (config.thresholds["a"], compute_event_f1(validation, config)) == (0.1, 1)


def test_an_unknown_method_raises():
    with pytest.raises(ConfigError, match="choose from threshold, hysteresis, boxes"):
        tune_decoder([], CLASSES, "median")
