"""Fixes for a slow `tf.data` pipeline: picks the applicable fix that saves the most."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....analysis.pipelines import Pipelines, named
from ....analysis.stacks import Culprit
from ....analysis.stages import Pipeline, Stage
from ....edits import calls, effects, scopes
from ....edits.script import (
    Edit,
    Opener,
    Refusal,
    Replacement,
    Script,
    differ,
    last_name,
    refused,
    same,
)
from ....model import records
from ....remedies.facts import autotune, busy_cores, cores_of, version
from ....remedies.fix import Fix
from ....store.run import Run
from . import caching, vectorizing

_QUICK_US = 100  # per element; below this, call overhead is about as large as the op time
_AT_ONCE = 8  # calls of a function that mostly waits


def for_pipeline(run: Run, found: Pipeline, traced: Stage | None, python: Culprit | None) -> Fix:
    pipelines = Pipelines(run)
    stage = _slow_map(pipelines, found, traced)
    subject, where = (
        (python.function, python.where) if python else named(run, stage) if stage else (None, None)
    )
    fixes: list[Fix | None] = []
    if stage and stage.type == "map":
        timed = next((one for one in found.stages if one.source == stage.name), None)
        fixes = [
            caching.cache(run, pipelines, stage),
            _batch_first(pipelines, stage, timed),
            _parallel(run, stage),
        ]
    best = max(filter(None, fixes), key=lambda fix: fix.saves, default=None)
    if best is None or best.saves < 0.3:
        best = Fix(_advice(stage, subject, bool(python or (traced and traced.runs_python))))
    elif best is fixes[1]:  # batching first removes calls that are nearly all of the wait
        best = best._replace(saves=1)
    if stage and stage.made_by in ("map", "interleave") and not python:
        where = stage.where if best.edit else where
    return best._replace(subject=subject, where=where)


def _advice(stage: records.Stage | None, subject: str | None, runs_python: bool) -> str:
    if runs_python:
        return (
            f"`{subject or 'This stage'}` runs Python, one element at a time. Write it with "
            "TensorFlow ops, do its work once before training, or have it handle whole batches."
        )
    if stage and stage.function:
        return f"Make `{subject}` do less, or do its work once before training."
    return ""


def _slow_map(pipelines: Pipelines, found: Pipeline, traced: Stage | None) -> records.Stage | None:
    """The traced stage or, if it has no function, the busiest map upstream of it."""
    stage = pipelines.stages.get(traced.source or "") if traced else None
    if stage and stage.function:
        return stage
    start = [stage] if stage else pipelines.iterated()[:1]
    own = {one.source: one.own_us for one in found.stages}
    maps = [
        one
        for leaf in start
        for one in pipelines.upstream(leaf)
        if one.type == "map" and one.made_by not in ("fit", "fit_generator")
    ]
    if traced is None:  # the wait is in untraced steps, which fill a shuffle buffer
        maps = [one for one in maps if "shuffle" in (s.type for s in pipelines.downstream(one))]
    return max(maps, key=lambda one: (own.get(one.name, 0), len(one.op_types or ())), default=stage)


def _batch_first(pipelines: Pipelines, stage: records.Stage, traced: Stage | None) -> Fix | None:
    later = pipelines.downstream(stage)
    batch = next((one for one in later if one.type not in ("shuffle", "repeat", "prefetch")), None)
    size = (batch.batch_size or 0) if batch and batch.type == "batch" else 0
    if batch is None or size < 16 or traced is None or traced.own_us >= _QUICK_US * size:
        return None
    is_batched = any(one.batch_size for one in pipelines.upstream(stage))
    if is_batched or stage.made_by != "map" or not vectorizing.takes_batches(stage):
        return None
    advice = (
        f"`{stage.function}` is called once per example, and the calls cost more than its ops. "
        "Batch first, and then map it over whole batches."
    )
    edit = Edit(
        "Batch, then map.",
        lambda open_: vectorizing.swapped(open_, stage, batch),
        differ("ops on whole batches may round differently", "rounding"),
    )
    if not vectorizing.has_one_shape(pipelines.upstream(stage)[1:]):
        edit = refused("the examples may differ in shape before the map")
    return Fix(advice, edit=edit, saves=0.9)


def _parallel(run: Run, stage: records.Stage) -> Fix | None:
    busy, cores, ops = busy_cores(run), cores_of(run), stage.op_types or []
    if stage.parallel or busy is None or stage.made_by != "map":
        return None
    runs_python, waits = any("PyFunc" in op for op in ops), busy < 0.6
    if not waits and (runs_python or busy > 0.7 * cores):
        return None
    adds_threads = waits and cores < _AT_ONCE and version(run) >= (2, 6)

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, stage.where, "map", first=stage.function)
        if any(map(caching.HAS_STATE.search, ops)) or stage.op_types is None:
            raise Refusal(f"`{stage.function}` may keep state from one example to the next")
        if runs_python:
            _check_reentrant(open_, stage)
        # Autotuning is slow to raise the parallelism of a stage that only waits.
        tf, imports = ("", []) if waits else scopes.imported(script, call, "tensorflow", "tf")
        yield from imports
        value = str(_AT_ONCE) if waits else f"{tf}.{autotune(run)}"
        yield calls.set_argument(script, call, "num_parallel_calls", value, 1)
        if adds_threads:
            yield from _own_threads(script, call)

    results = same("the function has no state and no random op, and the order stays")
    if runs_python or any("Random" in op for op in ops):
        results = differ(
            "any random numbers go to other examples; their order stays the same", "draws"
        )
    edit = Edit("Map several examples at once.", make, results)
    reason = "mostly waits" if waits else "leaves cores idle"
    code = "num_parallel_calls=" + (str(_AT_ONCE) if waits else f"tf.{autotune(run)}")
    advice = (
        f"`{stage.function}` handles one example at a time and {reason}. Set "
        f"`num_parallel_calls` on the `map` at {stage.where}."
    )
    if adds_threads:
        advice += f" Give the dataset {_AT_ONCE} threads, too: `threading.private_threadpool_size`."
    threads = _AT_ONCE if adds_threads else min(cores, _AT_ONCE)
    return Fix(advice, code, edit, saves=1 - max(busy / cores, 1 / threads if waits else 0))


def _own_threads(script: Script, call: ast.Call) -> Iterator[Replacement]:
    """A call that waits holds a thread, and `tf.data` has only one for each core."""
    tf, imports = scopes.imported(script, call, "tensorflow", "tf")
    name = scopes.fresh_name(script, "more_threads")
    lines = f"{name} = {tf}.data.Options()\n{name}.threading.private_threadpool_size = {_AT_ONCE}"
    yield from (*imports, script.insert_before(script.statement(call), lines))
    yield calls.append(script, call, f".with_options({name})")


def _check_reentrant(open_: Opener, stage: records.Stage) -> None:
    """Refuses unless the Python code that the map calls is in its file, and shares no state."""
    script, line = open_(stage.defined)
    lambdas = [each for each in script.nodes(ast.Lambda) if each.lineno == line]
    mapped: list[ast.AST] = [*lambdas] or [scopes.function_at(script, line)]
    defined = {each.name for each in script.nodes(ast.FunctionDef)}
    for call in script.calls("py_function", "numpy_function", "py_func"):
        given = calls.needed_argument(call, 0, "func")
        if not isinstance(given, ast.Lambda) and last_name(given) not in defined:
            raise Refusal(f"line {call.lineno} calls Python code that is not in this file")
    effects.check_reentrant(script, mapped)
