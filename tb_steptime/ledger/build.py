"""Builds the ledger: the timed pieces of the wall clock, divided among lines by the samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from ..analysis import collectives
from ..model.codes import distinct, first_rows
from ..model.intervals import Ints, Spans, covered
from ..store.narrowing import as_seen_by
from ..store.run import Run, remembered
from .periods import FIELDS, periods, pools, with_unfinished, with_unseen_waits
from .pieces import NOT_THE_SCRIPTS, Floats, basis_of, pieces, training_spans

BLOCKED = pl.col("part").is_in(["communication", "waiting"])
TRAINING = pl.col("is_training") & ~pl.col("part").is_in(NOT_THE_SCRIPTS)
"""The rows of the training time."""
FETCHING = ("input", "reading", "slicing")
_CELL = ["period", "during", "part", "is_training", "is_brief", "is_first"]
_HOMES = {
    **dict.fromkeys(FETCHING, "input"),
    **dict.fromkeys(("importing", "tracing", "compiling"), "startup"),
    "communicating": "communication",
    "unsampled": "brief",
}
"""The cells that a sample of an activity most likely fell in, if its period has such a cell."""
_UNLIKELY, _RULED_OUT, _ROUNDS = 1e-8, 1e-60, 24
_OVERSAMPLED, _TICKS_NS = 1.5, 20_000_000
"""By chance, samples may add up to so many times the time of their cells, and so much more."""


class Ledger(NamedTuple):
    """A *cell* is the pieces of one period that are alike. Its rows add up to their time."""

    rows: pl.DataFrame
    """`cell`, `start`, `seconds`, `part`, `basis`, `is_training`, and the fields of `Spent`."""
    spans: Spans
    """Those of the pieces, in order. The next two are the pieces' too."""
    seconds: Floats
    cell: Ints
    cell_seconds: Floats

    def inside(self, spans: Spans) -> tuple[slice, Floats]:
        """The pieces that the spans may touch, and the share of each that lies within them."""
        start, end = self.spans
        first = np.searchsorted(end, spans[0].min(initial=end.max(initial=0)), "right")
        some = slice(first, np.searchsorted(start, spans[1].max(initial=0)))
        return some, covered(start[some], end[some], *spans) / (end[some] - start[some])

    def by_cell(self, some: slice, values: Floats) -> Floats:
        return np.bincount(self.cell[some], values, len(self.cell_seconds)).astype(np.float64)

    def shares(self, spans: Spans) -> Floats:
        """The share of each row that lies within the spans."""
        some, inside = self.inside(spans)
        shares = self.by_cell(some, self.seconds[some] * inside) / self.cell_seconds
        return np.asarray(shares[self.rows["cell"].to_numpy()])

    def within(self, spans: Spans) -> pl.DataFrame:
        """The rows, with only their seconds that lie within the spans."""
        seconds = self.rows["seconds"] * self.shares(spans)
        return self.rows.with_columns(seconds).filter(seconds > 0)


@remembered
def ledger(run: Run) -> Ledger:
    """Each second of the main processes, and of the time between them, stands in it once."""
    if run.job and (run.job.start, run.job.end) != (run.start, run.end):
        return _part_of(ledger(_seen_alike(run.job, run)), run)
    sampled = periods(run)
    frame = pieces(run, np.concatenate(sampled.spans))
    frame = frame.with_columns(
        period=sampled.of(frame["start"].to_numpy()),
        time=(pl.col("end") - pl.col("start")) * pl.col("weight"),
    ).drop("weight")
    cell, cells = _cells(frame)
    samples = with_unfinished(with_unseen_waits(run, sampled.samples, cells), cells)
    rows = _with_lines(cells, samples)
    bases = {part: basis_of(run, part) for part in cells["part"].unique()}
    is_move = (pl.col("part") == "collection") & (pl.col("during") != "gap")
    during = pl.when(is_move).then(pl.lit("collection")).otherwise("during")
    rows = rows.with_columns(basis=pl.col("part").replace(bases), during=during)
    spans = frame["start"].to_numpy(), frame["end"].to_numpy()
    seconds, sums = (table["time"].to_numpy() / 1e9 for table in (frame, cells))
    return Ledger(rows, spans, seconds, cell, sums)


def _cells(frame: pl.DataFrame) -> tuple[Ints, pl.DataFrame]:
    """Each piece's cell, and the cells. One number for each key is far quicker than a join."""
    key = np.zeros(len(frame), np.int64)
    for name in _CELL:
        codes = (frame[name].to_physical().cast(pl.Int32) + 2).fill_null(0).to_numpy()
        key *= int(codes.max(initial=0)) + 1
        key += codes
    used, cell = distinct(key)
    cells = frame[first_rows(cell, len(used))].select(*_CELL, "start").with_row_index("key")
    cells = cells.with_columns(time=np.bincount(cell, frame["time"].to_numpy(), len(used)))
    cells = cells.sort("start", "part").with_row_index("cell")
    named = cells.drop("key").with_columns(pl.col("during", "part").cast(pl.String))
    return np.argsort(cells["key"].to_numpy())[cell], named


