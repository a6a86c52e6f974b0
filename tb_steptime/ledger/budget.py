"""The time budget of a run: the ledger by part."""

from __future__ import annotations

import polars as pl
from msgspec import Struct

from ..analysis.selection import WHOLE, Stretch, with_its_input
from ..analysis.steps import intervals
from ..model.intervals import Spans, intersection, length
from ..store.run import Run
from .build import ledger
from .pieces import LABELS as LABELS
from .pieces import Basis as Basis


class Share(Struct, frozen=True):
    id: str
    label: str
    seconds: float
    basis: Basis


class Budget(Struct, frozen=True):
    total_s: float
    parts: list[Share]

    def seconds(self, part_id: str) -> float:
        return sum(part.seconds for part in self.parts if part.id == part_id)


def selected(run: Run, stretch: Stretch) -> Spans:
    start, end = with_its_input(run, stretch)
    return intervals([(start, max(end - start, 0))])


def budget(run: Run, stretch: Stretch = WHOLE) -> Budget:
    if stretch == WHOLE:
        return run.remember("budget", lambda: budget_in(run, selected(run, WHOLE)))
    return budget_in(run, selected(run, stretch))


def budget_in(run: Run, spans: Spans) -> Budget:
    sums = ledger(run).within(spans).group_by("part", "basis").agg(pl.sum("seconds"))
    found = {
        part: Share(part, label_of(run, part), s, basis) for part, basis, s in sums.iter_rows()
    }
    total = length(intersection(spans, selected(run, WHOLE))) / 1e9
    return Budget(total, [found[part] for part in LABELS if part in found])


def label_of(run: Run, part: str) -> str:
    if part == "compute" and any(process.whole for process in run.main_processes):
        return "Steps, with the Python between them"
    if part == "compute" and all(process.basis == "traced" for process in run.main_processes):
        return "Traced steps"
    return LABELS[part]
