import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssed.inference.batch.job import SUFFIXES
from ssed.inference.batch.names import choose_names


@pytest.mark.parametrize(
    "expected",
    [
        {"/x/a.wav": "a", "/x/b.WAV": "b"},
        {"/x/a.1.wav": "a.1", "/x/a.2.wav": "a.2"},
        {"/x/a.wav": "a.wav", "/x/a.flac": "a.flac"},
        {"/x/a.wav": "x/a", "/y/a.wav": "y/a", "/y/b.wav": "b"},
        {"/x/card/a.wav": "x/card/a", "/y/card/a.wav": "y/card/a"},
        {"/x/a.wav": "x/a", "/y/a.wav": "y/a", "/y/a.mp3": "a.mp3"},
        {"/x/a.wav": "a.wav~1", "/x/A.wav": "A.wav~2"},
        {"/x/a.wav": "a.wav~1", "/X/a.wav": "a.wav~2"},
        {"/x/Detections.wav": "Detections.wav", "/x/manifest.flac": "manifest.flac"},
        {"/x/a.wav": "a.wav", "/x/a.scores.wav": "a.scores.wav"},
        {"/x/a.wav": "a", "/x/a.txt": "a.txt", "/x/data": "data"},
    ],
)
def test_names_grow_only_as_far_as_needed(expected):
    assert choose_names(dict.fromkeys(expected, 1)) == expected


def test_a_name_from_an_earlier_run_is_not_reused():
    assert choose_names({"/y/a.wav": 1, "/x/b.mp3": 1}, [("/x/a.wav", "a"), ("/x/b.wav", "b")]) == {
        "/y/a.wav": "y/a",
        "/x/b.mp3": "b.mp3",
    }


directories = st.lists(st.sampled_from(["x", "X", "y", ".ssed"]), max_size=3)
stems = st.sampled_from(
    ["a", "A", "\xe9", "e\u0301", "a.wav", "a.scores", "a.Table.1.selections", "a.wav~1", "manifest"]
)
paths = st.builds(
    lambda parents, stem, suffix: "/".join(["", *parents, stem + suffix]),
    directories,
    stems,
    st.sampled_from([".wav", ".WAV", ".flac", ""]),
)


@settings(max_examples=200)
@given(st.lists(paths, unique=True, max_size=30), st.integers(0, 30))
def test_outputs_never_collide_over_two_runs(paths, first_run_count):
    names = choose_names(dict.fromkeys(paths[:first_run_count], 1))
    names |= choose_names(dict.fromkeys(paths[first_run_count:], 1), names.items())

    files = [
        "detections.csv",
        "manifest.csv",
        *(name + suffix for name in names.values() for suffix in SUFFIXES.values()),
    ]
    assert list(names) == paths
    assert len({unicodedata.normalize("NFC", file).lower() for file in files}) == len(files)
    assert not any(file.startswith("/") for file in files)
