"""How long steps take."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, Protocol

import numpy as np
import polars as pl
from msgspec import Struct

from ..model import records
from ..model.intervals import Ints, Spans, covered, joined
from ..model.units import duration
from ..store.run import Run, remembered
from ..store.schemas import END
from .lingering import lingering
from .selection import WHOLE, Stretch, main_windows
from .sizes import step_size

EACH = pl.col("duration") / pl.col("count")
START_TO_START = (pl.col("start").shift(-1) - pl.col("start")) / pl.col("count")
_TRACED_SHOWN = 2000
_RECORDED: dict[str | None, tuple[Literal["measured", "estimated"], str]] = {
    None: ("measured", "Measured by the recorder."),
    "often": ("measured", "Measured by the recorder, with the wait for each step's result."),
    "rarely": (
        "estimated",
        "Calls returned before their work was done, and most were not waited for. Their times are "
        "estimated from the waits that were recorded.",
    ),
    "never": (
        "estimated",
        "These are the times of the calls alone. They may have returned before their work was "
        "done, and no wait for a result was recorded. A traced step would show whether they did.",
    ),
}


class Timed(Protocol):
    start: int
    duration_ns: int


class StepStats(Struct, frozen=True):
    kind: str | None
    count: int
    traced: int
    median_s: float | None
    p95_s: float | None
    basis: Literal["measured", "estimated", "traced", "none"]
    source: str
    kinds: dict[str, int]
    batch_size: int | None = None
    examples_per_s: float | None = None
    tokens_per_s: float | None = None
    next_1000_steps_s: float | None = None
    """With evaluations, saves and all else between steps, and without start-up."""
    steady_examples_per_s: float | None = None
    """At that pace."""
    with_input_s: float | None = None
    """The median with the wait for input, if batches are fetched between the steps."""
    epoch_s: float | None = None
    """The median epoch, estimated from Keras' summaries in plain logs."""


class TracedStep(Struct, frozen=True):
    number: int
    kind: str
    start: float
    end: float
    warmup: bool
    count: int
    model: int


class Levels(Struct, frozen=True):
    time: list[float]
    bytes: list[float]


class StepSeries(Struct, frozen=True):
    """Step times of the main kind. Up to `model`, each list has an entry for each bucket."""

    start: list[float]
    end: list[float]
    first: list[int]
    last: list[int]
    mean_s: list[float]
    min_s: list[float]
    max_s: list[float]
    period_s: list[float | None]
    warmup: list[bool]
    model: list[int]
    traced: list[TracedStep]
    restarts: list[float]
    memory: Levels
    device_memory: Levels
    workers_memory: Levels
    traced_total: int
    """The number of traced steps in the range. `traced` is an evenly spaced sample of them."""


def save_intervals(run: Run) -> tuple[Ints, Ints]:
    """Returns the intervals in which saves blocked training."""
    saves = [
        s for s in run.saves if s.start and s.duration and not (s.detail and s.detail.background)
    ]
    if run.records(records.Collectives):  # another rank's save shows as a wait for that rank
        others = {process.index for process in run.processes if not process.main}
        saves = [save for save in saves if save.process not in others]
    waits = [(wait.start, wait.duration_ns) for wait in run.records(records.SaveWait)]
    return intervals([(save.start or 0, save.duration or 0) for save in saves] + waits)


def overhead_intervals(run: Run) -> tuple[Ints, Ints]:
    """Returns the intervals in which the recorder blocked training.

    Flushes run in the background.
    """
    own = (record for record in run.records(records.Overhead) if record.what != "flush")
    return record_spans(own)


def intervals(starts_and_durations: list[tuple[int, int]]) -> tuple[Ints, Ints]:
    start, duration = np.array(starts_and_durations, dtype=np.int64).reshape(-1, 2).T
    return start, start + duration


def spans_of(steps: pl.DataFrame) -> Spans:
    return steps["start"].to_numpy(), steps.select(END).to_series().to_numpy()


def record_spans(timed: Iterable[Timed]) -> Spans:
    return intervals([(record.start, record.duration_ns) for record in timed])


def pass_starts(run: Run, made: Iterable[records.Iterator]) -> Ints:
    """The rows of `run.steps` that are the first to read from a new iterator."""
    readers = np.flatnonzero((run.steps["kind"] != "init").to_numpy())
    times = np.array([record.start for record in made], dtype=np.int64)
    rows = np.unique(np.searchsorted(run.steps["start"].to_numpy()[readers], times))
    return readers[rows[rows < len(readers)]]


