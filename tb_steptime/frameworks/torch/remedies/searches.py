"""The values of a PyTorch script that `fix --verify` finds by trying them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from polars import col

from ....edits import calls, origins, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, same
from ....model import records
from ....remedies import in_loops, searches, traceable
from ....remedies.facts import options, version
from ....remedies.fix import Search
from ....remedies.searches import COMPUTE, WORTH_COMPILING_S, takes
from ....store.run import Run
from .loaders import worker_counts

_FUSABLE = ("Adam", "AdamW", "SGD")
_SAVER = """\
class {name}:
    \"""Copies a checkpoint, and writes it on a thread while training goes on.\"""

    def __init__(self):
        self.thread, self.saving = {futures}.ThreadPoolExecutor(1), None

    def save(self, state, *args, **kwargs):
        self.wait()
        self.saving = self.thread.submit({save}, {copy}.deepcopy(state), *args, **kwargs)

    def wait(self):
        if self.saving is not None:
            self.saving.result()

"""


def optimizers(run: Run, open_: Opener, *names: str) -> list[tuple[Script, ast.Call]]:
    """The calls in the user's files that make one of PyTorch's optimizers."""
    found = [
        (script, call)
        for script in traceable.scripts_of(run, open_)
        for call in script.nodes(ast.Call)
        if scopes.package_of(script, call) == "torch" and calls.name_of(call) in names
    ]
    if not found:
        raise Refusal(f"the script makes no {' or '.join(names)} itself")
    return found


def _fused(run: Run) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        for script, call in optimizers(run, open_, *_FUSABLE):
            if {"fused", "foreach"} & scopes.words(script.tree):
                raise Refusal(f"{script.file} chooses the optimizer's implementation already")
            yield calls.set_argument(script, call, "fused", "True")

    if takes(run, col.activity == "updating"):
        yield Edit("Fuse the optimizer's update.", make, searches.ROUNDING)


def _background_saves(run: Run) -> Iterator[Edit]:
    saves = [one for one in run.saves if one.kind == "save" and one.api == "torch.save"]

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, saves[0].where, "save")
        loops = scopes.loops_around(script, call)
        if not loops or any(isinstance(up, ast.With) for up in _between(script, call, loops[-1])):
            raise Refusal(f"{saves[0].where} is not a plain save in a loop")
        in_loops.check_file_unused(script, call, [script.statement(call)])
        name, saver = (scopes.fresh_name(script, each) for each in ("BackgroundSaver", "saver"))
        futures, one = scopes.imported(script, call, "concurrent.futures", "futures")
        copy, other = scopes.imported(script, call, "copy", "copy")
        code = _SAVER.format(name=name, futures=futures, copy=copy, save=script.source(call.func))
        yield from (*one, *other, script.insert_before(scopes.outermost(script, call), code))
        yield script.insert_before(loops[-1], f"{saver} = {name}()")
        yield script.replace(call.func, f"{saver}.save")
        yield script.insert_after(loops[-1], f"{saver}.wait()")

    if len(saves) > 1 and takes(run, col.part == "saves"):
        results = same("a copy is saved", period=len(run.main_steps) / len(saves))
        yield Edit("Save in the background.", make, results, "there is memory for the copy")


def _between(script: Script, node: ast.AST, outer: ast.AST) -> list[ast.AST]:
    around = list(script.ancestors(node))
    return around[: around.index(outer)]


def _in_place(run: Run, scripts: list[Script]) -> list[Replacement]:
    """Uses the script's own switch, or else `Module.compile`, which keeps a checkpoint's keys."""
    for script in scripts:
        for call in (c for c in script.calls("compile") if scopes.package_of(script, c) == "torch"):
            if isinstance(switch := script.parent(script.statement(call)), ast.If):
                return [origins.assign(script, switch.test, "the switch for compiling", "True")]
    classes = set(run.main_steps["name"])
    made = [
        script.insert_after(each, f"{script.source(target)}.compile()")
        for script in scripts
        for each in script.nodes(ast.Assign)
        for target, value in origins.assigned(each)
        if isinstance(target, ast.Name | ast.Attribute)
        and classes & set(map(calls.name_of, ast.walk(value)))
    ]
    if not made:
        raise Refusal(f"no line assigns a new `{min(classes)}`")
    return made


def _compiled(run: Run) -> Iterator[Edit]:
    trainer = next((one.trainer for one in run.records(records.FitBegin)), None)

    def make(open_: Opener) -> list[Replacement]:
        for made in options(run, "TrainingArguments")[-1:]:
            found = calls.find(open_, made.where, made.name, str(made.values.get("of")))
            return [calls.set_argument(*found, "torch_compile", "True")]
        if trainer == "lightning":
            script, call = calls.find(open_, run.records(records.FitBegin)[0].where, "fit")
            torch, imports = scopes.imported(script, call, "torch", "torch")
            model = calls.needed_argument(call, 0, "model")
            return [*imports, *calls.wrap(script, model, f"{torch}.compile(")]
        return _in_place(run, traceable.scripts_of(run, open_))

    is_plain = trainer != "keras" and not options(run, "torch.compile")
    if is_plain and version(run, "torch") >= (2, 3) and takes(run, COMPUTE, WORTH_COMPILING_S):
        yield Edit("Compile the model.", make, searches.COMPILED, compiles=True)


def _precision(run: Run) -> Iterator[Edit]:
    if takes(run, COMPUTE, WORTH_COMPILING_S):
        make = searches.at_start(run, "torch", "torch", '{}.set_float32_matmul_precision("medium")')
        yield Edit("Multiply matrices in lower precision.", make, searches.LOWER_PRECISION)


SEARCHES: dict[str, Search] = {
    "workers": worker_counts,
    "threads": partial(searches.threads, module="torch", usual="torch", setter="set_num_threads"),
    **searches.SEARCHES,
    "fused-optimizer": _fused,
    "background-saves": _background_saves,
    "precision": _precision,
    "compile": _compiled,
}
