"""Fixes for slow input: picks the kind of data source, and handles all but `tf.data`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....analysis.stacks import Culprit, while_fetching
from ....analysis.stages import Pipeline, Stage
from ....edits import calls, effects, origins, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, Script, differ, refused
from ....model import records, units
from ....remedies import general, sharing
from ....remedies.facts import (
    busy_cores,
    cores_of,
    facts,
    fetch_load,
    fits_in_memory,
    has_keras_3,
    number,
    options,
    version,
)
from ....remedies.fix import Fix
from ....store.run import Run
from .pipeline import for_pipeline

_WORKERS = 8
_LONG_EPOCH_S = 20


def for_slow_input(run: Run, found: Pipeline, stage: Stage | None, python: Culprit | None) -> Fix:
    if not run.recorded:
        return general.for_slow_input(run, found, stage, python)
    fit = max(
        run.records(records.FitBegin),
        key=lambda one: one.data.kind in ("hdf5", "sequence", "generator"),
        default=None,
    )
    if fit and fit.data.kind == "hdf5":
        return _from_memory(run, fit)._replace(subject="HDF5", where=fit.where)
    if fit and fit.data.kind == "sequence":
        method = python.function if python else f"{fit.data.name}.__getitem__"
        where = python.where if python else fit.data.defined
        return _with_workers(run, fit, method)._replace(subject=method, where=where)
    if fit and fit.data.kind == "generator":
        subject, where = (
            (python.function, python.where) if python else (fit.data.name, fit.data.defined)
        )
        advice = (
            f"A generator makes one batch at a time. Make `{subject}` quicker, do its work once "
            "before training, or turn it into a `keras.utils.Sequence` with several `workers`."
        )
        return Fix(advice, subject=subject, where=where)
    if fit and fit.data.kind == "arrays":
        return Fix(subject="slicing the arrays", where=fit.where)
    return for_pipeline(run, found, stage, python)


def _from_memory(run: Run, fit: records.FitBegin) -> Fix:
    size = (fit.data.bytes or 0) + ((fit.labels.bytes or 0) if fit.labels else 0)
    if not size or not fits_in_memory(run, size):
        return Fix(
            f"`fit` reads each batch from the file, and the data ({units.size(size)}) may not fit "
            "in memory. Read it in large slices, and train on each."
        )

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, fit.where, "fit")
        for position, (name, data) in enumerate((("x", fit.data), ("y", fit.labels))):
            if data and data.kind == "hdf5":
                value = calls.needed_argument(call, position, name)
                for each in getattr(value, "elts", [value]):
                    if not isinstance(each, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
                        raise Refusal(
                            f"{fit.where} passes `{name}` as an expression that is too complex to "
                            "edit"
                        )
                    if _is_mapping(script, each):
                        raise Refusal(f"{fit.where} passes `{name}` as a dictionary")
                    yield calls.append(script, each, "[:]")

    edit = Edit(
        "Read the arrays into memory once.",
        make,
        differ(
            "the rows are the same, but Keras may shuffle arrays in another order than a file",
            "order",
        ),
        f"there is still {units.size(size)} of memory to spare",
    )
    return Fix(
        f"`fit` reads each batch from the file. The data is {units.size(size)}, so read it into "
        "memory once, with `[:]`.",
        edit=edit,
    )


def _is_mapping(script: Script, node: ast.expr) -> bool:
    values = [a.value for a in script.nodes(ast.Assign) if ast.unparse(node) in scopes.bound(a)]
    return any(
        isinstance(each, ast.Dict | ast.DictComp) or calls.name_of(each) == "dict"
        for each in (node, *values)
    )


def _reads_hdf5(run: Run) -> bool:
    stacks = [pair for record in while_fetching(run) for pair in record.stacks]
    reading = sum(
        ns for frames, ns in stacks if any(frame[1].startswith("h5py") for frame in frames)
    )
    return reading > sum(ns for _, ns in stacks) / 2


def _with_workers(run: Run, fit: records.FitBegin, subject: str) -> Fix:
    """Threads help if loading a batch mostly waits, or releases the GIL while a core is spare."""
    is_new = has_keras_3(run)
    now = number(fit.data.workers if is_new else fit.options.get("workers"), 1)
    workers, busy, cores = max(_WORKERS, 2 * now), busy_cores(run), cores_of(run)
    if now == 1 and (load := fetch_load(run)) is not None:
        busy = load
    if _reads_hdf5(run):  # h5py lets one thread in at a time
        advice = (
            f"`{subject}` reads each batch from an HDF5 file. If the data fits in memory, read it "
            "once, with `[:]`, where the file is opened. Otherwise read whole chunks in order."
        )
        return Fix(advice)
    if busy is None or busy > 0.6:
        spare = busy is not None and busy < 0.6 * cores
        advice = (
            f"`{subject}` spends most of that time computing. Do its work once, before training"
        )
        advice += (
            f", or in processes, with `workers={min(cores, workers)}, use_multiprocessing=True`; "
            "each process needs its own random seed."
            if spare
            else "; there is no core to spare for more workers."
        )
        return Fix(advice)
    # In TensorFlow 2's own Keras, workers can end each epoch with a wait of 5 s on an empty queue.
    epochs = [epoch.duration_ns / 1e9 for epoch in run.records(records.Epoch)]
    if not is_new and version(run) >= (2,) and min(epochs, default=0) < _LONG_EPOCH_S:
        advice = (
            f"`{subject}` mostly waits. Use a thread pool inside it to fetch a batch's examples "
            "concurrently. `workers` won't help: in this Keras version it can add 5 s to each of "
            "these short epochs."
        )
        return Fix(advice)
    made = [one for one in options(run, "PyDataset") if one.values.get("of") == fit.data.name]

    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(fit.data.defined)
        effects.check_reentrant(script, [scopes.function_at(script, line)])
        if not is_new:
            if fit.options.get("use_multiprocessing"):
                raise Refusal(
                    "each process would draw the same random numbers, or share open files"
                )
            yield calls.set_argument(
                *calls.find(open_, fit.where, "fit", "fit_generator"), "workers", str(workers)
            )
            return
        try:
            found = calls.find(
                open_, made[0].where if made else None, "__init__", fit.data.name or ""
            )
        except Refusal:  # its class never calls its base's constructor
            found = None
        is_passed_on = found and any(each.arg is None for each in found[1].keywords)
        if found and not is_passed_on:
            yield calls.set_argument(*found, "workers", str(workers))
        else:
            _check_not_given(open_(fit.where)[0], fit.data.name, workers)
            script, call = calls.find(open_, fit.where, "fit")
            data = calls.needed_argument(call, 0, "x")
            if not isinstance(data, ast.Name | ast.Attribute):
                raise Refusal(f"the dataset at {fit.where} is not in a variable") from None
            yield script.insert_before(
                script.statement(call), f"{script.source(data)}.workers = {workers}"
            )

    edit = Edit(
        f"Fetch {workers} batches at once.",
        make,
        differ(
            "the threads draw random numbers in another order, and Keras may shuffle the batches "
            "differently",
            "order",
            "draws",
        ),
    )
    place = f"`{fit.data.name}`" if is_new else "`fit`"
    if reason := sharing.against_threads(facts(run, "holdings", fit.data.name)):
        advice = (
            f"`{subject}` mostly waits. Once several threads can run it at a time, pass "
            f"`workers={workers}` to {place}. As it is, {reason}."
        )
        return Fix(advice, edit=refused(reason))
    code = f"workers={workers}"
    advice = (
        f"`{subject}` mostly waits, so fetch several batches at once: pass `{code}` to {place}."
    )
    return Fix(advice, code, edit)


def _check_not_given(script: Script, name: str | None, workers: int) -> None:
    """Refuses to set the attribute over an argument of the dataset's constructor."""
    for call in script.calls(name):
        if given := calls.given_argument(script, call, "workers"):
            origins.assign(script, given, "`workers`", str(workers))
