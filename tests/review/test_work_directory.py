"""Reviewing from Python, without a server, and the stored files of a work directory."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ssed.demo.soundscape import write_soundscape
from ssed.errors import InputError, SsedError
from ssed.review import ReviewItem, estimate_precisions, find_least_certain_item, open_work_directory
from ssed.structures.events import Event

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_soundscape(Path("recordings/a.wav"), 30, 100)
    shutil.copy(ROOT / "tests/stored/format-1.ssed", "birds.ssed")


@pytest.fixture
def work():
    with open_work_directory("ssed-work") as work:
        yield work


def open_session(work):
    return work.open_session("birds.ssed", "recordings")


def test_the_documented_program_estimates_a_precision_without_web_libraries_or_torch():
    [program] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reviewing.md").read_text("utf-8"), re.S)
    program += "import sys; assert not {'ssed.web', 'fastapi', 'pydantic', 'torch'} & sys.modules.keys()"
    answers = "rejected\nunsure\n" + "accepted\n" * 100
    subprocess.run([sys.executable, "-c", program], input=answers, text=True, check=True)
    with open_work_directory("ssed-work") as work:
        assert work.read_selection() == (str(Path("birds.ssed").resolve()), [str(Path("recordings").resolve())])
        session = open_session(work)
        [estimate], count = estimate_precisions(session)["whistle"], len(session.get_detections(0, "whistle").onset)
    assert (estimate.true_positives, estimate.sample_size, estimate.unsure_count) == (count - 2, count - 1, 1)


def test_decisions_change_the_events_and_undo_restores_them(work):
    session = open_session(work)
    detections, item = session.get_events(0), find_least_certain_item(session, "whistle")
    corrected, added = item.event._replace(label="frog"), Event(0.5, 0.7, "toad")
    work.recorder.record_decision(session, item._replace(event=corrected), "accepted")
    work.recorder.record_decision(session, ReviewItem(0, added), "accepted")
    assert set(session.get_events(0)) == set(detections) - {item.event} | {corrected, added}
    assert find_least_certain_item(session, "whistle") != item
    assert not estimate_precisions(session)

    assert work.recorder.undo_decision(session) == ReviewItem(0, added, status="removed")
    assert work.recorder.undo_decision(session) == item
    assert session.get_events(0) == detections
    with pytest.raises(SsedError, match="nothing to undo"):
        work.recorder.undo_decision(session)


def test_an_invalid_status_is_rejected_before_it_is_written(work):
    session = open_session(work)
    with pytest.raises(ValueError, match="accepted, rejected, unsure, not 'yes'"):
        work.recorder.record_decision(session, find_least_certain_item(session, "whistle"), "yes")
    assert not work.reviews.path.exists()


def test_thresholds_are_stored_with_a_version_and_version_1_is_migrated(work):
    (session := open_session(work)).set_threshold("whistle", 0.9)
    work.save_thresholds(session)
    [path] = work.path.rglob("thresholds.json")
    assert json.loads(path.read_text())["version"] == 2
    assert open_session(work).decoder_config.thresholds["whistle"] == 0.9
    path.write_text('{"whistle": 0.8}')
    assert open_session(work).decoder_config.thresholds["whistle"] == 0.8


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 3, "inputs": []}', "newer ssed"),
        ('{"detector": "a"}', "damaged"),
        ("[]", "damaged"),
        ("", "damaged"),
    ],
)
def test_a_newer_or_damaged_selection_is_reported_by_its_path(work, content, message):
    (work.path / ".survey.json").write_text(content)
    with pytest.raises(InputError, match=rf"\.survey\.json: .*{message}"):
        work.read_selection()
