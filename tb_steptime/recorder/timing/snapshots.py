"""Every thread's stack at one moment, in this process and in its loaders' workers.

A hung worker may never answer a request, so each leaves its stacks in a file once a second.
"""

from __future__ import annotations

import _thread
import json
import os
import threading
import time
from contextlib import contextmanager
from typing import Iterator, NamedTuple

from ..base import clock, frames, threads
from ..base.frames import Stack
from ..base.guard import guarded
from .sampling import inputs

_ENDING = ".threads"
_BUSY = 0.01  # of a core, since a crowded machine may give no more


class Thread(NamedTuple):
    role: str
    """One of "training", "input" while it makes a batch, and "other"."""
    worker: int | None
    """The pid, in a loader's worker."""
    stack: Stack


class Effort:
    """Tells computing from waiting."""

    def __init__(self) -> None:
        self._time = self._cpu = 0

    def is_busy(self) -> bool:
        """Whether the other threads have used a core since the last call."""
        before, used = self._time, self._cpu
        self._time, self._cpu = clock.now(), time.process_time_ns() - clock.thread_cpu()
        return self._cpu - used > _BUSY * (self._time - before)


def chains() -> dict[int, threads.Chain]:
    """Of the script's threads, but not the caller's. The recorder's begin in its own code."""
    innermost = threads.innermost_frames()
    # This frame would hold itself, and the cycle would keep every thread's tensors alive.
    del innermost[threading.get_ident()]
    found = {key: threads.chain(frame) for key, frame in innermost.items()}
    return {key: chain for key, chain in found.items() if not frames.is_ours(chain[-1][0].f_code)}


def of_this_process(found: dict[int, threads.Chain], training: int) -> list[Thread]:
    def role(key: int) -> str:
        return (
            "training"
            if key == training
            else "input"
            if inputs.input_stack(found[key])
            else "other"
        )

    return [Thread(role(key), None, frames.stack(chain)) for key, chain in found.items()]


def of_workers() -> tuple[list[Thread], bool]:
    """Their threads, and whether any of them is computing a batch."""
    found, is_any_busy, folder = [], False, os.environ.get(inputs._VARIABLE)
    with guarded(OSError, ValueError):  # a worker has just ended
        for entry in list(os.scandir(folder)) if folder else ():
            if entry.name.endswith(_ENDING) and time.time() - entry.stat().st_mtime < 3:
                with open(entry.path, encoding="ascii") as file:
                    files, theirs, is_busy = json.load(file)
                frames.user_files.update(files)
                found += [
                    Thread(role, pid, tuple(map(tuple, stack))) for role, pid, stack in theirs
                ]
                is_any_busy |= is_busy and any(role == "input" for role, _, _ in theirs)
    return found, is_any_busy


@contextmanager
def watched_worker() -> Iterator[None]:
    """Wraps the whole life of a worker process."""
    folder, stop = os.environ.get(inputs._VARIABLE), threading.Event()
    if folder is None:
        yield
        return
    # A fork leaves the parent's frames on the stack, though they are not running.
    outer = (
        frame for frame in frames.outwards() if frame.f_globals.get("__name__") != "contextlib"
    )
    inherited = sum(not frames.is_ours(frame.f_code) for frame in outer)
    path = os.path.join(folder, str(os.getpid()))
    _thread.start_new_thread(_report, (path, threading.get_ident(), inherited, stop))
    try:
        yield
    finally:
        stop.set()
        with guarded(OSError):
            os.remove(f"{path}{_ENDING}")


def _report(path: str, main: int, inherited: int, stop: threading.Event) -> None:
    effort = Effort()
    with guarded():  # the training process has ended, and its folder is gone
        while not stop.wait(1):
            found = [
                _in_a_worker(chain, inherited if key == main else 0)
                for key, chain in chains().items()
            ]
            with open(path, "w", encoding="ascii") as file:
                json.dump([frames.user_files.copy(), found, effort.is_busy()], file)
            os.replace(path, path + _ENDING)


def _in_a_worker(chain: threads.Chain, inherited: int) -> Thread:
    own = [link for link in chain if not frames.is_ours(link[0].f_code)]
    stack = frames.stack(own[: len(own) - inherited])
    is_at_work = inputs.input_stack(chain) or (inherited and any(frame[3] for frame in stack))
    return Thread("input" if is_at_work else "other", os.getpid(), stack)
