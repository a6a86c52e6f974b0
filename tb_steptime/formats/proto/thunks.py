"""XLA on a CPU: instructions that keep running in a thread pool after their span has ended.

The span of a matmul or a convolution may cover only its launch. The thread that finishes the
instruction runs its successors, and then writes an instant named `end: INSTRUCTION`. This module
extends such spans to their full length, and moves them to lines of their own, since they overlap
what the launching thread did next.
"""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .planes import Line

_END = "end: "
_SUCCESSORS = "ThunkExecutor::Execute"
_AT_ONCE_PS = 20_000_000


class _Span(NamedTuple):
    """In picoseconds."""

    start: int
    end: int
    line: int
    at: int


def lengthened(lines: list[Line], names: Mapping[int, str]) -> list[Line]:
    if not any(name.startswith(_END) for name in names.values()):
        return lines
    origin = min((line.time for line in lines), default=0)
    added: list[list[_Span]] = []
    stays = [np.ones(len(line.offset), dtype=bool) for line in lines]
    for span in sorted(_whole(lines, names, origin)):
        free = next((spans for spans in added if spans[-1].end <= span.start), None)
        if free is None:
            added.append(free := [])
        free.append(span)
        stays[span.line][span.at] = False
    return [
        *(line.take(mask) for line, mask in zip(lines, stays, strict=True)),
        *(_pool_line(number, origin, spans, lines) for number, spans in enumerate(added, 1)),
    ]


def _pool_line(number: int, origin: int, spans: list[_Span], lines: list[Line]) -> Line:
    events = [lines[s.line].events([s.at])[0] for s in spans]
    rows = [
        (n, lines[s.line].metadata[s.at], s.start, s.end - s.start) for n, s in enumerate(spans)
    ]
    return Line(-number, f"XLA thread pool #{number}", origin, events, *np.array(rows, np.int64).T)


def _whole(lines: list[Line], names: Mapping[int, str], origin: int) -> Iterator[_Span]:
    """The spans that were cut short, with their true ends."""
    wanted = {name.removeprefix(_END) for name in names.values() if name.startswith(_END)}
    launches: dict[str, list[_Span]] = defaultdict(list)
    ends: dict[str, list[tuple[int, int]]] = defaultdict(list)  # (end, start of successors)
    for index, line in enumerate(lines):
        rows = zip(*(c.tolist() for c in (line.metadata, line.offset, line.duration)), strict=True)
        successors, instants = [], []
        for at, (key, offset, duration) in enumerate(rows):
            name, start = names.get(key, ""), (line.time - origin) * 1000 + offset
            if name in wanted:
                launches[name].append(_Span(start, start + duration, index, at))
            elif name == _SUCCESSORS:
                successors.append((start + duration, start))
            elif name.startswith(_END):
                instants.append((start, name.removeprefix(_END)))
        successors.sort()
        for time, name in instants:
            before = bisect(successors, (time, time))
            ended, began = successors[before - 1] if before else (0, time)
            ends[name].append((time, began if 0 <= time - ended < _AT_ONCE_PS else time))
    for name, spans in launches.items():
        if len(spans) == len(ends[name]):  # otherwise the profile began or ended mid-instruction
            for span, (time, began) in zip(sorted(spans), sorted(ends[name]), strict=True):
                if time > span.end + _AT_ONCE_PS:
                    yield span._replace(end=began if began > span.end else time)
