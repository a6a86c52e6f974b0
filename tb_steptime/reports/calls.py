"""The report's short call tree."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, pairwise

from ..model.units import duration, percent
from ..store.run import Run
from ..views.calls import CodeCall, heaviest_calls
from ..views.code import code
from .blocks import Block, Heading, Table, shortened

_MOST_ROWS = 20
_LEAST_SHARE, _LEAST_LIBRARY_SHARE = 0.02, 0.05


def about_calls(run: Run) -> Iterator[Block]:
    """Nothing, if the tree would only repeat the lines."""
    found = code(run)
    large = [
        one
        for one in found.calls
        if one.seconds >= found.total_s * (_LEAST_SHARE if one.is_yours else _LEAST_LIBRARY_SHARE)
    ]
    shown: list[CodeCall] = []
    for is_yours, group in groupby(large, key=lambda one: one.is_yours):
        calls = list(group)
        # A library's functions are of interest where the time divides among them.
        if is_yours or any(after.depth <= one.depth for one, after in pairwise(calls)):
            shown += calls
    if not any(one.depth for one in shown):
        return
    rows = [
        [
            "  " * one.depth + (one.where if one.is_yours and one.where else one.function),
            duration(one.seconds),
            percent(one.seconds / found.total_s),
            shortened(one.text or f"in {one.function}") if one.is_yours else one.where or "",
        ]
        for one in heaviest_calls(shown, _MOST_ROWS)
    ]
    yield Heading("Call tree")
    yield "Each time includes the calls below it. The tab and the JSON report have more of them."
    yield Table(["", "time", "share", "line"], rows, range(1, 3))
