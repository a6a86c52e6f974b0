"""Something that the run keeps and adds to: a graph, or memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ..analysis.layers import per_step, wall_of
from ..analysis.selection import main_windows, sample
from ..frameworks.tensorflow.remedies import graphs, piled_models
from ..frameworks.torch.remedies import autograd
from ..ledger.samples import line_texts
from ..model import records, units
from ..model.intervals import Ints
from ..model.ops import Phase
from ..remedies.facts import options
from ..remedies.fix import Fix
from ..store.run import Run
from ..store.schemas import END
from .cost import Cost, of_training
from .finding import Cause, Finding, Focus
from .pace import trend

_REPEATS = 3  # a line that adds ops once or twice is setting something up
_GROWTH = 1.4
_BYTES = 100e6
_OF_MEMORY = 0.1  # of the memory at the start
_FEWEST_SAMPLES = 4
_SETTLES_NS = 30e9
_CAUSES_OF_GROWTH = {"graph-growth", "retracing", "shape-compiles", "kept-graphs"}


def graph_growth(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Ops or dataset stages are added inside the training loop."""
    lines: dict[tuple[str, str | None], list[records.Growth]] = defaultdict(list)
    for record in run.records(records.Growth):
        lines[record.what, record.where].append(record)
    repeated = [found for found in lines.values() if _most_passes(found) >= _REPEATS]
    if not repeated:
        return
    worst = max(repeated, key=lambda found: sum(record.added for record in found))
    models_per_graph = len({fit.model for fit in run.fits}) / len({r.graph for r in worst})
    if worst[0].what == "ops" and models_per_graph >= _REPEATS:
        yield _models_pile_up(run, [found[0] for found in repeated])
        return
    what, where = worst[0].what, worst[0].where
    functions = list(dict.fromkeys(name for record in worst for name in record.functions))
    function = worst[0].function if len(functions) <= 1 else None  # a line may make several calls
    added, times = sum(r.added for r in worst), sum(r.steps for r in worst)
    types = sum((Counter(record.types) for record in worst), Counter[str]())
    noun = "op" if what == "ops" else "dataset stage"
    evidence = [
        f"{where or 'The loop'} added {units.counted(added, noun)} in {times:,} passes "
        f"({', '.join(f'{count:,} {name}' for name, count in types.most_common(4))})."
    ]
    pace, cost = trend(run), 0.0
    if pace:
        cost = pace.lost_s
        evidence.append(
            f"The time from step to step was {units.duration(pace.median[0] / 1e9)} at first and "
            f"{units.duration(pace.median[-1] / 1e9)} at the end."
        )
    building = sum(record.build_ns or 0 for found in repeated for record in found) / 1e9
    cost += building + (_first_runs(run, pace is not None) if what == "ops" else 0)
    saves = [s.duration / 1e9 for s in run.saves if s.kind == "save" and s.duration]
    if len(saves) > 2 and saves[-1] > 1.5 * min(saves[:2]):
        cost += sum(max(seconds - min(saves[:2]), 0) for seconds in saves[1:])
        evidence.append(
            f"Saves went from {units.duration(min(saves[:2]))} to {units.duration(saves[-1])}."
        )
    if (grown := growth_after_warmup(run)) > 10e6:
        evidence.append(f"Memory grew by {units.size(grown)}.")
    wheres = [found[0].where for found in repeated]
    yield Cause(
        subject=function or where or "the loop",
        summary=f"{f'`{function}`' if function else where or 'The loop'} adds "
        f"{units.counted(round(added / times), noun)} on every "
        f"pass, which has cost {units.duration(cost)} and keeps growing.",
        cost=of_training(run, cost, least_share=0.05),
        where=where,
        evidence=" ".join(evidence),
        focus=Focus("steps"),
        fix=graphs.for_growth(what, where, line_texts(run).get(where or ""), wheres),
    )


