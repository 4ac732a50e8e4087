"""The metrics, against scikit-learn, sed_scores_eval, SciPy and worked examples."""

import math
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn import metrics as sk

from ssed.evaluation import predictions
from ssed.evaluation.error_analysis import analyze_errors
from ssed.evaluation.ground_truth import GroundTruthIndex, Intervals
from ssed.evaluation.matching import match_by_iou
from ssed.evaluation.metrics.compute import compute_metrics
from ssed.evaluation.metrics.validation import build_ground_truth, compute_event_f1, compute_segment_map
from ssed.evaluation.predictions import collect_event_predictions, collect_score_predictions
from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import METHODS, ClassDecoderConfig, DecoderConfig
from ssed.structures.events import Event
from ssed.structures.scores import Scores
from tests.evaluation.factories import (
    CLASSES,
    GRID,
    make_noisy_validation,
    make_recording,
    render_scores,
    sample_detections,
    sample_events,
)

DEFAULT_CONFIG = DecoderConfig.from_threshold(CLASSES, 0.5)


def iter_chunks(scores, size=137):
    edges = scores.edges()
    for first in range(0, len(scores.values), size):
        values = scores.values[first : first + size]
        yield Scores(values, GRID, scores.first_frame + first, edges[first + len(values)])


def evaluate_scores(validation, config=DEFAULT_CONFIG):
    ground_truth = build_ground_truth(validation, CLASSES)
    return compute_metrics(
        ground_truth, collect_score_predictions(ground_truth, (iter_chunks(scores) for _, scores in validation), config)
    )


def evaluate_events(recordings, detections, threshold=None):
    ground_truth = GroundTruthIndex(recordings, CLASSES)
    return compute_metrics(
        ground_truth,
        collect_event_predictions(
            ground_truth, [[Event(*event) for event in rows] for rows in detections], [threshold] * len(CLASSES)
        ),
    )


def get_values(metrics, metric):
    return [class_metrics[metric].value for class_metrics in metrics.by_class.values()]


def get_overlap_mask(events, start, stop):
    return [any(e.label == name and min(e.offset, stop) > max(e.onset, start) for e in events) for name in CLASSES]


def build_segment_tables(validation):
    reference, score_table, detected = [], [], []
    for (info, events, _), scores in validation:
        edges, detections = scores.edges(), decode_events(scores, DEFAULT_CONFIG)
        for second in range(int(info.duration + 0.5)):
            reference.append(get_overlap_mask(events, second, second + 1))
            detected.append(get_overlap_mask(detections, second, second + 1))
            score_table.append(scores.values[(edges[1:] > second) & (edges[:-1] < second + 1)].max(axis=0))
    return np.array(reference), np.array(score_table), np.array(detected)


def build_window_tables(validation):
    reference = []
    for (_, events, _), scores in validation:
        centers = np.convolve(scores.edges(), [0.5, 0.5], "valid").round(6)
        reference += [get_overlap_mask(events, center, center + 1e-7) for center in centers]
    score_table = np.concatenate([scores.values for _, scores in validation])
    return np.array(reference), score_table, score_table >= 0.5


@pytest.mark.parametrize(("unit", "build_tables"), [("segment", build_segment_tables), ("window", build_window_tables)])
def test_segments_and_windows_agree_with_scikit_learn(unit, build_tables):
    validation = make_noisy_validation(0)
    metrics, (reference, score_table, detected) = evaluate_scores(validation), build_tables(validation)
    oracles = {
        "ap": (sk.average_precision_score, score_table),
        "auroc": (sk.roc_auc_score, score_table),
        "precision": (sk.precision_score, detected),
        "recall": (sk.recall_score, detected),
        "f1": (sk.f1_score, detected),
    }
    for metric, (oracle, predicted) in oracles.items():
        assert get_values(metrics, f"{unit}_{metric}") == pytest.approx(oracle(reference, predicted, average=None))
        for average, estimate in metrics.overall[f"{unit}_{metric}"].items():
            assert estimate.value == pytest.approx(oracle(reference, predicted, average=average))
    for class_index, class_metrics in enumerate(metrics.by_class.values()):
        precision, recall, _ = sk.precision_recall_curve(reference[:, class_index], score_table[:, class_index])
        interpolated = -np.diff(recall) @ np.maximum.accumulate(precision[:-1])
        assert class_metrics[f"{unit}_ap_interpolated"].value == pytest.approx(interpolated)
        assert class_metrics[f"{unit}_accuracy"].value == pytest.approx(
            sk.accuracy_score(reference[:, class_index], detected[:, class_index])
        )


