"""Ranks that hold each other up: one that comes late, or all of them meeting too often."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl
from polars import col

from ..analysis import collectives
from ..analysis.lateness import MODEL, lateness
from ..analysis.steps import spans_of
from ..ledger.activities import doing
from ..ledger.build import BLOCKED, TRAINING, training_seconds
from ..ledger.samples import Spent
from ..model import units
from ..remedies.fix import Fix
from ..store.run import Run
from . import workers
from .bars import MUCH, WORTH_TELLING_S
from .claims import Books, Claim
from .finding import Cause, Focus, info_unless

_MOSTLY = 0.8
_WORTH_TELLING = 0.05
_DOING = {
    "save": "saving",
    "input": "waiting for its batch",
    "eval": "evaluating",
    "predict": "evaluating",
    MODEL: "computing for longer",
}


class _Culprit(NamedTuple):
    name: str
    subject: str
    rank: int | None
    """Set if it is one rank, and always the same."""
    is_steady: bool = True


def straggler(run: Run, books: Books) -> Iterator[Cause]:
    if not collectives.are_recorded(run) and (run.recorded or lateness(run).meetings.is_empty()):
        yield from workers.straggler(run, books)
        return
    meetings, places = lateness(run)
    least = max(_WORTH_TELLING * training_seconds(run), WORTH_TELLING_S * run.recorded) * 1e9
    for (cause,), own in meetings.group_by("cause", maintain_order=True):
        if own["cost"].sum() >= least and cause != "recorder":
            place = places.filter(cause=cause).row(0, named=True) if cause else {}
            yield _late(run, books, own, place)


def _late(run: Run, books: Books, meetings: pl.DataFrame, place: dict[str, str]) -> Cause:
    who, cause, where = _culprit(run, meetings), place.get("cause"), place.get("where")
    is_uneven = not who.is_steady and cause in (MODEL, None)
    if is_uneven:  # the work has to be done by some rank
        meetings = meetings.with_columns(cost="evened")
    elif who.rank is not None and not run.recorded:
        meetings = meetings.filter(rank=who.rank).with_columns(cost="alone")
    claim, steps = _claim(run, books, meetings, place), meetings["step"].n_unique()
    what = ""
    if cause:
        one = Spent(0, place["during"], where, activity=place["activity"], call=place["call"])
        in_own_code = f"calling {one.call}" if one.call else "running your own Python"
        words = _DOING.get(cause) or (in_own_code if cause == where else doing(one))
        what = f", as it is {words}{f' at {where}' if where else ''}"
    is_plural = who.is_steady and who.name.startswith(("Ranks", "The "))
    what = what.replace("it is", "they are", 1).replace(" its ", " their ") if is_plural else what
    last = int(meetings.group_by("rank").agg(pl.sum("cost")).sort("cost", "rank")["rank"][-1])
    delay = units.duration(float(meetings["cost"].sum()) / steps / 1e9)
    evidence = (
        f"In {units.counted(steps, 'step' if run.recorded else 'traced step')}, the other ranks "
        f"wait {delay} more than they would {'with even shares' if is_uneven else 'without it'}. "
    )
    evidence += f"Rank {last} costs the most. " * (who.rank is None)
    if run.recorded:
        evidence += "The waits are timed, and the cause comes from stack samples." * bool(cause)
    else:
        evidence += "Record the job to see the cause and its line."
    cost = claim if claim.outside < claim.seconds / 2 else units.duration(claim.seconds)
    advice = ""
    if is_uneven and cause:
        advice = "Give each rank the same work in a step, as by grouping sequences by length."
    elif cause == MODEL:
        advice = "Check whether it has larger batches, a slower device, or other load beside it."
    return Cause(
        subject=who.subject,
        summary=f"{who.name} come{'s' * (not is_plural)} late{what}. That costs {cost}.",
        evidence=evidence.strip(),
        claim=claim,
        severity=info_unless(not is_uneven or claim.share >= MUCH.share),
        rank=who.rank,
        where=where,
        fix=Fix(advice),
        focus=Focus("ranks"),
        seen_by=collectives.seen_by(run, last) if where and cause != MODEL else None,
    )


def _culprit(run: Run, meetings: pl.DataFrame) -> _Culprit:
    def usual(column: str) -> list[int]:
        each = meetings.explode(column) if column == "late" else meetings
        costs = each.group_by(column).agg(pl.sum("cost"))
        return sorted(costs.filter(col.cost >= _MOSTLY * float(meetings["cost"].sum()))[column])

    late, last = usual("late"), usual("rank")
    machines = {rank: one.born.host for rank, one in run.ranks.items() if one.born}
    costs = Counter[str | None]()
    for rank, cost in meetings["rank", "cost"].iter_rows():
        costs[machines.get(rank)] += cost
    ((machine, cost),) = costs.most_common(1)
    is_one_machine = machine and cost >= _MOSTLY * costs.total() and len({*machines.values()}) > 1
    there = [rank for rank, name in machines.items() if name == machine]
    if is_one_machine and (not last or len(late) > len(there) / 2 > 0.5):
        return _Culprit(f"The {len(there):,} ranks on `{machine}`", machine or "", None)
    if last and (len(late) < 2 or not run.recorded):
        process = run.ranks.get(last[0])
        return _Culprit(f"Rank {last[0]}", process.host if process else f"rank {last[0]}", last[0])
    if len(late) > 1:
        return _Culprit(units.ranks(late).capitalize(), units.ranks(late), None)
    return _Culprit("A rank that changes from step to step", "changing ranks", None, False)


def _claim(run: Run, books: Books, meetings: pl.DataFrame, place: dict[str, str]) -> Claim:
    """The ledger is one rank's. It waits for a late rank, or else is busy with the cause itself."""
    main = next((one.rank for one in run.main_processes if one.rank is not None), -1)
    own = float(meetings.filter(col.late.list.contains(main))["cost"].sum()) / 1e9
    whole = float(meetings["cost"].sum()) / 1e9
    claim = books.take(col.part == "waiting", most=whole - own)
    rows = col.where.eq_missing(place.get("where")) & TRAINING & ~BLOCKED
    claim = claim.take(rows, most=own)
    for more in (TRAINING & col.during.eq_missing(place.get("during")) & ~BLOCKED, TRAINING):
        claim = claim.take(more, most=max(whole - claim.seconds, 0))
    return claim._replace(wanted=0)