def _most_passes(line: list[records.Growth]) -> int:
    """The most passes in which a line added to any one graph. A new graph starts small again."""
    passes = Counter[int | None]()
    for record in line:
        passes[record.graph] += record.steps
    return max(passes.values())


def _models_pile_up(run: Run, growing: list[records.Growth]) -> Cause:
    """Each new model is built in a graph that still contains all the earlier models."""
    ends = {fit.model: fit.end for fit in run.fits}
    each = np.diff(sorted(ends.values())) / 1e9
    # The second model is the first to be fully timed, and the first model already slows it.
    slope, first = np.polyfit(np.arange(1, len(each) + 1), each, 1)
    cost = (
        float(max(each.sum() - max(first, each[:2].min() / 2) * len(each), 0)) if slope > 0 else 0
    )
    fits = run.records(records.FitBegin)
    callers = [record.callers for record in growing]
    return Cause(
        subject="models in one graph",
        summary=f"{len(ends):,} models are built in one graph, so each takes longer than the last. "
        f"That has cost about {units.duration(cost)}.",
        cost=of_training(run, cost, least_share=0.15),
        where=growing[0].where,
        evidence=f"Building and training the second model took {units.duration(each[0])}, and the "
        f"last {units.duration(each[-1])}. The cost is estimated from that trend; larger models "
        "would also raise it.",
        focus=Focus("steps"),
        fix=piled_models.for_piled_models(callers, fits[-1].callers if fits else callers[0]),
    )


