"""The rows of a layer table: layers' paths, and names in brackets for what has no layer."""

from __future__ import annotations

OPTIMIZER, LOSS, METRICS = "(optimizer)", "(loss)", "(metrics)"
RUNTIME, NO_LAYER, IDLE = "(runtime)", "(no layer)", "(idle)"
PYTHON = "(Python and dispatch)"
ROW_OF_CATEGORY = {
    "input": "(input)",
    "communication": "(communication)",
    "copy": "(copies)",
    "save": "(saving)",
    "summary": "(summaries)",
}


def is_layer(row: str) -> bool:
    """Rows that hold what has no layer are in brackets."""
    return not row.startswith("(")


def within(row: str, layer: str) -> bool:
    return row == layer or row.startswith(layer + "/")