def test_the_histogram_ranking_resolves_scores_near_one(monkeypatch):
    validation = make_noisy_validation(4)
    for _, scores in validation:
        scores.values[:] = 1 - (1 - scores.values) ** 3 * 0.01
    exact = evaluate_scores(validation)
    monkeypatch.setattr(predictions, "MAX_EXACT_SCORES", 1000)
    binned = evaluate_scores(validation)
    for metric in "window_ap", "window_auroc":
        assert get_values(binned, metric) != get_values(exact, metric)
        assert get_values(binned, metric) == pytest.approx(get_values(exact, metric), abs=2e-3)


@pytest.mark.parametrize("method", METHODS)
def test_validation_metrics_equal_the_report_metrics(method):
    validation, config = (
        make_noisy_validation(5),
        DecoderConfig(method, dict.fromkeys(CLASSES, ClassDecoderConfig(0.5, 0.2, 0.03, 0.05, 0.05))),
    )
    overall = evaluate_scores(validation, config).overall
    assert compute_segment_map(validation, CLASSES) == pytest.approx(overall["segment_ap"]["macro"].value)
    assert compute_event_f1(validation, config) == pytest.approx(overall["event_f1"]["micro"].value)


interval_lists = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 8)), max_size=9).map(sorted)


@given(interval_lists, interval_lists, st.randoms(use_true_random=False))
def test_matching_is_maximum_at_every_threshold(first, second, random):
    detections, reference = (np.array(rows, np.int64).reshape(-1, 2).cumsum(axis=1).T for rows in (first, second))
    confidence = np.array([random.random() for _ in first])
    matches = match_by_iou(Intervals(*detections, confidence), Intervals.from_bounds(*reference))
    overlap = (np.minimum.outer(detections[1], reference[1]) - np.maximum.outer(detections[0], reference[0])).clip(0)
    is_edge = overlap >= 0.5 * (np.add.outer(detections[1] - detections[0], reference[1] - reference[0]) - overlap)
    is_matched = matches >= 0
    assert is_edge[is_matched, matches[is_matched]].all()
    assert len(set(matches[is_matched])) == is_matched.sum()
    for threshold in confidence:
        edges = is_edge[confidence >= threshold]
        assert is_matched[confidence >= threshold].sum() == edges[linear_sum_assignment(edges, maximize=True)].sum()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [0, 1])
def test_collar_f1_and_psds_agree_with_sed_scores_eval(seed, monkeypatch):
    # The oracle imports dcase_util without using it, and that needs pkg_resources, which setuptools has dropped.
    monkeypatch.setitem(sys.modules, "dcase_util", ModuleType("dcase_util"))
    from sed_scores_eval import collar_based, intersection_based

    rng, names = np.random.default_rng(seed), "xyz"
    reference = {name: sample_events(rng, 120) for name in names}
    # The oracle thresholds score tables, which can represent only disjoint detections.
    score_streams = {name: render_scores(120, sample_detections(rng, reference[name], 120)) for name in names}
    detections = {
        name: decode_events(scores, DecoderConfig.from_threshold(CLASSES, 0.001))
        for name, scores in score_streams.items()
    }
    tables = {}
    for name in names:
        scores = render_scores(120, detections[name])
        times = {"onset": scores.edges()[:-1], "offset": scores.edges()[1:]}
        columns = times | dict(zip(CLASSES, scores.values.T.astype(float), strict=True))
        tables[name] = pd.DataFrame(columns, copy=False)  # separate columns, or pandas returns read-only arrays
    labelled = {name: [event[:3] for event in events] for name, events in reference.items()}
    metrics = evaluate_events(
        [make_recording(120, reference[name]) for name in names], detections.values(), threshold=0.50005
    )

    collars = {"onset_collar": 0.2, "offset_collar": 0.2, "offset_collar_rate": 0.2}
    f1, *_ = collar_based.fscore(tables, labelled, 0.50005, **collars)
    assert get_values(metrics, "collar_f1") == pytest.approx([f1[name] for name in CLASSES])
    assert metrics.overall["collar_f1"]["micro"].value == pytest.approx(f1["micro_average"])
    overall, by_class, *_ = intersection_based.psds(
        tables, labelled, dict.fromkeys(names, 120), dtc_threshold=0.7, gtc_threshold=0.7, alpha_st=1
    )
    assert overall > 0.05
    assert metrics.overall["psds"]["micro"].value == pytest.approx(overall)
    assert get_values(metrics, "psds") == pytest.approx([by_class[name] for name in CLASSES])


