"""The `tf.data` stages as the recorder saw them built, and how they are linked."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from ..edits.effects import listed
from ..model import records
from ..model.records import Stage
from ..store.run import Run
from .stage_sources import recorded_stages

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
