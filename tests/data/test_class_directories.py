import pytest

from ssed.config import build_config
from ssed.data.build import build_split
from ssed.data.corpus import LabelOptions, load_corpus
from ssed.errors import UnconfirmedClassDirectoriesError
from tests.data.factories import write_recording


def load_classes(directory, **options):
    recordings = load_corpus(directory, LabelOptions(**options)).recordings
    return {r.info.path.parent.relative_to(directory).as_posix(): [e.label for e in r.events] for r in recordings}


def write_recordings(directory, subdirectories, names=("a", "b"), seconds=2):
    for subdirectory in subdirectories:
        for name in names:
            write_recording(directory / subdirectory / f"{name}.wav", seconds=seconds)


@pytest.mark.parametrize(
    "expected",
    [
        {"owl": ["owl"], "-owl": [], "Noise": [], "silence": [], "fox,owl": ["fox", "owl"], "fox,-owl": ["fox"]},
        {"Owl, Tawny": ["Owl, Tawny"], "fox": ["fox"], "fox, wren": ["fox", "wren"]},
        {"train_audio/robin": ["robin"], "train_audio/wren": ["wren"], "unlabeled_soundscapes": None},
        {"export/robin": ["robin"], "export/wren": ["wren"], "test_soundscapes": None},
        {"v2/audio/robin": ["robin"], "v2/audio/wren/2024": ["wren"], "v2/background": []},
        {"set/train/robin": ["robin"], "set/train/wren": ["wren"], "set/test/wren": None},
        {"fold1/robin": ["robin"], "fold2/wren": ["wren"], "recordings": None},
        {"owl/2023": ["owl"], "owl/2024": ["owl"], "background": []},
        {"train/train": ["train"], "train/car": ["car"], "test/car": ["car"]},
        {"0": ["0"], "1": ["1"]},
    ],
)
def test_directory_layouts(tmp_path, expected):
    write_recordings(tmp_path, expected)
    assert load_classes(tmp_path) == {name: classes for name, classes in expected.items() if classes is not None}


def test_rename_overrides_the_naming_conventions(tmp_path):
    write_recordings(tmp_path, ["noise", "a,b", "wind"])
    rename = {"noise": "noise", "a,b": "ab", "wind": "background"}
    assert load_classes(tmp_path, rename=rename) == {"noise": ["noise"], "a,b": ["ab"], "wind": []}


@pytest.mark.parametrize(
    ("subdirectories", "names", "seconds", "evidence"),
    [
        (["marsh", "wood"], ["20240501_040000", "20240501_043000"], 2, "start times"),
        (["marsh/Data", "wood/Data"], ["S4A03895_20190522_000000"], 10, "start times"),
        (["marsh", "wood"], ["a"], 60, "long"),
        (["site1", "site2"], ["a"], 2, "'site1'"),
        (["2024-05-01", "2024-05-02"], ["a"], 2, "'2024-05-01'"),
    ],
)
def test_a_survey_needs_confirmation(tmp_path, subdirectories, names, seconds, evidence):
    write_recordings(tmp_path, subdirectories, names, seconds)
    with pytest.raises(UnconfirmedClassDirectoriesError, match=rf"{evidence}.*LABELS\.CLASS_DIRECTORIES"):
        load_corpus(tmp_path)
    split = build_split(build_config({"DATASET_DIR": str(tmp_path), "LABELS.CLASS_DIRECTORIES": True}))
    assert split.classes == [name.split("/")[0] for name in subdirectories]


def test_a_survey_beside_directories_of_clips_needs_confirmation(tmp_path):
    write_recordings(tmp_path, ["owl", "fox", "wren"])
    write_recordings(tmp_path, ["marsh"], seconds=60)
    with pytest.raises(UnconfirmedClassDirectoriesError):
        load_corpus(tmp_path)


@pytest.mark.parametrize("name", ["male1/a.eaf", "male2/b.wav.json", "Annotation.xml", "labels/deleted.txt"])
def test_unread_label_files_need_confirmation(tmp_path, name):
    write_recordings(tmp_path, ["male1", "male2"])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("0\t1\tsong\n")
    with pytest.raises(UnconfirmedClassDirectoriesError, match=name):
        load_corpus(tmp_path)
    assert load_classes(tmp_path, class_directories=True) == {"male1": ["male1"], "male2": ["male2"]}


def test_an_unrecognized_table_needs_confirmation_only_if_it_has_time_intervals(tmp_path):
    write_recordings(tmp_path, ["marsh", "wood"])
    (tmp_path / "table.csv").write_text("Aufnahme;Breite;Laenge\nmarsh/a.wav;12,5;77,5\n")
    assert load_corpus(tmp_path).directory_classes == ("marsh", "wood")
    (tmp_path / "table.csv").write_text("Aufnahme;Anfang;Schluss;Art\nmarsh/a.wav;0,5;1,5;Eule\n")
    with pytest.raises(UnconfirmedClassDirectoriesError, match=r"table\.csv"):
        load_corpus(tmp_path)


def test_clips_need_no_confirmation_and_are_noted_in_the_summary(tmp_path):
    write_recordings(tmp_path, ["owl", "fox"], [f"20240501_040000_{start}.0s_{start + 3}.0s" for start in (3, 9)], 3)
    write_recordings(tmp_path, ["background"], ["20240501_040000", "20240501_043000"], 60)
    (tmp_path / "info.json").write_text("{}")
    split = build_split(build_config({"DATASET_DIR": str(tmp_path)}))
    assert split.classes == ["fox", "owl"]
    assert "Directory names were taken as classes" in split.format_summary()
