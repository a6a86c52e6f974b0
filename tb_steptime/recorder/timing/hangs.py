"""Notices that the run stands still, and records where. It only ever watches."""

from __future__ import annotations

import _thread
import os
import re
import sys
from typing import Iterator

from ... import patience
from ..base import active, frames, process, threads
from ..base.clock import SECOND
from ..base.frames import Stack
from ..base.guard import guarded
from ..log.journal import Journal
from ..log.sources import Sources
from . import snapshots
from .sampling.activities import place_of
from .snapshots import Thread
from .state import State

_SUSPENDED_NS = 5 * SECOND  # without a poll, as after Ctrl-Z
_LOOP = re.compile(r"\s*(?:while\b|for\b(.*?)\bin\b)")


class _Stall:
    """A stretch in which no step, fetch or save has ended."""

    def __init__(self, start: int) -> None:
        self.start = self.since = self.computed = start
        self.places: set[object] = set()
        self.turns: list[int] = []
        self.is_at_work = self.is_announced = False
        self.written: object = None
        self.records = self.due = 0


class Hangs:
    def __init__(self, state: State, journal: Journal, sources: Sources) -> None:
        self._state, self._journal, self._sources = state, journal, sources
        self._stall, self._effort = _Stall(0), snapshots.Effort()
        self._longest = self._polled = 0
        self._has_rhythm, self._warm_up = False, (0, 0)  # the time and count of the first steps
        self._whiles: set[tuple[str, int]] = set()  # the loops that the thread was last seen in
        self._sound: set[tuple[str, int]] = set()  # those after which the run has advanced

    def poll(self, now: int) -> str | None:
        """Called every second. Returns a line to print, once in a stall."""
        state, step, is_busy = self._state, self._state.latest, self._effort.is_busy()
        before, self._polled = self._polled, now
        advanced = max(state.idle_since, (step and step.paused_at) or 0)
        if not self._has_rhythm:
            self._warm_up = state.busy, state.steps_done
        if advanced != self._stall.start:
            if self._has_rhythm and before - self._stall.start > SECOND:
                self._longest = max(self._longest, advanced - self._stall.start)
            if self._stall.written not in (None, ("working", ())):
                self._journal.write("stall", time=now, since=advanced, state="working")
            self._stall, self._has_rhythm = _Stall(advanced), state.last_train_number is not None
            self._sound |= self._whiles
        elif now - before > _SUSPENDED_NS and not is_busy:
            self._stall.since = now
        chains = snapshots.chains()
        self._whiles = self._whiles_in(frames.stack(chains.get(state.thread, [])))
        usual = (state.busy - self._warm_up[0]) // max(state.steps_done - self._warm_up[1], 1)
        # Sooner than anyone may call it a hang, so that the stacks are in the log by then.
        if now - advanced < patience.patience_ns(patience.STOPPED_S, usual, self._longest) / 2:
            return None
        return self._look(now, usual, is_busy, chains)

    def _look(
        self, now: int, usual: int, is_busy: bool, chains: dict[int, threads.Chain]
    ) -> str | None:
        state, stall = self._state, self._stall
        workers, are_workers_busy = snapshots.of_workers()
        found = snapshots.of_this_process(chains, state.thread) + workers
        stack = self._culprit(found)
        has_moved = self._has_moved(chains.get(state.thread, []))
        is_busy, may_spin = is_busy or are_workers_busy, bool(self._whiles_in(stack))
        may_free = self._may_free(chains.get(state.thread, []))
        least_s = self._least_s(is_busy, may_spin, may_free)
        is_idle = not stack or any(
            patience.waits_for_work(one.stack) for one in found if one.role == "training"
        )
        is_at_work = least_s == patience.AT_WORK_S
        if stall.records and (has_moved or is_idle or is_at_work != stall.is_at_work):
            stall.since = now
        stall.is_at_work, stall.computed = is_at_work, now if is_busy else stall.computed

        def is_overdue(since: int, least_s: int) -> bool:
            return now - since >= patience.patience_ns(least_s, usual, self._longest)

        # Waiting gets less patience than computing, but only for as long as it has lasted.
        is_hung = is_overdue(stall.since, self._least_s(True, may_spin, may_free))
        is_hung |= is_overdue(max(stall.since, stall.computed), least_s)
        is_hung &= stall.records > 0 and not (is_idle or self._may_be_a_launcher())
        is_working = is_idle or is_at_work or (has_moved and stall.records > 0)
        verdict = "hung" if is_hung else "working" if is_working else "still"
        self._write(now, verdict, stack, found)
        if not is_hung or stall.is_announced:
            return None
        stall.is_announced = True
        (function, file, line, _), who = stack[-1], process.task() or "the run"
        return (
            f"{who} may be hung: nothing has advanced for {(now - stall.since) // SECOND} s, at "
            f"{file}:{line} in {function}. The report has every thread's stack"
        )

    def _write(self, now: int, verdict: str, stack: Stack, found: list[Thread]) -> None:
        stall = self._stall
        news = verdict, () if verdict == "working" else stack
        is_urgent = verdict == "hung" and not stall.is_announced
        if news == stall.written or (now < stall.due and not is_urgent):
            return
        stall.written, stall.records = news, stall.records + 1
        stall.due = now + stall.records * SECOND // 8  # a loop never stops changing its line
        facts: dict[str, object] = {}
        if verdict != "working":
            facts = {"where": "{1}:{2}".format(*stack[-1]), "threads": found}
            for _, file, line, _ in (frame for one in found for frame in _users(one.stack)):
                self._sources.want(f"{file}:{line}")
        self._journal.write("stall", time=now, since=stall.since, state=verdict, **facts)

    def _culprit(self, found: list[Thread]) -> Stack:
        """The user's frames of the thread that holds the run up."""
        state = self._state
        wants_input = state.is_fetching or (state.step is not None and not state.step.paused_at)
        roles = ("input", "training", "other") if wants_input else ("training", "input", "other")
        stacks = (_users(one.stack) for role in roles for one in found if one.role == role)
        return next(filter(None, stacks), ())

    def _may_free(self, chain: threads.Chain) -> bool:
        """Freeing an iterator has no frame: the thread stands in a loop, or at no call."""
        if not chain or self._state.step is not None or not active.backend.datasets.frees_slowly:
            return False
        place = place_of(chain)
        return place.activity in ("loop", "iterator") or (place.activity, place.call) == (
            "python",
            None,
        )

    def _least_s(self, is_busy: bool, may_spin: bool, may_free: bool) -> int:
        is_computing = is_busy and not may_spin
        state, step = self._state, self._state.step
        kind = step.kind if step is not None and not step.is_resting else None
        is_starting = state.last_train_number is None or bool(kind and step and step.is_first_run)
        is_slow = bool(state.saves) or "save" in state.slow_work or kind in ("eval", "predict")
        if "compile" in state.slow_work or (is_computing and (is_starting or is_slow)):
            return patience.AT_WORK_S
        if is_computing or is_slow or may_free:
            return patience.SLOW_S
        may_wait = is_busy or is_starting or process.is_one_of_several_ranks()
        return patience.WAITING_S if may_wait else patience.RUNNING_S

    def _may_be_a_launcher(self) -> bool:
        """Whether it has never made a step, and serves parameters or has child processes."""
        state = self._state
        if state.steps_done or state.step is not None or state.is_fetching:
            return False
        with guarded(ChildProcessError, AttributeError):  # no child; no such call here
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # it reaps none
            return True
        return not hasattr(os, "waitid") or (process.task() or "").startswith("ps:")

    def _has_moved(self, chain: threads.Chain) -> bool:
        """Whether the thread has reached a new line, or a `for` loop of the user's has turned.

        Nothing inside a `while` loop counts, since that may never end.
        """
        stall, place, turns = self._stall, [], []
        for frame, line in reversed(chain):
            file, is_users, _ = frames.source(frame.f_code.co_filename)
            if not is_users:
                continue
            if self._whiles_in((("", file, line, True),)):
                break
            place.append((file, line))
            names = [name for _, names in self._loops(file, line) for name in names]
            for value in map(frames.variables(frame).get, names):
                turns.append(value if type(value) is int else id(value))
        is_new = tuple(place) not in stall.places or turns != stall.turns
        stall.places.add(tuple(place))
        stall.turns = turns
        return is_new

    def _whiles_in(self, stack: Stack) -> set[tuple[str, int]]:
        """The user's `while` loops that a thread is in, but for the training loop itself."""
        loops = ((f, *loop) for _, f, line, _ in _users(stack) for loop in self._loops(f, line))
        return {(file, line) for file, line, names in loops if not names} - self._sound

    def _loops(self, file: str, line: int) -> Iterator[tuple[int, list[str]]]:
        """The line and variables of each loop around a line, within its function."""
        for _, number, text in self._sources.blocks(file, line):
            loop = _LOOP.match(text)
            if loop:
                yield number, re.findall(r"\w+", loop.group(1) or "")


def _users(stack: Stack) -> Stack:
    return tuple(frame for frame in stack if frame[3])


def announce(text: str) -> None:
    """Prints on a thread of its own, since the hang may be in a write to the same stream."""

    def say() -> None:
        with guarded():
            print(f"tb-steptime: {text}.", file=sys.stderr, flush=True)

    with guarded(RuntimeError):  # no more threads
        _thread.start_new_thread(say, ())
