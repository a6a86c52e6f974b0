"""The records that come from polling: versions, the rank, memory and CPU time."""

from __future__ import annotations

import os
import threading
import time
from typing import Callable

from ..base import active, clock, limits, process
from ..base.guard import guarded
from ..base.model import Record
from ..log.journal import Journal
from .footprint import Footprint
from .state import State

_WORKERS_PAUSE = 200  # times as long as measuring them took
_THROTTLING = (("cpu.stat", "throttled_usec", 1000), ("cpu/cpu.stat", "throttled_time", 1))


class Gauges:
    """`facts` are keys of the `process` record, and `report` queues whatever else is new."""

    def __init__(
        self,
        state: State,
        journal: Journal,
        footprint: Footprint,
        facts: Record,
        report: Callable[[bool], None],
    ) -> None:
        self._facts, self._report = facts, report
        self._state, self._journal, self._footprint = state, journal, footprint
        self.count_ops: Callable[[], int | None] = lambda: None
        self._task: str | None = None
        self._workers_due = 0
        self._frameworks = -1, ""
        self._schedules: dict[int, list[int]] = {}  # of each thread that has trained

    def describe_process(self) -> Record:
        facts = {**self._facts, **process.describe()}
        self._task = facts["task"]
        return facts

    def read(self, final: bool) -> int | None:
        """Queues the records, and returns the process's resident memory."""
        state, journal = self._state, self._journal
        versions, backend, task = active.versions.copy(), active.backend, process.task()
        if (len(versions), backend.name) != self._frameworks:
            self._frameworks = len(versions), backend.name
            journal.write("frameworks", versions=versions, backend=backend.name or None)
        if task not in (None, self._task):  # a script may set its rank itself
            self._task = task
            journal.write("task", task=task)
        self._report(final)
        (rss, own), cpu, ops = self._footprint.measure(), time.process_time_ns(), self.count_ops()
        more: Record = dict(
            zip(("device_bytes", "device_peak_bytes"), backend.device.memory() or ())
        )
        more.update(self._scheduling(), **_throttling())
        more.update(self._workers(), available_bytes=limits.available_bytes())
        if own:
            more["own_bytes"] = own
        if state.slow_fetch_ns:
            more.update(fetch_ns=state.slow_fetch_ns, fetch_cpu_ns=state.slow_fetch_cpu_ns)
        journal.write("sample", time=clock.now(), rss_bytes=rss, cpu_ns=cpu, graph_ops=ops, **more)
        return rss

    def _workers(self) -> dict[str, int]:
        """The kernel walks their pages for this, so large ones are measured rarely."""
        start = clock.now()
        if start < self._workers_due:
            return {}
        size = limits.children_bytes()
        self._workers_due = start + _WORKERS_PAUSE * (clock.now() - start)
        return {"workers_bytes": size} if size else {}

    def _scheduling(self) -> dict[str, int]:
        """How long the training thread has run on a core, and how long it has waited for one."""
        for thread in threading.enumerate():
            is_main = thread is threading.main_thread()
            task = os.getpid() if is_main else getattr(thread, "native_id", None)  # Python 3.8
            if task and thread.ident == self._state.thread:
                with guarded(OSError), open(f"/proc/self/task/{task}/schedstat", "rb") as file:
                    self._schedules[task] = list(map(int, file.read().split()))
        return dict(zip(("core_ns", "core_wait_ns"), map(sum, zip(*self._schedules.values()))))


def _throttling() -> dict[str, int]:
    """How long the container's CPU quota has held its threads back, if it ever has."""
    for name, key, ns in _THROTTLING:
        with guarded(OSError, KeyError), open(os.path.join(limits.CGROUP, name)) as file:
            throttled = int(dict(map(str.split, file))[key]) * ns
            return {"throttled_ns": throttled} if throttled else {}
    return {}
