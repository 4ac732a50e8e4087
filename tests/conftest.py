import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import ssed
from ssed.demo.soundscape import write_soundscape

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Workers, and the commands that they start, inherit one thread each; more would only contend for the cores."""
    if config.getoption("numprocesses"):
        os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))


@pytest.fixture(scope="session", autouse=True)
def _isolate_state_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSED_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """`built_once(name, build)` gives a directory that `build` has filled once for all workers. Tests only read it."""
    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory if worker_id == "master" else base_directory.parent
    if cache := os.environ.get("SSED_TEST_CACHE"):  # keeps trained fixtures between pytest runs
        shared_directory = Path(cache)

    def get_directory(name, build):
        directory, marker = shared_directory / name, shared_directory / f"{name}.marker"
        with FileLock(shared_directory / f"{name}.lock"):
            if not marker.exists():
                shutil.rmtree(directory, ignore_errors=True)  # another worker's failed attempt
                directory.mkdir()
                build(directory)
                marker.touch()
        return directory

    return get_directory


@pytest.fixture(scope="session")
def soundscapes(built_once):
    def write(directory):
        for seed in range(6):
            write_soundscape(directory / f"synthetic-{seed}.wav", 20, seed)

    return built_once("soundscapes", write)


@pytest.fixture(scope="session")
def detector_file(soundscapes, built_once):
    """A small single-pass detector, trained for long enough that finding most calls does not hang on its seed."""
    overrides = {
        "MODEL.WIDTH": 0.5,
        "TRAINER.EPOCHS": 3,
        "TRAINER.STEPS_PER_EPOCH": 150,
        "TRAINER.BATCH_SIZE": 8,
        "TRAINER.REFIT": False,
    }
    return built_once("run", lambda out: ssed.train(data=soundscapes, out=out, overrides=overrides)) / "detector.ssed"


@pytest.fixture(scope="session")
def windowed_file(tmp_path_factory):
    from tests.windowed_detector import write_windowed_detector  # imports torch

    return write_windowed_detector(tmp_path_factory.mktemp("windowed") / "windowed.ssed")


@pytest.fixture(params=["detector_file", "windowed_file"])
def either_file(request):
    return request.getfixturevalue(request.param)
