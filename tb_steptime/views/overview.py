"""The whole run on one screen, and in one row of the table of runs."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from ..analysis import layer_series, saves
from ..analysis.fits import EpochTime, FitRow, RestartRow, fit_rows, logged_epochs, restart_rows
from ..analysis.hints import Hint, hints
from ..analysis.steps import StepStats, save_intervals
from ..diagnosis import Finding, findings
from ..diagnosis.verdict import Verdict, verdict
from ..ledger.budget import Budget, budget
from ..model.intervals import joined
from ..model.records import GraphBreak, Sample
from ..store.run import Run, remembered
from .speed import Speed, speed
from .summary import whole_steps


class Progress(Struct, frozen=True):
    done_bytes: int
    total_bytes: int


class Break(Struct, frozen=True):
    where: str | None
    reason: str


class Overview(Struct, frozen=True):
    name: str
    origin: float | None
    duration_s: float
    recorded: bool
    steps: StepStats
    budget: Budget
    findings: list[Finding]
    saves: list[saves.SaveRow]
    top_layers: list[str]
    busy: list[tuple[float, float]]
    """The time ranges that hold traced spans or saves. The rest can be folded."""
    notices: list[str]
    hints: list[Hint]
    fits: list[FitRow]
    restarts: list[RestartRow]
    verdict: Verdict
    device_peak_bytes: int | None
    live: bool
    scope: str | None
    logged_epochs: list[EpochTime]
    siblings: dict[str, float]
    """The other runs in the same directory, with their starts in epoch seconds."""
    ranks: int
    """How many there are, if several."""
    speed: Speed
    graph_breaks: list[Break]
    version: str = ""
    """Changes whenever any answer about this run may have changed."""
    progress: Progress | None = None


@remembered
def overview(run: Run) -> Overview:
    return Overview(
        run.name,
        run.start / 1e9 if run.dated else None,
        run.seconds(run.end),
        run.recorded,
        whole_steps(run),
        budget(run),
        findings(run),
        saves.rows(run),
        layer_series.top_layers(run),
        _busy(run),
        run.notices,
        hints(run),
        fit_rows(run),
        restart_rows(run),
        verdict(run),
        max((one.device_peak_bytes or 0 for one in run.records(Sample)), default=0) or None,
        run.is_live,
        run.scope,
        logged_epochs(run),
        {name: start / 1e9 for name, start in run.siblings.items()},
        len(run.ranks),
        speed(run),
        list(dict.fromkeys(Break(one.where, one.reason) for one in run.records(GraphBreak))),
    )


def _busy(run: Run) -> list[tuple[float, float]]:
    captures = np.array(run.spans.extents, dtype=np.int64).reshape(-1, 2).T
    start, end = joined((captures[0], captures[1]), save_intervals(run))
    return [
        (run.seconds(a), run.seconds(b)) for a, b in zip(start.tolist(), end.tolist(), strict=True)
    ]


class RunRow(Struct, frozen=True):
    name: str
    steps: StepStats | None = None
    budget: Budget | None = None
    state: str = "pending"
    """The verdict's state; "pending" until the run has been read; "failed" if it cannot be."""
    finding: str = ""
    """The first fault; without one, the verdict or the reason for the failure."""
    live: bool = False
    damage: str | None = None
    """The first notice about a file that could not be read in full."""


def run_row(run: Run) -> RunRow:
    judged = verdict(run)
    faults = (one.summary for one in findings(run) if one.severity == "fault")
    return RunRow(
        run.name,
        whole_steps(run),
        budget(run),
        judged.state,
        next(faults, judged.text),
        run.is_live,
        next(iter(run.damage), None),
    )
