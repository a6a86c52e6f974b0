"""The wall clock by the user's lines, from the recorder's samples.

Steps, saves and the gaps between them are timed exactly. Samples only split each of these times
among lines, so the total equals the wall clock.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..analysis.selection import WHOLE, Stretch
from ..analysis.stacks import callback_in, place_of
from ..analysis.steps import intervals, overhead_intervals, record_spans, save_intervals, spans_of
from ..model import records
from ..model.intervals import Spans, covered, intersection, length, without
from ..store.run import Run, remembered

T = TypeVar("T")
Floats = NDArray[np.float64]

_SWITCH_NS = 5_000_000  # a sample waits this long for pure Python to yield the interpreter lock
_MANY_SAMPLES_NS = 100_000_000
_FIT = r"\bfit(_generator)?$"
_KEYS = ("during", "where", "function", "activity", "call", "callback", "loop", "detail", "stack")


class Spent(NamedTuple):
    seconds: float
    during: str
    """A step's kind, "save", "recorder" or "gap"."""
    where: str | None = None
    function: str | None = None
    activity: str = "unsampled"
    call: str | None = None
    callback: str | None = None
    loop: str | None = None
    detail: str | None = None
    stack: str | None = None
    is_in_fit: bool = False
    """Whether the line is a call of a library's training loop."""


def total(found: Iterable[Spent]) -> float:
    return sum(one.seconds for one in found)


def heaviest(found: Iterable[Spent], key: Callable[[Spent], T]) -> T | None:
    seconds: Counter[T] = Counter()
    for one in found:
        seconds[key(one)] += one.seconds  # type: ignore[assignment]
    return max(seconds, key=seconds.__getitem__, default=None)


def has_lines(run: Run) -> bool:
    return bool(run.records(records.Lines))


def line_texts(run: Run) -> dict[str, str]:
    return {k: v for source in run.records(records.Source) for k, v in source.lines.items()}


def spent(run: Run, stretch: Stretch = WHOLE) -> list[Spent]:
    start, end = stretch.times(run)
    if stretch == WHOLE:
        return run.remember("spent", lambda: spent_in(run, intervals([(start, end - start)])))
    return spent_in(run, intervals([(start, max(end - start, 0))]))


def spent_in(run: Run, chosen: Spans) -> list[Spent]:
    """Returns the time by line and activity, largest first. Covers only recorded processes."""
    windows, table = _table(run)
    found = []
    for during, everywhere in _durings(run).items():
        spans = intersection(everywhere, chosen)
        if not length(spans):
            continue
        rows = table.filter(during=during)
        at = rows["window"].to_numpy()
        sampled = np.bincount(at, rows["ns"].to_numpy(), len(windows[0])).astype(np.float64)
        scale = _scales(windows, sampled, spans, everywhere, during == "gap", has_lines(run))
        rows = rows.with_columns(rows["ns"] * scale[at]).filter(pl.col("ns") > 0)
        rows = rows.group_by(*_KEYS, "is_in_fit", maintain_order=True).agg(pl.sum("ns"))
        found += [Spent(ns / 1e9, *keys) for *keys, ns in rows.iter_rows()]
        if (rest := length(spans) - float(rows["ns"].sum())) > 1000:
            found.append(Spent(rest / 1e9, during))
    return sorted(found, key=lambda one: -one.seconds)


def _scales(
    windows: Spans,
    sampled: Floats,
    spans: Spans,
    everywhere: Spans,
    are_gaps: bool,
    are_apart: bool,
) -> Floats:
    """Returns the factor that scales each record's samples to the measured time in `spans`.

    A record with many samples is scaled to its own time range. The other records are pooled and
    scaled to the remaining time, since many of them have no sample of a rare activity.
    """
    exact, whole = covered(*windows, *spans), np.maximum(covered(*windows, *everywhere), 1)
    seen = sampled * exact / whole
    is_full = (sampled >= np.maximum(_MANY_SAMPLES_NS, whole / 2)) & are_apart
    own, pooled = exact, seen[~is_full].sum()
    rest = length(spans) - exact[is_full].sum()
    if are_gaps:  # short gaps are rarely sampled, and their time must not go to other lines
        is_long = spans[1] - spans[0] > _SWITCH_NS
        long = intersection((spans[0][is_long], spans[1][is_long]), windows)
        in_long = covered(*windows, *long)
        own = np.minimum(exact, np.maximum(seen, in_long))
        rest = min(rest, max(pooled, length(long) - in_long[is_full].sum()))
    scale = np.where(is_full, own / np.maximum(sampled, 1), exact / whole * rest / max(pooled, 1))
    if not pooled and not are_gaps and (filled := (scale * sampled).sum()):
        scale *= length(spans) / filled
    return scale


