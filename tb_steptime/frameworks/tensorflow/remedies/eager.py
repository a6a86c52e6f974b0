"""Fixes for steps that run eagerly."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....edits import calls, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, differ, refused
from ....model import records
from ....remedies import traceable
from ....remedies.facts import lines_of, options
from ....remedies.fix import Fix
from ....store.run import Run
from .functions import relaxing

_ROUNDING = differ(
    "a graph may round differently, and draws different random numbers from the same seed",
    "rounding",
    "draws",
)


def for_eager_steps(run: Run, busiest: str | None) -> Fix:
    switches = options(run, "run_functions_eagerly")
    if switches and switches[-1].values.get("on"):
        return _switch_off(run, lines_of(switches[-1:]), "run_functions_eagerly", "run_eagerly", 0)
    if eager := [one for one in options(run, "compile") if one.values.get("run_eagerly")]:
        return _switch_off(run, lines_of(eager), "compile", "run_eagerly", None)
    notes = options(run, "eager_step")
    if not notes or run.kind != "train":
        advice = (
            f"Wrap the model's call{f' at {busiest}' if busiest else ''} in a `@tf.function` that "
            "is defined once, before the loop."
        )
        return Fix(advice, subject="the model's call", where=busiest)
    function, defined = str(notes[0].values.get("function")), str(notes[0].values.get("defined"))
    notes = [note for note in notes if note.values.get("defined") == defined]
    if function in ("<module>", "main"):
        advice = (
            f"Move the lines at {notes[0].where}, from `with tf.GradientTape()` to the optimizer's "
            "update into a function with `@tf.function`, and pass it the batch."
        )
        edit = refused("the step is not a function")
        return Fix(advice, edit=edit, subject="the training loop", where=notes[0].where)
    advice = (
        f"Compile `{function}` with `@tf.function`. Its Python code then runs only while it is "
        "traced, so first move out any loop over batches, printing, timing, NumPy and `.numpy()`."
    )

    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(defined)
        node = scopes.function_at(script, line)
        varies = _check_arguments(notes)
        scripts = traceable.scripts_of(run, open_)
        traceable.check(scripts, [(script, node), *traceable.model_code(scripts)])
        if not {"apply_gradients", "apply", "assign_sub"} & set(map(calls.name_of, ast.walk(node))):
            raise Refusal(
                f"`{function}` leaves the optimizer's update to its caller; move the update into "
                "the function first"
            )
        tf, imports = scopes.imported(script, node, "tensorflow", "tf")
        if node.decorator_list:
            raise Refusal(f"`{function}` has a decorator already")
        yield from imports
        yield script.insert_before(node, f"@{tf}.function" + f"({relaxing(run)}=True)" * varies)

    edit = Edit(f"Compile `{function}`.", make, _ROUNDING)
    return Fix(advice, "@tf.function", edit, subject=function, where=defined)


def _switch_off(
    run: Run, lines: list[str | None], call: str, name: str, position: int | None
) -> Fix:
    def make(open_: Opener) -> Iterator[Replacement]:
        for line in lines:
            found = calls.find(open_, line, call, f"experimental_{call}")
            yield calls.switch(*found, name, "False", position)
        scripts = traceable.scripts_of(run, open_)
        wrapped = traceable.wrapped(scripts) if position is not None else []
        traceable.check(scripts, [*wrapped, *traceable.model_code(scripts)])

    code = f"{name}=False" if position is None else f"tf.config.{call}(False)"
    subject = name if position is None else call
    edit = Edit(
        f"Turn `{subject}` off.", make, _ROUNDING, "eager execution was on only for debugging"
    )
    advice = f"Turn `{subject}` off, unless the step needs Python in every call."
    return Fix(advice, code, edit, subject=subject, where=lines[0])


def _check_arguments(notes: list[records.Option]) -> bool:
    """Refuses an argument that is a changing Python value. Returns whether the shapes vary."""
    varies = False
    for key in (key for key in notes[0].values if key.startswith("argument ")):
        seen = {str(note.values.get(key)) for note in notes}
        if len(seen) > 1 and any(re.search(r"(^|, )(value|object) ", each) for each in seen):
            raise Refusal(f"the {key} is a Python value that changes, so each call would retrace")
        varies |= len(seen) > 1
    return varies
