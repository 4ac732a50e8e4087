import shutil

import pytest

from ssed.config import load_config
from ssed.data.build import build_split
from ssed.errors import SsedError
from ssed.structures.intervals import merge_intervals, subtract_intervals, sum_durations
from tests.data.factories import write_recording


def load_test_split(data, **keys):
    return build_split(load_config(None, {"DATASET_DIR": str(data), "INPUT": keys}))


def get_paths(recordings):
    return {recording.info.path for recording in recordings}


@pytest.mark.parametrize(
    ("group_by", "key"),
    [("recording", lambda path: path), ("folder", lambda path: path.parent), ("day", lambda path: path.name[:8])],
)
def test_every_group_is_held_out_once_and_never_tuned_on(data, group_by, key):
    folds = [load_test_split(data, FOLDS=3, FOLD=index, GROUP_BY=group_by) for index in (1, 2, 3)]
    assert sorted(path for fold in folds for path in get_paths(fold.test)) == sorted(data.rglob("*.wav"))
    for fold in folds:
        assert fold.test and fold.val and fold.classes == ["call", "song"]
        assert set(map(key, get_paths(fold.test))).isdisjoint(map(key, get_paths([*fold.train, *fold.val])))


def test_folds_balance_a_rare_class(data):
    for index in (1, 2, 3):
        test = load_test_split(data, FOLDS=3, FOLD=index).test
        assert (len(test), sum(event.label == "song" for recording in test for event in recording.events)) == (4, 1)


def test_sites_come_from_the_deployments_table(data, tmp_path):
    (table := tmp_path / "sites.csv").write_text("folder,site\nsite0,north\nsite1,north\nsite2,south\n")
    settings = {"DATASET_DIR": str(data), "LABELS.DEPLOYMENTS": str(table), "INPUT.FOLDS": 2, "INPUT.GROUP_BY": "site"}
    folds = [build_split(load_config(None, settings | {"INPUT.FOLD": index})) for index in (1, 2)]
    assert sorted(len(fold.test) for fold in folds) == [4, 8]


def test_a_copy_stays_with_its_original(data):
    for file in data.glob("site0/20240501*"):
        shutil.copy(file, data / "site1" / f"copy{file.suffix}")
    for index in (1, 2):
        held_out = {
            path.parent.name for path in get_paths(load_test_split(data, FOLDS=2, FOLD=index, GROUP_BY="folder").test)
        }
        assert held_out in ({"site0", "site1"}, {"site2"})


def test_test_directory_is_excluded_from_folds(tmp_path):
    for name in "train/a", "train/b", "train/c", "val/d", "test/e":
        write_recording(tmp_path / f"{name}.wav", [(1, 2, "call")])
    fold = load_test_split(tmp_path, FOLDS=2)
    assert {path.stem for subset in fold.subsets.values() for path in get_paths(subset)} == set("abcd")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"FOLD": 2}, "set INPUT.FOLDS too"),
        ({"FOLDS": 3, "FOLD": 4}, "from 1 to INPUT.FOLDS"),
        ({"FOLDS": 5, "GROUP_BY": "day"}, "only 4 groups"),
        ({"FOLDS": 2, "GROUP_BY": "site"}, "has no site"),
    ],
)
def test_impossible_folds_are_rejected(data, keys, message):
    with pytest.raises(SsedError, match=message):
        load_test_split(data, **keys)


def test_label_fractions_are_nested(data):
    write_recording(data / "long.wav", [(start, start + 1, "call") for start in range(5, 400, 10)], seconds=400)
    full_split, larger = load_test_split(data), None
    for fraction in (0.5, 0.25, 0.1):
        subsampled = load_test_split(data, LABEL_FRACTION=fraction)
        intervals_by_path = {
            recording.info.path: merge_intervals(recording.annotated_intervals) for recording in subsampled.train
        }
        assert (
            0
            <= sum(map(sum_durations, intervals_by_path.values()))
            - fraction * sum(sum_durations(recording.annotated_intervals) for recording in full_split.train)
            < 20
        )
        assert {event.label for recording in subsampled.train for event in recording.events} == {"call", "song"}
        assert (
            subsampled.held_out_fingerprint == full_split.held_out_fingerprint
            and subsampled.fingerprint != full_split.fingerprint
        )
        assert not larger or not any(
            subtract_intervals(intervals, larger[path]) for path, intervals in intervals_by_path.items()
        )
        larger = intervals_by_path
