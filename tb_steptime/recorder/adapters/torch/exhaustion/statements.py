"""The statements of the step that failed, from the script's source."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from types import FrameType
from typing import Iterable, Iterator

from .... import kit

LOOPS = (ast.For, ast.While)
_COLLECTS = ("append", "extend", "add")


@lru_cache(maxsize=16)
def _tree(file: str) -> ast.AST:
    with kit.guarded(SyntaxError, ValueError):
        return ast.parse("".join(linecache.getlines(file)))
    return ast.parse("")


def holds(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", 0))


def around(frame: FrameType, line: int) -> list[ast.AST]:
    """The statements that hold a line, from the innermost, up to its function or module."""
    tree = _tree(frame.f_code.co_filename)
    found = [
        tree,
        *(one for one in ast.walk(tree) if isinstance(one, ast.stmt) and holds(one, line)),
    ]
    scopes = [at for at, one in enumerate(found) if isinstance(one, (ast.Module, ast.FunctionDef))]
    return found[scopes[-1] :][::-1]


def where(frame: FrameType, node: ast.AST) -> str:
    return f"{kit.frames.source(frame.f_code.co_filename).file}:{getattr(node, 'lineno', 0)}"


def called(nodes: Iterable[ast.AST]) -> set[str]:
    """The last names of all that they call."""
    calls = (one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Call))
    return {getattr(call.func, "attr", None) or getattr(call.func, "id", "") for call in calls}


def names(node: ast.AST, use: type) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and type(one.ctx) is use}


def flow(body: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
    """The names that statements read before they assign them, and those that they assign."""
    read: set[str] = set()
    made: set[str] = set()
    for statement in body:
        inner = [*getattr(statement, "body", ()), *getattr(statement, "orelse", ())]
        head = [one for one in ast.iter_child_nodes(statement) if one not in inner]
        read |= {name for one in head for name in names(one, ast.Load)} - made
        made |= {name for one in head for name in names(one, ast.Store)}
        reads, makes = flow(inner)
        read, made = read | (reads - made), made | makes
    return read, made


def collector(statement: ast.AST) -> str | None:
    """The variable to which a statement adds something: `a.append(b)`, `a += b` or `a[i] = b`."""
    value = getattr(statement, "value", None)
    target: ast.AST | None = None
    if isinstance(statement, ast.AugAssign):
        target = statement.target
    elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        target = statement.targets[0]
    elif isinstance(statement, ast.Expr) and isinstance(value, ast.Call):
        target = value.func if getattr(value.func, "attr", "") in _COLLECTS else None
    while isinstance(target, (ast.Attribute, ast.Subscript)):
        target = target.value
    return getattr(target, "id", None)


def keepers(frame: FrameType, line: int) -> dict[str, ast.AST]:
    """By variable, the statement in the loops around a line that adds a tensor to it."""
    found: dict[str, ast.AST] = {}
    for loop in (one for one in around(frame, line) if isinstance(one, LOOPS)):
        fresh = {name for one in _plain(loop.body) for name in names(one, ast.Store)}
        for statement in ast.walk(loop):
            name = collector(statement)
            if name and name not in fresh and not called([statement]) & {"item", "float", "len"}:
                found.setdefault(name, statement)
    return found


def _plain(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    return (one for one in body if isinstance(one, ast.Assign) and not collector(one))
