"""`tb-steptime compare`."""

from __future__ import annotations

import re
from argparse import Namespace

from ..errors import StepTimeError
from ..reports import render_comparison
from ..views.compare import Comparison, compare
from . import common
from .terminal import warn

_RULED_OUT = 4  # a pass rules out a slowdown of this many times the limit


def run(arguments: Namespace) -> int:
    allowed = None if arguments.max_slowdown is None else _share(arguments.max_slowdown)
    common.check_output(arguments.output)
    base, new = (common.read_one(path, arguments) for path in (arguments.base, arguments.new))
    if base.name == new.name:
        base.name, new.name = f"{base.name} (base)", f"{new.name} (new)"
    comparison = compare(base, new)
    common.write(
        render_comparison(comparison, base, new, common.format_of(arguments)), arguments.output
    )
    if allowed is not None:
        return _gate(comparison, allowed)
    for text in comparison.objections if common.format_of(arguments) == "csv" else ():
        warn(text)
    return 0


def _gate(comparison: Comparison, allowed: float) -> int:
    low, high, limit = comparison.work.low, comparison.work.high, f"{allowed * 100:g}%"
    if comparison.objections:
        reason = " ".join(comparison.objections)
    elif low is None or high is None:
        reason = comparison.summary
    elif low > allowed:
        warn(f"the same work is at least {low:.0%} slower, and {limit} is allowed")
        return 1
    elif high > _RULED_OUT * allowed:
        reason = (
            f"The change is between {low:+.0%} and {high:+.0%}, which does not rule out "
            f"{_RULED_OUT} times the limit of {limit}. Train for more steps, use a quieter "
            "machine, or raise the limit."
        )
    else:
        return 0
    raise StepTimeError(f"--max-slowdown: cannot judge. {reason}")


def _share(text: str) -> float:
    """`5%`, or the same as the fraction `0.05`."""
    found = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*(%?)", text.strip())
    if not found or (not found[2] and float(found[1]) >= 1):
        raise StepTimeError(f"--max-slowdown: {text!r} is not a percentage such as 5%")
    return float(found[1]) / (100 if found[2] else 1)
