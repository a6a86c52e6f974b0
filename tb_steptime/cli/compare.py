"""`tb-steptime compare`."""

from __future__ import annotations

import re
from argparse import Namespace

from ..analysis.compare import compare
from ..errors import InputError, StepTimeError
from ..reports import render_comparison
from ..store.run import Run
from . import common
from .terminal import warn


def run(arguments: Namespace) -> int:
    allowed = None if arguments.max_slowdown is None else _share(arguments.max_slowdown)
    common.check_output(arguments.output)
    base, new = _one_run(arguments.base, arguments), _one_run(arguments.new, arguments)
    if base.name == new.name:
        base.name, new.name = f"{base.name} (base)", f"{new.name} (new)"
    comparison = compare(base, new)
    common.write(
        render_comparison(comparison, base, new, common.format_of(arguments)), arguments.output
    )
    if allowed is None:
        return 0
    if comparison.step.low is None:
        raise StepTimeError(f"--max-slowdown cannot be judged. {comparison.summary}")
    if comparison.step.low > allowed:
        warn(
            f"steps are at least {comparison.step.low:.0%} slower, and {allowed * 100:g}% is "
            "allowed"
        )
        return 1
    return 0


def _share(text: str) -> float:
    """`5%`, or the same as the fraction `0.05`."""
    found = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*(%?)", text.strip())
    if not found or (not found[2] and float(found[1]) >= 1):
        raise StepTimeError(f"--max-slowdown: {text!r} is not a percentage such as 5%")
    return float(found[1]) / (100 if found[2] else 1)


def _one_run(path: str, arguments: Namespace) -> Run:
    runs = common.read([path], arguments)
    runs = [one for one in runs if one.kind] or runs
    if len(runs) > 1:
        names = ", ".join(one.name for one in runs[:5])
        raise InputError(path, f"holds {len(runs)} runs ({names}); name one of them")
    return runs[0]
