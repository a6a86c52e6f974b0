"""Waiting for input: in every step, or at the start of each pass over the data."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

import polars as pl

from ..analysis.loaders import Pass, loaders, passes, work
from ..analysis.pipeline import pipeline
from ..analysis.pipelines import Pipelines
from ..analysis.selection import WHOLE
from ..analysis.stacks import culprit, while_fetching
from ..analysis.stages import Stage
from ..analysis.steps import coverage, known_steps, pass_starts
from ..analysis.waiting import is_input_timed, step_waits, traced_waits
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies import loops
from ..frameworks.torch.remedies.loaders import for_worker_restarts
from ..ledger.samples import total
from ..model import records, units
from ..store.run import Run
from .cost import SECONDS, WORTH_TELLING, graded, of_training, spent_working, training_seconds
from .finding import Cause, Finding, Focus, explained

_WAITING = 0.15
_FETCHING = ("input", "reading", "slicing")
_FEWEST_PASSES = 3
_ENDINGS = ("take", "prefetch", "options", "optimize", "model")


def input_bound(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Steps wait for their input."""
    steps = step_waits(run)
    if steps.is_empty():
        return
    # As in the time budget, the fetches before the first step are part of start-up.
    after_startup = pl.col("start") >= run.main_steps["start"].min()
    fetches = run.steps.filter(after_startup, kind="input", warmup=False)
    inside, between = float(steps["wait"].sum()), float(fetches["duration"].sum())
    if run.kind == "input":
        inside = 0
    elif all(process.basis == "traced" for process in run.main_processes):
        inside = max(inside, float(traced_waits(run)["wait"].sum()))  # also between its steps
    # Keras on TensorFlow 1 fetches between steps. Without traces, the stack samples also
    # measure the fetching inside steps.
    fetching = [
        one
        for one in spent_working(run)
        if one.is_in_fit and one.activity in _FETCHING and not one.loop
    ]
    sampled = total(
        one
        for one in fetching
        if one.during == "gap" or (one.during == run.kind and not len(traced_waits(run)))
    ) * (not is_input_timed(run))
    waited = (inside + between) / 1e9 + sampled
    share = min(waited / max(training_seconds(run), 1e-9), 1)
    cost = waited * coverage(run) - explained(
        earlier, "iterator-restarts", "worker-restarts", "call-setup"
    )
    if any(record.what == "datasets" for record in run.records(records.Growth)):
        cost -= explained(earlier, "graph-growth")
    if share < _WAITING or cost < max(WORTH_TELLING, waited / 2):
        return

    found = pipeline(run)
    stage = found.slowest if found.slowest and found.slowest.bottleneck else None
    stage = stage or (None if run.recorded else found.slowest)
    python = culprit(while_fetching(run))
    python = python if stage is None or stage.runs_python or found.every_step else None
    fix = fixes.of(run).for_slow_input(run, found, stage, python)
    if fix.subject is None and stage:
        fix = fix._replace(subject=stage.function or stage.name, where=stage.where)
    fetch = str(fetches["name"].mode().sort()[0]) if len(fetches) else "IteratorGetNext"
    bottleneck = f"; the bottleneck is `{fix.subject}`" if fix.subject else ""
    lasting = sampled > waited / 2 or _lasts(steps, fetches)
    is_extrapolated = inside > between + sampled * 1e9 and not found.every_step
    evidence = _evidence(run, waited, is_extrapolated)
    if found.every_step and found.wait_us and not sampled:  # the input pipeline's own figure
        evidence = f"A step waits {units.duration(found.wait_us / 1e6)} on average."
    evidence += "" if lasting else " Only the early steps wait, as when a cache fills."
    # If the wait dominates and there is an edit for it, even a very short run counts as a fault.
    least_s = SECONDS / 2 if fix.edit and share >= 2 * _WAITING else SECONDS
    yield Cause(
        subject=fix.subject or fetch,
        summary=f"Training waits for input {units.percent(share)} of the time after start-up, "
        f"{units.duration(cost)} in all{bottleneck}.",
        cost=of_training(run, cost, _WAITING, least_s).fault_only_if(lasting).times(fix.saves),
        evidence=evidence + (_about(stage) if stage and not python else ""),
        focus=Focus("pipeline"),
        fix=fix,
    )


