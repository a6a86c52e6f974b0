"""Idle: step time in which no op runs, or in which the process waits for a core."""

from __future__ import annotations

import math
from collections.abc import Iterator

import polars as pl
from polars import col

from ..analysis import layers
from ..analysis.layers import COUNTED, with_ops
from ..analysis.selection import sample
from ..analysis.steps import known_steps, stats, typical_step
from ..frameworks import remedies as fixes
from ..frameworks.jax import remedies as jax
from ..frameworks.tensorflow.remedies import loops
from ..ledger.pieces import training_spans
from ..model import records, units
from ..model.rows import IDLE, PAUSE, ROW_OF_CATEGORY
from ..remedies.facts import cores_of, number, on_cores, options, threads_of
from ..remedies.fix import Fix
from ..store.run import Run
from . import sites
from .bars import MOST
from .claims import Books, Claim
from .finding import Cause, Focus, info_unless
from .heavy import in_ops
from .sites import COMPUTE

_TINY_NS = 50_000
_WITHOUT_LOOP_NS = 2_000_000  # a step with no loop can spend this much outside of its ops
_MANY_OPS = 1000  # in one row of one step
_TINY_US = 30
_TINY_BATCH = 8  # with a normal batch size the model is just small, which is not a fault
_ANY_CALL_S = 0.004  # calling a step takes less than this


def _op_seconds(run: Run) -> float | None:
    """The wall time of a step's ops. Tracing slows Python, but hardly the ops."""
    table = layers.table(run)
    if table.kind != run.kind or not table.steps:
        return None
    rows = [row for row in table.rows if row.name not in (IDLE, ROW_OF_CATEGORY["input"])]
    pauses = [row for row in layers.table(run, grouping="type").rows if row.name == PAUSE]
    return (sum(r.wall_us - r.python_us for r in rows) - sum(r.wall_us for r in pauses)) / 1e6


def _steps(run: Run) -> int:
    return max(known_steps(run) - 1, 1)


def _without_ops(books: Books, ops_s: float, rows: pl.Expr) -> Claim:
    """The rows' time, up to the time by which the steps exceed their ops."""
    idle = books.take(COMPUTE, keep=ops_s * _steps(books.nothing.run))
    return books.take(rows & COMPUTE, most=idle.seconds)


def _in_each_step(books: Books, ops_s: float) -> Claim:
    """What a usual step takes beyond its ops. Steps that are slow for other reasons add no more."""
    run = books.nothing.run
    usual = (typical_step(run) / 1e9 - ops_s) * _steps(run)
    return books.take(COMPUTE, keep=ops_s * _steps(run), most=usual)


def _against_ops(run: Run, ops_s: float) -> str:
    return (
        f"A step takes {units.duration(typical_step(run) / 1e9)}, and in the traced steps its ops "
        f"take {units.duration(ops_s)}."
    )


def eager_execution(run: Run, books: Books) -> Iterator[Cause]:
    """Steps run op by op, and Python's dispatch outweighs the ops."""
    for_eager_steps, ops = fixes.of(run).for_eager_steps, _op_seconds(run)
    is_eager = any(row.python_us for row in layers.table(run).rows) or options(run, "eager_step")
    if for_eager_steps is None or ops is None or not is_eager:
        return
    rows = COMPUTE & col.activity.is_in(["eager", "metrics", "building"])
    eager, claim = books.take(rows), books.take(rows, keep=ops * _steps(run))
    compiled = books.take(COMPUTE & col.activity.is_in(["ops", "compiling", "device"]))
    if eager.seconds <= compiled.seconds or not (top := claim.top()):
        return
    fix = for_eager_steps(run, top.where)
    subject = fix.subject or ""
    is_update = (
        "update" in subject.split()
    )  # compiling one also fuses its ops, which is not counted
    yield Cause(
        subject=subject,
        summary=f"{subject.capitalize() if is_update else f'The {run.kind} step'} runs eagerly, op "
        f"by op. Dispatching from Python costs {claim}.",
        evidence=f"A step spends {units.duration(eager.seconds / _steps(run))} in eager calls, and "
        f"in the traced steps its ops take {units.duration(ops)}. The cost is the difference.",
        claim=claim,
        severity=info_unless(is_update or claim.share >= 0.4),
        focus=Focus("layers"),
        fix=fix,
    )


def model_splitting(run: Run, books: Books) -> Iterator[Cause]:
    """While the device is still busy with the step before, this Python costs nothing."""
    ops = _op_seconds(run) or 0
    claim = _without_ops(books, ops, col.activity == "splitting")
    if top := claim.top("detail"):
        is_bound = top.detail == "cached"
        yield Cause(
            subject="nnx.jit",
            summary=f"`nnx.jit` walks the model's modules in Python in every step, for {claim}.",
            evidence=_against_ops(run, ops)
            + " The step is already bound with `nnx.cached_partial`." * is_bound,
            claim=claim,
            severity=info_unless(not is_bound),
            where=top.where,
            fix=Fix() if is_bound else jax.FOR_SPLITTING,
        )


