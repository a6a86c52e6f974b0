"""One table of a report as CSV. Names are escaped so that spreadsheets don't run them."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import asdict

from ..model.units import printable_lines
from ..store.run import Run
from ..views.code import code
from ..views.compare import Change, Comparison
from . import tables

_OWN_COLUMNS = {
    "steps": ("process", "kind", "number", "count", "start", "duration_s", "traced", "warmup"),
    "code": ("where", "text", "label", "seconds"),
}


def report(runs: list[Run], table: str) -> str:
    rows = ({"run": run.name, **row} for run in runs for row in _rows(run, table))
    return _write(("run", *(_OWN_COLUMNS.get(table) or tables.columns(table))), rows)


def _rows(run: Run, table: str) -> Iterable[Mapping[str, Any]]:
    if table == "steps":
        steps = run.all_steps
        return steps.with_columns(
            steps["start"] / 1e9, duration_s=steps["duration"] / 1e9
        ).iter_rows(named=True)
    if table == "code":
        return (asdict(line) | asdict(one) for line in code(run).lines for one in line.activities)
    return tables.rows(run, table)


def comparison(found: Comparison) -> str:
    rows = [{"what": "step_s", **asdict(found.step)}]
    rows += [
        {"what": "budget_s", "name": p.id, "base": p.base_s, "new": p.new_s} for p in found.budget
    ]
    rows += [{"what": "work_s", **asdict(found.work)}]
    for what, changes in (
        ("part_s", found.parts),
        ("line_s", found.lines),
        ("layer_total_us", found.layer_totals),
    ):
        rows += [{"what": what, **asdict(change)} for change in changes]
    return _write(("what", *Change.__struct_fields__), rows)


def _write(columns: tuple[str, ...], rows: Iterable[Mapping[str, Any]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(columns)
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return out.getvalue()


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable_lines(cell)
    return f"'{text}" if cell.lstrip().startswith(("=", "+", "-", "@")) else text
