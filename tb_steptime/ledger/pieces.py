"""Cuts the wall clock into pieces, and gives each to one part of the budget. No sample is used."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..analysis import collectives
from ..analysis.lingering import lingering
from ..analysis.rounds import collections
from ..analysis.steps import (
    EACH,
    intervals,
    overhead_intervals,
    record_spans,
    save_intervals,
    spans_of,
    typical_step,
)
from ..analysis.waiting import is_input_timed, step_waits
from ..model import records
from ..model.intervals import Ints, Spans, covered, joined, union, without
from ..store.run import Run, remembered
from ..store.schemas import END

Floats = NDArray[np.float64]
Basis = Literal["measured", "extrapolated", "bounded", "estimated"]
LABELS = {
    "startup": "Start-up and compile",
    "compute": "Compute",
    "input": "Input wait",
    "communication": "Communication",
    "waiting": "Waiting for another rank",
    "saves": "Saves and loads",
    "evaluation": "Evaluation and other calls",
    "collection": "Collecting data",
    "python": "Python between steps",
    "recorder": "The recorder",
    "repeated": "Steps done twice",
    "downtime": "Downtime before a restart",
    "finish": "After the last step",
    "unknown": "Not in the logs",
}
NOT_THE_SCRIPTS = ("recorder", "repeated", "downtime")
_PART = pl.Enum(list(LABELS))
_SWITCH_NS = 5_000_000  # a sample waits this long for pure Python to yield the interpreter lock


@remembered
def training_spans(run: Run) -> Spans:
    """In each process: from the end of warm-up to the end of the last step or the save after it."""
    saves, found = union(*save_intervals(run)), []
    for process in run.main_processes:
        mine = pl.col("process") == process.index
        first = run.main_steps.filter(mine).head(2)
        if first.is_empty():
            continue
        # Plain logs put the warm-up into their first row.
        warms_up = first["warmup"][0] or (
            process.basis in ("measured", "estimated") and len(first) > 1
        )
        start = first.select(END if warms_up else "start").item(0, 0)
        is_work = ~pl.col("kind").is_in(["init", "input", "other"]) | (pl.col("kind") == run.kind)
        end = run.steps.select(END.filter(mine & is_work).max()).item()
        later = saves[1][(saves[1] > end) & (saves[0] <= process.end)]
        found.append((start, (int(later[0]) if len(later) else end) - start))
    return union(*intervals(found))


def pieces(run: Run, cuts: Ints) -> pl.DataFrame:
    """Returns `start`, `end`, `weight`, `part`, `during`, `is_training`, `is_brief` and `is_first`.

    A step that belongs to several parts has a piece for each, and their weights add up to 1. No
    piece lies across one of the `cuts`. `is_first` marks a first call, which may compile.
    """
    kinds = run.steps.select("kind", "start", "duration").group_by("kind", maintain_order=True)
    recorded = [p for p in run.main_processes if p.basis == "recorded"]
    lives = intervals([(p.start, p.end - p.start) for p in recorded])
    whole = intervals([(run.start, run.end - run.start)])
    durings: list[tuple[str | None, Spans]] = [
        (None, without(whole, lives)),
        ("save", save_intervals(run)),
        ("recorder", overhead_intervals(run)),
        *(("train" if k == "accumulate" else str(k), spans_of(steps)) for (k,), steps in kinds),
    ]
    parts, gaps = _parts(run), without(whole, *(spans for _, spans in durings))
    warmups = run.steps.filter("warmup", ~pl.col("kind").is_in([run.kind or "", "input"]))
    firsts = joined(spans_of(warmups), record_spans(run.records(records.ShapeCompile)))
    layers = [training_spans(run), firsts, *(spans for _, spans in (*parts, *durings))]
    edges = _edges(run, [cuts, *whole, *(edge for spans in layers for edge in spans)])
    is_brief = gaps[1] - gaps[0] <= _SWITCH_NS
    durings.append(("gap", gaps))
    names = pl.Enum(sorted({name for name, _ in durings if name}))
    frame = pl.DataFrame({"start": edges[:-1], "end": edges[1:]}).with_columns(
        part=pl.Series([name for name, _ in parts], dtype=_PART)[_first_cover(edges, parts)],
        during=pl.Series([name for name, _ in durings], dtype=names)[_first_cover(edges, durings)],
        is_training=_covers(edges, training_spans(run)),
        is_brief=_covers(edges, (gaps[0][is_brief], gaps[1][is_brief])),
        is_first=_covers(edges, firsts),
    )
    is_step = (frame["part"] == "compute").to_numpy() & _covers(edges, spans_of(run.main_steps))
    del layers, parts, durings, gaps  # each has a row for each step
    return _divided(run, frame, np.flatnonzero(is_step))


def _edges(run: Run, times: list[Ints]) -> Ints:
    edges: Ints = np.concatenate(times)
    edges.clip(run.start, max(run.end, run.start), out=edges).sort(kind="stable")
    return edges.compress(np.append(True, edges[1:] > edges[:-1]))


def _covers(edges: Ints, spans: Spans) -> NDArray[np.bool_]:
    """For each piece between two edges, whether the spans cover it."""
    turns = np.searchsorted(edges[:-1], np.stack(union(*spans), axis=1).ravel())
    lengths = np.diff(turns, prepend=0, append=len(edges) - 1)
    return (np.arange(len(lengths)) & 1).astype(bool).repeat(lengths)


def _first_cover(edges: Ints, layers: Sequence[tuple[object, Spans]]) -> NDArray[np.uint32]:
    found = np.full(len(edges) - 1, len(layers) - 1, np.uint32)
    for index, (_, spans) in reversed(list(enumerate(layers[:-1]))):
        if len(spans[0]):
            np.putmask(found, _covers(edges, spans), index)
    return found


def _parts(run: Run) -> list[tuple[str, Spans]]:
    """Each instant belongs to the first of these that covers it."""
    others = run.steps.filter(pl.col("kind") != (run.kind or ""))
    first: int = run.main_steps["start"][0] if len(run.main_steps) else run.end
    # Without the recorder, the first initializers are all that is known of start-up.
    initializers = others.filter(pl.col("start") < first, pl.lit(not run.recorded), kind="init")
    timed = [p for p in run.main_processes if p.basis == "recorded" and run.kind]
    steps = run.steps.filter(pl.col("kind") != "input")
    lasts = dict(steps.group_by("process").agg(END.max()).iter_rows())
    ended = [p for p in timed if p.index in lasts and not p.live]
    beside = [p for p in run.processes if p.basis == "recorded" and not p.main]
    return [
        ("saves", save_intervals(run)),
        ("recorder", overhead_intervals(run)),
        ("repeated", intervals([(r.lost_start, r.lost_end - r.lost_start) for r in run.restarts])),
        ("startup", joined(_before_first_steps(run), record_spans(run.records(records.Compile)))),
        ("waiting", spans_of(_blocked(run).with_columns(duration="wait"))),
        ("communication", spans_of(_blocked(run))),
        ("compute", spans_of(run.main_steps)),
        ("compute", spans_of(others.filter(kind="accumulate"))),
        ("input", spans_of(others.filter(kind="input"))),
        ("startup", spans_of(initializers)),
        ("collection", collections(run)),
        ("evaluation", spans_of(others)),
        ("finish", intervals([(lasts[p.index], max(p.end - lasts[p.index], 0)) for p in ended])),
        ("python", intervals([(p.start, p.end - p.start) for p in timed])),
        ("downtime", intervals([(one.stopped, one.downtime) for one in run.restarts])),
        # Only a launcher, or another rank, was running.
        ("startup", intervals([(p.start, max(min(p.end, first) - p.start, 0)) for p in beside])),
        ("finish", intervals([(p.start, p.end - p.start) for p in beside])),
        ("unknown", intervals([])),
    ]


@remembered
def _blocked(run: Run) -> pl.DataFrame:
    """The recorded collectives of the main processes."""
    if not collectives.are_recorded(run):
        return pl.DataFrame(schema=dict.fromkeys(("start", "duration", "wait"), pl.Int64))
    main = [process.index for process in run.main_processes]
    return collectives.timed(run).filter(pl.col("process").is_in(main))


def _in_traces(run: Run, steps: pl.DataFrame) -> dict[str, Floats]:
    """Each step's waiting and transfer, if all of the steps are traces."""
    if not run.traffic or any(process.basis != "traced" for process in run.main_processes):
        return {}
    calls = collectives.traced(run).filter(~pl.col("is_tick")).group_by("process", number="step")
    waiting = collectives.EXPOSED_WAIT.sum()
    sums = calls.agg(waiting=waiting, communication=pl.sum("exposed") - waiting)
    sums = steps.join(sums, ["process", "number"], "left", maintain_order="left")
    return {part: sums[part].fill_null(0).to_numpy() for part in ("waiting", "communication")}