def _seen_alike(job: Run, part: Run) -> Run:
    main = {one.index for one in part.main_processes}
    if main <= {one.index for one in job.main_processes}:
        return job
    return collectives.share(job, as_seen_by(job, sorted(main)))


def _part_of(whole: Ledger, run: Run) -> Ledger:
    """Some steps or a fit have the seconds that the whole run gives them, as a selection does."""
    some, inside = whole.inside((np.array([run.start]), np.array([run.end])))
    start, end = (edges[some].clip(run.start, run.end) for edges in whole.spans)
    frame = pl.DataFrame({"start": start, "end": end, "old": whole.cell[some]}).with_columns(
        seconds=whole.seconds[some] * inside,
        is_training=2 * covered(start, end, *training_spans(run)) > end - start,
    )
    frame, key = frame.filter(pl.col("seconds") > 0), ["old", "is_training"]
    cells = frame.group_by(key, maintain_order=True).agg(pl.min("start"), pl.sum("seconds"))
    cells = cells.with_row_index("cell").with_columns(
        share=cells["seconds"] / whole.cell_seconds[cells["old"].to_numpy()]
    )
    rows = cells.drop("seconds").join(
        whole.rows.drop("start", "is_training").rename({"cell": "old"}).cast({"old": pl.Int64}),
        "old",
        maintain_order="left_right",
    )
    cell = frame.select(key).join(cells, key, maintain_order="left")["cell"]
    return Ledger(
        rows.with_columns(pl.col("seconds") * pl.col("share")).select(whole.rows.columns),
        (frame["start"].to_numpy(), frame["end"].to_numpy()),
        frame["seconds"].to_numpy(),
        cell.cast(pl.Int64).to_numpy(),
        cells["seconds"].to_numpy(),
    )


def _with_lines(cells: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Divides each cell among the samples of its pool."""
    keys, time = ["during", "period"], pl.col("time")
    pooled = pools(cells, samples)
    cells = cells.join(pooled, keys, "left", maintain_order="left").fill_null(0)
    samples = samples.join(pooled, keys, maintain_order="left")
    samples = samples.group_by("pool", *FIELDS, "is_in_fit", maintain_order=True).agg(pl.sum("ns"))

    # Brief gaps are rarely sampled, and their time must not go to the lines of other gaps.
    sums = cells.group_by("pool").agg(time.sum(), sure=time.filter(~pl.col("is_brief")).sum())
    sums = sums.join(samples.group_by("pool").agg(seen=pl.sum("ns")), "pool", "left").sort("pool")
    shown = pl.min_horizontal(time, pl.max_horizontal("seen", "sure"))
    sums = sums.with_columns(shown=shown * pl.col("seen").is_not_null())
    samples = samples.join(sums, "pool", maintain_order="left").with_columns(
        ns=pl.col("ns") * pl.col("shown") / pl.col("seen")
    )
    unseen = sums.select("pool", ns=time - pl.col("shown"), activity=pl.lit("unsampled"))
    samples = pl.concat([samples, unseen.filter(pl.col("ns") > 0)], how="diagonal")
    samples = samples.drop("during", *sums.columns[1:]).with_row_index("sample")

    rows = cells.join(samples, "pool", maintain_order="left_right")
    part = pl.when(pl.col("part").is_in(["input", "startup"])).then("part").otherwise(pl.lit(""))
    kind = pl.when("is_brief").then(pl.lit("brief")).otherwise(part)
    kind = pl.when(BLOCKED).then(pl.lit("communication")).otherwise(kind)
    home = pl.col("activity").replace_strict(_HOMES, default="")
    rows = rows.with_columns(
        is_at_home=(home == kind) | ((home == "startup") & pl.col("is_first")),
        starts_up=home == "startup",
    )
    # What start-up was oversampled by is not to be spread over the steps after it.
    room = (time * (pl.col("is_at_home") & pl.col("starts_up"))).sum().over("sample")
    seen = (pl.col("ns") * pl.col("starts_up")).sum().over("cell")
    is_chance = (room > 0) & (seen < _OVERSAMPLED * room + _TICKS_NS)
    odds = pl.when("is_at_home").then(1.0).when(is_chance).then(_RULED_OUT)
    start = rows.select(odds.otherwise(_UNLIKELY)).to_series().to_numpy(writable=True)
    rows = rows.with_columns(seconds=_fitted(rows, start) / 1e9)
    columns = "cell", "start", "seconds", "part", "is_training", *FIELDS
    return rows.select(*columns, pl.col("is_in_fit").fill_null(False))


def _fitted(rows: pl.DataFrame, found: Floats) -> Floats:
    """Iterative proportional fitting: each cell keeps its time, and each sample its share."""
    margins = [
        (rows[key].to_numpy().astype(np.int64), rows[total].to_numpy())
        for key, total in (("sample", "ns"), ("cell", "time"))
    ]
    for index, wanted in margins * _ROUNDS:
        found *= wanted / np.bincount(index, found)[index]
    return found


@remembered
def training_seconds(run: Run) -> float:
    """The one training time: with evaluations and saves, without start-up and the recorder."""
    return float(ledger(run).rows.filter(TRAINING)["seconds"].sum())
