"""The `tf.data` stages as the recorder saw them built: their links, lines and traced stages."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl
from msgspec.structs import replace

from ..edits.effects import listed
from ..frameworks.tensorflow.dialect.stages import parent_of, runs_function
from ..model import records
from ..model.records import Stage
from ..store.run import Run, remembered

_ONE_FOR_ONE = listed("map shuffle cache prefetch options zip assert_cardinality optimize model")


class Pipelines:
    def __init__(self, run: Run) -> None:
        self._run, self.stages = run, recorded_stages(run)

    def _inputs(self, stage: Stage) -> list[Stage]:
        return [self.stages[name] for name in stage.inputs or [stage.input] if name in self.stages]

    def upstream(self, stage: Stage) -> list[Stage]:
        """Returns the stage and every stage that it reads from, nearest first."""
        found = [stage]
        for each in found:
            found += [one for one in self._inputs(each) if one not in found]
        return found

    def downstream(self, stage: Stage) -> Iterator[Stage]:
        """Yields the chain of a stage's consumers.

        At a fork, follows only one that feeds training.
        """
        fed = {s.name for leaf in self.iterated() for s in self.upstream(leaf)}
        for _ in self.stages:
            consumers = [one for one in self.stages.values() if stage in self._inputs(one)]
            consumers = [one for one in consumers if one.name in fed or stage.name not in fed]
            if len(consumers) != 1:
                return
            stage = consumers[0]
            yield stage

    def iterators(self) -> list[records.Iterator]:
        """Returns the iterators that the main steps read from.

        If a line creates several in a row, only the last counts.
        """
        steps = self._run.steps.filter(~pl.col("kind").is_in(["input", "init"]))
        starts, kinds = steps["start"].to_numpy(), pl.concat([steps["kind"], pl.Series([""])])
        latest = {
            (int(np.searchsorted(starts, one.start)), one.where): one
            for one in self._run.records(records.Iterator)
            if not (one.called or "").endswith("_on_batch")
        }
        return [one for (row, _), one in latest.items() if kinds[row] == self._run.kind]

    def iterated(self) -> list[Stage]:
        names = dict.fromkeys(one.stage for one in self.iterators())
        return [self.stages[name] for name in names if name in self.stages]

    def elements(self, stage: Stage) -> float | None:
        """How many it gives in a pass; infinity if it never ends, and None if that is not known."""
        count: float | None = None
        chain = [stage]
        while (inputs := self._inputs(chain[-1])) and len(chain) <= len(self.stages):
            chain.append(inputs[0])
        for one in reversed(chain):
            if one.type in ("from_tensor_slices", "range"):
                count = one.count
            elif one.type == "from_tensors":
                count = 1
            elif one.type == "repeat" and one.count is not None and one.count < 0:
                count = math.inf
            elif one.type == "repeat" and one.count is not None and count is not None:
                count *= one.count
            elif one.type == "take" and one.count is not None and one.count >= 0:
                count = min(count or math.inf, one.count)
            elif one.type == "skip" and one.count is not None and count is not None:
                count = max(count - one.count, 0)
            elif one.batch_size and count not in (None, math.inf):
                count = math.ceil((count or 0) / one.batch_size)
            elif one.type not in _ONE_FOR_ONE and count != math.inf:
                count = None
        return count


@remembered
def stage_names(run: Run) -> dict[str, str]:
    """Returns stage names by path. Uses all traces, since one step may lack a stage's span."""
    named = run.ops.filter(pl.col("stage") != "", pl.col("name") != pl.col("stage"), type="")
    return dict(named.select("stage", "name").reverse().iter_rows())


def recorded_stages(run: Run) -> dict[str, Stage]:
    return {stage.name: stage for r in run.records(records.Dataset) for stage in r.stages}


def named(run: Run, stage: Stage) -> tuple[str | None, str | None]:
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


def find_sources(run: Run, names: dict[str, str]) -> dict[str, Stage]:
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


def _by_order(run: Run, made: dict[str, Stage], known: Collection[str]) -> dict[str, Stage]:
    """Matches the stages that have a function by their order, starting at the consumer.

    This is for TensorFlow 1, whose traces name no stages.
    """
    deepest = max(known, key=lambda path: path.count("::"), default="").split("::")
    paths = ["::".join(deepest[:depth]) for depth in range(2, len(deepest) + 1)]
    paths = list(filter(runs_function, paths))
    chains = []
    for name in made.keys() - {stage.input for stage in made.values()}:
        chain: list[Stage] = []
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
