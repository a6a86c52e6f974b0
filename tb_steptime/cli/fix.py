"""`tb-steptime fix`. The diff goes to standard output, and all else to standard error."""

from __future__ import annotations

import shlex
import sys
from argparse import Namespace

from ..diagnosis import findings
from ..diagnosis.verdict import verdict
from ..errors import InputError, StepTimeError
from ..reports.patch import NOT_RUN, patch
from . import common
from .terminal import warn

_BY_HAND = "this change depends on what your code means, which the log doesn't show"


def run(arguments: Namespace) -> int:
    if arguments.output.lower().endswith(".py"):
        raise InputError(
            arguments.output, "is source code, and the output is a diff; choose another"
        )
    common.check_output(arguments.output)
    if arguments.verify:
        if sys.platform != "linux":
            raise StepTimeError("--verify needs Linux, to keep a trial from changing your files")
        from .verify import verify

        return verify(arguments)
    for name in ("time", "allow_numerics", "allow_network", "format"):
        if getattr(arguments, name):
            raise StepTimeError(f"--{name.replace('_', '-')} needs --verify")
    found = common.read_one(arguments.path, arguments)
    made = patch(found, common.patch_directory(arguments))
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
        common.write_patch(made.text(), made.directory, arguments)
        warn(NOT_RUN[0].lower() + NOT_RUN[1:].replace("LOGS", shlex.quote(arguments.path)))
    elif faults and not made.is_stale:
        warn("`--verify -- COMMAND` runs trials of your command, and can try more edits.")
    return 2 if made.is_stale else 0
