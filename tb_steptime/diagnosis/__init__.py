"""Causes, each with its cost and its fix. Mechanisms find them, and `remedies.py` lists them."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from ..analysis.selection import sampled_fits, without_cut_traces
from ..edits.script import Edit
from ..store.run import Run, remembered
from .claims import Books
from .finding import Cause, Finding
from .remedies import FEWEST_STEPS, REMEDIES

__all__ = ["ENDINGS", "FEWEST_STEPS", "REMEDIES", "Finding", "diagnose", "findings"]

ENDINGS = ("crash", "stuck")
"""The findings on how a run ended, which come before any cost."""

Key = tuple[str, str, str | None]
"""A finding's id, subject and line."""


class Diagnosis(NamedTuple):
    found: list[tuple[Finding, Edit | None]]
    """A crash, then faults, then info findings; costliest first within each group."""
    unchecked: dict[str, list[str]]
    """The ids of the checks that could not run, grouped by reason."""
    failed: list[str]
    """Those of them that raised an exception."""
    onsets: dict[Key, int]
    """For each finding with a cost, the time from which it has one."""


def findings(run: Run) -> list[Finding]:
    return [finding for finding, _ in diagnose(run).found]


@remembered
def diagnose(run: Run) -> Diagnosis:
    """The faults claim their seconds first, so that a minor cause cannot hide one."""
    run = without_cut_traces(run)
    found: dict[Key, tuple[Finding, Edit | None]] = {}
    unchecked, failed, onsets = defaultdict(list), [], {}
    books, names = Books(run), list(REMEDIES)
    for wanted in ("fault", "info"):
        minor = []
        for name in names:
            remedy = REMEDIES[name]
            try:
                # It runs anyway: a profile can show retracing, though it cannot rule it out.
                if wanted == "fault" and (reason := remedy.lacking(run)):
                    unchecked[reason].append(name)
                for cause in remedy.find(run, books):
                    severity = remedy.bar.grade(cause) if remedy.bar else cause.severity or "info"
                    key = name, cause.subject, cause.where
                    minor += [name] * (severity == "info")
                    if severity == wanted and key not in found:
                        fixed = _with_own_fix(cause) if severity == "fault" else cause
                        finding = _with_scope(run, fixed).finding(name, severity)
                        found[key] = finding, fixed.fix.edit
                        if cause.claim and cause.claim.seconds:
                            onsets[name, finding.subject, finding.where] = cause.claim.start
                        books.enter(cause.claim or books.nothing)
                        books.is_memory_claimed |= cause.explains_memory and severity == "fault"
            except Exception as error:
                unchecked[f"the check failed with {type(error).__name__}: {error}"].append(name)
                failed.append(name)
        names = [name for name in dict.fromkeys(minor) if name not in failed]
    ranked = sorted(found.values(), key=lambda one: _rank(one[0]))
    return Diagnosis(ranked, dict(unchecked), failed, onsets)


def _with_scope(run: Run, cause: Cause) -> Cause:
    """The layer table is of one model, and so is what follows from it."""
    if cause.focus.panel != "layers" or not (fits := sampled_fits(run)):
        return cause
    summary = f"{cause.summary} This is in {fits}."
    return replace(cause, summary=summary, focus=replace(cause.focus, scope=fits))


def _with_own_fix(cause: Cause) -> Cause:
    if (run := cause.seen_by) is None:
        return cause
    books, line = Books(run), pl.col("where").eq_missing(cause.where)
    shares = (one for one in REMEDIES.values() if one.mechanism == "share")
    for own in (own for remedy in shares for own in remedy.find(run, books)):
        if own.claim and own.fix.advice and own.claim.left(line) < 0.75:
            return replace(cause, fix=own.fix._replace(saves=1))
    return cause


def _rank(finding: Finding) -> tuple[bool, bool, float]:
    return finding.severity != "fault", finding.id not in ENDINGS, -finding.cost_s
