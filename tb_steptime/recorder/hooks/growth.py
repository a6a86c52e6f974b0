"""Ops and dataset stages that are added once training is under way, by the line that adds them."""

from __future__ import annotations

import threading
import time
import weakref
from collections import Counter
from typing import Any, Iterator

from .. import frames, runtime
from ..core import Part, Recorder
from ..journal import Journal
from ..patching import Call, Installer, observe

_SAME_CALL_NS = 20_000_000  # ops this close together come from one call, which is busy in between


class _Line:
    def __init__(self, function: str | None) -> None:
        self.function = function
        self.types: Counter[str] = Counter()
        self.total = self.steps = self.build_ns = self.time = 0


class Growth(Part):
    def __init__(self) -> None:
        # Those that have run a step. Building another, to export or to evaluate, is no growth.
        self.graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._lines: dict[tuple[str, str | None], _Line] = {}  # since the last flush
        self._grew_at: dict[tuple[str, str | None], int] = {}  # the number of steps done by then
        self._last: tuple[object, int] = (None, 0)

    def add(self, recorder: Recorder, what: str, type: str, total: int, start: int) -> None:
        where, function = frames.call_site()
        key, now = (what, where), time.time_ns()
        with self._lock:
            line = self._lines.get(key) or self._lines.setdefault(key, _Line(function))
            if self._grew_at.get(key) != recorder.steps_done:
                self._grew_at[key] = recorder.steps_done
                line.steps += 1
            elif self._last[0] == key and 0 < start - self._last[1] < _SAME_CALL_NS:
                start = self._last[1]
            line.types[type] += 1
            line.build_ns += now - start
            line.total, line.time, self._last = total, now, (key, now)

    def report(self, journal: Journal) -> None:
        with self._lock:
            lines, self._lines = self._lines, {}
        for (what, where), line in lines.items():
            journal.write(
                "growth",
                time=line.time,
                what=what,
                added=sum(line.types.values()),
                total=line.total,
                types=dict(line.types.most_common()),
                where=where,
                function=line.function,
                steps=line.steps,
                build_ns=line.build_ns,
            )


def _on_new_op(call: Call) -> Iterator[None]:
    recorder, graph = runtime.recorder, call.args[0]
    if recorder is None or graph not in recorder.part(Growth).graphs:
        return
    start = time.time_ns()
    yield
    if call.error is None:
        recorder.part(Growth).add(recorder, "ops", call.result.type, graph.version, start)


INSTALLERS: list[tuple[str, Installer]] = [
    (
        "tensorflow.python.framework.ops",
        lambda module: observe(module, "Graph._create_op_internal", _on_new_op),
    )
]
