"""`tb-steptime fix`. The diff goes to standard output, and all else to standard error."""

from __future__ import annotations

import os
import shlex
from argparse import Namespace

from ..diagnosis import findings
from ..diagnosis.verdict import verdict
from ..errors import InputError
from ..formats.io import output
from ..reports.patch import patch
from . import common
from .terminal import warn

_BY_HAND = "this change depends on what your code means, which the log doesn't show"


def run(arguments: Namespace) -> int:
    if arguments.output.lower().endswith(".py"):
        raise InputError(
            arguments.output, "is source code, and the output is a diff; choose another"
        )
    common.check_output(arguments.output)
    found = common.read_one(arguments.path, arguments)
    is_piped = arguments.output == "-"
    made = patch(found, os.getcwd() if is_piped else None)
    outcomes = {one.finding: one for one in made.outcomes}
    faults = [finding for finding in findings(found) if finding.severity == "fault"]
    if not faults:
        warn(f"nothing to fix. {verdict(found).text.replace('cost below', 'cost found')}")
    for index, finding in enumerate(faults):
        refused = outcomes[index].refused if index in outcomes else _BY_HAND
        if refused is not None:
            place = f" at {finding.where}" if finding.where else ""
            advice = finding.fix or finding.summary
            reason = "" if refused in advice else f": {refused}"
            warn(f"no patch for {finding.id}{place}{reason}. {advice}")
    if made.diff:
        with output.atomic(arguments.output) as stream:
            stream.write(made.text())
        if is_piped and made.directory != os.path.realpath(os.getcwd()):
            warn(
                "git patches no file outside the current directory. To apply this patch, pipe it "
                f"to `git -C {shlex.quote(made.directory)} apply`."
            )
    return 2 if made.is_stale else 0
