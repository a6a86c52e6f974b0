"""The optimizers of a loop: which of them take turns in one step, and the program of each."""

from __future__ import annotations

import weakref
from threading import get_ident
from typing import Any

from ... import kit

optimizers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
"""Each with the thread that made it."""


class Turns:
    def __init__(self) -> None:
        self._used: weakref.WeakSet[Any] = weakref.WeakSet()
        self._unused: set[int] = set()  # those that no step waits for
        self._programs: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def count(self, optimizer: Any, updated: list[int], is_repeat: bool, before: int) -> int:
        """How many steps the open one counts as after this update; 0 if another is to come."""
        if optimizer not in self._used:  # the next model of a sweep, while the last is still alive
            self._unused.update(set(map(id, self._used)).difference(updated))
            self._used.add(optimizer)
        if len(optimizers) == 1:
            return 1
        self._unused.discard(id(optimizer))
        threads = get_ident(), optimizers.get(optimizer)
        ours = {id(one) for one, thread in optimizers.copy().items() if thread in threads}
        awaited = ours.difference(updated, self._unused)
        if is_repeat:
            self._unused |= awaited
        return 2 if is_repeat else 0 if awaited else max(before, 1)

    def program(self, recorder: kit.Recorder, optimizer: Any) -> int:
        """Its program's number. A restored optimizer may also give the step to resume from."""
        if optimizer not in self._programs:
            with kit.guarded():
                done = next(iter(optimizer.state.values()))["step"]
                if not self._programs and not getattr(done, "is_cuda", False):
                    recorder.steps.resume_at(int(done))
            programs = recorder.programs
            self._programs[optimizer] = programs.of_fit or programs.number(optimizer)
        return self._programs[optimizer]
