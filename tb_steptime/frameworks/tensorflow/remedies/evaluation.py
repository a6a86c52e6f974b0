"""Fixes for evaluating too much."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator

from ....analysis.pipelines import Pipelines
from ....edits import calls
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, line_of, refused
from ....model import records
from ....remedies import general, rarer, traceable
from ....remedies.facts import number, version
from ....remedies.fix import Fix
from ....store.run import Run


def for_evaluation(run: Run, where: str | None, fit: records.FitBegin | None, factor: int) -> Fix:
    if fit is None:
        return general.for_evaluation(run, where, fit, factor)
    steps, size = number(fit.options.get("validation_steps"), 0), _batches_in(run, fit.validation)
    if size and steps >= 2 * size:
        changes = "the validation data is read once instead of several times"
        advice = (
            f"`validation_steps` counts batches, not examples. It is {steps:,}, but the validation "
            f"data's batch count is {size:,}."
        )
        return _set(run, where, "validation_steps", size, advice, changes, 1 - size / steps)
    if not size and steps >= 4 * number(fit.options.get("steps_per_epoch"), steps + 1):
        advice = (
            f"`validation_steps` counts batches, and at {steps:,} it is far above "
            "`steps_per_epoch`. If that is the number of examples, divide it by the batch size."
        )
        edit = refused("the log doesn't show how many batches the validation data has")
        per_epoch = number(fit.options.get("steps_per_epoch"), 1)
        return Fix(advice, edit=edit, saves=1 - per_epoch / steps)
    caution = f" Check `validation_steps={steps}`, too: it counts batches, not examples." * (
        steps > 0 and not size
    )
    if version(run, "keras")[:2] == (2, 2):  # it has no `validation_freq`
        advice = f"Validate on fewer examples, or make the epochs {factor} times as long."
        return Fix(advice + caution, saves=1 - 1 / factor)
    epochs = number(fit.options.get("epochs"), 1)
    now = number(fit.options.get("validation_freq"), 1)
    # The last epoch is validated only if `validation_freq` divides the number of epochs.
    every = now * (rarer.dividing(epochs // now, factor) or max(epochs // now, 1))
    if any(monitor.startswith("val") for monitor in fit.monitors):
        advice = (
            "A callback needs a validation after every epoch, so validate on fewer examples, or "
            f"make the epochs {factor} times as long."
        )
        edit = refused("a callback monitors a validation result")
        return Fix(advice + caution, edit=edit, saves=1 - 1 / factor)
    advice = f"Validate after every {every} epochs.{caution}"
    changes = "the history has fewer validation results"
    return _set(run, where, "validation_freq", every, advice, changes, 1 - now / every)


def _batches_in(run: Run, data: records.Data | None) -> int | None:
    if data is None or data.kind != "dataset":
        return data.batches if data else None
    pipelines = Pipelines(run)
    leaf = pipelines.stages.get(data.name or "")
    stages = pipelines.upstream(leaf) if leaf else []
    finite = next((stage for stage in stages if pipelines.elements(stage) != math.inf), None)
    count = pipelines.elements(finite) if finite else None
    sizes = [stage.batch_size or 1 for stage in stages[: stages.index(finite)]] if finite else []
    return math.ceil(count / math.prod(sizes)) if count else None


def _set(
    run: Run, where: str | None, name: str, value: int, advice: str, changes: str, saves: float
) -> Fix:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, where, "fit", "fit_generator")
        if name == "validation_freq":
            rarer.check_callbacks(run, "watches")
            for each in traceable.scripts_of(run, open_):
                _check_results_unread(each)
        yield calls.set_argument(script, call, name, str(value))
        if name == "validation_freq":
            so = "and the last epoch is validated only if `validation_freq` divides it"
            calls.check_fixed(script, call, ["epochs"], so)

    factor = 1 / (1 - saves) if name == "validation_freq" else 1
    edit = Edit(f"Set `{name}` to {value}.", make, rarer.fewer_evaluations(run, factor, changes))
    return Fix(advice, f"{name}={value}", edit, saves=saves)


def _check_results_unread(script: Script) -> None:
    """Refuses if the script reads validation results other than the last, `["val_loss"][-1]`."""
    for node in ast.walk(script.tree):
        if isinstance(node, ast.Constant) and re.match(r"val_|.*\{val_", str(node.value)):
            outer = list(script.ancestors(node))[1]
            is_read = not (isinstance(outer, ast.Subscript) and script.source(outer.slice) == "-1")
        else:  # the history as a whole, whose lists would differ in length
            is_read = isinstance(node, ast.Attribute) and node.attr == "history"
            is_read = is_read and not isinstance(
                getattr(script.parent(node), "slice", 0), ast.Constant
            )
        if is_read:
            raise Refusal(f"{line_of(node)} may need a validation result for every epoch")
