"""Making a call in a loop run less often, and still at the end."""

from __future__ import annotations

import ast
import re
import textwrap
from typing import NamedTuple

from . import calls, effects, origins, scopes
from .script import Refusal, Replacement, Script, line_of, walk

_MOST_CALLERS = 4
_STEADY = re.compile(
    r"rank|process_index|is_main|is_master|is_chief|distributed$|\b(args|cfg|config|FLAGS|hparams)\b"
)
_EXITS = ("exit", "_exit", "quit")


class Site(NamedTuple):
    """The statements of a loop that exist to make one call."""

    block: list[ast.stmt]
    loop: scopes.Loop
    test: ast.Compare | None
    """The `counter % period == rest` of the `if` around them."""


def site_of(script: Script, call: ast.expr, allowed: frozenset[str], is_known: bool = True) -> Site:
    """Finds them, also if the call is in a function, and refuses unless they can be skipped.

    `is_known`: the log shows what the call itself does.
    """
    node: ast.AST = call
    for _ in range(_MOST_CALLERS):
        if scopes.loops_around(script, node):
            break
        node = caller_of(script, node) or node
    loops, statement = scopes.loops_around(script, node), script.statement(node)
    if not loops:
        raise Refusal(f"no single loop in {script.file} decides when line {call.lineno} runs")
    site = Site([statement], loops[0], None)
    for outer in script.ancestors(statement):
        if outer is loops[-1]:
            break
        if isinstance(outer, ast.If) and (test := _periodic(outer)):
            loop = scopes.loops_around(script, outer)[0]
            site = Site(outer.body, loop, test)
            break
        if isinstance(outer, ast.With):  # it may open the file, which empties it
            opened = {name for item in outer.items for name in scopes.bound(item)}
            if site.block == outer.body or opened & scopes.reads(statement):
                site = site._replace(block=[outer])
    effects.check_skippable(script, site.block, allowed, call if is_known else None)
    for each in dict.fromkeys((call, node)):
        _check_steady(script, each, site)
    return site


def caller_of(script: Script, node: ast.AST) -> ast.Call | None:
    """The only call of the function around a node, or the only one in a loop."""
    callers = script.calls(getattr(scopes.scope_of(script, node), "name", None))
    looped = [each for each in callers if scopes.loops_around(script, each)] or callers
    return looped[0] if len(looped) == 1 else None


class Periodic(NamedTuple):
    """An `if step % n == 0`."""

    guard: ast.If
    test: ast.Compare
    caller: ast.Call | None
    """The call under it that leads to a line in another function."""


def periodic_around(script: Script, line: int) -> Periodic | None:
    """The one that decides when a line runs, also through the callers of its function."""
    node: ast.AST | None = next((n for n in script.nodes(ast.stmt) if n.lineno == line), None)
    for _ in range(_MOST_CALLERS + 1):
        if node is None:
            break
        for outer in script.ancestors(node):
            if isinstance(outer, ast.If) and (test := _periodic(outer)):
                return Periodic(outer, test, node if isinstance(node, ast.Call) else None)
        node = caller_of(script, node)
    return None


def _periodic(guard: ast.If) -> ast.Compare | None:
    for test in guard.test.values if isinstance(guard.test, ast.BoolOp) else [guard.test]:
        match test:
            case ast.Compare(left=ast.BinOp(op=ast.Mod()), ops=[ast.Eq()]) if not guard.orelse:
                return test
    return None


