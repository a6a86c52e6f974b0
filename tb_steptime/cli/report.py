"""`tb-steptime report`."""

from __future__ import annotations

from argparse import Namespace

from ..analysis.findings import IDS, findings
from ..errors import StepTimeError
from ..reports import render_report
from . import common
from .terminal import warn


def run(arguments: Namespace) -> int:
    gates = {name for names in arguments.fail_on for name in names.split(",")}
    if unknown := gates - {*IDS, "any"}:
        raise StepTimeError(f"--fail-on: {min(unknown)!r} is not one of any, {', '.join(IDS)}")
    common.check_output(arguments.output)
    runs = common.read(arguments.paths, arguments)
    common.write(
        render_report(runs, common.format_of(arguments), arguments.table), arguments.output
    )
    failures = [
        f"{one.name}: {finding.id}: {finding.summary}"
        for one in (runs if gates else ())
        for finding in findings(one)
        if finding.severity == "fault" and gates & {finding.id, "any"}
    ]
    for failure in failures:
        warn(failure)
    return 1 if failures else 0
