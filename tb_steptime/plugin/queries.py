"""What the routes take. Times are in seconds since the run began."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct, field

from ..analysis import layers, timeline
from ..analysis.selection import Stretch
from ..errors import StepTimeError
from ..merger.jobs import Align

_Query = TypeVar("_Query", bound=Struct)
Number = Annotated[float, Meta(ge=-1e9, le=1e9)]  # a larger time would not fit in nanoseconds
Id = Annotated[int, Meta(ge=0, le=10**18)]


def parse(arguments: Mapping[str, str], kind: type[_Query]) -> _Query:
    """An empty argument counts as absent."""
    try:
        return msgspec.convert({k: v for k, v in arguments.items() if v}, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).removesuffix("`").partition(" - at `$.")
        if get_origin(wanted := get_type_hints(kind).get(name)) is Literal:
            cause = f"must be one of {', '.join(get_args(wanted))}"
        raise StepTimeError(f"{name}: {cause}" if name else str(error)) from None


class Nothing(Struct):
    pass


class OfRun(Struct):
    run: str


class Selection(OfRun, kw_only=True):
    start: Number | None = field(default=None, name="from")
    end: Number | None = field(default=None, name="to")

    def __post_init__(self) -> None:
        if self.start is not None and self.end is not None and self.end < self.start:
            raise ValueError("to lies before from")

    @property
    def stretch(self) -> Stretch:
        return Stretch(self.start, self.end)


class Neighbour(OfRun):
    at: Number = 0
    backwards: bool = False


class Steps(Selection):
    points: Number = 1000


class LayerSeries(OfRun):
    metric: Literal["op", "wall"] = "op"
    layer: str | None = None


class Layers(Selection, kw_only=True):
    group: layers.Grouping = "layer"


class Ops(Layers):
    name: str


class OpMatches(Layers):
    search: str


class Save(OfRun):
    id: Id


class Timeline(Selection):
    resolution: Number | None = None
    """Seconds per pixel. Shorter spans are merged into blocks."""
    group: timeline.Grouping = "device"
    layer: str | None = None
    search: str | None = None


class Span(OfRun):
    """Ids change when a run gains files, so `start` and `name` win if they are given."""

    id: Id
    start: Number | None = None
    name: str = ""


class Find(OfRun):
    search: str
    after: Number | None = None
    backwards: bool = False
    id: Id | None = None


class Compare(OfRun):
    base: str


class Trace(Selection):
    format: Literal["json", "json.gz", "pftrace"] = "json"
    align: Align = "keep"
