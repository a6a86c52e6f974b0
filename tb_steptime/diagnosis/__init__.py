"""Causes, each with its cost and its fix. `docs/findings.md` gives the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..analysis.selection import sample, without_cut_traces
from ..edits.script import Edit
from ..ledger.samples import has_lines
from ..store.run import Run, remembered
from . import (
    calls,
    compiles,
    device,
    dispatch,
    ending,
    growth,
    heavy,
    input,
    lines,
    pace,
    ranks,
    saves,
)
from .finding import Cause, Finding

__all__ = ["ENDINGS", "FEWEST_STEPS", "RULES", "Finding", "diagnose", "findings"]

Rule = Callable[[Run, Sequence[Finding]], Iterable[Cause]]
RULES: dict[str, tuple[Rule, tuple[str, ...]]] = {
    "crash": (ending.crash, ("recorder",)),
    "stuck": (ending.stuck, ("recorder",)),
    "graph-growth": (growth.graph_growth, ("recorder",)),
    "kept-graphs": (growth.kept_graphs, ("recorder",)),
    "anomaly-detection": (lines.anomaly_detection, ("recorder", "lines")),
    "retracing": (compiles.retracing, ("recorder",)),
    "shape-compiles": (compiles.shape_compiles, ("recorder", "lines")),
    "slow-first-save": (saves.slow_first_save, ("recorder",)),
    "save-overhead": (saves.save_overhead, ("recorder",)),
    "summaries": (lines.summaries, ("recorder", "lines")),
    "list-conversion": (lines.list_conversion, ("recorder", "lines")),
    "call-setup": (calls.call_setup, ("recorder", "lines")),
    "evaluation-overhead": (calls.evaluation_overhead, ("recorder",)),
    "iterator-restarts": (input.iterator_restarts, ("recorder", "lines")),
    "worker-restarts": (input.worker_restarts, ("recorder",)),
    "input-bound": (input.input_bound, ("traces",)),
    "eager-execution": (dispatch.eager_execution, ("recorder", "lines", "traces")),
    "model-splitting": (dispatch.model_splitting, ("recorder", "lines", "traces")),
    "padding": (heavy.padding, ("recorder", "traces")),
    "slow-dtype": (heavy.slow_dtype, ("recorder", "lines", "traces")),
    "dense-update": (heavy.dense_update, ("recorder", "traces")),
    "example-loop": (dispatch.example_loop, ("recorder", "lines", "traces")),
    "tiny-ops": (dispatch.tiny_ops, ("recorder", "lines", "traces")),
    "python-op": (dispatch.python_op, ("traces",)),
    "step-overhead": (dispatch.step_overhead, ("recorder", "traces")),
    "straggler": (ranks.straggler, ("workers",)),
    "epoch-overhead": (lines.epoch_overhead, ("recorder", "lines")),
    "python-gap": (lines.python_gap, ("recorder",)),
    "unpinned-copies": (device.unpinned_copies, ("gpu",)),
    "device-sync": (device.device_sync, ("recorder", "lines", "gpu")),
    "accelerator-idle": (device.accelerator_idle, ("gpu",)),
    "slowdown": (pace.slowdown, ("steps",)),
    "stalls": (pace.stalls, ("steps",)),
    "memory-growth": (growth.memory_growth, ("recorder",)),
    "slow-line": (lines.slow_line, ("recorder",)),
    "repeated-work": (heavy.repeated_work, ("recorder", "traces")),
    "float32": (device.float32, ("recorder", "gpu")),
    "hot-layer": (heavy.hot_layer, ("traces",)),
}
"""By id: each rule, and what it needs in the logs. They run in this order, and each sees the
earlier rules' findings, so it can skip a symptom whose cause is known."""
ENDINGS = ("crash", "stuck")
"""The findings on how a run ended, which come before any cost."""
FEWEST_STEPS = 12
_NEEDS: dict[str, tuple[Callable[[Run], object], str]] = {
    "steps": (lambda run: len(run.main_steps) >= FEWEST_STEPS, "too few step times"),
    "recorder": (lambda run: run.recorded, "not recorded"),
    "lines": (has_lines, "no samples of your lines"),
    "traces": (lambda run: not sample(run).windows.is_empty(), "no traced step"),
    "gpu": (lambda run: run.windows["device_busy"].count(), "no GPU trace"),
    "workers": (lambda run: len(run.processes) > len(run.main_processes), "no other worker"),
}


class Diagnosis(NamedTuple):
    found: list[tuple[Finding, Edit | None]]
    """A crash, then faults, then info findings; costliest first within each group."""
    unchecked: dict[str, list[str]]
    """The ids of the rules that could not run, grouped by reason."""
    failed: list[str]
    """Those of them that raised an exception."""


def findings(run: Run) -> list[Finding]:
    return [finding for finding, _ in diagnose(run).found]


@remembered
def diagnose(run: Run) -> Diagnosis:
    run = without_cut_traces(run)
    found: list[tuple[Finding, Edit | None]] = []
    unchecked, failed = defaultdict(list), []
    for name, (rule, needs) in RULES.items():
        try:
            if reason := _lacking(run, needs):
                unchecked[reason].append(name)
            # Run the rule anyway: a profile can show retracing, though it cannot rule it out.
            new = list(rule(run, [finding for finding, _ in found]))
        except Exception as error:
            unchecked[f"the check failed with {type(error).__name__}: {error}"].append(name)
            failed.append(name)
        else:
            found += ((cause.finding(name), cause.fix.edit) for cause in new)
    found.sort(key=lambda one: _rank(one[0]))
    return Diagnosis(found, dict(unchecked), failed)


def _rank(finding: Finding) -> tuple[bool, bool, float]:
    return finding.severity != "fault", finding.id not in ENDINGS, -finding.cost_s


def _lacking(run: Run, needs: Iterable[str]) -> str | None:
    return next((reason for has, reason in map(_NEEDS.__getitem__, needs) if not has(run)), None)
