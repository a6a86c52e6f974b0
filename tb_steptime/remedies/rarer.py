"""Saving, evaluating and logging less often: the checks that every framework's patches share."""

from __future__ import annotations

import ast

from ..analysis.rounds import evaluations
from ..analysis.steps import known_steps, typical_step
from ..edits import calls
from ..edits.script import Refusal, Results, Script, differ
from ..model import records, units
from ..store.run import Run
from .facts import facts

SAME_LENGTH = "the data keeps its size, so that training ends on the same step"
_FEWER_EVALUATIONS = (
    "there are fewer evaluations. If one draws random numbers, as each pass over a loader does, "
    "later steps draw other ones"
)


def fewer_saves(run: Run, every: float, now: float) -> Results:
    """What it means to save every `every` steps, and no longer every `now`."""
    every, now = min(round(every), known_steps(run)), round(now)
    starts = run.main_steps["start"].to_list() or [0]
    saving = sum(one.duration or 0 for one in run.saves if one.kind == "save")
    each = max((starts[-1] - starts[0] - saving) / max(known_steps(run), 1), typical_step(run))
    seconds = units.duration(every * each / 1e9)
    return differ(
        f"there are fewer checkpoints. The last save stays, but a crash would now lose up to "
        f"{units.counted(every, 'step')} (about {seconds} of this run) instead of {now:,}",
        "saves",
        period=every,
    )


def fewer_evaluations(run: Run, factor: float, how: str = _FEWER_EVALUATIONS) -> Results:
    rounds = max(len(evaluations(run)[0]), 1)
    return differ(how, "evaluations", period=factor * known_steps(run) / rounds)


def dividing(count: int, factor: int) -> int | None:
    """The divisor of `count` that is nearest to `factor`, so that the last of them stays."""
    divisors = [n for n in range(2, min(2 * factor, count) + 1) if count % n == 0]
    return next((n for n in divisors if n >= factor), max(divisors, default=None))


def check_loads(run: Run, keeps_name: bool = True) -> None:
    """Refuses if the run reads a checkpoint of its own that a patch might skip."""
    if run.scope:
        raise Refusal(f"only {run.scope} was read, which doesn't show what needs the last save")
    saves = [one for one in run.saves if one.kind == "save" and one.start is not None]
    for load in run.saves if saves else ():
        if load.kind != "load" or (load.start or 0) < (saves[0].start or 0):
            continue
        is_last = (load.start or 0) > (saves[-1].start or 0) and load.path == saves[-1].path
        if not (is_last and keeps_name):
            raise Refusal(
                f"{load.where or 'the run'} loads a checkpoint that might no longer be written"
            )


def check_callbacks(run: Run, *concerns: str) -> None:
    """Refuses if a callback of the trainer's has one of these concerns."""
    known = facts(run, "callbacks")
    if known is None:
        raise Refusal("the log doesn't show what the callbacks need; record the run again")
    reasons = {
        "stops": "`{}` may stop training early, on a step that a patch would skip",
        "monitors": "`{}` monitors a result, and would miss those that a patch skips",
        "watches": "`{}` may need the result of every validation",
        "per_batch": "`{}` runs after each batch",
        "plateau": "a `ReduceLROnPlateau` needs a validation result each time it steps",
    }
    for concern in concerns:
        if known.get(concern):
            raise Refusal(reasons[concern].format(known[concern]))


def check_ends_alike(run: Run, script: Script, call: ast.Call, *lengths: str) -> None:
    """Refuses unless later runs end on the step that this one did.

    `call` starts or sets up the training, and `lengths` are its arguments that decide how long.
    """
    check_callbacks(run, "stops")
    if run.records(records.Crash) or len(run.records(records.FitEnd)) != 1 or run.restarts:
        raise Refusal("the log doesn't show one whole training, so its last step is not known")
    so = "so no longer interval is sure to end on the last step"
    calls.check_fixed(script, call, lengths, f"{so}; choose one that divides the run's length")
