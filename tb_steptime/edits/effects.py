"""Whether code can be skipped, or run on several threads. What is not listed here counts as not."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from . import calls, flows, scopes
from .script import Refusal, Script, last_name, line_of, walk


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


READS = listed("""
    print len int float str bool round abs min max sum range enumerate zip list tuple dict sorted
    isinstance format join replace split strip items keys values get getattr hasattr vars repr
    time perf_counter monotonic now strftime info debug warning flush set_postfix set_description
    open makedirs mkdir exists abspath dirname basename Path with_suffix zfill is_available
    state_dict get_weights parameters named_parameters named_modules unwrap_model get_last_lr
    device_get block_until_ready wait_until_finished StandardSave PyTreeSave Composite synchronize
    item detach cpu cuda to numpy tolist clone copy size numel dim view reshape flatten squeeze
    unsqueeze astype array asarray tensor as_tensor zeros ones stack cat concat concatenate
    mean std var norm sqrt exp log square argmax topk eq equal softmax log_softmax sigmoid cast
    ravel median percentile quantile
    reduce_mean reduce_sum cross_entropy nll_loss mse_loss accuracy_score make_grid view_as
    no_grad inference_mode autocast as_default name_scope tqdm result
""")
"""Calls that compute, print or open something, and leave the training's state alone."""
_SUMS_UP = listed("len sum min max mean median print")
_COLLECTS = listed("append extend")


def check_skippable(
    script: Script,
    block: list[ast.stmt],
    allowed: frozenset[str],
    known: ast.AST | None = None,
    is_in_loop: bool = True,
) -> None:
    """Refuses unless the statements, and the functions of this file that they call, can be skipped.

    `allowed` are further calls that may be skipped; with "forward", so may calling a variable, such
    as a model, and with "self.name", setting that. `known` is a call whose effect was recorded. A
    block that is not in a loop is the whole body of a function.
    """
    bodies, seen = [block], set()
    for body in bodies:
        own = {name for statement in body for name in scopes.bound(statement)}
        for node in walk(body):
            if isinstance(node, ast.Call) and node is not known:
                functions = _called(script, node)
                bodies += [each.body for each in functions if each not in seen]
                seen.update(functions)
                if not functions and not _is_allowed(script, node, allowed, own):
                    raise Refusal(
                        f"line {node.lineno} would run less often too, and calls "
                        f"`{calls.name_of(node) or 'something'}`, which may affect training"
                    )
            elif isinstance(node, ast.Attribute) and ast.unparse(node) in allowed:
                continue
            elif _steers(script, node, own, is_in_loop and body is block):
                raise Refusal(f"{line_of(node)} would run less often too, and may affect training")
    modes = [
        calls.name_of(n) for body in bodies for n in walk(body) if _is_mode(n) and n is not known
    ]
    if ("eval" in modes) != ("train" in modes):
        raise Refusal(f"line {block[0].lineno} leaves the model in another mode for later steps")
    if is_in_loop:
        _check_unread(script, block)


def unread_attributes(project: list[Script]) -> frozenset[str]:
    """Each `self.name` that these files set, and neither read nor have as a string."""
    nodes = [node for script in project for node in ast.walk(script.tree)]
    attributes = [each for each in nodes if isinstance(each, ast.Attribute)]
    read = {each.attr for each in attributes if isinstance(each.ctx, ast.Load)}
    read |= {str(each.value) for each in nodes if isinstance(each, ast.Constant)}
    return frozenset(f"self.{each.attr}" for each in attributes if each.attr not in read)


def _called(script: Script, call: ast.Call) -> list[ast.FunctionDef]:
    """The functions of this file that a call may run."""
    is_library = scopes.root(call) in scopes.modules(script) or _is_mode(call)
    functions = [] if is_library else script.nodes(ast.FunctionDef)
    is_method = isinstance(call.func, ast.Attribute)
    return [
        each
        for each in functions
        if each.name == calls.name_of(call)
        and isinstance(script.parent(each), ast.ClassDef) == is_method
    ]


def _is_mode(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr="eval" | "train"), args=[], keywords=[]):
            return True
    return False


def _is_allowed(script: Script, call: ast.Call, allowed: frozenset[str], own: set[str]) -> bool:
    name, start = calls.name_of(call), scopes.root(call)
    if scopes.package_of(script, call) == "shutil":
        return False
    if name in READS or name in allowed:
        return True
    if name in _COLLECTS and isinstance(call.func, ast.Attribute):
        return start in own or _is_summed_up(script, start, call)
    if "forward" not in allowed:
        return False
    is_variable = ast.unparse(call.func) in (name, f"self.{name}")
    is_bound = any(name == last_name(n) for n in _stores(script))
    is_bound |= any(name == each.arg for each in script.nodes(ast.arg))
    return _is_mode(call) or (is_variable and is_bound) or name == "self"


