"""Playback time against the samples that an ordinary decoder reads from triggered and time-expanded files."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from ssed.audio import probe
from ssed.structures.events import Event
from tests.audio.factories import build_guano_chunk, build_triggered_samples, read_all, write_wav

REAL_TRIGGERED_PATH = Path(__file__).parents[3] / "shared/data/formats/audio/20240903_202615T.WAV"
FIRST_VALUE = 2  # of the audio samples; markers hold -1, 0 and 1
seeded = settings(derandomize=True, deadline=None, max_examples=80)
layouts = st.tuples(
    st.lists(st.tuples(st.integers(0, 2_000), st.integers(1, 400)), max_size=6),  # frames stored, blocks omitted
    st.integers(1, 2_000),  # frames stored at the end
    st.sampled_from([8_000, 44_100, 192_000]),
    st.sampled_from([1, 1, 10]),  # time expansion
)
fractions = st.lists(st.floats(0, 1), min_size=2, max_size=2).map(sorted)


def write_layout(tmp_path_factory, layout):
    """Every audio sample has a unique value. Return the info, the real samples, the played samples and their rate."""
    intervals, final_frames, header_rate, expansion = layout
    parts, value = [], FIRST_VALUE
    for frame_count, omitted_blocks in intervals:
        parts += [np.arange(value, value := value + frame_count), omitted_blocks]
    stored, real = build_triggered_samples(*parts, np.arange(value, value + final_frames))
    path = tmp_path_factory.mktemp("playback") / "20240903_202615T.WAV"
    write_wav(path, stored, header_rate, after=build_guano_chunk(f"TE: {expansion}"))
    return probe(path), real, *soundfile.read(path, dtype="int16")


def select_audio(samples, sample_rate, events):
    selected = np.concatenate([samples[round(e.onset * sample_rate) : round(e.offset * sample_rate)] for e in events])
    return selected[selected >= FIRST_VALUE].tolist()


def make_event(bounds, frame_count, sample_rate):
    return Event(*(round(bound * frame_count) / sample_rate for bound in bounds), "call", 0.5, 1_000.0, 3_000.0)


@seeded
@given(layouts, fractions)
def test_a_written_label_covers_the_same_audio_in_playback(tmp_path_factory, layout, bounds):
    info, real, played, played_rate = write_layout(tmp_path_factory, layout)
    event = make_event(bounds, len(real), info.sample_rate)
    label = info.playback.to_playback(event)
    assert select_audio(played, played_rate, [label]) == select_audio(real, info.sample_rate, [event])
    assert 0 <= label.onset <= label.offset <= len(played) / played_rate + 1e-9
    assert label.high_hz / info.playback.nyquist_hz == pytest.approx(event.high_hz / (info.sample_rate / 2))
    assert info.playback.nyquist_hz == played_rate / 2


@seeded
@given(layouts, fractions)
def test_a_drawn_label_covers_the_same_audio_and_no_omitted_interval(tmp_path_factory, layout, bounds):
    info, real, played, played_rate = write_layout(tmp_path_factory, layout)
    label = make_event(bounds, len(played), played_rate)
    events = info.playback.to_real(label)
    expected = select_audio(played, played_rate, [label])
    assert select_audio(real, info.sample_rate, events) == expected
    if expected:
        frame_counts = [(event.offset - event.onset) * info.sample_rate for event in events]
        assert sum(frame_counts) == pytest.approx(len(expected)) and min(frame_counts) > 0.5
    assert {event[2:6] for event in events} == {("call", 0.5, 1_000 * layout[3], 3_000 * layout[3])}


@seeded
@given(layouts, fractions)
def test_the_conversion_is_monotonic_and_invertible(tmp_path_factory, layout, bounds):
    info = write_layout(tmp_path_factory, layout)[0]
    real_seconds = [bound * info.duration for bound in bounds]
    first, second = playback_seconds = list(map(info.playback.to_playback_seconds, real_seconds))
    assert first <= second + 1e-12
    assert list(map(info.playback.to_real_seconds, playback_seconds)) == pytest.approx(real_seconds, abs=1e-9)


@seeded
@given(layouts, st.data())
def test_a_label_file_round_trip_leaves_no_sliver_beyond_a_gap(tmp_path_factory, layout, data):
    info, real, *_ = write_layout(tmp_path_factory, layout)
    edges = np.flatnonzero(np.diff(real >= FIRST_VALUE, prepend=False, append=False)).reshape(-1, 2)
    event = Event(*(frame / info.sample_rate for frame in data.draw(st.sampled_from(edges.tolist()))), "call")
    label = info.playback.to_playback(event)
    (restored,) = info.playback.to_real(label._replace(onset=round(label.onset, 6), offset=round(label.offset, 6)))
    assert restored[:2] == pytest.approx(event[:2], abs=1e-6)


@pytest.mark.skipif(not REAL_TRIGGERED_PATH.exists(), reason="needs the real recordings")
def test_a_real_triggered_recording():
    info, real = probe(REAL_TRIGGERED_PATH), read_all(REAL_TRIGGERED_PATH)[0]
    played, played_rate = soundfile.read(REAL_TRIGGERED_PATH)
    assert info.playback.to_playback_seconds(info.duration) == pytest.approx(len(played) / played_rate)
    for frame in np.random.default_rng(0).choice(np.flatnonzero(real), 500):
        assert played[round(info.playback.to_playback_seconds(frame / info.sample_rate) * played_rate)] == real[frame]
