"""A comparison for people, as blocks."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.units import duration
from ..views.compare import Change, Comparison
from .blocks import MOST_ROWS, Block, Heading, Table, left_out, micros

_LINES = 6
_MARKS = {"measured": "", "bounded": "≤ "}


def blocks(found: Comparison) -> Iterator[Block]:
    yield Heading(f"{found.new} compared with {found.base}", 1)
    yield found.summary
    header = ["", "base", "new", "difference"]
    if found.throughput:
        rows = [
            [one.name, f"{one.base:,.1f}", f"{one.new:,.1f}", f"{one.change:+.0%}"]
            for one in found.throughput
        ]
        yield Heading("Throughput")
        yield Table(header, rows, range(1, 4))
    if found.changed:
        yield Heading("What else changed")
        yield Table(header[:3], [[one.name, one.base, one.new] for one in found.changed], range(0))
    if found.parts:
        bases = {part.label: (part.base_basis, part.new_basis) for part in found.budget}
        rows = [_difference(one, bases=bases.get(one.name)) for one in found.parts]
        rows.append(_difference(found.work, "Total"))
        yield Heading(f"Training time per {found.unit}")
        yield Table(header, rows, range(1, 4))
    if found.lines:
        yield Heading(f"The lines that changed most, per {found.unit}")
        yield Table(header, list(map(_difference, found.lines[:_LINES])), range(1, 4))
    totals = [
        [part.label, _marked(part.base_s, part.base_basis), _marked(part.new_s, part.new_basis)]
        for part in found.budget
    ]
    yield Heading("Time budget of each whole run (the runs may differ in length)")
    yield Table(header[:3], totals, range(1, 3))
    if layers := found.layer_totals:
        shown = layers[:MOST_ROWS]
        shown += [one for one in layers[MOST_ROWS:] if one.verdict in ("added", "removed")]
        header = ["layer", "base", "new", "change", "confidence interval", ""]
        yield Heading("Op time per traced step, including sublayers")
        yield Table(header, list(map(_layer, shown)), range(1, 5))
        yield from left_out(len(layers) - len(shown), "smaller change")


def _marked(seconds: float, basis: str) -> str:
    return _MARKS.get(basis, "≈ ") + duration(seconds)


def _difference(
    one: Change, name: str | None = None, bases: tuple[str, str] | None = None
) -> list[str]:
    mark = "≈ " * one.approximate
    marks = [_MARKS[basis] if basis == "bounded" else mark for basis in bases or ("", "")]
    values = zip(marks, (one.base, one.new), strict=True)
    sides = (own + duration(value) if value else "–" for own, value in values)
    return [name or one.name, *sides, mark + "+" * (one.difference > 0) + duration(one.difference)]


def _layer(one: Change) -> list[str]:
    interval = "–" if one.low is None or one.high is None else f"{one.low:+.0%} to {one.high:+.0%}"
    sides = (
        "≈ " * bool(one.approximate and value) + micros(value) for value in (one.base, one.new)
    )
    change = "–" if one.change is None else f"{one.change:+.0%}"
    return [one.name, *sides, change, interval, one.verdict]
