"""Fixes for a `DataLoader`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....analysis.loaders import loaders, passes, slowest_loader
from ....analysis.stacks import Culprit
from ....analysis.stages import Pipeline, Stage
from ....edits import calls, origins
from ....edits.script import Edit, Opener, Refusal, Replacement, Results, Script, differ, refused
from ....model import records
from ....remedies import general, sharing
from ....remedies.facts import cores_of, facts, fetch_load, lines_of, options
from ....remedies.fix import Fix
from ....store.run import Run
from .trainers import find_call

_WAITING_WORKERS, _MOST_WORKERS = 4, 16


def _argument(run: Run, loader: records.Loader, name: str) -> tuple[str | None, str, str]:
    """The line, the call and the keyword that set one of a loader's arguments."""
    given = lines_of(options(run, "TrainingArguments"))
    if loader.made_by != "DataLoader" and len(given) == 1:
        return given[0], "TrainingArguments", f"dataloader_{name}"
    return loader.where, "DataLoader", name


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
        if not loader.workers:
            sharing.check_importable(open_, _holdings(run, loader) or {})

    code = ", ".join(f"{places[name][2]}={value}" for name, value in values.items())
    where, callee, _ = next(iter(places.values()))
    edit = Edit(does, make, results, assumes)
    return Fix(f"pass `{code}` to the `{callee}` at {where}.", code, edit)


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
    workers = _workers(run, loader)
    if workers <= loader.workers:
        advice = f"{once}: there is no core to spare for more workers."
        return Fix(advice, subject=subject, where=where)
    values: dict[str, object] = {"num_workers": workers}
    known = _holdings(run, loader)
    mine = [one for one in passes(run) if one.iterator.stage == loader.name]
    is_reused = not loader.persistent and len(mine) > 1 and not mine[-1].iterator.fresh
    if is_reused and not sharing.against_persistence(known):
        values["persistent_workers"] = True
    results = differ(
        "the rows are the same, but the seeds may shift, which changes their shuffled order and "
        "other random draws"
    )
    is_forked = (known or {}).get("start_method") == "fork"
    assumes = "workers are forked, as in this run" if is_forked else None
    fix = _set(run, loader, values, f"Make batches in {workers} processes.", results, assumes)
    how = "one at a time, between the steps" if not loader.workers else "too slowly"
    advice = f"Batches are made {how}, so {fix.advice} {once}, to save more."
    if reason := sharing.against_workers(known, loader.workers > 0):
        first = "Check that each worker can have a copy of the dataset" if known is None else ""
        advice = (
            f"{first or f'Workers are not safe yet: {reason}'}. Then {fix.advice} Or m{once[1:]}."
        )
        fix = Fix(edit=refused(reason))
    saves = 1 - max(loader.workers, 1) / workers if workers > 1 else 1
    return fix._replace(advice=advice, subject=subject, where=where, saves=saves)


def _workers(run: Run, loader: records.Loader) -> int:
    """The number of workers: one per spare core, or more if making a batch is mostly waiting."""
    load, cores = fetch_load(run), cores_of(run)
    ranks = sum(process.is_rank for process in run.processes) or 1
    spare = min(max(cores // ranks, 1), _MOST_WORKERS)
    if loader.workers:
        return spare if _worker_load(run) > 0.5 else min(2 * loader.workers, _MOST_WORKERS)
    return max(spare, _WAITING_WORKERS) if load is not None and load < 0.5 else spare * (spare > 1)


def _worker_load(run: Run) -> float:
    """The share of the workers' time on batches that they spent computing."""
    samples = [one for one in run.records(records.Stacks) if one.cpu_ns is not None]
    busy = sum(ns for one in samples for _, ns in one.stacks)
    return sum(one.cpu_ns or 0 for one in samples) / busy if busy else 1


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
        "random draws differ from the second epoch on"
    )
    does = "Keep the workers from one epoch to the next."
    fix = _set(run, loader, {"persistent_workers": True}, does, results)
    if reason := sharing.against_persistence(_holdings(run, loader)):
        advice = f"If the workers need nothing new in each epoch, keep them alive: {fix.advice}"
        return Fix(f"{advice} As it is, {reason}.", edit=refused(reason))
    return fix._replace(advice=f"Keep the workers alive: {fix.advice}")
