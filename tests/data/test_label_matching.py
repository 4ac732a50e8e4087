import pytest

from ssed.data.corpus import load_corpus, read_classes
from ssed.errors import InputError
from tests.data.factories import OWL, load_events, write_recording


@pytest.mark.parametrize(
    "name",
    ["a.1.txt", "A.1.CSV", "a.1.wav.csv", "a.1.Table.1.selections.txt", "a.1.BirdNET.results.csv", "labels/a.1.tsv"],
)
def test_label_files_pair_by_name(tmp_path, name):
    write_recording(tmp_path / "a.1.WAV")
    unlabelled = write_recording(tmp_path / "a.wav")
    (tmp_path / "labels").mkdir()
    (tmp_path / name).write_text("onset,offset,class\n1,2,owl\n")
    assert load_events(tmp_path) == {"a.1.WAV": OWL}
    assert load_corpus(tmp_path).unlabelled == [unlabelled]


@pytest.mark.parametrize(
    "name", ["a_1.audacity.txt", "a_1 - final v2.csv", "a_1.wav.checked.txt", "a_1_v2.txt", "labels/A_1 (copy).tsv"]
)
def test_label_file_matches_the_longest_prefix(tmp_path, name):
    write_recording(tmp_path / "a_1.wav")
    write_recording(tmp_path / "a.wav")
    (tmp_path / "labels").mkdir()
    (tmp_path / name).write_text("onset,offset,class\n1,2,owl\n")
    assert load_events(tmp_path) == {"a_1.wav": OWL}


def test_prefix_does_not_match_backups_notes_or_other_recordings(tmp_path):
    write_recording(tmp_path / "a.wav", OWL)
    write_recording(tmp_path / "b.wav")
    write_recording(tmp_path / "moved/b_north.wav")
    for name in ("a_old.txt", "b_2.txt", "b_c.txt", "b_north.txt"):
        (tmp_path / name).write_text("3\t4\twren\n")
    (tmp_path / "b_notes.txt").write_text("Windy\n")
    (tmp_path / "b_log.txt").touch()
    assert load_events(tmp_path) == {"a.wav": OWL}


def test_row_for_a_missing_site_does_not_match_another_site(tmp_path, caplog):
    write_recording(tmp_path / "north/a.wav")
    write_recording(tmp_path / "north/b.wav")
    (tmp_path / "all.csv").write_text("file,onset,offset,class\nD:/north/a.wav,1,2,owl\nD:/south/b.wav,1,2,fox\n")
    assert load_events(tmp_path) == {"north/a.wav": OWL}
    assert "south/b.wav" in caplog.text


def test_other_files_are_skipped_and_unmatched_label_files_are_logged(tmp_path, caplog):
    write_recording(tmp_path / "a.wav", OWL)
    other_files = {
        "classes.txt": "owl\nwren\n",
        "README.txt": 'Two nights, "mostly\n1,2,3\n',
        "a.csv": "Windy, with some rain\n",
        "a.scores.csv": "onset,offset,owl\n0,1,0.5\n",
        "recordings.csv": "file,start,duration,habitat\na.wav,2024-05-01 04:00,5,forest\n",
        "a.2.txt": "3\t4\twren\n",
    }
    for name, content in other_files.items():
        (tmp_path / name).write_text(content)
    assert load_events(tmp_path) == {"a.wav": OWL}
    assert "a.2.txt: pairs with no recording" in caplog.text
    assert read_classes(tmp_path / "classes.txt") == ["owl", "wren"]


def test_labels_of_a_deleted_recording_do_not_match_the_same_name_at_another_site(tmp_path):
    write_recording(tmp_path / "north/a.wav", OWL).unlink()
    write_recording(tmp_path / "north/b.wav", OWL)
    write_recording(tmp_path / "south/a.wav")
    assert load_events(tmp_path) == {"north/b.wav": OWL}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("north/all.csv", "file,onset,offset,class\na.wav,1,2,owl\n"),
        ("all.csv", "file,onset,offset,class\nnorth/a.wav,1,2,owl\n"),
        ("north/labels/a.txt", "1\t2\towl\n"),
        ("labels/north/a.txt", "1\t2\towl\n"),
    ],
)
def test_labels_in_another_directory_do_not_match_the_same_name_at_another_site(tmp_path, name, content):
    write_recording(tmp_path / "north/b.wav", OWL)
    write_recording(tmp_path / "south/a.wav")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    assert load_events(tmp_path) == {"north/b.wav": OWL}


def test_one_table_matches_many_recordings(tmp_path, caplog):
    for name in ("north/a.flac", "south/a.wav", "south/b.wav", "south/c.wav"):
        write_recording(tmp_path / name)
    table = tmp_path / "all.csv"
    table.write_text(
        "file,onset,offset,class\nE:\\x\\North\\a.wav,1,2,owl\nsouth/a.wav,3,4,wren\nb,,,\nd.wav,1,2,owl\n"
    )
    assert load_events(tmp_path) == {"north/a.flac": OWL, "south/a.wav": [(3, 4, "wren")], "south/b.wav": []}
    assert "'d.wav'" in caplog.text
    table.write_text("file,onset,offset,class\na,1,2,owl\n")
    with pytest.raises(InputError, match="add its directory"):
        load_corpus(tmp_path)


def test_raven_selection_continues_in_the_next_file(tmp_path):
    write_recording(tmp_path / "a.wav")
    write_recording(tmp_path / "b.wav")
    (tmp_path / "a.Table.1.selections.txt").write_text(
        "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tTag\n4\t6\ta.wav\t4\tx\n8\t9\tb.wav\t3\ty\n"
    )
    assert load_events(tmp_path) == {"a.wav": [(4, 5, "x")], "b.wav": [(0, 1, "x"), (3, 4, "y")]}


def test_table_with_unknown_columns_is_logged(tmp_path, caplog):
    write_recording(tmp_path / "a.wav", OWL)
    (tmp_path / "survey.csv").write_text("Aufnahme,Anfang,Schluss,Art\na.wav,3,4,wren\n")
    assert load_events(tmp_path) == {"a.wav": OWL}
    assert "survey.csv" in caplog.text and "skipped" in caplog.text
