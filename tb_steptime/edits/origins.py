"""Where a value comes from. A patch replaces only a value that is written out in the source.

Anything else may be a flag, a configuration key or an environment variable, which must keep
working. The refusal then names it, as far as the file shows it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from . import scopes
from .script import Refusal, Replacement, Script, last_name

_MOST_HOPS = 8
_SHORT_FUNCTION = 3  # statements; a function this short exists to flip its switch
_WORD = re.compile(r"-{0,2}[A-Za-z_][\w.-]{0,63}")
_SETS_GLOBALS = {"globals", "exec", "locals"}
_CORES = {"cpu_count", "sched_getaffinity", "process_cpu_count"}
_BESIDE_CORES = {"os", "multiprocessing", "mp", "len", "min", "max", "int"}
_LITERAL = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load)


class Origin(NamedTuple):
    kind: str
    """A flag, an environment variable or a setting; empty for a plain variable."""
    name: str
    is_direct: bool = True
    """Whether the value is exactly that, and not computed from it."""
    owner: str | None = None
    """The class whose argument it is."""

    def __str__(self) -> str:
        return f"the {self.kind} `{self.name}`" if self.kind else f"`{self.name}`"


class Outside(Refusal):
    """The value to change comes from outside the source."""

    def __init__(self, reason: str, origin: Origin, value: str) -> None:
        super().__init__(reason)
        self.origin, self.value = origin, value
        self.stand_in: Replacement | None = None
        """Gives the value in a trial's copy of the source."""


def is_literal(node: ast.AST) -> bool:
    return all(isinstance(each, (*_LITERAL, ast.List, ast.Tuple)) for each in ast.walk(node))


def assigned(node: ast.Assign | ast.AnnAssign) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target with its value, also in `a, b = 1, 2`."""
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            yield from zip(target.elts, node.value.elts, strict=False)
        elif node.value:
            yield target, node.value


def _values(script: Script, name: str) -> Iterator[ast.expr]:
    """The expressions that are assigned to a name or an attribute, or passed as that parameter."""
    for node in ast.walk(script.tree):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            yield from (value for target, value in assigned(node) if ast.unparse(target) == name)
        elif isinstance(node, scopes.Function):
            names = scopes.parameters(node)
            owner = getattr(script.parent(node), "name", "") if node.name == "__init__" else ""
            for call in script.calls(owner or node.name) if name in names else ():
                yield from call.args[names.index(name) :][:1]
                yield from (each.value for each in call.keywords if each.arg == name)


def constant(script: Script, node: ast.expr) -> ast.expr | None:
    """The literal that `node` is, or that its name is given once and for all."""
    if is_literal(node):
        return node
    if not isinstance(node, ast.Name) or not scopes.is_bound_once(script, node.id):
        return None
    if _SETS_GLOBALS & scopes.reads(script.tree) or "*" in scopes.modules(script):
        return None
    stores = [n for n in script.uses(node.id) if type(n.ctx) is ast.Store]
    if not stores or not isinstance(script.statement(stores[0]), ast.Assign | ast.AnnAssign):
        return None
    values = (each for each in _values(script, node.id) if not isinstance(each, ast.List))
    return next(filter(is_literal, values), None)


def passed(script: Script, node: ast.expr) -> ast.expr:
    """For a `self.name` that only this reads: what the one call of its class passes for it."""
    owner = next((n for n in script.ancestors(node) if isinstance(n, ast.ClassDef)), None)
    if owner is None or not isinstance(node, ast.Attribute) or last_name(node.value) != "self":
        return node
    mentions = [each for each in script.nodes(ast.Attribute) if each.attr == node.attr]
    if len(mentions) != 2 or len(script.uses(owner.name)) != 1:
        return node
    match [*_values(script, ast.unparse(node))]:
        case [ast.Name(id=name) as kept] if len(script.uses(name)) == 1:
            is_made = getattr(scopes.scope_of(script, kept), "name", "") == "__init__"
            given = [*_values(script, name)]
            return given[0] if is_made and len(given) == 1 else node
    return node


def is_fixed(script: Script, node: ast.expr) -> bool:
    """Whether the value is the same in every run of this source."""
    if isinstance(node, ast.BinOp):
        return is_fixed(script, node.left) and is_fixed(script, node.right)
    return constant(script, node) is not None


def assign(script: Script, node: ast.expr, what: str, value: str) -> Replacement:
    """Replaces a literal, in place or where its only user gets it from."""
    literal = constant(script, node)
    if literal is None:
        reason, origin = instead(script, node, what, value), _trace(script, node, 0)
        if origin is None:
            raise Refusal(reason)
        if script.doubts is not None and _counts_cores(script, node):
            return script.replace(node, value)
        outside = Outside(reason, origin, value)
        outside.stand_in = script.replace(node, f"({value} if 'trial' else {script.source(node)})")
        with script.unproven():
            raise outside
        return outside.stand_in
    if isinstance(node, ast.Name) and len(script.uses(node.id)) > 2:
        raise Refusal(
            f"{what} is `{node.id}`, which other lines use too; set it to {value} on line "
            f"{literal.lineno} if that suits them"
        )
    return script.replace(literal, value)


def _counts_cores(script: Script, node: ast.expr) -> bool:
    """Whether the value is computed from the number of cores, and from nothing else."""
    names = {name for name in scopes.reads(node) if scopes.is_bound_once(script, name)}
    parts = [node, *(value for name in names for value in _values(script, name))]
    words = set().union(*map(scopes.words, parts)) - {n for n in names if any(_values(script, n))}
    return bool(words & _CORES) and words <= _CORES | _BESIDE_CORES


def overridden(script: Script, made: list[Replacement]) -> Origin | None:
    """A flag, a key or a variable of the environment that these replacements stop reading."""
    for node in script.nodes(ast.expr):
        start, end = script.span(node)
        is_replaced = any((one.start, one.end) == (start, end) for one in made)
        is_value = is_replaced and getattr(script.parent(node), "func", None) is not node
        if is_value and _path(node) and not any(script.source(node) in one.text for one in made):
            origin = _trace(script, node, 0)
            if origin and origin.kind:
                return origin
    return None


def instead(script: Script, node: ast.expr, what: str, value: str) -> str:
    """The reason for leaving a value alone, and what to do in place of a patch."""
    origin = _trace(script, node, 0)
    source, is_direct = origin or f"line {node.lineno}", origin and origin.is_direct
    action = f"set that to {value}" if is_direct else f"change that so that {what} is {value}"
    return f"{what} comes from {source}, which a patch must not override; {action}"


def describe(script: Script, node: ast.expr) -> str:
    return str(_trace(script, node, 0) or f"an expression on line {node.lineno}")


def check_unconditional(script: Script, node: ast.AST) -> None:
    """Refuses code that runs only under a condition, which a patch would make pointless."""
    for outer in script.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp | ast.Match) and not scopes.is_main_guard(outer):
            test = outer.subject if isinstance(outer, ast.Match) else outer.test
            raise Refusal(
                f"{describe(script, test)} turns this on, on line {test.lineno}, and a patch must "
                "not override that; switch it there"
            )
        if isinstance(outer, scopes.Function) and len(outer.body) <= _SHORT_FUNCTION:
            for call in script.calls(outer.name):
                if scopes.scope_of(script, call) is script.tree:
                    check_unconditional(script, call)


def _word(node: ast.AST | None) -> str | None:
    """A string literal, if it can be the name of a flag or a key."""
    text = node.value if isinstance(node, ast.Constant) else None
    return text if isinstance(text, str) and _WORD.fullmatch(text) else None


def _path(node: ast.expr) -> str | None:
    """`a.b["c"]` for a chain of attributes and keys, with `get` and `getattr` read as such."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=inner, attr=name) if start := _path(inner):
            return f"{start}.{name}"
        case ast.Subscript(value=inner, slice=ast.Constant(value=int(at))) if start := _path(inner):
            return f"{start}[{at}]"
        case (
            ast.Subscript(value=inner, slice=key)
            | ast.Call(func=ast.Attribute(value=inner, attr="get" | "getint"), args=[key, *_])
        ) if (start := _path(inner)) and _word(key):
            return f'{start}["{_word(key)}"]'
        case ast.Call(func=ast.Name(id="getattr"), args=[inner, key, *_]) if _word(key):
            return (start := _path(inner)) and f"{start}.{_word(key)}"
        case ast.Call(func=ast.Attribute(attr="getenv") | ast.Name(id="getenv"), args=[key, *_]):
            return _word(key) and f'environ["{_word(key)}"]'
    return None


