"""Sums up whole stacks, for what `lines` does not tell apart: saves, long gaps and input."""

from __future__ import annotations

from collections import Counter

from ...base import frames
from ...base.clock import SECOND
from ...base.frames import Stack
from ...log.journal import Journal
from ...log.sources import Sources
from .inputs import Inputs
from .sampler import Activity, Sample

_LONG = SECOND  # a save or a gap of this length gets records of its own
_MOST_STACKS = 16


class _Tally:
    """Samples that have not been written yet."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.start = self.end = activity.start
        self.stacks: Counter[Stack] = Counter()
        self.cpu = 0  # of the worker processes that the samples are from


def _heaviest(stacks: Counter[Stack]) -> list[tuple[Stack, int]]:
    """The top stacks. The others keep their time, but end at the user's innermost frame."""
    ranked = stacks.most_common()
    kept = Counter(dict(ranked[:_MOST_STACKS]))
    for stack, time in ranked[_MOST_STACKS:]:
        depth = max((i for i, frame in enumerate(stack) if frame[3]), default=0)
        kept[stack[: depth + 1]] += time
    return kept.most_common(4 * _MOST_STACKS)


class Stacks:
    def __init__(self, journal: Journal, sources: Sources, now: int) -> None:
        self._journal, self._sources = journal, sources
        self._start, self.inputs = now, Inputs()
        self._open: dict[int, _Tally] = {}  # by thread
        self._input = _Tally(Activity("input", now))

    def add(self, sample: Sample) -> bool:
        for thread, tally in list(self._open.items()):
            if sample.activities.get(thread) != tally.activity:
                self._write_if_long(self._open.pop(thread))
        idle = {thread: one for thread, one in sample.activities.items() if one.during != "startup"}
        for thread, activity in idle.items():
            if thread in sample.chains:
                tally = self._open.get(thread) or self._open.setdefault(thread, _Tally(activity))
                tally.stacks[frames.stack(sample.chains[thread])] += sample.ns
                tally.end = sample.time
        return self.inputs.add(sample) or bool(idle)

    def flush(self, now: int, final: bool) -> None:
        for tally in self._open.values():
            self._write_if_long(tally)
        stacks, cpu = self.inputs.take()
        self._input.stacks.update(stacks)
        self._input.cpu += cpu
        # This tally never ends, so it is summed over longer periods as the run gets older.
        if final or now - self._input.start >= min((now - self._start) // 20, 60 * SECOND):
            self._input.end = now
            self._write(self._input)

    def _write_if_long(self, tally: _Tally) -> None:
        if tally.end - tally.activity.start >= _LONG:
            self._write(tally)

    def _write(self, tally: _Tally) -> None:
        if tally.stacks:
            stacks = _heaviest(tally.stacks)
            for stack, _ in stacks if tally is self._input else ():
                for _, file, line, _ in [frame for frame in stack if frame[3]][-1:]:
                    self._sources.want(f"{file}:{line}")
            self._journal.write(
                "stacks",
                during=tally.activity.during,
                save=tally.activity.save,
                start=tally.start,
                duration_ns=tally.end - tally.start,
                stacks=stacks,
                **({"cpu_ns": tally.cpu} if tally.cpu else {}),
            )
        tally.start, tally.stacks, tally.cpu = tally.end, Counter(), 0
