"""The jobs that have written into one directory. Each is a run.

A process joins a job if it runs beside it with another rank, on another host or under the same
`record` command, or is a parent or a child of one of its processes. It resumes a job if it starts
later, and loads one of its checkpoints before training or continues its step numbers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone

from msgspec import Struct, field

from ..model.clocks import PLAUSIBLE, SECOND, is_epoch
from ..model.log import Checkpoint
from ..model.runs import profile_folder
from .lives import Life, same_checkpoint

_DAY = 86_400 * SECOND
_LAST_SAVE = 3600 * SECOND  # after its last event


class Job(Struct):
    lives: list[Life]
    """The event files that define this job, in order of start time."""
    start: int
    end: int
    paths: set[str] = field(default_factory=set)
    """All of the job's files except checkpoints."""
    resumes: set[str] = field(default_factory=set)
    """The event files of the processes that resumed it."""
    has_steps: bool = True

    def take(self, path: str, start: int, end: int) -> None:
        self.paths.add(path)
        self.start, self.end = min(self.start, start), max(self.end, end)

    def overlap(self, start: int, end: int) -> int:
        """How long the job overlaps a time range. A negative result is the distance to it."""
        each = (life.overlap(start, end) for life in self.lives)
        return max(each, default=min(self.end, end) - max(self.start, start))

    def has_written(self, checkpoint: Checkpoint, other: Job) -> bool:
        """Whether a checkpoint on disk is this job's rather than the other's."""
        time = checkpoint.modified
        return self.overlap(time, time) > max(other.overlap(time, time), -_LAST_SAVE)

    @property
    def last_start(self) -> int:
        """When the job last started or resumed. This decides which job is the newest."""
        return max([self.start, *(life.start for life in self.lives if life.path in self.resumes)])

    @property
    def began(self) -> str:
        if not is_epoch(self.start):
            return "an unknown time"
        return f"{datetime.fromtimestamp(self.start / SECOND, timezone.utc):%Y-%m-%d %H:%M} UTC"


def side_shows(lives: Sequence[Life]) -> set[str]:
    """The logs of a shell script's other Python commands, which finished with nothing to show."""
    training = {(life.host, life.command) for life in lives if life.trains and life.command}
    parents = {(life.host, life.parent) for life in lives}
    return {
        life.path
        for life in lives
        if life.is_uneventful
        and (life.host, life.command) in training
        and not (life.parent or life.pid == life.command or (life.host, life.pid) in parents)
    }


def find_jobs(lives: Sequence[Life]) -> list[Job]:
    """Returns the jobs that have a recording or an event file with steps, oldest first."""
    lives = sorted(lives, key=lambda life: (life.start, life.path))
    family = _families(lives)
    trainers = [life for life in lives if life.recorded and life.trains]
    training = {family[life.path] for life in trainers}
    idle = [life for life in lives if life.recorded and not life.trains]
    recordings = trainers + [
        life for life in idle if family[life.path] not in training and not _beside(life, trainers)
    ]
    plain = [x for x in lives if not x.recorded and x.trains and not _beside(x, recordings)]
    jobs: list[Job] = []
    for life in sorted(recordings + plain, key=lambda life: (life.start, life.path)):
        job = next((job for job in reversed(jobs) if _works_with(life, job, family)), None)
        resumed = next((job for job in reversed(jobs) if _resumes(life, job)), None)
        if (
            resumed is not None
            and (job is None or job is resumed)
            and not _is_same_process(life, resumed)
        ):
            job = resumed
            job.resumes.add(life.path)
        if job is None:
            jobs.append(job := Job([], life.start, life.end))
        job.lives.append(life)
        job.take(life.path, life.start, life.end)
    taken = {path for job in jobs for path in job.paths}
    for life in idle:
        kin = [job for job in jobs if any(_are_kin(life, one, family) for one in job.lives)]
        if kin and life.path not in taken:
            nearest = max(reversed(kin), key=lambda job: job.overlap(life.start, life.end))
            nearest.take(life.path, life.start, life.end)
    return jobs


def _families(lives: Sequence[Life]) -> dict[str, object]:
    """Maps each file to its first recorded ancestor. `lives` are in order of start time."""
    family: dict[str, object] = {}
    latest: dict[tuple[str, int | None], Life] = {}  # pids are reused, above all in containers
    for life in lives:
        parent = latest.get((life.host, life.parent)) if life.parent else None
        unlogged = (life.host, life.parent) if life.parent else life.path
        family[life.path] = family[parent.path] if parent else unlogged
        latest[life.host, life.pid] = life
    return family


def _are_kin(life: Life, other: Life, family: Mapping[str, object]) -> bool:
    return family[life.path] == family[other.path] and life.start - other.end < _DAY


def add_the_rest(
    jobs: list[Job], lives: Sequence[Life], captures: Sequence[tuple[str, int, int]]
) -> list[Job]:
    """Adds each remaining file to the nearest job. Returns new jobs for files far from all jobs.

    Args:
        captures: The file, start and end of each trace.
    """
    taken = {path for job in jobs for path in job.paths}
    rest = [(life.path, life.start, life.end, False) for life in lives]
    rest += [(*capture, True) for capture in captures]
    makers = {path: job for job in jobs for life in job.lives for path in life.profiles}
    strays: list[Job] = []
    for path, start, end, is_trace in sorted(rest, key=lambda one: one[1]):
        if path in taken:
            continue
        job = makers.get(profile_folder(path))
        job = job or max(reversed(jobs), key=lambda job: job.overlap(start, end), default=None)
        if job is None or (job.overlap(start, end) < -_DAY and not job.start < start < job.end):
            if not strays or start - strays[-1].end >= _DAY:
                strays.append(Job([], start, end, has_steps=False))
            job = strays[-1]
            job.has_steps |= is_trace
        job.take(path, start, end)
        taken.add(path)
    return strays


def _beside(life: Life, others: Sequence[Life]) -> bool:
    return any(other.overlap(life.start, life.end) > 0 for other in others)


def _is_same_process(life: Life, job: Job) -> bool:
    recent = (other.process for other in job.lives if life.start - other.end < _DAY)
    return life.process is not None and life.process in recent


def _works_with(life: Life, job: Job, family: Mapping[str, object]) -> bool:
    """Ranks that run together do, and so do a process's own files and its children's."""
    if _is_same_process(life, job):
        return True
    for other in job.lives:
        if _are_kin(life, other, family):
            return True
        is_rank = life.task != other.task or life.host != other.host
        is_peer = life.command is not None and life.command == other.command
        are_trainers = life.recorded and other.recorded and life.trains and other.trains
        if other.overlap(life.start, life.end) > 0 and (is_rank or is_peer or not are_trainers):
            return True
    return False


def _resumes(life: Life, job: Job) -> bool:
    earlier = [other for other in job.lives if other.end <= life.start or other.task == life.task]
    if life.start - job.end >= PLAUSIBLE or any(other.end > life.start for other in earlier):
        return False
    saved = {path for other in earlier for path in other.saved}
    if any(same_checkpoint(loaded, path) for loaded in life.loaded for path in saved):
        return True
    firsts = [other.first_step for other in earlier if other.first_step is not None]
    return life.is_underway and any((life.first_step or 0) > first for first in firsts)
