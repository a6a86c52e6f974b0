"""RunMetadata and StepStats, binary or text: the trace of one `session.run`.

Follows `tensorflow/core/framework/step_stats.proto`. Graphs and cost models are not read.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ...dialects.known import Known
from ...frameworks.tensorflow.dialect import SESSION
from ...frameworks.tensorflow.dialect.flops import with_flops
from ...model import clocks
from ...model.codes import distinct
from ...model.intervals import Ints
from ...model.memo import for_ops
from ...model.memory import busiest
from ...model.runs import task_of, without_query
from ...model.steps import number_in
from ...model.trace import Counter, Lane, Op, Origin, Trace
from ..chrome.document import Document
from ..io.content import read_whole
from ..io.reading import Reading
from .node_ops import ops_of
from .nodes import Nodes, pb
from .schema import parse

_RUN_METADATA = re.compile(rb"(\x0a[\x80-\xff]*[\x00-\x7f]){3}/")


def read(stream: BinaryIO, reading: Reading) -> Iterator[StepCapture]:
    data = read_whole(stream, reading)
    if reading.source.format == "step_stats_text":
        nodes = in_run_metadata(_from_text(data, reading))
    elif _RUN_METADATA.match(data):
        nodes = parse(in_run_metadata, data, reading, "RunMetadata", depth=2)
    else:
        nodes = Nodes.of(parse(pb.StepStats.FromString, data, reading, "StepStats", depth=1))
    name = posixpath.basename(without_query(reading.source.path)).partition(".")[0]
    yield from captures(nodes, Origin(reading.source.path, number=number_in(name)), reading)


def in_run_metadata(data: bytes) -> Nodes:
    return Nodes.of(pb.RunMetadata.FromString(data).stats)


def captures(nodes: Nodes, origin: Origin, reading: Reading) -> Iterator[StepCapture]:
    if len(nodes.start):
        host = task_of(nodes.devices) or origin.host
        yield StepCapture(nodes, replace(origin, host=host), reading)
    else:
        reading.log.untimed += 1


def _from_text(data: bytes, reading: Reading) -> bytes:
    from google.protobuf import text_format
    from tensorboard.compat.proto.config_pb2 import RunMetadata

    source = data.decode("utf-8-sig", errors="replace")
    bare = re.sub(r'"(?:[^"\\\n]|\\.)*"?|#.*', lambda found: " " * len(found[0]), source)
    if bare.count("{") > bare.count("}"):  # truncated: drop the last node, close open braces
        end = max(bare.rfind("node_stats"), 0)
        source = source[:end] + "}" * (bare.count("{", 0, end) - bare.count("}", 0, end))
        reading.warn(f"cut off at byte {len(data):,}; the nodes before that were read")
    message = RunMetadata()
    target = message if re.search(r"\bstep_stats\b", bare) else message.step_stats
    try:
        text_format.Parse(source, target, allow_unknown_field=True)
    except text_format.ParseError as error:
        raise reading.error(f"invalid text protobuf at {str(error)[:200]}") from None
    serialised: bytes = message.SerializeToString()
    return serialised


class StepCapture(Struct):
    nodes: Nodes
    origin: Origin
    reading: Reading
    form: str = "step_stats"

    def trace(self) -> Trace:
        nodes = self.nodes
        ops, op = ops_of(nodes, shapes=True)
        start, rows = self._mended(ops, op)
        changes, of_node = nodes.changes(), np.zeros_like(op)
        if len(op := op[rows]) < len(nodes.start):
            kept, op = distinct(op)
            ops = [ops[at] for at in kept]
        of_node[rows] = op
        main = busiest(changes)
        width = int(nodes.thread.max()) + 1
        used, lane = distinct((nodes.device * width + nodes.thread)[rows])
        lanes: dict[Lane, int] = {}  # a device may be listed twice
        named = (Lane(nodes.devices[at // width], f"thread {at % width}") for at in used.tolist())
        numbers = np.array([lanes.setdefault(one, len(lanes)) for one in named], np.int64)
        return Trace(
            self.origin,
            SESSION.name,
            list(lanes),
            list(for_ops(ops, with_flops, lambda: with_flops(ops))),
            numbers[lane],
            op,
            start * 1000,
            nodes.duration[rows] * 1000,
            nodes.bytes[rows],
            counters=[
                Counter(
                    f"{name}, allocated in the step", one.time.tolist(), one.bytes.cumsum().tolist()
                )
                for name, one in changes.items()
            ],
            changes=main and main._replace(op=of_node[main.op]),
        )

    def _mended(self, ops: list[Op], op: Ints) -> tuple[Ints, Ints | slice]:
        """The start and row of each node whose time is sound or can be corrected."""
        nodes = self.nodes
        first, last = int(nodes.start.min()), int(nodes.start.max()) + int(nodes.duration.max())
        if clocks.looks_sound(first * 1000, last * 1000, int(nodes.duration.min())):
            return nodes.start, slice(None)
        names = [nodes.devices[device] for device in nodes.device.tolist()]
        starts, durations = (
            [us * 1000 for us in c.tolist()] for c in (nodes.start, nodes.duration)
        )
        faults = clocks.find_faults(names, starts)
        is_stray = np.array(list(map(faults.is_stray, names, starts, durations)))
        self.reading.warnings += faults.describe([ops[at].name for at in op[is_stray]])
        rows = np.flatnonzero(~is_stray)
        shifts = np.array([faults.shifts.get(name, 0) // 1000 for name in nodes.devices])
        return nodes.start[rows] + shifts[nodes.device[rows]], rows

    def document(self, known: Known) -> Document:
        from .node_events import as_events

        batches, kind = as_events(self.nodes, known)
        return Document(self.origin, lambda: batches, form=self.form, kind=kind)
