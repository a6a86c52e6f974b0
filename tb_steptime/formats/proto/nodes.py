"""The nodes of a StepStats as columns: each is one run of an op."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...model import clocks
from ...model.intervals import Ints
from ...model.trace import Counter
from ..groups import group_codes
from .schema import messages, text

# `memory` and `outputs` are repeated fields, whose items we want merged.
pb = messages(
    RunMetadata="stats:StepStats=1",
    StepStats="devices:Device*=1",
    Device="name:string=1 nodes:Node*=2",
    Node="name:bytes=1 start:int64=2 duration:int64=5 memory:Memory=6 outputs:Outputs=7 "
    "label:bytes=8 thread:int64=10",
    Memory="totals:int64*=2 changes:Change*=6",
    Change="time:int64=1 bytes:int64=2",
    Outputs="tensors:Tensors=3",
    Tensors="dtypes:int64*=1 shapes:bytes*=2",
)


class Nodes(NamedTuple):
    """By device, then in time order. Times are in microseconds."""

    devices: list[str]
    messages: list[Any]
    device: Ints
    thread: Ints
    start: Ints
    duration: Ints
    bytes: Ints

    @classmethod
    def of(cls, stats: Any) -> Nodes:
        names = [text(device.name) for device in stats.devices]
        counts = [len(device.nodes) for device in stats.devices]
        nodes = [node for device in stats.devices for node in device.nodes[:]]
        device = np.repeat(np.arange(len(counts)), _column(counts))
        start = _column([node.start for node in nodes])
        order = np.lexsort((start, device))
        nodes, start = [nodes[at] for at in order.tolist()], start[order]
        duration = _column([node.duration for node in nodes])
        thread, size = np.zeros_like(start), np.zeros_like(start)
        found = cls(names, nodes, device, thread, start, duration, size)
        for name, rows in found.by_device():
            # Only the host has real threads. Elsewhere, nodes share a lane unless they overlap.
            if "/host:" in name:
                thread[rows] = group_codes(_column([node.thread for node in nodes[rows]]))[0]
            else:
                thread[rows] = _first_free(start[rows].tolist(), duration[rows].tolist())
                size[rows] = [sum(node.memory.totals[:]) for node in nodes[rows]]
        return found

    def by_device(self) -> list[tuple[str, slice]]:
        edges = np.searchsorted(self.device, np.arange(len(self.devices) + 1)).tolist()
        return [
            (name, slice(*ends)) for name, ends in zip(self.devices, pairwise(edges), strict=True)
        ]

    def counters(self) -> list[Counter]:
        """The running total of the step's own allocations on each device, from their records."""
        counters = []
        for device, rows in self.by_device():
            records = [one for node in self.messages[rows] for one in node.memory.changes[:]]
            time = _column([record.time for record in records])
            change = _column([record.bytes for record in records])
            is_sound = (time >= clocks.EPOCH.start // 1000) & (time < clocks.EPOCH.stop // 1000)
            is_sound &= (change > -1 << 48) & (change < 1 << 48)
            order = np.flatnonzero(is_sound)[np.lexsort((change[is_sound], time[is_sound]))]
            if len(order):
                points = (time[order] * 1000).tolist(), change[order].cumsum().tolist()
                counters.append(Counter(f"{device}, allocated in the step", *points))
        return counters


def _column(values: Sequence[int]) -> Ints:
    return np.fromiter(values, np.int64, len(values))


def _first_free(starts: list[int], durations: list[int]) -> list[int]:
    """Puts each node on the first lane whose last node has ended."""
    ends: list[int] = []
    lanes = []
    for start, duration in zip(starts, durations, strict=True):
        lane = 0
        for end in ends:
            if end < start:
                ends[lane] = start + duration
                break
            lane += 1
        else:
            ends.append(start + duration)
        lanes.append(lane)
    return lanes
