import errno
from pathlib import Path

import pytest

from ssed.utils.atomic_write import write_atomically


def test_a_file_that_is_held_open_is_named_and_left_whole(tmp_path, monkeypatch):
    def refuse_as_windows_does(source, target):
        raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))

    path = tmp_path / "results.csv"
    path.write_text("old")
    monkeypatch.setattr(Path, "replace", refuse_as_windows_does)
    with pytest.raises(PermissionError, match="open in another program") as raised, write_atomically(path) as partial:
        partial.write_text("new")
    assert raised.value.filename == str(path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize("failing", ["the output", "an input"])
def test_an_error_names_the_file_that_the_user_knows(tmp_path, failing):
    path, source = tmp_path / "absent" / "results.csv", tmp_path / "input.csv"
    with pytest.raises(FileNotFoundError) as raised, write_atomically(path) as partial:
        partial.write_text(source.read_text() if failing == "an input" else "new")
    assert raised.value.filename == str(source if failing == "an input" else path)
