"""The process's memory keeps rising, or jumps, and nothing else explains it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ...model import records, units
from ...model.intervals import Ints
from ...store.run import Run
from ...store.schemas import END
from .finding import Finding, Focus

ID = "memory-growth"
NEEDS = ("recorder",)
_BYTES = 100e6
_SHARE = 0.1  # of the memory at the start
_FEWEST = 4
_SETTLES_NS = 30e9


def _samples(run: Run) -> tuple[Ints, Ints]:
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
    _, levels = _samples(run)
    return int(levels[-1] - levels[0]) if len(levels) else 0


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    times, levels = _samples(run)
    if len(levels) < _FEWEST or any(
        f.id in ("graph-growth", "retracing", "shape-compiles", "kept-graphs")
        and f.severity == "fault"
        for f in earlier
    ):
        return
    # Take the minimum of each stretch, since memory that is freed again is not a leak.
    stretches = np.array_split(np.arange(len(levels)), min(len(levels), 8))
    floors = np.array([levels[stretch].min() for stretch in stretches])
    grown, rises = int(floors[-1] - floors[0]), np.diff(floors)
    if grown < max(_BYTES, _SHARE * floors[0]):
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
    how = "grows" if leaks else "jumps"
    rate = f", {units.size(grown / int(steps['count'].sum()))} a step" if leaks else ""
    yield Finding(
        id=ID,
        subject="process memory",
        summary=f"Memory {how} by {units.size(grown)}{rate}, from step {steps['number'][0]:,} on.",
        cost_s=0,
        severity="fault" if leaks else "info",
        evidence=f"Resident memory, without the recorder's, went from {units.size(floors[0])} to "
        f"{units.size(floors[-1])} after warm-up"
        + (
            " and was still rising at the end. That costs no time until memory runs out."
            if leaks
            else ", then levelled off."
        ),
        fix="Look for a list, a history or a cache that keeps every batch or result; keep numbers "
        "instead of tensors or arrays. For Python's own objects, tracemalloc names the line.",
        fix_code="import atexit, tracemalloc  # at the top of the script\ntracemalloc.start()\n"
        'atexit.register(lambda: print(*tracemalloc.take_snapshot().statistics("lineno")[:5]))',
        focus=Focus("steps", run.seconds(began), run.seconds(run.end)),
    )
