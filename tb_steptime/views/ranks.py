"""Each rank's time, and how late it was in each step."""

from __future__ import annotations

import numpy as np
import polars as pl
from msgspec import Struct
from polars import col

from ..analysis import collectives
from ..analysis.lateness import arrivals, lateness
from ..analysis.selection import WHOLE, Stretch, steps_in
from ..store.run import Run, remembered
from ..store.schemas import END

_COLUMNS = 240
_RECORDED = (
    "Over all steps but the first. Communication is the time that collectives held up a rank, and "
    "idle time is that outside steps or waiting for input. Overlap is from the traced steps."
)
_TRACED = (
    "From the first to the last kernel of the traced steps, or op if there is no kernel. "
    "Communication is what no compute hides, and idle time is that in which nothing runs."
)


class RankRow(Struct, frozen=True):
    rank: int
    host: str
    compute_s: float
    communication_s: float
    waiting_s: float
    """The part of the communication in which another rank had not arrived."""
    copies_s: float | None
    idle_s: float
    overlap: float | None
    """The share of its communication that compute hides."""
    late_s: float
    """How long it kept all others waiting."""


class Bucket(Struct, frozen=True):
    """Some steps."""

    first: int
    last: int
    start: float | None
    end: float | None
    rank: int | None
    """The one that cost the most in them."""
    where: str | None


class Ranks(Struct, frozen=True):
    rows: list[RankRow]
    note: str
    buckets: list[Bucket]
    behind_us: list[list[int]]
    """For each row and bucket: how far behind the median rank it arrived, in a mean step."""


def ranks(run: Run, stretch: Stretch = WHOLE) -> Ranks:
    """Those of the whole job, in the steps that `run` has in a stretch."""
    chosen = _chosen(run, stretch)
    found = rows(run) if stretch == WHOLE else _rows(run.job or run, chosen)
    return Ranks(found, note(run), *_heat(run, [one.rank for one in found], chosen))


def _chosen(run: Run, stretch: Stretch) -> pl.Expr:
    job = run.job or run
    if stretch == WHOLE and (run.start, run.end) == (job.start, job.end):
        return pl.lit(True)
    return col.step.is_in(steps_in(run, stretch).filter(kind=run.kind or "")["number"].implode())


def note(run: Run) -> str:
    return _RECORDED if collectives.are_recorded(run) else _TRACED


@remembered
def rows(run: Run) -> list[RankRow]:
    return _rows(run.job or run, _chosen(run, WHOLE))


def _rows(run: Run, chosen: pl.Expr) -> list[RankRow]:
    if not run.ranks:
        return []
    whose = pl.DataFrame(
        [(one.index, one.rank) for one in run.processes if one.rank is not None],
        {"process": pl.UInt32, "rank": pl.Int32},
        orient="row",
    )
    traced = _traffic(run, chosen).join(whose, "process").group_by("rank").sum()
    hidden = pl.when(col.sent > 0).then(1 - col.communication / col.sent)
    traced = traced.with_columns(overlap=hidden.clip(0, 1))
    if collectives.are_recorded(run):
        times = _recorded(run, chosen).join(whose, "process").group_by("rank").sum()
        times = times.join(traced["rank", "overlap"], "rank", "left").with_columns(copies=None)
    else:
        calls = arrivals(run).filter(chosen, ~col.is_tick)
        waits = calls.group_by("rank").agg(waiting=collectives.EXPOSED_WAIT.sum())
        times = traced.join(waits, "rank", "left")
    late = lateness(run).meetings.filter(chosen).group_by("rank").agg(late=pl.sum("alone"))
    times = times.join(late, "rank", "left").with_columns(col("waiting", "late").fill_null(0))
    table = times.sort("rank").select(
        "rank",
        col("compute", "communication", "waiting", "copies", "idle").cast(pl.Float64) / 1e9,
        "overlap",
        col.late / 1e9,
    )
    hosts = {n: one.born.host if one.born else one.host for n, one in run.ranks.items()}
    return [RankRow(rank, hosts[rank], *rest) for rank, *rest in table.iter_rows()]


