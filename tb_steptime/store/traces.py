"""Joining a run's captures: each once, on one clock, with their ops attributed to layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from ..dialects.layers import LayerMap
from ..dialects.tensorflow.layers import known_scopes
from ..model.dating import Evidence
from ..model.placement import Found, Place, place
from ..model.records import Layers, Record, select
from ..model.runs import is_cluster_device
from ..model.trace import Counter, Lane, Op
from .indexer import StoredPart
from .parts import CaptureInfo
from .schemas import OP_SCHEMA, TOTAL_SCHEMA, WINDOW_SCHEMA
from .spans import Placed, Spans

_CHUNKS = 2000  # more than this slow every query; copying fewer would only double the memory


class Traces(NamedTuple):
    windows: pl.DataFrame
    """With `host` and `source` in place of `process` and `warmup`."""
    ops: pl.DataFrame
    totals: pl.DataFrame
    spans: Spans
    counters: list[Counter]


def captures_of(parts: Sequence[StoredPart]) -> list[CaptureInfo]:
    return [capture for stored in parts for capture in stored.part.captures]


def place_captures(
    parts: Sequence[StoredPart], evidence: Evidence
) -> tuple[list[Place], list[str]]:
    return place(
        [
            Found(
                c.origin.source,
                "",
                c.origin.host,
                c.form,
                c.fingerprint,
                c.first,
                c.last,
                c.origin.clock,
                [window.mark for window in c.windows],
            )
            for c in captures_of(parts)
        ],
        {"": evidence},
    )


def join_traces(
    parts: Sequence[StoredPart], places: Sequence[Place], records: Sequence[Record]
) -> Traces:
    """`places` are for the captures in `parts`; `records` tell the model's real layers."""
    found = captures_of(parts)
    rows: list[tuple[object, ...]] = []
    counters: dict[str, Counter] = {}
    place_of: dict[int, tuple[int, int]] = {}  # its first window and its offset
    for at, host, offset, _, marks in sorted(places, key=lambda p: found[p.at].first + p.offset):
        capture = found[at]
        place_of[id(capture)] = len(rows), offset
        for window, mark in zip(capture.windows, marks, strict=True):
            times = mark.start + offset, mark.end + offset
            facts = mark.basis, window.input_after, window.device_busy, window.retraced
            origin = host, capture.origin.source
            rows.append((len(rows), mark.kind, mark.number, *times, *facts, *origin))
        for counter in capture.counters:
            joined = counters.setdefault(counter.name, Counter(counter.name, [], []))
            joined.time.extend(time + offset for time in counter.time)
            joined.bytes.extend(counter.bytes)
    schema = {k: v for k, v in WINDOW_SCHEMA.items() if k not in ("process", "warmup")}
    schema |= {"host": pl.String(), "source": pl.String()}

    ops: dict[Op, int] = {}
    lanes: dict[Lane, int] = {}
    placed = _place(parts, place_of, ops, lanes, several_hosts=len({p.host for p in places}) > 1)
    totals = [part.translate(part.stored.totals()) for part in placed]
    return Traces(
        pl.DataFrame(rows, schema, orient="row").sort("start"),
        _describe_ops(list(ops), records),
        pl.concat([TOTAL_SCHEMA.to_frame(), *totals], rechunk=len(totals) > _CHUNKS),
        Spans(placed, list(lanes)),
        list(counters.values()),
    )


def _place(
    parts: Sequence[StoredPart],
    place_of: dict[int, tuple[int, int]],
    ops: dict[Op, int],
    lanes: dict[Lane, int],
    several_hosts: bool,
) -> list[Placed]:
    op_numbers: dict[str, pl.Series] = {}
    placed = []
    for stored in parts:
        part = stored.part
        windows: list[int | None] = []
        offsets, bounds = [], []
        for capture in part.captures:
            first, offset = place_of.get(id(capture), (None, 0))
            windows += [None if first is None else first + i for i in range(len(capture.windows))]
            offsets += [offset] * len(capture.windows)
            if first is not None:
                bounds.append((capture.first + offset, capture.last + offset))
        if not bounds:
            continue
        if part.ops_key not in op_numbers:
            numbers = [ops.setdefault(op, len(ops)) for op in stored.ops]
            op_numbers[part.ops_key] = pl.Series(numbers, dtype=pl.UInt32)
        labelled = [
            Lane(f"{lane.device} [{host}]", lane.thread)
            if several_hosts and host and not is_cluster_device(lane.device)
            else lane
            for host, lane in part.lanes
        ]
        placed.append(
            Placed(
                stored,
                op_numbers[part.ops_key],
                pl.Series(windows, dtype=pl.UInt32),
                pl.Series(offsets, dtype=pl.Int64),
                pl.Series([lanes.setdefault(one, len(lanes)) for one in labelled], dtype=pl.UInt32),
                bounds,
            )
        )
    return placed


def _describe_ops(ops: list[Op], records: Sequence[Record]) -> pl.DataFrame:
    layers = LayerMap(ops, known_scopes(records))
    classes = {one.path: one.class_name for r in select(records, Layers) for one in r.layers}
    rows = []
    for op in ops:
        layer, phase = layers.attribute(op)
        owner = layer, phase.value, op.category, classes.get(layer), op.inferred
        rows.append((op.name, op.type, *owner, op.stage, "\n".join(op.inputs), op.shapes))
    return pl.DataFrame(rows, OP_SCHEMA, orient="row")
