"""The row names of a layer table: layer paths, and bracketed names for work with no layer."""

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
_DEEPEST = 64
_SHARED = "/(shared: "
PAUSE = "(Python)"
"""The type of a stretch in which a layer runs no op."""


def is_layer(row: str) -> bool:
    """Whether a row is a layer. The names of all other rows are in brackets."""
    return not row.startswith("(")


def is_shared(row: str) -> bool:
    """Whether it is the row of a compiled kernel that several layers share."""
    return _SHARED in row


def sharers_of(row: str) -> list[str]:
    parent, _, names = row.partition(_SHARED)
    listed = names.removesuffix(")").partition(" and ")[0].split(", ")
    return [f"{parent}/{name.replace('.', '/')}" for name in listed]


def within(row: str, layer: str) -> bool:
    return row == layer or row.startswith(layer + "/")


def shallow(path: str) -> str:
    """A layer's path with at most 64 levels. Deeper levels are joined with `|` into the last."""
    if path.count("/") < _DEEPEST:
        return path
    *outer, rest = path.split("/", _DEEPEST - 1)
    return "/".join([*outer, rest.replace("/", "|")])
