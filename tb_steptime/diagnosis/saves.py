"""Saves that are slow, or too frequent."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from statistics import median, median_high

from polars import col

from ..analysis.hints import record_command
from ..analysis.saves import samples_of
from ..analysis.stacks import culprit
from ..analysis.steps import intervals, known_steps, record_spans, typical_step
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies.saves import for_many_calls
from ..ledger.build import training_seconds
from ..model import records, units
from ..model.intervals import Spans, joined
from ..model.saves import Save
from ..remedies.fix import Fix
from ..store.run import Run
from ..store.schemas import END
from .bars import MOST, MUCH, ONCE_S, WORTH_TELLING_S
from .claims import Books, Claim
from .finding import Cause, Focus, info_unless

_DWARFS = 4
_MANY_CALLS = 10
_AIM = 0.05
_MANY_SAVES = 8  # a few short saves in a short run say nothing about a long one


def slow_first_save(run: Run, books: Books) -> Iterator[Cause]:
    """The first save or load takes far longer than later ones."""
    firsts: dict[tuple[int, str], Save] = {}
    for save in run.saves:
        if _own_seconds(run, save) is not None:
            firsts.setdefault((save.process, save.kind), save)
    for kind in ("save", "load"):
        slow = [(save, _excess(run, save, firsts)) for save in firsts.values() if save.kind == kind]
        slow = [(save, excess) for save, excess in slow if excess >= WORTH_TELLING_S]
        if slow:
            worst = max(slow, key=lambda entry: entry[1])[0]
            spans = _spans([save for save, _ in slow])
            claim = books.take(col.part == "saves", spans, most=sum(excess for _, excess in slow))
            if not claim.is_symptom:
                yield _first(run, worst, claim, _usual(run, firsts))


def _spans(saves: list[Save]) -> Spans:
    return intervals([(save.start or 0, save.duration or 0) for save in saves])


def _usual(run: Run, firsts: dict[tuple[int, str], Save]) -> float | None:
    first_ids = set(map(id, firsts.values()))
    later = [_own_seconds(run, save) for save in run.saves if id(save) not in first_ids]
    known = [seconds for seconds in later if seconds is not None]
    return median(known) if known else None


def _many_calls(save: Save) -> bool:
    end = save.detail
    return bool(end and end.first_calls >= _MANY_CALLS and end.call_ns > end.duration_ns / 2)


def _excess(run: Run, save: Save, firsts: dict[tuple[int, str], Save]) -> float:
    seconds, usual = _own_seconds(run, save) or 0, _usual(run, firsts)
    if usual is None and save.detail and _many_calls(save):
        usual = seconds - save.detail.call_ns / 1e9  # no later save, so estimate from the calls
    return seconds - usual if usual is not None and seconds >= _DWARFS * usual else 0


def _first(run: Run, save: Save, claim: Claim, usual: float | None) -> Cause:
    seconds, end = _own_seconds(run, save) or 0, save.detail
    took = f"{'at most ' if save.basis == 'bounded' else ''}{units.duration(seconds)}"
    summary = f"The first {save.kind} took {took}"
    evidence = f"Later ones take {units.duration(usual)}." if usual else "It is the only one."
    fix = Fix(
        "Record the run to see the calls and the Python stacks inside the save.",
        record_command(run),
    )
    if end and end.call_count:
        evidence += (
            f" It made {units.counted(end.call_count, 'session.run call')}"
            f"{f' from {end.caller}' if end.caller else ''}, which took "
            f"{units.duration(end.call_ns / 1e9)}; {end.first_calls:,} had fetches that the "
            "session had not seen."
        )
    if end and _many_calls(save):
        summary += ": TensorFlow optimises the whole graph for each new set of fetches"
        fix = for_many_calls(run, save, end)
    elif save.basis == "measured":
        if found := culprit(samples_of(run, save)):
            share = units.percent(found.share)
            evidence += f" Python spent {share} of the time in {found.function}."
        evidence, fix = f"{evidence} This is paid once per process.", Fix()
    index = run.saves.index(save)
    start = run.seconds(save.start or run.start)
    return Cause(
        subject=save.api or "checkpoint",
        summary=summary + ".",
        claim=claim,
        severity="fault" if claim.seconds >= (1 if _many_calls(save) else ONCE_S) else "info",
        where=save.where,
        evidence=evidence,
        focus=Focus("saves", start, start + (save.duration or 0) / 1e9, save=index),
        fix=fix,
    )


def _own_seconds(run: Run, save: Save) -> float | None:
    """How long a save blocked training. An upper bound counts only if it is mostly the save."""
    if save.duration is None or save.start is None or (save.detail and save.detail.background):
        return None
    if save.basis == "measured":
        return save.duration / 1e9
    before = run.main_steps.filter(save.start + typical_step(run) / 2 >= END).tail(1)
    last = before.select(col.number + col.count - 1).to_series()
    if not len(before) or save.step is None:
        return None
    # The steps between the last summary and the save lie inside the bound.
    unlogged = max(save.step - last[0], 0) if save.api is None else 0
    is_in_name = (save.path or "").endswith(f"-{save.step}")
    if before["count"][0] > 1 and save.step == last[0] and not is_in_name:
        return None  # the save's step number is only the last summary's
    seconds = (save.duration - unlogged * typical_step(run)) / 1e9
    return seconds if seconds > save.duration / 2e9 else None


def save_overhead(run: Run, books: Books) -> Iterator[Cause]:
    """Saves take a large share of the run."""
    timed = [(save, _own_seconds(run, save)) for save in run.saves if save.kind == "save"]
    saves = [save for save, seconds in timed if seconds is not None]
    durations = [seconds for _, seconds in timed if seconds is not None]
    if len(saves) < 2:
        return
    # Waiting for the part that runs in the background holds up training too.
    waits = run.records(records.SaveWait)
    waited = sum(wait.duration_ns for wait in waits) / 1e9
    each = median(durations[1:]) + waited / len(saves)
    total = sum(durations[1:]) + min(durations[0], median(durations[1:])) + waited
    claim = books.take(col.part == "saves", joined(_spans(saves), record_spans(waits)), most=total)
    training = max(training_seconds(run) - books.take(col.part == "saves").wanted, 0)
    training += books.take((col.part == "saves") & ~col.is_training).wanted
    if claim.share < 2 * _AIM:
        return
    steps = known_steps(run)
    every = max(steps / len(saves), 1)
    wanted = _round_up(each * (1 - _AIM) / _AIM / max(training / max(steps, 1), 1e-6))
    api = Counter(save.api for save in saves).most_common(1)[0][0]
    size = median_high([save.bytes for save in saves if save.bytes] or [0])
    variables = saves[-1].detail.variables or 0 if saves[-1].detail else 0
    bounded = "at most " if saves[0].basis == "bounded" else ""
    contents = " and ".join(
        [units.size(size)] * bool(size) + [f"{variables:,} variables"] * bool(variables)
    )
    least_s = (MOST if claim.share >= MOST.share else MUCH).seconds
    fix = fixes.of(run).for_frequent_saves(run, api or "", saves[-1].where, wanted, every)
    yield Cause(
        subject=api or "checkpoints",
        summary=f"{len(saves):,} saves took {bounded}{claim}.",
        evidence=f"There is a save for every {units.counted(round(every), 'step')}. A usual one "
        f"takes {bounded}{units.duration(each)}{f' and writes {contents}' if contents else ''}."
        f" The cost is the part above {_AIM:.0%} of the training time.",
        claim=claim,
        severity=info_unless(claim.seconds >= (least_s if len(saves) >= _MANY_SAVES else ONCE_S)),
        focus=Focus("saves"),
        fix=fix._replace(saves=max(1 - _AIM / (1 - _AIM) * training / claim.seconds, 0)),
    )


def _round_up(steps: float) -> int:
    """Rounds up to two significant digits."""
    unit: int = 10 ** max(len(str(math.ceil(steps))) - 2, 0)
    return math.ceil(steps / unit) * unit
