"""One file that shows the tab's own views, with no server and no network."""

from __future__ import annotations

import re
from importlib import resources
from typing import Any, get_args

from ..analysis import layer_series, layers, saves, steps
from ..analysis.code import code
from ..analysis.compare import Comparison
from ..analysis.encoding import to_json
from ..analysis.fits import fit_rows
from ..analysis.overview import overview
from ..analysis.pipeline import pipeline
from ..analysis.run_row import run_row
from ..analysis.samples import line_texts
from ..analysis.selection import WHOLE, Stretch
from ..analysis.timeline import excerpt
from ..store.run import Run
from .patch import patch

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


def page(runs: list[Run], comparison: Comparison | None) -> str:
    omitted = [
        "Tables cover the whole run, or a whole fit. For other selections, each op's details and "
        "trace downloads, open the logs in TensorBoard."
    ]
    data = [_run(run, _SPANS // len(runs), omitted) for run in runs]
    rows = list(map(run_row, runs))
    encoded = to_json({"runs": data, "rows": rows, "comparison": comparison, "omitted": omitted})
    script = resources.files("tb_steptime").joinpath("static/report.js").read_text(encoding="utf-8")
    return _PAGE.format(
        data=encoded.decode().replace("<", r"\u003c"),
        script=re.sub(r"(?i)<(/script|!--)", r"\\x3c\1", script),
    )


def _tables(run: Run, stretch: Stretch) -> dict[str, layers.LayerTable]:
    return {name: layers.table(run, stretch, name) for name in get_args(layers.Grouping)}


def _run(run: Run, most_spans: int, omitted: list[str]) -> dict[str, Any]:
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
    return {
        "overview": overview(run),
        "steps": steps.series(run, points=2000),
        "layer_series": {
            "op": layer_series.series(run, "op"),
            "wall": layer_series.series(run, "wall"),
        },
        "layers": _tables(run, WHOLE),
        "fit_layers": [_tables(run, Stretch(fit.start, fit.end)) for fit in fits[:_FITS]],
        "saves": [saves.detail(run, index) for index in sorted(longest[:_SAVES])],
        "pipeline": pipeline(run),
        "code": code(run),
        "patch": {"outcomes": patch(run).outcomes, "diff": "", "directory": ""},
        "timeline": timeline,
        "timeline_steps": included,
    }
