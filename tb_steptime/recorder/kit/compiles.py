"""Times each trace or compile of a function, and tells which argument caused it."""

from __future__ import annotations

import threading
from contextlib import contextmanager
from types import CodeType
from typing import Dict, Iterator, NamedTuple

from ..base import clock, frames
from ..base.model import Record
from ..session import Notes, Recorder
from . import recovery

_MOST_FUNCTIONS, _MOST_CHANGES = 2000, 8
_LONGEST = 200


class Argument(NamedTuple):
    """What a compile assumes about one argument. It is text, so as not to keep user data alive."""

    value: str = ""
    dtype: str = ""
    shape: str = ""
    object: str = ""
    guard: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))[:_LONGEST]


Signature = Dict[str, Argument]
_ABSENT = Argument("absent")


class _History(Notes):
    def __init__(self) -> None:
        self.last: dict[object, tuple[int, Signature]] = {}  # by source: its count and signature


class _Compiling(threading.local):
    is_under_way = False


_compiling = _Compiling()
recovery.resets.append(lambda: setattr(_compiling, "is_under_way", False))


@contextmanager
def timed(recorder: Recorder) -> Iterator[Record | None]:
    """Times the block as a compile, and records it if the caller adds keys to the yielded dict.

    Yields None inside another such block, or inside a save.
    """
    if _compiling.is_under_way or recorder.state.open_save():
        yield None
        return
    facts: Record = {}
    start, step, _compiling.is_under_way = clock.now(), recorder.state.open_step(), True
    if step is not None:
        step.is_first_run = True
    try:
        with recorder.state.at_slow_work("compile"):
            yield facts
    finally:
        _compiling.is_under_way = False
    if facts:
        recorder.log.write_since("compile", start, **facts)


def describe(
    recorder: Recorder,
    name: str,
    code: CodeType | None,
    is_new_object: bool,
    signature: Signature,
    source: object = None,
    before: Signature | None = None,
) -> Record:
    """The facts of a compile.

    Args:
        source: What the compiles are counted by, if not by their name and code.
        before: The previous signature, if the compiler reports that itself.
    """
    step, last = recorder.state.open_step(), recorder.notes(_History).last
    # A library may train, evaluate and predict through one function, for every model.
    is_shared = code is not None and not frames.is_user_code(code)
    shared = (step.name, recorder.programs.of_fit) if step and is_shared else None
    source = source or (code, name, shared)
    count, previous = last.get(source, (0, signature))
    if count or len(last) < _MOST_FUNCTIONS:
        last[source] = count + 1, signature
    changes = _changes(previous if before is None else before, signature)
    return {
        "function": name,
        "where": frames.where(),
        "defined": frames.definition(code),
        "count": count + 1,
        "fresh": count > 0 and is_new_object,
        "changed": list(changes)[:_MOST_CHANGES],
    }


def _changes(before: Signature, after: Signature) -> Iterator[dict[str, str]]:
    for name in {**after, **before}:
        was, now = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if was == now:
            continue
        if was is _ABSENT or now is _ABSENT:  # such as a list of another length
            how = "shape"
        else:
            how = next(field for field, a, b in zip(was._fields, was, now) if a != b)
        yield {"argument": name, "was": str(was), "now": str(now), "how": how}
