"""Reads the threads' stacks now and then, and hands each sample to some tallies.

A sample stands for the time since the previous one. Sampling needs the interpreter lock; see
`switching`.
"""

from __future__ import annotations

import gc
import itertools
import sys
import threading
from types import FrameType
from typing import Callable, Iterator, NamedTuple

from ...base import clock, threads
from ...base.guard import guarded
from ..state import State
from .operators import at_slow_line

_JITTER = (0.71, 1.33, 0.97, 1.19, 0.83, 1.07, 0.9)  # to avoid syncing with a periodic loop
_WAKING_NS = 500_000
_LATE_NS = 10_000_000  # twice what Python code takes to yield the interpreter lock


class Doing(NamedTuple):
    """What the training thread is doing."""

    thread: int
    during: str | None
    """A step's kind, "save" or "gap". None while the recorder itself is running."""
    is_first_run: bool = False
    is_waiting: bool = False
    is_communicating: bool = False


class Activity(NamedTuple):
    """A period that a thread spends in one save, or between two steps."""

    during: str
    start: int
    save: int | None = None


class Sample(NamedTuple):
    """It holds frames, and so their tensors: no tally may keep it."""

    time: int
    ns: int
    doing: Doing
    activities: dict[int, Activity]
    innermost: dict[int, FrameType]
    chains: dict[int, threads.Chain]
    """Of the training thread, and of those with an activity."""
    collecting_ns: int
    """The part of `ns` that a full garbage collection took."""


class Sampler:
    """Each tally returns whether it has found something that is worth a closer look."""

    def __init__(self, state: State, *tallies: Callable[[Sample], bool]) -> None:
        self._state, self._tallies = state, tallies
        self.hit_rate = 0.0
        """The share of recent samples that found something."""

    def run(self, stop: threading.Event, nap_s: Callable[[int], float]) -> Iterator[int]:
        """Yields the time after each sample. `nap_s` is given the time since sampling began."""
        began = last = clock.now()
        for jitter in itertools.cycle(_JITTER):
            nap, collections, asleep = nap_s(last - began) * jitter, _collections(), clock.now()
            if stop.wait(nap):
                return
            before, last = last, clock.now()
            # A collection holds the interpreter lock, and on average began halfway through the
            # nap. Several in a row are a native call that allocates much.
            nap_ns = int(nap * clock.SECOND)
            late = last - asleep - nap_ns
            has_collected = late > _LATE_NS and _collections() == collections + 1
            was_held_up = late > sys.getswitchinterval() * clock.SECOND + _WAKING_NS
            collecting_ns = late + nap_ns // 2 if has_collected else 0
            self.sample(last, last - before, collecting_ns, was_held_up)
            yield last

    def sample(self, time: int, ns: int, collecting_ns: int = 0, was_held_up: bool = False) -> None:
        doing, activities = _doing(self._state), _activities(self._state)
        doing = doing._replace(is_communicating=self._state.is_communicating)
        innermost = threads.innermost_frames()
        del innermost[threading.get_ident()]
        wanted = innermost.keys() & {doing.thread, *activities}
        chains = {thread: _chain(innermost[thread]) for thread in wanted}
        if was_held_up and doing.thread in chains:
            with guarded():  # the thread has moved on
                chains[doing.thread] = at_slow_line(chains[doing.thread])
        sample = Sample(time, ns, doing, activities, innermost, chains, collecting_ns)
        hits = [add(sample) for add in self._tallies]
        self.hit_rate += (any(hits) - self.hit_rate) / 12


def _chain(frame: FrameType) -> threads.Chain:
    """Leaves out a garbage collector's callback, where a native call often yields the lock."""
    chain = threads.chain(frame)
    is_callback = any(getattr(one, "__code__", None) is frame.f_code for one in gc.callbacks)
    return chain[1:] if is_callback and len(chain) > 1 else chain


def _collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


def _doing(state: State) -> Doing:
    step, thread, launched = state.step, state.thread, state.launched
    save = state.saves.get(thread)
    if state.is_at_own_work:
        return Doing(thread, None)
    if save is not None and save.is_certain:
        return Doing(thread, "save")
    if state.is_waiting and launched is not None:
        return Doing(thread, launched.kind, is_waiting=True)
    if step is None or step.is_resting:
        return Doing(thread, "input" if state.is_fetching else "gap")
    return Doing(thread, step.kind, step.is_first_run or step.kind not in state.next_number)


def _activities(state: State) -> dict[int, Activity]:
    saves, step = state.saves.copy(), state.step
    found = {thread: Activity("save", save.start, save.id) for thread, save in saves.items()}
    is_busy = state.is_at_own_work or state.is_waiting or state.is_fetching
    if (step is None or step.paused_at) and not is_busy:
        idle = Activity("gap" if state.steps_done else "startup", state.idle_since)
        found.setdefault(state.thread, idle)
    return found
