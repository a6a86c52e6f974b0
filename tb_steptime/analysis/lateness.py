"""Which ranks came late to each collective, what that cost, and what they were doing."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from ..model import records
from ..store.run import Run, remembered
from ..store.schemas import END
from . import collectives

MODEL = "model"
"""The cause that stands for all of the model's own work."""
_NOTABLE = 0.05  # of the rank's own time
_OF_THE_MODEL = ["forward", "backward", "updating", "ops", "eager", "device"]
_OF_ANY_LINE = ["input", "collecting", "summaries", "compiling"]
_TELLING = 0.5  # of a cause's samples on late ranks, the share that the others lack
_ALL_BUT_ALONE, _FEW = 0.9, 4  # the same for a line of the model, and how often it must be seen
_SURELY_SAMPLED_NS = 200_000_000
_ALIKE = 2.5  # times


class Lateness(NamedTuple):
    meetings: pl.DataFrame
    """For each collective with a late rank: `meeting`, `step`, the `rank` that came last, all the
    `late` ones, the time that the job would save without them (`cost`), without the last `alone` or
    with even shares of the work (`evened`), and the `cause`, if the samples show one."""
    places: pl.DataFrame
    """For each `cause`: the `where`, `during`, `activity` and `call` that most sets it apart."""


def arrivals(run: Run) -> pl.DataFrame:
    """The collectives of training, with `share`: how much of each held up its rank."""
    if collectives.are_recorded(run):
        return collectives.timed(run).filter(~col.warmup).with_columns(share=1.0)
    rows = collectives.traced(run).drop_nulls("rank")
    share = col.exposed / col.duration.clip(lower_bound=1)
    rows = rows if rows["warmup"].all() else rows.filter(~col.warmup)
    return rows.with_columns(share=share, own=pl.lit(None, pl.Int64))


@remembered
def lateness(run: Run) -> Lateness:
    rows = arrivals(run).drop_nulls("rank").sort("meeting", "duration")
    # The late ranks are those after the longest gap between arrivals, and at most half of all.
    at, size = pl.int_range(pl.len()).over("meeting"), pl.len().over("meeting")
    gap = pl.when((2 * at < size) & (at + 1 < size)).then(col.duration.shift(-1) - col.duration)
    rows = rows.with_columns(gap=gap).with_columns(is_late=at <= col.gap.arg_max().over("meeting"))
    rows = rows.drop_nulls("is_late")

    def others(value: pl.Expr) -> pl.Expr:
        return value.filter(~col.is_late)

    meetings = rows.group_by("meeting").agg(
        col("step", "rank", "own").first(),
        late=col("rank").filter("is_late"),
        cost=others(col.wait * col.share).first(),
        alone=(col.wait * col.share).get(1),
        evened=(col.wait * col.share).mean(),
        usual=others(col.own).median(),
    )
    # A rank that was itself held up, in another group, is not the cause.
    cost = pl.min_horizontal("cost", col.own - col.usual)
    meetings = meetings.with_columns(cost=cost, alone=pl.min_horizontal(cost, "alone")).filter(
        col.cost > _NOTABLE * col.own.fill_null(0)
    )
    meetings = meetings.drop("own", "usual").sort("step", "meeting")
    if not collectives.are_recorded(run) or meetings.is_empty():
        return Lateness(meetings.with_columns(cause=pl.lit(None, pl.String)), pl.DataFrame())
    return _explained(meetings, _contrast(run, rows.join(meetings, "meeting", "semi")))


def _samples(run: Run) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each sample's `round`, `time`, `ns` and `place`; and the places, each with its `cause`."""
    ids: dict[tuple[str, str | None, str, str | None], int] = {}
    batches, whose, place = [], [], list[int]()
    for process in run.processes:
        for batch in records.select(process.records, records.Moments):
            own = [ids.setdefault(one, len(ids)) for one in batch.places]
            place += map(own.__getitem__, batch.place)
            batches.append(batch)
            whose.append((process.index, batch.since))
    process, since = (
        np.array(whose, np.int64).reshape(-1, 2).repeat([len(b.ns) for b in batches], 0).T
    )
    after, ns = (
        np.fromiter(chain.from_iterable(getattr(one, name) for one in batches), np.int64)
        for name in ("after_ns", "ns")
    )
    samples = pl.DataFrame({"process": process, "time": since + after, "ns": ns, "place": place})
    samples = samples.cast({"process": pl.UInt32, "place": pl.UInt32}).join_asof(
        collectives.timed(run).select("process", "round", time=END),
        on="time",
        by="process",
        strategy="forward",
        check_sortedness=False,
    )
    schema = dict.fromkeys(("during", "where", "activity", "call"), pl.String)
    cause = (
        pl.when(col.during.is_in(["save", "recorder", "input"]))
        .then("during")
        .when(col.activity.is_in(_OF_ANY_LINE))
        .then("activity")
        .when(col.during.is_in(["eval", "predict"]))
        .then("during")
        .when(col.activity.is_in(_OF_THE_MODEL) | col.where.is_null())
        .then(pl.lit(MODEL))
        .otherwise("where")
    )
    places = pl.DataFrame(list(ids), schema, orient="row").with_columns(cause=cause)
    return samples.select("round", "time", "ns", "place"), places.with_row_index("place")


