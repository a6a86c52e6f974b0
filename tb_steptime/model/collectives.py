"""The collectives in traces: which spans they are, and which of several ranks' are the same one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import median
from typing import Any, NamedTuple

from .trace import Mark

KERNELS = r"(?:void )?(?:[nr]ccl|msccl)\w*Kernel"
NEGOTIATION = "NEGOTIATE_"
"""Starts the spans of Horovod's timeline in which it waits for all ranks to be ready."""
_HOROVODS = "ALLREDUCE|ALLGATHER|ALLTOALL|REDUCESCATTER|BROADCAST|ADASUM|BARRIER|JOIN"
HOROVOD = rf"(?:{NEGOTIATION})?(?:{_HOROVODS})$"
XLA = r"all-(?:reduce|gather|to-all)|reduce-scatter|collective-"
GROUP = "Process Group Name"
"""An argument of a collective's kernel in PyTorch's traces."""
_TENSORFLOW = r"Collective(?:Reduce|Gather|Bcast|AllToAll)|Nccl(?:All|Kernel)|Horovod[AB]"
is_collective = re.compile(rf"{KERNELS}|gloo:(?!send|recv)|{XLA}|{_TENSORFLOW}|{HOROVOD}").match

_LEAST_SHIFT_NS = 50_000


class Call(NamedTuple):
    """One rank's part in a collective, on its capture's own clock."""

    name: str
    """The same on each rank. It includes the group, if the trace names one."""
    start: int
    end: int
    pid: Any = None
    tid: Any = None


class Party(NamedTuple):
    """A capture."""

    run: str
    host: str
    marks: Sequence[Mark]
    calls: Sequence[Call]


Meeting = list[tuple[int, Call]]
"""The calls that are one collective, each with the index of its party."""


def name_of(span: str, group: object = None) -> str:
    """Ranks may run different variants of one kernel."""
    name = re.sub(r"(Kernel_[A-Za-z]+).*|[(<].*", r"\1", span)
    return name if group is None else f"{name} in group {group}"


def meetings(parties: Sequence[Party]) -> list[Meeting]:
    """Joins the nth call of each name in each step, if all ranks that have any have as many."""
    found: dict[Hashable, dict[str, Meeting]] = defaultdict(lambda: defaultdict(list))
    for at, (run, host, marks, calls) in enumerate(parties):
        ahead, step = list(reversed(marks[1:])), marks[0] if marks else None
        for call in sorted(calls, key=lambda call: call.start):
            while ahead and ahead[-1].start <= call.start:
                step = ahead.pop()
            found[run, step and step.number, call.name][host].append((at, call))
    return [
        list(meeting)
        for hosts in found.values()
        if len(hosts) > 1 and len(set(map(len, hosts.values()))) == 1
        for meeting in zip(*hosts.values(), strict=True)
    ]


def clock_shifts(parties: Sequence[Party], offsets: Sequence[int]) -> list[int]:
    """What to add to each party's offset, so that its collectives end when the other ranks' do."""
    shared: dict[Hashable, list[Meeting]] = defaultdict(list)
    for meeting in meetings(parties):
        for at, _ in meeting:
            shared[parties[at][:2]].append(meeting)
    shifts: dict[Hashable, int] = {}
    for rank, own in shared.items():
        pairs = []
        for meeting in own:
            known = next((one for one in meeting if parties[one[0]][:2] in shifts), None)
            if known is not None:
                mine = next(one for one in meeting if parties[one[0]][:2] == rank)
                shift = offsets[known[0]] + shifts[parties[known[0]][:2]] - offsets[mine[0]]
                is_near = _machine(parties[known[0]].host) == _machine(parties[mine[0]].host)
                pairs.append((known[1].start + shift, known[1].end + shift, mine[1], is_near))
        shifts[rank] = _shift(pairs) if pairs else 0
    return [shifts.get(party[:2], 0) for party in parties]


def _shift(pairs: Sequence[tuple[int, int, Call, bool]]) -> int:
    """Ranks of one machine share a clock, unless a collective ends before the other's begins."""
    apart = [end - mine.end for _, end, mine, _ in pairs]
    shift = median(apart)
    noise = 3 * median(abs(one - shift) for one in apart) + _LEAST_SHIFT_NS
    is_impossible = any(mine.end < start or end < mine.start for start, end, mine, _ in pairs)
    is_elsewhere = len(apart) > 2 and not any(is_near for *_, is_near in pairs)
    return (
        round(shift / 1000) * 1000 if abs(shift) > noise and (is_impossible or is_elsewhere) else 0
    )


def _machine(host: str) -> str:
    return host.partition("rank ")[0]
