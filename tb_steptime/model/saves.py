"""When saves happened, and what is known about their durations."""

from __future__ import annotations

import posixpath
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ..redaction import without_credentials
from .clocks import SECOND
from .log import Checkpoint, Log
from .records import Process, SaveBegin, SaveDone, SaveEnd, Stacks, select
from .trace import Mark

_FLUSH = 130 * SECOND  # a summary writer may hold events back for two minutes
_CLOCK_TICK = SECOND // 100  # file times come from a coarser clock than events


class Save(Struct, kw_only=True):
    kind: Literal["save", "load"] = "save"
    step: int | None = None
    start: int | None = None
    duration: int | None = None
    basis: Literal["measured", "bounded", "unknown"] = "unknown"
    state: Literal["done", "open", "failed"] = "done"
    bytes: int | None = None
    api: str | None = None
    path: str | None = None
    where: str | None = None
    process: int = 0
    """The index of the log that reports this save."""
    record: int | None = None
    """The recorder's id for it, within that log."""
    detail: SaveEnd | None = None
    background: int | None = None
    """How long the save continued after its call had returned."""
    error: str | None = None


class SaveNote(Struct, frozen=True):
    """A save as a merged trace lists it."""

    run: str
    kind: Literal["save", "load"]
    step: int | None
    start: int
    duration: int | None
    basis: Literal["measured", "bounded", "unknown"]
    path: str | None

    def as_save(self) -> Save:
        known = {key: getattr(self, key) for key in self.__struct_fields__ if key != "run"}
        return Save(**known)


def find_saves(
    logs: Sequence[tuple[Log, int]], checkpoints: Sequence[Checkpoint], traced: Sequence[Mark]
) -> list[Save]:
    """A run's saves in time order, from its logs (each with its file's modification time).

    The best source wins: the recorder, then session logs, then traced steps, then files on disk.
    """
    own = [(i, log) for i, (log, _) in enumerate(logs) if log.records and log.times]
    measured = [save for i, log in own for save in _measured(log, i)]
    recorded = [_recorded_span(log) for _, log in own]
    named = measured + [
        save
        for i, (log, _) in enumerate(logs)
        for save in _logged(log, i, checkpoints)
        if not any(first <= _end(save) <= last for first, last in recorded)
    ]
    named += [
        Save(
            kind="save" if mark.kind == "save" else "load",
            step=mark.number,
            start=mark.start,
            duration=mark.end - mark.start,
            basis="measured",
            api="session.run",
        )
        for mark in traced
        if mark.kind in ("save", "load") and not any(_holds(save, mark.start) for save in named)
    ]
    paths = {posixpath.basename(save.path) for save in named if save.path}
    unnamed = [
        checkpoint
        for checkpoint in checkpoints
        if posixpath.basename(checkpoint.path) not in paths
        and not any(first <= checkpoint.modified <= last for first, last in recorded)
        and not any(save.api and _holds(save, checkpoint.modified) for save in named)
    ]
    saves = named + _on_disk(unnamed, [entry for entry in logs if entry[0].times])
    return sorted(saves, key=lambda save: (save.start is None, save.start or save.step or 0))


def _recorded_span(log: Log) -> tuple[int, int]:
    """Returns the time range that a recorder's log covers.

    It begins at process start, because a save may precede the first event, which is written only at
    the first step.
    """
    starts = [process.start for process in select(log.records, Process)]
    return min([log.times[0], *starts]), log.times[-1] + SECOND


def _end(save: Save) -> int:
    return (save.start or 0) + (save.duration or 0)


def _holds(save: Save, time: int) -> bool:
    return (save.start or 0) - _CLOCK_TICK <= time <= _end(save) + _CLOCK_TICK


def _measured(log: Log, process: int) -> list[Save]:
    ends = {end.id: end for end in select(log.records, SaveEnd)}
    finishes = {done.id: done for done in select(log.records, SaveDone)}
    saves = []
    for begin in select(log.records, SaveBegin):
        end, done = ends.get(begin.id), finishes.get(begin.id)
        last = done or end
        sampled = (s.start + s.duration_ns for s in select(log.records, Stacks)) if not end else ()
        saves.append(
            Save(
                kind=begin.kind,
                step=begin.step,
                start=begin.start,
                duration=end.duration_ns
                if end
                else max(log.times[-1], begin.start, *sampled) - begin.start,
                basis="measured",
                state="open" if end is None else "failed" if last and last.error else "done",
                bytes=last.bytes if last else None,
                api=begin.api,
                path=(end.path if end else None) or begin.path,
                where=begin.where,
                process=process,
                record=begin.id,
                detail=end,
                error=last.error if last else None,
                background=max(done.time - begin.start - end.duration_ns, 0)
                if done and end
                else None,
            )
        )
    return saves


def _logged(log: Log, process: int, checkpoints: Sequence[Checkpoint]) -> list[Save]:
    """Returns the saves in `SessionLog` events.

    The event is written when the save ends, so the previous event bounds the save's start.
    """
    sizes = {posixpath.basename(found.path): found.bytes for found in checkpoints}
    times = sorted(log.times)
    saves = []
    for milestone in log.milestones:
        if milestone.what == "checkpoint":
            path = f"{milestone.path}-{milestone.step}"
            save = _bounded(times, milestone.time, milestone.time)
            save.step, save.path, save.process = milestone.step, path, process
            save.bytes = sizes.get(posixpath.basename(path))
            saves.append(save)
    return saves


def _bounded(times: Sequence[int], end: int, before: int) -> Save:
    at = bisect_left(times, before)
    if not at:
        return Save(start=end)
    return Save(start=times[at - 1], duration=end - times[at - 1], basis="bounded")


def _on_disk(checkpoints: Sequence[Checkpoint], logs: Sequence[tuple[Log, int]]) -> list[Save]:
    """Returns the saves that are known only from checkpoint files.

    A modification time is trusted only if it lies within the run, because copying and git reset it.
    """
    times = sorted(time for log, _ in logs for time in log.times)
    steps = sorted(
        point
        for log, _ in logs
        for series in log.series.values()
        for point in zip(series.time, series.step, strict=True)
    )
    # The last save may follow the last event, if the logs' modification times show no copying.
    untouched = all(modified - max(log.times) < _FLUSH for log, modified in logs)
    late = [found for found in checkpoints if times and found.modified > times[-1]]
    saves = []
    for found in checkpoints:
        trusted = times and found.modified > times[0]
        if found in late:
            trusted = untouched and len(late) == 1 and found.modified - times[-1] < 3600 * SECOND
        save = Save()
        if trusted:
            save = _bounded(times, found.modified + _CLOCK_TICK, found.modified)
            if at := bisect_right(steps, (found.modified, 0)):
                save.step = steps[at - 1][1]
        if found.step is not None:
            save.step = found.step
        save.path, save.bytes = without_credentials(found.path), found.bytes
        saves.append(save)
    return saves