def _stores(script: Script) -> Iterator[ast.AST]:
    return (n for n in ast.walk(script.tree) if type(getattr(n, "ctx", None)) is ast.Store)


def _is_summed_up(script: Script, name: str, call: ast.Call) -> bool:
    """Whether a list is only added to, and summed up after the loop."""
    loops = scopes.loops_around(script, call)
    return bool(loops) and all(
        getattr(outer := script.parent(use), "attr", "") in _COLLECTS
        or (use.lineno > (loops[-1].end_lineno or 0) and calls.name_of(outer) in _SUMS_UP)
        for use in script.uses(name)
        if type(use.ctx) is ast.Load
    )


def _steers(script: Script, node: ast.AST, own: set[str], is_in_loop: bool) -> bool:
    """Whether a node jumps out of the block, or changes an object that outlives it."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        made = [
            each.value
            for each in script.nodes(ast.Assign)
            if ast.unparse(each.targets[0]) == ast.unparse(node.value)
        ]
        is_new = made and all(isinstance(each, ast.Dict | ast.List) for each in made)
        return not (scopes.root(node) in own and is_new)
    if isinstance(node, ast.Break | ast.Continue):
        return is_in_loop
    return isinstance(node, ast.Global | ast.Nonlocal | ast.Raise | ast.Yield | ast.Await) or (
        is_in_loop and isinstance(node, ast.Return | ast.Delete)
    )


def _check_unread(script: Script, block: list[ast.stmt]) -> None:
    """Refuses if other code in the loop may read a variable that the block sets."""
    inside = set(walk(block))
    stored = {n.id for n in inside if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
    loops = scopes.loops_around(script, block[0])
    for use in walk(scopes.scope_of(script, block[0]), ast.Name):
        if use.id not in stored or use in inside:
            continue
        if type(use.ctx) is ast.Store and not isinstance(script.parent(use), ast.AugAssign):
            continue
        is_repeated = any(each in loops for each in script.ancestors(use))
        is_repeated |= scopes.scope_of(script, use) is not scopes.scope_of(script, block[0])
        if is_repeated and not _is_set_anew(script, use, block[0]):
            raise Refusal(
                f"line {block[0].lineno} and the lines with it also set `{use.id}`, which line "
                f"{use.lineno} uses"
            )


def _is_set_anew(script: Script, use: ast.Name, skipped: ast.stmt) -> bool:
    """Whether an assignment always comes between `skipped` and the use."""
    around = set(script.ancestors(skipped))
    for node in script.ancestors(use):
        if isinstance(node, scopes.Function):
            return node not in around and use.id in set(scopes.bound(node))
        if isinstance(node, ast.For) and use.id in set(scopes.bound(node.target)):
            return node not in around or use.lineno < skipped.lineno
        if isinstance(node, scopes.Loop) and node in around:
            return False
        if isinstance(node, ast.stmt):
            block = script.block(node)
            for earlier in reversed(block[: block.index(node)]):
                if earlier in around or earlier is skipped:
                    return False
                if isinstance(earlier, ast.Assign) and use.id in set(scopes.bound(earlier)):
                    return use.id not in scopes.reads(earlier)
    return False


def check_reentrant(script: Script, functions: Iterable[ast.AST]) -> None:
    """Refuses unless the functions share no state between calls, so that threads can run them."""
    found, imported = list(functions), scopes.modules(script)
    defined = script.nodes(ast.FunctionDef)
    for function in found:
        own = set(scopes.bound(function)) - {"self"}
        if shared := set(scopes.mutated(function)) - own:
            raise Refusal(f"threads would change `{min(shared)}` at the same time")
        mentioned = flows.names_in(function)
        found += [each for each in defined if each.name in mentioned and each not in found]
        for node in ast.walk(function):
            name, start = calls.name_of(node), scopes.root(node)
            if isinstance(node, ast.Global | ast.Nonlocal) or name in ("seed", "next", "chdir"):
                raise Refusal(f"{line_of(node)} uses state that threads share")
            if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
                continue
            is_known = name in READS or any(each.name == name for each in defined)
            is_known |= ast.unparse(node.func.value) == "self"  # such as a transform
            if start and start not in own and start not in imported and not is_known:
                raise Refusal(f"line {node.lineno} calls `{name}` on an object that threads share")
