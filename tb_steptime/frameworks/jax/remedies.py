"""JAX's fixes, and those of Orbax."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile

from ...edits import calls, effects, flows, intervals, origins, scopes
from ...edits.script import (
    Edit,
    Opener,
    Refusal,
    Replacement,
    Script,
    differ,
    doubted,
    refused,
    walk,
)
from ...ledger.samples import Spent
from ...model import records
from ...remedies import general, rarer, searches, traceable, tries
from ...remedies.facts import number, options
from ...remedies.fix import Fix
from ...remedies.general import Fixes
from ...store.run import Run

_STATIC = ("static_argnums", "static_argnames")
_ELEMENTWISE = effects.listed("exp log sqrt cos sin abs minimum maximum clip multiply add")
_PLAIN_OPTIONS = effects.listed("""
    save_interval_steps max_to_keep create step_prefix step_format_fixed_length
    cleanup_tmp_directories enable_async_checkpointing
""")
FOR_SPLITTING = Fix(
    "Bind the model and the optimizer once, before the loop, and call the result with only the "
    "batch. Binding captures the modules as they are at that point, so call `model.train()` first.",
    "step = nnx.cached_partial(train_step, model, optimizer)",
)


def _for_new_functions(run: Run, trace: records.Compile, where: str | None) -> Fix:
    return Fix(
        f"Define and `jit` `{trace.function}` once, outside the loop. Pass in as arguments the "
        "values that it now captures from the enclosing scope."
    )


def _for_uncached(where: str | None) -> Fix:
    return Fix(
        f"`jax.jit` the function around {where}, once. Outside of `jit`, JAX compiles a loop or a "
        "branch again whenever it is given a new function, as a library makes in each call.",
        "@jax.jit",
    )


def _for_changing_argument(
    run: Run, trace: records.Compile, where: str | None, change: records.Change
) -> Fix:
    name = change.argument
    if trace.defined is None:
        return Fix(
            f"Each op at {where} is compiled for each new shape. Prepare the data with NumPy, and "
            "pad it to a few sizes before it goes to JAX."
        )
    if change.how == "shape":
        return Fix(f"Pad `{name}` to one size or a few, and mask the padding.")
    if change.how != "value":
        return Fix(f"Pass `{name}` with one type in every call.")

    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(trace.defined)
        function = scopes.function_at(script, line)
        with script.unproven():
            flows.check_only_arithmetic(
                script,
                function,
                name,
                lambda other: _is_traced(script, function, other, name),
                lambda call: _is_jax(script, call) and calls.name_of(call) in _ELEMENTWISE,
            )
        marks = [one for one in function.decorator_list if isinstance(one, ast.Call)]
        given = [(c, k.value) for c in marks for k in c.keywords if k.arg in _STATIC]
        if len(given) != 1 or len(getattr(given[0][1], "elts", [name])) != 1:
            raise Refusal(f"no decorator at {trace.defined} makes only `{name}` static")
        yield origins.assign(script, given[0][1], "the static arguments", "()")

    edit = Edit(
        f"Pass `{name}` as an array.",
        make,
        differ("the value is rounded to float32 earlier", "rounding"),
    )
    if "." not in change.now and "e-" not in change.now:
        edit = refused(f"`{name}` is not a float, so a shape or a branch may depend on it")
    advice = (
        f"`{name}` is static, so each new value triggers a compile. If no shape and no `if` "
        "depends on it, remove it from the static arguments."
    )
    return Fix(advice, edit=edit)


def _is_jax(script: Script, call: ast.AST) -> bool:
    return scopes.package_of(script, call) == "jax"


def _is_traced(script: Script, function: ast.FunctionDef, node: ast.expr, static: str) -> bool:
    """Whether the value is an array already, so that combining it with one changes nothing."""
    if isinstance(node, ast.BinOp):
        return any(_is_traced(script, function, each, static) for each in (node.left, node.right))
    if isinstance(node, ast.Subscript):
        return _is_traced(script, function, node.value, static)
    if not isinstance(node, ast.Name):
        return _is_jax(script, node) and calls.name_of(node) not in ("", "shape", "size", "ndim")
    for outer in script.ancestors(node):
        if isinstance(outer, ast.Lambda) and node.id in scopes.bound(outer.args):
            return _is_jax(script, script.parent(outer))  # the leaves of `jax.tree.map`
    made = [
        each.value
        for each in ast.walk(function)
        if isinstance(each, ast.Assign | ast.AugAssign) and node.id in scopes.bound(each)
    ]
    earlier = [each for each in made if script.span(each)[1] <= script.span(node)[0]]
    is_given = node.id != static and node.id in scopes.bound(function.args)
    return (is_given or bool(earlier)) and all(
        _is_traced(script, function, each, static) for each in earlier
    )


def _for_frequent_saves(run: Run, api: str, where: str | None, wanted: int, every: float) -> Fix:
    made = options(run, "CheckpointManagerOptions")[-1:]
    steps = number(made[0].values.get("save_interval_steps"), 0) if made else 0
    # If the script counts saves in other units, such as epochs, its own loop sets the interval.
    if api != "CheckpointManager.save" or not 0.8 * every <= steps <= 1.25 * every:
        return general.for_frequent_saves(run, api, where, wanted, every)
    value = max(wanted, 2 * steps)
    advice, _ = general.save_interval(value, every)

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, made[0].where, "CheckpointManagerOptions")
        if len(call.args) > 2 or any(each.arg not in _PLAIN_OPTIONS for each in call.keywords):
            raise Refusal(
                f"other options at {made[0].where} also decide which checkpoints are kept"
            )
        yield calls.set_argument(script, call, "save_interval_steps", str(value), 0)
        script, call = calls.find(open_, where, "save")
        step, loops = calls.needed_argument(call, 0, "step"), scopes.loops_around(script, call)
        name = min(scopes.reads(step), default="")
        end = len(loops) == 1 and intervals.range_end(script, loops[0], name)
        if not end or script.statement(call) not in loops[0].body or "force" in scopes.words(call):
            raise Refusal(
                f"a patch can't tell which save at {where} is the last, to force that one"
            )
        rarer.check_loads(run, keeps_name=steps == 1)
        yield calls.set_argument(script, call, "force", f"{name} + 1 == {end}")

    code, does = f"save_interval_steps={value}", f"Save every {value:,} steps, and at the end."
    edit = Edit(does, make, rarer.fewer_saves(run, value, steps))
    advice += f" Pass `{code}` to `CheckpointManagerOptions`, and `force=True` to the last `save`."
    return Fix(advice, code, edit, where=made[0].where)


def _for_gap(top: Spent) -> Fix:
    if top.activity == "eager" and top.where:
        return Fix(
            f"{top.where} runs JAX's ops one by one. Move it into the step's `jit` function or, if "
            "it prepares batches, do that with NumPy."
        )
    return general.for_gap(top)


def _for_eager_steps(run: Run, busiest: str | None) -> Fix:
    advice = "Put the gradient and the optimizer's update into one function, and `jax.jit` that."
    updates = [one.where for one in options(run, "eager_step") if one.values.get("update")]
    if updates and "grad" not in run.main_steps["name"]:
        advice = "Move the optimizer's `update` and `apply_updates` into the step's `jit` function."
        return Fix(advice, subject="the optimizer's update", where=busiest or updates[0])
    return Fix(advice, "@jax.jit", subject="the step", where=busiest)


def _jitted(run: Run, where: str | None) -> Iterator[Edit]:
    """Compiles the function that has this line, or else the one that the line calls."""

    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(where)
        called = {calls.name_of(call) for call in calls.on_line(script, line)}
        around = scopes.scope_of(script, tries.node_at(script, line))
        found = [around, *(each for each in script.nodes(ast.FunctionDef) if each.name in called)]
        steps = (each for each in found if isinstance(each, ast.FunctionDef))
        function = next((each for each in steps if not walk(each, ast.For)), None)
        if function is None or function.decorator_list:
            raise Refusal(f"{where} is in no plain function that makes one step")
        traceable.check_repeatable(script, function)
        jax, imports = scopes.imported(script, function, "jax", "jax")
        yield from (*imports, script.insert_before(function, f"@{jax}.jit"))

    edit = Edit("Compile the whole step.", make, searches.ROUNDING, compiles=True)
    yield doubted(edit, where, "the step may need Python in every call")


def _bound(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(where)
        call = max(calls.on_line(script, line), key=lambda one: len(one.args), default=None)
        if call is None:
            raise Refusal(f"{where} calls no step")
        loops = scopes.loops_around(script, call)[-1:]
        moving = scopes.moving(script, *loops)
        fixed = [*takewhile(lambda one: getattr(one, "id", None) not in {None, *moving}, call.args)]
        if not loops or not fixed or {"train", "eval"} & scopes.words(loops[0]):
            raise Refusal(f"the loop at {where} doesn't give its step one unchanging model")
        name = scopes.fresh_name(script, "bound_step")
        nnx, imports = scopes.imported(script, call, "flax.nnx", "nnx")
        bound = ", ".join(map(script.source, [call.func, *fixed]))
        rest = [*map(script.source, call.args[len(fixed) :]), *map(ast.unparse, call.keywords)]
        yield from imports
        yield script.insert_before(loops[0], f"{name} = {nnx}.cached_partial({bound})")
        yield script.replace(call, f"{name}({', '.join(rest)})")

    edit = Edit("Bind the model to the step once.", make, tries.SHOWN)
    yield doubted(edit, where, "the model's structure may change")


FIXES = Fixes(
    compiled="`jit` function",
    for_frequent_saves=_for_frequent_saves,
    for_gap=_for_gap,
    for_uncached=_for_uncached,
    for_new_functions=_for_new_functions,
    for_changing_argument=_for_changing_argument,
    for_eager_steps=_for_eager_steps,
    tries=tries.with_own(
        {"eager-execution": [_jitted], "retracing": [_jitted], "model-splitting": [_bound]}
    ),
    searches=searches.SEARCHES,
)
