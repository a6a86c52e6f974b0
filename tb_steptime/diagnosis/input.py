"""Waiting for input: in every step, or at the start of each pass over the data."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median

import polars as pl
from polars import col

from ..analysis.loaders import Pass, loaders, passes, slowest_loader, work
from ..analysis.pipeline import pipeline
from ..analysis.pipelines import Pipelines
from ..analysis.selection import WHOLE
from ..analysis.stacks import culprit, while_fetching
from ..analysis.stages import Stage
from ..analysis.steps import coverage, known_steps, pass_starts, spans_of
from ..analysis.waiting import is_input_timed, step_waits, traced_waits
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies import loops
from ..frameworks.torch.remedies.loaders import for_worker_restarts
from ..ledger.build import FETCHING
from ..model import records, units
from ..remedies.fix import Fix
from ..store.run import Run
from .claims import Books
from .finding import Cause, Focus, info_unless
from .repeat import grouped, set_up
from .sites import GAP, IN_FIT

_WAITING = 0.15
_FEWEST_PASSES = 3
_ENDINGS = ("take", "prefetch", "options", "optimize", "model")


def input_bound(run: Run, books: Books) -> Iterator[Cause]:
    """Steps wait for their input."""
    steps = step_waits(run)
    if steps.is_empty():
        return
    claim = books.take(col.part == "input")
    timed = claim.seconds
    if not is_input_timed(run):
        # Keras on TensorFlow 1 fetches between steps. Without traces, the stack samples also
        # measure the fetching inside steps.
        unseen = GAP | (col.during.eq_missing(run.kind) & traced_waits(run).is_empty())
        fetching = IN_FIT & col.activity.is_in(FETCHING) & col.loop.is_null()
        claim = claim.take(fetching & unseen & col.is_training)
    if run.kind == "input" or not claim.seconds:
        return
    fetches = run.steps.filter(col.start >= steps["start"][0], kind="input", warmup=False)
    waited, sampled = claim.seconds, claim.seconds - timed
    found = pipeline(run)
    stage = found.slowest if found.slowest and found.slowest.bottleneck else None
    stage = stage or (None if run.recorded else found.slowest)
    python = culprit(while_fetching(run))
    python = python if stage is None or stage.runs_python or found.every_step else None
    fix = fixes.of(run).for_slow_input(run, found, stage, python)
    if fix.subject is None and stage:
        fix = fix._replace(subject=stage.function or stage.name, where=stage.where)
    # A pipeline that works for far less time than it is waited for has no bottleneck.
    working = sum(one.own_us for one in found.stages)
    if is_quick := found.every_step and 0 < working < (found.wait_us or 0) / 3:
        loader = slowest_loader(run)
        stage, fix = None, Fix(where=loader.where if loader else None, saves=fix.saves)
    fetch = str(fetches["name"].mode().sort()[0]) if len(fetches) else "IteratorGetNext"
    bottleneck = f"; the bottleneck is `{fix.subject}`" if fix.subject else ""
    bottleneck += f", mostly in `{stage.slowest_call}`" if stage and stage.slowest_call else ""
    lasting = sampled > waited / 2 or _lasts(steps, fetches)
    is_extrapolated = float(steps["wait"].sum()) > waited * 1e9 / 2 and not found.every_step
    evidence = _evidence(run, waited, is_extrapolated)
    if found.every_step and found.wait_us and not sampled:  # the input pipeline's own figure
        evidence = f"A step waits {units.duration(found.wait_us / 1e6)} on average."
    evidence += f" Making its batches takes only {units.duration(working / 1e6)}." * is_quick
    evidence += (
        "" if lasting or claim.share < _WAITING else " Most of the wait is in the early steps."
    )
    yield Cause(
        subject=fix.subject or fetch,
        summary=f"Training waits for input for {claim}{bottleneck}.",
        claim=claim,
        # A very short run is enough only if there is an edit to try.
        severity=info_unless(lasting and (fix.edit or waited * coverage(run) >= 1)),
        evidence=evidence + (_about(stage) if stage and not python else ""),
        focus=Focus("pipeline"),
        fix=fix,
    )


def _lasts(steps: pl.DataFrame, fetches: pl.DataFrame) -> bool:
    """Whether the waiting continues in the second half of the steps. If not, it is warm-up."""
    later = steps[len(steps) // 2 :]
    fetching = fetches.filter(col.start >= later["start"][0])["duration"].sum()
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


def iterator_restarts(run: Run, books: Books) -> Iterator[Cause]:
    """Each new iterator refills the pipeline's buffers, and the old iterator's are discarded."""
    pipelines = Pipelines(run)
    fed = {fit.where for fit in run.records(records.FitBegin) if fit.data.kind == "dataset"}
    own = ("__iter__", "initializer")
    made = [one for one in pipelines.iterators() if one.called in own or one.where in fed]
    for iterators in grouped(made, lambda one: one.where, _FEWEST_PASSES).values():
        if leaf := pipelines.stages.get(iterators[-1].stage or ""):
            yield from _of_line(run, books, pipelines, leaf, iterators)


def _of_line(
    run: Run,
    books: Books,
    pipelines: Pipelines,
    leaf: records.Stage,
    iterators: list[records.Iterator],
) -> Iterator[Cause]:
    stages, where = pipelines.upstream(leaf), iterators[-1].where
    batches = known_steps(run) / len(iterators)
    available = pipelines.elements(next((one for one in stages if one.type not in _ENDINGS), leaf))
    takes_one = batches < 1.5
    # A pipeline that is read to its end wastes nothing.
    if not (takes_one if available is None else available >= 2 * batches):
        return
    firsts = spans_of(run.steps[pass_starts(run, iterators[1:])])
    # If every fetch is an iterator's first, none is usual.
    claim = (
        books.take(col.during == "input", firsts) if takes_one else set_up(books.nothing, firsts)
    )
    filling, again = claim.seconds, len(iterators) - 1
    is_making = (col.activity == "iterator") | (col.during == "init")
    claim = claim.take(is_making & col.where.eq_missing(where) & col.is_training)
    making = claim.seconds - filling
    shuffles = (one for one in stages if one.type == "shuffle" and one.count)
    shuffle = max(shuffles, key=lambda one: one.count or 0, default=None)
    what = f"a shuffle buffer of {shuffle.count:,} elements" if shuffle else "the buffers"
    blames_shuffle = shuffle and shuffle.made_by == "shuffle" and not takes_one
    yield Cause(
        subject="shuffle" if shuffle else "the iterator",
        summary=f"{len(iterators):,} new iterators each fill {what} again, which takes {claim}.",
        claim=claim,
        where=shuffle.where if shuffle and blames_shuffle else where,
        evidence=f"{where} makes a new iterator after every "
        f"{units.counted(round(batches), 'step')}, before the data runs out. The first batch takes "
        f"{units.duration(filling / again)}, and creating and freeing the iterator takes "
        f"{units.duration(making / again)}.",
        fix=loops.for_restarts(iterators[-1], available == math.inf),
    )


def worker_restarts(run: Run, books: Books) -> Iterator[Cause]:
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
        claim = books.take((col.part == "input") & col.is_training, most=seconds)
        lines = [one.iterator.where for one in mine]  # an unfinished pass stops workers later
        claim = claim.take((col.activity == "iterator") & col.where.is_in(lines) & col.is_training)
        yield Cause(
            subject="DataLoader workers",
            summary=f"The workers of a `DataLoader` are started {len(mine):,} times, which takes "
            f"{claim}.",
            claim=claim,
            where=mine[-1].iterator.where if takes_one else loader.where,
            evidence=f"Each pass over `{loader.dataset}` starts "
            f"{units.counted(loader.workers, 'worker')} and stops them again, which takes "
            f"{units.duration(claim.seconds / (len(mine) - 1))} on top of loading the first batch.",
            focus=Focus("pipeline"),
            fix=for_worker_restarts(run, loader, is_fresh, takes_one),
        )


def _restart(one: Pass, batch: float) -> float:
    """Worker start-up, plus the extra wait in the first fetch and in the last, which stops them."""
    usual = median(one.waits[1:-1] or [0])
    stopping = max(one.waits[-1] - usual, 0) if len(one.waits) > 1 else 0
    return one.iterator.duration_ns + max(one.waits[0] - batch, 0) + stopping
