"""Blocks as plain text, the same on a terminal and in a file."""

from __future__ import annotations

import textwrap

from rich.cells import cell_len

from ..model.units import printable
from .blocks import Block, Code, Heading, Table

_WIDTH = 100


def render(blocks: list[Block]) -> str:
    lines: list[str] = []
    for before, block in zip([None, *blocks], blocks, strict=False):
        if isinstance(block, Heading):
            text = printable(block.text)
            rule = {1: ["=" * cell_len(text)], 2: ["-" * cell_len(text)]}.get(block.level, [])
            lines += [""] * (bool(lines) and not lines[-1].startswith(("--", "=="))) + [text, *rule]
        elif isinstance(block, Code):
            lines += ["", *(f"    {printable(line)}".rstrip() for line in block.text.split("\n"))]
        elif isinstance(block, Table):
            lines += [""] * (not lines[-1].startswith("--")) + _table(block)
        else:
            lines += [""] * isinstance(before, Table | Code)
            lines += textwrap.wrap(
                printable(block), _WIDTH, break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(lines) + "\n"


def _table(table: Table) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return gap + cell if column in table.numeric else cell + gap

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
