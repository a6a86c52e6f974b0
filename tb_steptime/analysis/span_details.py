"""One span: what it is, which spans it is linked to, and finding the next match of a search."""

from __future__ import annotations

from typing import Any

import polars as pl
from msgspec import Struct
from msgspec.structs import asdict, replace

from ..frameworks.tensorflow.dialect.ops import producer_of
from ..model.ops import Phase
from ..model.roles import Role
from ..store.run import Run
from ..store.schemas import END
from .layers import ROLE, with_ops
from .selection import Stretch, sample
from .timeline import HAS_LAYER, Sought, device_lane_id, layer_lane_id

Span = dict[str, Any]

_START = pl.col("start")
_LAUNCHED = pl.when(pl.col("queued") >= 0).then(_START - pl.col("queued"))
_SLACK = 1000  # nanoseconds that a link's time may be off
_NO_INPUTS = (
    "This trace does not record the inputs of ops. Only TensorFlow's session traces "
    "(RunMetadata and timelines) do."
)


class Place(Struct, frozen=True):
    id: int
    name: str
    start: float
    duration: float
    depth: int
    lane: str
    layer_lane: str | None


class Input(Struct, frozen=True):
    name: str
    span: Place | None


class SpanDetail(Place, frozen=True):
    type: str
    layer: str | None
    phase: str | None
    inferred: bool
    device: str
    step: int | None
    bytes: int | None
    shapes: str | None
    inputs: list[Input]
    consumers: list[Place]
    kernel: str | None
    """A kernel's own name, if `name` is that of its op."""
    launch: Place | None
    kernels: list[Place]
    note: str | None
    rank: int | None = None
    matches: int | None = None
    """From `find`: this is match number `rank` of `matches` in its traced step."""


def _place(run: Run, span: Span, by_kernel: bool = False) -> Place:
    return Place(
        span["id"],
        (by_kernel and span["kernel"]) or span["name"],
        run.seconds(span["start"]),
        span["duration"] / 1e9,
        span["depth"],
        device_lane_id(run, span["lane"]),
        layer_lane_id(span["layer"], span["role"] == Role.LAUNCH) if span["owned"] else None,
    )


class _Step:
    """The spans of one traced step, and the links between them."""

    def __init__(self, run: Run, spans: pl.DataFrame) -> None:
        spans = with_ops(run, spans, "name", "type", "layer", "inputs", "kernel")
        self.spans = spans.with_columns(owned=HAS_LAYER).sort("start", "id")
        self._graph = self.spans.filter(ROLE.is_in([Role.OP, Role.LAUNCH]))
        self._launches = self.spans.filter(ROLE == Role.LAUNCH)
        self._kernels = self.spans.filter(ROLE == Role.KERNEL).with_columns(launched=_LAUNCHED)

    def launch_of(self, kernel: Span) -> Span | None:
        """Returns the host op that was running at a kernel's launch, or the last with its name."""
        named = pl.col("name") == kernel["name"]
        if kernel["queued"] < 0:
            found = self._launches.filter(named, kernel["start"] >= _START)
        else:
            time = kernel["start"] - kernel["queued"]
            found = self._launches.filter(time >= _START, time <= END).sort(named, "start")
        return found.row(-1, named=True) if len(found) else None

    def kernels_of(self, span: Span) -> list[Span]:
        launched = pl.col("launched")
        if span["role"] == Role.OTHER:  # such as `cudaLaunchKernel`
            is_call = "launch" in span["name"].lower() or span["name"].startswith("cu")
            return self._kernels.filter(launched == span["start"]).to_dicts() if is_call else []
        if span["role"] != Role.LAUNCH:
            return []
        during = launched.is_between(span["start"], span["start"] + span["duration"])
        later = (pl.col("name") == span["name"]) & (span["start"] <= _START)
        candidates = self._kernels.filter(during.fill_null(later)).to_dicts()
        return [one for one in candidates if (self.launch_of(one) or {}).get("id") == span["id"]]

    def producer(self, tensor: str, reader: Span) -> Span | None:
        made = self._graph.filter(pl.col("name") == producer_of(tensor), reader["start"] >= _START)
        return made.row(-1, named=True) if len(made) else None

    def consumers(self, span: Span) -> list[Span]:
        readers = self._graph.filter(
            span["start"] <= _START, pl.col("inputs").str.contains(span["name"], literal=True)
        ).unique("op", keep="first", maintain_order=True)
        return [
            reader
            for reader in readers.iter_rows(named=True)
            if span["name"] in map(producer_of, reader["inputs"].split("\n"))
        ]


