"""The ranks' collectives, joined. The shortest of one is its transfer, and the rest is waiting."""

from __future__ import annotations

from bisect import bisect_right
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from ..model import records
from ..model.collectives import NEGOTIATION
from ..store.narrowing import to_rank
from ..store.run import Run, remembered
from ..store.schemas import END

GRADIENTS = "all_reduce of gradients"
_ROOTED = r"^(broadcast|reduce$|gather|scatter)"  # a rank may leave these before another enters
_WAIT = col.duration - col.duration.min().over("meeting")


class Site(NamedTuple):
    op: str
    group: str
    where: str | None
    blocks: tuple[tuple[str, str], ...]


class Entered(NamedTuple):
    rows: pl.DataFrame
    """`process`, `rank`, `attempt`, `site`, `group`, `op`, `number`, `bytes`, `start` and
    `duration`, which is null if it never ended. Each process's rows are in order."""
    sites: list[Site]
    groups: dict[str, list[int]]


def are_recorded(run: Run) -> bool:
    return bool(run.records(records.Collectives))


@remembered
def entered(run: Run) -> Entered:
    sites: dict[Site, int] = {}
    groups: dict[str, list[int]] = {}
    attempts = sorted(one.start for one in run.main_processes)
    whose, batches, own_sites = [], [], list[int | None]()
    for process in run.processes:
        groups |= {one.name: one.ranks for one in records.select(process.records, records.Group)}
        ids = {
            one.id: sites.setdefault(Site(one.op, one.group, one.where, (*one.blocks,)), len(sites))
            for one in records.select(process.records, records.CollectiveSite)
        }
        attempt = bisect_right(attempts[1:], (process.start + process.end) // 2)
        for batch in records.select(process.records, records.Collectives):
            whose.append((process.index, process.rank, attempt, batch.since))
            batches.append(batch)
            own_sites += map(ids.get, batch.site)
    schema = {"process": pl.UInt32, "rank": pl.Int32, "attempt": pl.UInt32, "since": pl.Int64}
    repeated = np.repeat(np.arange(len(batches)), [len(one.site) for one in batches])

    def column(name: str) -> pl.Series:
        values = list(chain.from_iterable(getattr(one, name) for one in batches))
        return pl.Series(values, dtype=pl.Int64)

    rows = pl.DataFrame(whose, schema, orient="row")[repeated].with_columns(
        site=pl.Series(own_sites, dtype=pl.UInt32),
        number=column("number"),
        bytes=column("bytes"),
        start=col.since + column("after_ns"),
        duration=column("duration_ns"),
    )
    names = {
        name: pl.Series([getattr(one, name) for one in sites], dtype=pl.Categorical)
        for name in ("group", "op")
    }
    rows = rows.drop("since").drop_nulls("site")
    rows = rows.with_columns(**{name: each.gather(rows["site"]) for name, each in names.items()})
    key = ["process", "group", "number"]
    ended, under_way = rows.drop_nulls("duration"), rows.filter(col.duration.is_null())
    under_way = under_way.join(ended, key, "anti").unique(key, maintain_order=True)
    return Entered(pl.concat([ended, under_way]).sort("process", "start"), list(sites), groups)


@remembered
def timed(run: Run) -> pl.DataFrame:
    """The recorded ones that ended, with `meeting`, `wait`, and the `step` that they held up.

    A *round* lasts from one collective in which all wait for all to the next. `own` is the rank's
    time outside collectives in this `round` so far.
    """
    found = entered(run)
    rows = found.rows.drop_nulls("duration")
    rooted = pl.Series([one.op for one in found.sites], dtype=pl.String).str.contains(_ROOTED)
    is_new = col.process.ne_missing(col.process.shift())
    rows = rows.with_columns(
        meeting=pl.struct("attempt", "group", "number", "op").hash(),
        round=(is_new | ~rooted.gather(rows["site"]).shift(fill_value=False)).cum_sum(),
        own=pl.when(~is_new).then((col.start - END.shift()).clip(lower_bound=0)),
    )
    lives = pl.DataFrame(
        [(one.index, one.start, one.end) for one in run.processes],
        {"process": pl.UInt32, "born": pl.Int64, "gone": pl.Int64},
        orient="row",
    )
    steps = run.all_steps.filter(kind=run.kind or "")
    return (
        rows.with_columns(wait=_WAIT, own=col.own.cum_sum().over("round"))
        .join(lives, "process", maintain_order="left")
        .filter(col.start.is_between("born", "gone"))
        .drop("born", "gone")
        .join_asof(
            steps.select("process", "warmup", step="number", until=END),
            left_on="start",
            right_on="until",
            by="process",
            strategy="forward",
            check_sortedness=False,
        )
        .drop("until")
    )


@remembered
def traced(run: Run) -> pl.DataFrame:
    """Those in traces of the main kind, with `exposed`: the time that no compute hides.

    A row that `is_tick` only tells when a rank was ready for another row's collective.
    """
    windows = run.windows.filter(kind=run.kind or "")
    ranks = {one.index: one.rank for one in run.processes}
    rows = [
        (
            process,
            ranks.get(process) if tick is None else tick,
            step,
            warmup,
            tick is not None,
            *row,
        )
        for window, process, step, warmup in windows["window", "process", "number", "warmup"].rows()
        if window in run.traffic
        for *row, tick in run.traffic[window].calls
    ]
    schema = {"process": pl.UInt32, "rank": pl.Int32, "step": pl.Int64}
    schema |= dict.fromkeys(("warmup", "is_tick"), pl.Boolean) | {"name": pl.String}  # type: ignore[arg-type]
    schema |= dict.fromkeys(("start", "duration", "exposed"), pl.Int64)
    own = "process", "rank", "step", "name"
    table = pl.DataFrame(rows, schema, orient="row").sort("start")
    table = table.with_columns(nth=pl.int_range(pl.len()).over(own), count=pl.len().over(own))
    is_joined = col("count").n_unique().over("step", "name") == 1
    alone = pl.when(~is_joined).then(col.process)
    table = table.with_columns(meeting=pl.struct("step", "name", "nth", alone).hash())
    is_waiting = col.name.str.starts_with(NEGOTIATION)
    return table.with_columns(wait=pl.when(is_waiting).then("duration").otherwise(_WAIT))


EXPOSED_WAIT = col.exposed * (col.wait / col.duration.clip(lower_bound=1))
"""For a row of `traced`. Compute is taken to hide both parts of a collective alike."""


def seen_by(run: Run, rank: int) -> Run:
    """The run as one rank saw it. Its waits are told from every rank's collectives."""
    return run.remember(("rank", rank), lambda: share(run, to_rank(run, rank)))


def share(run: Run, view: Run) -> Run:
    """Spares another rank's view of a run from joining all ranks' collectives again."""
    for table in (entered, timed, traced):
        view.remember(table.__wrapped__, partial(table, run))  # type: ignore[union-attr]
    return view


def can_split(run: Run) -> bool:
    """Whether waiting can be told from transfer, which needs the other ranks' logs."""
    if are_recorded(run):
        return all(run.ranks.keys() >= set(ranks) for ranks in entered(run).groups.values())
    return bool(run.ranks) or bool(traced(run)["wait"].sum())
