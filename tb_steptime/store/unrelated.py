"""Files that lie in a run's directory but belong to another job, long before or after it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timezone

import polars as pl
from msgspec import Struct

from ..model.clocks import PLAUSIBLE, SECOND
from ..model.log import Log
from ..model.placement import Place
from .indexer import StoredPart

_DAY = 86_400 * SECOND


class _Stretch(Struct):
    start: int
    end: int
    paths: list[str]
    steps: list[int]
    """Some of its step numbers, with the lowest and the highest among them."""
    recorded: bool = False

    def extend(self, later: _Stretch) -> None:
        self.end = max(self.end, later.end)
        self.paths += later.paths
        self.steps += later.steps
        self.recorded |= later.recorded

    def is_near(self, later: _Stretch) -> bool:
        return later.start - self.end < _DAY

    def leads_to(self, later: _Stretch) -> bool:
        """Whether the later one carries on with this one's steps, or both are recordings."""
        if later.start - self.end >= PLAUSIBLE or not self.steps or not later.steps:
            return False
        resumes = min(later.steps) > max(min(self.steps), max(self.steps) // 2)
        return resumes or (self.recorded and later.recorded)


def find_unrelated(
    logs: Mapping[str, Log],
    step_tables: Mapping[str, list[pl.DataFrame]],
    parts: Sequence[StoredPart],
    places: Sequence[Place],
) -> dict[str, str]:
    """By path, a sentence on each file to leave out. The latest job that has steps is the run."""
    if not logs:
        return {}
    found = [_of_log(path, log, step_tables[path]) for path, log in logs.items()]
    found = sorted([*found, *_of_traces(parts, places)], key=lambda stretch: stretch.start)
    jobs = _joined(_joined(found, _Stretch.is_near), _Stretch.leads_to)
    run = max(jobs, key=lambda job: (bool(job.steps), job.end))
    return {
        path: f"left out: it is from {_day(job.start)}, and this run from {_day(run.start)}. To "
        "see it, move it to a directory of its own"
        for job in jobs
        for path in sorted(set(job.paths) - set(run.paths))
    }


def _joined(
    stretches: list[_Stretch], test: Callable[[_Stretch, _Stretch], bool]
) -> list[_Stretch]:
    joined = stretches[:1]
    for stretch in stretches[1:]:
        if test(joined[-1], stretch):
            joined[-1].extend(stretch)
        else:
            joined.append(stretch)
    return joined


def _of_log(path: str, log: Log, tables: list[pl.DataFrame]) -> _Stretch:
    steps = [series.step[at] for series in log.series.values() if series.step for at in (0, -1)]
    for table in [*tables[:1], *tables[-1:]]:
        trained = table.filter(kind="train")["number"]
        steps += [trained[0], trained[-1]] if len(trained) else [0]
    return _Stretch(min(log.times), max(log.times), [path], steps, bool(log.records))


def _of_traces(parts: Sequence[StoredPart], places: Sequence[Place]) -> Iterable[_Stretch]:
    found = [(one.part.source.path, capture) for one in parts for capture in one.part.captures]
    for place in places:
        path, capture = found[place.at]
        steps = [mark.number or 0 for mark in place.marks]
        start, end = capture.first + place.offset, capture.last + place.offset
        yield _Stretch(start, end, [path], steps)


def _day(time: int) -> str:
    return f"{datetime.fromtimestamp(time / SECOND, timezone.utc):%Y-%m-%d}"
