"""Causes, each with its cost and its fix. `docs/findings.md` gives the rules."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ...store.run import Run, remembered
from ..selection import without_cut_traces
from . import (
    accelerator_idle,
    anomaly_detection,
    call_setup,
    crash,
    dense_update,
    device_sync,
    eager_execution,
    epoch_overhead,
    evaluation,
    example_loop,
    float32,
    graph_growth,
    hot_layer,
    input_bound,
    iterator_restarts,
    kept_graphs,
    list_conversion,
    memory_growth,
    model_splitting,
    padding,
    python_gap,
    python_op,
    repeated_work,
    retracing,
    save_overhead,
    shape_compiles,
    slow_dtype,
    slow_first_save,
    slow_line,
    slowdown,
    stalls,
    step_overhead,
    straggler,
    stuck,
    summaries,
    tiny_ops,
    unpinned_copies,
    worker_restarts,
)
from .finding import Finding, Found
from .needs import lacking

__all__ = ["ENDINGS", "IDS", "Finding", "diagnose", "findings"]

# Each rule sees the earlier rules' findings, so it can skip a symptom whose cause is known.
_RULES = (
    crash,
    stuck,
    graph_growth,
    kept_graphs,
    anomaly_detection,
    retracing,
    shape_compiles,
    slow_first_save,
    save_overhead,
    summaries,
    list_conversion,
    call_setup,
    evaluation,
    iterator_restarts,
    worker_restarts,
    input_bound,
    eager_execution,
    model_splitting,
    padding,
    slow_dtype,
    dense_update,
    example_loop,
    tiny_ops,
    python_op,
    step_overhead,
    straggler,
    epoch_overhead,
    python_gap,
    unpinned_copies,
    device_sync,
    accelerator_idle,
    slowdown,
    stalls,
    memory_growth,
    slow_line,
    repeated_work,
    float32,
    hot_layer,
)
IDS = tuple(rule.ID for rule in _RULES)
ENDINGS = (crash.ID, stuck.ID)
"""The findings on how a run ended, which come before any cost."""


class Diagnosis(NamedTuple):
    found: list[Found]
    """A crash, then faults, then info findings; costliest first within each group."""
    unchecked: dict[str, list[str]]
    """The ids of the rules that could not run, grouped by reason."""
    failed: list[str]
    """Those of them that raised an exception."""


def findings(run: Run) -> list[Finding]:
    return [one.finding for one in diagnose(run).found]


@remembered
def diagnose(run: Run) -> Diagnosis:
    run = without_cut_traces(run)
    found: list[Found] = []
    unchecked, failed = defaultdict(list), []
    for rule in _RULES:
        try:
            if reason := lacking(run, rule.NEEDS):
                unchecked[reason].append(rule.ID)
            # Run the rule anyway: a profile can show retracing, though it cannot rule it out.
            new = list(rule.find(run, [one.finding for one in found]))
        except Exception as error:
            unchecked[f"the check failed with {type(error).__name__}: {error}"].append(rule.ID)
            failed.append(rule.ID)
        else:
            found += (Found(one) if isinstance(one, Finding) else one for one in new)
    found.sort(key=lambda one: _rank(one.finding))
    return Diagnosis(found, dict(unchecked), failed)


def _rank(finding: Finding) -> tuple[bool, bool, float]:
    return finding.severity != "fault", finding.id not in ENDINGS, -finding.cost_s
