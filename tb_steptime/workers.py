"""Worker processes that are safe to start from anywhere.

`multiprocessing` is not: a fork after Polars has run hangs, and a spawn imports the user's main
script again. These are fresh interpreters that import only what their tasks need.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from .errors import StepTimeError

T = TypeVar("T")
_ENVIRONMENT = {
    "POLARS_MAX_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Lets glibc reuse one task's buffers for the next, instead of faulting their pages in anew.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_START = "import sys; sys.path[:] = sys.argv[1:]; from tb_steptime.workers import serve; serve()"


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers(ThreadPoolExecutor):
    """An executor each of whose threads hands its tasks to a process of its own."""

    def __init__(self, count: int) -> None:
        super().__init__(count, "steptime-worker")
        self._mine = threading.local()
        self._processes: list[subprocess.Popen[bytes]] = []

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(self._call, pickle.dumps((fn, args, kwargs)))

    def _call(self, task: bytes) -> Any:
        process = getattr(self._mine, "process", None)
        if process is None or process.poll() is not None:
            process = self._mine.process = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ENVIRONMENT,
            )
            self._processes.append(process)
        assert process.stdin and process.stdout
        try:
            process.stdin.write(task)
            process.stdin.flush()
            failed, result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise StepTimeError(
                f"a worker process ended with status {process.wait()}; it may have run out of "
                "memory"
            ) from None
        if failed:
            raise result
        return result

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Abandons unfinished tasks."""
        super().shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.kill()
        super().shutdown(wait=True)
        for process in self._processes:
            with suppress(OSError), process:  # closes its pipes and reaps it
                process.kill()


def serve() -> None:
    """A worker's life: tasks from standard input and results to standard output, until the end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # its parent decides what an interrupt means
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    gc.set_threshold(200_000)  # tasks make millions of objects, and hardly a cycle
    with suppress(EOFError, BrokenPipeError):
        while True:
            fn, args, kwargs = pickle.load(sys.stdin.buffer)
            try:
                outcome = False, fn(*args, **kwargs)
            except Exception as error:
                outcome = True, error
            pickle.dump(outcome, results)
            results.flush()
            del outcome
