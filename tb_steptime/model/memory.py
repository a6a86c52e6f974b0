"""Memory through a step: an allocator's changes, and the blocks that they make."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .intervals import Ints

KINDS = ("parameters", "gradients", "optimizer", "activations", "temporary", "other")
UNKNOWN_LEVEL = IN_TRACE = -1


class Changes(NamedTuple):
    """The allocations and releases on one device, in time order."""

    time: Ints
    key: Ints
    """A release has the key of its allocation, such as the address."""
    bytes: Ints
    op: Ints
    """The op that allocated."""
    level: Ints
    """The allocator's own count afterwards, or `UNKNOWN_LEVEL`."""
    kind: Ints
    """`IN_TRACE`; or for the release of an older block, its place in `KINDS`."""

    @classmethod
    def of(cls, *columns: Ints) -> Changes:
        """From the first four columns or more, in any order of rows."""
        import numpy as np

        unknown = np.full(len(columns[0]), UNKNOWN_LEVEL)
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in (*columns, unknown, unknown)[:6]))

    def partners(self) -> Ints:
        """For each change, the row of its release or its allocation, or -1.

        A release goes with the latest allocation of its key.
        """
        import numpy as np

        rows = np.flatnonzero(self.kind == IN_TRACE)
        rows = rows[np.argsort(self.key[rows], kind="stable")]
        first, second = rows[:-1], rows[1:]
        is_pair = (self.key[first] == self.key[second]) & (self.bytes[first] > 0)
        is_pair &= self.bytes[second] < 0
        found = np.full(len(self.time), -1)
        found[first[is_pair]], found[second[is_pair]] = second[is_pair], first[is_pair]
        return found


def busiest(devices: dict[str, Changes]) -> Changes | None:
    """The device with the highest level, or else with the highest rise. GPUs come first."""
    on_gpus = [one for name, one in devices.items() if re.search(r"(?i)\bGPU[ :_]?\d", name)]
    known = [one for one in on_gpus or devices.values() if len(one.time)]
    return max(known, key=lambda one: (one.level.max(), one.bytes.cumsum().max()), default=None)