def _check_steady(script: Script, node: ast.AST, site: Site) -> None:
    """Refuses if a condition other than the counter's can change from one pass to the next."""
    loop, scope = scopes.loops_around(script, site.block[0])[-1], scopes.scope_of(script, node)
    moving = scopes.moving(script, loop)
    top: ast.AST = loop
    jump: type[ast.stmt] = ast.Continue
    if scope is not scopes.scope_of(script, loop):
        top, jump, moving = scope, ast.Return, moving | set(scopes.bound(scope))
    line = getattr(node, "lineno", 0)
    skips = [each for each in walk(top, jump) if each.lineno < line]
    for outer in (outer for each in (node, *skips) for outer in script.ancestors(each)):
        if top not in script.ancestors(outer):
            continue
        tests: list[ast.expr] = [outer.test] if isinstance(outer, ast.If | ast.IfExp) else []
        if tests and site.test and site.test in ast.walk(tests[0]):
            is_and = isinstance(getattr(tests[0], "op", None), ast.And)
            counter = scopes.reads(site.test)
            values = getattr(tests[0], "values", []) if is_and else []
            tests = [
                each
                for each in values
                if not scopes.words(each) <= counter and each is not site.test
            ]
        if isinstance(outer, ast.ExceptHandler | ast.Match) or not all(
            _is_steady(each, moving) for each in tests
        ):
            raise Refusal(
                f"the condition on {line_of(outer)} also decides when this "
                "runs, so the skipped ones might be those that matter"
            )


def _is_steady(test: ast.expr, moving: set[str]) -> bool:
    """Whether a test reads only variables that the loop leaves alone, settings, and the rank."""
    return not scopes.reads(test) & moving and all(
        _STEADY.search(ast.unparse(each))
        for each in ast.walk(test)
        if isinstance(each, ast.Call | ast.Attribute | ast.Subscript)
    )


def check_own_period(script: Script, site: Site, wanted: str) -> None:
    """Refuses a period that comes from outside, and says to set it to `wanted` there."""
    match site.test:
        case ast.Compare(left=ast.BinOp(right=given)):
            _check_written_out(script, given, wanted)


def _check_written_out(script: Script, period: ast.expr, wanted: str) -> None:
    if origins.constant(script, period) is None:
        raise Refusal(origins.instead(script, period, "the interval", wanted))


def _parts(script: Script, test: ast.Compare, factor: int) -> tuple[ast.expr, int, int]:
    """The counter, the period, and the remainder for a period `factor` times as long."""
    assert isinstance(test.left, ast.BinOp)
    given = origins.passed(script, test.left.right)
    period, rest = (
        getattr(origins.constant(script, each), "value", None)
        for each in (given, test.comparators[0])
    )
    if type(period) is not int or type(rest) is not int or not 0 <= rest < period:
        raise Refusal(f"the test on line {test.lineno} is not of the form `step % n == 0`")
    return test.left.left, period, period * factor - 1 if 0 < rest == period - 1 else rest


def rarer(script: Script, site: Site, factor: int, counter: str) -> list[Replacement]:
    """Runs the site once in `factor` times. `counter` is used if it has no test of its own."""
    if site.test is None:
        return [_guarded(script, site.block[0], f"{counter} % {factor} == 0")]
    return lengthened(script, site.test, factor)


def lengthened(script: Script, test: ast.Compare, factor: int) -> list[Replacement]:
    """Makes the period of a `step % n == 0` that many times as long."""
    assert isinstance(test.left, ast.BinOp)
    given = origins.passed(script, test.left.right)
    _check_written_out(script, given, f"{factor} times its value in this run")
    _, period, rest = _parts(script, test, factor)
    return [
        origins.assign(script, given, "the interval", str(period * factor)),
        origins.assign(script, test.comparators[0], "the remainder", str(rest)),
    ]


