"""The advice and the edit for each cure of a step that ran out of memory."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator

from ....edits import calls, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, differ, same, walk
from ....model.records import Cure, Rehearsal
from ....model.units import counted, percent
from ....remedies.fix import Fix
from . import accumulation, autograd

LEAST_CHANGE_FIRST = ("no_grad", "detach", "keep_less", "checkpoint", "batch")
_DIFFERENTIATES = {"backward", "manual_backward", "grad", "enable_grad", "requires_grad_"}
_MOST_NAMED = 6


def fix_for(cure: Cure, step: Rehearsal) -> Fix | None:
    """None for a cure of a later release."""
    if cure.name == "no_grad":
        return _without_gradients(step)
    if cure.name == "detach":
        return _detached(cure)
    if cure.name == "keep_less":
        return Fix(
            f"Keep no tensors in `{cure.variable}` at {cure.where}: add up numbers, or move what "
            "you need off the device."
        )
    if cure.name == "checkpoint":
        return _checkpointed(cure, step)
    return accumulation.in_parts(cure, step) if cure.name == "batch" else None


def _statement(open_: Opener, where: str | None) -> tuple[Script, ast.stmt]:
    if where is None:
        raise Refusal("a trainer calls the model, and not your own loop")
    script, line = open_(where)
    return script, accumulation.statement_at(script, line)


def _without_gradients(step: Rehearsal) -> Fix:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, first = _statement(open_, step.first)
        block = script.block(first)
        region: list[ast.stmt] = [*scopes.loops_around(script, first)[:1]] or block[
            block.index(first) :
        ]
        if any(scopes.words(one) & _DIFFERENTIATES for one in region):
            raise Refusal(f"the code from line {region[0].lineno} on may need gradients")
        torch, imports = scopes.imported(script, first, "torch", "torch")
        yield from imports
        yield script.nest(region, f"with {torch}.no_grad():")

    edit = Edit(
        "Evaluate under `torch.no_grad()`.",
        make,
        same("no backward pass follows these calls"),
        "nothing else differentiates their results",
    )
    place = f" at {step.first}" if step.first else ""
    return Fix(f"Run the evaluation{place} under `torch.no_grad()`.", "with torch.no_grad():", edit)


def _detached(cure: Cure) -> Fix:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, statement = _statement(open_, cure.where)
        autograd.check_no_backward(script, statement)
        for use in walk(statement, ast.Name):
            if use.id in cure.tensors and isinstance(use.ctx, ast.Load):
                yield calls.append(script, use, ".detach()")

    edit = Edit(
        f"Keep values without their graphs in `{cure.variable}`.",
        make,
        same("nothing that this line keeps reaches a `backward`"),
    )
    advice = (
        f"Call `.detach()` on what {cure.where} keeps in `{cure.variable}`, which frees its graph."
    )
    return Fix(advice, edit=edit)


def _checkpointed(cure: Cure, step: Rehearsal) -> Fix:
    names = [path.partition("/")[2].replace("/", ".") for path in cure.blocks]

    def code(model: str, name: str, block: str, partial: str, checkpoint: str) -> str:
        listed = ", ".join(ascii(one).replace("'", '"') for one in names)
        if len(listed) > 60:
            listed = "\n" + textwrap.indent(textwrap.fill(listed + ",", 76), "    ") + "\n"
        arguments = f"{checkpoint}.checkpoint, type({block}).forward, {block}, use_reentrant=False"
        return (
            f"for {name} in [{listed}]:\n"
            f"    {block} = {model}.get_submodule({name})\n"
            f"    {block}.forward = {partial}.partial(\n        {arguments}\n    )"
        )

    def make(open_: Opener) -> Iterator[Replacement]:
        script, first = _statement(open_, step.first)
        model = cure.variable or ""
        variable = model.removesuffix(".module")
        if (
            variable not in scopes.reads(script.tree)
            or len({path.split("/")[0] for path in cure.blocks}) > 1
        ):
            raise Refusal(f"no variable at {step.first} is the model that has those blocks")
        if not all(re.fullmatch(r"[\w.-]+", one, re.ASCII) for one in names):
            raise Refusal("the blocks' names are not plain")
        loops = [
            one for one in scopes.loops_around(script, first) if variable not in scopes.bound(one)
        ]
        partial, imports = scopes.imported(script, first, "functools", "functools")
        checkpoint, more = scopes.imported(script, first, "torch.utils.checkpoint", "checkpointing")
        name, block = (scopes.fresh_name(script, one) for one in ("block_name", "block"))
        yield from (*imports, *more)
        yield script.insert_before(
            [first, *loops][-1], code(model, name, block, partial, checkpoint)
        )

    results = same("a block is computed again with the same random draws")
    if cure.has_statistics:
        results = differ("batch normalization updates its running statistics twice in a step")
    edit = Edit(
        f"Checkpoint {counted(len(names), 'block')}.",
        make,
        results,
        "their `forward` changes no other state",
    )
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    low, high = map(percent, sorted((cure.more_flops, cure.more_bytes)))
    cost = (
        f" A step should take {low} to {high} longer, by the FLOPs and the writes that this adds."
    )
    return Fix(
        f"Checkpoint {', '.join(f'`{one}`' for one in names[:_MOST_NAMED])}{more}, so that their "
        f"activations are computed again in the backward pass.{cost * (cure.more_flops > 0)}",
        code(cure.variable or "model", "name", "block", "functools", "torch.utils.checkpoint"),
        edit,
    )
