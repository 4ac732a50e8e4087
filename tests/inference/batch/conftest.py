import pytest

from ssed.inference.batch import infer
from ssed.reports import report_activity
from tests.inference.batch.fake_detector import LevelDetector


@pytest.fixture
def audio_directory(tmp_path):
    (tmp_path / "audio").mkdir()
    return tmp_path.resolve() / "audio"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_infer(audio_directory, output_directory):
    """`infer` with the fake detector, from `audio_directory` into `output_directory`."""

    def run_infer(*inputs, detector=None, **options):
        return infer(detector or LevelDetector(), inputs or audio_directory, **{"out": output_directory, **options})

    return run_infer


@pytest.fixture
def count_reported(output_directory, tmp_path):
    """Return the recorded seconds and the events of the class "up" in the activity report of `output_directory`."""

    def count_reported():
        total = report_activity(output_directory, tmp_path / "report").total
        row = total[(total["class"] == "up") & (total.site == "")].iloc[0]
        return round(row.recorded_hours * 3600), row.events

    return count_reported
