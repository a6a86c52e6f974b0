"""Finding a call on a line, and changing it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from . import origins, scopes
from .script import Opener, Refusal, Replacement, Script, last_name, walk


def name_of(call: ast.AST) -> str:
    """The name that a call invokes, without any prefix: `c` for `a.b.c()`."""
    return last_name(call.func) if isinstance(call, ast.Call) else ""


def on_line(script: Script, line: int) -> list[ast.Call]:
    """All calls that span a line. Python versions report different lines for a multi-line call."""
    return [
        call for call in script.nodes(ast.Call) if call.lineno <= line <= (call.end_lineno or 0)
    ]


def _called(script: Script, call: ast.Call) -> set[str]:
    """The name that a call invokes and, if that is a variable with one value, that value's name."""
    scope, name = scopes.scope_of(script, call), getattr(call.func, "id", "")
    values = [each.value for each in walk(scope, ast.Assign) if name in scopes.bound(each)]
    return {name_of(call), *(map(last_name, values) if len(values) == 1 else ())} - {""}


def find(
    open_: Opener, where: str | None, *names: str, first: str | None = None
) -> tuple[Script, ast.Call]:
    """Finds the single call to one of `names` at `where`, or raises `Refusal`.

    If several match, `first` selects the one whose first argument has that name.
    """
    script, line = open_(where)
    found = [call for call in on_line(script, line) if _called(script, call) & set(names)]
    for is_likelier in (
        lambda call: (
            first and call.args and script.source(call.args[0]).rpartition(".")[2] == first
        ),
        lambda call: line >= call.func.end_lineno,
    ):
        found = list(filter(is_likelier, found)) or found
    if len(found) != 1:
        raise Refusal(f"{where} has {'several calls' if found else 'no direct call'} of {names[0]}")
    return script, found[0]


def argument(call: ast.Call, position: int | None, name: str) -> ast.expr | None:
    if any(isinstance(each, ast.Starred) for each in call.args):
        raise Refusal(f"the call on line {call.lineno} unpacks its arguments")
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def needed_argument(call: ast.Call, position: int | None, name: str) -> ast.expr:
    found = argument(call, position, name)
    if found is None:
        raise Refusal(f"the call on line {call.lineno} does not spell out `{name}`")
    return found


def receiver(call: ast.Call) -> ast.expr:
    if not isinstance(call.func, ast.Attribute):
        raise Refusal(f"line {call.lineno} calls no method")
    return call.func.value


def given_argument(
    script: Script, call: ast.Call, name: str, position: int | None = None
) -> ast.expr | None:
    """Like `argument`, but also looks into `**mapping`, or refuses if it can't."""
    given = argument(call, position, name)
    for keyword in call.keywords:
        if keyword.arg is None and given is None:
            given = _unpacked(script, keyword.value).get(name)
    return given


def check_fixed(script: Script, call: ast.Call, names: Iterable[str], so: str) -> None:
    """Refuses if one of these arguments may differ in another run, and says what follows."""
    for name in names:
        given = given_argument(script, call, name)
        if given is not None and not origins.is_fixed(script, given):
            raise Refusal(f"`{name}` comes from {origins.describe(script, given)}, {so}")


def switch(
    script: Script, call: ast.Call, name: str, value: str, position: int | None = None
) -> Replacement:
    """Sets an argument that turns a mode on or off, unless a condition chooses that mode."""
    origins.check_unconditional(script, call)
    return set_argument(script, call, name, value, position)


