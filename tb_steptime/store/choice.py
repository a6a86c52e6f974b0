"""Choosing which of a directory's jobs to show as the run, with notices about the other jobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model.log import Checkpoint
from .jobs import Job, add_the_rest, find_jobs, side_shows
from .lives import Life

_MOST_NAMED = 3


class Choice:
    """Jobs with an event file are numbered from 1, in the order in which they began.

    Groups of traces with no event file follow them.

    Args:
        captures: The file, start and end of each trace.
        wanted: A job's number, or None for the newest.
    """

    def __init__(
        self, lives: Sequence[Life], captures: Sequence[tuple[str, int, int]], wanted: int | None
    ) -> None:
        self._side_shows = side_shows(lives)
        lives = [life for life in lives if life.path not in self._side_shows]
        jobs, nothing = find_jobs(lives), Job([], 0, 0)
        rest = add_the_rest(jobs, lives, captures)
        jobs += [job for job in rest if job.has_steps]
        strays = [job for job in rest if not job.has_steps]
        newest = max(jobs or strays, key=lambda job: job.last_start, default=nothing)
        self.jobs, self.newest = len(jobs), jobs.index(newest) + 1 if jobs else 0
        self.job = newest
        if wanted is not None and jobs:
            self.job = jobs[wanted - 1] if wanted <= len(jobs) else nothing
        self._others = {at: job for at, job in enumerate(jobs, start=1) if job is not self.job}
        self._strays = [job for job in strays if job is not self.job]

    @property
    def foreign(self) -> set[str]:
        """The files of the other jobs."""
        others = (*self._others.values(), *self._strays)
        return self._side_shows.union(*(job.paths for job in others))

    def siblings(self, run: str) -> dict[str, int]:
        """The name and start time of each other job. `run` is the directory's name in the tab."""
        return {self._listed(run, at): job.start for at, job in self._others.items()}

    def _listed(self, run: str, job: int) -> str:
        return run if job == self.newest else f"{run}@{job}"

    def owns(self, checkpoint: Checkpoint) -> bool:
        return not any(job.has_written(checkpoint, self.job) for job in self._others.values())

    def notices(self, run: str, shown: Callable[[str], str]) -> list[str]:
        """`run` is the directory's name in the tab, and `shown` shortens a path."""

        def files(job: Job) -> str:
            first, *more = dict.fromkeys([*(life.path for life in job.lives), *sorted(job.paths)])
            return shown(first) + (f" and {len(more):,} more" if more else "")

        others = [
            f"{files(job)}: left out, as it is another run (started {job.began}). The tab lists it "
            f"as {self._listed(run, at)}; on the command line, add @{at} to the directory's path"
            for at, job in self._others.items()
        ]
        if len(others) > _MOST_NAMED:
            others = [
                f"this directory holds {self.jobs:,} runs. The tab lists them by start time as "
                f"{run}@N, and the newest as {run}; on the command line, add @N to the "
                "directory's path"
            ]
        return others + [
            f"{files(job)}: left out: it dates from {job.began}, more than a day from this run. To "
            "see it, move it to a directory of its own"
            for job in self._strays
        ]