def _contrast(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """For each meeting and place: the sampled time of a `late` rank, and its `excess`."""
    samples, places = _samples(run)
    sign = pl.when("is_late").then(1.0).otherwise(-1.0)  # Polars 2.0 makes -1 / a count null
    weight = sign / pl.len().over("meeting", "is_late")
    ns = col.ns * col.weight
    return (
        rows.select("meeting", "round", weight=weight, end=END)
        .join(samples, "round")
        .filter(col.time <= col.end)
        .group_by("meeting", "place")
        .agg(late=ns.clip(lower_bound=0).sum(), excess=ns.sum())
        .join(places, "place")
    )


def _explained(meetings: pl.DataFrame, sampled: pl.DataFrame) -> Lateness:
    """First by causes that the late ranks all but alone have, then by what takes them longer."""
    sums = pl.sum("late", "excess"), col.meeting.filter(col.late > 0).n_unique().alias("times")
    lines = sampled.filter(cause=MODEL).drop_nulls("where").group_by("where").agg(*sums)
    lines = lines.filter(col.times > _FEW, col.excess >= _ALL_BUT_ALONE * col.late)
    is_own_line = (col.cause == MODEL) & col.where.is_in(lines["where"].implode())
    sampled = sampled.with_columns(cause=pl.when(is_own_line).then("where").otherwise("cause"))
    causes = sampled.group_by("cause").agg(*sums)
    is_seen = (col.times > 1) | (col.late >= _SURELY_SAMPLED_NS)
    telling = causes.filter(is_seen, col.excess >= _TELLING * col.late, col.cause != MODEL)
    hits = sampled.join(telling, "cause", "semi").filter(col.late > 0)
    hits = hits.sort("late", "cause").group_by("meeting").agg(pl.last("cause"))
    meetings = meetings.join(hits, "meeting", "left", maintain_order="left")

    # A brief cause is often missed by the sampler, so a like delay of the same rank counts too.
    seen = (
        meetings.drop_nulls("cause")
        .group_by("cause")
        .agg(usual=col.cost.median(), ranks=col("rank").unique())
    )
    apart = (col.cost / col.usual).log().abs()
    guesses = (
        meetings.filter(col.cause.is_null(), col.cost < _SURELY_SAMPLED_NS)
        .drop("cause")
        .join(seen, how="cross")
        .filter(apart < np.log(_ALIKE), col("rank").is_in(col.ranks))
        .sort(apart, "cause")
        .group_by("meeting")
        .agg(pl.first("cause", "cost"))
        .join(causes, "cause")
        .filter(col.cost.sum().over("cause") < _ALIKE * col.excess)  # the samples must bear it out
    )
    meetings = meetings.update(guesses["meeting", "cause"], "meeting")

    rest = meetings.filter(col.cause.is_null())
    longer = sampled.join(rest, "meeting", "semi").group_by("cause").agg(pl.sum("excess"))
    longer = longer.filter(col.excess > rest["cost"].sum() / 2).sort("excess", "cause")
    longer = longer.join(telling, "cause", "anti", maintain_order="left")
    if len(longer):
        meetings = meetings.with_columns(col.cause.fill_null(longer["cause"][-1]))
    places = sampled.join(meetings, ["meeting", "cause"], "semi")
    places = places.group_by("cause", "where", "during", "activity", "call").agg(pl.sum("excess"))
    places = places.sort(col.excess.sum().over("cause", "where"), "excess", "where")
    return Lateness(meetings, places.group_by("cause").last())
