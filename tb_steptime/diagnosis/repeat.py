"""Repeat: one line does set-up again and again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

import numpy as np
from polars import col

from ..analysis.layers import wall_of
from ..analysis.selection import sample
from ..analysis.steps import intervals, spans_of
from ..frameworks import remedies as fixes
from ..model import records, units
from ..model.intervals import Spans, covered, joined
from ..remedies.fix import CallSite, Fix
from ..store.run import Run
from ..store.schemas import END
from . import sites
from .claims import ANY, Books, Claim
from .finding import Cause, Focus, info_unless
from .sites import GAP

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_SETS_UP = (col.part == "startup") | col.activity.is_in(["tracing", "compiling"])
_FEW_BATCHES = 8
_FEWEST_CALLS, _FEWEST_SLOW_CALLS = 10, 5


def grouped(events: Iterable[T], key: Callable[[T], K], fewest: int = 1) -> dict[K, list[T]]:
    found = defaultdict(list)
    for event in events:
        found[key(event)].append(event)
    return {name: some for name, some in found.items() if len(some) >= fewest}


def set_up(claim: Claim, spans: Spans) -> Claim:
    """Adds the spans and the steps that they touch, but for what those steps usually take.

    That is the time of the other steps of their kind, or else the op time of a traced one.
    """
    run = claim.run
    is_touched = covered(*spans_of(run.steps), *spans) > 0
    keep = 0.0
    for (kind,), steps in run.steps.filter(is_touched).group_by("kind"):
        others = run.steps.filter(~is_touched, kind=kind, warmup=False)["duration"]
        windows = sample(run).windows.filter(kind=kind)
        usual = np.quantile(steps["duration"], 0.25)
        if len(others) > 2:
            usual = np.median(others)
        elif len(windows):
            usual = min(usual, np.median(wall_of(run, windows, None)))
        keep += float(steps["duration"].clip(upper_bound=int(usual)).sum()) / 1e9
    spans = joined(spans, spans_of(run.steps.filter(is_touched)))
    return claim.take(_SETS_UP, spans).take(ANY, spans, keep)


def calls(run: Run, books: Books) -> Iterator[Cause]:
    """A call with a fixed set-up cost is made many times, with little work in each."""
    claim, found = books.nothing, []
    starts = run.steps["start"].to_numpy()
    for (method, where), made in _calls(run).items():
        is_estimator = method.startswith("Estimator.")
        if len(made) < (_FEWEST_SLOW_CALLS if is_estimator else _FEWEST_CALLS):
            continue
        start, end = intervals([(one.start, one.duration_ns) for one in made[1:]])
        if is_estimator and len(starts):  # `predict` is a generator, and runs after its call
            end = np.maximum(
                end, starts[np.searchsorted(starts, start).clip(max=len(starts) - 1)] + 1
            )
        rows = GAP & (col.callback.is_null() | (method != "fit"))
        more = set_up(claim, (start, end)) if is_estimator else claim.take(rows, (start, end))
        setup, steps = more.seconds - claim.seconds, spans_of(run.steps)
        work = float(covered(start, end, *steps).sum()) / 1e9
        work = float((end - start).sum()) / 1e9 - setup if is_estimator else work
        if setup > work:
            batches = np.searchsorted(starts, end) - np.searchsorted(starts, start)
            are_arrays = not is_estimator and all(one.data.kind == "arrays" for one in made)
            found += [
                CallSite(method, where, len(made), setup, work, int(batches.max()), are_arrays)
            ]
            claim = more
    found.sort(key=lambda site: -site.setup_s)
    for top in found[:1]:
        yield Cause(
            subject=top.method,
            summary=f"`{top.method}` is called in a loop, and the per-call set-up takes {claim}.",
            evidence=" ".join(
                f"Each of the {site.calls:,} calls of `{site.method}` at {site.where} spends "
                f"{units.duration(site.setup_s / site.calls)} on set-up, and "
                f"{units.duration(site.work_s / site.calls)} on "
                f"{units.counted(site.batches, 'step')}."
                for site in found[:4]
            ),
            claim=claim,
            # A call that runs many batches already is a fault only if they hardly count.
            severity=info_unless(
                top.batches <= _FEW_BATCHES
                or top.setup_s > 4 * top.work_s
                or top.method.startswith("Estimator.")
            ),
            where=top.where,
            fix=fixes.of(run).for_calls_in_loop(run, found),
        )
    yield from _loads(run, books)


def _calls(run: Run) -> dict[tuple[str, str | None], list[records.Loop]]:
    made = [one for one in run.records(records.Loop) if not (one.called or "").startswith("fit")]
    begins = {begin.start: begin for begin in run.records(records.FitBegin)}
    models = Counter(fit.model for fit in run.fits)
    made += [
        records.Loop("fit", fit.start, fit.end - fit.start, fit.where, data=begins[fit.start].data)
        for fit in run.fits
        if fit.start in begins and models[fit.model] >= _FEWEST_CALLS
    ]
    return grouped(made, lambda one: (one.method, one.where))


def _loads(run: Run, books: Books) -> Iterator[Cause]:
    """The same file is loaded again, with no save in between."""
    again, loaded = [], set[object]()
    for save in run.saves:
        key = save.process, save.where, save.path
        if save.kind == "save":
            loaded.clear()
        elif save.path and key in loaded:
            again.append(save)
        else:
            loaded.add(key)
    for where, loads in grouped(again, lambda load: load.where, _FEWEST_SLOW_CALLS).items():
        spans = intervals([(load.start or 0, load.duration or 0) for load in loads])
        claim = books.take(col.part == "saves", spans)
        yield Cause(
            subject="loading",
            summary=f"The same file is loaded {len(loads) + 1:,} times, which takes {claim}.",
            evidence=f"Each load takes {units.duration(claim.seconds / len(loads))}, and the run "
            "saved nothing in between.",
            claim=claim,
            where=where,
            fix=Fix(f"Load the file once, before the loop around {where}, and keep the result."),
            focus=Focus("saves"),
        )


def models(run: Run, books: Books) -> Iterator[Cause]:
    """One line trains one new model after another, and all have the same number of parameters."""
    sizes = {end.parameters for end in run.records(records.FitEnd)}
    if len(sizes) != 1 or not all(sizes):
        return
    firsts = run.main_steps.filter("warmup").select("fit", END).rows()
    fits = {fit.number: fit for fit in run.fits}
    pairs = [
        (fits[fit - 1], fits[fit], end) for fit, end in firsts if {fit - 1, fit} <= fits.keys()
    ]
    again = [pair for pair in pairs if pair[0].process == pair[1].process]
    for where, new in grouped(again, lambda pair: pair[1].where, _FEWEST_CALLS - 1).items():
        spans = intervals([(before.end, max(end - before.end, 0)) for before, _, end in new])
        claim = books.take(_SETS_UP | (col.activity == "building"), spans)
        building = books.take(col.activity == "building", spans)
        line = sites.caller(building) or where
        yield Cause(
            subject="a new model",
            summary=f"{len(new) + 1:,} models of {min(filter(None, sizes)):,} parameters are "
            f"built and compiled, which takes {claim}.",
            evidence=f"Before it trains at {where}, each takes "
            f"{units.duration(claim.seconds / len(new))} to build, trace and run its first step.",
            claim=claim,
            where=line,
            focus=Focus("steps"),
            fix=Fix(
                f"If the models are alike, build and compile one before the loop around {line}, "
                "and keep training it. To start afresh, set its weights back."
            ),
        )
