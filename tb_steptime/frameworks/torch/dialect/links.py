"""Kineto: tying ops to their modules, kernels to the ops that launched them, and memory to both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from ....dialects.dialect import Links
from ....dialects.kernels import UNTYPED
from ....dialects.lanes import is_stream
from ....model.codes import distinct, first_rows
from ....model.intervals import Ints, Mask
from ....model.ops import Phase
from ....model.roles import holders, where_op
from ....model.rows import PAUSE
from ....model.trace import Lane, Op, Trace
from .allocations import Allocations
from .names import BYTES, COMPILED, FREED, LINE, ON_DEVICE, is_layer_call
from .owners import Owners


class TorchLinks(Links):
    arguments = ("correlation", "Sequence number")

    def __init__(self) -> None:
        self._launches: dict[str, int] = {}
        self._kernels: dict[int, str] = {}
        self._sequence: dict[int, str] = {}
        self._memory = Allocations()

    def note(self, span: int, op: Op, args: Mapping[str, Any]) -> None:
        if "correlation" in args:
            if op.type:
                self._kernels[span] = str(args["correlation"])
            else:
                self._launches[str(args["correlation"])] = span
        elif "Sequence number" in args:
            self._sequence[span] = str(args["Sequence number"])

    def note_instant(self, lane: int, time: int, name: str, args: Mapping[str, Any]) -> None:
        if name == "[memory]":
            self._memory.note(lane, time, args)

    def apply(self, trace: Trace) -> None:
        kernels = where_op(trace, lambda op: op.type in ON_DEVICE)
        _name_streams(trace, kernels)
        kernels[list(self._kernels)] = True
        marks = where_op(trace, lambda op: op.name == LINE)
        freed = where_op(trace, lambda op: op.name == FREED)
        owners = Owners(trace, ~kernels & ~marks & ~freed, marks, self._sequence)
        for span, layer in zip(*owners.outputs, strict=True):
            size = trace.ops[trace.op[span]].shapes
            if size.isdecimal() and len(size) < 18:
                trace.bytes[layer] += int(size)
        notes = marks | freed | where_op(trace, lambda op: op.name == BYTES)
        host_ops = where_op(trace, lambda op: op.type) & ~kernels & ~owners.is_container
        table = {op: index for index, op in enumerate(trace.ops)}
        described = _describe(trace, owners, kernels, table)
        self._tie_kernels(trace, owners, host_ops, described, table)
        self._memory.apply(trace, host_ops, freed, described)
        rows = []
        for span, start, end in owners.pauses:
            layer, phase = owners.of(span)
            line = owners.lines[owners.line_at(trace.lane[span], (start + end) // 2)]
            own = Op(PAUSE, PAUSE, layer=layer, phase=phase, where=line)
            pause = table.setdefault(own, len(table))
            rows.append((trace.lane[span], pause, start, end - start, 0))
        added = np.array(rows, dtype=np.int64).reshape(-1, 5).T
        trace.op, trace.ops = described, list(table)
        for name, column in zip(("lane", "op", "start", "duration", "bytes"), added, strict=True):
            setattr(trace, name, np.concatenate([getattr(trace, name), column]))
        trace.keep(np.append(~notes, np.ones(len(rows), dtype=bool)))

    def _tie_kernels(
        self, trace: Trace, owners: Owners, host_ops: Mask, described: Ints, table: dict[Op, int]
    ) -> None:
        if not self._kernels:
            return
        owner, ops = holders(trace, host_ops, outermost=True), list(table)
        for span, correlation in self._kernels.items():
            launch, kernel = self._launches.get(correlation), trace.ops[trace.op[span]]
            if launch is None:
                continue
            trace.launches[span] = int(trace.start[launch])
            if kernel.type == UNTYPED and owner[launch] >= 0:
                own = replace(ops[described[owner[launch]]], kernel=kernel.name)
                own = replace(own, name=kernel.name, type=UNTYPED) if own.type == COMPILED else own
                described[span] = table.setdefault(own, len(table))
            elif kernel.type == UNTYPED:  # an extension launches its kernels outside any op
                layer, phase = owners.of(launch)
                own = replace(kernel, layer=layer, phase=phase, where=owners.where(launch))
                described[span] = table.setdefault(own, len(table))


def _name_streams(trace: Trace, kernels: Mask) -> None:
    """A lane that holds kernels is a GPU's stream, also in a trace that does not say so."""
    for at in np.unique(trace.lane[kernels]).tolist():
        if not is_stream(lane := trace.lanes[at]):
            gpu, stream = (name.rpartition(" ")[2] for name in (lane.device, lane.thread))
            device = lane.device if "(GPU " in lane.device else f"{lane.device} (GPU {gpu})"
            trace.lanes[at] = Lane(device, f"stream {stream}")


def _describe(trace: Trace, owners: Owners, kernels: Mask, table: dict[Op, int]) -> Ints:
    """The op of each span, now with its layer, phase, line and FLOPs, as an index into `table`."""
    host = np.flatnonzero(~kernels)
    flops = np.zeros(len(host), np.int64)
    counted = np.flatnonzero(owners.flops[host])
    flops[counted] = 1 + distinct(owners.flops[host[counted]])[1]
    facts = (owners.layer[host] * len(Phase) + owners.phase[host]) * 2 + owners.is_container[host]
    facts = facts * len(owners.lines) + owners.line[host]
    # Renumbered after each column, so that the combined key cannot overflow.
    alike = distinct(distinct(facts)[1] * (flops.max(initial=0) + 1) + flops)[1]
    keys, groups = distinct(alike * len(trace.ops) + trace.op[host])
    firsts = first_rows(groups, len(keys))
    numbers = np.zeros(len(firsts), np.int64)
    for group in np.argsort(firsts).tolist():
        span = host[firsts[group]]
        op, (layer, phase) = trace.ops[trace.op[span]], owners.of(span)
        if is_layer_call(op):
            op = replace(op, phase=phase)
        elif op.type and owners.is_container[span]:
            op = Op(op.type)
        elif op.type:
            op = replace(op, name=op.type, layer=layer, phase=phase, flops=int(owners.flops[span]))
            op = replace(op, where=owners.where(span))
        numbers[group] = table.setdefault(op, len(table))
    described = trace.op.copy()
    described[host] = numbers[groups]
    return described