def test_event_metrics_match_a_worked_example():
    reference = [(0, 1, "a"), (2, 3, "a"), (4, 5, "a"), (6, 7, "a"), (8, 9, "b"), (8, 9, "other")]
    detections = [(0, 0.5, "a", 0.9), (2, 2.4, "a", 0.8), (4, 5, "a", 0.7), (6, 7, "a", 0.6), (6, 7, "a", 0.2)]
    metrics = evaluate_events(
        [make_recording(900, reference), make_recording(900)], [detections, [(1, 2, "b", 0.9)]], threshold=0.5
    )
    a, b, c = (
        {metric: estimate.value for metric, estimate in class_metrics.items()}
        for class_metrics in metrics.by_class.values()
    )
    assert (a["event_f1"], a["false_alarms_per_hour"], a["count_error"]) == (0.75, 2, 0)
    assert a["event_ap"] == pytest.approx((1 + 2 / 3 + 3 / 4) / 4)
    assert a["event_ap_interpolated"] == pytest.approx((1 + 3 / 4 + 3 / 4) / 4)
    assert (b["event_f1"], b["event_ap"], b["count_bias"], b["count_error"]) == (0, 0, 0, 2)
    assert all(math.isnan(c[metric]) for metric in ("event_f1", "event_ap", "segment_ap", "segment_auroc", "psds"))
    assert {key: estimate.value for key, estimate in metrics.overall["event_f1"].items()} == pytest.approx(
        {"macro": 0.375, "weighted": 0.6, "micro": 0.6}
    )


def test_duplicate_detections_do_not_increase_psds_coverage():
    metrics = evaluate_events(
        [make_recording(60, [(0, 1, "a"), (2, 3, "b")])], [[(0, 0.4, "a")] * 2 + [(2, 2.8, "b")] * 2]
    )
    assert get_values(metrics, "psds")[:2] == [0, 1]


def test_events_below_the_threshold_count_in_ranking_metrics():
    reference = [(0, 0.6, "a", 0.9), (0.612, 1.2, "a", 0.9), (3, 3.6, "a", 0.2), (5, 5.6, "a", 0.03)]
    scores = render_scores(8, [*reference, (0.5, 0.7, "a", 0.3)])  # at a low threshold the first two would merge
    a = evaluate_scores([(make_recording(8, reference), scores)]).by_class["a"]
    assert (a["event_recall"].value, a["event_ap"].value, a["psds"].value) == (0.5, 1, 1)


def test_audio_outside_annotated_intervals_is_ignored():
    reference = [(1.2, 1.8, "a", 0.8), (4.2, 4.5, "b", 0.8)]
    recording = make_recording(10, reference, [(0.3, 2.7), (4, 5, "b")])
    outside = [(0, 0.28, "a", 1), (2.72, 9, "a", 1), (2.72, 3.9, "b", 1), (5.1, 9, "b", 1), (3, 9, "c", 1)]
    metrics = evaluate_scores([(recording, render_scores(10, reference + outside))])
    assert metrics.counts == evaluate_scores([(recording, render_scores(10, reference))]).counts
    assert [sum(counts["segment"].values()) for counts in metrics.counts.values()] == [3, 4, 3]
    for metric in "segment_ap", "window_ap", "event_ap", "event_f1", "psds":
        assert metrics.overall[metric]["macro"].value == 1


