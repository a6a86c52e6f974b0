"""What is known of a model: its layers, the owners of its ops, and its products."""

from __future__ import annotations

from typing import Any, Callable, Dict, NamedTuple, Optional, Tuple

Record = Dict[str, Any]
Shape = Optional[Tuple[int, ...]]
"""None unless every size is known."""
Holding = Tuple[str, str, int]
"""A kind of memory, a layer's path if it has one, and the bytes."""

FORWARD, BACKWARD, UPDATE = "forward", "backward", "optimizer"
OPTIMIZER, LOSS, METRICS = "(optimizer)", "(loss)", "(metrics)"


class Owner(NamedTuple):
    row: str
    """A layer's path, a variable's name, a line, or a name in brackets. Empty if not known."""
    phase: str = FORWARD
    scope: str = ""
    """The layer's name scope. An op whose name contains it needs no note of its owner."""
    is_counted: bool = False
    """Whether the owner is noted as one product, instead of op by op."""


class Product(NamedTuple):
    """A matrix product, a convolution or the like in a forward pass. The reader counts FLOPs."""

    row: str
    op: str
    """Its name, if no layer is known to have made it."""
    type: str
    inputs: tuple[Shape, ...]
    output: Shape = None
    options: str | tuple[int, ...] | None = None


class ModelNotes:
    """What is known about one graph, or one eager step. Its lists only grow."""

    def __init__(self) -> None:
        self.layers: list[Callable[[], Record]] = []
        self.ops: list[tuple[Owner, str]] = []
        """The ops whose names don't show their owner."""
        self.variables: list[tuple[str, int]] = []
        """The name and size of each variable that belongs to no layer."""
        self.loose: list[tuple[str, str]] = []
        """For an op or a top-level name scope without a layer: its variable, or the user's line."""
        self.equations: list[tuple[str, str]] = []
        """For each einsum of a session, whose trace has only the shapes."""
        self.lines: list[tuple[str, str]] = []
        """For an op of a function: the user's line that made it, or its forward op."""
        self._noted: set[object] = set()

    def is_new(self, key: object) -> bool:
        is_new = key not in self._noted
        self._noted.add(key)
        return is_new

    def has(self, key: object) -> bool:
        return key in self._noted

    def sizes(self) -> tuple[int, ...]:
        lists = self.layers, self.ops, self.variables, self.loose, self.equations, self.lines
        return tuple(len(each) for each in lists)

    def since(self, sizes: tuple[int, ...] = (0,) * 6) -> Record:
        ops: dict[tuple[str, str], list[str]] = {}
        for owner, name in self.ops[sizes[1] :]:
            ops.setdefault((owner.row, owner.phase), []).append(name)
        lines: dict[str, list[str]] = {}
        for name, where in self.lines[sizes[5] :]:
            lines.setdefault(where, []).append(name)
        return {
            "layers": [describe() for describe in self.layers[sizes[0] :]],
            "ops": [[*owner, names] for owner, names in ops.items()],
            "variables": dict(self.variables[sizes[2] :]),
            "loose": dict(self.loose[sizes[3] :]),
            **({"equations": dict(self.equations[sizes[4] :])} if self.equations else {}),
            **({"lines": lines} if lines else {}),
        }
