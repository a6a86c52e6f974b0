"""The "Your code" section: the time spent on each of the user's lines, by activity."""

from __future__ import annotations

from collections import defaultdict

import polars as pl
from msgspec import Struct

from ..analysis.selection import WHOLE, Stretch, with_its_input
from ..ledger.activities import doing
from ..ledger.budget import selected
from ..ledger.build import ledger
from ..ledger.pieces import LABELS
from ..ledger.samples import Spent, has_lines, line_texts, spent
from ..model.units import counted
from ..store.run import Run
from .calls import CodeCall, call_tree

_MOST_LINES = 100
_PHASES = {
    "train": "Training",
    "eval": "Evaluation",
    "predict": "Prediction",
    "collection": "Collecting data",
}
_WHOLLY = {
    "save": "Saving or loading",
    "recorder": "The recorder",
    "summary": "Writing summaries",
    "input": "Waiting for input",
    "init": "Initializing",
}


class Activity(Struct, frozen=True):
    label: str
    seconds: float


class CodeLine(Struct, frozen=True):
    where: str | None
    text: str | None
    seconds: float
    activities: list[Activity]


class Code(Struct, frozen=True):
    total_s: float
    lines: list[CodeLine]
    """Most time first. The last line has no `where`, and covers the rest of the wall clock."""
    note: str
    calls: list[CodeCall]


def _label(one: Spent) -> str:
    if one.during in _WHOLLY:
        return _WHOLLY[one.during]
    phase, text = _PHASES.get(one.during) or _PHASES.get(one.loop or ""), doing(one)
    return f"{phase}: {text}" if phase else text[:1].upper() + text[1:]


def code(run: Run, stretch: Stretch = WHOLE) -> Code:
    start, end = with_its_input(run, stretch)
    total = max(min(end, run.end) - max(start, run.start), 0) / 1e9
    if not run.recorded:
        return Code(total, [], "Only the recorder sees your lines.", [])
    seconds: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    rows = spent(run, stretch)
    for one in rows:
        seconds[one.where][_label(one)] += one.seconds
    ranked = sorted(filter(None, seconds), key=lambda where: -sum(seconds[where].values()))
    for where in ranked[_MOST_LINES:]:
        others = counted(len(ranked) - _MOST_LINES, "quicker line")
        seconds[None][others] += sum(seconds.pop(where).values())
    unrecorded = ledger(run).within(selected(run, stretch)).filter(pl.col("during").is_null())
    for part, rest in unrecorded.select("part", "seconds").iter_rows():
        seconds[None][LABELS[part]] += rest
    texts = line_texts(run)
    lines = [
        CodeLine(
            where,
            texts.get(where or ""),
            sum(seconds[where].values()),
            [Activity(*pair) for pair in sorted(seconds[where].items(), key=lambda pair: -pair[1])],
        )
        for where in (*ranked[:_MOST_LINES], None)
        if seconds[where]
    ]
    note = (
        "Steps, saves and gaps are timed; their split among lines is estimated from stack samples."
    )
    if not has_lines(run):
        note += " This log has samples only from outside of steps."
    elif not texts:
        note += " No source was stored."
    return Code(total, lines, note, call_tree(run, rows))