def detail(run: Run, span_id: int) -> SpanDetail | None:
    spans = run.spans.around(span_id)
    if spans is None:
        return None
    step = _Step(run, spans)
    span = step.spans.filter(pl.col("id") == span_id).row(0, named=True)
    op = run.ops.row(span["op"], named=True)
    launch = step.launch_of(span) if span["role"] == Role.KERNEL else None
    node = launch or span  # the data flow is recorded on the host's side

    def linked(other: Span, which: int) -> Place:
        """Returns the span to link to. For a kernel, that is one of the other op's kernels."""
        return _place(run, ((launch and step.kernels_of(other)) or [other])[which])

    inputs = [
        Input(name, linked(made, -1) if (made := step.producer(name, node)) else None)
        for name in filter(None, node["inputs"].split("\n"))
    ]
    in_step = pl.col("window") == span["window"]
    # A profile lists memory by op, apart from the spans.
    size = span["bytes"] or run.totals.filter(in_step, pl.col("op") == span["op"])["bytes"].sum()
    owned = span["owned"]
    return SpanDetail(
        **asdict(_place(run, span)),
        type=op["type"],
        layer=op["layer"] if owned else None,
        phase=Phase(op["phase"]).name.lower() if owned and op["phase"] else None,
        inferred=op["inferred"],
        device=run.spans.lanes[span["lane"]].device,
        step=next(iter(run.windows.filter(in_step)["number"]), None),
        bytes=int(size) or None,
        shapes=op["shapes"] or None,
        inputs=inputs,
        consumers=[linked(reader, 0) for reader in step.consumers(node)],
        kernel=op["kernel"] or None,
        launch=_place(run, launch) if launch else None,
        kernels=[_place(run, one, by_kernel=True) for one in step.kernels_of(span)],
        note=_NO_INPUTS if owned and (step.spans["inputs"] == "").all() else None,
    )


def locate(run: Run, span_id: int, start: float, name: str) -> int | None:
    """The current id of a span from a link. Ids change when a run gains files."""
    time = run.time(start)
    for spans in run.spans.exactly(time - _SLACK, time + _SLACK):
        near = with_ops(run, spans, "name", "kernel").with_columns(off=(_START - time).abs())
        found = near.filter(
            pl.any_horizontal(pl.col("name", "kernel") == name), pl.col("off") <= _SLACK
        )
        if len(found):
            return int(found.sort(pl.col("id") != span_id, ROLE == Role.REPEAT, "off")["id"][0])
    return None


def find(
    run: Run, sought: Sought, after: float | None, backwards: bool, span_id: int | None = None
) -> SpanDetail | None:
    """The next match after a time, or before it. Wraps around.

    Matches that start together are in the order of their ids; `span_id` is the current one.
    """
    ops, is_match = sought.among(run)
    edge = run.end + 1 if backwards else run.start - 1
    for time in (edge if after is None else run.time(after), edge):
        beyond = time > _START if backwards else time < _START
        if span_id is not None:
            beyond |= (time == _START) & (
                pl.col("id") < span_id if backwards else pl.col("id") > span_id
            )
        best = run.spans.next_of_ops(ops, time, backwards, is_match & beyond)
        if best is not None:
            return _as_match(run, best, is_match)
    return None


def first_counted(run: Run, sought: Sought, stretch: Stretch) -> SpanDetail | None:
    """The first match in the traced steps of a selection's layer table."""
    ops, is_match = sought.among(run)
    windows = sample(run, stretch).windows
    counted = pl.col("window").is_in(windows["window"].implode())
    best = run.spans.next_of_ops(ops, run.start, False, is_match & counted)
    return None if best is None else _as_match(run, best, is_match)


def _as_match(run: Run, span_id: int, is_match: pl.Expr) -> SpanDetail:
    found, step = detail(run, span_id), run.spans.around(span_id)
    assert found is not None and step is not None
    ids = step.filter(is_match).sort("start", "id")["id"].to_list()
    return replace(found, rank=ids.index(span_id) + 1, matches=len(ids))
