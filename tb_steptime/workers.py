"""Worker processes that are safe to start from anywhere.

`multiprocessing` is not: a fork after Polars has run hangs, and a spawn imports the user's main
script again. loky's pool imports modules from the working directory, and adds two helper processes,
which make a merge a third slower. These are fresh interpreters that import only what their tasks
need.
"""

from __future__ import annotations

import itertools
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
from .tuning import tune_process

T = TypeVar("T")
_ENVIRONMENT = {"POLARS_MAX_THREADS": "1"}
_MOST_WORKERS = 8  # beyond this, the caller cannot keep up, and memory grows for nothing
_POLITENESS = 5
_READY = b"steptime worker ready\n"
_START = "import sys; sys.path[:] = sys.argv[1:]; from tb_steptime.workers import serve; serve()"


def cores() -> int:
    """How many workers to start: the cores that this process may use, up to `_MOST_WORKERS`."""
    import loky  # which minds the affinity and a container's quota

    return min(int(loky.cpu_count()), _MOST_WORKERS)


class Workers(ThreadPoolExecutor):
    """An executor in which each thread passes its tasks to its own worker process."""

    def __init__(self, count: int, is_polite: bool = False, here: int = 0) -> None:
        """Polite workers let this process, and a training run on the same machine, go first.

        `here` of the threads run their tasks themselves. That saves a process, but such a task
        cannot be abandoned.
        """
        self._is_polite, self._here, self._ranks = is_polite, here, itertools.count()
        super().__init__(count, "steptime-worker")
        self._mine = threading.local()
        self._processes: list[subprocess.Popen[bytes]] = []

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(self._call, pickle.dumps((fn, args, kwargs)))

    def _call(self, task: bytes) -> Any:
        if not hasattr(self._mine, "is_here"):
            self._mine.is_here = next(self._ranks) < self._here
        if self._mine.is_here:
            fn, args, kwargs = pickle.loads(task)
            return fn(*args, **kwargs)
        process = getattr(self._mine, "process", None)
        if process is None or process.poll() is not None:
            process = self._mine.process = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ENVIRONMENT,
            )
            self._processes.append(process)
            if self._is_polite and hasattr(os, "setpriority"):
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + _POLITENESS)
            for line in process.stdout or ():  # a `sitecustomize` may print before we start
                if line.endswith(_READY):
                    break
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
    """A worker's main loop: reads tasks from standard input, writes results to standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # its parent decides what an interrupt means
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # other output, even from C, must not corrupt the results
    results.write(_READY)
    results.flush()
    tune_process()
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
