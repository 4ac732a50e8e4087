"""A real Dask scheduler and two workers, in separate processes, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from distributed import Client


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


@contextmanager
def loopback_cluster(directory):
    """The processes run in `directory`, so the client's relative paths are invalid in them."""
    directory.mkdir()
    with ExitStack() as stack:

        def start_dask(*arguments):
            options = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            command = [sys.executable, "-m", "dask", *arguments, *options, "--scheduler-file", "scheduler.json"]
            process = stack.enter_context(subprocess.Popen(command, cwd=directory))
            stack.callback(process.kill)
            return process

        scheduler = start_dask("scheduler", "--port", "0")
        options = "--no-nanny", "--nthreads", "1", "--local-directory", "."
        processes = {name: start_dask("worker", "--name", name, *options) for name in ("one", "two")}
        file = directory / "scheduler.json"
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
            workers = {address: processes[info["name"]] for address, info in client.scheduler_info()["workers"].items()}

            def kill_busy_worker():
                busy = wait_until(lambda: [address for address, tasks in client.processing().items() if tasks])
                workers[busy[0]].kill()

            yield SimpleNamespace(address=address, scheduler=scheduler, kill_busy_worker=kill_busy_worker)