@remembered
def paced(run: Run) -> pl.DataFrame:
    """The main steps, with `period`: the time until the next one, less saves and the recorder.

    `period` is null for a model's last step, and for steps that are known only from their traces.
    """
    whole = [process.index for process in run.processes if process.whole]
    sparse = [process.index for process in run.processes if process.basis == "traced"]
    follows = pl.col("number").shift(-1).over("process") == pl.col("number") + pl.col("count")
    same_model = pl.col("model").shift(-1).over("process") == pl.col("model")
    until = (
        pl.when(pl.col("process").is_in(whole))
        .then(END)
        .when(~pl.col("process").is_in(sparse) & (follows | run.recorded) & same_model)
        .then(pl.col("start").shift(-1).over("process"))
    )
    steps = run.main_steps.with_columns(until=until)
    start, end = steps["start"].to_numpy(), steps["until"].fill_null(steps["start"]).to_numpy()
    paused = covered(start, end, *joined(save_intervals(run), overhead_intervals(run)))
    period = pl.col("until") - pl.col("start") - pl.Series(paused) - lingering(run)
    return steps.with_columns(period=period)


def steady(steps: pl.DataFrame) -> pl.DataFrame:
    """Drops warm-up steps and then traced steps, each unless that would leave no steps."""
    for column in ("warmup", "traced"):
        if not steps[column].all():
            steps = steps.filter(~pl.col(column))
    return steps


def quantile(steps: pl.DataFrame, value: pl.Expr, share: float) -> float | None:
    """Returns a quantile of a per-step value, weighting each row by its number of steps."""
    rows = steps.select(value.alias("value"), "count").drop_nulls()
    if rows.is_empty():
        return None
    if rows["count"].n_unique() == 1:
        return rows["value"].quantile(share, "linear")
    rows = rows.sort("value")
    reached = rows["count"].cum_sum()
    return float(rows["value"][int(reached.search_sorted(share * reached[-1]))])


def _usual(run: Run) -> pl.DataFrame:
    return steady(run.main_steps.select("process", "count", "duration", "warmup", "traced"))


@remembered
def typical_step(run: Run) -> float:
    """The median step time of the main kind, in nanoseconds."""
    return quantile(_usual(run), EACH, 0.5) or 0.0


def known_steps(run: Run) -> int:
    """How many steps of the main kind ran, according to the logs."""
    rows = dict(run.main_steps.group_by("process").agg(pl.col("count").sum()).iter_rows())
    done = sum(max(rows.get(p.index, 0), len(p.numbers)) for p in run.main_processes)
    return done - sum(restart.repeated for restart in run.restarts)


def throughput(
    run: Run, steps: pl.DataFrame, windows: pl.DataFrame
) -> tuple[int | None, float | None, float | None]:
    """The batch size, and the examples and the tokens a second, unless several models train.

    The rates come from the median start-to-start time, which includes the usual gap.
    """
    size, is_sparse = step_size(run, steps, windows), steps["traced"].all()
    paces = steps.select("count", "warmup", "traced", each=EACH if is_sparse else START_TO_START)
    each = quantile(steady(paces), pl.col("each"), 0.5) if size.batch else None
    if not each or steps["model"].n_unique() > 1:
        return size.batch, None, None
    examples, tokens = (one and one / each * 1e9 for one in (size.examples, size.tokens))
    return size.batch, examples, tokens


@remembered
def stats(run: Run) -> StepStats:
    if run.kind is None:
        return StepStats(None, 0, 0, None, None, "none", "The logs hold no step times.", {})
    usual = _usual(run)
    process = run.processes[[p.index for p in run.processes].index(usual["process"][0])]
    basis: Literal["measured", "estimated", "traced"] = "measured"
    if usual["traced"].all():
        basis, source = "traced", "Only traced steps have times, and tracing slows a step."
    elif process.basis == "estimated":
        basis = "estimated"
        source = f"Estimated from the times at which the summary “{process.tag}” was written."
    elif process.basis == "measured":
        source = f"From the summary “{process.tag}”."
    else:
        basis, source = _RECORDED[process.waited.get(run.kind)]
    if added := max(lingering(run).unique(), default=0):
        source += (
            f" Steps took {duration(added / 1e9)} longer after the first trace, which leaves the "
            "GPU's profiler attached. That counts as the recorder's time; `--budget 0` avoids it."
        )
    if process.whole and basis != "traced":
        source += " Includes all that happens between steps."
    kinds = dict(run.steps.group_by("kind").agg(pl.col("count").sum()).sort("kind").iter_rows())
    kinds[run.kind] = known_steps(run)
    p95 = quantile(usual, EACH, 0.95) or 0
    windows = run.windows.filter(kind=run.kind)
    size, *rates = throughput(run, run.main_steps, windows)
    if (models := run.main_steps["model"].n_unique()) > 1:
        source += f" The steps of {models:,} models or phases are counted together; see the fits."
    times = typical_step(run) / 1e9, p95 / 1e9
    traced = count_traced(run, windows)
    return StepStats(run.kind, kinds[run.kind], traced, *times, basis, source, kinds, size, *rates)


