"""Caching a `tf.data` stage's output when it is the same in every pass."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator

from ....analysis.pipelines import Pipelines
from ....analysis.steps import known_steps
from ....edits import calls, scopes
from ....edits.effects import listed
from ....edits.script import Edit, Opener, Refusal, Replacement, Results, differ, doubted, same
from ....model import records
from ....remedies.facts import autotune, fits_in_memory
from ....remedies.fix import Fix
from ....store.run import Run

HAS_STATE = re.compile("Variable|Resource|Iterator|Rng|Mutable|Insert|Queue|Counter|WriteFile")
_UNREPEATABLE = re.compile(
    f"{HAS_STATE.pattern}|Random|PyFunc|SampleDistorted|Multinomial|TruncatedNormal|Timestamp"
    "|CandidateSampler|Shuffle|Fractional"
)
_SAME_FILES = "the input files don't change"
_IGNORES_ORDER = listed("map batch padded_batch shuffle repeat prefetch options optimize model")


def _repeats(stage: records.Stage) -> bool:
    """Whether the stage gives the same output in every pass, given the same input."""
    ops = stage.op_types if stage.function else []
    return (
        stage.type not in ("from_generator", "repeat", "random", "directed_interleave", "scan")
        and ops is not None
        and not any(map(_UNREPEATABLE.search, ops))
    )


def _passes(run: Run, pipelines: Pipelines, stage: records.Stage) -> float:
    """How often training has read all of a stage's elements."""
    later = list(pipelines.downstream(stage))
    count, size = pipelines.elements(stage), math.prod(one.batch_size or 1 for one in later)
    if any(one.type == "take" for one in later):  # a cache is kept only once it is complete
        return 1
    made = len(pipelines.iterators())
    if count is None or any(one.type in ("unbatch", "filter", "flat_map") for one in later):
        return made
    read = known_steps(run) * size / max(count, 1)
    return read if read >= 0.9 * made else 1


def cache(run: Run, pipelines: Pipelines, stage: records.Stage) -> Fix | None:
    before, passes = pipelines.upstream(stage), _passes(run, pipelines, stage)
    if passes < 1.9 or not all(map(_repeats, before)):
        return None
    last = stage
    for later in pipelines.downstream(stage):
        is_map = later.type == "map" and later.made_by == "map"
        if not (is_map and _repeats(later) and later.element_bytes):
            break
        last = later
    count = pipelines.elements(last)
    size = count * last.element_bytes if count and last.element_bytes else None
    if (size and not fits_in_memory(run, size)) or any(
        one.type == "cache" for one in pipelines.downstream(stage)
    ):
        return None
    is_shuffled = any(one.type == "shuffle" for one in before)
    if is_shuffled and (count is None or not _may_reshuffle(pipelines, stage)):
        return None
    again = f".shuffle({int(count or 0)})" * is_shuffled
    results = same("the stages up to the cache have no random op, no state and no Python")
    if is_shuffled:
        results = differ("the rows are the same, but are shuffled in a different order", "order")
    results = results._replace(period=round(known_steps(run) / passes))
    if stage.made_by == "map":
        fix = _cache_map(last, again, results)
    elif whole := _cache_whole(run, pipelines, stage, again, results):
        fix = whole
    else:
        return None
    if not size:
        advice = f"{fix.advice} Check first that the output fits in memory."
        reason = "the log doesn't show how large the cache would be"
        fix = Fix(advice, fix.code, fix.edit and doubted(fix.edit, stage.where, reason))
    return fix._replace(saves=1 - 1 / passes)


def _cache_map(stage: records.Stage, again: str, results: Results) -> Fix:
    code = f".cache(){again}"

    def make(open_: Opener) -> Iterator[Replacement]:
        yield calls.append(*calls.find(open_, stage.where, "map", first=stage.function), code)

    advice = (
        f"`{stage.function}` returns the same output in every epoch, so cache it right after the "
        f"`map` at {stage.where}"
    )
    advice += ", and shuffle again after the cache." if again else "."
    return Fix(advice, code, Edit("Compute the examples once.", make, results, _SAME_FILES))


def _may_reshuffle(pipelines: Pipelines, stage: records.Stage) -> bool:
    """Not if the data is batched or split (`take`, `skip`), or another dataset uses this line."""
    before, after = pipelines.upstream(stage), list(pipelines.downstream(stage))
    zipped = (each for one in before if one.type == "zip" for each in pipelines.upstream(one))
    is_split = (
        any(one.type in ("take", "skip", "shard") for one in before)
        or any(one.type == "shuffle" for one in zipped)  # a cache would freeze the pairs
        or any(one.type not in _IGNORES_ORDER for one in after)
        or sum(stage.name in one.inputs for one in pipelines.stages.values()) > 1
    )
    twins = (
        one
        for one in pipelines.stages.values()
        if (one.where, one.defined) == (stage.where, stage.defined) and one.name != stage.name
    )
    return not (is_split or any(one.batch_size for one in before) or any(twins))


def _cache_whole(
    run: Run, pipelines: Pipelines, stage: records.Stage, again: str, results: Results
) -> Fix | None:
    """Caches a pipeline that a single library call builds, shuffle and batching included."""
    own = [
        one
        for one in pipelines.downstream(stage)
        if (one.where, one.made_by) == (stage.where, stage.made_by)
    ]
    size = next((one.batch_size for one in own if one.batch_size), None)
    if not all(map(_repeats, own)) or not stage.made_by:
        return None
    batches = pipelines.elements(own[-1]) if own else None
    tail = f".unbatch().cache(){again}.batch({size})" if again and size else f".cache(){again}"

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, stage.where, stage.made_by or "")
        statement = script.statement(call)
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) if statement.value is call:
                pass
            case _:
                raise Refusal(f"{stage.where} doesn't assign its dataset to a variable")
        # Only the original dataset object has `class_names` and `file_paths`.
        block = script.block(statement)
        readers = [
            s for s in block if re.search(rf"\b{name}\.(class_names|file_paths)", script.source(s))
        ]
        tf, imports = scopes.imported(script, call, "tensorflow", "tf")
        lines = [f"{name} = {name}{tail}"]
        if batches and "unbatch" in tail:  # Keras would no longer know an epoch's length
            lines.append(
                f"{name} = {name}.apply({tf}.data.experimental.assert_cardinality({int(batches)}))"
            )
        lines.append(f"{name} = {name}.prefetch({tf}.{autotune(run)})")
        yield from (
            *imports,
            script.insert_after(max([statement, *readers], key=block.index), "\n".join(lines)),
        )

    advice = f"`{stage.made_by}` reads and decodes every file again in each epoch. Cache its output"
    advice += (
        ", and shuffle after the cache: `.cache()` alone would freeze the order." if again else "."
    )
    return Fix(advice, tail, Edit("Decode the files once.", make, results, _SAME_FILES))