def rarer_but_last(script: Script, site: Site, factor: int, per_pass: float) -> list[Replacement]:
    """Like `rarer`, but the last time stays, however long the loop is.

    In a loop over a `range`, it is the same pass as before. In any other, the statements run once
    more after the loop. `per_pass` is how often they ran in each pass over the data.
    """
    check_own_period(script, site, f"{factor} times its value in this run")
    counter, period, rest = _parts(script, site.test, factor) if site.test else (None, 1, 0)
    name = _counted(counter) if counter else loop_counter(site.loop)
    end = range_end(script, site.loop, name)
    loops = scopes.loops_around(script, site.block[0])
    is_own = isinstance(site.loop, ast.For) and name == loop_counter(site.loop)
    if is_own and len(loops) > 1 and per_pass < 3:
        raise Refusal(f"the loop on line {site.loop.lineno} is too short to skip any")
    is_alone = site.test is None or isinstance(script.parent(site.test), ast.If)
    if end and site.test is None:
        test = f"({name} + 1) % {factor} == 0 or {name} + 1 == {end}"
        return [_guarded(script, site.block[0], test)]
    if end and site.test and (is_alone or _holds_late(script, site.test, name)):
        assert counter is not None
        counted = script.source(counter)
        counted = counted if isinstance(counter, ast.Name) else f"({counted})"
        more = f" and ({counted} % {period * factor} == {rest} or {name} + {period} >= {end})"
        return calls.wrap(script, site.test, "", more)
    loop = counted_loop(script, site)
    _check_counts(loop, name, is_own)
    _check_ends_plainly(script, loop, name)
    guard = script.statement(site.test) if site.test else site.block[0]
    between = [each for each in script.ancestors(guard) if loop in script.ancestors(each)]
    if not all(isinstance(each, scopes.Loop) for each in between) or not (
        is_alone or (site.test and _holds_late(script, site.test, name))
    ):
        raise Refusal(f"line {guard.lineno} is too deeply nested to repeat after the loop")
    return [*rarer(script, site, factor, name), *_once_more(script, site, loop)]


def counted_loop(script: Script, site: Site) -> scopes.Loop:
    """The loop whose passes the site's counter runs through without starting again."""
    counter = scopes.reads(site.test.left) if site.test else {loop_counter(site.loop)}
    is_own = loop_counter(site.loop) in counter
    return site.loop if is_own else scopes.loops_around(script, site.block[0])[-1]


def repeats_after(script: Script, site: Site, made: list[Replacement]) -> bool:
    """Whether these replacements repeat the site after its loop."""
    return any(one.start >= script.whole_lines(site.loop)[1] for one in made)


def _holds_late(script: Script, test: ast.Compare, name: str) -> bool:
    """Whether the rest of an `if` can't be true early and false late, as `step > 0` can't."""
    outer = script.parent(test)
    assert isinstance(outer, ast.BoolOp)
    return isinstance(outer.op, ast.Or) or all(
        ast.unparse(each) in (name, f"{name} > 0", f"{name} != 0")
        for each in outer.values
        if each is not test and name in scopes.reads(each)
    )


def _counted(counter: ast.expr) -> str:
    match counter:
        case ast.Name(id=name) | ast.BinOp(
            ast.Name(id=name), ast.Add() | ast.Sub(), ast.Constant()
        ):
            return name
    raise Refusal(f"the test on line {counter.lineno} has no simple counter")


def loop_counter(loop: scopes.Loop) -> str:
    match loop:
        case ast.For(target=ast.Name(id=name)) if _range(loop):
            return name
        case ast.For(target=ast.Tuple(elts=[ast.Name(id=name), _])) if (
            calls.name_of(loop.iter) == "enumerate"
        ):
            return name
    return ""


def _range(loop: scopes.Loop) -> ast.expr | None:
    """The end of the range that a loop counts through by ones."""
    over = getattr(loop, "iter", None)
    if isinstance(over, ast.Call) and calls.name_of(over) == "tqdm" and over.args:
        over = over.args[0]
    match over:
        case ast.Call(func=ast.Name(id="range" | "trange"), args=[end] | [_, end]):
            return end
    return None


def range_end(script: Script, loop: scopes.Loop, name: str) -> str | None:
    """The end of the loop's `range`, if `name` is sure to count all the way up to it."""
    end = _range(loop)
    if end is None or loop_counter(loop) != name or _jumps(script, loop):
        return None
    moving = {each for statement in loop.body for each in scopes.changed(statement)}
    is_plain = all(
        isinstance(each, ast.Name | ast.Attribute | ast.Subscript | ast.Constant | ast.BinOp)
        or calls.name_of(each) == "len"
        for each in walk(end, ast.expr)
    )
    return script.source(end) if is_plain and not moving & {name, *scopes.reads(end)} else None


