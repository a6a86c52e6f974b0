"""Joining a run's captures: dropping duplicates, aligning clocks and attributing ops to layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import polars as pl

from ..frameworks.tensorflow.dialect.ops import make_op
from ..model.collectives import Call
from ..model.dating import Evidence
from ..model.placement import Found, Place, place
from ..model.records import Holding, Layers, Process, Record, TracedStep, select
from ..model.rows import shallow
from ..model.runs import is_cluster_device
from ..model.trace import Counter, Lane, Op
from .contexts import Context, Contexts
from .extrapolation import to_whole_steps
from .indexer import StoredPart
from .parts import CaptureInfo
from .schemas import FLOPS_SCHEMA, OP_SCHEMA, TOTAL_SCHEMA, WINDOW_SCHEMA
from .spans import Placed, Spans
from .traffic import Traffic

# More chunks than this slow every query. With fewer, rechunking would only double the memory.
_CHUNKS = 2000


_Described = tuple[pl.DataFrame, list[Context], pl.DataFrame]
"""The table of ops, the contexts, and the table of FLOPs."""


class Traces(NamedTuple):
    windows: pl.DataFrame
    """With `host` and `source` in place of `process` and `warmup`."""
    ops: pl.DataFrame
    totals: pl.DataFrame
    spans: Spans
    counters: list[Counter]
    contexts: list[Context]
    flops: pl.DataFrame
    traffic: dict[int, Traffic]
    held: dict[int, list[Holding]]


class Earlier:
    """The slow results of the last join. While a log is being read, most hold for the next."""

    def __init__(self) -> None:
        self._totals: dict[StoredPart, tuple[Placed, pl.DataFrame]] = {}
        self._ops: tuple[object, _Described] | None = None

    def totals(self, placed: list[Placed]) -> list[pl.DataFrame]:
        def of(part: Placed) -> tuple[Placed, pl.DataFrame]:
            known = self._totals.get(part.stored)
            is_same = known and part.numbers_alike(known[0])
            return part, known[1] if known and is_same else part.translate(part.stored.totals())

        self._totals = {part.stored: of(part) for part in placed}
        return [table for _, table in self._totals.values()]

    def ops(self, inputs: object, describe: Callable[[], _Described]) -> _Described:
        if self._ops is None or self._ops[0] != inputs:
            self._ops = inputs, describe()
        return self._ops[1]


def captures_of(parts: Sequence[StoredPart]) -> list[CaptureInfo]:
    return [capture for stored in parts for capture in stored.part.captures]


def place_captures(
    parts: Sequence[StoredPart], evidence: Evidence
) -> tuple[list[Place], list[str]]:
    """A rank's traces stay on the clock of its own log, if there is one."""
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
                [] if evidence.logged else _calls(c),
            )
            for c in captures_of(parts)
        ],
        {"": evidence},
    )


def _calls(capture: CaptureInfo) -> list[Call]:
    sent = (call for one in capture.windows if one.traffic for call in one.traffic.calls)
    return [Call(name, start, start + ns) for name, start, ns, _, rank in sent if rank is None]


def join_traces(
    parts: Sequence[StoredPart],
    places: Sequence[Place],
    logs: Mapping[str, Sequence[Record]],
    earlier: Earlier,
) -> Traces:
    """Joins the captures in `parts` at their `places`. `logs` has the model records, by file."""
    found = captures_of(parts)
    rows: list[tuple[object, ...]] = []
    counters: dict[str, Counter] = {}
    contexts, context_of, notes = Contexts(logs), [], {}
    traffic: dict[int, Traffic] = {}
    held: dict[int, list[Holding]] = {}
    place_of: dict[int, tuple[int, int]] = {}  # its first window and its offset
    for at, host, offset, _, marks in sorted(places, key=lambda p: found[p.at].first + p.offset):
        capture = found[at]
        place_of[id(capture)] = len(rows), offset
        for window, mark in zip(capture.windows, marks, strict=True):
            times = mark.start + offset, mark.end + offset
            facts = mark.basis, window.input_after, window.device_busy, window.retraced
            marked = window.marked + offset
            origin = host, capture.origin.source
            context, note = contexts.find(capture.origin.source, *times)
            context_of.append(context)
            if window.traffic is not None:
                traffic[len(rows)] = window.traffic
            if note is not None:
                notes[len(rows)], held[len(rows)] = note, contexts.held(context, note)
            known = 1, context, note and note.batch_size, bool(note and note.begins_pass)
            repeats = note.micro_batches / max(note.traced_micro_batches, 1) if note else 1
            part = max(repeats, 1.0), 0, note and note.cut, window.peak
            rows.append(
                (len(rows), mark.kind, mark.number, *times, *facts, marked, *known, *part, *origin)
            )
        for counter in capture.counters:
            joined = counters.setdefault(counter.name, Counter(counter.name, [], []))
            joined.time.extend(time + offset for time in counter.time)
            joined.bytes.extend(counter.bytes)
    schema = {k: v for k, v in WINDOW_SCHEMA.items() if k not in ("process", "warmup")}
    schema |= {"host": pl.String(), "source": pl.String()}

    ops: dict[tuple[int, Op], int] = {}
    lanes: dict[Lane, int] = {}
    placed = _place(
        parts, place_of, context_of, ops, lanes, several_hosts=len({p.host for p in places}) > 1
    )
    records = [record for mine in logs.values() for record in mine]
    noted = {window: (context_of[window], note) for window, note in notes.items()}
    describe = partial(_describe_ops, list(ops), contexts, records, noted)
    with ThreadPoolExecutor(1, "steptime-totals") as thread:  # Polars works without the GIL
        reading = thread.submit(earlier.totals, placed)
        table, described, flops = earlier.ops((list(ops), logs, noted), describe)
    totals = reading.result()
    windows, sums = to_whole_steps(
        pl.DataFrame(rows, schema, orient="row").sort("start"),
        pl.concat([TOTAL_SCHEMA.to_frame(), *totals], rechunk=len(totals) > _CHUNKS),
        table,
    )
    return Traces(
        windows,
        table,
        sums,
        Spans(placed, list(lanes)),
        list(counters.values()),
        described,
        flops,
        traffic,
        held,
    )


