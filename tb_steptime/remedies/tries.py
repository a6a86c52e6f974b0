"""Edits for any framework that no log can show to be safe. Only `fix --verify` offers them."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

from ..analysis.steps import known_steps
from ..edits import calls, scopes
from ..edits.script import Edit, Opener, Refusal, Replacement, Script, differ, doubted, same, walk
from ..model import records
from ..store.run import Run
from . import less_often, traceable
from .facts import epoch_steps
from .fix import STACKED, Try

_CONVERTERS = ("array", "asarray", "tensor", "as_tensor", "constant", "convert_to_tensor")
_COMPILERS = ("jit", "pmap", "function")
SHOWN = same("the trials show it, though the source does not")


def node_at(script: Script, line: int) -> ast.AST:
    statements = (each for each in script.nodes(ast.stmt) if each.lineno == line)
    found: list[ast.AST] = [*calls.on_line(script, line), *statements]
    if not found:
        raise Refusal(f"line {line} has no statement of its own")
    return found[0]


def hoisted(script: Script, call: ast.expr, name: str) -> list[Replacement]:
    """Makes a value once, before the loops that don't change it."""
    statement, loop = script.statement(call), scopes.loop_to_leave(script, call)
    value = script.source(call)
    if isinstance(statement, ast.Assign) and statement.value is call:
        return [script.remove(statement), script.insert_before(loop, script.source(statement))]
    name = scopes.fresh_name(script, name)
    return [script.replace(call, name), script.insert_before(loop, f"{name} = {value}")]


def one_iterator(run: Run, _: str | None) -> Iterator[Edit]:
    lines = Counter(one.where for one in run.records(records.Iterator))
    where = max(lines, key=lines.__getitem__, default=None)

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, where, "iter", "take")
        is_take, parent = calls.name_of(call) == "take", script.parent(call)
        data = calls.receiver(call) if is_take else calls.needed_argument(call, 0, "iterable")
        names = set(scopes.bound(parent)) if isinstance(parent, ast.Assign) else set()
        uses = [script.parent(use) for name in names for use in script.uses(name)] or [parent]
        if not all(calls.name_of(use) == "next" or use is parent for use in uses) or not (
            names or isinstance(parent, ast.For) == is_take
        ):
            raise Refusal(f"{where} may read its iterator to the end")
        tools, imports = scopes.imported(script, call, "itertools", "itertools")
        name = scopes.fresh_name(script, "endless_batches")
        endless = f"{tools}.chain.from_iterable({tools}.repeat({script.source(data)}))"
        yield from imports
        yield script.insert_before(scopes.loop_to_leave(script, data), f"{name} = {endless}")
        count = script.source(calls.needed_argument(call, 0, "count"))
        yield script.replace(call, f"{tools}.islice({name}, {count})" if is_take else name)

    how = "each pass goes on where the last one stopped, and so trains on other rows"
    yield Edit("Keep one iterator.", make, differ(how, "rows", period=epoch_steps(run)))


def one_compiled_function(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> list[Replacement]:
        script, line = open_(where)
        loops = scopes.loops_around(script, node_at(script, line))
        made = [call for call in walk(loops[:1], ast.Call) if calls.name_of(call) in _COMPILERS]
        if len(made) != 1:
            raise Refusal(f"the loop at {where} doesn't make one compiled function")
        return hoisted(script, made[0], "compiled")

    edit = Edit("Make the compiled function once.", make, SHOWN)
    yield doubted(edit, where, "it may capture values that change")


def remembering(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(where)
        function = scopes.scope_of(script, node_at(script, line))
        if not isinstance(function, ast.FunctionDef) or function.decorator_list:
            raise Refusal(f"{where} is in no plain function")
        if not scopes.parameters(function):
            raise Refusal(f"`{function.name}` has no argument to remember its results by")
        traceable.check_repeatable(script, function)
        tools, imports = scopes.imported(script, function, "functools", "functools")
        yield from (*imports, script.insert_before(function, f"@{tools}.lru_cache(maxsize=None)"))

    if known_steps(run) >= 3 * epoch_steps(run):
        results = SHOWN._replace(period=round(epoch_steps(run)))
        assumes = "all results fit in memory, and the data doesn't change"
        edit = Edit("Compute each example once, and keep it.", make, results, assumes)
        yield doubted(edit, where, "its results may differ from epoch to epoch")


def without_collecting(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, where, "collect")
        if not isinstance(script.parent(call), ast.Expr):
            raise Refusal(f"{where} uses what `collect` returns")
        yield script.remove(script.statement(call))

    results = same("Python still collects garbage by itself")
    yield Edit("Don't force a collection.", make, results, "no cycle of references holds tensors")


def without_copying(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, where, "copy", "clone")
        if call.args:
            raise Refusal(f"{where} copies with a function, and not with a method")
        yield calls.unchain(script, call)

    edit = Edit("Don't copy.", make, SHOWN, "nothing changes the copy, or the original beneath it")
    yield doubted(edit, where, "the copy may be changed")


def through_numpy(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> list[Replacement]:
        script, call = calls.find(open_, where, *_CONVERTERS)
        if scopes.package_of(script, call) == "numpy":
            raise Refusal("NumPy converts the list already")
        return calls.stacked(script, call, "data", "array")

    edit = Edit("Convert the list with NumPy first.", make, STACKED)
    yield doubted(edit, where, "NumPy may choose another dtype")


TRIES: dict[str, list[Try]] = {
    "iterator-restarts": [one_iterator],
    "worker-restarts": [one_iterator],
    "retracing": [one_compiled_function],
    "input-bound": [remembering],
    "garbage-collection": [without_collecting],
    "copies": [without_copying],
    "list-conversion": [through_numpy],
    "call-setup": [less_often.longer_rounds],
    "python-gap": [less_often.any_line],
    "python-in-step": [less_often.any_line],
}


def with_own(own: dict[str, list[Try]]) -> dict[str, list[Try]]:
    """These, after a framework's own."""
    return {name: [*own.get(name, ()), *TRIES.get(name, ())] for name in TRIES | own}
