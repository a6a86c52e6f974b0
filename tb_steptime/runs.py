"""`tb_steptime.load`: runs for use in Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

import polars as pl

from .analysis import layers
from .analysis.collectives import seen_by
from .diagnosis import Finding, findings
from .diagnosis.verdict import Verdict, verdict
from .errors import InputError, StepTimeError
from .formats.io.cache import Cache
from .formats.io.files import absolute, shown
from .formats.io.listing import FORMATS_READ
from .formats.io.reading import Limits
from .ledger.budget import budget
from .ledger.ranks import of_all_ranks
from .model.ops import Phase
from .model.roles import Role
from .model.steps import StepRange
from .model.units import counted
from .reports import as_notebook, prose, tables
from .store.library import Library
from .store.narrowing import to_fit, to_steps
from .store.run import Run as Tables
from .views.code import code
from .views.memory import Memory, memory
from .views.speed import Speed, speed

_PHASES = {phase.value: phase.name.lower() if phase else None for phase in Phase}
_ROLES = {role.value: role.name.lower() for role in Role}


class Run:
    """One job's logs.

    `docs/python.md` lists the columns. Times are in nanoseconds unless a name gives another unit.
    """

    def __init__(self, run: Tables) -> None:
        self._tables = run
        self.name: str = run.name
        self.notices: list[str] = list(run.notices)
        """Notices, such as about files that could not be read or had to be repaired."""

    def __repr__(self) -> str:
        return f"<Run {self.name!r}>"

    def _repr_html_(self) -> str:
        return as_notebook.render(prose.report(self._tables))

    @property
    def lines(self) -> pl.DataFrame:
        """The wall clock by the user's lines and what they were doing, heaviest line first."""
        rows = [
            (line.where, line.text, one.label, one.seconds)
            for line in code(self._tables).lines
            for one in line.activities
        ]
        schema = {
            "where": pl.String,
            "text": pl.String,
            "activity": pl.String,
            "seconds": pl.Float64,
        }
        return pl.DataFrame(rows, schema, orient="row")

    @property
    def ledger(self) -> pl.DataFrame:
        """Every second of every rank, once. The budget and the lines sum the first's rows."""
        return of_all_ranks(self._tables)

    @property
    def steps(self) -> pl.DataFrame:
        """Every step of every process, in time order."""
        steps = self._tables.all_steps.drop("program", "model", "lost", "batches", "eval_mode")
        return steps.rename({"start": "start_ns", "duration": "duration_ns"})

    @property
    def layers(self) -> pl.DataFrame:
        """Means per traced step of the main kind, heaviest first."""
        return self._frame("layers")

    @property
    def fits(self) -> pl.DataFrame:
        """A row for each call of `fit`, or each period of training one model."""
        return self._frame("fits")

    @property
    def ranks(self) -> pl.DataFrame:
        """If there are several: each one's compute, communication and idle time."""
        return self._frame("ranks")

    @property
    def saves(self) -> pl.DataFrame:
        """Saves and loads. `start` is in seconds since the epoch."""
        return self._frame("saves")

    @property
    def stages(self) -> pl.DataFrame:
        """The stages of the input pipeline, consumers first."""
        return self._frame("stages")

    @property
    def spans(self) -> pl.DataFrame:
        """Every traced span. Those whose role is `op` or `kernel` count as op time."""
        run = self._tables
        spans = run.spans.everything()
        lanes = pl.DataFrame(
            [(lane.device, lane.thread) for lane in run.spans.lanes],
            {"device": pl.String, "thread": pl.String},
            orient="row",
        )
        spans = layers.with_ops(run, spans, "name", "type", "layer", "phase").hstack(
            lanes[spans["lane"]]
        )
        steps = run.windows.select("window", step="number", kind="kind")
        return spans.join(steps, on="window", maintain_order="left").select(
            "step",
            "kind",
            "device",
            "thread",
            "name",
            "type",
            pl.when(pl.col("type") != "").then("layer"),
            pl.col("phase").replace_strict(_PHASES, return_dtype=pl.String),
            pl.col("role").replace_strict(_ROLES, return_dtype=pl.String),
            "bytes",
            start_ns="start",
            duration_ns="duration",
        )

    @property
    def budget(self) -> dict[str, float]:
        """The time budget: the seconds of the run's wall clock, by part."""
        return {part.id: part.seconds for part in budget(self._tables).parts}

    @property
    def memory(self) -> Memory:
        """The bytes held at a step's peak, or as memory ran out, by kind and by layer."""
        return memory(self._tables)

    @property
    def speed(self) -> Speed:
        """The model's FLOP/s, and their share of a known accelerator's peak."""
        return speed(self._tables)

    @property
    def verdict(self) -> Verdict:
        """Whether anything is wrong. An empty `findings` alone does not say that nothing is."""
        return verdict(self._tables)

    @property
    def findings(self) -> list[Finding]:
        """Faults before information, and the costliest first."""
        return list(findings(self._tables))

    def _frame(self, table: str) -> pl.DataFrame:
        rows = tables.rows(self._tables, table)
        columns = {name: [row[name] for row in rows] for name in tables.columns(table)}
        times = {name: pl.Float64 for name in columns if name in tables.TIMES}
        return pl.DataFrame(columns, schema_overrides=times, strict=False)


