"""A process of the run raised an exception, was killed, or was told to stop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...model import units
from ...store.run import Ending, Run
from ..endings import also, place, when, who
from .finding import Finding, Focus

ID = "crash"
NEEDS = ("recorder",)
_LAYERS_SHOWN = 5
_KILLED = (
    "The log has neither a clean exit nor an exception. A process ends like that if it gets "
    "SIGKILL, as when memory runs out, or crashes in native code."
)


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    ended = [one for one in run.endings if one.how != "unrecorded" and not one.is_stuck]
    if any(one.is_stuck and not one.is_resumed for one in run.endings):
        ended = [one for one in ended if one.is_worker]  # a launcher raises when it is stopped
    if failed := [one for one in ended if one.how in ("raised", "killed") and not one.is_resumed]:
        # One process's exception gets the others killed, so it is the likelier cause.
        first = min(failed, key=lambda one: (not one.is_worker, one.how != "raised"))
        yield _finding(run, first, also([one for one in failed if one.is_worker], first), True)
    elif told := [one for one in ended if one.crash or (one.is_worker and not one.is_resumed)]:
        yield _finding(run, max(told, key=lambda one: (one.is_worker, one.time)), "", False)


def _finding(run: Run, ending: Ending, others: str, is_fault: bool) -> Finding:
    error = ending.crash.error.rstrip(".") if ending.crash else ""
    error = "SIGTERM" if ending.how == "terminated" else error
    verb = {"raised": "crashed", "killed": "ended abruptly"}.get(ending.how, "was stopped")
    evidence = (
        [] if run.scope else [f"That was {units.duration(run.seconds(ending.time))} into the run."]
    )
    evidence += [f"The line is `{ending.line}`."] if ending.line else []
    evidence += [_KILLED] if ending.how == "killed" else []
    evidence += [_memory(ending.crash.held)] if ending.crash and ending.crash.held else []
    return Finding(
        id=ID,
        subject=error.partition(":")[0] or "killed",
        summary=f"{who(ending)} {verb} {when(ending)}{place(ending)}: "
        f"{error or 'it was killed, or its log is cut short'}.{others}",
        cost_s=0,
        severity="fault" if is_fault else "info",
        where=ending.where,
        evidence=" ".join(evidence),
        fix="The run's own output has the whole traceback." if ending.how == "raised" else "",
        focus=Focus("code"),
    )


def _memory(held: dict[str, int]) -> str:
    largest = sorted(held.items(), key=lambda pair: -pair[1])[:_LAYERS_SHOWN]
    holders = ", ".join(f"`{layer}` {units.size(size)}" for layer, size in largest)
    return (
        f"The layers that used the most memory: {holders}. That counts their weights, gradients "
        "and optimizer state at the end, plus what their forward pass kept in the first step."
    )