def set_argument(
    script: Script, call: ast.Call, name: str, value: str, position: int | None = None
) -> Replacement:
    """Refuses to replace a value that comes from outside, and says where to set it."""
    try:
        given = given_argument(script, call, name, position)
    except Refusal as refusal:
        raise Refusal(f"{refusal}; set `{name}` to {value} there") from None
    if given is not None:
        holders = getattr(script.statement(given), "targets", [])[:1]
        if call not in script.ancestors(given) and len(script.uses(last_name(holders[0]))) > 2:
            source = ast.unparse(holders[0])
            raise Refusal(f"other calls take `{name}` from `{source}` too; set it to {value} here")
        return origins.assign(script, given, f"`{name}`", value)
    (last, _, end), (_, closing, _) = script.tokens(call)[-2:]
    if last == "," and "\n" in script.text[end:closing]:  # one argument per line
        line = script.text[script.text.rindex("\n", 0, end) + 1 : end]
        at = script.text.rindex("\n", 0, closing) + 1
        return script.change(at, at, f"{line[: -len(line.lstrip())]}{name}={value},\n")
    return script.change(end, end, {"(": "", ",": " "}.get(last, ", ") + f"{name}={value}")


def _is_unpacked(node: ast.AST) -> bool:
    return isinstance(node, ast.keyword) and node.arg is None


def _unpacked(script: Script, mapping: ast.expr) -> dict[object, ast.expr]:
    """The arguments that `**mapping` passes.

    Refuses unless the mapping is written out in the call, or is a variable that is assigned once
    and only ever unpacked.
    """
    passed = mapping
    if isinstance(mapping, ast.Name):
        others = [use for use in script.uses(mapping.id) if not _is_unpacked(script.parent(use))]
        statement = script.statement(others[0] if others else mapping)
        if len(others) == 1 and isinstance(statement, ast.Assign) and others == statement.targets:
            mapping = statement.value
    items: dict[object, ast.expr] = {None: mapping}
    if isinstance(mapping, ast.Dict):
        keys = (key.value if isinstance(key, ast.Constant) else None for key in mapping.keys)
        items = dict(zip(keys, mapping.values, strict=True))
    elif isinstance(mapping, ast.Call) and name_of(mapping) == "dict" and not mapping.args:
        items = {keyword.arg: keyword.value for keyword in mapping.keywords}
    if None in items:
        source = origins.describe(script, passed)
        raise Refusal(f"the call on line {passed.lineno} takes arguments from {source}")
    return items


def drop_keywords(script: Script, call: ast.Call, *names: str) -> Iterator[Replacement]:
    """Removes the named keyword arguments, each with the comma before it."""
    commas = [start for text, start, _ in script.tokens(call) if text == ","]
    check_fixed(script, call, names, "which would have no effect")
    for keyword in call.keywords:
        if keyword.arg in names:
            start = script.span(keyword)[0]
            before = [comma for comma in commas if comma < start]
            if not before or "#" in script.text[before[-1] : start]:
                raise Refusal(
                    f"`{keyword.arg}` on line {keyword.lineno} cannot be left out cleanly"
                )
            yield script.change(before[-1], script.span(keyword)[1], "")


def rename(script: Script, call: ast.Call, name: str) -> Replacement:
    end = script.span(call.func)[1]
    return script.change(end - len(name_of(call)), end, name)


def wrap(script: Script, node: ast.expr, before: str, after: str = ")") -> list[Replacement]:
    start, end = script.span(node)
    return [script.change(start, start, before), script.change(end, end, after)]


def stacked(script: Script, call: ast.Call, name: str, function: str) -> list[Replacement]:
    """Passes a call's first argument through a function of NumPy's."""
    numpy, imports = scopes.imported(script, call, "numpy", "np")
    return [*imports, *wrap(script, needed_argument(call, 0, name), f"{numpy}.{function}(")]


def append(script: Script, call: ast.expr, text: str) -> Replacement:
    end = script.span(call)[1]
    return script.change(end, end, text)


def unchain(script: Script, call: ast.Call) -> Replacement:
    """Removes a method call from a chain such as `a.b().c()`."""
    statement, inner = script.statement(call), receiver(call)
    targets = [script.source(target) for target in getattr(statement, "targets", ())]
    if getattr(statement, "value", None) is call and targets == [script.source(inner)]:
        return script.remove(statement)
    dot = script.tokens(call.func)[-2][1]
    before = script.text[:dot].rstrip(" \t\r\n\\")
    start = dot if "#" in before.rpartition("\n")[2] else len(before)
    return script.change(start, script.span(call)[1], "")
