"""Events, errors and termination of a real child process. The targets are small functions, and load no torch."""

import os
from importlib import import_module
from pathlib import Path
from threading import Event

import pytest

from ssed.errors import RunMismatchError, SsedError
from ssed.training.process import run_training_process
from ssed.training.progress import TrainingProgress

PROGRESS = TrainingProgress("training", False, 1, 2, 3, 6)


@pytest.fixture
def targets(monkeypatch):
    """Imported as a top-level module, because an installed package named `tests` hides this one from the child."""
    monkeypatch.syspath_prepend(directory := Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (directory, directory.parents[1]))))
    return import_module("process_targets")


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "log"


def test_events_reach_the_callback_and_output_reaches_the_log(targets, log_path):
    events = []
    for text in ("first", "sécond"):
        run_training_process(targets.report_progress, [text, PROGRESS], log_path, events.append)
    assert events == [PROGRESS, PROGRESS]
    assert log_path.read_text(encoding="utf-8") == "first\nsécond\n"


def test_an_error_keeps_its_type_and_attributes(targets, log_path):
    error = RunMismatchError("run", "differs")
    error.differences = ["TRAINER.EPOCHS"]
    with pytest.raises(RunMismatchError, match="run: differs") as raised:
        run_training_process(targets.raise_error, [error], log_path)
    assert raised.value.differences == error.differences
    assert log_path.read_text() == "error: run: differs\n"


def test_a_crash_is_reported_with_its_cause(targets, log_path):
    with pytest.raises(SsedError, match="KeyError: 'loss'"):
        run_training_process(targets.raise_error, [KeyError("loss")], log_path)
    assert "Traceback" in log_path.read_text()
    with pytest.raises(SsedError, match="killed by signal 9"):
        run_training_process(targets.kill_self, [], log_path)


def test_the_stop_event_ends_a_blocked_child(targets, log_path):
    stop_event, process_ids = Event(), []

    def request_stop(process_id):
        process_ids.append(process_id)
        stop_event.set()

    with pytest.raises(SsedError, match="exited with status 1"):
        run_training_process(targets.block_forever, [], log_path, request_stop, stop_event)
    with pytest.raises(ProcessLookupError):
        os.kill(process_ids[0], 0)
