"""Fixes for autograd's anomaly detection, and for graphs that are kept alive."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....edits import calls, flows, origins, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, same
from ....model import records
from ....remedies.facts import options
from ....remedies.fix import Fix
from ....store.run import Run

_DIFFERENTIATES = ("backward", "manual_backward", "grad")
FOR_RETAINED_GRAPH = Fix(
    "Call `.detach()` on the state that is carried from step to step, and leave out "
    "`retain_graph=True`."
)


def for_anomaly_detection(run: Run, switch: records.Option) -> Fix:
    trainers = [one for one in options(run, "Trainer") if one.values.get("detect_anomaly")]
    where = trainers[-1].where if trainers else switch.where

    def make(open_: Opener) -> Iterator[Replacement]:
        names = ("Trainer",) if trainers else ("set_detect_anomaly", "detect_anomaly")
        script, call = calls.find(open_, where, *names)
        for block in script.nodes(ast.Try):
            if block.handlers and any("backward" in scopes.words(each) for each in block.body):
                raise Refusal(f"line {block.lineno} may catch the error that a NaN raises")
        if trainers:
            yield calls.switch(script, call, "detect_anomaly", "False")
        elif calls.name_of(call) == "set_detect_anomaly":
            yield calls.switch(script, call, "mode", "False", 0)
        else:
            origins.check_unconditional(script, call)
            prefix = script.source(calls.receiver(call))
            yield script.replace(call, f"{prefix}.set_detect_anomaly(False)")

    edit = Edit(
        "Turn anomaly detection off.",
        make,
        same("it only checks the gradients, and nothing catches its error"),
        "you are not looking for the source of a NaN",
    )
    advice = f"Turn anomaly detection off at {where}, except while you look for a NaN."
    return Fix(advice, edit=edit, where=where)


def for_kept_graphs(kept: records.Option) -> Fix:
    name = kept.values.get("loss")
    if not isinstance(name, str):
        return Fix("Call `.detach()` or `.item()` on each loss or output that outlives its step.")

    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(kept.where)
        uses = [each for each in script.uses(name) if each.lineno == line]
        if len(uses) != 1 or not isinstance(uses[0].ctx, ast.Load):
            raise Refusal(f"{kept.where} doesn't use `{name}` exactly once")
        check_no_backward(script, script.statement(uses[0]))
        yield calls.append(script, uses[0], ".detach()")

    edit = Edit(
        f"Keep the value of `{name}` without its graph.",
        make,
        same("nothing that this line keeps reaches a `backward`"),
    )
    return Fix(f"Keep `{name}.detach()`, which has no graph.", f"{name}.detach()", edit)


def check_no_backward(script: Script, statement: ast.stmt) -> None:
    """Refuses if what the statement keeps may be differentiated later."""
    match statement:
        case (
            ast.AugAssign(target=kept)
            | ast.Assign(targets=[kept])
            | ast.Expr(value=ast.Call(func=ast.Attribute(value=kept, attr="append")))
        ):
            names = flows.reached(script, flows.stored(kept), ("item", "detach", "float", "len"))
        case _:
            raise Refusal(f"line {statement.lineno} doesn't show where the value is kept")
    for call in script.calls(*_DIFFERENTIATES):
        if flows.names_in(call) & names:
            raise Refusal(f"line {call.lineno} may need the graph of what is kept")