def _first_runs(run: Run, drift_counted: bool) -> float:
    """The seconds that a session spends preparing the whole graph again for new fetches.

    Estimated as the duration of the calls that are made only once, minus their op time.
    """
    first = run.main_steps["start"].min()
    fresh = run.steps.filter(pl.col("start") > first, pl.col("name").is_unique(), ~pl.col("warmup"))
    if len(fresh) < _REPEATS:
        return 0
    durations = fresh["duration"].to_numpy()
    if drift_counted:  # the growth is already counted, so cap at the early duration
        durations = durations.clip(max=np.median(durations[: len(fresh) // 16 + 1]))
    windows = sample(run).windows
    work = float(wall_of(run, windows, None).sum()) / max(len(windows), 1)
    useful = len(fresh.filter(kind=run.kind)) * work
    return max(float(durations.sum() - useful) / 1e9, 0)


def kept_graphs(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """The script keeps past steps' autograd graphs, in a list of losses or a carried state."""
    yield from list(_retained(run)) or _kept(run)


def _retained(run: Run) -> Iterator[Cause]:
    """Several backward passes over one step's graph need `retain_graph` too, but don't grow."""
    for retained in options(run, "retain_graph")[:1]:
        pace, (first, last) = trend(run), _backward_ops(run)
        if pace is None or pace.late < _GROWTH * pace.early or last < _GROWTH * first or not last:
            return
        yield Cause(
            subject="retain_graph",
            summary="Each backward pass goes through all earlier steps, so a step has slowed from "
            f"{units.duration(pace.early / 1e9)} to {units.duration(pace.late / 1e9)}, which has "
            f"cost {units.duration(pace.lost_s)}.",
            cost=of_training(run, pace.lost_s, least_share=0.1),
            where=retained.where,
            evidence=f"The graph is retained, and a backward pass has {first:,.0f} ops in the "
            f"first traced step and {last:,.0f} in the last.",
            focus=Focus("steps"),
            fix=autograd.FOR_RETAINED_GRAPH,
        )


def _backward_ops(run: Run) -> tuple[float, float]:
    """The number of backward ops in the first traced step and in the last."""
    backward = per_step(run).filter(phase=Phase.BACKWARD).group_by("window").agg(pl.sum("ops"))
    ops = main_windows(run).join(backward, on="window").sort("start")["ops"]
    return (ops[0], ops[-1]) if len(ops) else (0, 0)


def _kept(run: Run) -> Iterator[Cause]:
    for kept in options(run, "kept_graphs")[:1]:
        grown, text = growth_after_warmup(run), line_texts(run).get(kept.where or "")
        effect = f", and memory grew by {units.size(grown)}" if grown >= _BYTES / 10 else ""
        line = f", and this line keeps them: `{text}`" if text and kept.values.get("loss") else ""
        yield Cause(
            subject=str(kept.values.get("loss") or "the loss"),
            summary=f"Each step's graph is kept after its backward pass{effect}.",
            cost=Cost(is_fault=grown >= _BYTES),
            where=kept.where,
            evidence=f"Four graphs, sampled over 32 backward passes, were all still alive{line}.",
            focus=Focus("steps"),
            fix=autograd.for_kept_graphs(kept),
        )


def _resident(run: Run) -> tuple[Ints, Ints]:
    """Times and resident bytes, less the recorder's, over the steps of the busiest process."""
    steps = run.main_steps
    found = []
    if len(steps) > 1:
        ends = steps.filter(process=steps["process"].mode().sort()[0]).select(END).to_series()
        first, last = ends[0], ends[-1]
        found = [
            (s.time, s.rss_bytes - s.own_bytes)
            for s in run.records(records.Sample)
            if s.rss_bytes and first <= s.time <= last
        ]
    times, levels = np.array(found, dtype=np.int64).reshape(-1, 2).T
    return times, levels


def growth_after_warmup(run: Run) -> int:
    _, levels = _resident(run)
    return int(levels[-1] - levels[0]) if len(levels) else 0


def memory_growth(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """The process's memory keeps rising, or jumps, and nothing else explains it."""
    times, levels = _resident(run)
    faults = {one.id for one in earlier if one.severity == "fault"}
    if len(levels) < _FEWEST_SAMPLES or faults & _CAUSES_OF_GROWTH:
        return
    # Take the minimum of each stretch, since memory that is freed again is not a leak.
    stretches = np.array_split(np.arange(len(levels)), min(len(levels), 8))
    floors = np.array([levels[stretch].min() for stretch in stretches])
    grown, rises = int(floors[-1] - floors[0]), np.diff(floors)
    if grown < max(_BYTES, _OF_MEMORY * floors[0]):
        return
    rising = rises > grown / len(rises) / 4
    # Allocators take some seconds to settle.
    is_settled = times[-1] - times[0] >= _SETTLES_NS or grown >= 3 * _BYTES
    leaks = rising.mean() >= 0.6 and rising[-2:].all() and is_settled
    if not leaks and grown < floors[0] / 2:
        return
    began = int(times[stretches[int(rising.argmax())][0]])
    steps = run.main_steps.filter(pl.col("start").is_between(began, int(times[-1])))
    if steps.is_empty():
        return
    how, rate, then = "jumps", "", ", then levelled off"
    if leaks:
        how, rate = "grows", f", {units.size(grown / int(steps['count'].sum()))} a step"
        then = " and was still rising at the end. That costs no time until memory runs out"
    yield Cause(
        subject="process memory",
        summary=f"Memory {how} by {units.size(grown)}{rate}, from step {steps['number'][0]:,} on.",
        cost=Cost(is_fault=bool(leaks)),
        evidence=f"Resident memory, without the recorder's, went from {units.size(floors[0])} to "
        f"{units.size(floors[-1])} after warm-up{then}.",
        fix=Fix(
            "Look for a list, a history or a cache that keeps every batch or result; keep numbers "
            "instead of tensors or arrays. For Python's own objects, tracemalloc names the line.",
            "import atexit, tracemalloc  # at the top of the script\ntracemalloc.start()\n"
            'atexit.register(lambda: print(*tracemalloc.take_snapshot().statistics("lineno")[:5]))',
        ),
        focus=Focus("steps", run.seconds(began), run.seconds(run.end)),
    )
