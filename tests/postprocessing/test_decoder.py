from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssed.postprocessing.decoder import EventDecoder, decode_events
from ssed.postprocessing.decoder_config import METHODS, MIN_SCORE, ClassDecoderConfig, DecoderConfig
from ssed.structures.events import Event
from tests.postprocessing.factories import (
    GRID,
    HOP,
    SCORE_VALUES,
    decode_chunks,
    decoder_configs,
    make_scores,
    score_tables,
    split_index_lists,
    split_scores,
)


def decode_naively(scores, config):
    """The reference implementation: one frame at a time, as the docs define the methods."""
    events, edges = [], scores.edges()
    for (name, class_config), class_scores in zip(config.class_configs.items(), scores.values.T, strict=True):
        threshold = np.float32(class_config.threshold)
        gap, min_frames = 1, 1 if config.method == "threshold" else round(class_config.min_length / HOP)
        if config.method == "boxes":
            step, is_active = max(round(class_config.step_filter_seconds / HOP), 1), []
            for frame, score in enumerate(class_scores):
                neighbors = [
                    class_scores[index] if 0 <= index < len(class_scores) else 0
                    for index in (frame - step, frame + step)
                ]
                before, after = (np.float32(value if value >= MIN_SCORE else 0) for value in neighbors)
                in_gap = 2 * score < before + after and float(score) < class_config.split_ratio * float(
                    max(before, after)
                )
                is_active.append(score >= min(threshold, np.float32(MIN_SCORE)) and not in_gap)
        elif config.method == "hysteresis":
            is_active, gap = (
                class_scores >= min(threshold, np.float32(max(class_config.low_threshold, MIN_SCORE))),
                max(round(class_config.min_gap / HOP), 1),
            )
        else:
            is_active = class_scores >= threshold
        runs = []
        for frame in np.flatnonzero(is_active):
            if runs and frame - runs[-1][1] < gap:
                runs[-1][1] = frame + 1
            else:
                runs.append([frame, frame + 1])
        for start, stop in runs:
            run_scores = class_scores[start:stop]
            confidence = np.float32(run_scores.mean(dtype=float)) if config.method == "boxes" else run_scores.max()
            if confidence >= threshold and stop - start >= min_frames:
                events.append(Event(edges[start], edges[stop], name, float(confidence)))
    return sorted(events)


@settings(max_examples=300)
@given(score_tables(), decoder_configs(), split_index_lists)
def test_any_chunking_matches_the_naive_decoder(scores, config, split_indices):
    expected = decode_naively(scores, config)
    assert decode_events(scores, config) == expected
    assert decode_chunks(split_scores(scores, split_indices), config) == expected


@given(score_tables(), decoder_configs())
def test_live_latency_is_bounded_by_min_gap_or_step_filter(scores, config):
    decoder, events = EventDecoder(config, GRID, in_order=False), []
    max_delay = (
        max(
            max(class_config.min_gap, class_config.step_filter_seconds)
            for class_config in config.class_configs.values()
        )
        + 2 * HOP
    )
    for chunk in split_scores(scores, range(len(scores.values))):
        events += decoder.push(chunk)
        assert {event for event in decode_naively(scores, config) if event.offset + max_delay < chunk.end} <= set(
            events
        )
    assert sorted(events + decoder.finish()) == decode_events(scores, config)


@settings(max_examples=300)
@given(
    score_tables(),
    decoder_configs(),
    st.lists(st.sampled_from([0.001, *SCORE_VALUES[1:]]), min_size=2, max_size=2),
    split_index_lists,
)
def test_with_fixed_boundaries_a_threshold_only_filters_the_events(scores, config, thresholds, split_indices):
    fixed, (low, high) = config.with_fixed_boundaries(), sorted(thresholds)
    assert decode_events(scores, fixed) == decode_naively(scores, config)
    events = decode_events(scores, fixed.with_threshold(low))
    assert decode_events(scores, fixed.with_threshold(high)) == [e for e in events if e.confidence >= np.float32(high)]
    assert decode_chunks(split_scores(scores, split_indices), fixed.with_threshold(low)) == events
    for label in config.classes:
        assert all(a.offset <= b.onset for a, b in pairwise(event for event in events if event.label == label))


