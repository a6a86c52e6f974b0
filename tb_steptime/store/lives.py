"""The facts about an event file's process that decide which job it belongs to."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct, field

from ..model import records
from ..model.log import Log
from ..model.runs import is_evaluation
from ..model.saves import find_saves
from .indexer import StoredPart, step_tables
from .recorded import is_recorded

_HOST_AND_PID = re.compile(r"tfevents\.\d+\.(.+)\.(\d+)\.\d+\.v2$")


class Life(Struct, kw_only=True):
    path: str
    start: int
    end: int
    recorded: bool = False
    first_step: int | None = None
    """None if the process is not known to have trained."""
    is_underway: bool = False
    """Whether its first step number is too high for a fresh start."""
    host: str = ""
    task: str | None = None
    process: object = None
    """The same for all the files of one process, where that is known."""
    pid: int | None = None
    parent: int | None = None
    """The pid of its nearest recorded ancestor."""
    command: int | None = None
    """The pid of the `record` command that led to it."""
    is_uneventful: bool = False
    """Whether it is a recording that finished with no step, save, rank or crash."""
    saved: set[str] = field(default_factory=set)
    loaded: set[str] = field(default_factory=set)
    """The checkpoints that it loaded before it trained or saved."""
    profiles: list[str] = field(default_factory=list)

    @property
    def trains(self) -> bool:
        return self.first_step is not None

    def overlap(self, start: int, end: int) -> int:
        """How long the process overlaps a time range. A negative result is the distance to it."""
        return min(self.end, end) - max(self.start, start)


def same_checkpoint(a: str, b: str) -> bool:
    """Whether two paths name the same checkpoint.

    A path below the working directory is logged as relative, and that directory may have changed.
    """
    short, long = sorted((posixpath.normpath(a), posixpath.normpath(b)), key=len)
    return long == short or (long.endswith("/" + short) and long.startswith("/"))


def life_of(path: str, log: Log, parts: Sequence[StoredPart]) -> Life:
    life = Life(path=path, start=min(log.times), end=max(log.times))
    saves = [save for save in find_saves([(log, 0)], [], []) if save.path]
    life.saved = {save.path or "" for save in saves if save.kind == "save"}
    if not is_recorded(log, parts):
        return _plain(life, log, parts)

    life.recorded, began = True, life.end
    tables = step_tables(parts)
    trained = next((rows for table in tables if len(rows := table.filter(kind="train"))), None)
    if trained is not None:
        life.first_step, life.is_underway = trained["number"][0], trained["number"][0] > 1
        began = trained["start"][0] + trained["duration_ns"][0]
    began = min([began, *(save.start or 0 for save in saves if save.kind == "save")])
    life.loaded = {
        save.path or ""
        for save in saves
        if save.kind == "load" and save.state != "failed" and (save.start or 0) <= began
    }
    for born in records.select(log.records, records.Process)[:1]:
        life.start, life.host, life.task = min(life.start, born.start), born.host, born.task
        life.process = born.uid or (born.host, born.pid)
        life.pid, life.parent, life.command = born.pid, born.parent, born.command
    for task in records.select(log.records, records.Task):
        life.task = task.task
    crashes = records.select(log.records, records.Crash)
    events = (
        trained is not None or any(map(len, step_tables(parts))) or saves or life.task or crashes
    )
    life.is_uneventful = not events and bool(records.select(log.records, records.End))
    life.profiles = [profile.path for profile in records.select(log.records, records.Profiled)]
    return life


def _plain(life: Life, log: Log, parts: Sequence[StoredPart]) -> Life:
    if named := _HOST_AND_PID.search(life.path):
        life.process = named.groups()
    # A tag that is written once, such as a model's description, has step 0 in any process.
    series = (one.step for tag, one in log.series.items() if tag != "keras")
    traced = [c.origin.number or 0 for stored in parts for c in stored.part.captures]
    steps = max([*series, traced], key=len)
    if (len(steps) > 1 or (steps and not traced)) and not is_evaluation(life.path):
        starts = [milestone.step for milestone in log.milestones if milestone.what == "start"]
        spacing = max(steps[1] - steps[0], 1) if len(steps) > 1 and not starts else 1
        first = min([*starts, steps[0]])
        life.first_step, life.is_underway = first, first > (0 if _by_epoch(log) else spacing)
    return life


def _by_epoch(log: Log) -> bool:
    """Whether the log has only Keras' epoch summaries, whose steps count epochs from 0."""
    return all(tag.startswith("epoch_") or tag == "keras" for tag in log.series)
