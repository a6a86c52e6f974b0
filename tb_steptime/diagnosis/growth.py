"""Contrast: later steps are slower because a graph grows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl
from polars import col

from ..analysis.layers import per_step, wall_of
from ..analysis.selection import main_windows, sample
from ..analysis.steps import intervals, spans_of
from ..frameworks.tensorflow.remedies import graphs, piled_models
from ..frameworks.torch.remedies import autograd
from ..ledger.samples import line_texts
from ..model import records, units
from ..model.ops import Phase
from ..remedies.facts import options
from ..store.run import Run
from . import memory
from .claims import Books, Claim
from .contrast import GROWTH, trend
from .finding import Cause, Focus
from .repeat import grouped
from .sites import GAP

_REPEATS = 3  # a line that adds ops once or twice is setting something up


def graph(run: Run, books: Books) -> Iterator[Cause]:
    """Ops or dataset stages are added inside the training loop."""
    lines = grouped(run.records(records.Growth), lambda record: (record.what, record.where))
    repeated = [found for found in lines.values() if _most_passes(found) >= _REPEATS]
    if not repeated:
        return
    worst = max(repeated, key=lambda found: sum(record.added for record in found))
    what, where, wheres = worst[0].what, worst[0].where, [found[0].where for found in repeated]
    models_per_graph = len({fit.model for fit in run.fits}) / len({r.graph for r in worst})
    if what == "ops" and models_per_graph >= _REPEATS:
        yield _models_pile_up(run, books, [found[0] for found in repeated])
        return
    functions = list(dict.fromkeys(name for record in worst for name in record.functions))
    function = worst[0].function if len(functions) <= 1 else None  # a line may make several calls
    added, times = sum(r.added for r in worst), sum(r.steps for r in worst)
    types = sum((Counter(record.types) for record in worst), Counter[str]())
    noun = "op" if what == "ops" else "dataset stage"
    evidence = (
        f"{where or 'The loop'} added {units.counted(added, noun)} in {times:,} passes "
        f"({', '.join(f'{count:,} {name}' for name, count in types.most_common(4))})."
    )
    claim = books.nothing
    if pace := trend(run):
        claim = pace.excess(claim)
        evidence += (
            f" The time from step to step was {units.duration(pace.median[0] / 1e9)} at first and "
            f"{units.duration(pace.median[-1] / 1e9)} at the end."
        )
    claim = claim.take(GAP & col.where.is_in(wheres) & col.is_training)
    claim = _first_runs(claim) if what == "ops" else claim
    saves = [s.duration / 1e9 for s in run.saves if s.kind == "save" and s.duration]
    if len(saves) > 2 and saves[-1] > 1.5 * min(saves[:2]):
        claim = claim.take(col.part == "saves", keep=min(saves[:2]) * len(saves))
        evidence += (
            f" Saves went from {units.duration(min(saves[:2]))} to {units.duration(saves[-1])}."
        )
    yield Cause(
        subject=function or where or "the loop",
        summary=f"{f'`{function}`' if function else where or 'The loop'} adds "
        f"{units.counted(round(added / times), noun)} on every pass, which has cost {claim}, and "
        "keeps growing.",
        evidence=evidence + memory.sentence(run),
        claim=claim,
        explains_memory=True,
        where=where,
        focus=Focus("steps"),
        fix=graphs.for_growth(what, where, line_texts(run).get(where or ""), wheres),
    )


def _most_passes(line: list[records.Growth]) -> int:
    """The most passes in which a line added to any one graph. A new graph starts small again."""
    passes = Counter[int | None]()
    for record in line:
        passes[record.graph] += record.steps
    return max(passes.values())


def _models_pile_up(run: Run, books: Books, growing: list[records.Growth]) -> Cause:
    """Each new model is built in a graph that still contains all the earlier models."""
    ends = sorted({fit.model: fit.end for fit in run.fits}.values())
    each = np.diff(ends) / 1e9
    # The second model is the first to be fully timed, and the first model already slows it.
    slope, first = np.polyfit(np.arange(1, len(each) + 1), each, 1)
    usual = max(first, each[:2].min() / 2) if slope > 0 else each.max()
    claim = books.take(spans=intervals([(ends[0], ends[-1] - ends[0])]), keep=usual * len(each))
    fits, callers = run.records(records.FitBegin), [record.callers for record in growing]
    return Cause(
        subject="models in one graph",
        summary=f"{len(ends):,} models are built in one graph, so each takes longer than the last. "
        f"That has cost about {claim}.",
        evidence=f"Building and training the second model took {units.duration(each[0])}, and the "
        f"last {units.duration(each[-1])}. The cost is estimated from that trend; larger models "
        "would also raise it.",
        claim=claim,
        explains_memory=True,
        where=growing[0].where,
        focus=Focus("steps"),
        fix=piled_models.for_piled_models(callers, fits[-1].callers if fits else callers[0]),
    )


def _first_runs(claim: Claim) -> Claim:
    """A session prepares the whole graph again for new fetches: calls that are made only once."""
    run = claim.run
    first, windows = run.main_steps["start"].min(), sample(run).windows
    fresh = run.steps.filter(col.start > first, col.name.is_unique(), ~col.warmup)
    if len(fresh) < _REPEATS:
        return claim
    work = float(wall_of(run, windows, None).sum()) / max(len(windows), 1) / 1e9
    return claim.take(spans=spans_of(fresh), keep=len(fresh.filter(kind=run.kind)) * work)


def autograd_graph(run: Run, books: Books) -> Iterator[Cause]:
    """Past steps' graphs are kept, in a carried state or a list of losses.

    Several backward passes over one step's graph need `retain_graph` too, but don't grow.
    """
    retained = options(run, "retain_graph")
    pace, (first, last) = (trend(run), _backward_ops(run)) if retained else (None, (0, 0))
    if pace is None or pace.late < GROWTH * pace.early or last < GROWTH * first or not last:
        yield from memory.kept_graphs(run)
        return
    claim = pace.excess(books.nothing)
    yield Cause(
        subject="retain_graph",
        summary="Each backward pass goes through all earlier steps, so a step has slowed from "
        f"{units.duration(pace.early / 1e9)} to {units.duration(pace.late / 1e9)}, which has "
        f"cost {claim}.",
        evidence=f"The graph is retained, and a backward pass has {first:,.0f} ops in the first "
        f"traced step and {last:,.0f} in the last.",
        claim=claim,
        explains_memory=True,
        where=retained[0].where,
        focus=Focus("steps"),
        fix=autograd.FOR_RETAINED_GRAPH,
    )


def _backward_ops(run: Run) -> tuple[float, float]:
    """The number of backward ops in the first traced step and in the last."""
    backward = per_step(run).filter(phase=Phase.BACKWARD).group_by("window").agg(pl.sum("ops"))
    ops = main_windows(run).join(backward, on="window").sort("start")["ops"]
    return (ops[0], ops[-1]) if len(ops) else (0, 0)
