"""Fixes for a `tf.function` that is traced or compiled again and again."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....analysis.pipelines import is_users
from ....edits import calls, effects, flows, scopes
from ....edits.script import (
    Edit,
    Opener,
    Refusal,
    Replacement,
    Script,
    differ,
    last_name,
    line_of,
    refused,
    walk,
)
from ....model import records
from ....remedies import traceable
from ....remedies.facts import lines_of, options, version
from ....remedies.fix import Fix
from ....store.run import Run

_TAKES_TENSORS = effects.listed("assign scalar dropout multiply add minimum maximum exp log sqrt")
_OTHER_FLOATS = re.compile(r"float(16|64)|double|half")


def for_new_functions(run: Run, trace: records.Compile, where: str | None) -> Fix:
    if is_users(run, trace.defined):
        return Fix(
            f"Create the tf.function around `{trace.function}` ({trace.defined}) once, outside the "
            "loop, and pass the changing values as tensors."
        )
    return Fix(
        f"Build and compile the model only once, outside the loop; {where or 'the loop'} should "
        "only call it."
    )


def for_changing_argument(
    run: Run, trace: records.Compile, where: str | None, change: records.Change
) -> Fix:
    name, function = change.argument, trace.function
    if change.how == "value":
        is_float = bool(re.fullmatch(r"-?\d+(\.\d+(e-?\d+)?|e-?\d+)", change.now))
        edit = refused(f"`{name}` is not a number")
        if is_float or change.now.isdecimal():
            edit = _as_tensor(run, trace, where, name, is_float)
        return Fix(
            f"Pass `{name}` to `{function}` as a tensor, with `tf.constant`: a Python value is "
            "built into the graph.",
            edit=edit,
        )
    if (
        change.how == "shape"
        and "absent" not in (change.was, change.now)
        and is_users(run, trace.defined)
    ):
        option = relaxing(run)

        def make(open_: Opener) -> Iterator[Replacement]:
            script, line = open_(trace.defined)
            _check_sizes_unread(run, open_, (script, scopes.function_at(script, line)))
            yield set_option(script, line, option, "True")

        edit = Edit(
            "Let one graph take every shape.",
            make,
            differ("sums may be rounded differently", "rounding"),
        )
        return Fix(
            f"Let one graph take every shape of `{name}`, or pad the batches to a few sizes.",
            f"@tf.function({option}=True)",
            edit,
        )
    if change.how == "shape":
        return Fix(f"Pass `{name}` as one tensor, padded to a few sizes.")
    if change.how == "dtype":
        return Fix(f"Cast `{name}` to one dtype before calling `{function}`.")
    return Fix(f"Pass the same object as `{name}` each time, or pass its tensors instead.")


def _check_sizes_unread(run: Run, open_: Opener, step: traceable.Found) -> None:
    """In a graph for every shape, `x.shape` has None for the sizes that vary."""
    scripts = traceable.scripts_of(run, open_)
    for script, function in traceable.with_callees(scripts, [step, *traceable.model_code(scripts)]):
        for node in ast.walk(function):
            word = last_name(node)
            is_dynamic = word == "shape" and getattr(script.parent(node), "func", None) is node
            if word in ("shape", "get_shape", "int_shape", "len", "unstack") and not is_dynamic:
                raise Refusal(f"{line_of(node)} may need a size as a Python number")


def relaxing(run: Run) -> str:
    return "reduce_retracing" if version(run) >= (2, 9) else "experimental_relax_shapes"


def set_option(script: Script, line: int, option: str, value: str) -> Replacement:
    """Sets an option on the `tf.function` that wraps the function defined at `line`."""
    function = scopes.function_at(script, line)
    for decorator in function.decorator_list:
        if last_name(decorator) == "function":
            return calls.append(script, decorator, f"({option}={value})")
    wrapping = [
        call
        for call in script.calls("function")
        if call in function.decorator_list or function.name in map(last_name, call.args[:1])
    ]
    if len(wrapping) != 1:
        raise Refusal(f"`{function.name}` has no tf.function of its own")
    return calls.switch(script, wrapping[0], option, value)


def _as_tensor(
    run: Run, trace: records.Compile, where: str | None, name: str, is_float: bool
) -> Edit:
    def make(open_: Opener) -> Iterator[Replacement]:
        home, line = open_(trace.defined)
        function = scopes.function_at(home, line)
        names = scopes.parameters(function)
        if name not in names:
            raise Refusal(f"`{name}` is not a regular argument of `{function.name}`")
        if is_float:
            _check_float32(run, open_)
        with home.unproven():
            flows.check_only_arithmetic(
                home,
                function,
                name,
                lambda other: is_float and _is_float_tensor(home, function, other),
                lambda call: _takes_tensor(home, call, name, is_float),
            )
        script, call = calls.find(open_, where, function.name, *_aliases(home, function.name))
        tf, imports = scopes.imported(script, call, "tensorflow", "tf")
        value = calls.needed_argument(call, names.index(name), name)
        yield from imports
        yield from calls.wrap(
            script, value, f"{tf}.constant(", f", {tf}.{'float32' if is_float else 'int64'})"
        )

    # Each new graph starts its seeded random ops afresh.
    why = "if the function draws random numbers, one graph draws others than many graphs did"
    why = f"the value is rounded to float32 earlier, and {why}" if is_float else why
    results = differ(why, "rounding", "draws")
    return Edit(f"Pass `{name}` as a tensor.", make, results)


def _check_float32(run: Run, open_: Opener) -> None:
    """A Python float takes on the dtype of any tensor, but a float32 tensor doesn't."""
    dtypes = {str(one.dtype) for model in run.records(records.Model) for one in model.layers}
    texts = (
        script.text for script in traceable.scripts_of(run, open_) if "function" in script.text
    )
    if any(map(_OTHER_FLOATS.search, (*dtypes, *texts))):
        raise Refusal("the script also computes in another precision than float32")


