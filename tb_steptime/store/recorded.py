"""A process and its steps, from the recorder's log."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence

import numpy as np
import polars as pl

from ..model import records
from ..model.clocks import SECOND
from ..model.intervals import covered
from ..model.launches import Launches, settle
from ..model.log import Log
from .indexer import StoredPart, step_tables
from .run import Process
from .schemas import END, STEP_SCHEMA

SILENCE = 30 * SECOND  # a running recorder writes every few seconds
_MODEL_KINDS = ("train", "eval", "predict")


def is_recorded(log: Log, parts: Sequence[StoredPart]) -> bool:
    return bool(log.records) or _has_steps(parts)


def _has_steps(parts: Sequence[StoredPart]) -> bool:
    return any(stored.part.steps for stored in parts)


def read_recorded(
    index: int, log: Log, parts: list[StoredPart], now: int
) -> tuple[Process, pl.DataFrame]:
    born = next(iter(records.select(log.records, records.Process)), None)
    names = [task.task for task in reversed(records.select(log.records, records.Task))]
    names += [born.task, born.host] if born else []
    times = [*log.times[:1], *log.times[-1:], *([born.start] if born else [])]
    process = Process(
        index=index,
        host=next(filter(None, names), ""),
        start=min(times, default=0),
        end=max(times, default=0),
        basis="recorded",
        records=log.records,
        born=born,
        is_rank=any(names[: -1 if born else None]),
    )
    steps = _steps(process, parts) if _has_steps(parts) else STEP_SCHEMA.to_frame()
    if len(steps):
        process.start = min(process.start, steps["start"][0])
        process.end = max(process.end, steps.select(END.max()).item())
    process.ended = bool(records.select(log.records, records.End))
    is_over = process.ended or records.select(log.records, records.Terminated)
    process.live = not is_over and may_be_running(process, now)
    return process, steps


def may_be_running(process: Process, now: int) -> bool:
    return now - process.end < SILENCE and not _is_gone(process.born)


def _is_gone(born: records.Process | None) -> bool:
    """Whether a process is known to have exited. Only its own machine or container can tell."""
    try:
        here = socket.gethostname(), os.readlink("/proc/self/ns/pid")
        if born and born.pid > 0 and (born.host, born.pid_namespace) == here:
            os.kill(born.pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


def _steps(process: Process, parts: list[StoredPart]) -> pl.DataFrame:
    rows = pl.concat(map(_narrowed, step_tables(parts)), rechunk=False)
    # One column at a time, so that the table is never in memory twice.
    rows = pl.DataFrame([rows.drop_in_place(name).rechunk() for name in rows.columns])
    steps = (rows if rows["start"].is_sorted() else rows.sort("start")).with_columns(
        pl.lit(process.index, pl.UInt32).alias("process"),
        warmup=pl.col("kind").is_first_distinct(),
    )
    process.advanced = steps.select(pl.max_horizontal(END.max(), pl.max("wait_end"))).item() or 0
    if steps["wait_ns"].null_count() < len(steps):
        steps = _as_they_ran(process, steps)
    return steps.select(STEP_SCHEMA.names())


def _narrowed(rows: pl.DataFrame) -> pl.DataFrame:
    """Done for each part as it is read, since the log's own columns take twice the memory."""
    return rows.with_columns(
        pl.col("count").clip(lower_bound=1),
        pl.col("examples", "tokens", "batches").cast(pl.UInt32, strict=False).fill_null(0),
        pl.col("input_ns").clip(0, pl.col("duration_ns").clip(lower_bound=0)),
        pl.col("traced", "eval_mode") > 0,
    ).rename({"duration_ns": "duration", "input_ns": "input"})


def _as_they_ran(process: Process, steps: pl.DataFrame) -> pl.DataFrame:
    """Moves asynchronous steps to when their work ran.

    Each other step keeps only the part of its duration that does not overlap that work.
    """
    asynchronous = pl.col("wait_ns").is_not_null()
    launched, others = steps.filter(asynchronous), steps.filter(~asynchronous)
    columns = launched.select(
        "start",
        end=END,
        wait="wait_ns",
        wait_end=pl.col("wait_end").clip(lower_bound=END).fill_null(0),
        function=pl.struct("kind", "name", "count").rank("dense").cast(pl.Int64),
        batches=pl.col("count") * pl.col("kind").is_in(_MODEL_KINDS),
        warmup=pl.struct("kind", "name").is_first_distinct(),
    )
    ran = settle(Launches(*(column.to_numpy() for column in columns)), process.end)
    launched = launched.with_columns(start=pl.Series(ran.start), duration=ran.end - ran.start)
    seen = launched["wait_end"].count() > 0
    guesses = launched.with_columns(guess=ran.estimated).group_by("kind").agg(pl.mean("guess"))
    process.waited = {
        kind: "never" if not seen else "rarely" if guess > 0.5 else "often"
        for kind, guess in guesses.iter_rows()
    }
    start, end = others["start"].to_numpy(), others.select(END).to_series().to_numpy()
    hidden = covered(start, end, ran.start, ran.end).astype(np.int64)
    others = others.with_columns(start=start + hidden, duration=end - start - hidden)
    return pl.concat([launched, others]).sort("start", maintain_order=True)
