"""The interface that every dialect implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..model.trace import Lane, Op, Trace

if TYPE_CHECKING:
    from ..model.intervals import Ints


class Clues(NamedTuple):
    """The features of a Chrome trace that identify its producer."""

    processes: Collection[str]
    header: Collection[str]
    """The top-level keys beside `traceEvents`."""
    names: Collection[str]
    category: object
    """The category of one of the trace's spans."""


class Links:
    """Collects the links between a Chrome trace's spans from their arguments."""

    arguments: tuple[str, ...] = ()
    """`note` is called for the spans that have any of these, and may be given no others."""

    def note(self, span: int, op: Op, args: Mapping[str, Any]) -> None:
        pass

    def note_instant(self, lane: int, time: int, name: str, args: Mapping[str, Any]) -> None:
        pass

    def apply(self, trace: Trace) -> None:
        """Called once, when all spans have been noted."""


class Dialect(ABC):
    name: str
    is_one_step = False
    """Whether each capture is one step. An op's spans then share their arguments, even `bytes`."""
    op_arguments: tuple[str, ...] | None = None
    """Set if `op` reads only these arguments, and not the lane."""
    step_markers: tuple[str, ...] = ()
    """A span whose name is one of these and a number marks that step."""
    marks_by_arguments = True
    """Whether a span's arguments can make it a step's marker. Looking at them all takes time."""
    call_markers: tuple[str, ...] = ()
    """A span whose name starts with one of these is a call of a compiled function."""

    @abstractmethod
    def recognises(self, clues: Clues) -> bool: ...

    @abstractmethod
    def op(self, lane: Lane, name: str, category: object, args: Mapping[str, Any]) -> Op:
        """Returns the op that a span of a Chrome trace executes."""

    def links(self) -> Links:
        return Links()

    @abstractmethod
    def roles(self, trace: Trace) -> Ints:
        """Returns the `Role` of each span. May add ops to the trace and drop bookkeeping spans."""

    @abstractmethod
    def kind_of(self, ops: Iterable[Op]) -> str:
        """Infers a step's kind from the ops that it executes."""

    def kind_by_names(self, names: Collection[str]) -> str | None:
        """A capture's kind, if its spans' names tell. That spares decoding them again."""
        return None

    def compiles(self, trace: Trace) -> list[tuple[int, str]]:
        """Returns the time and name of each function that was traced or compiled, in time order."""
        return []
