"""What the threads of one recording are doing. Steps, waits and saves write it; all may read it."""

from __future__ import annotations

import threading
from contextlib import contextmanager
from threading import get_ident
from typing import Callable, ContextManager, Iterator

from ..base import clock
from ..log.journal import Journal
from .save import Save
from .step import Step

NOTICEABLE_NS = 500_000

OwnWork = Callable[[str], ContextManager[None]]


class State:
    step: Step | None = None
    """The open step. Steps never nest, and one thread makes them at a time."""
    latest: Step | None = None
    """The step that is beginning, is open, or was open last."""
    launched: Step | None = None
    """The latest step whose work may still be running. It is written once its wait is known."""
    is_fetching = is_waiting = is_at_own_work = is_communicating = False
    is_alone = True
    """Whether this is the only recording in the process."""
    steps_done = 0  # excludes initializers, which may run while the model is being built
    busy = 0  # the total time of those steps, and of fetches
    slow_fetch_ns = slow_fetch_cpu_ns = 0
    last_train_number: int | None = None
    program = 0  # of the latest training step

    def __init__(self, is_exclusive: bool = False) -> None:
        self.thread = get_ident()
        """The training thread. With `is_exclusive`, no other may take its place."""
        self.is_exclusive = is_exclusive
        self.lock = threading.RLock()
        """Held while a step begins, or the training thread changes."""
        self.saves: dict[int, Save] = {}  # under way, by thread
        self.slow_work: list[str] = []
        """A "compile" or "save" for each compile and each wait for a save that is under way."""
        self.next_number: dict[str, int] = {}  # by kind
        self.idle_since = clock.now()
        """The end of the latest step, fetch or save."""

    def is_training_thread(self) -> bool:
        return get_ident() == self.thread

    def open_step(self) -> Step | None:
        """The step that the calling thread is in."""
        step = self.step
        return step if step is not None and step.thread == get_ident() else None

    def open_save(self) -> Save | None:
        """The save that the calling thread is in."""
        return self.saves.get(get_ident())

    def is_free(self) -> bool:
        """Whether the calling thread is outside any fetch, save or step that is not paused."""
        step, thread = self.step, get_ident()
        if self.is_fetching and thread == self.thread:
            return False
        if step is not None and step.thread == thread and step.paused_at is None:
            return False
        return thread not in self.saves

    @contextmanager
    def at_slow_work(self, what: str) -> Iterator[None]:
        self.slow_work.append(what)
        try:
            yield
        finally:
            self.slow_work.remove(what)

    def end_paused(self) -> None:
        step = self.step
        if step is not None and step.paused_at is not None:
            step.end(step.paused_at)


@contextmanager
def own_work(state: State, journal: Journal, what: str) -> Iterator[None]:
    """Counts the block as recorder overhead, if it delays the training thread.

    Inside a step, only starting and stopping a trace counts.
    """
    is_in_step = state.step is not None and what != "trace"
    if state.is_at_own_work or is_in_step or get_ident() != state.thread:
        yield
        return
    state.is_at_own_work, start = True, clock.now()
    try:
        yield
    finally:
        state.is_at_own_work = False
        if clock.now() - start >= NOTICEABLE_NS:
            journal.write_since("overhead", start, what=what)
