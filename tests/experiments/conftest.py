import pytest

from tests.data.recordings import record


@pytest.fixture
def data(tmp_path):
    """Twelve recordings from three sites on four days. Every one has a call, and one in three a rare song."""
    for number in range(12):
        labels = [(1, 2, "call"), *[(3, 4, "song")] * (number % 4 == 0)]
        record(tmp_path / "data" / f"site{number % 3}" / f"2024050{1 + number // 3}_06{number:02}00.wav", labels)
    return tmp_path / "data"