@remembered
def _durings(run: Run) -> dict[str, Spans]:
    lives = intervals(
        [(p.start, p.end - p.start) for p in run.main_processes if p.basis == "recorded"]
    )
    saves, own = save_intervals(run), overhead_intervals(run)
    found = {
        "save": intersection(lives, saves),
        "recorder": without(intersection(lives, own), saves),
    }
    free, timed = without(lives, saves, own), run.steps.select("kind", "start", "duration")
    for (kind,), steps in timed.group_by("kind", maintain_order=True):
        found[kind] = intersection(free, spans_of(steps))
        free = without(free, found[kind])
    return {**found, "gap": free}


@remembered
def _table(run: Run) -> tuple[Spans, pl.DataFrame]:
    windows = run.records(records.Lines) or list(_from_stacks(run))
    rows = [
        (index, float(row.ns), *(getattr(row, key) for key in _KEYS))
        for index, window in enumerate(windows)
        for row in window.rows
    ]
    schema = {"window": pl.Int64, "ns": pl.Float64, **dict.fromkeys(_KEYS, pl.String)}
    where, activity = pl.col("where"), pl.col("activity")
    fits = [fit.where for fit in run.records(records.FitBegin) if fit.where]
    iterates = {one.where for one in run.records(records.Iterator)}
    # Freeing an iterator waits for its threads, in a call that has no frame.
    frees = where.is_in(list(filter(None, iterates))) & (activity == "python")
    table = pl.DataFrame(rows, schema, orient="row").with_columns(
        activity=pl.when(frees).then(pl.lit("iterator")).otherwise(activity),
        is_in_fit=(where.is_in(fits) | pl.col("call").str.contains(_FIT)).fill_null(False),
    )
    spans = record_spans(windows)
    if any(process.waited for process in run.main_processes) and "device" not in table["activity"]:
        table = _with_unseen_waits(run, spans, table)
    return spans, table


def _with_unseen_waits(run: Run, windows: Spans, table: pl.DataFrame) -> pl.DataFrame:
    """Adds the host's waits for the device, for logs in which no hook recorded them.

    That happens when the device itself reports the end of each step. Samples taken between calls
    then count as waits, as far as they exceed the measured gaps.
    """
    gaps = table.filter(during="gap")
    at = gaps["window"].to_numpy()
    sampled = np.bincount(at, gaps["ns"].to_numpy(), len(windows[0]))
    exact = covered(*windows, *_durings(run)["gap"])
    share = np.clip(1 - exact / np.maximum(sampled, 1), 0, 1)[at]
    share = np.where(share > 0.5, share, 0)  # a smaller share may be sampling noise
    waits = gaps.with_columns(
        gaps["ns"] * share, during=pl.lit(run.kind or "gap"), activity=pl.lit("device")
    )
    return pl.concat(
        [
            table.filter(pl.col("during") != "gap"),
            gaps.with_columns(gaps["ns"] * (1 - share)),
            waits,
        ]
    )


def _from_stacks(run: Run) -> Iterator[records.Lines]:
    """Builds `Lines` for a log that has none, from the stacks sampled outside of steps."""
    for record in run.records(records.Stacks):
        if record.during == "input":
            continue
        during, rows = "save" if record.during == "save" else "gap", []
        for frames, ns in record.stacks:
            at = max((index for index, frame in enumerate(frames) if frame[3]), default=-1)
            where, function = (place_of(frames[at]), frames[at][0]) if at >= 0 else (None, None)
            call = frames[at + 1][0] if at + 1 < len(frames) else None
            activity = "importing" if call == "<module>" else "library" if call else "python"
            rows.append(
                records.LineSample(during, ns, where, function, activity, call, callback_in(frames))
            )
        yield records.Lines(record.start, record.duration_ns, rows)
