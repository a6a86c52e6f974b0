"""Contrast: the process's memory is higher late in the run than early."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import polars as pl

from ..frameworks.torch.remedies import autograd
from ..ledger.samples import line_texts
from ..model import records, units
from ..model.intervals import Ints
from ..remedies.facts import options
from ..remedies.fix import Fix
from ..store.run import Run
from ..store.schemas import END
from .claims import Books
from .finding import Cause, Focus

_BYTES = 100e6
_OF_MEMORY = 0.1  # of the memory at the start
_FEWEST_SAMPLES = 4
_SETTLES_NS = 30e9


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


def _grown(run: Run) -> int:
    _, levels = _resident(run)
    return int(levels[-1] - levels[0]) if len(levels) else 0


def sentence(run: Run) -> str:
    return f" Memory grew by {units.size(_grown(run))}." * (_grown(run) >= _BYTES / 10)


def kept_graphs(run: Run) -> Iterator[Cause]:
    for kept in options(run, "kept_graphs")[:1]:
        text = line_texts(run).get(kept.where or "")
        line = f", and this line keeps them: `{text}`" if text and kept.values.get("loss") else ""
        yield Cause(
            subject=str(kept.values.get("loss") or "the loss"),
            summary=f"Each step's graph is kept after its backward pass.{sentence(run)}",
            evidence=f"Four graphs, sampled over 32 backward passes, were all still alive{line}.",
            severity="fault" if _grown(run) >= _BYTES else "info",
            explains_memory=True,
            where=kept.where,
            focus=Focus("steps"),
            fix=autograd.for_kept_graphs(kept),
        )


def growth(run: Run, books: Books) -> Iterator[Cause]:
    """The process's memory keeps rising, or jumps, and nothing else explains it."""
    times, levels = _resident(run)
    if len(levels) < _FEWEST_SAMPLES or books.is_memory_claimed:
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
        severity="fault" if leaks else "info",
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
