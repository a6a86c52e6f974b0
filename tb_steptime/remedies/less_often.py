"""Runs any costly line of the user's less often. Only `fix --verify` offers these edits."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..analysis.steps import known_steps
from ..edits import calls, effects, intervals, origins, scopes
from ..edits.script import Edit, Opener, Refusal, Replacement, Script, differ, doubted, walk
from ..ledger.build import training_seconds
from ..ledger.samples import spent
from ..store.run import Run
from . import traceable
from .fix import rarer_by
from .in_loops import SUMMARIES
from .rarer import dividing

_RAREST = 100
_DEEPEST = 8
_ROUNDS = 2  # the fewest that still show progress


def longer_rounds(run: Run, where: str | None) -> Iterator[Edit]:
    """For a loop over `range(total // each)`, whose passes each set training up again."""

    def make(open_: Opener) -> list[Replacement]:
        return fewer_rounds(*open_(where))

    how = "there are fewer saves and evaluations between them, and the rows are shuffled anew"
    results = differ(how, "saves", "evaluations", "order", period=known_steps(run) / _ROUNDS)
    yield Edit("Train in fewer, longer rounds.", make, results)


def fewer_rounds(script: Script, line: int) -> list[Replacement]:
    around = (scopes.loops_around(script, call)[:1] for call in calls.on_line(script, line))
    match next(around, []):
        case [ast.For(iter=ast.Call(args=[ast.BinOp(total, ast.FloorDiv(), each)]))]:
            given = [origins.constant(script, one) for one in (total, each)]
            match given:
                case [ast.Constant(int(length)), ast.Constant(int(now)) as literal] if now > 0:
                    rounds = length // now
                    factor = dividing(rounds, rounds // _ROUNDS)
                    if factor and factor < rounds and not length % now:
                        return [script.replace(literal, str(now * factor))]
    raise Refusal(f"no constant sets the length of a round on line {line}")


def any_line(run: Run, where: str | None) -> Iterator[Edit]:
    """For a line that only computes, prints or logs."""
    seconds = sum(one.seconds for one in spent(run) if one.where == where)
    factor = rarer_by(seconds, training_seconds(run) - seconds)
    factor = min(factor, _RAREST, max(known_steps(run) // 3, 2))

    def make(open_: Opener) -> list[Replacement]:
        return rarer(*open_(where), factor, traceable.scripts_of(run, open_))

    results = differ("there is less of what it prints, logs or keeps")
    edit = Edit(f"Run this line {factor} times less often.", make, results)
    if where:
        yield doubted(edit, where, "the model may depend on it")


def rarer(script: Script, line: int, factor: int, project: list[Script]) -> list[Replacement]:
    """Lengthens the line's own interval, or else gives it one by the counter of its loop."""
    allowed = SUMMARIES | effects.unread_attributes(project)
    if periodic := intervals.periodic_around(script, line):
        effects.check_skippable(script, periodic.guard.body, allowed)
        return intervals.lengthened(script, periodic.test, factor)
    site = intervals.site_of(script, _whole_work(script, line, allowed), allowed, is_known=False)
    counter, made = intervals.loop_counter(site.loop), []
    if not counter:
        raise Refusal(f"the loop on line {site.loop.lineno} has no simple counter")
    if counter == "_" and counter not in scopes.reads(script.tree):
        counter = scopes.fresh_name(script, "step")
        target = next(each for each in walk(site.loop, ast.Name) if each.id == "_")
        made.append(script.replace(target, counter))
    return [*made, *intervals.rarer(script, site, factor, counter)]


def _whole_work(script: Script, line: int, allowed: frozenset[str]) -> ast.expr:
    """Goes out through callers, and through loops that train nothing, such as one over layers."""
    node: ast.expr | None = next(iter(calls.on_line(script, line)), None)
    for _ in range(_DEEPEST):
        if node is None:
            break
        match scopes.loops_around(script, node):
            case []:
                node = intervals.caller_of(script, node)
            case [loop, *_]:
                try:
                    effects.check_skippable(script, [loop], allowed, is_in_loop=False)
                except Refusal:
                    return node
                node = loop.iter if isinstance(loop, ast.For) else loop.test
    raise Refusal(f"no single loop in {script.file} decides when line {line} runs")
