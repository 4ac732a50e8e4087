import pytest

import ssed
from ssed.data.corpus import LabelOptions, load_corpus
from ssed.data.datasets import find_annotated_segments
from ssed.data.prepare import prepare
from ssed.structures.scores import FrameGrid
from ssed.transforms.targets import TargetTransform
from tests.data.factories import RATE, write_recording

HEADER = "file,onset,offset,class,verified\n"


def get_targets(directory, **options):
    """Return, by class, a character for recording second of the only recording: 1, 0, or ? where it is masked."""
    (recording,) = load_corpus(directory, LabelOptions(**options)).recordings
    transform = TargetTransform(["owl", "fox"], FrameGrid(RATE, RATE, RATE), 0.5)
    targets, mask = transform(recording.events, recording.annotated_intervals, 0, 5)
    return [
        "".join(str(int(t)) if m else "?" for t, m in zip(*pair, strict=True))
        for pair in zip(targets.T, mask.T, strict=True)
    ]


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (["1,2,owl,1", "3,4,owl,0"], {}, ["01000", "00000"]),
        (["3,4,owl,0"], {}, ["???0?", "?????"]),
        (["3,4,Eule,0"], {"rename": {"Eule": "owl"}}, ["???0?", "?????"]),
        (["3,4,owl,0"], {"coverage": "whole"}, ["00000", "00000"]),
        (["0,0,BEGIN,1", "1,2,owl,1", "2,2,END,1", "3,4,fox,0"], {}, ["01???", "00?0?"]),
        (["1,3,owl,1", "2,4,owl,0"], {}, ["01100", "00000"]),
    ],
)
def test_a_rejected_row_is_a_negative_for_its_class(tmp_path, rows, options, expected):
    write_recording(tmp_path / "a.wav")
    (tmp_path / "verified.csv").write_text(HEADER + "".join(f"a.wav,{row}\n" for row in rows))
    assert get_targets(tmp_path, **options) == expected


def test_a_rejected_row_in_clock_time_is_a_negative(tmp_path):
    write_recording(tmp_path / "20240501_040000.wav")
    rows = [f"2024-05-01T04:00:0{start},2024-05-01T04:00:0{start + 1},owl,{int(start == 1)}\n" for start in (1, 3)]
    (tmp_path / "verified.csv").write_text("start,end,class,verified\n" + "".join(rows))
    assert get_targets(tmp_path) == ["01000", "00000"]


def test_a_rejection_overrides_the_unverified_original(tmp_path):
    write_recording(tmp_path / "a.wav", [(1, 2, "owl"), (3, 4, "owl")])
    (tmp_path / "verified.csv").write_text(f"{HEADER}a.wav,1,2,owl,1\na.wav,3,4,owl,0\n")
    assert get_targets(tmp_path) == ["01000", "00000"]


@pytest.fixture
def data(tmp_path):
    write_recording(tmp_path / "data/a.wav")
    write_recording(tmp_path / "data/b.wav", seconds=60)
    (tmp_path / "data/verified.csv").write_text(f"{HEADER}a.wav,1,2,owl,1\nb.wav,30,31,owl,0\n")
    return tmp_path / "data"


def test_training_segment_includes_the_context_of_a_rejected_row(data):
    segment = find_annotated_segments(load_corpus(data).recordings, RATE)[1]
    assert (segment.start, segment.stop) == (20 * RATE, 41 * RATE)


def test_evaluation_counts_a_false_positive_only_on_the_rejected_interval(tmp_path, data):
    (tmp_path / "predictions").mkdir()
    (tmp_path / "predictions/a.txt").write_text("1\t2\towl\n")
    (tmp_path / "predictions/b.txt").write_text("25\t26\towl\n30\t31\towl\n50\t51\towl\n")
    result = ssed.evaluate(None, data, predictions=tmp_path / "predictions")
    assert result.summary_metrics["Event F1"].value == pytest.approx(2 / 3)


def test_prepare_does_not_write_unannotated_audio_as_background(tmp_path, data):
    prepare(data, tmp_path / "prepared", overrides={"INPUT.VAL_FRACTION": 0})
    assert [path.name for path in (tmp_path / "prepared").rglob("*.wav")] == ["a-0001.wav"]
