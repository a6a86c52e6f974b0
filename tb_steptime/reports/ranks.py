"""The report's section on the ranks."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.units import duration, percent
from ..store.run import Run
from ..views import ranks
from .blocks import Block, Heading, Table, left_out

_MOST = 16
_HEADER = [
    "rank",
    "host",
    "compute",
    "communication",
    "of it waiting",
    "idle",
    "overlap",
    "late by",
]


def about_ranks(run: Run) -> Iterator[Block]:
    found = ranks.rows(run)
    shown = sorted(sorted(found, key=lambda one: -one.late_s)[:_MOST], key=lambda one: one.rank)
    rows = [
        [
            str(one.rank),
            one.host,
            *map(duration, (one.compute_s, one.communication_s, one.waiting_s, one.idle_s)),
            "–" if one.overlap is None else percent(one.overlap),
            duration(one.late_s) if one.late_s else "–",
        ]
        for one in shown
    ]
    if rows:
        yield from (Heading("Ranks"), f"{ranks.note(run)} `--rank N` reports on one of them.")
        yield Table(_HEADER, rows, range(2, len(_HEADER)))
        yield from left_out(len(found) - len(rows), "more punctual rank")