def test_audio_outside_the_scored_range_is_ignored():
    reference = [(0.6, 1.2, "a", 0.8), (4.2, 4.8, "a", 0.8), (8.4, 9, "a", 0.8)]
    validation = [(make_recording(10, reference), Scores(render_scores(10, reference).values[250:500], GRID, 250, 6))]
    assert (compute_segment_map(validation, CLASSES), compute_event_f1(validation, DEFAULT_CONFIG)) == (1, 1)
    assert math.isnan(compute_segment_map([], CLASSES))
    assert math.isnan(compute_event_f1([], DEFAULT_CONFIG))


def test_confidence_intervals_match_a_naive_bootstrap():
    validation, rng = make_noisy_validation(6, [4] * 12), np.random.default_rng(1)
    resamples = [[validation[index] for index in rng.integers(12, size=12)] for _ in range(200)]
    overall = evaluate_scores(validation).overall
    for estimate, samples in (
        (overall["event_f1"]["micro"], [compute_event_f1(resample, DEFAULT_CONFIG) for resample in resamples]),
        (overall["segment_ap"]["macro"], [compute_segment_map(resample, CLASSES) for resample in resamples]),
    ):
        assert estimate.interval == pytest.approx(np.quantile(samples, [0.025, 0.975]), abs=0.02)
    assert evaluate_scores(validation[:4]).overall["event_f1"]["micro"].interval is None


def test_a_class_in_few_recordings_gets_no_interval():
    events = [[(0, 1, "a"), (2, 3, "b")]] * 2 + [[(0, 1, "a")]] * 4
    a, b, _ = evaluate_events([make_recording(5, rows) for rows in events], events).by_class.values()
    assert a["event_recall"].interval and b["event_recall"] == (1, None)


def test_a_class_without_errors_gets_the_interval_of_its_sample_size():
    events = [[(second, second + 0.5, "a") for second in range(5)]] * 5
    metrics = evaluate_events([make_recording(5, rows) for rows in events], events)
    class_metrics, wilson = metrics.by_class["a"], scipy.stats.binomtest(25, 25).proportion_ci(method="wilson")
    assert class_metrics["event_recall"].interval == pytest.approx(wilson, abs=1e-4)
    assert class_metrics["false_alarms_per_hour"].interval == pytest.approx((0, 1.96**2 / (25 / 3600)))
    overall = [estimate for averages in metrics.overall.values() for estimate in averages.values()]
    intervals = [estimate.interval for estimate in [*class_metrics.values(), *overall] if estimate.interval]
    assert len(intervals) > 30 and all(high - low > 0.01 for low, high in intervals)


def test_confusion_matrix_and_error_ranking():
    ground_truth = GroundTruthIndex(
        [make_recording(5), make_recording(20, [(0, 1, "a"), (2, 3, "a"), (4, 7, "a"), (8, 9, "b")])], CLASSES
    )
    detections = [(0, 1, "a", 0.9), (2, 3, "b", 0.6), (4, 5, "a", 0.99), (15, 16, "b", 0.8), (17, 18, "a", 0.5)]
    errors = analyze_errors(
        ground_truth, collect_event_predictions(ground_truth, [[], [Event(*event) for event in detections]]).detections
    )
    assert errors.confusion.tolist() == [[1, 1, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0], [2, 1, 0, 0]]
    assert [error.event.onset for error in errors.misses] == [2, 8, 4]
    assert [error.event.onset for error in errors.false_alarms] == [15, 17, 2, 4]
    worst = errors.misses[0]
    assert (worst.recording_index, worst.view, len(worst.labelled), len(worst.detected)) == (1, (0, 5), 3, 3)
