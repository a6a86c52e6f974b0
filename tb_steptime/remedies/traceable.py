"""Whether the user's code does the same when it is traced into a graph and then no longer runs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from ..edits import calls, effects, scopes
from ..edits.script import Opener, Refusal, Script, line_of, walk
from ..model import records
from ..store.run import Run

Found = tuple[Script, ast.FunctionDef]

_GRAPH_PACKAGES = ("tensorflow", "keras", "tf_keras", "tensorflow_probability", "jax")
_BUILTINS = effects.listed("zip len enumerate range list tuple dict sum isinstance super reversed")
_METHODS = effects.listed("""
    gradient jacobian watch apply_gradients apply minimize assign assign_add assign_sub
    update_state result compute_loss compute_metrics compiled_loss add_loss scale_loss
    get_scaled_loss get_unscaled_gradients append extend items keys values as_default as_list
    call train_step test_step __call__
""")
_IN_A_STEP = ("call", "__call__", "train_step", "test_step", "compute_loss", "update_state")
_EACH_TIME = re.compile(r"(?i)rand|rng|shuffle|augment|print|write|\blog(ger|ging)|time\.(?!sleep)")
_SET_UP = ("__init__", "build", "compile")


def scripts_of(run: Run, open_: Opener) -> list[Script]:
    """All the user's files that the run was seen to use."""
    files = {file for one in run.records(records.Source) for file, sha in one.hashes.items() if sha}
    return [open_(f"{file}:1")[0] for file in sorted(files) if file.endswith(".py")]


def functions_in(scripts: Iterable[Script]) -> list[Found]:
    return [(script, each) for script in scripts for each in script.nodes(ast.FunctionDef)]


def model_code(scripts: list[Script]) -> list[Found]:
    """The methods of layers, losses and metrics, and the functions that Keras is given."""
    takers = (call for script in scripts for call in script.calls("compile", "Lambda"))
    given = {name for call in takers for name in scopes.reads(call)}
    return [
        (script, each)
        for script, each in functions_in(scripts)
        if each.name in given
        or (each.name in _IN_A_STEP and getattr(script.parent(each), "bases", None))
    ]


def wrapped(scripts: list[Script]) -> list[Found]:
    """The functions that have a `tf.function` around them."""
    takers = (call for script in scripts for call in script.calls("function") if call.args)
    given = {word for call in takers for word in scopes.words(call.args[0])}
    return [
        (script, each)
        for script, each in functions_in(scripts)
        if each.name in given or any("function" in scopes.words(d) for d in each.decorator_list)
    ]


def with_callees(scripts: list[Script], found: list[Found]) -> list[Found]:
    found, defined = list(found), functions_in(scripts)
    for script, function in found:
        names = {calls.name_of(n) for n in walk(function, ast.Call) if not _is_graph_op(script, n)}
        found += [
            one for one in defined if one[1].name in names - set(_SET_UP) and one not in found
        ]
    return found


def _is_graph_op(script: Script, call: ast.Call) -> bool:
    is_eager = calls.name_of(call) in ("numpy", "get_value", "Variable")
    return scopes.package_of(script, call) in _GRAPH_PACKAGES and not is_eager


def check(scripts: list[Script], found: list[Found]) -> None:
    """Refuses unless the functions, and all of the user's that they call, only build ops."""
    defined = {each.name for _, each in functions_in(scripts)}
    reset = {
        node.attr
        for script in scripts
        for node in script.nodes(ast.Attribute)
        if type(node.ctx) is ast.Store
        and getattr(scope := scopes.scope_of(script, node), "name", "") not in _SET_UP
        and (scopes.loops_around(script, node) or scopes.root(node) == "self" or _is_hook(scope))
    }
    for script, function in with_callees(scripts, found):
        _check_state(script, function, reset)
        for node in ast.walk(function):
            holds_tape = isinstance(node, scopes.Loop) and "GradientTape" in scopes.words(node)
            if (
                holds_tape
                or isinstance(node, ast.Global | ast.Nonlocal | ast.Yield | ast.JoinedStr | ast.Try)
                or (isinstance(node, ast.Call) and not _builds(script, node, defined))
            ):
                raise Refusal(f"{line_of(node)} of `{function.name}` may need Python in every step")


def check_repeatable(script: Script, function: ast.FunctionDef) -> None:
    """Refuses what the source shows to differ between calls. A trial must vouch for the rest."""
    for _, each in with_callees([script], [(script, function)]):
        own = set(scopes.bound(each)) - set(scopes.bound(each.args))
        changed = {name for part in _statements(each) for name in scopes.mutated(part)} - own
        loops = (
            loop
            for loop in (*script.nodes(ast.For), *script.nodes(ast.While))
            if each not in script.ancestors(loop)
        )
        changed |= (scopes.reads(each) - set(scopes.bound(each))) & _rebound(script, loops)
        if changed:
            raise Refusal(f"`{each.name}` uses `{min(changed)}`, which changes during training")
        for node in ast.walk(each):
            is_jax = scopes.package_of(script, node) == "jax"
            if isinstance(node, ast.Global | ast.Nonlocal | ast.Yield) or (
                isinstance(node, ast.Call)
                and not is_jax
                and _EACH_TIME.search(ast.unparse(node.func))
            ):
                raise Refusal(f"{line_of(node)} of `{each.name}` must run in every call")


def _statements(function: ast.FunctionDef) -> list[ast.AST]:
    """What may change an object. A call whose result is used, as Optax's `update`, is left out."""
    targets = (each for each in ast.walk(function) if type(getattr(each, "ctx", 0)) is ast.Store)
    return [*walk(function, ast.Expr), *targets]


def _rebound(script: Script, loops: Iterable[ast.AST]) -> set[str]:
    names = {name for each in script.nodes(ast.Global) for name in each.names}
    return names.union(*map(scopes.bound, loops))


def _is_hook(scope: ast.AST) -> bool:
    return getattr(scope, "name", "").startswith("on_")


def _builds(script: Script, call: ast.Call, defined: set[str]) -> bool:
    name, start = calls.name_of(call), scopes.root(call)
    if _is_graph_op(script, call) or name in defined:
        return True
    if start in scopes.modules(script):
        return False
    if isinstance(call.func, ast.Attribute):  # an attribute of `self` is a layer or a loss
        return name in _METHODS or ast.unparse(call.func.value) == "self"
    return name in _BUILTINS or not name or name in set(scopes.bound(script.tree))


def _check_state(script: Script, function: ast.FunctionDef, reset: set[str]) -> None:
    given = set(scopes.bound(function))
    own = given - {each.arg for each in function.args.args}
    if outer := set(scopes.mutated(function)) - own:
        raise Refusal(
            f"`{function.name}` modifies `{min(outer)}`, which a graph would do only once"
        )
    moving = scopes.moving(script, *script.nodes(ast.For), *script.nodes(ast.While))
    read = {node.attr for node in walk(function, ast.Attribute)}
    if changing := (scopes.reads(function) - given) & moving | read & reset:
        raise Refusal(
            f"`{function.name}` reads `{min(changing)}`, which changes during training, but a "
            "graph would keep its first value"
        )
