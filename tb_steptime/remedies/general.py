"""Fixes that work in any framework. Most make something in a loop run less often."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from ..analysis.hints import record_command
from ..analysis.stacks import Culprit
from ..analysis.stages import Pipeline, Stage
from ..edits import calls, intervals
from ..edits.script import Edit, Opener, Refusal, Replacement, differ
from ..ledger.samples import Spent
from ..model.records import Change, Compile, FitBegin
from ..store.run import Run
from . import in_loops, rarer
from .fix import CallSite, Fix, Search, Try


def for_slow_input(run: Run, found: Pipeline, stage: Stage | None, python: Culprit | None) -> Fix:
    if not run.recorded:
        advice = (
            "These logs don't show enough for a fix. Record the run to see the stage's function "
            "and line."
        )
        return Fix(advice, record_command(run))
    if stage is None or stage.function is None:
        return Fix()
    advice = f"Make `{stage.function}` quicker, or do its work once before training."
    return Fix(advice, subject=stage.function, where=stage.where)


def save_interval(wanted: int, every: float) -> tuple[str, int]:
    """The advice, and how many times less often to save."""
    advice = f"Save every {wanted:,} steps or less often, to keep saves under 5% of the time."
    advice += " Save at the end, too."
    return advice, max(math.ceil(wanted / every), 2)


def for_frequent_saves(run: Run, api: str, where: str | None, wanted: int, every: float) -> Fix:
    advice, factor = save_interval(wanted, every)
    if not api:
        return Fix(advice, where=where)

    edit = Edit(
        f"Save {factor} times less often, and at the end.",
        lambda open_: in_loops.saves(run, open_, where, factor),
        rarer.fewer_saves(run, round(every) * factor, every),
    )
    return Fix(advice, edit=edit, where=where)


def for_evaluation(run: Run, where: str | None, fit: FitBegin | None, factor: int) -> Fix:
    edit = Edit(
        f"Evaluate {factor} times less often, and at the end.",
        lambda open_: in_loops.evaluations(run, open_, where, factor),
        rarer.fewer_evaluations(run, factor),
    )
    advice = (
        f"Run the evaluation at {where or 'its line'} {factor} times less often, or on fewer "
        "examples."
    )
    return Fix(advice, edit=edit, saves=1 - 1 / factor)


def for_summaries(run: Run, top: Spent, factor: int) -> Fix:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, line = open_(top.where)
        for call in calls.on_line(script, line):
            if calls.name_of(call) in in_loops.SUMMARIES:
                position = 1 if calls.name_of(call) == "add_summary" else 2
                step = calls.argument(call, position, "step")
                site = intervals.site_of(script, call, in_loops.SUMMARIES)
                if site.test is None and not isinstance(step, ast.Name | ast.Attribute):
                    raise Refusal(f"no simple step counter decides when {top.where} runs")
                yield from intervals.rarer(script, site, factor, script.source(step or call))
                return
        raise Refusal(f"{top.where} doesn't write a summary directly")

    does = f"Write these summaries {factor} times less often."
    advice = f"Write the summaries at {top.where or 'that line'} {factor} times less often."
    edit = Edit(does, make, differ("TensorBoard gets fewer summaries"))
    return Fix(advice, edit=edit, where=top.where)


def for_gap(top: Spent) -> Fix:
    if top.activity == "progress":
        return Fix("Update the progress bar less often.")
    if top.where is None:
        return Fix(
            "The gaps are too brief to sample. Put `with tb_steptime.span(name):` around the "
            "loop's parts to time them."
        )
    return Fix()


def for_lists(lines: list[str | None], of_arrays: bool) -> Fix:
    if of_arrays:
        return Fix(f"At {lines[0]}, stack the list with `np.array` before converting it.")
    return Fix(
        f"Keep the data that {lines[0] or 'that line'} converts in a NumPy array, made once, with "
        "the dtype that the model takes."
    )


def _none(*facts: object) -> Fix:
    return Fix()


@dataclass(frozen=True)
class Fixes:
    """A framework's fixes for the causes that all can have. The defaults name no framework."""

    compiled: str = "compiled function"
    """The framework's term for a compiled function."""
    compiles: tuple[str, str] = ("compiled", "Compiling")
    """The framework's verb for compiling, as a past participle and as a gerund."""
    slows_down: str = "Look for what grows with each step: a list, a graph or a cache."
    """The usual cause of steps that get slower."""
    copies_code: str | None = None
    for_launches: Callable[[Run], str | None] = lambda run: None
    for_slow_input: Callable[[Run, Pipeline, Stage | None, Culprit | None], Fix] = for_slow_input
    for_frequent_saves: Callable[[Run, str, str | None, int, float], Fix] = for_frequent_saves
    for_evaluation: Callable[[Run, str | None, FitBegin | None, int], Fix] = for_evaluation
    for_summaries: Callable[[Run, Spent, int], Fix] = for_summaries
    for_gap: Callable[[Spent], Fix] = for_gap
    for_new_functions: Callable[[Run, Compile, str | None], Fix] = _none
    for_changing_argument: Callable[[Run, Compile, str | None, Change], Fix] = _none
    for_uncached: Callable[[str | None], Fix] = _none
    for_calls_in_loop: Callable[[Run, list[CallSite]], Fix] = _none
    for_lists: Callable[[list[str | None], bool], Fix] = for_lists
    for_dense_update: Callable[[Run, str], Fix] = _none
    for_small_steps: Callable[[Run], Fix] = _none
    for_short_epochs: Callable[[int], Fix] = _none
    for_eager_steps: Callable[[Run, str | None], Fix] | None = None
    """None where running op by op is how the framework is meant to be used."""
    tries: Mapping[str, list[Try]] = field(default_factory=dict)
    """By finding: further edits, which are offered only once a trial has vouched for them."""
    searches: Mapping[str, Search] = field(default_factory=dict)
    """The values that no log can tell, by name. They are tried last, in this order."""