def _lasts(steps: pl.DataFrame, fetches: pl.DataFrame) -> bool:
    """Whether the waiting continues in the second half of the steps. If not, it is warm-up."""
    later = steps[len(steps) // 2 :]
    fetching = fetches.filter(pl.col("start") >= later["start"][0])["duration"].sum()
    waited = float(later["wait"].sum()) + float(fetching)
    return waited >= _WAITING * float(later["duration"].sum()) or steps["traced"].all()


def _evidence(run: Run, waited: float, extrapolated: bool) -> str:
    steps = int(run.main_steps["count"].sum())
    text = f"A step waits {units.duration(waited / steps)} on average"
    if extrapolated and not (run.main_steps["traced"].all() and coverage(run) == 1):
        traced = traced_waits(run)
        share = float(traced["wait"].sum()) / max(float(traced["length"].sum()), 1)
        if share * float(run.main_steps["duration"].sum()) < waited * 1e9 / 3:
            return text + ", most of it in the first step of each pass over the data."
        text += (
            f", extrapolated to {round(steps * coverage(run)):,} steps from "
            f"{units.counted(len(traced), 'traced step')} that waited {units.percent(share)} "
            "of their time"
        )
    return text + "."


def _about(stage: Stage) -> str:
    ops = f", mostly in {', '.join(op.type for op in stage.ops)}" if stage.ops else ""
    work = units.duration(stage.own_us / 1e6)
    return f" The slowest stage is {stage.label}, with {work} of work per step{ops}."


def iterator_restarts(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Each new iterator refills the pipeline's buffers, and the old iterator's are discarded."""
    pipelines = Pipelines(run)
    fed = {fit.where for fit in run.records(records.FitBegin) if fit.data.kind == "dataset"}
    lines: dict[str | None, list[records.Iterator]] = defaultdict(list)
    for made in pipelines.iterators():
        if made.called in ("__iter__", "initializer") or made.where in fed:
            lines[made.where].append(made)
    for iterators in lines.values():
        leaf = pipelines.stages.get(iterators[-1].stage or "")
        if len(iterators) >= _FEWEST_PASSES and leaf is not None:
            yield from _of_line(run, pipelines, leaf, iterators, explained(earlier, "call-setup"))


def _of_line(
    run: Run,
    pipelines: Pipelines,
    leaf: records.Stage,
    iterators: list[records.Iterator],
    told: float,
) -> Iterator[Cause]:
    stages, where = pipelines.upstream(leaf), iterators[-1].where
    batches = known_steps(run) / len(iterators)
    available = pipelines.elements(next((one for one in stages if one.type not in _ENDINGS), leaf))
    takes_one = batches < 1.5
    # A pipeline that is read to its end wastes nothing.
    if not (takes_one if available is None else available >= 2 * batches):
        return
    wait = pl.col("duration") - pl.col("duration").median().over("kind")
    if takes_one:  # every fetch is an iterator's first, so count its whole duration
        wait = pl.col("duration") * (pl.col("kind") == "input")
    waits = run.steps.select(wait.clip(lower_bound=0)).to_series()
    filling = float(waits[pass_starts(run, iterators[1:])].sum()) / 1e9
    there = (one for one in spent_working(run) if one.where == where)
    making = total(one for one in there if one.activity == "iterator" or one.during == "init")
    cost, again = graded(run, filling + making, least_share=0.2, least_s=1.5), len(iterators) - 1
    if cost.is_small or told > cost.seconds / 2:
        return
    shuffles = (one for one in stages if one.type == "shuffle" and one.count)
    shuffle = max(shuffles, key=lambda one: one.count or 0, default=None)
    what = f"a shuffle buffer of {shuffle.count:,} elements" if shuffle else "the buffers"
    blames_shuffle = shuffle and shuffle.made_by == "shuffle" and not takes_one
    yield Cause(
        subject="shuffle" if shuffle else "the iterator",
        summary=f"{len(iterators):,} new iterators each fill {what} again, which costs "
        f"{cost} of the training time.",
        cost=cost,
        where=shuffle.where if shuffle and blames_shuffle else where,
        evidence=f"{where} makes a new iterator after every "
        f"{units.counted(round(batches), 'step')}, before the data runs out. The first batch takes "
        f"{units.duration(filling / again)}, and creating and freeing the iterator takes "
        f"{units.duration(making / again)}.",
        fix=loops.for_restarts(iterators[-1], available == math.inf),
    )


def worker_restarts(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """A loader's worker processes are started and stopped again for each pass over the data."""
    fetches = sum(len(one.waits) for one in passes(run))
    batch = work(run, WHOLE).total() / max(fetches, 1)
    for name, loader in loaders(run).items():
        mine = [one for one in passes(run) if one.iterator.stage == name and one.waits]
        is_fresh = len(mine) > 1 and mine[-1].iterator.fresh
        if not loader.workers or len(mine) < _FEWEST_PASSES or (loader.persistent and not is_fresh):
            continue
        takes_one = median(len(one.waits) for one in mine) == 1
        seconds = sum(_restart(one, 0 if takes_one else batch) for one in mine[1:]) / 1e9
        lines = {one.iterator.where for one in mine}  # an unfinished pass stops workers later
        seconds += total(
            o for o in spent_working(run) if o.activity == "iterator" and o.where in lines
        )
        cost = graded(run, seconds, least_share=0.2, least_s=1.5)
        if cost.is_small:
            continue
        yield Cause(
            subject="DataLoader workers",
            summary=f"The workers of a `DataLoader` are started {len(mine):,} times, which costs "
            f"{cost} of the training time.",
            cost=cost,
            where=mine[-1].iterator.where if takes_one else loader.where,
            evidence=f"Each pass over `{loader.dataset}` starts "
            f"{units.counted(loader.workers, 'worker')} and stops them again, which takes "
            f"{units.duration(seconds / (len(mine) - 1))} on top of loading the first batch.",
            focus=Focus("pipeline"),
            fix=for_worker_restarts(run, loader, is_fresh, takes_one),
        )


def _restart(one: Pass, batch: float) -> float:
    """Worker start-up, plus the extra wait in the first fetch and in the last, which stops them."""
    usual = median(one.waits[1:-1] or [0])
    stopping = max(one.waits[-1] - usual, 0) if len(one.waits) > 1 else 0
    return one.iterator.duration_ns + max(one.waits[0] - batch, 0) + stopping