def _traffic(run: Run, chosen: pl.Expr) -> pl.DataFrame:
    """For each traced step. The time between two that follow each other is idle time too."""
    windows = run.windows.filter(col.window.is_in(list(run.traffic)), kind=run.kind or "")
    windows = windows if windows["warmup"].all() else windows.filter(~col.warmup)
    windows = windows.select("window", "process", step="number").filter(chosen)
    names = "first", "last", "compute", "communication", "copies", "sent"
    own = [run.traffic[window][: len(names)] for window in windows["window"]]
    table = windows.hstack(pl.DataFrame(own, dict.fromkeys(names, pl.Int64), orient="row"))
    follows = (col.step.diff() == 1).over("process") & (not run.recorded)
    since = pl.when(follows).then(col("last").shift().over("process")).otherwise("first")
    idle = col("last") - since - col.compute - col.communication - col.copies
    return table.select("process", *names[2:], idle=idle.clip(lower_bound=0))


def _recorded(run: Run, chosen: pl.Expr) -> pl.DataFrame:
    """For each process, from the end of its first step to the end of its last."""
    main = run.all_steps.filter(kind=run.kind or "").rename({"number": "step"})
    main = main.with_columns(since=END.shift().over("process")).filter(chosen, ~col.warmup)
    bounds = main.group_by("process").agg(pl.min("since"), until=END.max())
    steps = run.all_steps.filter(~col.kind.is_in(["input", "init"])).join(bounds, "process")
    steps = steps.filter(col.start.is_between("since", "until", closed="left")).sort("start")
    calls = (
        arrivals(run)
        .filter(chosen)
        .join_asof(
            steps.select("process", "start", until=END),
            on="start",
            by="process",
            check_sortedness=False,
        )
    )
    blocked = calls.group_by("process").agg(
        communication=pl.sum("duration"),
        waiting=pl.sum("wait"),
        inside=col.duration.filter(col.start < col.until).sum(),
    )
    busy = steps.group_by("process").agg(
        whole=(col.until - col.since).first(), busy=(col.duration - col.input).sum()
    )
    table = busy.join(blocked, "process", "left").fill_null(0)
    table = table.with_columns(compute=(col.busy - col.inside).clip(lower_bound=0))
    idle = (col.whole - col.compute - col.communication).clip(lower_bound=0)
    return table.select("process", "compute", "communication", "waiting", idle=idle)


def _heat(run: Run, order: list[int], chosen: pl.Expr) -> tuple[list[Bucket], list[list[int]]]:
    job = run.job or run
    calls = arrivals(job).filter(chosen, col("rank").is_in(order))
    steps = calls["step"].unique().sort()
    if steps.is_empty():
        return [], []
    width = -(-len(steps) // _COLUMNS)
    bucket = pl.lit(steps).search_sorted(col.step) // width
    behind = col.duration.quantile(0.5, "higher").over("meeting") - col.duration
    cells = calls.select("rank", bucket=bucket, behind=behind.clip(lower_bound=0) / 1000)
    sizes = np.bincount(np.arange(len(steps)) // width)
    heat = np.zeros((len(order), len(sizes)))
    np.add.at(
        heat,
        (np.searchsorted(order, cells["rank"]), cells["bucket"].to_numpy()),
        cells["behind"].to_numpy(),
    )
    meetings, places = lateness(job)
    lines = dict(places["cause", "where"].iter_rows()) if len(places) else {}
    costs = meetings.filter(chosen).group_by("rank", "cause", bucket=bucket).agg(pl.sum("cost"))
    worst = {at: (rank, lines.get(cause)) for rank, cause, at, _ in costs.sort("cost").iter_rows()}
    own = run.main_steps.filter(col.number.is_in(steps.implode()), ~col.lost).rename(
        {"number": "step"}
    )
    spans = own.group_by(bucket=bucket).agg(pl.min("start"), end=END.max())
    times = {at: (run.seconds(start), run.seconds(end)) for at, start, end in spans.iter_rows()}
    buckets = []
    for at, size in enumerate(sizes.tolist()):
        (start, end), (rank, where) = times.get(at, (None, None)), worst.get(at, (None, None))
        buckets.append(
            Bucket(steps[at * width], steps[at * width + size - 1], start, end, rank, where)
        )
    return buckets, (heat / sizes).round().astype(np.int64).tolist()
