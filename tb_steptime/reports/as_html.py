"""One file that shows the tab's own views, with no server and no network."""

from __future__ import annotations

import re
from importlib import resources
from typing import get_args

from msgspec import Struct

from ..analysis import layer_series, layers, saves, steps
from ..analysis.encoding import to_json
from ..analysis.fits import fit_rows
from ..analysis.layer_series import LayerSeries
from ..analysis.layers import LayerTable
from ..analysis.pipeline import pipeline
from ..analysis.saves import SaveDetail
from ..analysis.selection import WHOLE, Stretch
from ..analysis.stages import Pipeline
from ..analysis.steps import StepSeries, TracedStep
from ..analysis.timeline import Timeline, excerpt
from ..ledger.samples import line_texts
from ..store.run import Run
from ..views.code import Code, code
from ..views.compare import Comparison
from ..views.memory import Memory, memory
from ..views.overview import Overview, RunRow, overview, run_row
from ..views.ranks import Ranks, ranks
from .patch import ShownPatch, patch

_SPANS = 60_000  # in the timelines of all runs together
_SAVES = 200
_FITS = 20
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Step Time</title>
<body>
<noscript>This report needs JavaScript.</noscript>
<script id="steptime-data" type="application/json">{data}</script>
<script>{script}</script>
</html>
"""


class ReportedRun(Struct):
    overview: Overview
    steps: StepSeries
    layer_series: dict[str, LayerSeries]
    layers: dict[str, LayerTable]
    fit_layers: list[dict[str, LayerTable]]
    saves: list[SaveDetail]
    pipeline: Pipeline
    memory: Memory
    code: Code
    ranks: Ranks
    patch: ShownPatch
    timeline: Timeline
    timeline_steps: list[TracedStep]
    """The traced steps whose ops are in `timeline`."""


class ReportData(Struct):
    runs: list[ReportedRun]
    rows: list[RunRow]
    comparison: Comparison | None
    omitted: list[str]


def page(runs: list[Run], comparison: Comparison | None) -> str:
    omitted = [
        "Tables cover the whole run, or a whole fit. For other selections, each op's details and "
        "trace downloads, open the logs in TensorBoard."
    ]
    data = [_run(run, _SPANS // len(runs), omitted) for run in runs]
    encoded = to_json(ReportData(data, list(map(run_row, runs)), comparison, omitted))
    script = resources.files("tb_steptime").joinpath("static/report.js").read_text(encoding="utf-8")
    return _PAGE.format(
        data=encoded.decode().replace("<", r"\u003c"),
        script=re.sub(r"(?i)<(/script|!--)", r"\\x3c\1", script),
    )


def _tables(run: Run, stretch: Stretch) -> dict[str, LayerTable]:
    return {name: layers.table(run, stretch, name) for name in get_args(layers.Grouping)}


def _run(run: Run, most_spans: int, omitted: list[str]) -> ReportedRun:
    timeline, included = excerpt(run, most_spans)
    omitted += [f"{run.name}: {timeline.note}"] if timeline.note else []
    if line_texts(run):
        omitted.append(
            f"{run.name}: This file holds lines of the training script's source, without their "
            "strings and comments. `record --no-source` stores none."
        )
    longest = sorted(range(len(run.saves)), key=lambda index: -(run.saves[index].duration or 0))
    if len(longest) > _SAVES:
        omitted.append(f"{run.name}: Only the {_SAVES} longest saves have their calls and stacks.")
    fits = fit_rows(run) if len(fit_rows(run)) > 1 else []
    if len(fits) > _FITS:
        omitted.append(f"{run.name}: Only the first {_FITS} fits have layer tables of their own.")
    return ReportedRun(
        overview(run),
        steps.series(run, points=2000),
        {"op": layer_series.series(run, "op"), "wall": layer_series.series(run, "wall")},
        _tables(run, WHOLE),
        [_tables(run, Stretch(fit.start, fit.end)) for fit in fits[:_FITS]],
        [saves.detail(run, index) for index in sorted(longest[:_SAVES])],
        pipeline(run),
        memory(run),
        code(run),
        ranks(run),
        ShownPatch(patch(run).outcomes),
        timeline,
        included,
    )
