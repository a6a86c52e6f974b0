"""Which processes are the ranks of a job, and their numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence

import polars as pl

from ..model.clocks import natural
from .endings import workers
from .run import Process

_NUMBERED = re.compile(r"(?:^worker:|\brank )([0-9]{1,8})$")


def rank_in(name: str) -> int | None:
    found = _NUMBERED.search(name)
    return int(found[1]) if found else None


def owners(processes: Sequence[Process], windows: pl.DataFrame) -> dict[int, str]:
    """Who ran each traced step, if some ran side by side. One rank's attempts have one name."""
    if all(one.main for one in processes):
        return {}
    first = min((one.index for one in processes if one.main), default=0)
    names = {
        one.index: f"process {(first if one.main else one.index) + 1}"
        if one.rank is None
        else f"rank {one.rank}"
        for one in processes
    }
    return {window: names[index] for window, index in windows["window", "process"].iter_rows()}


def number_ranks(processes: Sequence[Process], steps: pl.DataFrame) -> None:
    """Ranks keep their own numbers if all have one. Otherwise they are counted by name."""
    stepping = set(steps["process"].unique())
    meant = workers([one for one in processes if one.basis == "recorded"], steps)
    members = [
        one
        for one in processes
        if (one.index in meant and (one.is_rank or one.index in stepping))
        or (one.basis != "recorded" and one.index in stepping)
    ]
    members = [one for one in members if one.basis == "recorded"] or members
    names = sorted({one.host for one in members}, key=natural)
    own = {name: rank for name in names if (rank := rank_in(name)) is not None}
    is_numbered = len(set(own.values())) == len(names)
    if len(names) < 2 or (all(one.main for one in members) and not is_numbered):
        return
    numbers = own if is_numbered else {name: at for at, name in enumerate(names)}
    for one in members:
        one.rank = numbers[one.host]