def python_in_step(run: Run, books: Books) -> Iterator[Cause]:
    """Any call of the user's inside a step, beside the model's layers and their gradients."""
    ops = _op_seconds(run)
    is_own = COMPUTE & ~sites.IN_FIT & ~col.activity.is_in(["ops", "device"])
    # With a device, a line may only be waiting for the model's ops.
    waits = layers.table(run).has_device or any(one.waited for one in run.main_processes)
    for site in sites.heaviest(books, is_own & sites.no_op(run, or_unknown=True)):
        # The user's own frame may be running the model's ops, but those take less than their
        # gradients do, and so never dominate.
        claim = _without_ops(books, (ops or math.inf) if waits else 0, site)
        if claim.share < MOST.share:
            claim = _without_ops(books, (ops or 0) * waits, site & sites.no_op(run))
        if top := claim.top():
            subject = sites.name(claim)
            against = _against_ops(run, ops) if ops and ops < typical_step(run) / 1e9 else ""
            yield Cause(
                subject=subject,
                summary=f"`{subject}` runs inside the step, and takes {claim}.",
                evidence=f"{sites.evidence(claim)} {against}".strip(),
                claim=claim,
                where=top.where,
            )


def threads(run: Run, books: Books) -> Iterator[Cause]:
    """The ops have more threads than the process has cores, and the training thread waits."""
    told = threads_of(run)
    count, cores = number(told.values.get("count"), 0), cores_of(run)
    waited, running = on_cores(run, training_spans(run))
    if count <= cores or not running:
        return
    # It also sleeps until the other threads have had their turn, unless it waits for other things.
    off_core = books.take(COMPUTE, keep=running).seconds
    claim = books.take(COMPUTE, most=max(waited, min(off_core, 2 * waited)))
    variable = told.values.get("variable")
    place = told.where or (f"`{variable}`" if variable else "the framework's default")
    yield Cause(
        subject="threads",
        summary=f"The ops have {count} threads for {units.counted(cores, 'core')}, and waiting for "
        f"a core takes {claim}.",
        evidence=f"By the system's scheduler, the training thread waited {units.duration(waited)} "
        f"for a core, and ran for {units.duration(running)}. The count comes from {place}.",
        claim=claim,
        where=told.where,
        fix=Fix(f"Give the ops at most {units.counted(cores, 'thread')}, one for each core."),
    )


def example_loop(run: Run, books: Books) -> Iterator[Cause]:
    """A loop inside the step handles the examples one by one, with tiny ops."""
    chosen, fix = sample(run), loops.for_example_loop(run)
    if fix.where is None or not chosen.steps or chosen.kind != run.kind:
        return
    sums = chosen.by_op(run).filter(COUNTED).group_by("op").agg(pl.sum("wall", "duration", "count"))
    ops = with_ops(run, sums, "name")
    in_loop = col.name.str.contains(r"(^|/)map(_\d+)?/")
    is_work = col.name.str.contains("/while/") & (col.duration >= _TINY_NS * col.count)
    if ops.filter(in_loop).is_empty():
        return
    # A profile leaves out the quickest ops, so the loop's time is the step minus the other ops.
    others = float(ops.filter(~in_loop | is_work)["wall"].sum()) / chosen.steps
    if typical_step(run) - others < _WITHOUT_LOOP_NS:
        return
    claim = _in_each_step(books, others / 1e9)
    yield Cause(
        subject="map_fn",
        summary=f"`tf.map_fn` runs tiny ops for one example at a time. That costs at most {claim}.",
        claim=claim,
        evidence=f"A step takes {units.duration(typical_step(run) / 1e9)}, and in the traced steps "
        f"all other ops take {units.duration(others / 1e9)}.",
        focus=Focus("timeline"),
        fix=fix,
    )


def tiny_ops(run: Run, books: Books) -> Iterator[Cause]:
    """A layer or the loss runs a great many tiny ops from Python, as a loop over examples does."""
    if fixes.of(run).for_eager_steps is not None:  # this framework's fix is to compile the step
        return
    rows = [row for row in layers.table(run).rows if row.name != IDLE]
    for row in sorted(rows, key=lambda row: -row.wall_us)[:1]:
        if row.executions < _MANY_OPS or row.wall_us > _TINY_US * row.executions:
            return
        claim = in_ops(books.nothing, row.wall_us)
        top = books.take(COMPUTE & ~col.activity.is_in(["backward", "updating"])).top()
        where = top and top.where
        yield Cause(
            subject=row.name,
            summary=f"`{row.name}` runs {row.executions:,.0f} tiny ops in each step. They take "
            f"about {claim}.",
            claim=claim,
            where=where,
            evidence="In a traced step each op, forward or backward, takes "
            f"{units.duration(row.wall_us / row.executions / 1e6)} including Python overhead. The "
            "cost is extrapolated from the traced steps.",
            fix=Fix(
                f"If {where or 'this code'} is in a loop over examples or pairs, write that loop "
                "with ops that take the whole batch at once."
            ),
            focus=Focus("layers", layer=row.name),
        )


def step_overhead(run: Run, books: Books) -> Iterator[Cause]:
    """The steps of a `fit` are so small that the call overhead outweighs their ops."""
    table = layers.table(run)
    fits = [fit for fit in run.records(records.FitBegin) if fit.trainer == "keras"]
    if not fits or table.kind != "train" or (run.main_steps["count"] > 1).any() or table.has_device:
        return
    ops = sum(row.wall_us for row in table.rows if row.name != IDLE) / 1e6
    if not 2 * ops <= typical_step(run) / 1e9 - ops <= _ANY_CALL_S:
        return
    claim, size = _in_each_step(books, ops), stats(run).batch_size
    examples = f" A batch has {units.counted(size, 'example')}." if size else ""
    yield Cause(
        subject="small steps",
        summary=f"The steps are so small that call overhead takes about {claim}.",
        evidence=_against_ops(run, ops) + examples,
        claim=claim,
        severity=info_unless(size and size <= _TINY_BATCH),
        where=fits[0].where,
        focus=Focus("layers"),
        fix=fixes.of(run).for_small_steps(run),
    )