def load(
    path: str | os.PathLike[str],
    *,
    steps: str | tuple[int | None, int | None] | None = None,
    fit: int | None = None,
    rank: int | None = None,
    limits: Mapping[str, int] | None = None,
) -> list[Run]:
    """Reads the runs in a file, a directory or a glob, in the order of their names.

    Args:
        path: Local, or a URL that fsspec can open. A directory into which several jobs have
            written gives the newest; `logs@1` gives the first.
        steps: Only these: `"A:B"` or `(A, B)`, both ends included.
        fit: Only this fit, counted from 1.
        rank: The run as this rank saw it.
        limits: Raises the limits on input, such as `{"record_mb": 2000}`.

    Raises:
        StepTimeError: If nothing there can be read. Other bad files become `Run.notices`.
    """
    runs, _ = read_runs(
        [os.fspath(path)], StepRange.of(steps), Limits.of(limits), fit=fit, rank=rank
    )
    return [Run(run) for run in runs]


def read_runs(
    paths: list[str],
    steps: StepRange | None,
    limits: Limits,
    progress: Callable[[int, int], None] | None = None,
    fit: int | None = None,
    cache: Cache | None = None,
    rank: int | None = None,
) -> tuple[list[Tables], list[str]]:
    """Returns the runs, and the errors outside any run. Raises if a named path is unreadable."""
    library = Library([(None, path) for path in paths], limits, cache)
    library.scan()
    named = set(map(absolute, paths))
    followers = [library.follower(name) for name in library.listings]
    for follower in followers:
        follower.ranks |= set() if rank is None else {rank}
    library.update(list(library.listings), progress)
    problems = library.problems()
    unread = {path for path, _ in problems}
    usable = [
        follower
        for follower in followers
        if follower.listing.checkpoint_files
        or any(f.path not in unread for f in follower.listing.readable)
    ]
    for path, cause in problems:
        if path in named or not usable:
            raise InputError(path, cause)
    if not usable:
        raise StepTimeError(f"{', '.join(map(shown, paths))}: found no logs ({FORMATS_READ})")
    runs = [follower.run() for follower in followers]
    for follower in followers:
        if follower.is_missing:
            held = counted(max(follower.jobs, 1), "run")
            raise InputError(follower.directory, f"holds {held}, so there is no {follower.name}")
    if fit is not None:
        runs = [to_fit(run, fit) for run in [one for one in runs if one.fits] or runs]
    if steps:
        runs = [to_steps(run, steps, rank) for run in runs]
    if rank is not None:
        runs = [seen_by(run, rank) for run in [one for one in runs if one.ranks] or runs]
    return runs, list(map(str, library.errors))
