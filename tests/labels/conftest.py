import pytest

from ssed.labels import read_labels


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, column=None, name="labels.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(path, column)

    return write_and_read
