"""A step that is under way."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Callable, ContextManager, Iterator, NamedTuple

from ..base import active
from ..base.clock import now
from ..log.contents import Contents


class Loop(NamedTuple):
    """What a library's loop knows about the steps that it runs."""

    batch_size: int | None
    replicas: int
    steps_per_call: int


class Step:
    """A step that is under way. As a context manager it ends with its block, unless that raises."""

    number: int | None = None  # None: the next of its kind
    count = 1
    program = 0  # the number of what it runs; see `Programs`
    begins_pass = False
    loop: Loop | None = None
    traced = False
    wants_trace = False  # asks the calls inside it to trace themselves
    is_first_run = False  # the first run of a graph or a function, which compiles it
    in_parts = is_written = False
    paused_at: int | None = None  # its end, if another step begins before it resumes
    is_resting = False  # paused, and most likely over
    start = duration = 0
    input = 0  # the part of its duration in which it fetched batches
    inputs = 0, 0, 0, 0  # examples, tokens, micro-batches, and 1 in eval mode
    when_done: Callable[[], int | None] | None = None
    wait: int | None = None  # None unless its device work may continue after it has ended
    wait_end: int | None = None
    marker: ContextManager[object] | None = None
    _depth = 0
    _contents: Contents | None = None

    def __init__(
        self,
        kind: str,
        name: str,
        thread: int,
        on_end: Callable[[Step, int | None], None],
        on_discard: Callable[[Step], None],
    ) -> None:
        self.kind, self.name, self.thread = kind, name, thread
        self._on_end, self._on_discard = on_end, on_discard
        self.afterwards: list[Callable[[], None]] = []
        self.cleanups: list[Callable[[], object]] = []

    def __enter__(self) -> Step:
        return self

    def __exit__(self, error_type: object, *error: object) -> None:
        if error_type is None:
            self._on_end(self, None)
        else:  # a call that raised, as one does at the end of its input, was no step
            self._on_discard(self)

    def end(self, at: int | None = None, number: int | None = None, count: int = 1) -> None:
        self.number, self.count = self.number if number is None else number, count
        self._on_end(self, at)

    def discard(self) -> None:
        self._on_discard(self)

    @property
    def contents(self) -> Contents:
        """For a traced step, to be filled while it runs."""
        if self._contents is None:
            self._contents = Contents()
        return self._contents

    @property
    def has_contents(self) -> bool:
        return self._contents is not None

    def runs(self, program: int, loop: Loop | None = None) -> None:
        self.program, self.loop = program, loop

    def then(self, work: Callable[[], None]) -> None:
        """Runs `work` after the step has ended, so that it does not add to the step's time."""
        self.afterwards.append(work)

    def on_close(self, cleanup: Callable[[], None]) -> None:
        """Runs `cleanup` when the step ends or is discarded."""
        self.cleanups.append(cleanup)

    def backdate(self, start: int) -> None:
        """Moves the start back to before any hook saw the step.

        A traced step keeps its start, since its trace covers only the rest.
        """
        if not self.traced:
            self.start = start

    def rest(self) -> None:
        """Pauses the step. It ends here, unless it is resumed before anything else begins."""
        self.in_parts = self.is_resting = True
        self.paused_at, self.when_done = now(), active.backend.device.when_done()

    def resume(self) -> None:
        self.is_resting, self.paused_at, self.when_done = False, None, None

    def enter_part(self) -> None:
        """Enters a part of a step that spans several calls.

        The step is paused between its parts, which may nest.
        """
        self.in_parts = True
        self.resume()
        self._depth += 1

    def leave_part(self) -> None:
        self._depth -= 1
        if self._depth <= 0:
            self.paused_at = now()

    @contextmanager
    def part(self, last: bool = False) -> Iterator[None]:
        self.enter_part()
        try:
            yield
        finally:
            self.leave_part()
        if last and self.paused_at is not None:
            self.end()