def test_a_lower_threshold_merges_adjacent_events_only_without_fixed_boundaries():
    scores, classic = (
        make_scores([0.9, 0.9, 0.2, 0.8, 0.8, 0, 0.3, 0.15, 0.3, 0, 0.12]),
        DecoderConfig.from_threshold("a", 0.5),
    )

    def decode_frames(config):
        return [
            (round(e.onset / HOP), round(e.offset / HOP)) for e in decode_events(scores, config.with_threshold(0.1))
        ]

    assert decode_frames(classic.with_fixed_boundaries()) == [(0, 2), (3, 5), (6, 7), (8, 9), (10, 11)]
    assert decode_frames(classic) == [(0, 5), (6, 9), (10, 11)]


@pytest.mark.parametrize("method", METHODS)
def test_one_low_frame_splits_adjacent_events(method):
    call = [0.9, 0.97, 0.95, 0.96, 0.9, 0.93]
    scores = make_scores([0, 0, *call, 0.2, *call, 0.25, *call, 0, 0])
    events = decode_events(
        scores, DecoderConfig(method, {"a": ClassDecoderConfig(0.5, low_threshold=0.35, step_filter_seconds=3 * HOP)})
    )
    assert [(round(event.onset / HOP), round(event.offset / HOP)) for event in events] == [(2, 8), (9, 15), (16, 22)]


def test_an_open_event_closes_at_the_end_of_the_recording():
    scores = make_scores([0, 0.76, 0.8], end=0.025)
    assert decode_events(scores, DecoderConfig.from_threshold("a", 0.76)) == [
        Event(0.01, 0.025, "a", pytest.approx(0.8))
    ]


def test_hysteresis_applies_low_threshold_min_gap_and_min_length():
    scores = make_scores([0.3, 0.9, 0.3, 0, 0.4, 0, 0, 0, 0.9, 0, 0, 0, 0.3, 0.3, 0.3])
    class_config = ClassDecoderConfig(0.8, low_threshold=0.25, min_gap=2 * HOP, min_length=2 * HOP)
    assert decode_events(scores, DecoderConfig("hysteresis", {"a": class_config})) == [
        Event(0, 0.05, "a", pytest.approx(0.9))
    ]


def test_box_boundaries_are_at_half_maximum_for_high_and_low_scores():
    ramp = [0.1, 0.3, 0.7, 0.9]
    call = np.array([*[0] * 8, *ramp, *[1] * 12, *ramp[::-1]])
    scores = make_scores([*call, *call * 0.3, *[0] * 8])
    loud, faint = decode_events(
        scores, DecoderConfig("boxes", {"a": ClassDecoderConfig(0.2, step_filter_seconds=4 * HOP)})
    )
    assert np.allclose([loud[:2], faint[:2]], [(0.1, 0.26), (0.38, 0.54)])
    assert (loud.confidence, faint.confidence) == pytest.approx((0.95, 0.285))


def test_an_event_is_delayed_by_an_open_event_with_an_earlier_onset():
    values = np.zeros((30, 2))
    values[2:20, 1] = values[5:7, 0] = 1
    decoder = EventDecoder(DecoderConfig.from_threshold("ab", 0.5), GRID)
    first, second = map(decoder.push, split_scores(make_scores(values), [15]))
    assert first == []
    assert [event.label for event in second] == ["b", "a"]


def test_many_classes_in_any_memory_layout():
    values = np.random.default_rng(0).random((300, 40), np.float32).T ** 8
    scores, config = make_scores(values), DecoderConfig.from_threshold(map(str, range(300)), 0.5)
    events = decode_events(scores, config)
    assert events == decode_naively(scores, config)
    assert all(earlier.onset <= later.onset for earlier, later in pairwise(events))


def test_a_wrong_class_count_or_first_frame_raises():
    decoder = EventDecoder(DecoderConfig.from_threshold("a", 0.5), GRID)
    with pytest.raises(ValueError, match="1 classes"):
        decoder.push(make_scores(np.zeros((3, 2))))
    decoder.push(make_scores([0, 1]))
    with pytest.raises(ValueError, match="from frame 2"):
        decoder.push(make_scores([0, 1], first_frame=5))
