"""Begins and ends saves and loads, on any thread."""

from __future__ import annotations

from contextlib import contextmanager
from threading import get_ident
from typing import Callable, Iterator

from ..base import clock, frames
from ..base.guard import guarded
from ..log.journal import Journal
from .capture import Capture
from .save import Save
from .schedule import Schedule
from .state import NOTICEABLE_NS, State, own_work
from .waits import Waits


class Saves:
    """`publish` puts the log on disk, since a save may never end."""

    def __init__(
        self,
        state: State,
        journal: Journal,
        schedule: Schedule,
        capture: Capture,
        waits: Waits,
        publish: Callable[[], None],
    ) -> None:
        self._state, self._journal, self._schedule = state, journal, schedule
        self._capture, self._waits, self._publish = capture, waits, publish

    @contextmanager
    def saving(
        self, kind: str, api: str, path: str | None, step: int | None = None, sure: bool = True
    ) -> Iterator[Save | None]:
        """Makes the block a save or a load. If they nest, only the outermost is recorded.

        Unless `sure`, it is recorded only once another begins inside it, or `confirm` is called.
        """
        thread, state = get_ident(), self._state
        if thread in state.saves:
            state.saves[thread].suggest(path)
            self.confirm(state.saves[thread])
            yield None
            return
        if thread == state.thread:
            state.end_paused()
        if sure:
            self._make_way()
        save = Save(kind, api, path, state.last_train_number if step is None else step, sure)
        state.saves[thread] = save
        try:
            if sure:
                self.confirm(save)
            yield save
        finally:
            self.end(save)

    def confirm(self, save: Save) -> None:
        if not save.is_certain:
            save.is_certain = True
            self._make_way()
            self._journal.write("save_begin", **save.beginning())
            self._publish()

    def end(self, save: Save) -> None:
        """Removes the calling thread's save last, so that recovery can finish this work."""
        end, state = clock.now(), self._state
        if state.open_save() is not save:
            return
        if save.is_certain:
            background = not state.is_training_thread()
            if not background:
                state.idle_since = end
            if save.kind == "save":
                self._schedule.saved(end)
            with own_work(state, self._journal, "flush"):
                self._journal.write("save_end", **save.ending(end), background=background)
        del state.saves[get_ident()]

    def reached(self, save: Save, path: str) -> Save:
        """Extends a finished save into a buffer up to now, when its bytes have reached a file.

        Returns the save that a further copy of them would be.
        """
        background = not self._state.is_training_thread()
        save.came_to(path, None, None)
        ending = save.ending(clock.now())
        if not save.is_certain:
            self._journal.write("save_begin", **save.beginning())
        self._journal.write("save_end", **ending, background=background)
        return Save(save.kind, save.api, None, self._state.last_train_number)

    def done(self, save: Save, error: BaseException | None) -> None:
        """Called, on any thread, at the end of a save that went on after its call returned."""
        with guarded():
            self._journal.write("save_done", **save.completion(error))

    def waited(self, start: int) -> None:
        """Called after waiting for the saves that are going on in the background."""
        is_own_wait = self._state.is_training_thread() and not self._state.open_save()
        if is_own_wait and clock.now() - start >= NOTICEABLE_NS:
            self._journal.write_since("save_wait", start, where=frames.where())

    def _make_way(self) -> None:
        if self._state.is_training_thread() and self._state.step is None:
            self._waits.finish_launched()
            self._capture.stop()
