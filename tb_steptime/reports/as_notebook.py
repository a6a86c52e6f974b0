"""Blocks as plain HTML with no script, which a notebook shows even when it is not trusted."""

from __future__ import annotations

import re
from html import escape

from ..model.units import printable, printable_lines
from .blocks import Block, Code, Heading, Table


def render(blocks: list[Block]) -> str:
    # The classes keep MathJax from reading a user's dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_block, blocks))}</div>'


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h{block.level + 2}>{escape(printable(block.text))}</h{block.level + 2}>"
    if isinstance(block, Code):
        return f"<pre>{escape(printable_lines(block.text))}</pre>"
    if isinstance(block, Table):
        rows = [_row(block, block.header, "th"), *(_row(block, row, "td") for row in block.rows)]
        return f"<table>{''.join(rows)}</table>"
    return "<p>" + re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(printable(block))) + "</p>"


def _row(table: Table, cells: list[str], tag: str) -> str:
    sides = ("right" if column in table.numeric else "left" for column in range(len(cells)))
    texts = (
        f'<{tag} style="text-align:{side};white-space:pre-wrap">{escape(printable(cell))}</{tag}>'
        for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(texts)}</tr>"
