"""A run as tables. Times are nanoseconds on one clock: the epoch, where the logs have it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar

import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from ..model import records
from ..model.records import R, Record, select
from ..model.saves import Save
from ..model.steps import StepRange, main_kind
from ..model.trace import Counter
from .spans import Spans

T = TypeVar("T")


class Process(Struct, kw_only=True):
    """One life of the job on one machine: an event file, or the traces that have none."""

    index: int
    host: str
    start: int
    end: int
    basis: Literal["recorded", "measured", "estimated", "traced"]
    """Where its step times come from: the recorder, a scalar, summaries' times, or traces."""
    tag: str = ""
    whole: bool = False
    """Its step times include what happens between steps."""
    numbers: range = range(0)
    """For plain logs, the steps that it is known to have run."""
    main: bool = True
    """False for a process that ran beside a busier one, as other workers do."""
    live: bool = False
    waited: dict[str, Literal["often", "rarely", "never"]] = field(default_factory=dict)
    """For each kind of step that ran asynchronously: how often it was seen to be waited for."""
    records: list[Record] = field(default_factory=list)


class Run(Struct, kw_only=True):
    name: str
    start: int
    end: int
    dated: bool
    processes: list[Process]
    all_steps: pl.DataFrame
    """`STEP_SCHEMA`, in time order, of every process."""
    windows: pl.DataFrame
    """`WINDOW_SCHEMA`: the traced steps, in time order."""
    ops: pl.DataFrame
    """`OP_SCHEMA`. Other tables name an op by its row number."""
    totals: pl.DataFrame
    """`TOTAL_SCHEMA`: a row for each window, op and role."""
    spans: Spans
    counters: list[Counter]
    saves: list[Save]
    notices: list[str]
    untimed: int
    """RunMetadata without timings."""
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes something about this run once. A run never changes; a newer one replaces it."""
        if key not in self._memo:
            self._memo[key] = compute()
        value: T = self._memo[key]
        return value

    @property
    def recorded(self) -> bool:
        return any(process.basis == "recorded" for process in self.processes)

    @property
    def main_processes(self) -> list[Process]:
        return [process for process in self.processes if process.main]

    @property
    def steps(self) -> pl.DataFrame:
        """Those of the main processes, which never overlap."""
        main = pl.col("process").is_in([process.index for process in self.main_processes])
        return self.remember("steps", lambda: self.all_steps.filter(main))

    @property
    def kind(self) -> str | None:
        """The main kind of step."""

        def find() -> str | None:
            cost = self.steps.group_by("kind").agg(pl.col("duration").sum())
            return main_kind(dict(cost.iter_rows()))

        return self.remember("kind", find)

    @property
    def main_steps(self) -> pl.DataFrame:
        return self.remember("main", lambda: self.steps.filter(pl.col("kind") == (self.kind or "")))

    def records(self, kind: type[R]) -> list[R]:
        """The main processes' records of one kind."""
        return self.remember(
            kind, lambda: [r for p in self.main_processes for r in select(p.records, kind)]
        )

    def seconds(self, time: int) -> float:
        """A time as the tab shows it: since the start of the run."""
        return (time - self.start) / 1e9

    def time(self, seconds: float) -> int:
        return self.start + round(seconds * 1e9)

    def narrowed(self, steps: StepRange) -> Run:
        """The run from one step to another."""
        low = -(1 << 62) if steps.first is None else steps.first
        high = 1 << 62 if steps.last is None else steps.last
        number = pl.col("number")
        # The recorder numbers each kind apart, so there the main kind gives the time to keep.
        numbered = pl.col("kind") == (self.kind or "") if self.recorded else pl.lit(True)
        rows = self.all_steps.filter(numbered, number + pl.col("count") > low, number <= high)
        windows = self.windows.filter(numbered, number.is_between(low, high))
        starts = [*rows["start"], *windows["start"]]
        ends = [*(rows["start"] + rows["duration"]), *windows["end"]]
        start, end = min(starts, default=self.start), max(ends, default=self.start)
        saves = [
            save
            for save in self.saves
            if (
                steps.holds(save.step)
                if save.step is not None
                else start <= (save.start or 0) <= end
            )
        ]
        for save in saves:
            if save.start is not None and start <= save.start:
                end = max(end, save.start + (save.duration or 0))
        if self.recorded:
            rows = self.all_steps.filter(pl.col("start").is_between(start, end - 1))
            windows = self.windows.filter(pl.col("end") > start, pl.col("start") < end)
        processes = [
            replace(
                process,
                start=max(process.start, start),
                end=min(process.end, end),
                numbers=range(max(process.numbers.start, low), min(process.numbers.stop, high + 1)),
                records=[r for r in process.records if _within(r, start, end)],
            )
            for process in self.processes
            if process.start <= end and process.end >= start
        ]
        return replace(
            self,
            start=start,
            end=end,
            processes=processes,
            all_steps=rows,
            windows=windows,
            saves=saves,
            _memo={},
        )


def _within(record: Record, start: int, end: int) -> bool:
    """Records without a time of their own describe the whole process."""
    time = getattr(record, "time", None) or getattr(record, "start", None)
    return time is None or isinstance(record, records.Process) or start <= time <= end
