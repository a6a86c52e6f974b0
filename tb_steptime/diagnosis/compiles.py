"""Repeat: tracing and compiling that is done again and again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import compress

import polars as pl

from ..analysis.hints import record_command
from ..analysis.layers import wall_of
from ..analysis.pipelines import is_users
from ..analysis.selection import LENGTH, sample
from ..analysis.steps import known_steps, record_spans, spans_of
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies import functions
from ..ledger.build import TRAINING
from ..model import records, units
from ..model.intervals import covered
from ..remedies.fix import Fix
from ..store.run import Run
from . import memory
from .claims import Books
from .finding import Cause, Focus
from .repeat import grouped, set_up

_USUAL = 2  # once to make variables or for the full batch, and once for the last, smaller batch


def retracing(run: Run, books: Books) -> Iterator[Cause]:
    """Counts by line, since one call may compile several functions."""
    if not run.recorded:
        yield from _from_profile(run, books)
    by_function = grouped(run.records(records.Compile), lambda one: (one.function, one.defined))
    again = [some for traces in by_function.values() if len(some := _repeats(run, traces)) >= 2]
    for where, found in grouped(again, _line).items():
        repeats = max(found, key=lambda some: sum(one.duration_ns for one in some))
        function, defined = repeats[0].function, repeats[0].defined
        every = [one for some in found for one in some]
        claim, count = (
            set_up(books.nothing, record_spans(every)),
            len(by_function[function, defined]),
        )
        cause, fix = _cause(run, repeats, where)
        done, doing = fixes.of(run).compiles
        others = f"; that line also compiles {units.counted(len(found) - 1, 'other function')}" * (
            len(found) > 1
        )
        evidence = (
            f"It is {f'defined at {defined}' if defined else f'called at {where}'}{others}. "
            f"{doing} took {units.duration(sum(one.duration_ns for one in every) / 1e9)}"
        )
        evidence += (
            ", and each new graph is optimised on its first call." if done == "traced" else "."
        )
        changes = (one for one in repeats[-1].changed if one.how != "guard" and one.was != one.now)
        if (last := next(changes, None)) and f"`{last.argument}`" in cause:
            evidence += f" Most recently, `{last.argument}` went from {last.was} to {last.now}."
        yield Cause(
            subject=function,
            summary=f"{f'`{function}`' if defined else function.capitalize()} was {done} "
            f"{count:,} times, which took {claim}: {cause}.",
            evidence=evidence + memory.sentence(run),
            claim=claim,
            explains_memory=True,
            where=where,
            focus=Focus("steps"),
            fix=fix,
        )


def _repeats(run: Run, traces: list[records.Compile]) -> list[records.Compile]:
    repeats = [trace for trace in traces if trace.count > _USUAL]
    if is_users(run, traces[0].defined):
        return repeats
    # A library's function is traced for each layer and replica.
    early = covered(*record_spans(repeats), *spans_of(run.steps.filter("warmup")))
    began = run.main_steps["start"][0] if len(run.main_steps) else run.end
    return [one for one in compress(repeats, early <= 0) if one.start > began]


def _line(repeats: list[records.Compile]) -> str | None:
    return Counter(trace.where for trace in repeats).most_common(1)[0][0] or repeats[0].defined


def _cause(run: Run, repeats: list[records.Compile], where: str | None) -> tuple[str, Fix]:
    if sum(trace.fresh for trace in repeats) > len(repeats) / 2:
        return f"a new {fixes.of(run).compiled} is made each time", fixes.of(run).for_new_functions(
            run, repeats[-1], where
        )
    seen = {tuple(change.now for change in trace.changed) for trace in repeats}
    if repeats[0].defined is None and 3 * len(seen) <= len(repeats):
        return "it is compiled anew for shapes that it has seen", fixes.of(run).for_uncached(where)
    changes = [change for trace in repeats for change in trace.changed]
    if not changes:
        return "its arguments change", Fix("Pass tensors of one shape and dtype in every call.")
    name, how = Counter((change.argument, change.how) for change in changes).most_common(1)[0][0]
    change = next(one for one in reversed(changes) if (one.argument, one.how) == (name, how))
    cause = f"the {how} of its argument `{name}` changes"
    if how == "guard":
        cause = f"the guard `{name}` fails"
    return cause, fixes.of(run).for_changing_argument(run, repeats[-1], where, change)


def _from_profile(run: Run, books: Books) -> Iterator[Cause]:
    windows = sample(run).windows.filter(~pl.col("warmup"))
    slow = windows.drop_nulls("retraced")
    if len(slow) < 2:
        return
    function = slow["retraced"].mode().sort()[0]
    lost = float((slow.select(LENGTH).to_series() - wall_of(run, slow, None)).sum()) / 1e9
    claim = books.take(TRAINING, most=lost / len(windows) * known_steps(run))
    yield Cause(
        subject=function,
        summary=f"`{function}` is traced again in {len(slow)} of {len(windows)} profiled steps, "
        f"which takes about {claim}.",
        evidence=f"Those steps built a graph, and spent {units.duration(lost / len(slow))} each "
        "outside any op. The cost is extrapolated to the steps in the logs.",
        claim=claim,
        fix=Fix(
            "Pass tensors of one shape and dtype, and no Python numbers that change. The recorder "
            "names the argument and the line.",
            record_command(run),
        ),
        focus=Focus("timeline", run.seconds(slow["start"][0]), run.seconds(slow["end"][0])),
    )


def new_shapes(run: Run, books: Books) -> Iterator[Cause]:
    repeats = [one for one in run.records(records.ShapeCompile) if one.count > _USUAL]
    if len(repeats) < 2:
        return
    claim = set_up(books.nothing, record_spans(repeats))
    function, where = Counter((one.function, one.where) for one in repeats).most_common(1)[0][0]
    traces = (one for one in run.records(records.Compile) if one.function == function)
    defined = next((one.defined for one in traces if is_users(run, one.defined)), None)
    subject = function if defined else "the model's step"
    shapes = " and ".join(str(tuple(one.shapes[0])) for one in repeats[-2:] if one.shapes)
    # XLA rarely makes a step more than twice as fast.
    outweighs = claim.seconds > float(run.main_steps["duration"].sum()) / 2e9
    yield Cause(
        subject=subject,
        summary=f"XLA compiled {f'`{subject}`' if defined else subject} again for {len(repeats):,} "
        f"new shapes, which took {claim}.",
        evidence=f"The first call with a new shape, such as {shapes}, takes "
        f"{units.duration(claim.seconds / len(repeats))} longer than other calls. TensorFlow does "
        "not trace again, so it gives no warning.",
        claim=claim,
        explains_memory=True,
        where=where,
        focus=Focus("steps"),
        fix=functions.for_shape_compiles(run, defined, outweighs),
    )
