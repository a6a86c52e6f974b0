"""Fixes for the loggers of Lightning and of Transformers' `Trainer`."""

from __future__ import annotations

from collections.abc import Iterator

from ....edits import calls
from ....edits.script import Edit, Opener, Replacement, differ
from ....ledger.samples import Spent
from ....model import records
from ....remedies import general
from ....remedies.facts import number, options
from ....remedies.fix import Fix
from ....store.run import Run
from .trainers import find_call

_RARELY = 50  # steps; Lightning's own default
_SETTINGS = {
    "Trainer": "log_every_n_steps",
    "TrainingArguments": "logging_steps",
    "ProgressBar": "refresh_rate",
}


def _settings(run: Run) -> list[tuple[records.Option, str]]:
    return [(one, key) for name, key in _SETTINGS.items() for one in options(run, name)[-1:]]


def rarely(run: Run, _: str | None) -> Iterator[Edit]:
    frequent = [
        (one, key)
        for one, key in _settings(run)
        if one.values.get("by_user") and number(one.values.get(key), _RARELY) < _RARELY
    ]

    def make(open_: Opener) -> Iterator[Replacement]:
        for one, key in frequent:
            found = find_call(open_, one.where, {key: _RARELY}, str(one.values.get("of")))
            yield calls.set_argument(*found, key, str(_RARELY))

    if frequent:
        yield Edit(f"Log every {_RARELY} steps.", make, differ("loggers get fewer points"))


def for_summaries(run: Run, top: Spent, factor: int) -> Fix:
    made = _settings(run)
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
