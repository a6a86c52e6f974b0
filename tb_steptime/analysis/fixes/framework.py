"""A framework's fixes for the causes common to all frameworks. The defaults name no framework."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ...model.records import Change, Compile, FitBegin
from ...store.run import Run
from ..samples import Spent
from ..stacks import Culprit
from ..stages import Pipeline, Stage
from . import general
from .fix import CallSite, Fix


def _none(*facts: object) -> Fix:
    return Fix()


@dataclass(frozen=True)
class Fixes:
    compiled: str = "compiled function"
    """The framework's term for a compiled function."""
    compiles: tuple[str, str] = ("compiled", "Compiling")
    """The framework's verb for compiling, as a past participle and as a gerund."""
    slows_down: str = "Look for what grows with each step: a list, a graph or a cache."
    """The usual cause of steps that get slower."""
    copies_code: str | None = None
    for_launches: Callable[[Run], str | None] = lambda run: None
    for_slow_input: Callable[[Run, Pipeline, Stage | None, Culprit | None], Fix] = (
        general.for_slow_input
    )
    for_frequent_saves: Callable[[Run, str, str | None, int, float], Fix] = (
        general.for_frequent_saves
    )
    for_evaluation: Callable[[Run, str | None, FitBegin | None, int], Fix] = general.for_evaluation
    for_summaries: Callable[[Run, Spent, int], Fix] = general.for_summaries
    for_gap: Callable[[Spent, str], Fix] = general.for_gap
    for_new_functions: Callable[[Run, Compile, str | None], Fix] = _none
    for_changing_argument: Callable[[Run, Compile, str | None, Change], Fix] = _none
    for_calls_in_loop: Callable[[Run, list[CallSite]], Fix] = _none
    for_lists: Callable[[list[str | None], bool], Fix] = _none
    for_dense_update: Callable[[Run, str], Fix] = _none
    for_small_steps: Callable[[Run], Fix] = _none
    for_short_epochs: Callable[[int], Fix] = _none
    for_eager_steps: Callable[[Run, str | None], Fix] | None = None
    """None where running op by op is how the framework is meant to be used."""
