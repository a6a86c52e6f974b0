"""A run as tables. Times are nanoseconds on one clock: the epoch, where the logs have it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Literal, TypeVar

import polars as pl
from msgspec import Struct, field

from ..frameworks.dialects import framework_of
from ..model.records import Crash, Epoch, Frameworks, Holding, R, Record, Thread, select
from ..model.records import Process as Born
from ..model.saves import Save
from ..model.steps import StepRange, main_kind
from ..model.trace import Counter
from .contexts import Context
from .spans import Spans
from .traffic import Traffic

T = TypeVar("T")


def remembered(compute: Callable[[Run], T]) -> Callable[[Run], T]:
    """Computes a function's value once for each run."""
    return wraps(compute)(lambda run: run.remember(compute, lambda: compute(run)))


class Process(Struct, kw_only=True):
    """One process of the job on one machine: an event file, or traces without an event file."""

    index: int
    host: str
    start: int
    end: int
    basis: Literal["recorded", "measured", "estimated", "traced"]
    """The source of its step times: the recorder, a scalar, summary timestamps, or traces."""
    tag: str = ""
    whole: bool = False
    """Its step times include what happens between steps."""
    numbers: range = range(0)
    """For plain logs, the steps that it is known to have run."""
    main: bool = True
    """False if it ran at the same time as a busier process, as the other workers of a job do."""
    is_rank: bool = False
    """Whether it is a task of a cluster."""
    rank: int | None = None
    """Set if it is one of several that train together."""
    live: bool = False
    ended: bool = False
    """Whether the recording was closed cleanly, at Python's exit or at the end of its block."""
    born: Born | None = None
    advanced: int = 0
    """When the host last finished a step, or a wait for one. 0 if it never did."""
    waited: dict[str, Literal["often", "rarely", "never"]] = field(default_factory=dict)
    """For each asynchronous kind of step: how often a wait for its result was recorded."""
    records: list[Record] = field(default_factory=list)
    logged_epochs: list[Epoch] = field(default_factory=list)
    """For plain logs: the epochs, estimated from when Keras wrote each epoch's summaries."""


class Fit(Struct):
    """One call of `fit`, or one period of training one model one way."""

    process: int
    start: int
    end: int
    where: str | None = None
    name: str | None = None
    """The model's name."""
    batch_size: int | None = None
    number: int = 0
    """From 1, in time order."""
    model: int = 0
    """The same for fits that train one model the same way."""


class Restart(Struct, frozen=True):
    process: int
    """The process that resumed the run."""
    stopped: int
    started: int
    step: int
    """The first step after the restart."""
    repeated: int
    """How many of the previous attempt's steps were run again."""
    lost_start: int
    lost_end: int
    """When the previous attempt ran those steps."""
    checkpoint: str | None

    @property
    def downtime(self) -> int:
        return max(self.started - self.stopped, 0)


class Ending(Struct, kw_only=True):
    """How a recorded process ended, other than by finishing its work."""

    how: Literal["raised", "killed", "terminated", "interrupted", "running", "unrecorded"]
    """"killed": its log just stops. "unrecorded": the recorder stopped, so the end is not known."""
    process: int
    rank: int | None
    time: int
    step: int | None
    """Its last training step."""
    idle: int
    """How long before `time` it last finished a step or a save."""
    is_hung: bool = False
    threads: list[Thread] = field(default_factory=list)
    """If it hung: what each of its threads was doing."""
    lines: dict[str, str] = field(default_factory=dict)
    """The text of its source lines, by their `where`."""
    is_worker: bool = True
    """False for a process that is not meant to train, such as a launcher."""
    is_resumed: bool = False
    """Whether a later attempt took up the work."""
    who: str | None = None
    """Its name, if the run has several processes."""
    where: str | None = None
    crash: Crash | None = None
    notice: str | None = None
    """If only a part of the recorder stopped: what it said."""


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
    contexts: list[Context]
    flops: pl.DataFrame
    """`FLOPS_SCHEMA`."""
    traffic: dict[int, Traffic]
    """By window, on its capture's own clock."""
    held: dict[int, list[Holding]]
    """By window: the memory that the recorder found as it began."""
    fits: list[Fit]
    restarts: list[Restart]
    endings: list[Ending]
    """Those of the whole run, also if this is only a part of it."""
    saves: list[Save]
    files: set[str]
    """The run's logs and traces. The directory may contain files of other runs too."""
    notices: list[str]
    untimed: int
    """The number of RunMetadata without timings."""
    damage: list[str] = field(default_factory=list)
    """The notices about files that could not be read in full."""
    logdir: str = "logs"
    """The directory that suggested commands record into."""
    siblings: dict[str, int] = field(default_factory=dict)
    """The other runs in the same directory: each one's name and start."""
    scope: str | None = None
    """Set if this is only a part of a run, such as "steps 10 to 20"."""
    job: Run | None = None
    """If this is only a part of a run: the whole of it, with every rank."""
    asked: StepRange | None = None
    """The steps that it was narrowed to."""
    peak_flops: float | None = None
    """The FLOP/s of its device, if the user has given them."""
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Memoizes `compute` under `key`. A run never changes; a newer run replaces it."""
        if key not in self._memo:
            self._memo[key] = compute()
        value: T = self._memo[key]
        return value

    @property
    def recorded(self) -> bool:
        return any(process.basis == "recorded" for process in self.processes)

    @property
    def is_live(self) -> bool:
        """Whether a recorder is still writing to its logs."""
        return any(process.live for process in self.processes)

    @property
    @remembered
    def framework(self) -> str | None:
        """What ran its ops: "tensorflow", "torch", "jax" or "onnx". None if the logs don't tell."""
        told = self.records(Frameworks)
        if told or self.recorded:  # older recorders name no backend, and knew only TensorFlow
            is_older = not told or "tensorflow" in told[-1].versions
            return (told and told[-1].backend) or ("tensorflow" if is_older else None)
        return framework_of(self.ops.select("name", "type").unique().iter_rows())

    @property
    @remembered
    def ranks(self) -> dict[int, Process]:
        """The latest process of each rank, in order."""
        by_start = sorted(self.processes, key=lambda process: process.start)
        found = {one.rank: one for one in by_start if one.rank is not None}
        return dict(sorted(found.items()))

    @property
    def main_processes(self) -> list[Process]:
        return [process for process in self.processes if process.main]

    @property
    @remembered
    def steps(self) -> pl.DataFrame:
        """The steps of the main processes. These processes never overlap in time."""
        main = pl.col("process").is_in([process.index for process in self.main_processes])
        return self.all_steps.filter(main)

    @property
    @remembered
    def kind(self) -> str | None:
        """The main kind of step."""
        cost = self.steps.group_by("kind").agg(pl.col("duration").sum())
        return main_kind(dict(cost.iter_rows()))

    @property
    @remembered
    def main_steps(self) -> pl.DataFrame:
        return self.steps.filter(pl.col("kind") == (self.kind or ""))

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
