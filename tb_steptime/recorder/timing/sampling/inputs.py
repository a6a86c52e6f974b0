"""Samples of the code that makes a model's input, on any thread and in worker processes.

Workers come and go with each epoch, so they get no log of their own. Each worker leaves its samples
in a temporary folder, where the training process collects them.
"""

from __future__ import annotations

import _thread
import json
import os
import threading
import time
from collections import Counter
from contextlib import contextmanager
from typing import Iterator

from ...base import active, clock, frames, threads
from ...base.frames import Stack
from ...base.guard import guarded, uninterrupted
from ..state import State
from . import calls
from .sampler import Sample, Sampler

_VARIABLE = "TB_STEPTIME_INPUT_SAMPLES"
_NAP_S, _LATER_NAP_S, _LATER_NS = 0.02, 0.1, 10 * clock.SECOND  # in a worker

_listener: tuple[int, str] | None = None  # the pid that has made the folder, and the folder


def input_stack(chain: threads.Chain) -> Stack:
    """The stack of a thread that is making a model's input; empty for any other thread."""
    codes = [frame.f_code for frame, _ in chain]
    fetchers = tuple(file for each in active.frameworks for file in each.fetchers)
    for depth, code in enumerate(codes, start=1):
        if code.co_filename.endswith(fetchers):
            return frames.stack(chain[:depth]) + calls.innermost(chain)
    files = tuple(file for each in active.frameworks for file in each.input_callers)
    callers = [i for i, code in enumerate(codes) if code.co_filename.endswith(files)]
    is_users = callers and any(map(frames.is_user_code, codes[: callers[-1]]))
    return frames.stack(chain) + calls.innermost(chain) if is_users else ()


class Inputs:
    def __init__(self) -> None:
        self.stacks: Counter[Stack] = Counter()
        self._resting: dict[int, tuple[int, int, int]] = {}
        """Where each thread that makes no input was. While it stays there, it is not walked."""

    def add(self, sample: Sample) -> bool:
        hit = False
        for thread, frame in sample.innermost.items():
            position = id(frame), id(frame.f_code), frame.f_lasti
            if thread in sample.activities or self._resting.get(thread) == position:
                continue
            making = input_stack(sample.chains.get(thread) or threads.chain(frame))
            if making:
                self.stacks[making] += sample.ns
                hit = True
            elif thread != sample.doing.thread:
                self._resting[thread] = position
        return hit

    def take(self) -> tuple[Counter[Stack], int]:
        """The nanoseconds sampled since the last call, here and in workers, and their CPU time."""
        self._resting.clear()  # a new frame may have an old one's address
        own, self.stacks = self.stacks, Counter()
        workers, cpu = _collect()
        return own + workers, cpu


def expect_input_workers() -> None:
    """Creates the folder for workers' samples. Call it before the workers start."""
    global _listener
    if _listener is None or _listener[0] != os.getpid():
        import tempfile

        with guarded(OSError):
            _listener = os.getpid(), tempfile.mkdtemp(prefix="tb-steptime-")
            os.environ[_VARIABLE] = _listener[1]


def _collect() -> tuple[Counter[Stack], int]:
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
def sampled_worker() -> Iterator[None]:
    """Wraps the whole life of a worker process."""
    folder, stop, stopped = os.environ.get(_VARIABLE), threading.Event(), threading.Event()
    if folder is None:
        yield
        return
    state = State()
    state.is_fetching = True  # a worker does nothing else
    _thread.start_new_thread(_sample, (folder, state, stop, stopped))
    try:
        yield
    finally:
        stop.set()
        stopped.wait(0.1)


def _sample(folder: str, state: State, stop: threading.Event, stopped: threading.Event) -> None:
    inputs, sent, cpu = Inputs(), clock.now(), time.process_time_ns()

    def send() -> None:
        nonlocal sent, cpu
        if inputs.stacks:
            before, cpu, sent = cpu, time.process_time_ns(), clock.now()
            stacks, inputs.stacks = list(inputs.stacks.items()), Counter()
            path = os.path.join(folder, f"{os.getpid()}-{sent}")
            with open(path, "w", encoding="ascii") as file:
                json.dump([frames.user_files.copy(), stacks, cpu - before], file)
            os.replace(path, f"{path}.json")

    with guarded():  # the training process has ended, and its folder is gone
        sampler = Sampler(state, inputs.add)
        for now in sampler.run(stop, lambda age: _LATER_NAP_S if age > _LATER_NS else _NAP_S):
            if now - sent >= clock.SECOND:
                send()
        send()
    stopped.set()
