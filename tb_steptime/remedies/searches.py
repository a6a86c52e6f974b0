"""Values that no log can tell, for any framework, and what the frameworks' own searches share."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

import polars as pl

from ..edits import calls, scopes
from ..edits.origins import Origin, Outside
from ..edits.script import Edit, Opener, Refusal, Replacement, Script, differ, same
from ..ledger.build import TRAINING, ledger, training_seconds
from ..ledger.samples import spent
from ..model import records, units
from ..store.run import Run
from .facts import cores_of, number, threads_of
from .tries import node_at

ROUNDING = differ("sums may be rounded differently", "rounding")
COMPILED = differ("sums are rounded differently, and random numbers differ", "rounding", "draws")
LOWER_PRECISION = differ("products keep 8 bits of precision instead of 24", "arithmetic")
COMPUTE = pl.col("part") == "compute"
WORTH_COMPILING_S = 5
MEASURABLE_S = 0.5
"""A smaller gain is lost in the noise of starting up."""
_WORTH_IT = 0.05
_STEPPING = ("backward", "updating", "ops", "eager")
_MOST_CALLS = 3


def is_worth_trying(run: Run, seconds: float, least: float = MEASURABLE_S) -> bool:
    """Whether a cost is large enough for a trial to show a gain."""
    return seconds >= max(_WORTH_IT * training_seconds(run), least)


def takes(run: Run, rows: pl.Expr, least: float = MEASURABLE_S) -> bool:
    """The same, for some rows of the ledger."""
    seconds = ledger(run).rows.filter(TRAINING & rows)["seconds"].sum()
    return is_worth_trying(run, float(seconds), least)


def training(run: Run, open_: Opener) -> tuple[Script, ast.stmt]:
    """The statement that trains: a call of `fit`, or the outermost loop around the step."""
    fits = [one.where for one in run.records(records.FitBegin)]
    steps = [one.where for one in spent(run) if one.during == "train" and one.activity in _STEPPING]
    script, line = open_(next(iter(fits + steps), None))
    node = node_at(script, line)
    for _ in range(_MOST_CALLS):
        loops = scopes.loops_around(script, node)
        if loops or fits:
            return script, loops[-1] if loops else script.statement(node)
        node = next(iter(script.calls(getattr(scopes.scope_of(script, node), "name", None))), node)
    raise Refusal("the training loop is not in the step's file")


def at_start(run: Run, module: str, usual: str, code: str) -> Callable[[Opener], list[Replacement]]:
    """Inserts a line after the imports. In `code`, `{}` stands for the module."""

    def make(open_: Opener) -> list[Replacement]:
        script, statement = training(run, open_)
        name, imports = scopes.imported(script, statement, module, usual)
        before = script.tree.body[: script.tree.body.index(scopes.outermost(script, statement))]
        last = [each for each in before if isinstance(each, ast.Import | ast.ImportFrom)][-1:]
        if not last:
            raise Refusal(f"{script.file} has no imports at its top")
        return [*imports, script.insert_after(last[0], code.format(name))]

    return make


def frozen_garbage(run: Run) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, statement = training(run, open_)
        if script.calls("freeze") and "gc" in scopes.modules(script):
            raise Refusal("the script freezes its objects already")
        gc, imports = scopes.imported(script, statement, "gc", "gc")
        yield from (*imports, script.insert_before(statement, f"{gc}.freeze()"))

    if takes(run, pl.col("activity") == "collecting"):
        results = same("it only keeps the collector from visiting what exists before training")
        yield Edit("Freeze the garbage collector's old objects.", make, results)


def threads(run: Run, module: str, usual: str, setter: str) -> Iterator[Edit]:
    """Sets the number where the script does, or else by calling the module's `setter`."""
    told, cores = threads_of(run), cores_of(run)
    now = number(told.values.get("count"), cores)
    if run.windows["device_busy"].count() or not takes(run, COMPUTE):
        return
    for count in sorted({1, max(cores // 2, 1), cores} - {now}, reverse=True):

        def make(open_: Opener, value: str = str(count)) -> list[Replacement]:
            if told.where:
                script, call = calls.find(open_, told.where, setter.rpartition(".")[2])
                return [calls.set_argument(script, call, "num_threads", value, 0)]
            if (variable := str(told.values.get("variable"))).endswith("_THREADS"):
                origin = Origin("environment variable", variable)
                raise Outside(f"{origin} sets the threads", origin, value)
            return at_start(run, module, usual, f"{{}}.{setter}({value})")(open_)

        assumes = f"it runs on a machine like this, with {units.counted(cores, 'core')}"
        yield Edit(f"Use {units.counted(count, 'thread')}.", make, ROUNDING, assumes)


SEARCHES = {"gc-freeze": frozen_garbage}