def gradient_syncs(run: Run, books: Books) -> Iterator[Cause]:
    """DDP reduces the gradients after each micro-batch, and not only after the last."""
    if not collectives.are_recorded(run):
        return
    main = [one.index for one in run.main_processes]
    rows = collectives.timed(run).filter(col.process.is_in(main), ~col.warmup)
    rows = rows.filter(col.op.cast(pl.String) == collectives.GRADIENTS)
    steps = run.main_steps.filter(col.batches > 1).select("process", step="number")
    rows = rows.join(steps, ["process", "step"], "semi")
    early = rows.filter(~pl.struct("process", "step", "site").is_last_distinct())
    if early.is_empty():
        return
    claim, count = books.take(BLOCKED, spans_of(early)), rows["step"].n_unique()
    where = collectives.entered(run).sites[early["site"].mode().min()].where  # type: ignore[index]
    yield Cause(
        subject="gradients",
        summary=f"Gradients are all-reduced after every micro-batch, which takes {claim}.",
        evidence=f"That is {len(rows) / count:.3g} times in a step, and only the last is needed. "
        "This counts the time that the backward pass waited for them.",
        claim=claim,
        where=where,
        focus=Focus("ranks"),
        fix=Fix(
            "Run the forward and the backward pass of all micro-batches but the last in `with "
            "model.no_sync():`. With Accelerate, use `with accelerator.accumulate(model):`.",
            "with contextlib.nullcontext() if is_last else model.no_sync():\n"
            "    loss_of(model(batch)).backward()",
        ),
    )
