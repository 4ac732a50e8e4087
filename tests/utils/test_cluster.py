"""The TLS setup of docs/clusters.md, as written there, with a real scheduler and worker on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import dask
import pytest

from ssed.errors import SsedError
from ssed.utils.cluster import Cluster
from tests.experiments.loopback import wait_until

pytestmark = pytest.mark.skipif(not (shutil.which("openssl") and shutil.which("bash")), reason="needs openssl and bash")

DOCUMENTATION_PATH = Path(__file__).parents[2] / "docs" / "clusters.md"
TLS_PREFIX = "DASK_DISTRIBUTED__COMM__TLS__"


def create_credentials(home_directory):
    """Run the documented commands, and return the variables that they export."""
    blocks = re.findall(r"```sh\n(.*?)```", DOCUMENTATION_PATH.read_text("utf-8"), re.DOTALL)
    script = "".join(block for block in blocks if ".dask-tls" in block) + "env"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home_directory)}
    output = subprocess.run(["bash", "-ec", script], env=environment, check=True, capture_output=True, text=True).stdout
    return dict(line.split("=", 1) for line in output.splitlines() if line.startswith("DASK_"))


def configure_client(variables, timeout):
    settings = {name.removeprefix("DASK_").lower().replace("__", "."): value for name, value in variables.items()}
    return dask.config.set({**settings, "distributed.comm.timeouts.connect": timeout})


@pytest.fixture(scope="module")
def tls_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    variables, scheduler_file = create_credentials(directory), directory / "scheduler.json"
    options = (
        "--protocol tls --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file scheduler.json"
    )
    with ExitStack() as stack:
        for arguments in ("scheduler --port 0", "worker --no-nanny --nthreads 1 --local-directory ."):
            command = [sys.executable, "-m", "dask", *arguments.split(), *options.split()]
            stack.callback(
                stack.enter_context(subprocess.Popen(command, cwd=directory, env=os.environ | variables)).kill
            )
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        yield json.loads(scheduler_file.read_text())["address"], variables


def test_a_client_with_the_credentials_runs_tasks(tls_cluster):
    address, variables = tls_cluster
    assert address.startswith("tls://127.0.0.1:")
    with configure_client(variables, "60s"), Cluster(address) as cluster:
        assert cluster.submit(divmod, 7, 2).result(timeout=120) == (3, 1)


@pytest.mark.parametrize("protocol", ["tls", "tcp"])
def test_a_client_without_credentials_is_refused(tls_cluster, protocol):
    with configure_client({}, "1s"), pytest.raises(SsedError, match=f"cannot reach.*{TLS_PREFIX}"):
        Cluster(tls_cluster[0].replace("tls", protocol))


def test_a_client_with_another_key_is_refused(tls_cluster, tmp_path):
    address, variables = tls_cluster
    # It trusts the scheduler's certificate, so it is the scheduler that refuses.
    other_variables = create_credentials(tmp_path) | {f"{TLS_PREFIX}CA_FILE": variables[f"{TLS_PREFIX}CA_FILE"]}
    with configure_client(other_variables, "2s"), pytest.raises(SsedError, match="cannot reach"):
        Cluster(address)
