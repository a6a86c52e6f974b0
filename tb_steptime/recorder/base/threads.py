"""Reads other threads' frames without hanging or crashing the process.

Python 3.11 creates frame objects and `f_locals` on demand, and any such allocation can start the
garbage collector, whose finalizers let other threads run. Inside `sys._current_frames`, that
deadlocks (https://github.com/python/cpython/issues/106883). Elsewhere, the frame may return
meanwhile, and its memory is then used after it was freed. So the collector is off for these reads.
Earlier versions allocate frames up front, and later ones never collect during an allocation.
"""

from __future__ import annotations

import gc
import itertools
import sys
from collections import deque
from operator import attrgetter, methodcaller
from threading import get_ident
from types import FrameType
from typing import Any, Iterator, List, Tuple

Chain = List[Tuple[FrameType, int]]
"""Frames from the innermost outwards, each with the line that it was at."""

_IS_AFFECTED = sys.version_info[:2] == (3, 11)
_CALL = methodcaller("__call__")


def innermost_frames() -> dict[int, FrameType]:
    """Like `sys._current_frames`. Follow a frame's `f_back` only after `chain`."""
    if not _IS_AFFECTED:
        return sys._current_frames()
    innermost: dict[int, FrameType] = {}
    _without_collection(map(innermost.update, map(_CALL, [sys._current_frames])))
    # This function's own frame is in it. A reference cycle would keep all frames' tensors alive.
    innermost[get_ident()] = sys._getframe(1)
    return innermost


def chain(frame: FrameType) -> Chain:
    """A frame and its callers. The lines are read at once, since the thread may soon move on."""
    seen = [frame]
    callers = filter(None, map(attrgetter("f_back"), seen))  # `seen` grows as it is walked
    if _IS_AFFECTED:
        _without_collection(map(seen.extend, [callers]))
    else:
        seen.extend(callers)
    return [(each, each.f_lineno or 0) for each in seen]


def locals_of(frame: FrameType) -> dict[str, Any]:
    """`frame.f_locals`, for a frame that may be running in another thread."""
    if not _IS_AFFECTED:
        return frame.f_locals
    found: list[dict[str, Any]] = []
    _without_collection(map(found.append, map(attrgetter("f_locals"), [frame])))
    return found[0]


def _without_collection(work: Iterator[object]) -> None:
    """Exhausts `work`, which must run no Python code, with the collector off.

    It is all one call into C, so no other thread runs in between. The script therefore never sees
    the collector off, and its own `gc.disable()` is never undone.
    """
    restore = map(_CALL, [gc.enable])
    plans = {True: itertools.chain(map(_CALL, [gc.disable]), work, restore), False: work}
    was_enabled: list[bool] = []
    check = map(was_enabled.append, map(_CALL, [gc.isenabled]))
    plan = itertools.chain.from_iterable(map(plans.__getitem__, was_enabled))
    try:
        deque(itertools.chain(check, plan), 0)
    finally:
        if was_enabled == [True]:
            deque(restore, 0)  # already exhausted, unless `work` raised
