"""The call tree of "Your code": the same rows as its lines, grouped by their stacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from ..analysis.stacks import WRAPPER, frames_of, place_of
from ..ledger.samples import Spent, line_texts
from ..store.run import Run

_MOST_CALLS = 400
_DEEPEST = 100
_PASSES_ON = 0.98


class CodeCall(Struct, frozen=True):
    """One of the user's lines, or a library's function below one."""

    depth: int
    function: str
    where: str | None
    """A line of the user's code, or a library's file. None for a native function."""
    text: str | None
    is_yours: bool
    seconds: float
    """Including all that it called."""


_Key = tuple[str, str | None, bool]  # `function`, `where` and `is_yours`


class _Node:
    def __init__(self) -> None:
        self.seconds = 0.0
        self.children: dict[_Key, _Node] = defaultdict(_Node)


def call_tree(run: Run, rows: list[Spent]) -> list[CodeCall]:
    """Returns the heaviest calls, each followed by its callees. A log without stacks has none."""
    if not any(one.stack for one in rows):
        return []
    root, texts = _Node(), line_texts(run)
    for one in rows:
        node = root
        for key in _path(run, one)[:_DEEPEST]:
            node = node.children[key]
            node.seconds += one.seconds

    def walk(parent: _Node, depth: int, is_in_library: bool) -> Iterator[CodeCall]:
        for key, node in sorted(parent.children.items(), key=lambda pair: -pair[1].seconds):
            function, where, is_yours = key
            # Of a chain of functions that only pass a call on, the first and the last are kept.
            is_all = is_in_library and node.seconds >= _PASSES_ON * parent.seconds
            is_shown = not (is_all and node.children)
            if is_shown:
                text = texts.get(where or "") if is_yours else None
                yield CodeCall(depth, function, where, text, is_yours, node.seconds)
            yield from walk(node, depth + is_shown, not is_yours)

    return heaviest_calls(list(walk(root, 0, False)), _MOST_CALLS)


def heaviest_calls(calls: list[CodeCall], most: int) -> list[CodeCall]:
    """Returns at most so many, still as a tree."""
    ranked = sorted(range(len(calls)), key=lambda at: (-calls[at].seconds, calls[at].depth))
    return [calls[at] for at in sorted(ranked[:most])]


def _path(run: Run, one: Spent) -> list[_Key]:
    """The user's lines that led to a row, and then the library's functions below the last."""
    if one.where is None:
        return []
    yours: list[_Key] = []
    below: list[_Key] = []
    for frame in frames_of(run, one):
        if not frame[3]:
            below += [] if WRAPPER.search(frame[0]) else [(frame[0], frame[1] or None, False)]
            continue
        below = []
        if not yours or yours[-1][1] != place_of(frame):  # a comprehension is part of its line
            yours.append((frame[0], place_of(frame), True))
    if not yours or yours[-1][1] != one.where:  # the recorder has left the stack out
        return [*yours, (one.function or "", one.where, True)]
    return yours + below
