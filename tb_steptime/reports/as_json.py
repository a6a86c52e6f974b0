"""The report for programs. `docs/report.md` describes it."""

from __future__ import annotations

from typing import Any

import msgspec
import polars as pl
from msgspec.structs import asdict

from ..analysis import layers
from ..analysis.encoding import to_json
from ..analysis.pipeline import pipeline
from ..model.units import printable_json
from ..store.run import Run
from ..views.code import code
from ..views.compare import Comparison
from ..views.memory import memory
from ..views.overview import overview
from .patch import patch
from .tables import rows

SCHEMA = 1


def report(runs: list[Run]) -> str:
    return _dump({"schema": SCHEMA, "runs": list(map(_run, runs))})


def comparison(found: Comparison) -> str:
    return _dump({"schema": SCHEMA} | asdict(found))


def _dump(value: object) -> str:
    return printable_json(msgspec.json.format(to_json(value), indent=2).decode()) + "\n"


def _run(run: Run) -> dict[str, Any]:
    whole, table = overview(run), layers.table(run)
    return {
        "name": run.name,
        "start": whole.origin,
        "duration_s": whole.duration_s,
        "recorded": whole.recorded,
        "scope": whole.scope,
        "steps": whole.steps,
        "budget": whole.budget,
        "fits": rows(run, "fits"),
        "restarts": rows(run, "restarts"),
        "ranks": rows(run, "ranks"),
        "attributed": table.attributed,
        "owned": table.owned,
        "layer_steps": {
            "count": table.steps,
            "kind": table.kind,
            "step_us": table.step_us,
            "note": table.note,
        },
        "layers": table.rows,
        "op_types": layers.table(run, grouping="type").rows,
        "traces": _traces(run),
        "device_peak_bytes": whole.device_peak_bytes,
        "memory": {key: one for key, one in asdict(memory(run)).items() if key != "curve"},
        "speed": whole.speed,
        "graph_breaks": whole.graph_breaks,
        "pipeline": pipeline(run),
        "saves": rows(run, "saves"),
        "findings": rows(run, "findings"),
        "verdict": whole.verdict,
        "patches": patch(run).outcomes,
        "code": code(run),
        "hints": whole.hints,
        "notices": whole.notices,
    }


def _traces(run: Run) -> list[dict[str, Any]]:
    op_time = (
        run.totals.filter(layers.COUNTED)
        .group_by("window")
        .agg(op_us=pl.col("duration").sum() / 1000)
    )
    return (
        run.windows.join(op_time, on="window", how="left", maintain_order="left")
        .select(
            "kind",
            "warmup",
            "count",
            "fit",
            pl.col("op_us").fill_null(0),
            step="number",
            start=pl.col("start") / 1e9,
            duration_us=(pl.col("end") - pl.col("start")) / 1000,
        )
        .to_dicts()
    )