def _flag(script: Script, name: str) -> str | None:
    """The flag of argparse, absl or click that is stored under `name`."""
    for call in script.nodes(ast.Call):
        method = last_name(call.func)
        given = [word for each in call.args if (word := _word(each))]
        if method.startswith("DEFINE_") and given[:1] == [name]:
            return f"--{name}"
        if method in ("add_argument", "add_option", "option") and given:
            flag = next((word for word in given if word.startswith("--")), given[0])
            stored = next((_word(k.value) for k in call.keywords if k.arg == "dest"), None)
            if name == (stored or flag.lstrip("-").replace("-", "_")):
                return flag
    return None


def _trace(script: Script, node: ast.expr, hops: int) -> Origin | None:
    """The flag, key or variable behind a value."""
    path = _path(node)
    if path is None:
        is_cast = isinstance(node, ast.Call) and _path(node.func) in ("int", "float", "bool", "str")
        match node:
            case ast.Compare(left=left, comparators=[ast.Attribute(attr="argv")]) if (
                _word(left) or ""
            ).startswith("--"):
                return Origin("flag", _word(left) or "", False)
        parts = [n for n in ast.iter_child_nodes(node) if n is not getattr(node, "func", None)]
        traced = (_trace(script, n, hops) for n in parts if isinstance(n, ast.expr))
        best = min(filter(None, traced), key=lambda one: not one.kind, default=None)
        return best and best._replace(is_direct=best.is_direct and is_cast)
    last = re.split(r'[."]', path.removesuffix('"]'))[-1]
    if re.search(r'\benviron\["', path):
        return Origin("environment variable", last)
    for value in _values(script, path) if hops < _MOST_HOPS else ():
        found = _trace(script, value, hops + 1)
        if found and found.kind:
            return found
    if flag := _flag(script, last):
        return Origin("flag", flag)
    owner = next((n.name for n in script.ancestors(node) if isinstance(n, ast.ClassDef)), None)
    return Origin("" if path == last else "setting", path, owner=owner)
