"""The report for programs. `docs/report.schema.json` is made from these types."""

from __future__ import annotations

import msgspec
import polars as pl
from msgspec import Struct
from msgspec.structs import asdict

from ..analysis import layers
from ..analysis.encoding import to_json
from ..analysis.fits import FitRow, RestartRow
from ..analysis.hints import Hint
from ..analysis.layers import Row
from ..analysis.pipeline import pipeline
from ..analysis.saves import SaveRow
from ..analysis.stages import Pipeline
from ..analysis.steps import StepStats
from ..diagnosis import Finding
from ..diagnosis.verdict import Verdict
from ..ledger.budget import Budget
from ..model.units import printable_json
from ..store.run import Run
from ..views import ranks
from ..views.code import Code, code
from ..views.compare import Comparison
from ..views.memory import Memory, memory
from ..views.overview import Break, overview
from ..views.ranks import RankRow
from ..views.speed import Speed
from .patch import Outcome, patch
from .tables import exported

SCHEMA = 1


class LayerSteps(Struct, frozen=True):
    """The traced steps that `layers` and `op_types` are means of."""

    count: int
    kind: str | None
    step_us: float
    note: str


class TracedStep(Struct, frozen=True):
    kind: str
    warmup: bool
    count: int
    """The batches in it."""
    fit: int | None
    op_us: float
    step: int
    start: float
    duration_us: float


class RunReport(Struct, frozen=True, kw_only=True):
    name: str
    start: float | None
    duration_s: float
    recorded: bool
    scope: str | None
    """What `--steps`, `--fit` or `--rank` chose, such as "steps 10 to 20"."""
    steps: StepStats
    budget: Budget
    fits: list[FitRow]
    restarts: list[RestartRow]
    ranks: list[RankRow]
    attributed: float | None
    """The share of compute op time that has a layer."""
    owned: float | None
    """The same, with the loss, the metrics and the optimizer."""
    layer_steps: LayerSteps
    layers: list[Row]
    """A row's figures leave out the layers inside it."""
    op_types: list[Row]
    traces: list[TracedStep]
    device_peak_bytes: int | None
    memory: Memory
    speed: Speed
    graph_breaks: list[Break]
    pipeline: Pipeline
    saves: list[SaveRow]
    findings: list[Finding]
    """Faults first, and the costliest first."""
    verdict: Verdict
    patches: list[Outcome]
    code: Code
    hints: list[Hint]
    """What these logs lack, and how to get it."""
    notices: list[str]


class Report(Struct, frozen=True):
    """What `tb-steptime report --format json` prints. `start` and `end` are seconds since the
    epoch, and what is not known is null. A release may add keys.
    """

    schema: int
    runs: list[RunReport]


def report(runs: list[Run]) -> str:
    return _dump(Report(SCHEMA, list(map(_run, runs))))


def comparison(found: Comparison) -> str:
    return _dump({"schema": SCHEMA} | asdict(found))


def _dump(value: object) -> str:
    return printable_json(msgspec.json.format(to_json(value), indent=2).decode()) + "\n"


def _run(run: Run) -> RunReport:
    whole, table = overview(run), layers.table(run)
    return RunReport(
        name=run.name,
        start=whole.origin,
        duration_s=whole.duration_s,
        recorded=whole.recorded,
        scope=whole.scope,
        steps=whole.steps,
        budget=whole.budget,
        fits=[exported(run, one) for one in whole.fits],
        restarts=[exported(run, one) for one in whole.restarts],
        ranks=ranks.rows(run),
        attributed=table.attributed,
        owned=table.owned,
        layer_steps=LayerSteps(table.steps, table.kind, table.step_us, table.note),
        layers=table.rows,
        op_types=layers.table(run, grouping="type").rows,
        traces=_traces(run),
        device_peak_bytes=whole.device_peak_bytes,
        memory=exported(run, memory(run)),
        speed=whole.speed,
        graph_breaks=whole.graph_breaks,
        pipeline=pipeline(run),
        saves=[exported(run, one) for one in whole.saves],
        findings=[exported(run, one) for one in whole.findings],
        verdict=whole.verdict,
        patches=patch(run).outcomes,
        code=code(run),
        hints=whole.hints,
        notices=whole.notices,
    )


def _traces(run: Run) -> list[TracedStep]:
    op_time = (
        run.totals.filter(layers.COUNTED)
        .group_by("window")
        .agg(op_us=pl.col("duration").sum() / 1000)
    )
    found = (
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
    return [TracedStep(**row) for row in found]
