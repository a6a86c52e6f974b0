"""Fixes for a `DataLoader`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from polars import col

from ....analysis.loaders import loaders, passes, slowest_loader
from ....analysis.stacks import Culprit
from ....analysis.stages import Pipeline, Stage
from ....edits import calls, origins
from ....edits.script import (
    Edit,
    Opener,
    Refusal,
    Replacement,
    Results,
    Script,
    differ,
    doubted,
    refused,
)
from ....model import records, units
from ....remedies import general, sharing
from ....remedies.facts import epoch_steps, facts, lines_of, options
from ....remedies.fix import Fix
from ....remedies.searches import takes
from ....remedies.sources import from_outside
from ....store.run import Run
from .trainers import find_call
from .workers import gain_from, wanted_workers

_WORTH_IT = 0.25  # the share of the wait that workers must save
_OTHER_SEEDS = differ(
    "the rows are the same, but the seeds may shift, which changes their shuffled order and other "
    "random draws"
)


def _argument(run: Run, loader: records.Loader, name: str) -> tuple[str | None, str, str]:
    """The line, the call and the keyword that set one of a loader's arguments."""
    given = lines_of(options(run, "TrainingArguments"))
    if loader.made_by != "DataLoader" and len(given) == 1:
        return given[0], "TrainingArguments", f"dataloader_{name}"
    return loader.where, "DataLoader", name


def _is_a_packages(run: Run, loader: records.Loader) -> bool:
    """Whether the user's line calls a package, which makes the loader."""
    is_direct = loader.made_by in ("DataLoader", None)
    return not is_direct and _argument(run, loader, "")[1] == "DataLoader"


def _through_package(loader: records.Loader, workers: int, edit: Edit) -> Fix:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(loader.where)
        keywords = (each for call in calls.on_line(script, line) for each in call.keywords)
        given = [each for each in keywords if "workers" in (each.arg or "")]
        literal = origins.constant(script, given[0].value) if len(given) == 1 else None
        if len(given) != 1 or (literal and getattr(literal, "value", None) != loader.workers):
            raise Refusal(f"no argument at {loader.where} is this loader's number of workers")
        yield origins.assign(script, given[0].value, f"`{given[0].arg}`", str(workers))

    callee = "the call" if (loader.made_by or "_").startswith("_") else f"`{loader.made_by}`"
    place = f"{callee} at {loader.where}, which makes the `DataLoader`"
    code = loader.keyword and f"{loader.keyword}={workers}"
    advice = f"pass `{code}` to {place}." if code else f"ask {place}, for {workers} workers."
    return Fix(advice, code, edit._replace(make=make))


def _holdings(run: Run, loader: records.Loader) -> sharing.Facts | None:
    """The facts about every loader that a change to this one's line would reach."""
    place = _argument(run, loader, "")
    reached = [name for name, one in loaders(run).items() if _argument(run, one, "") == place]
    known = facts(run, "holdings", *reached)
    if known is not None:
        known["iterable"] = any(loaders(run)[name].iterable for name in reached)
        # A trainer counts the batches, and doesn't ask for one more to find the end.
        is_whole = known.get("read_whole") or bool(run.records(records.FitBegin))
        known["leaves_rows"] = known.get("shuffles") and (known.get("drops_rows") or not is_whole)
    return known


def _set(
    run: Run,
    loader: records.Loader,
    values: dict[str, object],
    does: str,
    results: Results,
    assumes: str | None = None,
) -> Fix:
    places = {name: _argument(run, loader, name) for name in values}

    def make(open_: Opener) -> Iterator[Replacement]:
        for name, (where, callee, keyword) in places.items():
            script, call = find_call(
                open_, where, {keyword: values[name]}, callee, f"Seq2Seq{callee}"
            )
            if callee == "DataLoader" and len(call.args) > 6:
                raise Refusal(f"{where} passes its arguments by position")
            position = 5 if keyword == "num_workers" else None
            value = str(values[name])
            if "num_workers" not in values:
                value = _if_it_has_workers(script, call, keyword.replace(name, "num_workers"))
            yield calls.set_argument(script, call, keyword, value, position)

    def checked(open_: Opener) -> Iterator[Replacement]:
        yield from (own.edit or edit).make(open_)
        if not loader.workers:
            sharing.check_importable(open_, _holdings(run, loader) or {})

    code = ", ".join(f"{places[name][2]}={value}" for name, value in values.items())
    where, callee, _ = next(iter(places.values()))
    edit = Edit(does, make, results, assumes)
    own = Fix(f"pass `{code}` to the `{callee}` at {where}.", code, edit)
    if _is_a_packages(run, loader) and isinstance(workers := values.get("num_workers"), int):
        own = _through_package(loader, workers, edit)
    elif _is_a_packages(run, loader):
        own = own._replace(advice=f"have the call at {where} give its `DataLoader` `{code}`.")
    program = (where or "").partition("/")[0]
    if any(one.values.get("package") == program for one in options(run, "installed")):
        named = f" It is `{loader.keyword}` at {where}." if loader.keyword else ""
        own = own._replace(advice=f"find `{program}`'s own setting for `{code}`.{named}", code=None)
    return (from_outside(run, own) or own)._replace(edit=edit._replace(make=checked))


