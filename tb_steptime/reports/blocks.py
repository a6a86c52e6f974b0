"""The blocks of a report for people, which the text and Markdown renderers lay out."""

from __future__ import annotations

from typing import NamedTuple

from ..model.units import counted, duration

MOST_ROWS = 40
_MOST_CHARACTERS = 56


class Heading(NamedTuple):
    text: str
    level: int = 2


class Code(NamedTuple):
    text: str


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    """A first cell may be indented with spaces."""
    numeric: range


Block = Heading | Code | Table | str


def left_out(count: int, noun: str) -> list[Block]:
    """The note below a table that was cut short, if it was."""
    note = f"{counted(count, noun)} left out. The JSON and CSV formats list them all."
    return [note] if count else []


def shortened(line: str) -> str:
    """Cuts a line of source, which may well have no space to cut at."""
    return line if len(line) <= _MOST_CHARACTERS else f"{line[: _MOST_CHARACTERS - 1]}…"


def micros(microseconds: float | None) -> str:
    return duration(microseconds / 1e6) if microseconds else "–"
