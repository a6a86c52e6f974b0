"""A function is traced or compiled again and again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ...model import records, units
from ...model.intervals import covered
from ...store.run import Run
from .. import fixes
from ..hints import record_command
from ..layers import wall_of
from ..selection import LENGTH, sample
from ..stage_sources import is_users
from ..steps import coverage, known_steps, record_spans, spans_of
from .finding import WORTH_TELLING, Finding, Focus, Found, severity, with_fix
from .memory_growth import growth_after_warmup

ID = "retracing"
NEEDS = ("recorder",)
_USUAL = 2  # Keras traces twice: once to make variables, and once for the last, smaller batch


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding | Found]:
    if not run.recorded:
        yield from _from_profile(run)
    functions: dict[tuple[str, str | None], list[records.Compile]] = defaultdict(list)
    for record in run.records(records.Compile):
        functions[record.function, record.defined].append(record)
    for (function, defined), traces in functions.items():
        repeats = [trace for trace in traces if trace.count > _USUAL]
        if not is_users(run, defined):  # a library's function is traced for each layer and replica
            firsts = spans_of(run.steps.filter("warmup"))
            is_early = covered(*record_spans(repeats), *firsts) > 0
            began = run.main_steps["start"][0] if len(run.main_steps) else run.end
            repeats = [
                r
                for r, early in zip(repeats, is_early, strict=True)
                if not early and r.start > began
            ]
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
        for change in [
            one for one in repeats[-1].changed if one.how != "guard" and one.was != one.now
        ][:1]:
            evidence += (
                f" Most recently, `{change.argument}` went from {change.was} to {change.now}."
            )
        if (grown := growth_after_warmup(run)) > 10e6:
            evidence += f" Every graph is kept: memory grew by {units.size(grown)}."
        finding = Finding(
            id=ID,
            subject=function,
            summary=f"`{function}` was {done} {len(traces):,} times, which cost "
            f"{units.duration(cost)}: {cause}.",
            cost_s=cost,
            severity=severity(run, cost, 0.1),
            where=where,
            evidence=evidence,
            focus=Focus("steps"),
        )
        yield with_fix(finding, fix)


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


def _cause(run: Run, repeats: list[records.Compile], where: str | None) -> tuple[str, fixes.Fix]:
    if sum(trace.fresh for trace in repeats) > len(repeats) / 2:
        return f"a new {fixes.of(run).compiled} is made each time", fixes.of(run).for_new_functions(
            run, repeats[-1], where
        )
    changes = [change for trace in repeats for change in trace.changed]
    if not changes:
        return "its arguments change", fixes.Fix(
            "Pass tensors of one shape and dtype in every call."
        )
    name, how = Counter((change.argument, change.how) for change in changes).most_common(1)[0][0]
    change = next(one for one in reversed(changes) if (one.argument, one.how) == (name, how))
    cause = (
        f"the guard `{name}` fails"
        if how == "guard"
        else f"the {how} of its argument `{name}` changes"
    )
    return cause, fixes.of(run).for_changing_argument(run, repeats[-1], where, change)


def _from_profile(run: Run) -> Iterator[Finding]:
    windows = sample(run).windows.filter(~pl.col("warmup"))
    slow = windows.drop_nulls("retraced")
    if len(slow) < 2:
        return
    function = slow["retraced"].mode().sort()[0]
    lost = float((slow.select(LENGTH).to_series() - wall_of(run, slow, None)).sum()) / 1e9
    steps = round(known_steps(run) * coverage(run))
    cost = lost / len(windows) * steps
    yield Finding(
        id=ID,
        subject=function,
        summary=f"`{function}` is traced again in {len(slow)} of {len(windows)} profiled steps, "
        f"which costs about {units.duration(cost)}.",
        cost_s=cost,
        severity=severity(run, cost, 0.1),
        evidence=f"Those steps built a graph, and spent {units.duration(lost / len(slow))} each "
        f"outside any op. The cost is extrapolated to {steps:,} steps.",
        fix="Pass tensors of one shape and dtype, and no Python numbers that change. The recorder "
        "names the argument and the line.",
        fix_code=record_command(run),
        focus=Focus("timeline", run.seconds(slow["start"][0]), run.seconds(slow["end"][0])),
    )