def count_traced(run: Run, windows: pl.DataFrame) -> int:
    """The steps that some traces are of. Recorded ranks all trace the same ones."""
    if run.recorded and len(run.ranks) > 1:
        windows = windows.filter(pl.col("process").is_in([p.index for p in run.main_processes]))
    return int(windows["count"].sum())


def traced_steps(run: Run, windows: pl.DataFrame) -> list[TracedStep]:
    rows = windows.select("number", "kind", "start", "end", "warmup", "count", "model").iter_rows()
    return [
        TracedStep(n, kind, run.seconds(a), run.seconds(b), *rest) for n, kind, a, b, *rest in rows
    ]


def thinned(frame: pl.DataFrame, most: int) -> pl.DataFrame:
    return frame.gather_every(-(-len(frame) // most) or 1)


def series(run: Run, stretch: Stretch = WHOLE, points: int = 1000) -> StepSeries:
    start, end = stretch.times(run)
    steps = paced(run)
    # One step beyond each end, so that the line reaches the edges.
    first = max(steps["start"].search_sorted(start, side="left") - 1, 0)
    steps = steps[first : steps["start"].search_sorted(end, side="right") + 1]
    apart = pl.col("process").is_in([p.index for p in run.processes if not p.whole])
    width = -(-len(steps) // points) or 1
    buckets = (
        steps.lazy()
        .with_columns(
            bucket=pl.when("warmup").then(-1).otherwise(pl.int_range(pl.len()) // width),
            each=EACH / 1e9,
            end=END,
            paced=pl.when(pl.col("period").is_not_null() & apart).then("count"),
        )
        .group_by("process", "model", "bucket")
        .agg(
            pl.col("start").min(),
            pl.col("end").max(),
            pl.col("duration", "count", "period", "paced").sum(),
            pl.col("warmup").first(),
            first=pl.col("number").first(),
            last=pl.col("number").last() + pl.col("count").last() - 1,
            min_s=pl.col("each").min(),
            max_s=pl.col("each").max(),
        )
        .sort("start")
        .select(
            (pl.col("start", "end") - run.start) / 1e9,
            "first",
            "last",
            "min_s",
            "max_s",
            "warmup",
            "model",
            mean_s=EACH / 1e9,
            period_s=pl.when(pl.col("paced") > 0).then(pl.col("period") / pl.col("paced") / 1e9),
        )
        .collect()
    )
    windows = run.windows.filter(pl.col("end") >= start, pl.col("start") <= end)
    samples = [s for s in run.records(records.Sample) if s.rss_bytes and start <= s.time <= end]

    def levels(name: str) -> Levels:
        known = [one for one in samples if getattr(one, name)]
        known = known[:: len(known) // points + 1]
        return Levels(
            [run.seconds(one.time) for one in known], [getattr(one, name) for one in known]
        )

    return StepSeries(
        **buckets.to_dict(as_series=False),
        traced=traced_steps(run, thinned(windows, _TRACED_SHOWN)),
        traced_total=len(windows),
        restarts=[run.seconds(restart.started) for restart in run.restarts],
        memory=levels("rss_bytes"),
        device_memory=levels("device_peak_bytes"),
        workers_memory=levels("workers_bytes"),
    )


def coverage(run: Run) -> float:
    """Returns the ratio of steps run to steps timed: above 1 if only a profile has step times.

    A profile of steps 19 to 24 shows that 25 have run.
    """
    timed = int(run.main_steps["count"].sum())
    windows = main_windows(run)
    if not timed or any(process.basis != "traced" for process in run.main_processes):
        return 1.0
    if len(run.windows) > len(windows) and "capture" in windows["basis"]:
        return 1.0  # the numbers count calls of every kind
    return max(1.0, (windows["number"].to_numpy().max() + 1) / timed) if len(windows) > 1 else 1.0
