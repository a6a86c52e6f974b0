"""What a step is: its kind, its number, and how a profile marks it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..errors import StepTimeError
from .ops import ALIASING, Phase, category_of, phase_of
from .trace import Mark, Op

_INIT = frozenset({"Assign", "AssignVariableOp", "InitializeTableV2", "MakeIterator"})
_CHECKS = frozenset({"IsVariableInitialized", "VarIsInitializedOp"})
_MODEL = re.compile(r"MatMul|Conv|Cholesky|Einsum|RNN|LSTM")
_LOSS = re.compile(r"(?i)loss|cost|cross_?entropy|likelihood_\d|metrics|accuracy")
_KIND_IN_NAME = (
    ("train", re.compile(r"(?i)train|ProfilerStep|Profiled batch|one_step_on")),
    ("eval", re.compile(r"(?i)test|eval|valid")),
    ("predict", re.compile(r"(?i)predict|infer")),
)


def kind_of(ops: Iterable[Op]) -> str:
    """A step's kind, by what it executes. Stops reading at the first sign of training."""
    seen = []
    for op in ops:
        if op.type and not op.stage:
            phase = phase_of(op.name, op.type)
            if phase is Phase.BACKWARD or (phase is Phase.OPTIMIZER and "Apply" in op.type):
                return "train"
            seen.append(op)
    types = {op.type for op in seen}
    categories = {category_of(op_type) for op_type in types}
    if "save" in categories:
        return "load" if any(name.startswith("Restore") for name in types) else "save"
    if any(map(_MODEL.search, types)):
        return "eval" if any(_LOSS.search(op.name) for op in seen) else "predict"
    if types & (_INIT | _CHECKS):
        return "init"
    if "input" in categories and not any(
        category_of(name) == "compute" for name in types - ALIASING - {"NoOp", "_Retval"}
    ):
        return "input"
    return "summary" if "summary" in categories else "other"


def main_kind(seconds: Mapping[str, float]) -> str | None:
    """Training if there is any, else the kind that costs most."""
    if "train" in seconds:
        return "train"
    return max(sorted(seconds), key=seconds.__getitem__, default=None)


def number_in(name: str) -> int | None:
    """The step that a tag or a file's name gives: its last number, unless that is a date."""
    numbers = re.findall(r"[0-9]+", name)
    return int(numbers[-1]) if numbers and len(numbers[-1]) < 10 else None


def number_marks(
    tracks: Sequence[Hashable], captures: Sequence[list[Mark]], starts: Sequence[int]
) -> list[list[Mark]]:
    """Steps keep the user's numbers, and count on in time order, track by track, where none is."""
    numbered: list[list[Mark]] = [[] for _ in captures]
    latest: dict[Hashable, int] = {}
    for index in sorted(range(len(captures)), key=starts.__getitem__):
        for mark in captures[index]:
            number = latest.get(tracks[index], -1) + 1 if mark.number is None else mark.number
            latest[tracks[index]] = number
            numbered[index].append(replace(mark, number=number))
    return numbered


class StepRange(NamedTuple):
    """`A:B`, both ends included."""

    first: int | None = None
    last: int | None = None

    @classmethod
    def of(cls, steps: str | tuple[int | None, int | None] | None) -> StepRange | None:
        if steps is None:
            return None
        return cls.parse(steps) if isinstance(steps, str) else cls(*steps)

    @classmethod
    def parse(cls, text: str) -> StepRange:
        found = re.fullmatch(r"\s*([0-9]*)\s*(:?)\s*([0-9]*)\s*", text)
        if not found or not (found[2] or (found[1] and not found[3])):
            raise StepTimeError(f"steps: {text!r} is not of the form A:B, A: or :B")
        first = int(found[1]) if found[1] else None
        last = (int(found[3]) if found[3] else None) if found[2] else first
        if first is not None and last is not None and last < first:
            raise StepTimeError(f"steps: {text!r} ends before it starts")
        return cls(first, last)

    def holds(self, number: int) -> bool:
        return (self.first is None or number >= self.first) and (
            self.last is None or number <= self.last
        )


class MarkFinder:
    """Finds the steps of a profile among its spans."""

    KEYS = ("step_num", "tf_function_call")
    """Spans with none of these arguments matter only if `is_named_marker`."""

    def __init__(self) -> None:
        self._markers: dict[tuple[str | None, int], tuple[int, int]] = {}
        self._calls: dict[str, list[tuple[int, int]]] = defaultdict(list)

    @staticmethod
    def is_named_marker(name: str) -> bool:
        return name.startswith(("ProfilerStep#", "EagerExecute: __inference", "PjitFunction("))

    def add(self, name: str, args: Mapping[str, Any], start: int, end: int) -> None:
        number = str(args.get("step_num", name.partition("ProfilerStep#")[2]))
        if number.isascii() and number.isdigit() and len(number) < 19:
            label = f"{args.get('graph_type', '')} {name}"
            key = _kind_in(label), int(number)
            # Kineto repeats the marker on the GPU's lane.
            first, last = self._markers.get(key, (start, end))
            self._markers[key] = min(first, start), max(last, end)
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
