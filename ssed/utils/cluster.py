"""A Dask cluster as a `concurrent.futures.Executor`. Dask is imported only when a scheduler is named."""

import gc
import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from ssed.errors import SsedError, get_first_line

logger = logging.getLogger(__name__)


class TaskLostError(SsedError):
    """Every worker that ran a task died. Other tasks may still succeed."""


class Cluster(Executor):
    """A task whose worker dies is run again on another. Shutting down drops the tasks that are left.

    Dask's own executor reports a lost scheduler as cancelled work, which looks like a clean stop.
    """

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise SsedError("a scheduler needs Dask: pip install 'ssed[cluster]'") from None
        if not address.strip():
            raise SsedError("the scheduler's address is empty; it looks like tls://node1:8786")
        self._address = address
        self._pending: set[Any] = set()  # Dask releases a task once nothing refers to its future
        gc.collect()  # finalizing an earlier, failed Client while a new event loop starts deadlocks on a lock of Dask
        try:
            self._client = Client(address, set_as_default=False)
        # Dask raises TypeError if TLS has no credentials, and RuntimeError if encryption is required but not used.
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise SsedError(
                f"{address}: cannot reach a Dask scheduler there: {get_first_line(error).rstrip('.')}. "
                "With TLS, use its tls:// address and set DASK_DISTRIBUTED__COMM__TLS__* (docs/clusters.md)"
            ) from None
        if not self._client.nthreads():
            logger.info("Waiting for workers to join %s.", address)

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        if self._client.status != "running":
            raise self._build_connection_error()
        # As a partial, the arguments are opaque to Dask, which would search them for keys and rebuild their tuples.
        remote = self._client.submit(partial(fn, *args, **kwargs), key=f"ssed-{uuid4().hex}")
        self._pending.add(remote)
        remote.add_done_callback(partial(self._resolve_future, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._client.close()

    def _resolve_future[T](self, future: Future[T], remote: Any) -> None:
        with suppress(InvalidStateError):  # cancelled meanwhile
            try:
                future.set_result(self._get_result(remote))
            except SsedError as error:
                future.set_exception(error)
        self._pending.discard(remote)

    def _get_result(self, remote: Any) -> Any:
        from distributed import KilledWorker

        try:
            return remote.result()
        except SsedError:
            raise
        except KilledWorker:
            raise TaskLostError("every worker that tried it died; they may lack memory or time") from None
        except BaseException as error:
            if remote.cancelled() or self._client.status != "running":
                raise self._build_connection_error() from None
            raise SsedError(
                f"{self._address}: a worker failed with {error!r}; check that it has the same ssed version"
            ) from error

    def _build_connection_error(self) -> SsedError:
        return SsedError(f"{self._address}: the scheduler was lost; restart it, and run the same command to resume")


def count_worker_threads() -> int:
    """Return the thread count of the Dask worker that runs the calling task."""
    from distributed import get_worker

    return int(get_worker().state.nthreads)