def _jumps(script: Script, loop: scopes.Loop) -> list[ast.AST]:
    """What may end a pass of the loop early, other than an error."""
    found: list[ast.AST] = []
    for node in ast.walk(loop):
        is_own = scopes.loops_around(script, node)[:1] == [loop]
        if (is_own and isinstance(node, ast.Break | ast.Continue)) or (
            isinstance(node, ast.Return) or calls.name_of(node) in _EXITS
        ):
            found.append(node)
    for outer in script.ancestors(loop):  # a handler around the loop expects it to be cut short
        found += getattr(outer, "handlers", [])
    return found


def _check_counts(loop: scopes.Loop, name: str, is_own: bool) -> None:
    simple = (each for each in walk(loop.body, ast.stmt) if not hasattr(each, "body"))
    stores = [each for each in simple if name in scopes.bound(each)]
    if not name or [ast.unparse(each) for each in stores] != [f"{name} += 1"] * (not is_own):
        raise Refusal(f"the loop on line {loop.lineno} has no simple counter")


def _check_ends_plainly(script: Script, loop: scopes.Loop, name: str) -> None:
    """Refuses unless the line after the loop runs, and not because training went wrong."""
    moving, jumps = scopes.changed(loop) - {name}, _jumps(script, loop)
    inner = walk(loop, ast.Break)
    for jump in (*jumps, *inner):
        guard = script.parent(jump)
        is_counted = isinstance(jump, ast.Break) and isinstance(guard, ast.If)
        is_counted = is_counted and not scopes.reads(getattr(guard, "test", guard)) & moving
        is_counted = is_counted and name in scopes.reads(getattr(guard, "test", guard))
        if not is_counted and not isinstance(jump, ast.Continue):
            raise Refusal(
                f"{line_of(jump)} may end the loop early, so a patch can't tell "
                "which time is the last"
            )
    if loop.orelse or (origins.is_literal(getattr(loop, "test", loop)) and not inner):
        raise Refusal(f"the loop on line {loop.lineno} has no plain end")


def _once_more(script: Script, site: Site, loop: scopes.Loop) -> list[Replacement]:
    """Repeats the site after the loop, if the loop reached it at all, as a resumed run may not."""
    guard = script.statement(site.test) if site.test else site.block[0]
    flag = scopes.fresh_name(script, "has_trained")
    others = script.parent(site.test) if site.test else None
    counter = scopes.reads(site.test.left) if site.test else set()
    tests = [flag]
    if isinstance(others, ast.BoolOp) and isinstance(others.op, ast.And):
        tests += [f"({script.source(e)})" for e in others.values if not scopes.reads(e) & counter]
    return [
        script.insert_before(loop, f"{flag} = False"),
        script.insert_before(guard, f"{flag} = True"),
        script.insert_after(loop, _under(script, " and ".join(tests), site.block)),
    ]


def _under(script: Script, condition: str, block: list[ast.stmt]) -> str:
    """An `if` around the statements, starting at the margin."""
    for node in walk(block):
        if isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno:
            raise Refusal(f"line {node.lineno} has a string that indenting would change")
    indent = script.indent(block[0])
    text = script.text[script.whole_lines(block[0])[0] : script.whole_lines(block[-1])[1]]
    body = "\n".join(line.removeprefix(indent) for line in text.rstrip("\r\n").split("\n"))
    return f"if {condition}:\n" + textwrap.indent(body, "\t" if "\t" in indent else "    ")


def _guarded(script: Script, statement: ast.stmt, condition: str) -> Replacement:
    if not isinstance(statement, ast.Expr | ast.With | ast.For):
        raise Refusal(f"the result of line {statement.lineno} is used")
    text = textwrap.indent(_under(script, condition, [statement]) + "\n", script.indent(statement))
    return script.change(*script.whole_lines(statement), text)