def _before_first_steps(run: Run) -> Spans:
    """The time before the first step of each recorded process, and of each new model's fit."""
    firsts = dict(run.main_steps.group_by("process").agg(pl.col("start").min()).iter_rows())
    models = run.main_steps.filter("warmup").select("fit", "start").iter_rows()
    begins = {fit.number: fit.start for fit in run.fits}
    return intervals(
        [
            (begins[fit], start - begins[fit])
            for fit, start in models
            if begins.get(fit, start) < start and run.recorded
        ]
        + [
            (process.start, firsts.get(process.index, process.end) - process.start)
            for process in run.main_processes
            if process.basis == "recorded"
            and (process.index in firsts or (process.live and not firsts))
        ]
    )


def _divided(run: Run, frame: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    """Divides the pieces in `rows`, which are the main steps', among their parts."""
    weight = np.ones(len(frame))
    if not len(rows):
        return frame.with_columns(weight=weight)
    start, end = (frame[name].to_numpy()[rows] for name in ("start", "end"))
    at = np.searchsorted(run.main_steps["start"].to_numpy(), start, "right") - 1
    free = np.bincount(at, end - start, len(run.main_steps)).astype(float, copy=False)
    left, more = free.copy(), []
    for part, ns in _besides_compute(run, free):
        if (taken := np.minimum(ns, left)).any():
            left -= taken
            shares = (taken / np.maximum(free, 1))[at]
            own = frame[rows[shares > 0]]
            more.append(own.with_columns(part=pl.lit(part, _PART), weight=shares[shares > 0]))
    weight[rows] = (left / np.maximum(free, 1))[at]
    frame = frame.with_columns(weight=weight)
    if run.kind == "input":
        frame = frame.with_columns(frame["part"].clone().scatter(rows, "input"))
    frame = frame if weight.all() else frame.filter(weight > 0)
    return reduce(lambda a, b: a.merge_sorted(b, "start"), [*more, frame])


def _besides_compute(run: Run, free: Floats) -> Iterator[tuple[str, Floats]]:
    """What each main step spent on warm-up, input and tracing. `free` is all that it has."""
    steps = step_waits(run)
    each = EACH.filter(~pl.col("warmup") & ~pl.col("traced")).median().over("model")
    usual = steps.select(each.fill_null(typical_step(run)) * pl.col("count")).to_series()
    collective = spans_of(_blocked(run))
    blocked = np.median(covered(*spans_of(steps), *collective)) if len(collective[0]) else 0
    excess, is_warmup = np.maximum(free + blocked - usual.to_numpy(), 0), steps["warmup"].to_numpy()
    is_slowed = steps["traced"].to_numpy() & ~is_warmup & run.recorded
    yield "startup", excess * is_warmup
    yield "input", steps["wait"].to_numpy()
    tracing = np.minimum(excess, _tracing_cost(steps)) * is_slowed
    yield "recorder", tracing + lingering(run).to_numpy()
    yield from _in_traces(run, steps).items()


def _tracing_cost(steps: pl.DataFrame) -> Ints:
    """How much longer each step took than the untraced ones around it."""
    untraced = pl.when(~pl.col("traced") & ~pl.col("warmup")).then("duration")
    around = pl.max_horizontal(untraced.forward_fill(), untraced.backward_fill())
    extra = (pl.col("duration") - around).fill_null(0).clip(lower_bound=0)
    return steps.select(extra).to_series().to_numpy()


def basis_of(run: Run, part: str) -> Basis:
    processes = run.main_processes
    if part == "saves":
        return "bounded" if any(save.basis == "bounded" for save in run.saves) else "measured"
    if part == "communication" and not collectives.can_split(run):
        return "bounded"  # it includes the waits for ranks that have no log here
    if part == "downtime" and not all(p.basis == "recorded" for p in processes):
        return "bounded"  # plain logs start after their process does, and end before it
    if part in ("compute", "repeated") and any(p.basis == "estimated" for p in processes):
        return "estimated"
    if part == "recorder" and lingering(run).sum():
        return "estimated"
    waited = {process.waited.get(run.kind or "") for process in processes}
    if part in ("compute", "python") and waited & {"rarely", "never"}:
        return "estimated"
    is_guessed = not is_input_timed(run) and not run.main_steps["traced"].all()
    if part in ("input", "compute") and is_guessed and step_waits(run)["wait"].sum():
        return "extrapolated"
    return "measured"
