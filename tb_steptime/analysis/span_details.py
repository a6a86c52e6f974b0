"""One span: what it is, what feeds it, and finding the next that matches a search."""

from __future__ import annotations

from typing import Any

import polars as pl
from msgspec import Struct
from msgspec.structs import asdict

from ..dialects.tensorflow.ops import producer_of
from ..model.ops import Phase
from ..model.roles import Role
from ..store.run import Run
from .layers import ROLE, with_ops
from .timeline import device_lane_id, layer_lane_id, matching_ops

_CONSUMERS = 20


class Place(Struct, frozen=True):
    id: int
    name: str
    start: float
    duration: float
    depth: int
    lane: str
    layer_lane: str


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


def _place(run: Run, span: dict[str, Any]) -> Place:
    return Place(
        span["id"],
        span["name"],
        run.seconds(span["start"]),
        span["duration"] / 1e9,
        span["depth"],
        device_lane_id(run, span["lane"]),
        layer_lane_id(span["layer"]),
    )


def detail(run: Run, span_id: int) -> SpanDetail | None:
    step = run.spans.around(span_id)
    if step is None:
        return None
    step = with_ops(run, step, "name", "layer", "inputs").sort("start")
    span = step.filter(pl.col("id") == span_id).row(0, named=True)
    op = run.ops.row(span["op"], named=True)
    graph = step.filter(ROLE.is_in([Role.OP, Role.LAUNCH]))

    inputs = []
    for name in filter(None, op["inputs"].split("\n")):
        made = graph.filter(pl.col("name") == producer_of(name), pl.col("start") <= span["start"])
        inputs.append(Input(name, _place(run, made.row(-1, named=True)) if len(made) else None))
    readers = graph.filter(
        pl.col("start") >= span["start"], pl.col("inputs").str.contains(op["name"], literal=True)
    ).unique("op", keep="first", maintain_order=True)
    consumers = [
        _place(run, reader)
        for reader in readers.iter_rows(named=True)
        if op["name"] in map(producer_of, reader["inputs"].split("\n"))
    ]
    in_step = pl.col("window") == span["window"]
    # A profile lists memory by op, apart from the spans.
    size = span["bytes"] or run.totals.filter(in_step, pl.col("op") == span["op"])["bytes"].sum()
    owned = op["type"] and span["role"] not in (Role.FUNCTION, Role.OTHER)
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
        consumers=consumers[:_CONSUMERS],
    )


def find(run: Run, search: str, after: float | None, backwards: bool) -> SpanDetail | None:
    """The first match that starts after a time, or before it; wraps round."""
    ops = matching_ops(run, None, search).arg_true()
    edge = run.end + 1 if backwards else run.start - 1
    for time in (edge if after is None else run.time(after), edge):
        beyond = pl.col("start") < time if backwards else pl.col("start") > time
        for spans in run.spans.of_ops(ops, time, backwards):
            if len(found := spans.filter(beyond).sort("start", descending=backwards)):
                return detail(run, found["id"][0])
    return None
