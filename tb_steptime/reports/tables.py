"""The tables that JSON, CSV and `Run` share. Their times are in seconds since the epoch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec import UNSET, Struct
from msgspec.structs import replace

from ..analysis import fits, layers, saves
from ..analysis.pipeline import pipeline
from ..analysis.stages import Stage
from ..diagnosis import Finding, findings
from ..ledger.budget import Share, budget
from ..store.run import Run
from ..views import ranks
from ..views.memory import Memory

TIMES = ("start", "end")
FOR_THE_TAB: dict[type[Struct], str] = {
    Finding: "focus",
    fits.FitRow: "epoch_times",
    saves.SaveRow: "id",
    Memory: "curve",
}
"""The fields that programs don't get."""
_TABLES: dict[str, tuple[type[Struct], Callable[[Run], Sequence[Struct]]]] = {
    "budget": (Share, lambda run: budget(run).parts),
    "findings": (Finding, findings),
    "fits": (fits.FitRow, fits.fit_rows),
    "layers": (layers.Row, lambda run: layers.table(run).rows),
    "ranks": (ranks.RankRow, ranks.rows),
    "saves": (saves.SaveRow, saves.rows),
    "stages": (Stage, lambda run: pipeline(run).stages),
}
_Row = TypeVar("_Row", bound=Struct)


def exported(run: Run, row: _Row) -> _Row:
    """The row with its times since the epoch. The tab's field is unset, so it is not encoded."""
    times = ((name, getattr(row, name, None)) for name in TIMES)
    changes: dict[str, Any] = {name: at + run.start / 1e9 for name, at in times if at is not None}
    if type(row) in FOR_THE_TAB:
        changes[FOR_THE_TAB[type(row)]] = UNSET
    return replace(row, **changes)


def columns(table: str) -> list[str]:
    kind = _TABLES[table][0]
    left_out = "ops" if kind is Stage else FOR_THE_TAB.get(kind)  # a list fits no cell
    return [name for name in kind.__struct_fields__ if name != left_out]


def rows(run: Run, table: str) -> list[dict[str, Any]]:
    found, names = (exported(run, row) for row in _TABLES[table][1](run)), columns(table)
    return [{name: getattr(row, name) for name in names} for row in found]