def _if_it_has_workers(script: Script, call: ast.Call, keyword: str) -> str:
    """The value for `persistent_workers`, which is an error if a flag sets the workers to 0."""
    given = calls.given_argument(script, call, keyword, 5 if keyword == "num_workers" else None)
    if given is None or origins.is_literal(given):
        return "True"
    if not isinstance(given, ast.Name | ast.Attribute | ast.Subscript):
        raise Refusal(
            f"`{keyword}` on line {given.lineno} may be 0, and workers can't persist then"
        )
    return f"{script.source(given)} > 0"


def _with_workers(run: Run, loader: records.Loader, workers: int) -> dict[str, object]:
    mine = [one for one in passes(run) if one.iterator.stage == loader.name]
    is_reused = not loader.persistent and len(mine) > 1 and not mine[-1].iterator.fresh
    persists = workers and is_reused and not sharing.against_persistence(_holdings(run, loader))
    return {"num_workers": workers, **({"persistent_workers": True} if persists else {})}


def worker_counts(run: Run) -> Iterator[Edit]:
    """The numbers of workers for `fix --verify` to try."""
    loader = slowest_loader(run)
    if loader is None or loader.iterable or not takes(run, col.part == "input"):
        return
    known, wanted = _holdings(run, loader), wanted_workers(run, loader)
    doubt = sharing.against_workers(known, loader.workers > 0)
    harm = sharing.against_workers(sharing.for_trial(known), loader.workers > 0)
    counts = {wanted // 2, wanted, 2 * wanted} - {loader.workers, 0 if loader.persistent else -1}
    for workers in sorted(counts):
        does = f"Make batches in {units.counted(workers, 'worker')}."
        values, assumes = _with_workers(run, loader, workers), "it runs on a machine like this"
        edit = _set(run, loader, values, does, _OTHER_SEEDS, assumes).edit
        if harm or edit is None:
            yield refused(harm or "")
        else:
            yield doubted(edit, loader.where, doubt) if doubt else edit


def for_slow_input(run: Run, found: Pipeline, stage: Stage | None, python: Culprit | None) -> Fix:
    loader, plain = slowest_loader(run), general.for_slow_input(run, found, stage, python)
    if loader is None:
        return plain
    subject, where = plain.subject or loader.dataset, plain.where or loader.where
    if stage is not None and not (python and python.where):  # the slow code is all in a library
        where = loader.where
    once = f"Make `{subject}` quicker, or do its work once before training"
    if loader.dataset == "TensorDataset":
        advice = (
            "The loader takes each example out of its tensor, and then stacks them again. Index "
            "the tensors with a whole batch of indices, such as a slice of `torch.randperm`."
        )
        return Fix(advice, subject="TensorDataset", where=loader.where)
    if loader.iterable:
        advice = (
            f"{once}. Each worker would yield the whole `IterableDataset`, unless the dataset "
            "shards itself with `get_worker_info()`."
        )
        edit = refused("workers would repeat its rows")
        return Fix(advice, edit=edit, subject=subject, where=where)
    workers = wanted_workers(run, loader)
    known, values = _holdings(run, loader), _with_workers(run, loader, workers)
    is_forked = (known or {}).get("start_method") == "fork"
    assumes = "workers are forked, as in this run" if is_forked else None
    fix = _set(run, loader, values, f"Make batches in {workers} processes.", _OTHER_SEEDS, assumes)
    persists = loader.persistent or "persistent_workers" in (fix.code or "")
    gain = gain_from(run, loader, workers, persists, is_forked)
    if gain.saves < _WORTH_IT:
        advice = f"{once}. More workers would not pay: {gain.why_not}."
        return Fix(advice, subject=subject, where=where, saves=1 if gain.is_starved else gain.saves)
    how = "one at a time, between the steps" if not loader.workers else "too slowly"
    advice = f"Batches are made {how}, so {fix.advice} {once}, to save more."
    if reason := sharing.against_workers(known, loader.workers > 0):
        first = "Check that each worker can have a copy of the dataset"
        first = first if known is None else f"Workers are not safe yet: {reason}"
        advice = f"{first}. Once that is settled, {fix.advice} Or m{once[1:]}."
        fix = Fix(edit=refused(reason))
    return fix._replace(advice=advice, subject=subject, where=where, saves=gain.saves)


def for_worker_restarts(run: Run, loader: records.Loader, is_fresh: bool, takes_one: bool) -> Fix:
    if takes_one:
        return Fix("Make the iterator once, before the loop, and call only `next` in it.")
    if is_fresh:
        return Fix(
            f"Make the `DataLoader` at {loader.where} once, before the epochs, and give it "
            "`persistent_workers=True`."
        )
    results = differ(
        "the rows are the same, but the workers are seeded once, so their shuffled order and other "
        "random draws differ from the second epoch on",
        "order",
        period=epoch_steps(run),
    )
    does = "Keep the workers from one epoch to the next."
    fix = _set(run, loader, {"persistent_workers": True}, does, results)
    if reason := sharing.against_persistence(_holdings(run, loader)):
        advice = f"If the workers need nothing new in each epoch, keep them alive: {fix.advice}"
        edit = refused(reason)
        if fix.edit and not sharing.against_persistence(sharing.for_trial(_holdings(run, loader))):
            edit = doubted(fix.edit, loader.where, reason)
        return Fix(f"{advice} As it is, {reason}.", edit=edit)
    return fix._replace(advice=f"Keep the workers alive: {fix.advice}")
