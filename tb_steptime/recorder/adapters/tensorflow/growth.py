"""Ops and dataset stages that are added once training is under way, by the line that adds them."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import Counter
from typing import Any, Optional, Tuple

from ... import kit

HOOKS = kit.Hooks("the lines that add ops to a graph", "steps")

_SAME_CALL_NS = 20_000_000  # ops this close come from one call; the time between them counts too
_Key = Tuple[str, Optional[str], Optional[int]]  # what grew, the line, and the graph's number


class _Line:
    def __init__(self, function: str | None) -> None:
        self.function = function
        self.functions: dict[str | None, None] = {}
        self.callers = kit.frames.callers()
        self.types: Counter[str] = Counter()
        self.total = self.steps = self.build_ns = self.time = 0


class Growth(kit.Notes):
    def __init__(self) -> None:
        # The graphs that have run a step. Building another, to export or evaluate, is not growth.
        self.graphs: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._lines: dict[_Key, _Line] = {}  # since the last flush
        self._grew_at: dict[_Key, int] = {}  # the number of steps done by then
        self._last: tuple[object, int] = (None, 0)

    def watch(self, graph: Any) -> None:
        self.graphs.setdefault(graph, next(self._numbers))

    def add(
        self,
        recorder: kit.Recorder,
        what: str,
        type: str,
        total: int,
        start: int,
        graph: int | None = None,
    ) -> None:
        where, function = kit.frames.call_site()
        key, now = (what, where, graph), kit.clock.now()
        with self._lock:
            line = self._lines.get(key) or self._lines.setdefault(key, _Line(function))
            if self._grew_at.get(key) != recorder.state.steps_done:
                self._grew_at[key] = recorder.state.steps_done
                line.steps += 1
            elif self._last[0] == key and 0 < start - self._last[1] < _SAME_CALL_NS:
                start = self._last[1]
            line.types[type] += 1
            line.functions[function] = None
            line.build_ns += now - start
            line.total, line.time, self._last = total, now, (key, now)

    def report(self, log: kit.Journal, final: bool) -> None:
        with self._lock:
            lines, self._lines = self._lines, {}
        for (what, where, graph), line in lines.items():
            log.write(
                "growth",
                time=line.time,
                what=what,
                added=sum(line.types.values()),
                total=line.total,
                graph=graph,
                types=dict(line.types.most_common()),
                where=where,
                function=line.function,
                functions=list(filter(None, line.functions)),
                callers=line.callers,
                steps=line.steps,
                build_ns=line.build_ns,
            )


def _on_new_op(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    graph = call.args[0]
    growth = recorder.notes(Growth)
    number = growth.graphs.get(graph)
    if number is None:
        return
    start = kit.clock.now()
    yield
    growth.add(recorder, "ops", call.result.type, graph.version, start, number)


HOOKS.add(_on_new_op, "tensorflow.python.framework.ops:Graph._create_op_internal")
