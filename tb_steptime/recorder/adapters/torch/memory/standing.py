"""The memory that is older than a trace. The trace itself has only what is allocated in it."""

from __future__ import annotations

import sys
import weakref
from functools import partial
from typing import Any
from urllib.parse import quote

from .... import kit
from . import allocator
from .census import Block, Census, variables_of

_MOST_OBJECTS = 5000


def take() -> Census:
    census = Census(allocator.fullest(), _MOST_OBJECTS)
    for frame in kit.frames.user_frames():
        for value in variables_of(frame).values():
            census.add_value(value)
    return census


class Standing:
    """Until it is closed, it marks in the trace each of those blocks that is freed."""

    def __init__(self) -> None:
        self.holdings: list[kit.Holding] = []
        self._watched: list[weakref.ref[Any]] = []
        with kit.guarded():
            census = take()
            self.holdings = census.holdings()
            passing = (one for one in census.blocks if one.kind not in ("parameters", "optimizer"))
            self._watched = [weakref.ref(one.storage, _marking(one)) for one in passing]
        self._unsilence = allocator.silence_unknown_blocks()

    def close(self) -> None:
        self._watched.clear()
        self._unsilence()


def _marking(block: Block) -> Any:
    """A callback that runs no Python, in which the script's Ctrl-C would be lost."""
    name = f"steptime.freed#{block.kind}#{block.size}#{quote(block.row, '/() ', errors='replace')}"
    span = sys.modules["torch"]._C._profiler._RecordFunctionFast(name)
    return partial(next, zip(iter(span.__enter__, 0), map(span.__exit__, [None], [None], [None])))
