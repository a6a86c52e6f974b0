"""Taking a batch in equal parts, with one update for all of them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from ....edits import calls, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, differ, walk
from ....model.records import Cure, Rehearsal
from ....remedies.fix import Fix

_MEANS = re.compile(
    r"(binary_)?cross_entropy(_with_logits)?|(mse|nll|l1|smooth_l1|huber)_loss"
    r"|(CrossEntropy|BCE|BCEWithLogits|MSE|NLL|L1|SmoothL1|Huber)Loss"
)


def statement_at(script: Script, line: int) -> ast.stmt:
    found = [one for one in script.nodes(ast.stmt) if one.lineno == line]
    if not found:
        raise Refusal(f"no statement begins at {script.file}:{line}")
    return found[0]


def in_parts(cure: Cure, step: Rehearsal) -> Fix:
    size, whole = cure.batch_size or 1, step.batch_size or 1
    if not step.trains:
        return Fix(f"Evaluate in batches of {size:,}, and not {whole:,}.")
    advice = (
        f"Take batches of {size:,}, and add up the gradients of {whole // size:,} for each update, "
        f"with the loss divided by {whole // size:,}."
    )
    if cure.has_statistics:
        return Fix(
            f"{advice} Batch normalization then sees smaller batches, so the update differs."
        )

    def make(open_: Opener) -> Iterator[Replacement]:
        if not (step.first and cure.tensors):
            raise Refusal("the batch is not in plain variables of your own loop")
        script, line = open_(step.first)
        first, last = statement_at(script, line), statement_at(script, open_(step.last)[1])
        yield from _split(script, first, last, cure.tensors, size)

    edit = Edit(
        f"Take each batch in parts of {size:,}.",
        make,
        differ(
            "the gradients are added in another order, and dropout draws differently", "rounding"
        ),
        "the model treats each example alone, and all count the same in the loss",
    )
    return Fix(
        f"{advice} The update stays the same if the loss is a mean over examples.", edit=edit
    )


def _split(
    script: Script, first: ast.stmt, last: ast.stmt, batch: list[str], size: int
) -> Iterator[Replacement]:
    block = script.block(first)
    match last:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(loss), "backward"), [], [])) if last in block:
            region, later = (
                block[block.index(first) : block.index(last)],
                block[block.index(last) + 1 :],
            )
        case _:
            raise Refusal(
                f"line {last.lineno} is not a plain `loss.backward()` beside the model's call"
            )
    clearing = [
        one
        for one in region
        if isinstance(one, ast.Expr) and calls.name_of(one.value) == "zero_grad"
    ]
    region = [one for one in region if one not in clearing]
    made = {name for one in region for name in scopes.bound(one)}
    if not all(isinstance(one, ast.Assign) for one in region) or made & {*batch}:
        raise Refusal(f"lines {first.lineno} to {last.lineno} do more than compute the loss")
    if needed := (made - {loss}) & {name for one in later for name in scopes.reads(one)}:
        raise Refusal(f"`{min(needed)}` is used afterwards, for the whole batch")
    batch = [name for name in batch if any(name in scopes.reads(one) for one in region)]
    _check_mean(script, region, loss, batch)
    parts = {name: scopes.fresh_name(script, f"{name}_part") for name in batch}
    total = scopes.fresh_name(script, f"{loss}_total")
    pieces = ", ".join(f"{name}.split({size})" for name in batch)
    lines = [
        *map(script.source, clearing),
        f"{total} = 0",
        f"for {', '.join(parts.values())} in {f'zip({pieces})' if len(batch) > 1 else pieces}:",
        *(f"    {_renamed(script, one, parts)}" for one in region),
        f"    {loss} = {loss} * (len({parts[batch[0]]}) / len({batch[0]}))",
        f"    {script.source(last)}",
        f"    {total} += {loss}.detach()",
        f"{loss} = {total}",
    ]
    start, end = script.span(first)[0], script.span(last)[1]
    between = block[block.index(first) : block.index(last) + 1]
    gaps = (script.text[script.span(a)[1] : script.span(b)[0]] for a, b in pairwise(between))
    comments = [line.strip() for gap in gaps for line in gap.splitlines() if "#" in line]
    yield script.change(start, end, f"\n{script.indent(first)}".join([*comments, *lines]))


def _renamed(script: Script, statement: ast.stmt, names: dict[str, str]) -> str:
    text, origin = script.source(statement), script.span(statement)[0]
    uses = (
        (*script.span(one), names[one.id]) for one in walk(statement, ast.Name) if one.id in names
    )
    for start, end, name in sorted(uses, reverse=True):
        text = text[: start - origin] + name + text[end - origin :]
    return text.replace("\n", "\n    ")


def _check_mean(script: Script, region: list[ast.stmt], loss: str, batch: list[str]) -> None:
    """Refuses unless the loss is one of PyTorch's means, against a part of the batch."""
    values = [
        one.value for one in region if isinstance(one, ast.Assign) and loss in scopes.bound(one)
    ]
    call = values[0] if len(values) == 1 else None
    if isinstance(call, ast.Call) and len(call.args) == 2 and not call.keywords:
        name = calls.name_of(call)
        makers = [one.value for one in script.nodes(ast.Assign) if name in scopes.bound(one)]
        is_made = bool(makers) and all(
            isinstance(one, ast.Call)
            and _MEANS.fullmatch(calls.name_of(one))
            and not (one.args or one.keywords)
            for one in makers
        )
        if (is_made or _MEANS.fullmatch(name)) and scopes.reads(call.args[1]) & {*batch}:
            return
    raise Refusal(f"`{loss}` is not known to be a plain mean over the examples")