def _is_float_tensor(script: Script, function: ast.FunctionDef, node: ast.expr) -> bool:
    """Whether the value comes from a model or a gradient. An argument may have any dtype."""
    made = [each for each in walk(function, ast.Assign) if _is_computed(script, each.value)]
    names = flows.reached(script, {name for each in made for name in scopes.bound(each)})
    names = names & set(scopes.bound(function)) - set(scopes.bound(function.args))
    if scopes.words(node) & {"shape", "len", "size", "argmax"}:
        return False
    return _is_computed(script, node) or bool(scopes.reads(node) & names)


def _is_computed(script: Script, node: ast.expr) -> bool:
    """Whether the code takes a gradient or a mean, or calls a variable, such as a model."""
    variables = set(scopes.bound(script.tree)) - set(scopes.modules(script))
    return any(
        calls.name_of(each) in ("gradient", "reduce_mean") or ast.unparse(each.func) in variables
        for each in walk(node, ast.Call)
    )


def _aliases(script: Script, name: str) -> Iterator[str]:
    """Other names for the function, such as `step` in `self.step = tf.function(self._step)`."""
    for node in script.nodes(ast.Assign):
        if calls.name_of(node.value) == "function" and name in scopes.words(node.value):
            yield script.source(node.targets[0]).rpartition(".")[2]


def _takes_tensor(script: Script, call: ast.Call, name: str, is_float: bool) -> bool:
    if is_float:
        is_library = "tensorflow" in scopes.modules(script).get(scopes.root(call), "")
        return calls.name_of(call) in (_TAKES_TENSORS if is_library else ("assign",))
    steps = [each.value for each in call.keywords if each.arg == "step"]
    is_step = "summary" in scopes.words(call.func) and [script.source(s) for s in steps] == [name]
    return is_step or calls.name_of(call) == "cast"


def for_shape_compiles(run: Run, defined: str | None, outweighs: bool) -> Fix:
    """`defined` is where the user's function is defined, or None if XLA compiles Keras' step."""
    compiles = lines_of([one for one in options(run, "compile") if one.values.get("jit_compile")])
    where = defined or next(iter(compiles), None)
    padding = (
        "pad the batches to a few fixed sizes, as `bucket_by_sequence_length` does with "
        "`pad_to_bucket_boundary=True`"
    )
    if not outweighs or where is None:
        return Fix(f"To keep XLA, {padding}.", where=where)

    def make(open_: Opener) -> Iterator[Replacement]:
        if defined:
            option = "jit_compile" if version(run) >= (2, 5) else "experimental_compile"
            yield set_option(*open_(defined), option, "False")
        for line in [] if defined else compiles:
            yield calls.switch(*calls.find(open_, line, "compile"), "jit_compile", "False")

    edit = Edit(
        "Turn XLA off.",
        make,
        differ("sums are rounded differently, and random numbers differ", "rounding", "draws"),
        assumes="a longer run keeps seeing new shapes",
    )
    advice = f"Compiling takes longer than the steps do, so turn XLA off. To keep it, {padding}."
    return Fix(advice, "jit_compile=False", edit, where=where)
