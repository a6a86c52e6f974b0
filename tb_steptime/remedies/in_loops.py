"""Patches that make the script's own loop save or evaluate less often."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Iterator
from statistics import median

from ..edits import calls, effects, flows, intervals, scopes
from ..edits.script import Opener, Refusal, Replacement, Script, walk
from ..model import records
from ..store.run import Run
from . import rarer

_SAVES = (
    *("save", "save_weights", "save_model", "write", "export"),
    *("save_file", "save_pretrained", "save_state", "save_checkpoint"),
)
_PATHS = ast.Name | ast.Constant | ast.JoinedStr | ast.BinOp
SUMMARIES = effects.listed("""
    histogram image scalar audio text flush add_summary add_histogram add_image add_images
    add_scalar add_scalars add_figure add_text
""")
EVALUATES = SUMMARIES | effects.listed("""
    forward evaluate predict predict_on_batch test_on_batch log_dict update_state reset_state
    reset_states compute
""")


def saves(run: Run, open_: Opener, where: str | None, factor: int) -> Iterator[Replacement]:
    script, call = calls.find(open_, where, *_SAVES)
    site = intervals.site_of(script, call, frozenset(_SAVES))
    check_file_unused(script, call, site.block)
    _check_is_checkpoint(script, call, site)
    steps = [one.step for one in run.saves if one.kind == "save"]
    intervals.check_own_period(script, site, _period(steps, factor))
    passes = len(run.records(records.Epoch)) or len(run.records(records.Iterator))
    made = intervals.rarer_but_last(
        script, site, factor, len(steps) / passes if passes else math.inf
    )
    rarer.check_loads(run, keeps_name=not intervals.repeats_after(script, site, made))
    yield from made


def _period(steps: list[int | None], factor: int) -> str:
    """The value for a flag that sets the interval. The run must still be long enough to save."""
    factor = rarer.dividing(len(steps), factor) or min(factor, len(steps) or factor)
    known = sorted({step for step in steps if step is not None})
    wanted = f"{factor} times its value in this run"
    if gaps := [later - earlier for earlier, later in itertools.pairwise(known)]:
        wanted = f"{round(median(gaps)) * factor} if it counts steps, or else to {wanted}"
    return f"{wanted}, and save once more after the loop"


def _path(call: ast.Call) -> list[ast.expr]:
    """The argument that names the file, if there is one."""
    is_second = len(call.args) > 1 and calls.name_of(call) in ("save", "save_file")
    return [*call.args[is_second:], *(each.value for each in call.keywords)][:1]


def _check_is_checkpoint(script: Script, call: ast.Call, site: intervals.Site) -> None:
    """Refuses unless each save supersedes the last, as one of another model or batch doesn't."""
    loop = intervals.counted_loop(script, site)
    counters = scopes.reads(site.test) if site.test else set()
    parts: list[ast.AST] = [each for each in call.args[:1] if each not in _path(call)]
    for made in script.nodes(ast.Assign):  # a dictionary that is put together first
        names = {name for part in parts for name in scopes.reads(part)}
        if isinstance(made.value, ast.Dict) and names & set(scopes.bound(made)):
            parts = [made.value]
    owners = [
        each.func.value
        for each in walk([call, *parts], ast.Call)
        if isinstance(each.func, ast.Attribute)
        and (each is call or each.func.attr == "state_dict")
        and scopes.root(each) not in scopes.modules(script)
    ]
    if not owners and isinstance(loop, ast.For):
        counters |= set(list(scopes.bound(loop.target))[:1])
    saved = {name for each in owners or parts for name in scopes.reads(each)}
    saved -= set() if owners else counters
    saved |= _passed(script, call, site, saved)
    for node in ast.walk(loop):
        if isinstance(node, ast.Assign | ast.For):
            target = ast.Tuple(node.targets) if isinstance(node, ast.Assign) else node.target
            value = node.value if isinstance(node, ast.Assign) else node.iter
            if fresh := saved & set(scopes.bound(target)) - scopes.reads(value):
                raise Refusal(
                    f"`{min(fresh)}` is a new one in each pass of the loop, so a skipped save "
                    "would lose it"
                )


def _passed(script: Script, call: ast.Call, site: intervals.Site, names: set[str]) -> set[str]:
    """What the loop passes as these parameters, if the call is in a function of its own."""
    function = scopes.scope_of(script, call)
    if not isinstance(function, ast.FunctionDef):
        return set()
    return {
        name
        for each in walk(site.block, ast.Call)
        if calls.name_of(each) == function.name
        for parameter, value in zip(scopes.parameters(function), each.args, strict=False)
        if parameter in names
        for name in scopes.reads(value)
    }


def check_file_unused(script: Script, call: ast.Call, block: list[ast.stmt]) -> None:
    """Refuses if the rest of the loop may open, copy, upload or delete the file."""
    loop, imported = scopes.loops_around(script, block[0])[-1], scopes.modules(script)
    counters = [each.target for each in ast.walk(loop) if isinstance(each, ast.For | ast.AugAssign)]
    parts = {name for path in _path(call) for name in flows.names_in(path)}
    parts -= {*imported, *effects.READS, *(name for c in counters for name in scopes.bound(c))}
    parts |= {text for path in _path(call) for text in _texts(path)}
    inside = walk(block)
    for other in (each for each in walk(loop, ast.Call) if each not in inside):
        given = [*other.args, *(each.value for each in other.keywords)]
        given += [other.func.value] if isinstance(other.func, ast.Attribute) else []
        paths = [each for each in given if isinstance(each, _PATHS)]
        is_named = any(parts & {*scopes.reads(each), *_texts(each)} for each in paths)
        module = scopes.package_of(script, other)
        is_harmless = calls.name_of(other) in effects.READS - {"open", "copy", "replace"}
        if (is_named or module in ("os", "shutil", "subprocess")) and not is_harmless:
            raise Refusal(f"line {other.lineno} may need the file after each save")


def _texts(node: ast.AST) -> set[str]:
    return {repr(each.value) for each in walk(node, ast.Constant) if isinstance(each.value, str)}


def evaluations(run: Run, open_: Opener, where: str | None, factor: int) -> list[Replacement]:
    script, line = open_(where)
    on_line, periodic = calls.on_line(script, line), intervals.periodic_around(script, line)
    caller = periodic.caller if periodic else None
    runs = [each for each in on_line if calls.name_of(each) in ("run", "eval")]
    if run.framework == "torch":  # there `eval` sets a mode, and is no session's call
        runs = []
    call = next(iter(runs or ([caller] if caller else on_line)), None)
    if call is None:
        raise Refusal(f"{where} calls nothing that a patch could skip")
    with script.unproven():
        intervals.site_of(script, call, EVALUATES, is_known=bool(runs))
    # Only a trial shows that another call of a session trains nothing.
    may_skip = EVALUATES | ({"run"} if run.framework == "tensorflow" else set())
    site = intervals.site_of(script, call, may_skip, is_known=bool(runs))
    if site.test is None:
        raise Refusal(f"no `if step % n == 0` decides when {where} runs")
    return intervals.rarer_but_last(script, site, factor, math.inf)
