import pytest

from tests.data.factories import write_survey


@pytest.fixture
def data(tmp_path):
    return write_survey(tmp_path / "data")
