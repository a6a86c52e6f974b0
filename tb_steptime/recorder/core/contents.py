"""What a traced step ran: its layers, the owners of its ops, its products and its batch size."""

from __future__ import annotations

import itertools
import weakref
from collections import Counter
from typing import TYPE_CHECKING, Callable, NamedTuple, Optional, Tuple

from .event_file import Record
from .journal import Journal
from .owners import FORWARD, Owner

if TYPE_CHECKING:
    from .steps import Step

_MOST_REMEMBERED = 16  # lists of products; a script may have new shapes in every step
_NOTHING = (0,) * 5

Shape = Optional[Tuple[int, ...]]
"""None unless every size is known."""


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
        self._noted: set[object] = set()

    def is_new(self, key: object) -> bool:
        is_new = key not in self._noted
        self._noted.add(key)
        return is_new

    def has(self, key: object) -> bool:
        return key in self._noted

    def sizes(self) -> tuple[int, ...]:
        lists = self.layers, self.ops, self.variables, self.loose, self.equations
        return tuple(len(each) for each in lists)

    def since(self, sizes: tuple[int, ...]) -> Record:
        ops: dict[tuple[str, str], list[str]] = {}
        for owner, name in self.ops[sizes[1] :]:
            ops.setdefault((owner.row, owner.phase), []).append(name)
        return {
            "layers": [describe() for describe in self.layers[sizes[0] :]],
            "ops": [[*owner, names] for owner, names in ops.items()],
            "variables": dict(self.variables[sizes[2] :]),
            "loose": dict(self.loose[sizes[3] :]),
            **({"equations": dict(self.equations[sizes[4] :])} if self.equations else {}),
        }


class Contents:
    """Filled in by adapters while a traced step runs. Costly work is deferred to `counters`."""

    def __init__(self) -> None:
        self.eager = ModelNotes()
        self.graphs: list[ModelNotes] = []
        self.products: Counter[Product] = Counter()
        self.counters: list[Callable[[Contents], None]] = []
        """Callbacks that run after the trace has ended."""
        self.batch_size: int | None = None
        self.micro_batches = self.traced_micro_batches = 1
        self.cut: str | None = None
        """The phase at which the trace ended, if that was before the step did."""

    def part(self) -> Record:
        """Says which part of the step was traced, unless all of it was."""
        traced = self.traced_micro_batches
        if self.cut or not traced:
            return {"cut": self.cut or FORWARD}
        if traced < self.micro_batches:
            return {"micro_batches": self.micro_batches, "traced_micro_batches": traced}
        return {}


class ContentsWriter:
    """Writes each model's notes once, and later only the additions."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._ids = journal, itertools.count(1)
        self._written: weakref.WeakKeyDictionary[ModelNotes, tuple[int, tuple[int, ...]]]
        self._written = weakref.WeakKeyDictionary()
        self._eager: tuple[int, Record] = (0, {})
        self._products: dict[object, int] = {}

    def write(self, step: Step) -> None:
        contents = step.contents
        for count in contents.counters:
            count(contents)
        models = [self._graph(notes) for notes in contents.graphs if any(notes.sizes())]
        if any(contents.eager.sizes()):
            facts = contents.eager.since(_NOTHING)
            if facts != self._eager[1]:
                self._eager = next(self._ids), facts
                self._journal.write("model", id=self._eager[0], **facts)
            models.append(self._eager[0])
        self._journal.write(
            "traced_step",
            start=step.start,
            duration_ns=step.duration,
            models=list(dict.fromkeys(models)),
            products=self._listed(contents.products),
            batch_size=contents.batch_size,
            begins_pass=step.begins_pass,
            **contents.part(),
        )

    def _listed(self, products: Counter[Product]) -> int | None:
        rows = tuple((times, *product) for product, times in products.items())
        if rows and rows not in self._products:
            if len(self._products) >= _MOST_REMEMBERED:
                self._products.clear()
            self._products[rows] = next(self._ids)
            self._journal.write("products", id=self._products[rows], products=rows)
        return self._products.get(rows)

    def _graph(self, notes: ModelNotes) -> int:
        number, sizes = self._written.get(notes) or (next(self._ids), _NOTHING)
        if sizes != notes.sizes():
            self._written[notes] = number, notes.sizes()
            self._journal.write("model", id=number, **notes.since(sizes))
        return number
