"""Each save, and what went on inside it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from ..model import records
from ..model.saves import Save
from ..store.run import Run
from .stacks import Flame, flame


class SaveRow(Struct, frozen=True):
    id: int
    kind: Literal["save", "load"]
    step: int | None
    start: float | None
    duration_s: float | None
    basis: Literal["measured", "bounded", "unknown"]
    state: Literal["done", "running", "unfinished", "failed"]
    bytes: int | None
    api: str | None
    path: str | None
    where: str | None
    background_s: float | None = None
    """How long it continued in the background, after blocking training for `duration_s`."""
    error: str | None = None


class Call(Struct, frozen=True):
    start: float
    duration_s: float
    name: str


class SaveDetail(Struct, frozen=True):
    save: SaveRow
    call_count: int
    call_s: float
    first_calls: int
    calls: list[Call]
    flame: Flame | None


def rows(run: Run) -> list[SaveRow]:
    return [_row(run, index, save) for index, save in enumerate(run.saves)]


def _row(run: Run, index: int, save: Save) -> SaveRow:
    live = any(process.live for process in run.processes if process.index == save.process)
    return SaveRow(
        index,
        save.kind,
        save.step,
        None if save.start is None else run.seconds(save.start),
        None if save.duration is None else save.duration / 1e9,
        save.basis,
        ("running" if live else "unfinished") if save.state == "open" else save.state,
        save.bytes,
        save.api,
        save.path,
        save.where,
        None if save.background is None else save.background / 1e9,
        save.error,
    )


def samples_of(run: Run, save: Save) -> list[records.Stacks]:
    return [
        stacks
        for process in run.processes
        if process.index == save.process and save.record is not None
        for stacks in records.select(process.records, records.Stacks)
        if stacks.save == save.record
    ]


def detail(run: Run, index: int) -> SaveDetail:
    save = run.saves[index]
    end = save.detail or records.SaveEnd(id=0, duration_ns=0)
    calls = [Call(run.seconds(start), ns / 1e9, name) for start, ns, name in end.calls]
    return SaveDetail(
        _row(run, index, save),
        end.call_count,
        end.call_ns / 1e9,
        end.first_calls,
        calls,
        flame(samples_of(run, save)),
    )
