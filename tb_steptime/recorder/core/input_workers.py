"""Samples of the code that makes a model's input, on any thread and in worker processes.

Workers come and go with each epoch, so they get no log of their own. Each worker leaves its samples
in a temporary folder, where the training process collects them.
"""

from __future__ import annotations

import _thread
import itertools
import json
import os
import threading
import time
from collections import Counter
from contextlib import contextmanager
from types import FrameType
from typing import Iterator

from . import active, clock, frames, threads
from .frames import Stack
from .guard import guarded, uninterrupted

_VARIABLE = "TB_STEPTIME_INPUT_SAMPLES"
_NAPS_S = (0.014, 0.027, 0.019, 0.024, 0.017)  # uneven, to avoid syncing with a periodic loop
_SLOWER_AFTER_NS, _SLOWER = 10 * clock.SECOND, 5

_listener: tuple[int, str] | None = None  # the pid that has made the folder, and the folder


def input_stack(innermost: FrameType) -> Stack:
    """The stack of a thread that is making a model's input; empty for any other thread."""
    outwards = list(frames.outwards(innermost))
    fetchers = tuple(file for adapter in active.adapters for file in adapter.fetchers)
    for frame in outwards:
        if frame.f_code.co_filename.endswith(fetchers):
            return frames.stack(innermost, below=frame.f_back)
    files = tuple(file for adapter in active.adapters for file in adapter.input_callers)
    codes = [frame.f_code for frame in outwards]
    callers = [i for i, code in enumerate(codes) if code.co_filename.endswith(files)]
    is_users = callers and any(map(frames.is_user_code, codes[: callers[-1]]))
    return frames.stack(innermost) if is_users else ()


def expect_input_workers() -> None:
    """Creates the folder for workers' samples. Call it before the workers start."""
    global _listener
    if _listener is None or _listener[0] != os.getpid():
        import tempfile

        with guarded(OSError):
            _listener = os.getpid(), tempfile.mkdtemp(prefix="tb-steptime-")
            os.environ[_VARIABLE] = _listener[1]


def collect() -> tuple[Counter[Stack], int]:
    """The nanoseconds that workers have sampled since the last call, and their CPU time."""
    stacks: Counter[Stack] = Counter()
    cpu = 0
    with guarded(OSError, ValueError):
        for entry in list(os.scandir(_listener[1])) if _listener else ():
            if entry.name.endswith(".json"):
                with open(entry.path, encoding="ascii") as file:
                    files, samples, used = json.load(file)
                os.remove(entry.path)
                frames.user_files.update(files)
                cpu += used
                for stack, ns in samples:
                    stacks[tuple(map(tuple, stack))] += ns
    return stacks, cpu


def stop_listening() -> None:
    global _listener
    if _listener is not None and _listener[0] == os.getpid():
        import shutil

        with guarded(OSError):  # first renamed, so that no worker can add to it
            os.rename(_listener[1], f"{_listener[1]}-over")
        uninterrupted(shutil.rmtree, f"{_listener[1]}-over", True)
        os.environ.pop(_VARIABLE, None)
        _listener = None


@contextmanager
def as_input_worker() -> Iterator[None]:
    """Wraps the whole life of a worker process, which samples its input code and nothing else."""
    active.set_recorders({})
    folder, stop, stopped = os.environ.get(_VARIABLE), threading.Event(), threading.Event()
    if folder is None:
        yield
        return
    _thread.start_new_thread(_sample, (folder, threading.get_ident(), stop, stopped))
    try:
        yield
    finally:
        stop.set()
        stopped.wait(0.1)


def _sample(folder: str, thread: int, stop: threading.Event, stopped: threading.Event) -> None:
    stacks: Counter[Stack] = Counter()
    born = last = sent = clock.now()
    cpu = time.process_time_ns()
    with guarded():  # the training process has ended, and its folder is gone
        for number, nap in enumerate(itertools.cycle(_NAPS_S)):
            is_over = stop.wait(nap * (_SLOWER if last - born > _SLOWER_AFTER_NS else 1))
            now = clock.now()
            stack = input_stack(threads.with_callers(threads.innermost_frames()[thread]))
            if stack:
                stacks[stack] += now - last
            last = now
            if stacks and (is_over or now - sent >= clock.SECOND):
                before, cpu = cpu, time.process_time_ns()
                path = os.path.join(folder, f"{os.getpid()}-{number}")
                with open(path, "w", encoding="ascii") as file:
                    json.dump([frames.user_files.copy(), list(stacks.items()), cpu - before], file)
                os.replace(path, f"{path}.json")
                stacks, sent = Counter(), now
            if is_over:
                break
    stopped.set()
