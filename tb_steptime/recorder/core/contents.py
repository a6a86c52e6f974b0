"""What a traced step ran: its layers, the owners of its ops, its FLOPs and its batch size."""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING, Callable, Dict, Optional

from .event_file import Record
from .journal import Journal
from .owners import FORWARD, Owner

if TYPE_CHECKING:
    from .steps import Step

Flops = Dict[str, Optional[int]]
"""FLOPs by row. None if one of the row's ops has an unknown size."""


def add_flops(flops: Flops, row: str, more: int | None) -> None:
    before = flops.get(row, 0)
    flops[row] = None if before is None or more is None else before + more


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
        self._noted: set[object] = set()

    def is_new(self, key: object) -> bool:
        is_new = key not in self._noted
        self._noted.add(key)
        return is_new

    def has(self, key: object) -> bool:
        return key in self._noted

    def sizes(self) -> tuple[int, ...]:
        return len(self.layers), len(self.ops), len(self.variables), len(self.loose)

    def since(self, sizes: tuple[int, ...]) -> Record:
        ops: dict[tuple[str, str], list[str]] = {}
        for owner, name in self.ops[sizes[1] :]:
            ops.setdefault((owner.row, owner.phase), []).append(name)
        return {
            "layers": [describe() for describe in self.layers[sizes[0] :]],
            "ops": [[*owner, names] for owner, names in ops.items()],
            "variables": dict(self.variables[sizes[2] :]),
            "loose": dict(self.loose[sizes[3] :]),
        }


class Contents:
    """Filled in by adapters while a traced step runs. Costly work is deferred to `counters`."""

    def __init__(self) -> None:
        self.eager = ModelNotes()
        self.graphs: list[ModelNotes] = []
        self.flops: Flops = {}
        self.op_flops: Flops = {}
        """FLOPs by op name, for the graph ops that no layer made."""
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

    def write(self, step: Step) -> None:
        contents = step.contents
        for count in contents.counters:
            count(contents)
        models = [self._graph(notes) for notes in contents.graphs if any(notes.sizes())]
        if any(contents.eager.sizes()):
            facts = contents.eager.since((0, 0, 0, 0))
            if facts != self._eager[1]:
                self._eager = next(self._ids), facts
                self._journal.write("model", id=self._eager[0], **facts)
            models.append(self._eager[0])
        self._journal.write(
            "traced_step",
            start=step.start,
            duration_ns=step.duration,
            models=list(dict.fromkeys(models)),
            flops=contents.flops,
            op_flops=contents.op_flops,
            batch_size=contents.batch_size,
            begins_pass=step.begins_pass,
            **contents.part(),
        )

    def _graph(self, notes: ModelNotes) -> int:
        number, sizes = self._written.get(notes) or (next(self._ids), (0, 0, 0, 0))
        if sizes != notes.sizes():
            self._written[notes] = number, notes.sizes()
            self._journal.write("model", id=number, **notes.since(sizes))
        return number
