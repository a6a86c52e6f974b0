"""Python input pipelines, such as a `DataLoader`. Waits are timed, and the work is sampled."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from ..model import records
from ..model.intervals import covered
from ..model.records import Frame
from ..model.units import counted
from ..store.run import Run, remembered
from .selection import WHOLE, Stretch, steps_and_fetches
from .stacks import place_of
from .stages import MATTERS, OpTime, Pipeline, Stage
from .steps import record_spans, spans_of

_MOST_STAGES = 8
_CALLS = ("forward", "__call__")
_PLUMBING = ("<listcomp>", "<genexpr>", "fetch", "__getitems__")
_NAMELESS = re.compile(r"(^|\.)(_(?!_)\w+|__call__|wrapper|wrapped|<\w+>)$")


class Pass(NamedTuple):
    """One iterator over a loader. Times are nanoseconds."""

    iterator: records.Iterator
    waits: list[int]
    """The durations of its fetches between steps. The last may only detect the end of the data."""
    inside: int
    """Its total wait inside steps that accumulate several batches."""


def loaders(run: Run) -> dict[str, records.Loader]:
    return {loader.name: loader for loader in run.records(records.Loader)}


@remembered
def passes(run: Run) -> list[Pass]:
    """Returns a pass for each iterator.

    A fetch is assigned to the newest iterator, so if two iterators alternate, the second gets all
    the fetches.
    """
    names = loaders(run)
    made = [one for one in run.records(records.Iterator) if one.stage in names]
    made.sort(key=lambda one: one.start)
    at = np.searchsorted([one.start for one in made], run.steps["start"].to_numpy(), "right")
    groups = run.steps.group_by(at=pl.Series(at - 1)).agg(
        waits=pl.col("duration").filter(kind="input", name="next"),
        inside=pl.sum("input"),
    )
    return [Pass(made[row[0]], *row[1:]) for row in groups.sort("at").rows() if row[0] >= 0]


def slowest_loader(run: Run) -> records.Loader | None:
    waited: Counter[str] = Counter()
    for one in passes(run):
        waited[one.iterator.stage or ""] += sum(one.waits) + one.inside
    return next((loaders(run)[name] for name, _ in waited.most_common(1)), None)


class Work(NamedTuple):
    part: str
    function: str
    where: str
    """The user's innermost line, or else one line for all of a library's function."""
    call: str | None
    """What that line was calling."""


def work(run: Run, stretch: Stretch) -> Counter[Work]:
    """Returns the sampled nanoseconds that went into making batches.

    A selection has the share of a period's samples that it has of the period's steps and fetches.
    """
    sampled = [one for one in run.records(records.Stacks) if one.during == "input"]
    shares = np.ones(len(sampled))
    if stretch != WHOLE:
        own, every = (
            covered(*record_spans(sampled), *spans_of(steps))
            for steps in (steps_and_fetches(run, stretch), run.steps)
        )
        shares = own / np.maximum(every, 1)
    found: Counter[Work] = Counter()
    places: dict[tuple[str, str], str] = {}
    for record, share in zip(sampled, shares.tolist(), strict=True):
        for frames, ns in record.stacks if share else ():
            if one := _work(frames, places):
                found[one] += round(ns * share)
    return found


def _work(frames: list[Frame], places: dict[tuple[str, str], str]) -> Work | None:
    names = [frame[0] for frame in frames]
    named = [at for at, name in enumerate(names) if not name.endswith(_PLUMBING)]
    telling = [at for at in named if not _NAMELESS.search(names[at])]
    users = [at for at, frame in enumerate(frames) if frame[3]]
    if users:  # for a comprehension, use its line and the enclosing function's name
        at = users[-1]
        name = names[next((one for one in reversed(users) if one in named), at)]
        part, where = _part(name), place_of(frames[at])
    elif named:
        at = next((one for one in reversed(named) if names[one].endswith(_CALLS)), named[0])
        part = _part(names[at])
        if names[at].endswith("__call__") and part != "Collate":
            at = next((one for one in telling if one > at), at)  # it may run any function
        name, where = names[at], places.setdefault(frames[at][:2], place_of(frames[at]))
    else:
        return None
    return Work(part, name, where, next((names[one] for one in telling if one > at), None))


def python_pipeline(run: Run, stretch: Stretch) -> Pipeline:
    steps = steps_and_fetches(run, stretch)
    kind = pl.when(pl.col("kind") != "input").then("kind").backward_fill()
    mine = steps.filter(kind == (run.kind or ""), ~pl.col("warmup"))
    count = int(mine.filter(kind=run.kind or "")["count"].sum())
    if not count or not (steps["input"].sum() or (steps["kind"] == "input").any()):
        note = "" if count or stretch == WHOLE else "The selection has no step after warm-up."
        return Pipeline(None, None, [], True, note)
    wait = float(mine.filter(kind="input")["duration"].sum()) + float(mine["input"].sum())
    length, loader = float(mine["duration"].sum()), slowest_loader(run)
    root = Stage("input", None, "Batches")
    if loader is not None:
        root = Stage("input", None, "DataLoader", loader.dataset, loader.where)
    sampled = work(run, stretch)
    batches = max(int(steps.filter(pl.col("kind") != "input")["count"].sum()), 1)
    stages = [root]
    lines: Counter[Work] = Counter()
    for one, ns in sampled.items():
        lines[one._replace(call=None)] += ns
    for line, ns in lines.most_common(_MOST_STAGES):
        stage = Stage(f"input::{line.where}", root.id, line.part, line.function, line.where)
        stage.own_us, stage.delay_share = ns / batches / 1000, ns / sampled.total()
        stage.ops = [
            OpTime(one.call, call_ns / batches / 1000)
            for one, call_ns in sampled.most_common()
            if one.call and one._replace(call=None) == line
        ]
        stages.append(stage)
    root.own_us = sampled.total() / batches / 1000 - sum(stage.own_us for stage in stages)
    root.own_us = max(round(root.own_us, 3), 0)
    note = f"Mean of {counted(count, f'{run.kind} step')}."
    if (lighter := len(lines) - _MOST_STAGES) > 0:
        note += f" The first row includes {counted(lighter, 'lighter line')}."
    found = Pipeline(wait / count / 1000, length / count / 1000, stages, True, note)
    if found.slowest and wait > MATTERS * length:
        found.slowest.bottleneck = True
    return found


def _part(function: str) -> str:
    if "collate" in function.lower() or "collator" in function.lower():
        return "Collate"
    return "Transform" if function.endswith(_CALLS) else "Dataset"
