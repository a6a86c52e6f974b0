"""Writes Perfetto's native format, which its viewer can open at sizes where JSON fails.

Follows `protos/perfetto/trace/track_event/track_event.proto`. Object events have no counterpart
there, and Perfetto passes over them in JSON too.
"""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ...model.nesting import enclosing, outer_first
from ..chrome.events import Event, arguments, encode, to_ns
from .schema import messages

pb = messages(
    Trace="packets:Packet*=1",
    Packet="time:uint64=8 sequence:uint32=10 event:TrackEvent=11 track:Track=60",
    Track="uuid:uint64=1 name:string=2 process:Process=3 thread:Thread=4 parent:uint64=5 "
    "counter:Counter=8",
    Process="pid:int32=1 name:string=6",
    Thread="pid:int32=1 tid:int64=2 name:string=5",
    Counter="",
    TrackEvent="args:Argument*=4 type:int32=9 track:uint64=11 categories:string*=22 name:string=23 "
    "value:double=44 flows:fixed64*=47 last_flows:fixed64*=48",
    Argument="flag:bool=2 int:int64=4 double:double=5 text:string=6 name:string=10",
)
_BEGIN, _END, _INSTANT, _COUNTER = 1, 2, 3, 4
_ASYNC = {
    "b": _BEGIN,
    "S": _BEGIN,
    "e": _END,
    "F": _END,
    "n": _INSTANT,
    "T": _INSTANT,
    "p": _INSTANT,
}
_ON_THREAD = {"B": _BEGIN, "E": _END, "i": _INSTANT, "I": _INSTANT, "R": _INSTANT}


class PerfettoWriter:
    """Turns batches of merged events into packets. The first batch must hold the metadata."""

    def __init__(self) -> None:
        self._tracks: dict[Hashable, int] = {}
        self._names: dict[tuple[Any, Any], str] = {}
        self._trace = pb.Trace()

    def convert(self, events: list[Event], arrows: Sequence[Event] = ()) -> bytes:
        """`arrows` are flow events whose other ends are in other batches."""
        self._trace, events = pb.Trace(), [*events, *arrows]
        lanes: dict[tuple[int, int], list[Event]] = defaultdict(list)
        for event in events:
            if event.name in ("process_name", "thread_name") and event.ph == "M":
                tid = (event.tid or 0) if event.name == "thread_name" else None
                self._names[event.pid, tid] = str(arguments(event).get("name", ""))
            elif event.ph != "M" and event.ts is not None:
                lanes[event.pid or 0, event.tid or 0].append(event)
        started = {_flow_id(event) for event in events if event.ph == "s"}
        started.update(map(_flow_id, arrows))
        for lane, mine in lanes.items():
            self._lane(lane, mine, started)
        packets: bytes = self._trace.SerializeToString()
        return packets

    def _lane(self, lane: tuple[int, int], events: list[Event], started: set[int]) -> None:
        spans = [event for event in events if event.ph == "X"]
        starts = [to_ns(span.ts) for span in spans]
        ends = [start + to_ns(span.dur or 0) for start, span in zip(starts, spans, strict=True)]
        flows = defaultdict(list)
        for index, flow, last in _bind(events, spans, starts, ends):
            if not last or flow in started:
                flows[index].append((flow, last))
        # Packets with equal times keep their order, so write ends before the begins that follow.
        track = self._thread(*lane) if spans else 0
        open_ends: list[int] = []
        for index in outer_first(starts, ends):
            while open_ends and open_ends[-1] <= starts[index]:
                self._packet(_END, track, open_ends.pop())
            packet = self._packet(_BEGIN, track, starts[index], spans[index])
            for flow, last in flows.get(index, ()):
                (packet.last_flows if last else packet.flows).append(flow)
            open_ends.append(ends[index])
        for end in reversed(open_ends):
            self._packet(_END, track, end)
        for event in events:
            if event.ph not in ("X", "s", "t", "f"):
                self._point(lane, event)

    def _point(self, lane: tuple[int, int], event: Event) -> None:
        time, pid = to_ns(event.ts), lane[0]
        if event.ph == "C":
            for key, value in arguments(event).items():
                if isinstance(value, int | float) and -1e300 < value < 1e300:
                    track = self._child(pid, f"{event.name} {key}", counter=True)
                    self._packet(_COUNTER, track, time).value = float(value)
        elif event.ph in _ASYNC:
            key = f"{event.cat} {getattr(event, 'id2', None) or event.id}"
            track = self._child(pid, event.name or "", key=key)
            self._packet(_ASYNC[event.ph], track, time, event)
        elif event.ph in _ON_THREAD:
            self._packet(_ON_THREAD[event.ph], self._thread(*lane), time, event)

    def _packet(self, kind: int, track: int, time: int, event: Event | None = None) -> Any:
        packet = self._trace.packets.add(time=time, sequence=1).event
        packet.type, packet.track = kind, track
        if event is not None:
            if kind != _END:
                packet.name = event.name or ""
            if event.cat:
                packet.categories.append(str(event.cat))
            for name, value in arguments(event).items():
                packet.args.add(name=name, **_typed(value))
        return packet

    def _describe(self, key: Hashable, **fields: Any) -> int:
        uuid = self._tracks[key] = len(self._tracks) + 1
        self._trace.packets.add(sequence=1, track={"uuid": uuid, **fields})
        return uuid

    def _process(self, pid: int) -> int:
        process = {"pid": pid, "name": self._names.get((pid, None), "")}
        return self._tracks.get(pid) or self._describe(pid, process=process)

    def _thread(self, pid: int, tid: int) -> int:
        if (pid, tid) not in self._tracks:
            self._process(pid)
            # In Perfetto a tid must be unique in the whole trace, and tid 0 is the kernel's.
            name = self._names.get((pid, tid), f"thread {tid}")
            thread = {"pid": pid, "tid": (1 << 24) + len(self._tracks), "name": name}
            self._describe((pid, tid), thread=thread)
        return self._tracks[pid, tid]

    def _child(self, pid: int, name: str, key: Hashable = None, counter: bool = False) -> int:
        key = pid, counter, key or name
        if key not in self._tracks:
            extra: dict[str, Any] = {"counter": {}} if counter else {}
            self._describe(key, parent=self._process(pid), name=name, **extra)
        return self._tracks[key]


def _bind(
    events: list[Event], spans: list[Event], starts: list[int], ends: list[int]
) -> Iterator[tuple[int, int, bool]]:
    """For each flow event, yields its span's index, the flow's id, and whether the flow ends."""
    flows = [event for event in events if event.ph in ("s", "t", "f")]
    times = [to_ns(flow.ts) for flow in flows]
    order = outer_first(starts, ends) if flows else []
    for flow, time, holder in zip(flows, times, enclosing(starts, ends, times), strict=True):
        if flow.ph == "f" and b'"bp":"e"' not in encode(flow):  # binds to the next span
            at = bisect_left(order, time, key=starts.__getitem__)
            holder = order[at] if at < len(order) else None
        if holder is not None:
            yield holder, _flow_id(flow), flow.ph == "f"
    for index, span in enumerate(spans):
        if (bound := getattr(span, "bind_id", None)) is not None:
            yield index, _hash(str(bound)), False


def _flow_id(event: Event) -> int:
    return _hash(f"{event.id} {event.cat} {event.name}")


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def _typed(value: Any) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"flag": value}
    if isinstance(value, int) and abs(value) < 1 << 63:
        return {"int": value}
    if isinstance(value, float):
        return {"double": value}
    return {"text": value if isinstance(value, str) else encode(value).decode()}
