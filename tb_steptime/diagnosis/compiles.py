"""Tracing and compiling that is done again and again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import polars as pl

from ..analysis.hints import record_command
from ..analysis.layers import wall_of
from ..analysis.pipelines import is_users
from ..analysis.selection import LENGTH, sample
from ..analysis.steps import coverage, known_steps, record_spans, spans_of
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies import functions
from ..model import records, units
from ..model.intervals import covered
from ..remedies.fix import Fix
from ..store.run import Run
from .cost import WORTH_TELLING, graded, of_training
from .finding import Cause, Finding, Focus
from .growth import growth_after_warmup

_USUAL = 2  # Keras traces twice: once to make variables, and once for the last, smaller batch
_USUAL_SHAPES = 2  # the full batch, and the last one


def retracing(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """A function is traced or compiled again and again."""
    if not run.recorded:
        yield from _from_profile(run)
    by_function: dict[tuple[str, str | None], list[records.Compile]] = defaultdict(list)
    for record in run.records(records.Compile):
        by_function[record.function, record.defined].append(record)
    for (function, defined), traces in by_function.items():
        repeats = [trace for trace in traces if trace.count > _USUAL]
        if not is_users(run, defined):  # a library's function is traced for each layer and replica
            firsts = spans_of(run.steps.filter("warmup"))
            early = covered(*record_spans(repeats), *firsts)
            began = run.main_steps["start"][0] if len(run.main_steps) else run.end
            repeats = [one for one in compress(repeats, early <= 0) if one.start > began]
        if len(repeats) < 2:
            continue
        tracing = sum(trace.duration_ns for trace in repeats) / 1e9
        cost = max(_excess(run, repeats), tracing)
        if cost < WORTH_TELLING:
            continue
        where = Counter(trace.where for trace in repeats).most_common(1)[0][0] or defined
        cause, fix = _cause(run, repeats, where)
        done, doing = fixes.of(run).compiles
        evidence = (
            f"{function}{f' ({defined})' if defined else ''} was {done} {len(traces):,} times: "
            f"{cause}. {doing} took {units.duration(tracing)}"
        )
        evidence += (
            ", and each new graph is optimised on its first call." if done == "traced" else "."
        )
        changes = (one for one in repeats[-1].changed if one.how != "guard" and one.was != one.now)
        if last := next(changes, None):
            evidence += f" Most recently, `{last.argument}` went from {last.was} to {last.now}."
        if (grown := growth_after_warmup(run)) > 10e6:
            evidence += f" Every graph is kept: memory grew by {units.size(grown)}."
        yield Cause(
            subject=function,
            summary=f"`{function}` was {done} {len(traces):,} times, which cost "
            f"{units.duration(cost)}: {cause}.",
            cost=of_training(run, cost, least_share=0.1),
            where=where,
            evidence=evidence,
            focus=Focus("steps"),
            fix=fix,
        )


def _excess(run: Run, repeats: list[records.Compile]) -> float:
    """The extra seconds of steps that retraced, over the other steps or else over their op time."""
    traced = covered(*spans_of(run.steps), *record_spans(repeats)) > 0
    slow = run.steps.filter(traced)
    if slow.is_empty():
        return 0
    kind = slow["kind"].mode().sort()[0]
    slow, others = slow.filter(kind=kind), run.steps.filter(~traced, kind=kind, warmup=False)
    windows = sample(run).windows.filter(kind=kind)
    if len(others) > _USUAL:
        usual = float(np.median(others["duration"]))
    elif len(windows) and kind == run.kind:
        usual = float(np.median(wall_of(run, windows, None)))
    else:
        return 0
    return float(np.maximum(slow["duration"].to_numpy() - usual, 0).sum()) / 1e9


def _cause(run: Run, repeats: list[records.Compile], where: str | None) -> tuple[str, Fix]:
    if sum(trace.fresh for trace in repeats) > len(repeats) / 2:
        return f"a new {fixes.of(run).compiled} is made each time", fixes.of(run).for_new_functions(
            run, repeats[-1], where
        )
    changes = [change for trace in repeats for change in trace.changed]
    if not changes:
        return "its arguments change", Fix("Pass tensors of one shape and dtype in every call.")
    name, how = Counter((change.argument, change.how) for change in changes).most_common(1)[0][0]
    change = next(one for one in reversed(changes) if (one.argument, one.how) == (name, how))
    cause = f"the {how} of its argument `{name}` changes"
    if how == "guard":
        cause = f"the guard `{name}` fails"
    return cause, fixes.of(run).for_changing_argument(run, repeats[-1], where, change)


def _from_profile(run: Run) -> Iterator[Cause]:
    windows = sample(run).windows.filter(~pl.col("warmup"))
    slow = windows.drop_nulls("retraced")
    if len(slow) < 2:
        return
    function = slow["retraced"].mode().sort()[0]
    lost = float((slow.select(LENGTH).to_series() - wall_of(run, slow, None)).sum()) / 1e9
    steps = round(known_steps(run) * coverage(run))
    cost = lost / len(windows) * steps
    yield Cause(
        subject=function,
        summary=f"`{function}` is traced again in {len(slow)} of {len(windows)} profiled steps, "
        f"which costs about {units.duration(cost)}.",
        cost=of_training(run, cost, least_share=0.1),
        evidence=f"Those steps built a graph, and spent {units.duration(lost / len(slow))} each "
        f"outside any op. The cost is extrapolated to {steps:,} steps.",
        fix=Fix(
            "Pass tensors of one shape and dtype, and no Python numbers that change. The recorder "
            "names the argument and the line.",
            record_command(run),
        ),
        focus=Focus("timeline", run.seconds(slow["start"][0]), run.seconds(slow["end"][0])),
    )


def shape_compiles(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """XLA compiles a function again for each new shape."""
    compiles = run.records(records.ShapeCompile)
    repeats = [one for one in compiles if one.count > _USUAL_SHAPES]
    if len(repeats) < 2:
        return
    compiled = covered(*spans_of(run.main_steps), *record_spans(compiles)) > 0
    others = run.main_steps.filter(~compiled, warmup=False)["duration"]
    usual = float(np.median(others)) if len(others) else 0
    seconds = sum(max(one.duration_ns - usual, 0) for one in repeats) / 1e9
    cost = graded(run, seconds, least_share=0.2, least_s=2)
    if seconds < WORTH_TELLING or cost.share < 0.05:
        return
    function, where = Counter((one.function, one.where) for one in repeats).most_common(1)[0][0]
    defined = next(
        (c.defined for c in run.records(records.Compile) if c.function == function), None
    )
    is_own = is_users(run, defined)
    subject = function if is_own else "the model's step"
    shapes = " and ".join(str(tuple(one.shapes[0])) for one in repeats[-2:] if one.shapes)
    # XLA rarely makes a step more than twice as fast.
    outweighs = seconds > usual * len(run.main_steps) / 1e9
    yield Cause(
        subject=subject,
        summary=f"XLA compiled {f'`{subject}`' if is_own else subject} again for {len(repeats):,} "
        f"new shapes, which cost {units.duration(seconds)}.",
        cost=cost,
        where=where,
        evidence=f"The first call with a new shape, such as {shapes}, takes "
        f"{units.duration(seconds / len(repeats))} longer than other calls. TensorFlow does not "
        "trace again, so it gives no warning.",
        focus=Focus("steps"),
        fix=functions.for_shape_compiles(run, defined if is_own else None, outweighs),
    )
