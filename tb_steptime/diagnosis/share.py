"""Share: one line, or one activity, takes much of the run and is not the model's compute."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from polars import col

from ..analysis import layers
from ..analysis.rounds import evaluations
from ..analysis.steps import known_steps, record_spans, spans_of
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies.summaries import for_summaries_in_step
from ..frameworks.torch.remedies import autograd
from ..ledger.activities import doing
from ..ledger.build import FETCHING, TRAINING, ledger, training_seconds
from ..ledger.samples import Spent, has_lines
from ..model import records, units
from ..model.intervals import covered, length, without
from ..model.rows import ROW_OF_CATEGORY
from ..remedies import general
from ..remedies.facts import options
from ..remedies.fix import Fix, rarer_by
from ..store.run import Run
from . import sites
from .bars import MOST, MUCH
from .claims import Books, Claim
from .finding import Cause, Find, Focus, info_unless
from .heavy import in_ops
from .sites import GAP, IN_FIT

_RAREST = 100
_MANY_EPOCHS = 50  # with fewer epochs, the overhead is a fixed cost of a short run
_PLAYING = 0.75  # an environment may well take most of an agent's time
_ONCE_SHARE, _ONCE_S = 0.2, 2
_WRITES = ((col.activity == "summaries") | (col.during == "summary")) & (
    col.is_training | ~col.callback.str.ends_with("on_train_begin").fill_null(IN_FIT)
)
FRAMEWORKS_OWN = (
    GAP
    & IN_FIT
    & col.callback.is_null()
    & col.loop.is_null()
    & ~col.activity.is_in(["summaries", "progress", "tracing", *FETCHING])
)
_USERS_OWN = (
    GAP & col.part.is_in(["python", "collection"]) & TRAINING & (col.activity != "importing")
) & pl.when(IN_FIT).then((col.activity == "progress") | col.callback.is_not_null()).otherwise(
    ~(col.loop.is_not_null() & col.call.is_not_null())
    & ~((col.activity == "loop") & col.callback.is_null())
)


def of(what: str, activity: str, fix: Callable[[Run, Claim, Spent], Fix], apart: bool) -> Find:
    """Finds an activity of the stack samples: at each call site `apart`, or at all together."""

    def find(run: Run, books: Books) -> Iterator[Cause]:
        # At one site, the garbage that it makes is a part of its cost.
        is_mine = col.activity.is_in([activity, "collecting"] if apart else [activity])
        rows = is_mine & (TRAINING | (activity == "converting"))
        if activity == "copying":  # inside a step, the framework's copies are the model's work
            rows &= col.during.ne_missing(run.kind) | sites.no_op(run)
        for site in sites.heaviest(books, rows) if apart else [rows]:
            claim = books.take(site)
            top = claim.top(rows=col.activity == activity)
            if top and top.seconds > claim.seconds / 10:
                yield Cause(
                    subject=(top.call or top.where or "") if apart else what.lower(),
                    summary=f"{what} takes {claim}.",
                    evidence=sites.evidence(claim),
                    claim=claim,
                    where=top.where,
                    fix=fix(run, claim, top),
                )

    return find


def for_anomalies(run: Run, claim: Claim, top: Spent) -> Fix:
    switches = options(run, "detect_anomaly")
    return autograd.for_anomaly_detection(run, switches[-1]) if switches else Fix()


def for_conversion(run: Run, claim: Claim, top: Spent) -> Fix:
    if top.detail == "tolist":
        return Fix(f"Keep the data at {top.where} in its array or tensor, and work on it there.")
    if top.detail in ("values", "list"):
        return general.for_lists([top.where], of_arrays=False)
    rows = claim.rows.filter(activity="converting")
    rows = rows.sort(col.where.ne_missing(top.where), maintain_order=True)
    lines = rows["where"].unique(maintain_order=True).to_list()
    return fixes.of(run).for_lists(lines, set(rows["detail"]) == {"arrays"})


def for_collection(run: Run, claim: Claim, top: Spent) -> Fix:
    if top.detail is None:
        return Fix(
            f"Remove the collection at {top.where}, or run it once in an epoch. Tensors are freed "
            "without it, unless they are in a reference cycle."
        )
    return Fix(
        "A full collection visits every Python object. Call `gc.freeze()` once the data and the "
        "model are loaded, so that it skips those.",
        "gc.freeze()",
    )


def for_copies(run: Run, claim: Claim, top: Spent) -> Fix:
    if (top.call or "").rpartition(".")[2] in ("copy", "deepcopy", "clone"):
        return Fix(f"At {top.where}, copy only what is used, or nothing if it is only read.")
    if sites.growth(claim):
        return Fix(f"At {top.where}, collect the pieces in a list, and join them once at the end.")
    return Fix()


def summaries(run: Run, books: Books) -> Iterator[Cause]:
    """Loggers and progress bars are one cost, if both have a real part in it."""
    rows = [row for row in layers.table(run).rows if row.name == ROW_OF_CATEGORY["summary"]]
    sampled = books.take(_WRITES)
    claim = in_ops(sampled, sum(row.wall_us for row in rows))
    if not claim.seconds or not run.kind:
        return
    top = sampled.top("where", "callback", "call")
    if top is None or claim.seconds > 2 * sampled.seconds:
        subject, fix, panel = "summary ops", for_summaries_in_step(run), Focus("layers")
        evidence = "They are computed in the step; the time is extrapolated from the traced steps."
    else:
        factor = min(rarer_by(claim.seconds, training_seconds(run) - claim.seconds), _RAREST)
        subject, panel = top.callback or top.call or "summaries", Focus("code")
        fix, evidence = fixes.of(run).for_summaries(run, top, factor), sites.evidence(sampled)
    what, both = "Summaries", claim.take((col.activity == "progress") & TRAINING)
    if 0.1 < (bar := both.seconds - claim.seconds) / claim.seconds < 3:
        what, claim = "Summaries and the progress bar", both
        evidence += f" The progress bar takes {units.duration(bar)}."
    yield Cause(
        subject=subject,
        summary=f"{what} take {claim}.",
        evidence=evidence,
        claim=claim,
        focus=panel,
        fix=fix,
    )


def evaluation(run: Run, books: Books) -> Iterator[Cause]:
    start, end = evaluations(run)
    if len(start) < 2:
        return
    # The first round compiles, the last may include a final test, and any may stall.
    usual = np.full(len(start), 3 * np.median((end - start)[1:]))
    usual[[0, -1]] /= 3
    rounds = np.maximum(start, end - usual.astype(np.int64)), end
    claim, count = books.take(col.part != "saves", rounds), len(start)
    top = claim.top(rows=col.where.is_not_null())
    where, is_in_fit = sites.caller(claim), bool(top and top.is_in_fit)
    validations = [one for one in run.records(records.Loop) if (one.called or "").startswith("fit")]
    if sum(one.duration_ns for one in validations) > length(rounds) / 2:
        where, is_in_fit = validations[-1].where, True  # even if a generator takes the time
    for begun in run.records(records.FitBegin):  # a trainer's validation is not a separate call
        if begun.trainer != "keras" and begun.start < start[0]:
            where, is_in_fit = begun.where, True
    inside = covered(*spans_of(run.steps), start, end) > 0
    steps = run.steps.filter(inside, col.kind != "input")
    work = float(np.median(steps["duration"])) * len(steps) / count / 1e9 if len(steps) else 0
    evidence = (
        f"One runs after every {units.counted(round(known_steps(run) / count), 'training step')}. "
        f"Each takes {units.duration(claim.seconds / count)}, for "
        f"{units.counted(round(int(steps['count'].sum()) / count), 'step')}"
    )
    if work < claim.seconds / count / 2:
        evidence += f" of only {units.duration(work)} in all"
    fit = next((one for one in run.records(records.FitBegin) if one.where == where), None)
    factor = rarer_by(claim.seconds, training_seconds(run) - length((start, end)) / 1e9)
    factor = min(factor, max(count // 3, 2))
    subject = "validation" if is_in_fit else "evaluation"
    yield Cause(
        subject=subject,
        summary=f"{count:,} {subject}s take {claim}.",
        evidence=f"{evidence}.",
        claim=claim,
        where=where,
        fix=fixes.of(run).for_evaluation(run, where, fit if is_in_fit else None, factor),
    )


def between_epochs(run: Run, books: Books) -> Iterator[Cause]:
    ends, steps = record_spans(run.records(records.Epoch))[1], run.main_steps
    rows = np.searchsorted(steps["start"].to_numpy(), ends)
    rows = rows[(rows > 0) & (rows < len(steps))]
    (start, end), fit = spans_of(steps), steps["fit"].to_numpy()
    rows = rows[fit[rows] == fit[rows - 1]]
    claim = books.take(FRAMEWORKS_OWN, (end[rows - 1], start[rows]))
    if top := claim.top():
        factor = min(rarer_by(claim.seconds, training_seconds(run) - claim.seconds), len(ends))
        yield Cause(
            subject="between epochs",
            summary=f"The trainer's own work between epochs takes {claim}.",
            evidence=f"That is {units.duration(claim.seconds / len(rows))} for each epoch of "
            f"{units.counted(round(known_steps(run) / len(ends)), 'step')}.",
            claim=claim,
            severity=info_unless(len(rows) >= _MANY_EPOCHS),
            where=top.where,
            fix=fixes.of(run).for_short_epochs(factor),
        )


def between_steps(run: Run, books: Books) -> Iterator[Cause]:
    """Any call of the user's between the steps, whatever it does. Then all the rest together."""
    if any(process.waited.get(run.kind or "") == "never" for process in run.main_processes):
        return  # the gaps may be waits for the device
    loops = run.main_steps.group_by("process", "model").agg(
        pl.min("start"), duration=pl.max("start") - pl.min("start")
    )
    # What the framework does around a step, in the call that runs it, is not the user's.
    stepping = ledger(run).rows.filter(~GAP, activity="ops")["where"].unique().to_list()
    is_around = col.where.is_in(stepping) & col.activity.is_in(["iterator", "building", "metrics"])
    spans, rows = spans_of(loops), _USERS_OWN & ~is_around.fill_null(False)
    for site in sites.heaviest(books, rows & col.where.is_not_null()):
        claim = books.take(site, spans)
        if claim.share >= MUCH.share / 2 and (top := claim.top("where", "callback")):
            is_playing = books.take(site & (col.part == "collection")).seconds > claim.seconds / 2
            subject = sites.name(claim)
            when = "as data is collected" if is_playing else "between the steps"
            yield Cause(
                subject=subject,
                summary=f"`{subject}` runs {when}, and takes {claim}.",
                evidence=sites.evidence(claim),
                claim=claim,
                severity=info_unless(not is_playing or claim.share >= _PLAYING),
                where=top.where,
                fix=fixes.of(run).for_gap(top),
            )
    claim = books.take(rows & (col.part == "python"), without(spans, evaluations(run)))
    top = claim.top()
    if top and claim.share >= (MOST if has_lines(run) else MUCH).share:
        yield Cause(
            subject="Python",
            summary=f"Python between the steps takes {claim}, and no one call explains it.",
            evidence=f"That is {units.duration(claim.seconds / known_steps(run))} in each step. "
            + sites.evidence(claim),
            claim=claim,
            severity=info_unless(claim.seconds >= MUCH.seconds),
            where=top.where,
            fix=Fix() if top.where else fixes.of(run).for_gap(top),
        )


def once(run: Run, books: Books) -> Iterator[Cause]:
    rows = ~col.is_training & col.where.is_not_null() & (col.activity != "importing")
    top = books.take(rows).top()
    if top and top.seconds >= max(_ONCE_S, _ONCE_SHARE * run.seconds(run.end)):
        claim = books.take(rows & col.where.eq_missing(top.where))
        yield Cause(
            subject=sites.name(claim),
            summary=f"Outside of training, {top.where} takes {units.duration(top.seconds)}, "
            f"{units.percent(top.seconds / run.seconds(run.end))} of the run: "
            f"{'saving or loading' if top.during == 'save' else doing(top)}.",
            evidence=f"{sites.evidence(claim)} This is paid once per run.",
            claim=claim,
            where=top.where,
        )
