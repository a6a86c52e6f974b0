"""Causes, each with its cost and its fix. `docs/findings.md` gives the rules."""

from __future__ import annotations

from ...store.run import Run
from . import (
    accelerator_idle,
    graph_growth,
    hot_layer,
    input_bound,
    memory_growth,
    python_gap,
    retracing,
    save_overhead,
    slow_first_save,
    slowdown,
    straggler,
)
from .finding import Finding

__all__ = ["IDS", "Finding", "findings"]

# Each rule sees what those before it found, so that a symptom can give way to its cause.
_RULES = (
    graph_growth,
    retracing,
    slow_first_save,
    save_overhead,
    input_bound,
    straggler,
    python_gap,
    accelerator_idle,
    slowdown,
    memory_growth,
    hot_layer,
)
IDS = tuple(rule.ID for rule in _RULES)


def findings(run: Run) -> list[Finding]:
    """Faults before information, and the costliest first."""

    def compute() -> list[Finding]:
        found: list[Finding] = []
        for rule in _RULES:
            found += list(rule.find(run, found))
        return sorted(found, key=lambda finding: (finding.severity != "fault", -finding.cost_s))

    return run.remember("findings", compute)
