"""The names that code reads and binds, and the loops around it."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from .script import Refusal, Replacement, Script, walk

Function = ast.FunctionDef | ast.AsyncFunctionDef
Loop = ast.For | ast.While
_MUTATORS = {"append", "extend", "insert", "pop", "update", "add", "clear", "remove", "sort"}


def reads(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def root(node: ast.AST) -> str:
    """The name at the start of `a.b[c].d()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def mutated(node: ast.AST) -> Iterator[str]:
    """The names of the objects that `node` mutates, as far as the source shows."""
    for each in ast.walk(node):
        is_stored = isinstance(getattr(each, "ctx", None), ast.Store | ast.Del)
        if (is_stored and not isinstance(each, ast.Name | ast.Tuple | ast.List | ast.Starred)) or (
            isinstance(each, ast.Call) and getattr(each.func, "attr", "") in _MUTATORS
        ):
            yield root(each)


def bound(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            yield each.id
        elif isinstance(each, ast.arg):
            yield each.arg
        elif isinstance(each, Function | ast.ClassDef):
            yield each.name
        elif isinstance(each, ast.alias):
            yield each.asname or each.name.partition(".")[0]


def is_bound_once(script: Script, name: str) -> bool:
    return list(bound(script.tree)).count(name) == 1


def parameters(function: Function) -> list[str]:
    return [each.arg for each in function.args.args if each.arg != "self"]


def changed(node: ast.AST) -> set[str]:
    return {*bound(node), *mutated(node)}


def moving(script: Script, *loops: Loop) -> set[str]:
    """The names that may change from one pass of these loops to the next."""
    return {name for each in script.nodes(ast.Global) for name in each.names}.union(
        *map(changed, loops)
    )


def loops_around(script: Script, node: ast.AST) -> list[Loop]:
    """The loops whose bodies contain `node`, innermost first, within the same function.

    The iterable of a `for` is evaluated only once, so it does not count as inside the loop.
    """
    found, inner = [], node
    for outer in script.ancestors(node):
        if isinstance(outer, Function | ast.Lambda | ast.ClassDef):
            break
        if isinstance(outer, Loop) and inner in outer.body:
            found.append(outer)
        inner = outer
    return found


def loop_to_leave(script: Script, node: ast.expr) -> Loop:
    """The outermost loop that `node` can be hoisted out of: it changes nothing `node` reads."""
    own = {name for a in script.ancestors(node) if isinstance(a, ast.expr) for name in bound(a)}
    loops = [] if reads(node) & own else loops_around(script, node)
    if not loops_around(script, node):
        raise Refusal(f"the loop that runs line {node.lineno} is in another function")
    free = reads(node) - {name for each in walk(node, ast.Lambda) for name in bound(each.args)}
    steady = list(itertools.takewhile(lambda loop: not free & changed(loop), loops))
    if not steady:
        raise Refusal(f"line {node.lineno} uses values that change in each iteration")
    return steady[-1]


def fresh_name(script: Script, wanted: str) -> str:
    taken = {*bound(script.tree), *reads(script.tree)}
    names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def scope_of(script: Script, node: ast.AST) -> ast.AST:
    """The function around `node`, or else the module."""
    return next((n for n in script.ancestors(node) if isinstance(n, Function)), script.tree)


def modules(script: Script) -> dict[str, str]:
    """What each imported name stands for, as a dotted path."""
    found = {}
    for plain in script.nodes(ast.Import):
        for alias in plain.names:
            top = alias.name.partition(".")[0]
            found[alias.asname or top] = alias.name if alias.asname else top
    for partial in script.nodes(ast.ImportFrom):
        for alias in partial.names:
            found[alias.asname or alias.name] = f"{partial.module or ''}.{alias.name}"
    return found


def package_of(script: Script, node: ast.AST) -> str:
    """The imported package that `a.b[c].d()` starts from, if any."""
    return modules(script).get(root(node), "").partition(".")[0]


def words(node: ast.AST) -> set[str]:
    """Every name, attribute and keyword in the code."""
    fields = ("id", "attr", "arg")
    return {word for n in ast.walk(node) for field in fields if (word := getattr(n, field, None))}


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) in (
        "__name__ == '__main__'",
        "'__main__' == __name__",
    )


def outermost(script: Script, node: ast.AST) -> ast.stmt:
    return [n for n in (node, *script.ancestors(node)) if isinstance(n, ast.stmt)][-1]


def imported(
    script: Script, node: ast.AST, module: str, usual: str
) -> tuple[str, list[Replacement]]:
    """The name of `module` at `node`, and the edit that imports it if it is not imported yet."""
    top = outermost(script, node)
    before = script.tree.body[: script.tree.body.index(top)]
    imports = [each for each in before if isinstance(each, ast.Import | ast.ImportFrom)]
    for alias in walk((each for each in imports if isinstance(each, ast.Import)), ast.alias):
        if alias.name == module:
            return alias.asname or module, []
    for name, path in modules(script).items():
        if path == module and "." in module and any(name in bound(each) for each in imports):
            return name, []
    name = fresh_name(script, usual)
    line = f"import {module}" + f" as {name}" * (name != module)
    return name, [
        script.insert_after(imports[-1], line) if imports else script.insert_before(top, line)
    ]


def function_at(script: Script, line: int) -> ast.FunctionDef:
    """The function whose `def`, or one of whose decorators, is on `line`."""
    for node in script.nodes(ast.FunctionDef):
        if line in (node.lineno, *(each.lineno for each in node.decorator_list)):
            return node
    raise Refusal(f"no function is defined at {script.file}:{line}")
