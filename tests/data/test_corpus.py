from pathlib import Path

import pytest

from ssed.data.corpus import load_corpus
from ssed.errors import InputError
from ssed.utils import provenance
from tests.data.factories import OWL, load_events, load_intervals, write_recording

DATA = Path(__file__).parents[3] / "shared" / "data"


def test_empty_label_file_is_background_and_a_missing_one_is_not(tmp_path):
    write_recording(tmp_path / "a.wav", OWL)
    write_recording(tmp_path / "b.wav", [])
    write_recording(tmp_path / "c.wav")
    assert load_events(tmp_path) == {"a.wav": OWL, "b.wav": []}
    assert load_events(tmp_path, unlabelled="background") == {"a.wav": OWL, "b.wav": [], "c.wav": []}


def test_unreadable_recording_is_reported_and_invalid_label_file_raises(tmp_path):
    write_recording(tmp_path / "a.wav", OWL)
    write_recording(tmp_path / "b.wav", OWL).write_bytes(b"junk")
    assert [Path(error.path).name for error in load_corpus(tmp_path).unreadable] == ["b.wav"]
    (tmp_path / "a.txt").write_text("von,bis\n1,2\n")
    with pytest.raises(InputError, match=r"a\.txt: has neither"):
        load_corpus(tmp_path)


def test_duplicate_labels_in_two_formats_count_once(tmp_path):
    write_recording(tmp_path / "a.wav", OWL)
    (tmp_path / "a.csv").write_text("onset,offset,class\n1,2,owl\n3,4,wren\n")
    assert load_events(tmp_path) == {"a.wav": [*OWL, (3, 4, "wren")]}


def test_classes_are_renamed_and_classless_labels_are_masked_or_given_a_default(tmp_path):
    write_recording(tmp_path / "a.wav", [(1, 2, "Owl"), (1.5, 3, "")])
    assert load_events(tmp_path, rename={"Owl": "owl"}) == {"a.wav": OWL}
    assert load_intervals(tmp_path) == [[(0, 2), (3, 5)]]
    assert load_events(tmp_path, default_class="wren") == {"a.wav": [(1, 2, "Owl"), (1.5, 3, "wren")]}
    write_recording(tmp_path / "a.wav", [(1, 2, "")])
    with pytest.raises(InputError, match=r"LABELS\.DEFAULT_CLASS"):
        load_corpus(tmp_path)


def test_times_in_the_wrong_unit_are_rejected(tmp_path):
    write_recording(tmp_path / "a.wav", [(1000, 2000, "owl"), (3000, 4000, "owl")])
    with pytest.raises(InputError, match="2 of 2 labels start after the end"):
        load_corpus(tmp_path)


def test_directory_per_class(tmp_path):
    for name in ("great tit/a.wav", "フクロウ/2024/b.wav", "Background/c.wav"):
        write_recording(tmp_path / name)
    (tmp_path / "notes.txt").write_text("From the archive\n")
    assert load_events(tmp_path) == {
        "Background/c.wav": [],
        "great tit/a.wav": [(0, 5, "great tit")],
        "フクロウ/2024/b.wav": [(0, 5, "フクロウ")],
    }


def test_directories_of_unlabelled_sites_are_not_classes(tmp_path):
    write_recording(tmp_path / "test/north/a.wav")
    with pytest.raises(InputError, match="no recording has labels"):
        load_corpus(tmp_path)
    write_recording(tmp_path / "test/south/a.wav")
    write_recording(tmp_path / "train/a.wav", OWL)
    assert load_events(tmp_path) == {"train/a.wav": OWL}


def test_unedited_detections_are_not_ground_truth(tmp_path):
    labels = write_recording(tmp_path / "a.wav", [(1.125, 2.5, "detected")]).with_suffix(".txt")
    provenance.record_output_digests([provenance.compute_file_digest(labels)])
    with pytest.raises(InputError, match=r"unedited ssed output.*LABELS\.TRUST_DETECTIONS"):
        load_corpus(tmp_path)
    assert load_events(tmp_path, trust_detections=True) == {"a.wav": [(1.125, 2.5, "detected")]}
    (tmp_path / "predictions").mkdir()
    labels.rename(tmp_path / "predictions/a.txt")
    write_recording(tmp_path / "a.wav", OWL)
    assert load_events(tmp_path) == {"a.wav": OWL}


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the shared data")
def test_real_corpora_load_with_the_expected_times():
    dolphins = load_events(DATA / "dolphins")
    assert len(dolphins) == 10
    assert dolphins["sample_220925_223510.flac"][0] == (9.931, 10, "Odontocete whistle")
    assert (0, 1.703, "Odontocete whistle") in dolphins["sample_220925_223520.flac"]
    (upcalls,) = load_events(DATA / "right-whale").values()
    assert (len(upcalls), upcalls[0], upcalls[-1]) == (18, (191, 193, "RIWH"), (836, 838, "RIWH"))
    clips = load_events(DATA / "esc10/test")
    assert len(clips) == 80
    assert all(rows == [(0, pytest.approx(5, abs=0.2), name.split("/")[0])] for name, rows in clips.items())
