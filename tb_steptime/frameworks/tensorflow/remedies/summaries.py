"""Fixes for summaries."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....edits import calls
from ....edits.script import Edit, Opener, Refusal, Replacement, differ
from ....ledger.samples import Spent
from ....model import records
from ....remedies import general
from ....remedies.facts import lines_of, number, options
from ....remedies.fix import Fix
from ....store.run import Run

_HEAVY = ("HistogramSummary", "ImageSummary", "AudioSummaryV2")


def for_summaries_in_step(run: Run) -> Fix:
    made = options(run, "summary")
    heavy = lines_of([one for one in made if one.values.get("op") in _HEAVY])
    advice = (
        "Fetch histograms and images only every 100 steps or so, and only scalars in the other "
        "steps."
    )

    def make(open_: Opener) -> Iterator[Replacement]:
        if all(one.values.get("op") in _HEAVY for one in made):
            raise Refusal("without these summaries, `merge_all` would have nothing to merge")
        for line in heavy:
            script, call = calls.find(open_, line, "histogram", "image", "audio")
            if not isinstance(script.parent(call), ast.Expr):
                raise Refusal(f"{line} uses its summary op directly")
            yield calls.set_argument(script, call, "collections", '["occasional"]')

    changes = (
        'these summaries are written only where you fetch `tf.summary.merge_all("occasional")`; '
        "training is the same"
    )
    edit = Edit("Keep these summaries out of `merge_all()`.", make, differ(changes))
    return Fix(advice, edit=edit if heavy else None, where=next(iter(heavy), None))


def for_summaries(run: Run, top: Spent, factor: int) -> Fix:
    if not top.is_in_fit:
        return general.for_summaries(run, top, factor)
    boards = options(run, "TensorBoard")
    name, changes = "histogram_freq", "TensorBoard gets fewer histograms; training is the same"
    if "batch" in (top.callback or ""):
        name, changes = "update_freq", "TensorBoard gets fewer points; training is the same"
        boards = [one for one in boards if one.values.get(name) != "epoch"]
    else:
        boards = [one for one in boards if one.values.get(name)]
    if not boards:
        advice = f"Have `{top.callback or 'the callback'}` write less, or less often."
        return Fix(advice, where=top.where)
    if name == "histogram_freq":  # the first epoch always writes histograms
        factor = min(factor, max(len(run.records(records.Epoch)), 10))
    value = factor * number(boards[0].values.get(name), 1)

    def make(open_: Opener) -> Iterator[Replacement]:
        for line in lines_of(boards):
            script, call = calls.find(open_, line, "TensorBoard")
            yield calls.set_argument(
                script, call, name, str(value), 1 if name == "histogram_freq" else None
            )

    advice = f"Set the TensorBoard callback to `{name}={value}`" + (
        ", or 0 for no histograms." if name == "histogram_freq" else "."
    )
    edit = Edit(f"Set `{name}` to {value}.", make, differ(changes))
    return Fix(advice, f"{name}={value}", edit, where=boards[0].where)
