"""Who else trains at the same time: other ranks, or other threads of this process."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Callable

from . import active, process
from .threads import innermost_frames

_SIZES = ("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")

_held = threading.local()


class _Token:
    """Lives as long as the thread that holds it."""


def is_one_of_several_ranks() -> bool:
    """A launcher gives a rank even to a job's only process."""
    sizes = {os.environ[name] for name in _SIZES if name in os.environ}
    is_told = any(adapter.rank() for adapter in active.adapters)
    return is_told or (process.task() is not None and sizes != {"1"})


def is_alive(thread: int) -> bool:
    return thread in innermost_frames()


def at_thread_exit(work: Callable[[], None]) -> None:
    """Runs `work` as the calling thread ends, but not when a forked child forgets that thread."""
    pid, _held.token = os.getpid(), _Token()
    weakref.finalize(_held.token, lambda: work() if os.getpid() == pid else None).atexit = False
