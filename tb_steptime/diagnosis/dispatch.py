"""Step time that goes to Python and to calling ops, and not to the ops' own work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from ..analysis import layers
from ..analysis.layers import COUNTED, with_ops
from ..analysis.selection import sample
from ..analysis.stacks import culprit, while_fetching
from ..analysis.steps import known_steps, stats, typical_step
from ..frameworks import remedies as fixes
from ..frameworks.jax import remedies as jax
from ..frameworks.tensorflow.remedies import loops
from ..ledger.samples import heaviest, total
from ..model import records, units
from ..model.rows import IDLE, ROW_OF_CATEGORY
from ..remedies.facts import options
from ..remedies.fix import Fix
from ..store.run import Run
from .cost import graded, in_steps, spent_working
from .finding import Cause, Finding, Focus, explained

_TINY_NS = 50_000
_WITHOUT_LOOP_NS = 2_000_000  # a step with no loop can spend this much outside of its ops
_MANY_OPS = 1000  # in one row of one step
_TINY_US = 30
_TINY_BATCH = 8  # with a normal batch size the model is just small, which is not a fault
_ANY_CALL_NS = 4_000_000  # calling a step takes less than this


def eager_execution(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Steps run op by op, and Python's dispatch outweighs the ops."""
    for_eager_steps = fixes.of(run).for_eager_steps
    if for_eager_steps is None:
        return
    inside = [one for one in spent_working(run) if one.during == run.kind]
    eager = [one for one in inside if one.activity in ("eager", "metrics", "building")]
    compiled = total(one for one in inside if one.activity in ("ops", "compiling", "device"))
    table = layers.table(run)
    if (
        total(eager) <= compiled
        or table.kind != run.kind
        or not (any(row.python_us for row in table.rows) or options(run, "eager_step"))
    ):
        return
    # Tracing slows Python but not the ops, so compare traced op time with the untraced steps.
    rows = [row for row in table.rows if row.name not in (IDLE, ROW_OF_CATEGORY["input"])]
    ops = sum(row.wall_us - row.python_us for row in rows) / 1e6
    steps = max(known_steps(run) - 1, 1)
    cost = graded(run, total(eager) - ops * steps, least_share=0.4, least_s=1.5)
    if cost.is_small:
        return
    fix = for_eager_steps(run, heaviest(eager, lambda one: one.where))
    subject, what = fix.subject or "", f"The {run.kind} step"
    if "update" in subject.split():  # compiling an update also fuses its ops, which the cost omits
        cost, what = graded(run, cost.seconds, least_share=0.25, least_s=1.5), subject.capitalize()
    yield Cause(
        subject=subject,
        summary=f"{what} runs eagerly, op by op. Dispatching from Python costs {cost} of the time.",
        cost=cost,
        evidence=f"A step spends {units.duration(total(eager) / steps)} in eager calls, and in the "
        f"traced steps its ops take {units.duration(ops)}. The cost is the difference, "
        f"extrapolated to {steps:,} steps.",
        focus=Focus("layers"),
        fix=fix,
    )


