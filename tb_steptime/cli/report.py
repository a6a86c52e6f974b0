"""`tb-steptime report`."""

from __future__ import annotations

import re
from argparse import Namespace

from ..diagnosis import ENDINGS, REMEDIES, findings
from ..diagnosis.verdict import doubt, objection
from ..errors import StepTimeError
from ..reports import render_report
from ..store.run import Run
from . import common
from .terminal import warn

_PREFIXES = {"": 1, "G": 1e9, "T": 1e12, "P": 1e15}


def run(arguments: Namespace) -> int:
    gates = {name for names in arguments.fail_on for name in names.split(",")}
    if unknown := gates - {*REMEDIES, "any"}:
        raise StepTimeError(f"--fail-on: {min(unknown)!r} is not one of any, {', '.join(REMEDIES)}")
    common.check_output(arguments.output)
    peak = _rate(arguments.peak_flops) if arguments.peak_flops else None
    runs = common.read(arguments.paths, arguments)
    for one in runs:
        one.peak_flops = peak
    form = common.format_of(arguments)
    common.write(render_report(runs, form, arguments.table, arguments.full), arguments.output)
    judged = [one for one in runs if one.processes] or runs  # not a folder of checkpoints alone
    if not gates and common.format_of(arguments) == "csv":  # which has no place for a verdict
        for one in judged:
            if text := objection(one):
                warn(f"{one.name}: {text}")
    return _gate(judged, gates) if gates else 0


def _rate(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*(?:[eE]\+?\d\d?)?) ?([GTP]?)(?:FLOP/?[sS]?)?", text.strip())
    rate = float(found[1]) * _PREFIXES[found[2]] if found else 0
    if rate < 1e6:
        raise StepTimeError(f"--peak-flops: {text!r} is not a rate such as 312e12 or 312T")
    return rate


def _gate(runs: list[Run], gates: set[str]) -> int:
    failures = [
        f"{one.name}: {finding.id}: {finding.summary}"
        for one in runs
        for finding in findings(one)
        if finding.severity == "fault" and (finding.id in ENDINGS or gates & {finding.id, "any"})
    ]
    doubts = [
        f"{one.name}: --fail-on: cannot judge. {text}" for one in runs if (text := doubt(one))
    ]
    for text in failures or doubts:
        warn(text)
    return 1 if failures else 2 if doubts else 0
