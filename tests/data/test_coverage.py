import pytest

from ssed.data.corpus import load_corpus
from ssed.errors import InputError
from tests.data.factories import load_events, load_intervals, write_clock_labels, write_recording


def test_begin_and_end_delimit_annotated_intervals(tmp_path):
    markers = [(10, 10, "BEGIN"), (20, 20, "END"), (30, 31, "begin"), (39, 40, "End")]
    write_recording(tmp_path / "a.wav", [*markers, (1, 2, "owl"), (19, 21, "owl")], seconds=600)
    assert load_intervals(tmp_path) == [[(10, 20), (30, 40)]]
    assert load_events(tmp_path) == {"a.wav": [(19, 20, "owl")]}


@pytest.mark.parametrize(
    ("markers", "message"),
    [(["BEGIN"], "BEGIN at 0:00:00"), (["END", "BEGIN"], "END at 0:00:00"), (["BEGIN", "END", "BEGIN"], "0:00:02")],
)
def test_unpaired_marker_is_rejected(tmp_path, markers, message):
    write_recording(tmp_path / "a.wav", [(time, time, marker) for time, marker in enumerate(markers)])
    with pytest.raises(InputError, match=message):
        load_corpus(tmp_path)


def test_clustered_labels_in_a_long_recording_are_rejected(tmp_path):
    write_recording(tmp_path / "a.wav", [(time, time + 1, "owl") for time in range(10, 60, 10)], seconds=600)
    with pytest.raises(InputError, match=r"a\.txt: .*0:00:10 to 0:00:51.*BEGIN.*LABELS\.COVERAGE"):
        load_corpus(tmp_path)
    assert load_intervals(tmp_path, coverage="whole") == [[(0, 600)]]
    assert load_intervals(tmp_path, coverage="labelled") == [[(10, 51)]]


def test_one_label_in_the_first_minute_of_every_recording_is_rejected(tmp_path):
    for index in range(6):
        write_recording(tmp_path / f"{index}.wav", [(index * 9, index * 9 + 1, "owl")], seconds=600)
    with pytest.raises(InputError, match="background, or unannotated"):
        load_corpus(tmp_path)


def test_rare_events_and_short_clips_are_accepted(tmp_path):
    for index, times in enumerate([[5], [590], [300, 320], [40, 280, 555], []]):
        write_recording(tmp_path / f"{index}.wav", [(time, time + 1, "owl") for time in times], seconds=600)
    write_recording(tmp_path / "clip.wav", [(time, time + 0.5, "owl") for time in range(8)], seconds=60)
    assert load_intervals(tmp_path) == [[(0, 600)]] * 5 + [[(0, 60)]]


def test_clustered_clock_labels_in_a_long_recording_are_rejected(tmp_path):
    write_recording(tmp_path / "20240501_040000.wav", seconds=900)
    write_clock_labels(tmp_path, *((f"04:00:{second}0", f"04:00:{second}1") for second in range(5)))
    with pytest.raises(InputError, match="background, or unannotated"):
        load_corpus(tmp_path)
