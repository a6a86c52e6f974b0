"""What a cause costs, and when that makes it a fault."""

from __future__ import annotations

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from ..analysis.selection import LENGTH, sample
from ..analysis.steps import coverage
from ..ledger.samples import Spent, spent_in
from ..model import units
from ..model.intervals import Spans, length, union
from ..store.run import Run, remembered
from ..store.schemas import END

SECONDS = 1.0
"""By default, a fault costs at least this many seconds."""
WORTH_TELLING = 0.2
"""Below this many seconds, most rules stay silent."""
_MOST = 0.45


class Cost(Struct, frozen=True):
    seconds: float = 0
    is_fault: bool = False
    share: float = 0
    is_small: bool = False
    """Whether it is not worth telling, or has less than half of a fault's share."""

    def __str__(self) -> str:
        return f"{units.duration(self.seconds)}, {units.percent(self.share)}"

    def fault_only_if(self, condition: object) -> Cost:
        return self if condition else replace(self, is_fault=False)

    def times(self, saved: float) -> Cost:
        """Only the share that a fix would save counts as lost. The grade stays."""
        return replace(self, seconds=self.seconds * saved)


def least_seconds(share: float, usual: float) -> float:
    """A cause that takes about half the time needs fewer seconds to be a fault."""
    return min(max(usual / 2, SECONDS), usual) if share >= _MOST else usual


def graded(
    run: Run, seconds: float, least_share: float, least_s: float, whole: float | None = None
) -> Cost:
    """Grades by the seconds and by their share of `whole`, by default the working time."""
    share = min(seconds / max(working_seconds(run) if whole is None else whole, 1e-9), 1)
    is_fault = share >= least_share and seconds >= least_seconds(share, least_s)
    is_small = seconds < WORTH_TELLING or share < least_share / 2
    return Cost(seconds, is_fault, share, is_small)


def of_training(run: Run, seconds: float, least_share: float, least_s: float = SECONDS) -> Cost:
    """A fault costs at least `least_s`, and at least `least_share` of the training time."""
    cost = graded(run, seconds, least_share, least_s, training_seconds(run))
    return cost.fault_only_if(seconds >= least_s)


def working_spans(run: Run) -> Spans:
    """From the end of each process's first step to the end of its last, training or not."""
    steps = run.steps.filter(~pl.col("kind").is_in(["init", "input", "other"]))
    each = steps.group_by("process").agg(first=END.min(), last=END.max())
    return union(each["first"].to_numpy(), each["last"].to_numpy())


def working_seconds(run: Run) -> float:
    return max(length(working_spans(run)) / 1e9, 1e-9)


@remembered
def spent_working(run: Run) -> list[Spent]:
    return spent_in(run, working_spans(run))


def in_steps(run: Run, wall_us: float) -> float:
    """Extrapolates wall time in one traced step to seconds over the whole run."""
    chosen = sample(run)
    if chosen.kind != run.kind or not chosen.steps:
        return 0
    steps = run.main_steps.filter(model=chosen.windows["model"][0], warmup=False)
    share = wall_us * 1000 * chosen.steps / max(chosen.windows.select(LENGTH.sum()).item(), 1)
    return float(share * float(steps["duration"].sum()) * coverage(run) / 1e9)


def training_seconds(run: Run) -> float:
    """From the end of warm-up to the end of the last step or save, process by process."""
    total = 0
    for process in run.main_processes:
        steps = run.main_steps.filter(process=process.index)
        if len(steps):
            ends = steps.select(END).to_series()
            first = ends[0] if steps["warmup"][0] else steps["start"][0]
            saved = [
                s.start + (s.duration or 0) for s in run.saves if s.start and s.start <= process.end
            ]
            total += max(ends[-1], *saved, first) - first
    return total / 1e9
