"""Fixes for Keras on backends other than TensorFlow. Keras' own arguments are the same on all."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.stacks import Culprit
from ...analysis.stages import Pipeline, Stage
from ...edits import calls
from ...edits.script import Edit, Opener, Refusal, Replacement, differ
from ...ledger.samples import Spent
from ...model import records
from ...remedies import traceable
from ...remedies.facts import lines_of, options
from ...remedies.fix import Fix
from ...remedies.general import Fixes
from ...store.run import Run
from ..tensorflow.remedies import FIXES as KERAS

_KERAS_OWN = ("save-overhead", "rebuilt-model")
_OWN_DATA = ("hdf5", "sequence", "generator", "arrays")


def _for_eager_steps(run: Run, busiest: str | None) -> Fix:
    """On JAX, a step that XLA doesn't compile runs op by op."""
    made = [one for one in options(run, "compile") if not one.values.get("jit_compile")]
    if not made or any(one.values.get("run_eagerly") for one in made):
        assert KERAS.for_eager_steps is not None
        return (
            KERAS.for_eager_steps(run, busiest) if made else Fix(subject="the step", where=busiest)
        )

    def make(open_: Opener) -> Iterator[Replacement]:
        for line in lines_of(made):
            script, call = calls.find(open_, line, "compile")
            if calls.argument(call, None, "jit_compile") is None:
                raise Refusal(
                    f"{line} leaves `jit_compile` to Keras, which turned it off because a layer "
                    "doesn't support `jit`"
                )
            yield calls.switch(script, call, "jit_compile", "True")
        scripts = traceable.scripts_of(run, open_)
        traceable.check(scripts, traceable.model_code(scripts))

    edit = Edit("Compile the step.", make, differ("sums may be rounded differently", "rounding"))
    advice = "On JAX, `jit_compile=False` runs each op from Python. Set it to `True`."
    return Fix(advice, "jit_compile=True", edit, subject="jit_compile", where=made[0].where)


def on_top_of(backend: Fixes) -> Fixes:
    def for_slow_input(
        run: Run, found: Pipeline, stage: Stage | None, python: Culprit | None
    ) -> Fix:
        is_own = any(fit.data.kind in _OWN_DATA for fit in run.records(records.FitBegin))
        return (KERAS if is_own else backend).for_slow_input(run, found, stage, python)

    def for_gap(top: Spent) -> Fix:
        return (KERAS if top.activity == "progress" else backend).for_gap(top)

    return replace(
        backend,
        for_eager_steps=backend.for_eager_steps and _for_eager_steps,
        for_slow_input=for_slow_input,
        for_gap=for_gap,
        for_frequent_saves=KERAS.for_frequent_saves,
        for_evaluation=KERAS.for_evaluation,
        for_summaries=KERAS.for_summaries,
        for_calls_in_loop=KERAS.for_calls_in_loop,
        tries={**backend.tries, **{name: KERAS.tries[name] for name in _KERAS_OWN}},
        searches={**backend.searches, "precision": KERAS.searches["precision"]},
    )
