"""What a traced step ran: its layers, the owners of its ops, its products and its batch size."""

from __future__ import annotations

import itertools
import weakref
from collections import Counter, deque
from typing import Callable

from ..base.guard import guarded
from ..base.model import FORWARD, Holding, ModelNotes, Product, Record
from .journal import Journal

_MOST_REMEMBERED = 16  # a script may have new shapes in every step


censuses: list[Callable[[], list[Holding]]] = []
"""Each counts the memory that a library holds from step to step."""


class Contents:
    """Filled in by adapters while a traced step runs. Costly work is deferred to `counters`."""

    def __init__(self) -> None:
        self.eager = ModelNotes()
        self.graphs: list[ModelNotes] = []
        self.products: Counter[Product] = Counter()
        self.counters: list[Callable[[Contents], None]] = []
        """Callbacks that run after the trace has ended."""
        self.holdings: list[Holding] = []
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
        self._recent: deque[tuple[int, Record]] = deque(maxlen=_MOST_REMEMBERED)

    def write(self, contents: Contents, **step: object) -> None:
        for count in contents.counters:
            count(contents)
        models = [self._graph(notes) for notes in contents.graphs if any(notes.sizes())]
        if any(contents.eager.sizes()):
            models.append(self._once("model", contents.eager.since()))
        products = [(times, *product) for product, times in contents.products.items()]
        held = list(contents.holdings)
        for census in censuses:
            with guarded():
                held += census()
        self._journal.write(
            "traced_step",
            held=self._once("held", {"holdings": held}) if held else None,
            models=list(dict.fromkeys(models)),
            products=self._once("products", {"products": products}) if products else None,
            batch_size=contents.batch_size,
            **step,
            **contents.part(),
        )

    def _once(self, type: str, facts: Record) -> int:
        """The id of a record, which is written unless it is the same as a recent one."""
        for number, recent in self._recent:
            if recent == facts:
                return number
        number = next(self._ids)
        self._journal.write(type, id=number, **facts)
        self._recent.append((number, facts))
        return number

    def _graph(self, notes: ModelNotes) -> int:
        number, sizes = self._written.get(notes) or (next(self._ids), ModelNotes().sizes())
        if sizes != notes.sizes():
            self._written[notes] = number, notes.sizes()
            self._journal.write("model", id=number, **notes.since(sizes))
        return number
