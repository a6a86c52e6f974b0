"""The line of the user's pipeline, and the function, behind each stage in a trace."""

from __future__ import annotations

import re
from collections.abc import Collection

import polars as pl
from msgspec.structs import replace

from ..dialects.tensorflow.stages import parent_of, runs_function
from ..model import records
from ..store.run import Run, remembered


@remembered
def stage_names(run: Run) -> dict[str, str]:
    """Returns stage names by path. Uses all traces, since one step may lack a stage's span."""
    named = run.ops.filter(pl.col("stage") != "", pl.col("name") != pl.col("stage"), type="")
    return dict(named.select("stage", "name").reverse().iter_rows())


def recorded_stages(run: Run) -> dict[str, records.Stage]:
    return {stage.name: stage for r in run.records(records.Dataset) for stage in r.stages}


def named(run: Run, stage: records.Stage) -> tuple[str | None, str | None]:
    """Returns a stage's function and line.

    A library's function is shown as the call that made it.
    """
    if stage.defined and stage.made_by and not is_users(run, stage.defined):
        return stage.made_by, stage.where
    return stage.function, stage.defined or stage.where


def is_users(run: Run, where: str | None) -> bool:
    """Whether a line is in the user's code. True if the log doesn't list the user's files."""
    files = {file for source in run.records(records.Source) for file in source.hashes}
    return not files or (where or "").rpartition(":")[0] in files


def find_sources(run: Run, names: dict[str, str]) -> dict[str, records.Stage]:
    """Matches traced stages to recorded stages, by path. `names` has each traced stage's name."""
    made = recorded_stages(run)
    sources = {}
    for path, name in names.items():
        if known := [made[one] for one in re.findall(r"\w+:\d+", name) if one in made]:
            size = next((one.batch_size for one in known if one.batch_size), None)
            source = next((one for one in known if one.function), known[0])
            sources[path] = replace(source, batch_size=size)
    sources = sources or _by_order(run, made, names)
    # `from_generator` makes a stage with the generator's name, and below it one that does the work.
    for path in names:
        above = [sources.get(parent_of(path)), sources.get(parent_of(parent_of(path)))]
        generators = [one for one in above if one and one.type == "from_generator"]
        if path.endswith("::Generator") and generators:
            sources[path] = generators[0]
    return sources


def _by_order(
    run: Run, made: dict[str, records.Stage], known: Collection[str]
) -> dict[str, records.Stage]:
    """Matches the stages that have a function by their order, starting at the consumer.

    This is for TensorFlow 1, whose traces name no stages.
    """
    deepest = max(known, key=lambda path: path.count("::"), default="").split("::")
    paths = ["::".join(deepest[:depth]) for depth in range(2, len(deepest) + 1)]
    paths = list(filter(runs_function, paths))
    chains = []
    for name in made.keys() - {stage.input for stage in made.values()}:
        chain: list[records.Stage] = []
        link = made.get(name)
        while link and len(chain) < len(made):
            chain.append(link)
            link = made.get(link.input or "")
        chains.append([one for one in chain if one.function])
    # A reader such as TFRecordDataset leaves an extra stage that has no recorded consumer.
    chains = [c for c in chains if any(is_users(run, link.defined) for link in c)] or chains
    fitting = [chain for chain in chains if len(chain) == len(paths)] or chains
    functions = {tuple(link.function for link in chain) for chain in fitting}
    return dict(zip(paths, fitting[0], strict=False)) if len(functions) == 1 else {}
