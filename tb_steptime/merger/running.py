"""Where a merge's jobs run: in this thread, in others, or in worker processes."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING

from ..errors import InputError
from .jobs import Job, Result
from .work import work

if TYPE_CHECKING:
    from concurrent.futures import Future

_WORTH_PROCESSES = 12 << 20
_PER_FILE = 32 << 10  # a file costs as much time as this many more bytes
_LARGEST = 64 << 20  # a thread with a larger file would delay Ctrl-C
_MOST_THREADS = 3  # with more, they wait for the GIL
_TASK = 1 << 20  # less work than this is not worth a message to a worker
_TASKS_AHEAD = 3  # for each worker


def outcomes(jobs: list[Job]) -> Generator[Result | InputError, None, None]:
    """Yields outcomes in order. Jobs start as late as possible, to see the latest pids."""
    if len(jobs) > 1 and sum(map(_weight, jobs)) > _WORTH_PROCESSES:
        return _in_workers(jobs)
    return (_attempt(job) for job in jobs)


def _in_workers(jobs: list[Job]) -> Generator[Result | InputError, None, None]:
    from ..workers import Workers, cores

    count = min(cores(), len(jobs))
    with Workers(count, here=_threads_here(jobs, count)) as pool:
        running: deque[Future[list[Result | InputError]]] = deque()
        for task in _tasks(jobs):
            running.append(pool.submit(_attempt_all, task))
            if len(running) > _TASKS_AHEAD * count:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def _weight(job: Job) -> int:
    return job.source.size + _PER_FILE


def _tasks(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    task, weight = [], 0
    for job in jobs:
        task.append(job)
        weight += _weight(job)
        if weight >= _TASK:
            yield task
            task, weight = [], 0
    if task:
        yield task


def _attempt(job: Job) -> Result | InputError:
    try:
        return work(job)
    except InputError as error:
        return error


def _attempt_all(jobs: list[Job]) -> list[Result | InputError]:
    return list(map(_attempt, jobs))


def _threads_here(jobs: list[Job], count: int) -> int:
    """How many of `count` workers can be threads of this process."""
    is_long = max(job.source.size for job in jobs) > _LARGEST or jobs[0].options.jq
    return 0 if count > _MOST_THREADS or is_long else 1
