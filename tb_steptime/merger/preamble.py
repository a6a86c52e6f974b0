"""The events that merging adds or gathers: names of processes and threads, steps, and saves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from typing import Any

from ..formats.chrome.events import Event, arguments, decode_events, encode, naming, shifted, to_us
from ..formats.chrome.manifest import OWN_PID, OWN_PROCESS
from ..model.nesting import Shelves
from ..model.runs import short_names
from ..redaction import without_credentials
from .jobs import Chunk, ProcessKey
from .plan import Cut, Plan
from .rewrite import numeric_tid


class Preamble:
    def __init__(self, plan: Plan, chunks: list[Chunk]) -> None:
        self._plan = plan
        self._keys = {pid: key for key, pid in plan.pids.items()}
        runs = {part.survey.run for part in plan.parts} | {save.run for save, _ in plan.saves}
        self._runs = short_names(runs) if len(runs) > 1 else {}
        self._hosts: dict[str, set[str]] = defaultdict(set)
        for part in plan.parts:
            self._hosts[part.survey.run].add(part.host)
        self.processes: dict[int, tuple[str, str | None]] = {}
        self._metadata: dict[Any, Event] = {}
        decoded: dict[bytes, list[Event]] = {}  # a series of traces repeats its metadata
        for part, chunk in zip(plan.parts, chunks, strict=True):
            raw = part.survey.metadata
            self._gather(
                part, chunk, decoded.get(raw) or decoded.setdefault(raw, decode_events(raw))
            )

    def events(self) -> list[Event]:
        order = Event("M", None, "process_sort_index", OWN_PID, args={"sort_index": -1})
        own = [naming("process", OWN_PROCESS, OWN_PID), order]
        return [*own, *self._metadata.values(), *self._own_lanes()]

    def _label(self, key: ProcessKey) -> str:
        host = key.host if len(self._hosts[key.run]) > 1 else ""
        parts = [self._runs.get(key.run), host, key.step.partition(":")[2]]
        return f" [{', '.join(filter(None, parts))}]" if any(parts) else ""

    def _gather(self, part: Cut, chunk: Chunk, metadata: list[Event]) -> None:
        pids, lift = part.placement.pids, part.placement.lift
        threads: dict[tuple[Any, Any], str] = {}
        for original in metadata:
            event = copy(original)
            event.pid = pids[event.pid]
            if event.ts is not None:
                event.ts = max(shifted(event.ts, part.placement.shift), 0)
            if event.tid is not None:
                event.tid = numeric_tid(event.tid)
            if event.name == "thread_name":
                threads[original.pid, original.tid] = str(arguments(event).get("name"))
            if (event.name or "").startswith("thread_") and lift:
                event.tid = (event.tid or 0) + lift
            if event.name == "process_name" and "name" in (args := arguments(event)):
                key = self._keys[event.pid]
                self.processes.setdefault(event.pid, (key.identity, str(args["name"])))
                if label := self._label(key):
                    event.args = args | {"name": f"{args['name']}{label}"}
            self._add(event)
        for old, pid in pids.items():
            if pid not in self.processes:
                key = self._keys[pid]
                name = old if isinstance(old, str) else None
                self.processes[pid] = key.identity, name
                shown = name or f"process {key.identity.rpartition('#')[2].replace('None', '0')}"
                self._add(naming("process", shown + self._label(key), pid))
        for pid, tid in sorted(part.survey.lanes, key=str):
            if (pid, tid) not in threads and tid != "" and (lift or isinstance(tid, str)):
                name = tid if isinstance(tid, str) else f"thread {tid or 0} (concurrent)"
                self._add(naming("thread", name, pids[pid], numeric_tid(tid) + lift))
        for (pid, spare), (tid, shelf) in chunk.spare_lanes.items():
            name = threads.get((pid, tid), tid if isinstance(tid, str) else f"thread {tid or 0}")
            self._add(
                naming("thread", f"{name} (overlap {shelf})", pids.get(pid, pid), spare + lift)
            )

    def _add(self, event: Event) -> None:
        self._metadata.setdefault(
            (event.pid, event.tid, event.name, encode(arguments(event))), event
        )

    def _own_lanes(self) -> Iterator[Event]:
        lanes: dict[str, list[tuple[int, int, Event]]] = defaultdict(list)
        for part in self._plan.parts:
            key = self._keys[next(iter(part.placement.pids.values()))]
            name = "steps" + self._label(key._replace(host=part.host))
            for mark in part.marks if part.survey.lanes else ():
                source = without_credentials(part.survey.source)
                args = {"step": mark.number, "kind": mark.kind, "source": source}
                if mark.basis != "marker":
                    args["bounds"] = _BOUNDS[mark.basis]
                event = Event("X", "Step", f"step {mark.number}", args=args)
                start = mark.start + part.placement.shift
                lanes[name].append((start, start + mark.end - mark.start, event))
        for save, start in self._plan.saves:
            args = {"step": save.step, "basis": save.basis, "path": save.path}
            event = Event("X", "Save", save.kind, args=args)
            name = "saves" + self._label(ProcessKey(save.run, "", ""))
            # Round to whole microseconds, so that saves add no fractional times to the trace.
            start = start // 1000 * 1000
            lanes[name].append((start, start + (save.duration or 0) // 1000 * 1000, event))
        tid = OWN_PID + 1
        for name, spans in lanes.items():
            starts, ends, events = zip(*spans, strict=True)
            shelves = Shelves()
            moved = shelves.place(starts, ends)
            for shelf in range(len(shelves)):
                yield naming("thread", name, OWN_PID, tid + shelf)
            for index, event in enumerate(events):
                event.pid, event.tid = OWN_PID, tid + moved.get(index, 0)
                event.ts, event.dur = to_us(starts[index]), to_us(ends[index] - starts[index])
                yield event
            tid += len(shelves)


_BOUNDS = {"call": "inferred from a repeated call", "capture": "the whole capture"}
