import subprocess
import sys

import pytest

# In a new process, as the tests' workers are limited to one thread.
SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from ssed.utils.threads import limit_blas_threads

def count_threads():
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")

def count_limited_threads():
    with limit_blas_threads():
        return count_threads()

threadpool_limits(2, "blas")
with ThreadPoolExecutor() as executor:
    print(count_limited_threads(), executor.submit(count_limited_threads).result())
print(count_limited_threads(), count_threads())
"""


@pytest.mark.skipif(sys.platform == "darwin", reason="Accelerate has no thread limit")
def test_blas_is_limited_and_restored_from_any_thread():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1", "1", "1", "2"]
