"""The ledgers of all of a run's ranks, as one table."""

from __future__ import annotations

import polars as pl
from msgspec.structs import replace

from ..store.run import Process, Run
from .build import ledger

_COLUMNS = ["start", "part", "during", "activity", "where", "call", "basis"]


def of_all_ranks(run: Run) -> pl.DataFrame:
    """`rank` 0 is the main processes. Each other rank is one process, for as long as it lived."""
    ranks = [run, *(_alone(run, one) for one in run.processes if not one.main)]
    return pl.concat(
        _table(rank).insert_column(0, pl.lit(at).alias("rank")) for at, rank in enumerate(ranks)
    )


def _alone(run: Run, process: Process) -> Run:
    return replace(
        run,
        start=process.start,
        end=process.end,
        processes=[replace(process, main=True)],
        windows=run.windows.filter(process=process.index),
        saves=[save for save in run.saves if save.process == process.index],
        fits=[fit for fit in run.fits if fit.process == process.index],
        restarts=[],
        _memo={},
    )


def _table(run: Run) -> pl.DataFrame:
    rows = ledger(run).rows.group_by(_COLUMNS, maintain_order=True).agg(pl.sum("seconds"))
    steps = run.main_steps.select("start", step="number")
    rows = rows.sort("start", maintain_order=True).join_asof(steps, on="start")
    return rows.select(pl.col("start").alias("start_ns"), "seconds", "step", *_COLUMNS[1:])
