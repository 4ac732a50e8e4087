import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.events import AnnotatedInterval, Event
from ssed.structures.scores import FrameGrid, Scores
from ssed.transforms.targets import TargetTransform

RATE, CLASSES = 100, ["a", "b"]
intervals = st.tuples(st.integers(0, 200), st.integers(0, 60)).map(
    lambda interval: (interval[0] / RATE, sum(interval) / RATE)
)
events = st.lists(
    st.builds(lambda interval, label: Event(*interval, label), intervals, st.sampled_from("abc")), max_size=8
)
sections = st.lists(
    st.builds(lambda interval, label: AnnotatedInterval(*interval, label), intervals, st.sampled_from([None, "a"])),
    max_size=5,
)


def rasterize_intervals(items, labels):
    samples = np.zeros(1000, bool)
    for onset, offset, label, *_ in items:
        samples[round(onset * RATE) : round(offset * RATE)] |= label in labels
    return samples


@given(events, sections, st.integers(1, 12), st.integers(1, 4), st.integers(0, 50), st.sampled_from([0, 0.25, 0.5]))
def test_targets_and_mask_agree_with_counting_samples(events, sections, hop, hops_per_window, first, coverage):
    window = hop * hops_per_window
    targets, mask = TargetTransform(CLASSES, FrameGrid(RATE, window, hop), coverage)(events, sections, first, 30)
    for class_index, name in enumerate(CLASSES):
        is_positive = rasterize_intervals(events, [name])
        is_positive[[round(event.onset * RATE) for event in events if event.label == name]] = (
            True  # a point is a sample
        )
        possible = is_positive | ~rasterize_intervals(sections, [None, name])
        for row in range(30):
            inside = slice(first + row * hop, first + row * hop + window)
            assert targets[row, class_index] == (is_positive[inside].mean() > coverage)
            assert mask[row, class_index] == (targets[row, class_index] or possible[inside].mean() <= coverage)


def test_overlapping_events_count_once_and_separate_ones_add_up():
    transform, annotated = TargetTransform(["a"], FrameGrid(RATE, 100, 100), 0.25), [AnnotatedInterval(0, 1)]
    assert not transform([Event(0, 0.2, "a"), Event(0, 0.2, "a")], annotated, 0, 1)[0].any()
    assert transform([Event(0, 0.2, "a"), Event(0.5, 0.6, "a")], annotated, 0, 1)[0].all()


def test_short_recording_is_valid_but_padding_alone_is_masked():
    _, mask = TargetTransform(["a"], FrameGrid(RATE, 100, 25), 0.25)([], [AnnotatedInterval(0, 0.3)], 0, 4, length=30)
    assert mask[:, 0].tolist() == [True, True, False, False]


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(45, 120)), min_size=1, max_size=20))
def test_perfect_scores_keep_neighbouring_calls_apart(gaps_and_lengths):
    edges = np.cumsum(gaps_and_lengths).reshape(-1, 2) / 1000
    grid = FrameGrid(1000, 10, 10)
    calls = [Event(onset, offset, "a") for onset, offset in edges]
    targets, _ = TargetTransform(["a"], grid, 0.5, separate=True)(calls, [AnnotatedInterval(0, 4)], 0, 400)
    decoded = decode_events(Scores(targets.astype(np.float32), grid, 0, 4), DecoderConfig.from_threshold(["a"], 0.5))
    assert len(decoded) == len(calls)
    np.testing.assert_allclose([event[:2] for event in decoded], edges, atol=0.0101)


def test_call_shorter_than_a_frame_gets_one_positive_frame():
    transform = TargetTransform(["a"], FrameGrid(1000, 10, 10), 0.5, separate=True)
    assert np.flatnonzero(transform([Event(0.031, 0.033, "a")], [AnnotatedInterval(0, 1)], 0, 10)[0]).tolist() == [3]
