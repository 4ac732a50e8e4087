import numpy as np
import pytest

from ssed.audio import open_audio
from ssed.data.corpus import LabelOptions, load_corpus
from ssed.data.label_matching import resolve_entries
from ssed.data.prepare import prepare
from ssed.errors import InputError
from tests.audio.factories import build_guano_chunk, write_wav

RATE = 25_600  # a gap marker of 256 samples plays for 10 ms
SOUND = np.random.default_rng(0).integers(1000, 3000, RATE)


def write_triggered(directory, labels, gap_seconds=60):
    """Write three 1 s sounds, which start at 0, 61 and 122 s and play at 0, 1.01 and 2.02 s."""
    marker = [*(1 if gap_seconds * 100 >> bit & 1 else -1 for bit in range(32)), *[0] * 224]
    path = write_wav(directory / "20240903_202615T.WAV", np.concatenate([SOUND, marker, SOUND, marker, SOUND]), RATE)
    path.with_suffix(".txt").write_text(labels)
    return path


def write_expanded(directory, labels):
    """Write 1 s of real time that plays for 10 s."""
    path = write_wav(directory / "bat.wav", SOUND, RATE // 10, after=build_guano_chunk("TE: 10"))
    path.with_suffix(".txt").write_text(labels)
    return path


def load_recording(directory, **options):
    (recording,) = load_corpus(directory, LabelOptions(**options)).recordings
    return recording


def get_times(intervals):
    return [(round(interval[0], 6), round(interval[1], 6)) for interval in intervals]


def test_labels_on_a_triggered_file_cover_their_sound(tmp_path):
    path = write_triggered(tmp_path, "1.21\t1.51\towl\n1.91\t2.12\twren\n")
    events = load_recording(tmp_path).events
    assert get_times(events) == [(61.2, 61.5), (61.9, 62), (122, 122.1)]
    with open_audio(path) as audio:
        assert all(audio.read(round(e.onset * RATE), round((e.offset - e.onset) * RATE)).all() for e in events)


def test_markers_that_span_gaps_are_not_split(tmp_path):
    write_triggered(tmp_path, "0.5\t1.11\tBEGIN\n1.21\t1.51\towl\n2.52\t2.52\tEND\n")
    assert get_times(load_recording(tmp_path).annotated_intervals) == [(0.5, 122.5)]


def test_gaps_do_not_make_labels_look_sparse(tmp_path):
    path = write_wav(tmp_path / "20240903_202615T.WAV", np.r_[SOUND, [1] * 16, [-1] * 16, [0] * 224], RATE)
    path.with_suffix(".txt").write_text("".join(f"0.{digit}\t0.{digit}5\towl\n" for digit in range(10)))
    assert load_recording(tmp_path).info.duration > 600


def test_times_frequencies_and_intervals_on_a_time_expanded_file(tmp_path):
    write_expanded(tmp_path, "1\t1\tBEGIN\n4\t5\tbat\n\\\t400\t800\n9\t9\tEND\n")
    recording = load_recording(tmp_path)
    assert get_times(recording.events) == [(0.4, 0.5)]
    assert (recording.events[0].low_hz, recording.events[0].high_hz) == (4000, 8000)
    assert get_times(recording.annotated_intervals) == [(0.1, 0.9)]


def test_labels_in_clock_time_are_real_and_convert_to_playback_time(tmp_path):
    write_triggered(tmp_path, "").with_suffix(".txt").unlink()
    (tmp_path / "table.csv").write_text("start,end,class\n2024-09-03T20:27:16.2,2024-09-03T20:27:16.5,owl\n")
    assert get_times(load_recording(tmp_path).events) == [(61.2, 61.5)]
    assert get_times(e.event for e in resolve_entries(tmp_path / "table.csv", tmp_path, LabelOptions())) == [
        (1.21, 1.51)
    ]


def test_converting_a_label_file_keeps_its_times(tmp_path):
    path = write_triggered(tmp_path, "1.91\t2.12\twren\n")
    assert get_times(e.event for e in resolve_entries(path.with_suffix(".txt"), tmp_path, LabelOptions())) == [
        (1.91, 2.12)
    ]


@pytest.mark.parametrize(
    ("write_recording", "labels", "expected"),
    [
        (write_triggered, "61.2\t61.5\towl\n", [(61.2, 61.5)]),
        (write_expanded, "0.1\t0.2\tbat\n0.7\t0.8\tbat\n", [(0.1, 0.2), (0.7, 0.8)]),
        (write_expanded, "0.1\t0.2\tbat\n\\\t4000\t8000\n", [(0.1, 0.2)]),
    ],
)
def test_labels_that_look_like_real_time_need_the_setting(tmp_path, write_recording, labels, expected):
    write_recording(tmp_path, labels)
    with pytest.raises(InputError, match=r"LABELS\.TIMELINE"):
        load_corpus(tmp_path)
    assert get_times(load_recording(tmp_path, timeline="real").events) == expected


def test_early_labels_can_be_confirmed_as_playback_time(tmp_path):
    write_expanded(tmp_path, "0.1\t0.2\tbat\n0.7\t0.8\tbat\n")
    assert get_times(load_recording(tmp_path, timeline="playback").events) == [(0.01, 0.02), (0.07, 0.08)]


@pytest.mark.parametrize("layout", ["clips", "events", "joined"])
@pytest.mark.parametrize(
    ("write_recording", "labels"), [(write_triggered, "1.26\t1.51\tBAT\n"), (write_expanded, "2.5\t5\tBAT\n")]
)
def test_prepared_labels_cover_the_same_samples(tmp_path, write_recording, labels, layout):
    write_recording(tmp_path / "data", labels)
    prepare(tmp_path / "data", tmp_path / "prepared", layout, overrides={"INPUT.VAL_FRACTION": 0})
    labelled = [(r.info, event) for r in load_corpus(tmp_path / "prepared").recordings for event in r.events]
    assert labelled
    for info, event in labelled:
        with open_audio(info.path) as audio:
            samples = audio.read(round(event.onset * RATE), round((event.offset - event.onset) * RATE))
        np.testing.assert_array_equal(samples * 2**15, SOUND[RATE // 4 : RATE // 2])