def model_splitting(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """`nnx.jit` splits the model before each call and merges it again afterwards, in Python."""
    samples = [o for o in spent_working(run) if (o.activity, o.during) == ("splitting", "train")]
    ops = sum(row.wall_us for row in layers.table(run).rows if row.name != IDLE) * 1000
    # While the device is still busy with the step before, this Python costs nothing.
    idle = (typical_step(run) - ops) * known_steps(run) / 1e9
    cost = graded(run, min(total(samples), idle), least_share=0.35, least_s=1.5)
    if cost.is_small or explained(earlier, "eager-execution"):
        return
    is_bound = heaviest(samples, lambda one: one.detail) == "cached"
    bound = " The step is already bound with `nnx.cached_partial`." if is_bound else ""
    yield Cause(
        subject="nnx.jit",
        summary=f"`nnx.jit` walks the model's modules in Python in every step, which costs "
        f"{cost} of the training time.",
        cost=cost.fault_only_if(not is_bound),
        where=heaviest(samples, lambda one: one.where),
        evidence=f"The stack samples show {units.duration(total(samples))} in splitting and "
        f"merging the model. A step takes {units.duration(typical_step(run) / 1e9)}, and in the "
        f"traced steps its ops take {units.duration(ops / 1e9)}.{bound}",
        fix=Fix() if is_bound else jax.FOR_SPLITTING,
    )


def example_loop(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """A loop inside the step handles the examples one by one, with tiny ops."""
    chosen, fix = sample(run), loops.for_example_loop(run)
    if fix.where is None or not chosen.steps or chosen.kind != run.kind:
        return
    sums = chosen.by_op(run).filter(COUNTED).group_by("op").agg(pl.sum("wall", "duration", "count"))
    ops = with_ops(run, sums, "name")
    in_loop = pl.col("name").str.contains(r"(^|/)map(_\d+)?/")
    is_work = pl.col("name").str.contains("/while/") & (
        pl.col("duration") >= _TINY_NS * pl.col("count")
    )
    if ops.filter(in_loop).is_empty():
        return
    # A profile leaves out the quickest ops, so the loop's time is the step minus the other ops.
    others = float(ops.filter(~in_loop | is_work)["wall"].sum()) / chosen.steps
    each = typical_step(run) - others
    cost = graded(run, each * known_steps(run) / 1e9, least_share=0.5, least_s=2)
    if each < _WITHOUT_LOOP_NS or cost.is_small:
        return
    yield Cause(
        subject="map_fn",
        summary="`tf.map_fn` runs tiny ops for one example at a time. That costs at most "
        f"{cost} of the training time.",
        cost=cost,
        evidence=f"A step takes {units.duration(typical_step(run) / 1e9)}, and in the traced steps "
        f"all other ops take {units.duration(others / 1e9)}.",
        focus=Focus("timeline"),
        fix=fix,
    )


def tiny_ops(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """A layer or the loss runs a great many tiny ops from Python, as a loop over examples does."""
    if fixes.of(run).for_eager_steps is not None:  # this framework's fix is to compile the step
        return
    rows = [row for row in layers.table(run).rows if row.name != IDLE]
    for row in sorted(rows, key=lambda row: -row.wall_us)[:1]:
        if row.executions < _MANY_OPS or row.wall_us > _TINY_US * row.executions:
            return
        cost = graded(run, in_steps(run, row.wall_us), least_share=0.5, least_s=2)
        if cost.is_small or explained(earlier, "anomaly-detection", "kept-graphs"):
            return
        lines = (
            one
            for one in spent_working(run)
            if one.during == run.kind and one.activity not in ("backward", "updating")
        )
        where = heaviest(lines, lambda one: one.where)
        yield Cause(
            subject=row.name,
            summary=f"`{row.name}` runs {row.executions:,.0f} tiny ops in each step. They take "
            f"about {cost} of the training time.",
            cost=cost,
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


def python_op(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """An op of the step calls back into Python."""
    rows = layers.table(run, grouping="type").rows
    wall = sum(row.wall_us for row in rows if "PyFunc" in row.name and row.kind != "input")
    cost = graded(run, in_steps(run, wall), least_share=0.4, least_s=2)
    if cost.is_small or explained(earlier, "input-bound") > cost.seconds / 2:
        return
    python = culprit(while_fetching(run))
    subject = python.function if python else "py_function"
    yield Cause(
        subject=subject,
        summary=f"The step calls back into Python, and `{subject}` takes {cost} of the "
        "training time.",
        cost=cost,
        where=python.where if python else None,
        evidence=f"A traced step spends {units.duration(wall / 1e6)} in `py_function` or "
        "`numpy_function`. The cost is extrapolated from that.",
        fix=Fix(
            f"Write `{subject}` with TensorFlow ops. If it only computes a metric, do that once "
            "per epoch, in a callback."
        ),
        focus=Focus("layers"),
    )


def step_overhead(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """The steps of a `fit` are so small that the call overhead outweighs their ops."""
    table = layers.table(run)
    fits = [fit for fit in run.records(records.FitBegin) if fit.trainer == "keras"]
    if not fits or table.kind != "train" or (run.main_steps["count"] > 1).any() or table.has_device:
        return
    ops = sum(row.wall_us for row in table.rows if row.name != IDLE) * 1000
    each = typical_step(run) - ops
    cost = graded(run, each * known_steps(run) / 1e9, least_share=0.25, least_s=3)
    is_told = explained(earlier, "eager-execution", "example-loop", "shape-compiles", "input-bound")
    if each > _ANY_CALL_NS or each < 2 * ops or cost.seconds < 2 or cost.share < 0.25 or is_told:
        return
    size = stats(run).batch_size
    examples = f" of {units.counted(size, 'example')}" if size else ""
    yield Cause(
        subject="small steps",
        summary=f"The steps are so small that call overhead takes about {cost} of the "
        "training time.",
        cost=cost.fault_only_if(size and size <= _TINY_BATCH),
        where=fits[0].where,
        evidence=f"A step{examples} takes {units.duration(typical_step(run) / 1e9)}, and in the "
        f"traced steps its ops take {units.duration(ops / 1e9)}.",
        focus=Focus("layers"),
        fix=fixes.of(run).for_small_steps(run),
    )
