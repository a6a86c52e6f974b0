"""Finding a profile's steps. All dialects' markers are tried, since tools copy each other's."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ..model.clocks import is_epoch
from ..model.trace import Mark
from .dialects import CALL_MARKERS, STEP_MARKERS

_NAMED = (*STEP_MARKERS, *CALL_MARKERS)
_STAMPED = re.compile(r"steptime\.step#(\w+)#(\d+)#(\d+)")
"""The recorder's marker, for a profiler that may write no arguments."""
_KIND_IN_NAME = (
    ("train", re.compile(r"(?i)train|Profiled batch|one_step_on")),
    ("eval", re.compile(r"(?i)test|eval|valid")),
    ("predict", re.compile(r"(?i)predict|infer")),
)


class MarkFinder:
    """Finds the steps of a profile among its spans."""

    KEYS = ("step_num", "tf_function_call")
    """Spans with none of these arguments matter only if `is_named_marker`."""

    def __init__(self) -> None:
        self._markers: dict[tuple[str | None, int], tuple[int, int]] = {}
        self.clock = 0
        """What to add to the profile's times, if the recorder has stamped its markers."""
        self._calls: dict[str, list[tuple[int, int]]] = defaultdict(list)

    @staticmethod
    def is_named_marker(name: str) -> bool:
        return name.startswith(_NAMED)

    def add(self, name: str, args: Mapping[str, Any], start: int, end: int) -> None:
        if stamped := _STAMPED.fullmatch(name):
            name, args = stamped[1], {"step_num": stamped[2], "steptime_ns": stamped[3]}
        in_name = next((name.partition(each)[2] for each in STEP_MARKERS if each in name), "")
        number = str(args.get("step_num", in_name))
        if number.isascii() and number.isdigit() and len(number) < 19:
            label = f"{args.get('graph_type', '')} {name}"
            key = _kind_in(label), int(number)
            # Kineto repeats the marker on the GPU's lane.
            first, last = self._markers.get(key, (start, end))
            self._markers[key] = min(first, start), max(last, end)
            stamp = str(args.get("steptime_ns"))
            if re.fullmatch("[0-9]{19}", stamp) and is_epoch(int(stamp)):
                # A stamp is taken just before its marker starts, so the largest offset is the most
                # accurate.
                self.clock = max(self.clock, (int(stamp) - start) // 1000 * 1000)
        elif "tf_function_call" in args or self.is_named_marker(name):
            self._calls[name].append((start, end))

    def marks(self) -> list[Mark]:
        """Markers if there are any, else the calls of the costliest function, if it repeats."""
        if self._markers:
            found = [
                Mark(start, end, number, kind, "marker")
                for (kind, number), (start, end) in self._markers.items()
            ]
            return _outermost(found)
        cost = Counter({name: sum(b - a for a, b in calls) for name, calls in self._calls.items()})
        for name, _ in cost.most_common(1):
            calls = _outermost([Mark(a, b, None, None, "call") for a, b in self._calls[name]])
            if len(calls) > 1:
                return calls
        return []


def _kind_in(label: str) -> str | None:
    return next((kind for kind, pattern in _KIND_IN_NAME if pattern.search(label)), None)


def _outermost(marks: list[Mark]) -> list[Mark]:
    kept: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end)):
        if not kept or mark.end > kept[-1].end:
            kept.append(mark)
    return kept
