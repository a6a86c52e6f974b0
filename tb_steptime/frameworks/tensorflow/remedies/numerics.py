"""Fixes that change how a step computes: its dtype, and its optimizer."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....edits import calls, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, differ, line_of
from ....remedies.facts import has_keras_3, lines_of, options, version
from ....remedies.fix import Fix
from ....store.run import Run

_LAZY_ADAM = """\
@{keras}.saving.register_keras_serializable()
class {name}({keras}.optimizers.Adam):
    \"""Adam that updates only the rows of an embedding that the batch looked up.\"""

    def update_step(self, gradient, variable, learning_rate):
        if not isinstance(gradient, {tf}.IndexedSlices):
            return super().update_step(gradient, variable, learning_rate)
        rows, places = {tf}.unique(gradient.indices)
        values = {tf}.math.unsorted_segment_sum(gradient.values, places, {tf}.size(rows))
        index = self._get_variable_index(variable)
        means, squares = self._momentums[index].value, self._velocities[index].value
        mean = self.beta_1 * {tf}.gather(means, rows) + (1 - self.beta_1) * values
        square = self.beta_2 * {tf}.gather(squares, rows) + (1 - self.beta_2) * values**2
        means.scatter_update({tf}.IndexedSlices(mean, rows))
        squares.scatter_update({tf}.IndexedSlices(square, rows))
        step = {tf}.cast(self.iterations + 1, values.dtype)
        rate = learning_rate * {tf}.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        change = rate * mean / ({tf}.sqrt(square) + self.epsilon)
        return self.assign_sub(variable, {tf}.IndexedSlices(change, rows))

"""
_LAZILY = differ(
    "rows that a batch doesn't look up no longer move with their momentum, so the model learns "
    "differently",
    "arithmetic",
)
_NOT_LAZY = re.compile(r"regulariz|clip|weight_decay|Strategy|use_ema|accumulation|l2_loss")


def for_slow_dtype(run: Run) -> Fix:
    policies = [
        one for one in options(run, "dtype_policy") if str(one.values.get("policy")).endswith("16")
    ]
    floats = [one for one in options(run, "floatx") if str(one.values.get("dtype")).endswith("16")]

    def make(open_: Opener) -> Iterator[Replacement]:
        for line in lines_of(policies + floats):
            script, call = calls.find(
                open_, line, "set_global_policy", "set_dtype_policy", "set_policy", "set_floatx"
            )
            name = "value" if calls.name_of(call) == "set_floatx" else "policy"
            yield calls.switch(script, call, name, '"float32"', 0)
            for node in ast.walk(script.tree):
                word = getattr(node, "attr", None) or getattr(node, "value", None)
                is_half = isinstance(word, str) and re.fullmatch(r"b?float16|half", word)
                if is_half and call not in script.ancestors(node):
                    raise Refusal(f"{line_of(node)} asks for half precision too")

    edit = Edit(
        "Compute in float32.",
        make,
        differ("sums are more precise, and activations take twice the memory", "arithmetic"),
        "the script will go on running without a GPU",
    )
    where = next(iter(lines_of(policies + floats)), None)
    return Fix(
        "Use float32 where there is no GPU: half precision pays off only on hardware that is built "
        "for it.",
        edit=edit if where else None,
        where=where,
    )


def for_dense_update(run: Run, layer: str) -> Fix:
    adams = [
        one
        for one in options(run, "optimizer")
        if one.values.get("of") in ("Adam", "AdamOptimizer") and not one.values.get("amsgrad")
    ]
    where = adams[-1].where if adams else next(iter(lines_of(options(run, "compile"))), None)
    advice = (
        f"Give `{layer}` an optimizer that updates only the rows that were looked up, such as SGD "
        "without momentum. A regularizer on the whole table makes every update dense."
    )
    if adams and adams[-1].values.get("of") == "AdamOptimizer" and version(run) < (2,):

        def make(open_: Opener) -> Iterator[Replacement]:
            script, call = calls.find(open_, where, "AdamOptimizer")
            _check_plain(script)
            tf, imports = scopes.imported(script, call, "tensorflow", "tf")
            yield from (*imports, script.replace(call.func, f"{tf}.contrib.opt.LazyAdamOptimizer"))

        advice = (
            "Use `tf.contrib.opt.LazyAdamOptimizer`, which updates only the rows that were "
            "looked up."
        )
        return Fix(advice, edit=Edit("Use the lazy Adam.", make, _LAZILY), where=where)
    uses_xla = any(one.values.get("jit_compile") for one in options(run, "compile"))
    if adams and has_keras_3(run) and not uses_xla:
        does = "Use an Adam that updates only those rows."
        edit = Edit(does, lambda open_: _lazy_adam(run, open_, where), _LAZILY)
        return Fix(advice, edit=edit, where=where)
    return Fix(advice, where=where)


def _check_plain(script: Script) -> None:
    if word := next(filter(_NOT_LAZY.search, sorted(scopes.words(script.tree))), None):
        raise Refusal(f"the script uses `{word}`, which a lazy update may not work with")


def _lazy_adam(run: Run, open_: Opener, where: str | None) -> Iterator[Replacement]:
    script, line = open_(where)
    _check_plain(script)
    if run.saves:
        raise Refusal("code that loads this run's checkpoints would need the new optimizer's class")
    is_named = not any(calls.name_of(call) == "Adam" for call in calls.on_line(script, line))
    _, call = calls.find(open_, where, "compile" if is_named else "Adam")
    name = scopes.fresh_name(script, "LazyAdam")
    tf, one = scopes.imported(script, call, "tensorflow", "tf")
    keras, other = scopes.imported(script, call, "keras", "keras")
    yield from (*one, *other)
    yield script.insert_before(
        scopes.outermost(script, call), _LAZY_ADAM.format(name=name, tf=tf, keras=keras)
    )
    if is_named:
        yield calls.set_argument(script, call, "optimizer", f"{name}()", 0)
    else:
        yield script.replace(call.func, name)
