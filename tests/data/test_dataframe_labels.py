import pandas as pd
import pytest

from ssed.config import build_config
from ssed.data.build import build_split
from ssed.data.corpus import load_corpus, read_classes
from ssed.errors import ConfigError, InputError
from tests.data.factories import write_recording

LABELS = pd.DataFrame(
    {"file": ["a.wav", "site/b.wav", "c.wav"], "onset": [1, 0.1 + 0.2, None], "offset": [2, 3, None]}
    | {"class": ["owl", 'wren "x"', None]}
)


@pytest.fixture
def directory(tmp_path):
    for name in ("a.wav", "site/b.wav", "c.wav", "unlabelled.wav"):
        write_recording(tmp_path / name)
    return tmp_path


def test_dataframe_gives_the_same_split_as_its_csv_file(directory):
    config = build_config({"DATASET_DIR": str(directory)})
    from_dataframe = build_split(config, labels=LABELS)
    LABELS.to_csv(directory / "labels.csv", index=False)
    assert from_dataframe == build_split(config)
    assert from_dataframe.classes == ["owl", 'wren "x"']


def test_dataframe_replaces_label_files_and_may_use_other_column_names_or_an_index(directory):
    (directory / "a.txt").write_text("3\t4\tfox\n")
    labels = pd.DataFrame({"filename": [directory / "a.wav"], "start_time": [1.0], "end_time": [2.0], "label": ["owl"]})
    for table in (labels, labels.set_index(["filename", "start_time", "end_time"])):
        (recording,) = load_corpus(directory, labels=table).recordings
        assert (recording.info.path.name, [event[:3] for event in recording.events]) == ("a.wav", [(1, 2, "owl")])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS.drop(columns="file"), "no 'file' column"),
        (LABELS.drop(columns="onset"), "no 'onset' and 'offset' columns"),
        (pd.DataFrame(), "no 'onset' and 'offset' columns"),
        (LABELS[:0], "none of its 0 rows"),
        (LABELS.assign(file="missing.wav"), "none of its 3 rows"),
        (LABELS.assign(onset=[1, 4, None]), "DataFrame>: line 3: "),
        ([("a.wav", 1, 2, "owl")], "must be a pandas DataFrame, not list"),
    ],
)
def test_invalid_dataframe_is_rejected(directory, labels, message):
    with pytest.raises(InputError, match=message):
        load_corpus(directory, labels=labels)


def test_classes_are_a_file_or_an_iterable_of_names(tmp_path):
    path = tmp_path / "classes.txt"
    path.write_text("wren\nowl\nwren\n")
    for classes in (path, str(path), ["wren", "owl", "wren"], ("wren", " owl"), pd.Series(["wren", "owl"]).unique()):
        assert read_classes(classes) == ["wren", "owl"]
    assert read_classes({"wren", "owl"}) == ["owl", "wren"]
    for classes in ([], [""], [1, 2]):
        with pytest.raises(ConfigError, match="non-empty strings"):
            read_classes(classes)
    with pytest.raises(InputError, match="or a list of names"):
        read_classes("owl")
