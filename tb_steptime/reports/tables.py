"""The tables that JSON, CSV and `Run` share. Their times are in seconds since the epoch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from ..analysis import fits, layers, saves
from ..analysis.pipeline import pipeline
from ..analysis.stages import Stage
from ..diagnosis import Finding, findings
from ..ledger.budget import Share, budget
from ..store.run import Run
from ..views import ranks

TIMES = ("start", "end")
# Each table's type of row, its rows, and a field that is left out.
_TABLES: dict[str, tuple[type[Struct], Callable[[Run], Sequence[Struct]], str]] = {
    "budget": (Share, lambda run: budget(run).parts, ""),
    "findings": (Finding, findings, "focus"),
    "fits": (fits.FitRow, fits.fit_rows, "epoch_times"),
    "layers": (layers.Row, lambda run: layers.table(run).rows, ""),
    "ranks": (ranks.RankRow, ranks.rows, ""),
    "restarts": (fits.RestartRow, fits.restart_rows, ""),
    "saves": (saves.SaveRow, saves.rows, "id"),
    "stages": (Stage, lambda run: pipeline(run).stages, "ops"),
}


def columns(table: str) -> list[str]:
    kind, _, left_out = _TABLES[table]
    return [name for name in kind.__struct_fields__ if name != left_out]


def rows(run: Run, table: str) -> list[dict[str, Any]]:
    def cell(row: Struct, name: str) -> Any:
        value = getattr(row, name)
        return value + run.start / 1e9 if name in TIMES and value is not None else value

    return [{name: cell(row, name) for name in columns(table)} for row in _TABLES[table][1](run)]
