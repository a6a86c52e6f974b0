"""The row of the layer table for some of Dynamo's nodes."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

from .... import kit
from .. import paths
from .nodes import Graph, Node, reach

_MOST_NAMED = 8


class Rows:
    """The rows of one graph's nodes, for the modules that it was compiled for."""

    def __init__(self, graph: Graph) -> None:
        self._rows: dict[Node, str] = {}
        self.layers: dict[str, tuple[Any, kit.Record]] = {}
        """A weak reference to each module, and its output."""
        for node in graph.nodes:
            for reference, row in self._modules(node):
                self._rows[node] = row
                self.layers[row] = reference, node.output
        inside = [node for node, row in self._rows.items() if row != kit.LOSS]
        before = reach(inside, "inputs", bool)
        for node in reach(inside, "users", bool) - before:
            self._rows.setdefault(node, kit.LOSS)

    @staticmethod
    def _modules(node: Node) -> Iterator[tuple[Any, str]]:
        for reference in node.modules:
            module = reference()
            if paths.is_loss(module):
                yield reference, kit.LOSS
            elif module is not None:
                if paths.path_of(module) is None:
                    paths.name_model(module)
                yield reference, paths.path_of(module) or ""

    def of(self, nodes: Iterable[Node], outer: str) -> str:
        """A kernel of several layers gets a row in their nearest common parent.

        `outer` is the row of the compiled function, for its ops outside any module.
        """
        in_order = sorted(nodes, key=lambda node: node.index)
        rows = list(dict.fromkeys(self._rows.get(node, outer) for node in in_order))
        if len(rows) < 2:
            return next(iter(rows), outer)
        parts = [row.split("/") for row in rows if row != kit.LOSS]
        parent = paths.common(parts)[: 1 if kit.LOSS in rows else None]  # the loss is in no layer
        names = [
            "loss" if row == kit.LOSS else ".".join(row.split("/")[len(parent) :]) or "own ops"
            for row in rows
        ]
        more = len(names) - _MOST_NAMED
        listed = ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
        return "/".join([*(parent or [outer]), f"(shared: {listed})"])
