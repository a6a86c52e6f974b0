"""`*.xplane.pb`: the profiles of TensorFlow 2 and JAX.

Times count from `profile_start_time`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from msgspec.structs import replace

from ... import redaction
from ...dialects import xla
from ...dialects.known import Known
from ...frameworks.layers import LayerMap
from ...frameworks.tensorflow.dialect.kinds import kind_of
from ...frameworks.tensorflow.dialect.names import CALL, profiler_op
from ...model import clocks
from ...model.trace import Lane, Op, Origin, Trace
from ..chrome.batch import Batch
from ..chrome.document import Document
from ..chrome.events import naming
from ..io.content import read_whole
from ..io.reading import Reading
from . import thunks
from .hlo import Program
from .plane_spans import TraceBuilder
from .planes import Line, Plane, pb
from .schema import parse, text

_RECORDED = re.compile(r"steptime[/\\]plugins[/\\]profile[/\\]")
_BATCH = 5_000
_MOST_PROBLEMS = 5


def read(stream: BinaryIO, reading: Reading) -> Iterator[Profile]:
    yield Profile(parse(pb.Space.FromString, _data(stream, reading), reading, "XPlane", 0), reading)


def _data(stream: BinaryIO, reading: Reading) -> bytes:
    data = read_whole(stream, reading)
    # The recorder's older logs hold the user's text.
    return redaction.profile(data) if _RECORDED.search(reading.source.path) else data


class Profile:
    form = "xplane"

    def __init__(self, space: Any, reading: Reading) -> None:
        self._reading = reading
        for problem in dict.fromkeys(map(text, [*space.errors, *space.warnings][:_MOST_PROBLEMS])):
            reading.warn(f"the profiler reports: {problem[:300]}")
        self._planes = list(map(Plane, space.planes))
        for plane in self._planes:
            plane.lines = thunks.lengthened(plane.lines, plane.names)
        facts = {k: v for p in self._planes for k, v in p.facts.items()}
        clock = facts.get("profile_start_time")
        self._origin = Origin(
            reading.source.path,
            text(space.hostnames[0]) if space.hostnames else "",
            clock=clock if isinstance(clock, int) and clocks.is_epoch(clock) else 0,
        )
        self._protos = {  # each module's name ends in its program's id
            found[1]: stats["Hlo Proto"]
            for plane in self._planes
            for key, stats in plane.shared.items()
            if isinstance(stats.get("Hlo Proto"), bytes)
            and (found := re.search(r"\((-?\d+)\)$", plane.names[key]))
        }
        self._programs: dict[str, Program] = {}
        self._instructions: dict[tuple[str, str], Op | None] = {}

    def _lines(self) -> Iterator[tuple[Plane, Line, Lane]]:
        for plane in self._planes:
            threads: set[str] = set()
            for line in plane.lines:
                thread = line.name or f"thread {line.id}"
                thread = f"{thread}/{line.id}" if thread in threads else thread
                threads.add(thread)
                yield plane, line, Lane(plane.name, thread)

    def _op(self, name: str, stats: Mapping[str, Any], on_stream: bool) -> Op:
        op = profiler_op(name, stats, on_stream)
        program = str(stats.get("program_id"))
        if not op.type or "hlo_op" not in stats or program not in self._protos:
            return op
        key = program, xla.instruction_name(stats, name if on_stream else "")
        if key not in self._instructions:
            if program not in self._programs:
                self._programs[program] = Program(self._protos[program])
            self._instructions[key] = self._programs[program].op(key[1])
        known = self._instructions[key]
        if known and on_stream and known.name != name:
            return replace(known, kernel=name)
        return known or op

    def trace(self) -> Trace:
        trace = self._spans()
        if len(trace.op):
            _mend_clocks(trace, self._reading)
        return trace

    def _spans(self) -> Trace:
        calling = any(n.startswith(CALL) for plane in self._planes for n in plane.names.values())
        counts = [len(line.row) for _, line, _ in self._lines()]
        builder = TraceBuilder(self._origin, counts, self._op, calling)
        for plane, line, lane in self._lines():
            builder.add(plane, line, lane)
        return builder.finish()

    def document(self, known: Known) -> Document:
        from .plane_events import as_events, attribution

        trace = self._spans()
        layers = LayerMap(trace.ops, known)
        extras = [attribution(op, layers) for op in trace.ops]
        pids = {plane: pid for pid, plane in enumerate(self._planes)}

        def batches() -> Iterator[Batch]:
            yield Batch([naming("process", plane.name, pid) for plane, pid in pids.items()])
            rest = trace.op
            for plane, line, lane in self._lines():
                pid, tid = pids[plane], line.id % 9_999_991
                yield Batch([naming("thread", lane.thread, pid, tid)])
                ops, rest = np.split(rest, [len(line.offset)])
                for at in range(0, len(ops), _BATCH):
                    rows = slice(at, at + _BATCH)
                    yield as_events(plane, line.take(rows), pid, tid, ops[rows], extras)

        kind = kind_of(trace.ops)
        return Document(
            trace.origin, batches, form=self.form, kind=kind, marks=trace.marks, is_streamed=True
        )


def _mend_clocks(trace: Trace, reading: Reading) -> None:
    last = int(trace.start.max()) + int(trace.duration.max())
    if not clocks.looks_sound(int(trace.start.min()), last, int(trace.duration.min())):
        devices = [trace.lanes[lane].device for lane in trace.lane.tolist()]
        faults = clocks.find_faults(devices, trace.start.tolist())
        spans = zip(devices, trace.start.tolist(), trace.duration.tolist(), strict=True)
        stray = np.array([faults.is_stray(*span) for span in spans])
        trace.start += np.array([faults.shifts.get(device, 0) for device in devices])
        reading.warnings += faults.describe([trace.ops[op].name for op in trace.op[stray]])
        trace.keep(~stray)
        trace.marks = [m for m in trace.marks if not faults.is_stray("", m.start, m.end - m.start)]
    if len(trace.start) and clocks.is_epoch(int(trace.start[0])):
        trace.origin = replace(trace.origin, clock=0)
