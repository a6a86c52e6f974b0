"""The step that failed, as statements that can be run again on fake tensors."""

from __future__ import annotations

import ast
import copy
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any, Callable, Iterator, NamedTuple

from .... import kit
from . import statements
from .failure import Failure, module_of
from .statements import LOOPS, called, holds, names

RESULT = "steptime_result"
BACKWARD = {"backward", "manual_backward"}
_NO_FORWARD = {"zero_grad", "train", "eval", "to", "parameters", "state_dict", "clip_grad_norm_"}


class Line(NamedTuple):
    code: CodeType
    collects: bool
    is_needed: bool
    """Whether a failure of it spoils the rehearsal."""


class Replay(NamedTuple):
    frame: FrameType
    lines: list[Line]
    variables: dict[str, Any]
    inputs: dict[str, Any]
    """What the statements read before they assign it."""
    remade: set[str]
    """The variables that each pass makes anew, or adds to."""
    collected: set[str]
    """Those that it adds to, whatever it adds."""
    trains: bool
    clears: bool
    """Whether the gradients are cleared by code that is not among the lines."""
    first: str | None
    last: str | None
    """The lines from the model's call to the backward pass, or to the end of the loop."""
    passes: int | None
    """How many the loop makes."""
    sets_precision: bool


def of(failure: Failure, learns: bool) -> Replay | None:
    """`learns`: the latest call of a model was taken for training."""
    calls = [at for at, (frame, _) in enumerate(failure.frames) if module_of(frame) is not None]
    outside = failure.frames[: calls[0] if calls else None]
    own = [one for one in outside[::-1] if kit.frames.is_user_code(one[0].f_code)]
    blocks = [(frame, line, _block(frame, line, learns)) for frame, line in own]
    whole = [one for one in blocks if isinstance(one[2], LOOPS) or _trains(one[2])]
    around = [(frame, line, one) for frame, line in own for one in statements.around(frame, line)]
    leading = [one for one in around if learns and _leads_to_backward(one[2], one[1])]
    for frame, line, block in leading[:1] + whole[:1] + blocks[:1]:
        found = _from_source(frame, line, block, learns)
        if found is not None:
            return found
    return _from_call(failure.frames[calls[0]][0], learns) if calls else None


def _trains(block: Any) -> bool:
    inner = (one for one in block.body if not isinstance(one, (ast.FunctionDef, ast.ClassDef)))
    return bool(called(inner) & BACKWARD)


def _leads_to_backward(block: Any, line: int) -> bool:
    """Whether a later statement of the block differentiates what the line's statement makes."""
    made: set[str] = set()
    for one in getattr(block, "body", ()) if not isinstance(block, ast.With) else ():
        if made and isinstance(one, LOOPS):
            break
        if holds(one, line) or names(one, ast.Load) & made:
            if made and called([one]) & BACKWARD:
                return True
            made |= names(one, ast.Store) | {
                *filter(None, map(statements.collector, ast.walk(one)))
            }
    return False


def _block(frame: FrameType, line: int, learns: bool) -> Any:
    """The innermost loop or function; or the branch, for an evaluation in a training loop."""
    around = statements.around(frame, line)
    block = next(one for one in around if isinstance(one, LOOPS) or one is around[-1])
    branches = [one for one in around[: around.index(block)] if isinstance(one, ast.If)]
    return branches[-1] if branches and not learns and _trains(block) else block


def _from_source(frame: FrameType, line: int, block: Any, learns: bool) -> Replay | None:
    variables = kit.frames.variables(frame)
    failed = next((one for one in block.body if holds(one, line)), None)
    if failed is None or "fit" in called([failed]) or called([failed]) == {"train"}:
        return None
    start = _start(block.body, failed, variables)
    kept = [one for one in block.body[:start] if _clears(one)]
    kept += _computing(block.body[start:], line)
    backward = next((one for one in kept if called([one]) & BACKWARD), None)
    keepers = statements.keepers(frame, line) if not isinstance(failed, LOOPS) else {}
    lines = [
        Line(
            compile(ast.Module([one], []), frame.f_code.co_filename, "exec"),
            statements.collector(one) in keepers,
            not _clears(one) and one.lineno <= (backward or failed).lineno,
        )
        for one in kept
    ]
    read, made = statements.flow(kept)
    inside = (one for statement in kept for one in ast.walk(statement))
    collected = {*filter(None, map(statements.collector, inside))} & read
    is_loop = isinstance(block, LOOPS)
    loops = [one for one in statements.around(frame, line) if isinstance(one, LOOPS)]
    return Replay(
        frame,
        lines,
        variables,
        {name: variables[name] for name in read - collected if name in variables},
        (made - read) | keepers.keys(),
        collected,
        backward is not None or (learns and not is_loop),
        "zero_grad" not in called([block, *loops]),
        statements.where(frame, block.body[start]),
        statements.where(frame, backward or failed),
        _length(block.iter, variables) if isinstance(block, ast.For) else None,
        "autocast" in called(kept),
    )