def _place(
    parts: Sequence[StoredPart],
    place_of: dict[int, tuple[int, int]],
    context_of: list[int],
    ops: dict[tuple[int, Op], int],
    lanes: dict[Lane, int],
    several_hosts: bool,
) -> list[Placed]:
    op_numbers: dict[tuple[str, int], pl.Series] = {}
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
        mine = [None if window is None else context_of[window] for window in windows]
        distinct = sorted({context for context in mine if context is not None})
        if len(distinct) > 1:
            numbers = _by_context(stored, mine, distinct, ops)
        elif (key := (part.ops_key, distinct[0])) in op_numbers:
            numbers = op_numbers[key]
        else:
            each = [ops.setdefault((distinct[0], op), len(ops)) for op in stored.ops]
            numbers = op_numbers[key] = pl.Series(each, dtype=pl.UInt32)
        bases = [0 if one is None else distinct.index(one) * len(stored.ops) for one in mine]
        labelled = [
            Lane(f"{lane.device} [{host}]", lane.thread)
            if several_hosts and host and not is_cluster_device(lane.device)
            else lane
            for host, lane in part.lanes
        ]
        placed.append(
            Placed(
                stored,
                numbers,
                pl.Series(bases, dtype=pl.UInt32) if len(distinct) > 1 else None,
                pl.Series(windows, dtype=pl.UInt32),
                pl.Series(offsets, dtype=pl.Int64),
                pl.Series([lanes.setdefault(one, len(lanes)) for one in labelled], dtype=pl.UInt32),
                bounds,
            )
        )
    return placed


def _by_context(
    stored: StoredPart,
    context_of: list[int | None],
    distinct: list[int],
    ops: dict[tuple[int, Op], int],
) -> pl.Series:
    """Returns the run's numbers for a part's ops, context by context.

    Ops that did not run get 0.
    """
    own = stored.ops
    numbers = [0] * (len(own) * len(distinct))
    used = stored.spans().select("window", "op").vstack(stored.totals().select("window", "op"))
    used = used.select("op", context=pl.Series(context_of).gather(used["window"]))
    for op, context in used.drop_nulls().unique().sort("context", "op").iter_rows():
        at = distinct.index(context) * len(own) + op
        numbers[at] = ops.setdefault((context, own[op]), len(ops))
    return pl.Series(numbers, dtype=pl.UInt32)


def _describe_ops(
    ops: list[tuple[int, Op]],
    contexts: Contexts,
    records: Sequence[Record],
    notes: Mapping[int, tuple[int, TracedStep]],
) -> _Described:
    """`notes` has the context and the recorder's note, by window."""
    by_context: list[list[Op]] = [[] for _ in range(len(contexts))]
    for context, op in ops:
        by_context[context].append(op)
    maps, described = zip(*map(contexts.describe, range(len(contexts)), by_context), strict=True)
    classes = {one.path: one.class_name for r in select(records, Layers) for one in r.layers}
    # JAX's own profile has whole paths.
    home = next((f"{one.directory}/" for one in select(records, Process) if one.directory), "")
    rows = []
    for context, op in ops:
        layer, phase = maps[context].attribute(op)
        facts = described[context].layers.get(layer)
        class_name = (facts and facts.class_name) or classes.get(layer)
        owner = shallow(layer), phase.value, op.category, class_name, op.inferred
        counted = described[context].flops.get(op, op.flops)
        where = maps[context].where(op).removeprefix(home)
        details = op.stage, "\n".join(op.inputs), op.shapes, counted, op.kernel, where or None
        rows.append((op.name, op.type, *owner, *details))
    flops = []
    for window, (context, note) in notes.items():
        row_of = maps[context].attribute
        flops += [(window, row, count) for row, count in note.flops.items()]
        flops += [(window, row_of(make_op(op, "MatMul"))[0], n) for op, n in note.op_flops.items()]
    return (
        pl.DataFrame(rows, OP_SCHEMA, orient="row"),
        list(described),
        pl.DataFrame(flops, FLOPS_SCHEMA, orient="row"),
    )
