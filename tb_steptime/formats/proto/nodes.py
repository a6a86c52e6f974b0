"""The nodes of a StepStats as columns: each is one run of an op."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model import clocks
from ...model.intervals import Ints
from ...model.memory import Changes
from ..groups import group_codes
from . import wire
from .schema import messages, text

pb = messages(
    RunMetadata="stats:StepStats=1",
    StepStats="devices:Device*=1",
    Device="name:string=1 nodes:bytes*=2",
)
_THREAD, _START, _DURATION = (wire.Field("int64", number) for number in (10, 2, 5))
_NAME, _LABEL = wire.Field("bytes", 1), wire.Field("bytes", 8)
_ALLOCATED, _CHANGES = wire.Field("int64", 2, inside=(6,)), wire.Field("bytes", 6, inside=(6,))
_TIME, _BYTES = 1, 2


class Nodes(NamedTuple):
    """By device, then in time order. Times are in microseconds."""

    devices: list[str]
    device: Ints
    messages: NDArray[Any]
    name: NDArray[Any]
    label: NDArray[Any]
    """These three hold `bytes`."""
    thread: Ints
    start: Ints
    duration: Ints
    bytes: Ints

    @classmethod
    def of(cls, stats: Any) -> Nodes:
        names = [text(device.name) for device in stats.devices]
        counts = [len(device.nodes) for device in stats.devices]
        nodes = [node for device in stats.devices for node in device.nodes[:]]
        device = np.repeat(np.arange(len(counts)), np.array(counts, np.int64))
        allocated, *rest = wire.every(nodes, _ALLOCATED, _NAME, _LABEL, _THREAD, _START, _DURATION)
        size = np.zeros(len(nodes), np.int64)
        np.add.at(size, allocated.owner, allocated.values)
        columns = [np.array(nodes, object), *(values.last() for values in rest), size]
        order = np.lexsort((columns[-3], device))
        found = cls(names, device, *(column[order] for column in columns))
        thread, start, duration = found.thread, found.start, found.duration
        for name, rows in found.by_device():
            # Only the host has real threads. Elsewhere, nodes share a lane unless they overlap.
            if "/host:" in name:
                thread[rows], found.bytes[rows] = group_codes(thread[rows])[0], 0
            else:
                thread[rows] = _first_free(start[rows].tolist(), duration[rows].tolist())
        return found

    def by_device(self) -> list[tuple[str, slice]]:
        edges = np.searchsorted(self.device, np.arange(len(self.devices) + 1)).tolist()
        return [
            (name, slice(*ends)) for name, ends in zip(self.devices, pairwise(edges), strict=True)
        ]

    def changes(self) -> dict[str, Changes]:
        """The step's own allocations on each device. Their `op` is the row of a node."""
        found = {}
        for device, rows in self.by_device():
            (records,) = wire.every(self.messages[rows].tolist(), _CHANGES)
            time, change = wire.integers(records.values.tolist(), _TIME, _BYTES)
            is_sound = (time >= clocks.EPOCH.start // 1000) & (time < clocks.EPOCH.stop // 1000)
            is_sound &= (change > -1 << 48) & (change < 1 << 48)
            if is_sound.any():
                node = records.owner[is_sound] + rows.start
                time, change = time[is_sound] * 1000, change[is_sound]
                found[device] = Changes.of(time, _keys(node, change), change, node)
        return found


def _keys(node: Ints, change: Ints) -> Ints:
    """Records have no address: a node's nth release of a size is taken to be of its nth block."""
    is_release, size, at = change < 0, np.abs(change), np.arange(len(node))
    order = np.lexsort((is_release, size, node))
    is_new = (np.diff(node[order], prepend=-1) != 0) | (np.diff(size[order], prepend=-1) != 0)
    turns = is_new | np.diff(is_release[order], prepend=False)
    first, since = (np.maximum.accumulate(at * edge) for edge in (is_new, turns))
    keys = np.empty_like(node)
    keys[order] = first + at - since
    return keys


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
