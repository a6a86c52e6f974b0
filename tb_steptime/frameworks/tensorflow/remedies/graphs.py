"""Fixes for graphs that grow."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....edits import calls, effects, flows, origins, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, differ, walk
from ....remedies.fix import Fix

_PURE = effects.listed("""
    argmax argmin cast equal not_equal greater less reduce_mean reduce_sum reduce_max reduce_min
    square sqrt abs exp log round add subtract multiply divide matmul maximum minimum norm
    softmax sigmoid relu tanh top_k in_top_k reshape transpose squeeze expand_dims concat stack
    one_hot confusion_matrix count_nonzero to_float to_int32 constant identity clip_by_value
    softmax_cross_entropy_with_logits sparse_softmax_cross_entropy_with_logits
    sigmoid_cross_entropy_with_logits assign assign_add assign_sub
""")
"""Ops with no state of their own, so that running one again is like running a new one."""
_FETCHES = ("run", "eval", "float", "int", "len")
_NUMBERS = ("math", "numpy", "random", "time", "sys", "os", "argparse")


def for_growth(what: str, where: str | None, text: str | None, lines: list[str | None]) -> Fix:
    """`lines` lists every line that keeps adding ops."""
    line = f"{where or 'The line'}{f' (`{text}`)' if text else ''}"
    if what == "datasets":
        return Fix(
            f"{line} wraps the dataset in one more stage with each pass, and every element goes "
            "through all of them. Keep the original dataset under another name, and build each "
            "pass's dataset from the original."
        )

    def make(open_: Opener) -> Iterator[Replacement]:
        for each in lines:
            yield from _loaded(*open_(each)) or _hoisted(*open_(each))

    return Fix(
        f"Build the ops of {line} once, before the loop, on a placeholder or on a tensor of the "
        "model. In the loop only run them, and feed what changes.",
        edit=Edit(
            "Stop adding ops inside the loop.",
            make,
            differ(
                "only if the graph has a seed and random ops are made later, since each op's seed "
                "depends on the number of ops before it"
            ),
        ),
    )


def _loaded(script: Script, line: int) -> list[Replacement]:
    """Rewrites `session.run(tf.assign(variable, value))` to `variable.load`, which adds no op."""
    for call in calls.on_line(script, line):
        match script.statement(call):
            case ast.Expr(
                value=ast.Call(
                    func=ast.Attribute(attr="run", value=session),
                    args=[ast.Call(keywords=[]) as inner],
                    keywords=[],
                ) as whole
            ) if calls.name_of(inner) == "assign":
                owner = [] if _is_tensorflows(script, inner) else [calls.receiver(inner)]
                parts = [*owner, *inner.args]
                if len(parts) != 2 or flows.names_in(parts[1], _FETCHES) & _tensors(script):
                    break  # the value may be a tensor
                variable, value, runner = map(script.source, (*parts, session))
                return [script.replace(whole, f"{variable}.load({value}, {runner})")]
    return []


def _tensors(script: Script) -> set[str]:
    """The names that may hold a tensor: all that come from a module that could make one."""
    paths = scopes.modules(script).items()
    seeds = [name for name, path in paths if path.partition(".")[0] not in _NUMBERS]
    return flows.reached(script, seeds, _FETCHES)


def _hoisted(script: Script, line: int) -> Iterator[Replacement]:
    building = [call for call in calls.on_line(script, line) if _is_tensorflows(script, call)]
    outermost = [
        call for call in building if not any(a in building for a in script.ancestors(call))
    ]
    if not outermost:
        raise Refusal(f"line {line} builds its ops indirectly, through other code")
    for call in outermost:
        parent = script.parent(call)
        goes_on = isinstance(parent, ast.Attribute) and parent.attr not in ("eval", "run", "save")
        if goes_on or isinstance(parent, ast.BinOp | ast.Subscript | ast.UnaryOp | ast.Compare):
            raise Refusal(f"line {line} builds more ops on the result")
        if not all(_is_tensorflows(script, node) for node in walk(call, ast.Call)):
            raise Refusal(f"line {line} computes values for its ops in each pass")
        for node in ast.walk(call):
            if isinstance(node, ast.Call) and calls.name_of(node) not in _PURE:
                raise Refusal(f"`{calls.name_of(node)}` on line {line} may keep state of its own")
            is_name = isinstance(node, ast.Name) and not origins.is_fixed(script, node)
            if is_name and getattr(node, "id", "") not in {"self", *_tensors(script)}:
                raise Refusal(f"line {line} builds its ops from a value that may change")
            if isinstance(node, ast.Attribute) and node.attr in _reassigned(script):
                raise Refusal(f"line {line} reads `{node.attr}`, which may change")
        loop, statement = scopes.loop_to_leave(script, call), script.statement(call)
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) if (
                statement.value is call and scopes.is_bound_once(script, name)
            ):
                yield script.remove(statement)
            case _:
                op = calls.name_of(call)
                number = f"_{outermost.index(call) + 1}" if len(outermost) > 1 else ""
                name = scopes.fresh_name(script, f"{op.lower()}_op{number}")
                if any(calls.name_of(each) == op and each is not call for each in ast.walk(loop)):
                    name += f"_{line}"
                yield script.replace(call, name)
        yield script.insert_before(loop, f"{name} = {script.source(call)}")


def _reassigned(script: Script) -> set[str]:
    stored = [each.attr for each in script.nodes(ast.Attribute) if type(each.ctx) is ast.Store]
    return {name for name in stored if stored.count(name) > 1}


def _is_tensorflows(script: Script, call: ast.Call) -> bool:
    """A call such as `tf.argmax(x)`, which builds an op and runs nothing."""
    aliases = {
        alias.asname or alias.name
        for alias in walk(script.nodes(ast.Import), ast.alias)
        if alias.name.partition(".")[0] == "tensorflow"
    }
    name = script.source(call.func)
    return (
        bool(re.fullmatch(r"[\w.]+", name))
        and scopes.root(call) in aliases
        and not re.search(
            r"Session|Variable|get_(variable|value|default)|keras|layers|merge_all", name
        )
    )
