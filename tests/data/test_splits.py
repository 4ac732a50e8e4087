import json
import random
import shutil

import pytest

from ssed.data.annotated import count_events
from ssed.data.holdout import select_stratified_subset
from ssed.data.splits import load_split
from ssed.errors import InputError
from tests.data.factories import RATE, generate_noise, get_names, write_recording


def get_min_gap(split, get_start=lambda path: 0):
    """Return the smallest distance between a training and a validation interval; negative if they overlap."""
    train, val = (
        [
            (get_start(r.info.path) + s.onset, get_start(r.info.path) + s.offset)
            for r in subset
            for s in r.annotated_intervals
        ]
        for subset in (split.train, split.val)
    )
    return min(max(a[0] - b[1], b[0] - a[1]) for a in train for b in val)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    for name in ("owl", "wren", "tit", ""):
        for index in range(10):
            write_recording(directory / f"{name}{index}.wav", [(1, 2, name)] if name else [], seconds=3)
    write_recording(directory / "rare.wav", [(1, 2, "Owl ")], seconds=3)
    return directory


def test_classes_and_background_are_stratified(clips):
    split = load_split(clips, val_fraction=0.2)
    assert split.classes == ["Owl", "owl", "tit", "wren"]
    assert count_events(split.val) == {"owl": 2, "wren": 2, "tit": 2}
    assert sum(not recording.events for recording in split.val) == 2
    assert get_names(split.train).isdisjoint(get_names(split.val))
    assert len(split.train) + len(split.val) == 41


def test_fingerprint_depends_on_the_seed_and_not_on_the_path(clips, tmp_path):
    moved = shutil.copytree(clips, tmp_path / "moved")
    split = load_split(clips, seed=1)
    assert split.fingerprint == load_split(moved, seed=1).fingerprint != load_split(clips, seed=2).fingerprint
    (moved / "rare.txt").write_text("1\t2.5\tOwl\n")
    assert split.fingerprint != load_split(moved, seed=1).fingerprint
    split.save(tmp_path / "split.json")
    assert {entry["file"] for entry in json.loads((tmp_path / "split.json").read_text())["val"]} == get_names(split.val)


def test_split_file_is_read_with_or_without_a_version(clips, tmp_path):
    split, path = load_split(clips), tmp_path / "split.json"
    stored = split.to_dict()
    for version in ({"version": stored.pop("version")}, {}):
        path.write_text(json.dumps(stored | version))
        assert split.read_saved_paths(path)["val"] == {recording.info.path for recording in split.val}
    path.write_text(json.dumps(stored | {"version": 2}))
    with pytest.raises(InputError, match="newer ssed"):
        split.read_saved_paths(path)


def test_zero_fraction_gives_no_validation(clips):
    split = load_split(clips, val_fraction=0)
    assert (len(split.train), split.val) == (41, [])


def test_summary_counts_events_and_lists_similar_names(clips):
    split = load_split(clips, val_fraction=0.2, classes=["wren", "owl", "crow"])
    assert count_events(split.train)["tit"]  # other classes are kept
    summary = split.format_summary()
    assert [line.split() for line in summary.splitlines()[:2]] == [["class", "train", "val"], ["wren", "8", "2"]]
    assert "'Owl' and 'owl' differ only by case" in summary
    assert "No training events of crow" in summary
    with pytest.raises(InputError, match="'Wren'; it has 'wren'"):
        load_split(clips, classes=["Wren"])


@pytest.mark.parametrize("seed", range(5))
def test_stratification_balances_classes_that_occur_together(seed):
    rng = random.Random(seed)
    units = [{name: rng.randint(1, 20) for name in rng.sample(range(20), 2)} for _ in range(100)]
    selected = select_stratified_subset(units, 0.2, seed)
    for name in range(20):
        held_out = sum(units[unit].get(name, 0) for unit in selected) / sum(unit.get(name, 0) for unit in units)
        assert 0.05 < held_out < 0.4


@pytest.mark.parametrize("seconds", [30, 900])
def test_one_recording_is_split_by_time_with_a_gap(tmp_path, seconds):
    write_recording(tmp_path / "a.wav", [(time, time + 0.7, "ab"[time % 2]) for time in range(seconds)], seconds)
    split = load_split(tmp_path, val_fraction=0.2)
    assert get_min_gap(split) >= (3 if seconds > 100 else 1)
    for name in "ab":
        assert count_events(split.val)[name] == pytest.approx(0.1 * seconds, rel=0.34)
        assert count_events(split.train)[name] >= 0.3 * seconds
    assert all(event.offset - event.onset == pytest.approx(0.7) for event in split.val[0].events)


def test_annotated_intervals_are_not_cut(tmp_path):
    labels = [
        (t + a, t + b, name)
        for t in range(0, 1500, 100)
        for a, b, name in [(0, 0, "BEGIN"), (5, 6, "owl"), (20, 20, "END")]
    ]
    write_recording(tmp_path / "a.wav", labels, 1500)
    split = load_split(tmp_path, val_fraction=0.2)
    assert [s.offset - s.onset for s in split.val[0].annotated_intervals] == [20] * 3
    assert [s.offset - s.onset for s in split.train[0].annotated_intervals] == [20] * 12


@pytest.mark.parametrize(("period", "duration"), [(4, 1), (120, 120)])
def test_one_long_recording_per_class_puts_every_class_in_both_subsets(tmp_path, period, duration):
    for name in "abcde":
        write_recording(
            tmp_path / f"{name}.wav", [(time, time + duration, name) for time in range(0, 120, period)], 120
        )
    split = load_split(tmp_path)
    assert set(count_events(split.train)) == set(count_events(split.val)) == set("abcde")


def cut_into_clips(directory, source, seed, seconds):
    samples = generate_noise(seconds, seed)
    for index, start in enumerate(range(0, seconds - 5, 5)):
        path = write_recording(directory / f"{source}_{index}.wav", samples=samples[start * RATE : (start + 10) * RATE])
        path.with_suffix(".csv").write_text(",class,onset,offset\n0,owl,1,2\n1,owl,6,7\n")


def test_overlapping_clips_stay_with_their_recording(tmp_path):
    for seed, source in enumerate("abcde"):
        cut_into_clips(tmp_path / "train", source, seed, 30)
    split = load_split(tmp_path)
    assert (len(split.val), len({name[0] for name in get_names(split.val)})) == (5, 1)


def test_overlapping_clips_of_one_recording_are_split_with_a_gap(tmp_path):
    cut_into_clips(tmp_path, "a", 0, 200)
    split = load_split(tmp_path)
    assert get_min_gap(split, lambda path: 5 * int(path.stem[2:])) > 2
    assert count_events(split.train)["owl"] > 3 * count_events(split.val)["owl"] > 0


def test_subset_directories_are_kept_but_val_excludes_copies_of_train(tmp_path):
    for seed, subset in enumerate(("train", "val", "test")):
        cut_into_clips(tmp_path / subset, subset, seed, 15)
    write_recording(tmp_path / "val/copy.wav", [(1, 2, "owl")], samples=generate_noise(15, 0)[: 10 * RATE])
    split = load_split(tmp_path)
    assert [get_names(subset) for subset in split.subsets.values()] == [
        {f"{p}_0.wav", f"{p}_1.wav"} for p in split.subsets
    ]
    assert "copy.wav" in split.format_summary()


def test_point_labels_alone_give_a_split(tmp_path):
    write_recording(tmp_path / "a.wav", [(1, 1, "owl")])
    assert load_split(tmp_path).classes == ["owl"]
