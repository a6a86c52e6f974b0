"""The ledgers of all of a run's ranks, as one table."""

from __future__ import annotations

from itertools import count

import polars as pl
from msgspec.structs import replace

from ..analysis import collectives
from ..store.narrowing import as_seen_by
from ..store.run import Process, Run
from .build import ledger

_COLUMNS = ["start", "part", "during", "activity", "where", "call", "basis"]


def of_all_ranks(run: Run) -> pl.DataFrame:
    """The main processes come first. Each other process stands for as long as it lived."""
    others = [one for one in run.processes if not one.main]
    unused = (at for at in count() if at not in run.ranks)
    own = [next((one.rank for one in run.main_processes), None), *(one.rank for one in others)]
    numbers = [next(unused) if rank is None else rank for rank in own]
    return pl.concat(
        _table(rank).insert_column(0, pl.lit(at).alias("rank"))
        for at, rank in zip(numbers, [run, *(_alone(run, one) for one in others)], strict=True)
    )


def _alone(run: Run, process: Process) -> Run:
    alone = replace(as_seen_by(run, [process.index]), start=process.start, end=process.end)
    return collectives.share(run, alone)


def _table(run: Run) -> pl.DataFrame:
    rows = ledger(run).rows.group_by(_COLUMNS, maintain_order=True).agg(pl.sum("seconds"))
    steps = run.main_steps.select("start", step="number")
    rows = rows.sort("start", maintain_order=True).join_asof(steps, on="start")
    return rows.select(pl.col("start").alias("start_ns"), "seconds", "step", *_COLUMNS[1:])
