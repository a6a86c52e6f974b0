"""A part of a run, as a run of its own: some steps, one fit, or one rank."""

from __future__ import annotations

import polars as pl
from msgspec.structs import replace

from ..errors import StepTimeError
from ..model import records
from ..model.saves import Save
from ..model.steps import StepRange
from ..model.units import counted
from .fetches import LEADS_UP, first_fetch
from .run import Run

_FARTHEST = 1 << 62


def to_steps(run: Run, steps: StepRange, rank: int | None = None) -> Run:
    """Narrows a run to a range of steps, at the times when `rank` or the main process ran them.

    A recorded run is narrowed to one time range, so for steps that ran twice it keeps the second
    attempt.
    """
    low = -_FARTHEST if steps.first is None else steps.first
    high = _FARTHEST if steps.last is None else steps.last
    number, kept = pl.col("number"), ~pl.col("lost") if run.recorded else pl.lit(True)
    # The recorder numbers each kind of step separately, so the main kind sets the time range.
    numbered = pl.col("kind") == (run.kind or "") if run.recorded else pl.lit(True)
    wanted = (number + pl.col("count") > low) & (number <= high) & kept
    rows, windows = (frame.filter(numbered, wanted) for frame in (run.all_steps, run.windows))
    own = [one.index for one in run.processes if (one.main if rank is None else one.rank == rank)]
    is_own = pl.col("process").is_in(own) | pl.lit(not run.recorded)
    start, end = _extent(rows.filter(is_own), windows.filter(is_own)) or (run.start, run.start)
    if run.recorded and len(mine := rows.filter(is_own)):
        start = min(start, first_fetch(run.all_steps.filter(is_own), mine["start"][0]))

    def is_wanted(save: Save) -> bool:
        time = save.start or 0
        if save.step is None:
            return start <= time <= end
        is_lost = run.recorded and any(
            time < one.started and save.step >= one.step for one in run.restarts
        )
        return steps.holds(save.step) and not is_lost

    saves = list(filter(is_wanted, run.saves))
    for save in saves:
        is_anothers = rank is not None and save.process not in own
        if save.start is not None and start <= save.start and not is_anothers:
            end = max(end, save.start + (save.duration or 0))
    if run.recorded:
        # Another rank runs the same steps a little earlier or later.
        is_alike = pl.col("process").is_in([one.index for one in run.processes if one.is_rank])
        by_number = numbered & is_alike & ~is_own
        during = pl.col("start").is_between(start, end - 1)
        rows = run.all_steps.filter(pl.when(by_number).then(wanted).otherwise(during & kept))
        during = (pl.col("end") > start) & (pl.col("start") < end)
        windows = run.windows.filter(pl.when(by_number).then(wanted).otherwise(during & kept))
    part = replace(run, all_steps=rows, windows=windows, saves=saves, asked=steps)
    run = _between(replace(part, job=run.job or run), start, end)
    run.scope = ", ".join(filter(None, [run.scope, steps.in_words()]))
    for process in run.processes:
        process.numbers = range(
            max(process.numbers.start, low), min(process.numbers.stop, high + 1)
        )
    for at, one in enumerate(run.restarts):
        twice = range(max(one.step, low), min(one.step + one.repeated, high + 1))
        run.restarts[at] = replace(one, repeated=0 if run.recorded else len(twice))
    return run


def _extent(rows: pl.DataFrame, windows: pl.DataFrame) -> tuple[int, int] | None:
    starts = pl.concat([rows["start"], windows["start"]]).to_numpy()
    ends = pl.concat([rows["start"] + rows["duration"], windows["end"]]).to_numpy()
    return (int(starts.min()), int(ends.max())) if len(starts) else None


def to_fit(run: Run, number: int) -> Run:
    fit = next((fit for fit in run.fits if fit.number == number), None)
    if fit is None:
        raise StepTimeError(
            f"fit {number}: {run.name} has {counted(len(run.fits), 'fit')}, counted from 1"
        )
    start = first_fetch(run.all_steps.filter(process=fit.process), fit.start)
    begun = pl.col("start").is_between(start - 10**6, fit.end)
    inside = begun & ((pl.col("fit") == number) | (LEADS_UP & (pl.col("start") >= start)))
    processes = [p for p in run.processes if p.index == fit.process or not p.main]
    run = replace(
        run,
        processes=[replace(p, main=p.index == fit.process, numbers=range(0)) for p in processes],
        all_steps=run.all_steps.filter(inside).with_columns(lost=False),
        windows=run.windows.filter(inside).with_columns(lost=False),
        saves=[save for save in run.saves if fit.start <= (save.start or 0) <= fit.end],
        fits=[fit],
        restarts=[],
        scope=f"fit {number}",
        job=run.job or run,
    )
    return _between(run, start, fit.end)


def to_rank(run: Run, rank: int) -> Run:
    """The run as one rank saw it. The others stay in it, so that its waits can be told."""
    if rank not in run.ranks:
        held = f"ranks {min(run.ranks)} to {max(run.ranks)}" if run.ranks else "only one"
        raise StepTimeError(f"rank {rank}: {run.name} has {held}")
    return replace(
        as_seen_by(run, [one.index for one in run.processes if one.rank == rank]),
        scope=", ".join(filter(None, [run.scope, f"rank {rank}"])),
    )


def as_seen_by(run: Run, processes: list[int]) -> Run:
    windows = run.windows.filter(pl.col("process").is_in(processes))
    is_main = {one.index for one in run.main_processes} == set(processes)
    return replace(
        run,
        processes=[replace(one, main=one.index in processes) for one in run.processes],
        windows=windows,
        spans=run.spans.only(windows["window"]),
        saves=[save for save in run.saves if save.process in processes],
        fits=[fit for fit in run.fits if fit.process in processes],
        restarts=run.restarts if is_main else [],
        job=run.job or run,
        _memo={},
    )


def _between(run: Run, start: int, end: int) -> Run:
    processes = [
        replace(
            process,
            start=max(process.start, start),
            end=min(process.end, end),
            records=[_cut(one, start, end) for one in process.records if _within(one, start, end)],
            logged_epochs=[one for one in process.logged_epochs if _within(one, start, end)],
        )
        for process in run.processes
        if process.start <= end and process.end >= start
    ]
    fits = [
        replace(fit, start=max(fit.start, start), end=min(fit.end, end))
        for fit in run.fits
        if fit.start < end and fit.end > start
    ]
    restarts = [one for one in run.restarts if start <= one.stopped and one.started <= end]
    return replace(
        run, start=start, end=end, processes=processes, fits=fits, restarts=restarts, _memo={}
    )


def _cut(record: records.Record, start: int, end: int) -> records.Record:
    """Of the input's samples, the share that falls in a time range."""
    if not isinstance(record, records.Stacks) or record.during != "input":
        return record
    first, last = max(start, record.start), min(end, record.start + record.duration_ns)
    stacks = [(one, ns * (last - first) // record.duration_ns) for one, ns in record.stacks]
    return replace(record, start=first, duration_ns=last - first, stacks=stacks)


def _within(record: records.Record, start: int, end: int) -> bool:
    """Whether to keep a record in a time range. Records with no time describe the whole process."""
    if isinstance(record, records.Lines) or (
        isinstance(record, records.Stacks) and record.during == "input"
    ):
        return max(start, record.start) < min(end, record.start + record.duration_ns)
    time = getattr(record, "time", None) or getattr(record, "start", None)
    return (
        time is None
        or isinstance(record, records.Process | records.Shortfall)
        or start <= time <= end
    )
