"""Thread parallelism. One thread for each chunk uses the cores better than intra-op threads do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock, get_ident
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ssed.utils.window_slide import Chunk


@cache
def count_available_cores() -> int:
    """Respect both the CPU affinity and the cgroup quota."""
    cores = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or no quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
        cores = min(cores, -(-quota // period))
    return cores


class ChunkPool:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        keep_freed_memory()
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix="ssed-score")
        self._callers: list[int] = []  # the thread of each active map; the stages of one stream share a thread

    def map(self, function: Callable[[Chunk], np.ndarray], chunks: Iterable[Chunk]) -> Iterator[np.ndarray]:
        """Yield results in order, with bounded prefetch. A stream of one chunk runs in the calling thread."""
        pending: deque[Future[np.ndarray]] = deque()
        self._callers.append(caller := get_ident())
        try:
            for chunk in chunks:
                if chunk.is_last and not chunk.first:
                    yield function(chunk)
                    return
                pending.append(self._threads.submit(function, chunk))
                while pending and (len(pending) > self._get_prefetch_limit() or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            self._callers.remove(caller)
            for future in pending:
                future.cancel()

    def _get_prefetch_limit(self) -> int:
        """Streams share one prefetch budget, so that memory is linear in the number of workers."""
        return max((self.workers + 1) // len(set(self._callers)), 1)


def keep_freed_memory() -> None:
    """Raise glibc's dynamic mmap threshold by freeing one large block.

    Otherwise freed arrays return to the kernel, and page faults take a third of the time for short files.
    """
    np.empty(31 * 2**20, np.uint8)


class _BlasThreadLimit:
    """A reference-counted context manager that limits BLAS to one thread."""

    def __init__(self) -> None:
        self._lock, self._reference_count = Lock(), 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            # Set on every entry, as the program may have changed it while a stream was suspended.
            limit = _get_blas_controller().limit(limits=1)
            self._limit = self._limit if self._reference_count else limit
            self._reference_count += 1
            _release_blas_control()
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    self._limit.restore_original_limits()
                    _release_blas_control()


def _release_blas_control() -> None:
    """threadpoolctl ignores other threads' limits until the thread that last set one leaves a `with` block."""
    with _get_blas_controller().limit():
        pass


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


limit_blas_threads = _BlasThreadLimit()
