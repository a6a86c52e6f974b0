"""Which names a value can reach. Scopes are ignored, so the answer errs on the large side."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator

from . import calls, scopes
from .script import Refusal, Script, walk

_KEEPS = ("append", "extend", "add", "insert", "update", "setdefault")
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow


def names_in(node: ast.AST, stops: Iterable[str] = ()) -> set[str]:
    """The names that code mentions, with `self.a` as `a`, outside calls of `stops`."""
    if calls.name_of(node) in stops:
        return set()
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
        return {node.attr}
    own = {node.id} if isinstance(node, ast.Name) else set()
    return own.union(*(names_in(each, stops) for each in ast.iter_child_nodes(node)))


def stored(target: ast.AST) -> set[str]:
    return stored(target.value) if isinstance(target, ast.Subscript) else names_in(target)


def _moves(script: Script) -> Iterator[tuple[ast.AST, set[str]]]:
    """Each value, with the names that it is stored under. A function's name holds its result."""
    functions = {each.name: each for each in script.nodes(ast.FunctionDef)}
    for node in ast.walk(script.tree):
        match node:
            case ast.Assign(targets=targets, value=value):
                yield value, set().union(*map(stored, targets))
            case (
                ast.AugAssign(target=target, value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.NamedExpr(target=target, value=value)
                | ast.For(target=target, iter=value)
                | ast.comprehension(target=target, iter=value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                yield value, stored(target)
            case ast.Return(value=ast.expr() as value) | ast.Yield(value=ast.expr() as value):
                yield value, {getattr(scopes.scope_of(script, node), "name", "")}
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _KEEPS:
                yield from ((each, stored(target)) for each in node.args)
            case ast.Call() if function := functions.get(calls.name_of(node)):
                names = scopes.parameters(function)
                yield from ((v, {name}) for name, v in zip(names, node.args, strict=False))
                yield from ((each.value, {each.arg}) for each in node.keywords if each.arg)


def reached(script: Script, seeds: Iterable[str], stops: Iterable[str] = ()) -> set[str]:
    """The names that may hold something made from `seeds`, other than by a call of `stops`."""
    moves = [(names_in(value, stops), names) for value, names in _moves(script)]
    found = set(seeds)
    while new := {name for read, names in moves if read & found for name in names} - found:
        found |= new
    return found


def check_only_arithmetic(
    script: Script,
    function: ast.FunctionDef,
    name: str,
    is_array: Callable[[ast.expr], bool],
    takes_arrays: Callable[[ast.Call], bool],
) -> None:
    """Refuses unless the number `name` can be an array.

    Whatever is computed from it must be combined with an array, or be passed to a function that
    takes arrays, before anything else is done with it.
    """
    names, refusal = [name], "line {} may need `" + name + "` as a Python number"
    for each in names:
        for use in walk(function, ast.Name):
            if use.id != each or type(use.ctx) is not ast.Load:
                continue
            node: ast.AST = use
            while isinstance(outer := script.parent(node), ast.BinOp | ast.UnaryOp | ast.keyword):
                if isinstance(outer, ast.BinOp):
                    if not isinstance(outer.op, _ARITHMETIC):
                        raise Refusal(refusal.format(use.lineno))
                    if is_array(outer.right if outer.left is node else outer.left):
                        break
                elif isinstance(outer, ast.UnaryOp) and not isinstance(outer.op, ast.USub):
                    raise Refusal(refusal.format(use.lineno))
                node = outer
            match outer:
                case ast.BinOp():
                    pass
                case ast.Call() if takes_arrays(outer):
                    pass
                case (
                    ast.Assign(targets=[ast.Name(id=target)])
                    | ast.AugAssign(target=ast.Name(id=target))
                ):
                    names += [target] * (target not in names)
                case _:
                    raise Refusal(refusal.format(use.lineno))