def _start(body: list[ast.stmt], failed: ast.stmt, variables: dict[str, Any]) -> int:
    """The first statement that calls a model, or that begins the sum of an inner loop."""
    module = sys.modules["torch"].nn.Module
    models = {name for name, value in variables.items() if issubclass(type(value), module)}
    sums = set(map(statements.collector, ast.walk(failed))) if isinstance(failed, LOOPS) else set()
    for at, one in enumerate(body[: body.index(failed)]):
        is_forward = names(one, ast.Load) & models and called([one]) - _NO_FORWARD
        if (is_forward or names(one, ast.Store) & sums) and _assigns(one, body):
            return at
    return body.index(failed)


def _from_call(frame: FrameType, learns: bool) -> Replay:
    """For a trainer's loop, which is not the script's own code."""
    given = {name: frame.f_locals[name] for name in ("self", "args", "kwargs")}
    line = Line(compile(f"{RESULT} = self(*args, **kwargs)", "<call>", "exec"), False, True)
    return Replay(frame, [line], given, given, set(), set(), learns, True, None, None, None, False)


def _clears(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and called([statement]) == {"zero_grad"}


def _assigns(statement: ast.stmt, body: list[ast.stmt]) -> bool:
    """A branch counts only if the statements after it need what it assigns."""
    if isinstance(statement, ast.If):
        needed = statements.flow(body[body.index(statement) + 1 :])[0]
        return bool(names(statement, ast.Store) & needed)
    return isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.With))


def _computing(body: list[ast.stmt], line: int) -> Iterator[ast.stmt]:
    """Leaves out the statements that may print, log or save, and the update."""
    for statement in body:
        is_wanted = holds(statement, line) or bool(called([statement]) & BACKWARD)
        if isinstance(statement, ast.Return):
            target = ast.Name(RESULT, ast.Store())
            assigned = ast.Assign([target], statement.value or ast.Constant(None))
            yield ast.fix_missing_locations(ast.copy_location(assigned, statement))
        elif isinstance(statement, (ast.With, ast.If, ast.For)):
            if not (is_wanted or _assigns(statement, body)):
                continue
            inner = copy.copy(statement)
            nothing = [ast.copy_location(ast.Pass(), statement)]
            for part in {"body", "orelse"} & vars(inner).keys():
                setattr(inner, part, list(_computing(getattr(inner, part), line)) or nothing)
            yield inner
        elif isinstance(statement, ast.Expr):
            is_update = "step" in called([statement])
            if (
                (is_wanted and not is_update)
                or _clears(statement)
                or statements.collector(statement)
            ):
                yield statement
        elif _assigns(statement, body) or isinstance(statement, ast.Delete):
            yield statement


def _length(node: ast.AST, variables: dict[str, Any]) -> int | None:
    """The length of a loader, a list or a range that a loop names."""
    if isinstance(node, ast.Call) and node.args and called([node]) & {"enumerate", "tqdm"}:
        return _length(node.args[0], variables)
    if called([node]) <= {"range", "len"}:
        with kit.guarded():
            return len(eval(compile(ast.Expression(node), "<loop>", "eval"), dict(variables)))  # type: ignore[arg-type]
    return None


def mapped(value: Any, change: Callable[[Any], Any], depth: int = 3) -> Any:
    """A batch or a result with each of its tensors changed."""
    if isinstance(value, sys.modules["torch"].Tensor):
        return change(value)
    if depth and type(value) in (list, tuple) and len(value) < 100:
        return type(value)(mapped(one, change, depth - 1) for one in value)
    if depth and (type(value) is dict or type(value).__name__ == "BatchEncoding"):
        return {key: mapped(one, change, depth - 1) for key, one in Mapping.items(value)}
    return value


def copied(value: Any, fake: Callable[[Any], Any], depth: int = 3) -> Any:
    """A stand-in for what the statements add to. It is None for an object that can't have one."""
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        return fake(value)
    if type(value) in (dict, defaultdict, OrderedDict) and depth:
        made = copy.copy(value)
        made.update({key: copied(one, fake, depth - 1) for key, one in value.items()})
        return made
    if type(value) in (list, set, deque):
        return copy.copy(value)
    return value if isinstance(value, (int, float, str, torch.nn.Module)) else None
