"""Fixes for the loggers of Lightning and of Transformers' `Trainer`."""

from __future__ import annotations

from ....ledger.samples import Spent
from ....remedies import general
from ....remedies.facts import number, options
from ....remedies.fix import Fix
from ....store.run import Run

_SETTINGS = {
    "Trainer": "log_every_n_steps",
    "TrainingArguments": "logging_steps",
    "ProgressBar": "refresh_rate",
}


def for_summaries(run: Run, top: Spent, factor: int) -> Fix:
    made = [(one, key) for name, key in _SETTINGS.items() for one in options(run, name)[-1:]]
    if not top.is_in_fit or not made:
        return general.for_summaries(run, top, factor)
    changes = (
        f"`{key}={factor * number(one.values.get(key), 1)}` to the "
        f"`{one.values.get('of') or one.name}` at {one.where}"
        for one, key in made
    )
    return Fix(
        f"Log {factor} times less often: pass {', and '.join(changes)}.", where=made[0][0].where
    )
