"""Real processes that are killed, interrupted, or run out of space."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ssed.errors import SsedError
from tests.inference.batch.fake_detector import read_files, read_label_files, read_rows, write_recording

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

OPTIONS = {"threshold": 0.2, "scores": True}


@pytest.fixture
def start_process(audio_directory, output_directory):
    """Return a function that starts a run with a fault, over three short recordings and then a long one."""
    for name in "abc":
        write_recording(audio_directory / f"{name}.wav", (0.5, 1, 0.75), (1.5, 2, 0.25))
    write_recording(audio_directory / "long.wav", seconds=100)
    processes = []

    def start_process(fault):
        command = [
            sys.executable,
            Path(__file__).with_name("fault_injection.py"),
            audio_directory,
            output_directory,
            fault,
        ]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def expected_files(start_process, run_infer, tmp_path):
    run_infer(out=tmp_path / "clean", **OPTIONS)
    return read_files(tmp_path / "clean")


def wait_until_exists(path, process):
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def test_a_run_holds_the_lock_until_it_is_killed_and_then_resumes(
    start_process, run_infer, output_directory, expected_files
):
    process = start_process("endless")
    wait_until_exists(output_directory / "c.txt", process)
    with pytest.raises(SsedError, match="locked by another `ssed infer`"):
        run_infer()
    process.kill()
    process.wait()
    assert read_files(output_directory).items() <= expected_files.items()

    summary = run_infer(**OPTIONS)

    assert (summary.scored, summary.unchanged) == (1, 3)
    assert read_files(output_directory) == expected_files
    assert not list((output_directory / ".ssed/scratch").iterdir())


def test_ctrl_c_stops_inside_a_recording_and_keeps_finished_results(start_process, run_infer, output_directory):
    process = start_process("endless")
    wait_until_exists(output_directory / "c.txt", process)
    process.send_signal(signal.SIGINT)

    assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert [row["status"] for row in read_rows(output_directory / "manifest.csv")] == [
        "done",
        "done",
        "done",
        "waiting",
    ]
    assert len(read_rows(output_directory / "detections.csv")) == 6
    assert run_infer(**OPTIONS).scored == 1


@pytest.mark.parametrize("fault", ["before rename", "after rename"])
def test_a_kill_among_the_renames_leaves_every_file_recognized_as_output(
    start_process, run_infer, output_directory, expected_files, fault
):
    run_infer(scores=True)
    before = read_files(output_directory)
    assert start_process(fault).wait() == -signal.SIGKILL
    assert read_files(output_directory) not in (before, expected_files)

    summary = run_infer(scores=True)

    assert (summary.scored, summary.failures) == (0, [])
    assert read_files(output_directory) == before


def test_edits_after_a_kill_are_kept_whether_or_not_the_rename_happened(start_process, run_infer, output_directory):
    run_infer(scores=True)
    assert start_process("after rename").wait() == -signal.SIGKILL
    for name in "abc":
        (output_directory / f"{name}.txt").write_text("edited")

    run_infer(**OPTIONS)
    run_infer(threshold=0.9)

    assert [read_label_files(output_directory)[f"{name}.txt"] for name in "abc"] == ["edited"] * 3


def test_a_full_disk_ends_the_run_and_the_same_command_resumes(
    start_process, run_infer, output_directory, expected_files
):
    assert "cannot write here" in start_process("full disk").communicate()[1].splitlines()[-1]
    assert read_files(output_directory).items() <= expected_files.items()
    assert not list((output_directory / ".ssed/scratch").iterdir())

    assert not run_infer(**OPTIONS).failures
    assert read_files(output_directory) == expected_files
