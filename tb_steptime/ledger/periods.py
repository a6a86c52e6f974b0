"""The recorder's samples of the training thread, for each period over which it summed them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import astuple

from ..analysis.stacks import callback_in, place_of
from ..analysis.steps import record_spans
from ..model import records
from ..model.intervals import Ints, Spans
from ..store.run import Run

FIELDS = [name for name in records.LineSample.__struct_fields__ if name != "ns"]
_FIT = r"\bfit(_generator)?$"
_ENOUGH_NS = 100_000_000  # of samples


class Periods(NamedTuple):
    spans: Spans
    """Sorted and disjoint. The time outside them all is the period -1."""
    samples: pl.DataFrame
    """`period`, `ns`, `is_in_fit`, and the `FIELDS`."""

    def of(self, times: Ints) -> Ints:
        at = np.searchsorted(self.spans[0], times, "right") - 1
        return np.where(times < np.append(self.spans[1], 0)[at], at, -1)


def periods(run: Run) -> Periods:
    timed = list(run.records(records.Lines))
    untimed: list[records.Lines] = []
    if not timed:  # older logs have only the stacks outside of steps
        for record in run.records(records.Stacks):
            lines = records.Lines(record.start, record.duration_ns, list(_from_stacks(record)))
            if record.during != "input":
                (untimed if record.during == "gaps" else timed).append(lines)
    timed.sort(key=lambda record: record.start)
    rows = [(at, *astuple(row)) for at, record in enumerate(timed) for row in record.rows]
    rows += [(-1, *astuple(row)) for record in untimed for row in record.rows]
    schema = dict.fromkeys(records.LineSample.__struct_fields__, pl.String) | {"ns": pl.Float64}
    where, activity = pl.col("where"), pl.col("activity")
    fits = [fit.where for fit in run.records(records.FitBegin) if fit.where]
    iterates = {one.where for one in run.records(records.Iterator) if one.where}
    # Freeing an iterator waits for its threads, in a call that has no frame.
    frees = where.is_in(list(iterates)) & (activity == "python")
    samples = pl.DataFrame(rows, {"period": pl.Int64, **schema}, orient="row").with_columns(
        activity=pl.when(frees).then(pl.lit("iterator")).otherwise(activity),
        is_in_fit=(where.is_in(fits) | pl.col("call").str.contains(_FIT)).fill_null(False),
    )
    return Periods(record_spans(timed), samples.filter(pl.col("ns") > 0))


def _from_stacks(record: records.Stacks) -> Iterator[records.LineSample]:
    during = "save" if record.during == "save" else "gap"
    for frames, ns in record.stacks:
        at = max((index for index, frame in enumerate(frames) if frame[3]), default=-1)
        where, function = (place_of(frames[at]), frames[at][0]) if at >= 0 else (None, None)
        call = frames[at + 1][0] if at + 1 < len(frames) else None
        activity = "importing" if call == "<module>" else "library" if call else "python"
        yield records.LineSample(during, ns, where, function, activity, call, callback_in(frames))


def with_unseen_waits(run: Run, samples: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Adds the host's waits for the device, for logs in which no hook recorded them.

    That happens when the device itself reports the end of each step. Samples taken between calls
    then count as waits, as far as they exceed the measured gaps.
    """
    if not any(process.waited for process in run.main_processes) or "device" in samples["activity"]:
        return samples
    timed = cells.filter(during="gap").group_by("period").agg(timed=pl.sum("time"))
    gaps, ns = samples.filter(during="gap").join(timed, on="period", how="left"), pl.col("ns")
    share = 1 - pl.col("timed").fill_null(0) / ns.sum().over("period")
    waited = pl.when(share > 0.5).then(ns * share).otherwise(0)  # less may be sampling noise
    waits = gaps.with_columns(
        ns=waited, during=pl.lit(run.kind or "gap"), activity=pl.lit("device")
    )
    moved = pl.concat([gaps.with_columns(ns=ns - waited), waits]).drop("timed").filter(ns > 0)
    return pl.concat([samples.filter(pl.col("during") != "gap"), moved])


def with_unfinished(samples: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """A step or a fetch that never ended has no time of its own, so its samples are a gap's."""
    last = cells.filter(~pl.col("during").is_in(["gap", "recorder"]))["period"].max()
    is_after = pl.col("period") > (-1 if last is None else last)
    return samples.with_columns(during=pl.when(is_after).then(pl.lit("gap")).otherwise("during"))


def pools(cells: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Gives each `during` of each period a `pool`, whose samples stand for all of the pool's time.

    A period with enough samples is a pool of its own. Others are pooled with their neighbours,
    since many have no sample of a rare activity. A gap without samples takes no other's.
    """
    keys = ["during", "period"]
    times = cells.drop_nulls("during").group_by(keys).agg(pl.sum("time"))
    sampled = samples.group_by(keys).agg(pl.sum("ns"))
    both = times.join(sampled, on=keys, how="full", coalesce=True).fill_null(0).sort(keys)
    found, pool, held, before = [], 0, 0.0, None
    for during, period, time, ns in both.iter_rows():
        is_gap, is_full = during == "gap", ns >= max(_ENOUGH_NS, time / 2)
        is_ready = held >= _ENOUGH_NS or (is_full and held > 0)
        is_apart = (is_gap, period) == (True, -1)
        if during != before or (is_ready and (ns > 0 or is_gap)) or (is_gap and is_full):
            pool, held = pool + 1, 0
        found.append(pool)
        held, before = held + ns, None if is_apart else during
    return both.select(*keys, pool=pl.Series(found, dtype=pl.Int64))
