"""One of the user's lines, or one activity, that takes much of the time in the stack samples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ..analysis import layers
from ..analysis.steps import intervals, known_steps, paced, record_spans, spans_of
from ..frameworks import remedies as fixes
from ..frameworks.tensorflow.remedies.summaries import for_summaries_in_step
from ..frameworks.torch.remedies import autograd
from ..ledger.activities import doing
from ..ledger.samples import Spent, has_lines, heaviest, line_texts, spent, spent_in, total
from ..model import records, units
from ..model.intervals import without
from ..model.rows import ROW_OF_CATEGORY
from ..remedies.facts import options
from ..remedies.fix import rarer_by
from ..store.run import Run
from ..store.schemas import END
from .cost import (
    WORTH_TELLING,
    Cost,
    graded,
    in_steps,
    of_training,
    spent_working,
    working_seconds,
    working_spans,
)
from .finding import Cause, Finding, Focus, explained

_RAREST = 100
_ONCE_S = 10
_MANY_EPOCHS = 50  # with fewer epochs, the overhead is a fixed cost of a short run
_GAP_SHARE = 0.2
_UNSEEN_SHARE = 0.6  # for gaps that no sample caught, which any loop of tiny steps has
_MANY_PASSES = 50
_OTHER_RULES = ("summaries", "converting", "iterator", "compiling", "input", "importing")
_ONCE_SHARE = 0.2
_ONCE_WORTH_TELLING = 2


def anomaly_detection(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Autograd's anomaly detection is left on."""
    switches = options(run, "detect_anomaly")
    checking = total(one for one in spent_working(run) if one.activity == "checking")
    if not switches or checking < WORTH_TELLING:
        return
    cost = graded(run, checking, least_share=0.1, least_s=1)
    yield Cause(
        subject="anomaly detection",
        summary=f"Anomaly detection is on, which costs at least {cost} of the training time.",
        cost=cost,
        evidence="That is the time spent storing a Python stack for each op, according to the "
        "stack samples. Anomaly detection also checks every gradient for NaN, which is not "
        "counted.",
        fix=autograd.for_anomaly_detection(run, switches[-1]),
    )


def summaries(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Making and writing summaries takes a large share of the run."""
    # A callback's last summaries come after the last step.
    sampled = list(filter(_writes_summaries, spent(run)))
    rows = [row for row in layers.table(run).rows if row.name == ROW_OF_CATEGORY["summary"]]
    inside = in_steps(run, sum(row.wall_us for row in rows))
    seconds = inside + total(sampled)
    cost = graded(run, seconds, least_share=0.2, least_s=2)
    if cost.is_small or not run.kind:
        return
    factor = min(rarer_by(seconds, working_seconds(run) - seconds), _RAREST)
    if inside > total(sampled):
        subject, fix = "summary ops", for_summaries_in_step(run)
        evidence = (
            "They are computed in the training step; the time is extrapolated from the traced "
            "steps."
        )
    else:
        top = heaviest(sampled, lambda one: one._replace(seconds=0, detail=None)) or sampled[0]
        subject = top.callback or top.call or "summaries"
        fix = fixes.of(run).for_summaries(run, top, factor)
        evidence = f"Most of it is in `{subject}`, according to the stack samples."
    yield Cause(
        subject=subject,
        summary=f"Summaries take {cost} of the training time.",
        cost=cost,
        evidence=evidence,
        focus=Focus("layers" if subject == "summary ops" else "code"),
        fix=fix,
    )


def _writes_summaries(one: Spent) -> bool:
    is_set_up = one.callback.endswith("on_train_begin") if one.callback else one.is_in_fit
    return (one.activity == "summaries" or one.during == "summary") and not is_set_up


def list_conversion(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Python lists are converted to tensors, element by element."""
    converting = [one for one in spent(run) if one.activity == "converting"]
    where = heaviest(converting, lambda one: one.where)
    function = heaviest(converting, lambda one: one.function)
    # In PyTorch each such line is known to convert arrays, so a function's lines are one cause.
    is_one = run.framework == "torch"
    there = [o for o in converting if o.where == where or (is_one and o.function == function)]
    lines = list(dict.fromkeys(one.where for one in there))
    seconds = total(there)
    in_loop = total(
        one for one in spent_working(run) if one.activity == "converting" and one.where in lines
    )
    least_s = 2 if in_loop > seconds / 2 else _ONCE_S
    cost = graded(run, seconds, 0.2, least_s, whole=working_seconds(run) + seconds - in_loop)
    if cost.is_small or seconds < 2 * WORTH_TELLING:
        return
    of_arrays = (heaviest(there, lambda one: one.detail) or "").endswith("arrays")
    is_only_arrays = of_arrays and "some arrays" not in {one.detail for one in there}
    yield Cause(
        subject=there[0].call or "a list",
        summary=f"Converting a list{' of arrays' * of_arrays} to a tensor takes "
        f"{cost} of the time after start-up.",
        cost=cost,
        where=where,
        evidence="A list is converted one number at a time, and an array in one copy. The time is "
        "from the stack samples.",
        fix=fixes.of(run).for_lists(lines, is_only_arrays),
    )


def epoch_overhead(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """The framework's own work between epochs."""
    ends = record_spans(run.records(records.Epoch))[1]
    steps = run.main_steps
    rows = np.searchsorted(steps["start"].to_numpy(), ends)
    rows = rows[(rows > 0) & (rows < len(steps))]
    (start, end), fit = spans_of(steps), steps["fit"].to_numpy()
    rows = rows[fit[rows] == fit[rows - 1]]
    own = [one for one in spent_in(run, (end[rows - 1], start[rows])) if is_frameworks_own(one)]
    cost = graded(run, total(own), least_share=0.6, least_s=3)
    if cost.seconds < 2 * WORTH_TELLING or cost.share < 0.15:
        return
    is_keras = all(fit.trainer == "keras" for fit in run.records(records.FitBegin))
    whose = "Keras'" if is_keras else "The trainer's"
    factor = min(rarer_by(cost.seconds, working_seconds(run) - cost.seconds), len(ends))
    yield Cause(
        subject="between epochs",
        summary=f"{whose} own work between epochs takes {cost} of the training time.",
        cost=cost.fault_only_if(len(rows) >= _MANY_EPOCHS),
        where=heaviest(own, lambda one: one.where),
        evidence=f"That is {units.duration(cost.seconds / len(rows))} for each epoch of "
        f"{units.counted(round(known_steps(run) / len(ends)), 'step')}, to end an iterator, create "
        "the next one and reset the metrics.",
        fix=fixes.of(run).for_short_epochs(factor),
    )


def is_frameworks_own(one: Spent) -> bool:
    is_other = one.activity in ("summaries", "progress", "tracing", "input", "reading", "slicing")
    return one.during == "gap" and one.is_in_fit and not (one.callback or one.loop or is_other)


def python_gap(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Time goes to Python between steps."""
    if not run.recorded or len(run.main_steps) < 2:
        return
    if any(process.waited.get(run.kind or "") == "never" for process in run.main_processes):
        return  # the gaps may be waits for the device
    loops = run.main_steps.group_by("process", "model").agg(first=END.min(), last=END.max())
    training = without(
        (loops["first"].to_numpy(), loops["last"].to_numpy()),
        record_spans(run.records(records.Compile)),
    )
    gaps = [one for one in spent_in(run, training) if one.during == "gap"]
    growths = run.records(records.Growth) if explained(earlier, "graph-growth") else []
    growing = {one.where for one in growths}
    mine = [
        one for one in gaps if _is_suspect(one) and (one.where not in growing or one.where is None)
    ]
    if any(one.id == "call-setup" and one.severity == "fault" for one in earlier):
        mine = [one for one in mine if one.activity != "building"]
    if not explained(earlier, "iterator-restarts", "worker-restarts"):  # short, whole passes
        passes = Counter(
            one.where for one in run.records(records.Iterator) if one.called == "__iter__"
        )
        mine += [
            one for one in gaps if one.activity == "iterator" and passes[one.where] >= _MANY_PASSES
        ]
    suspect = heaviest(mine, _suspect)
    blamed = [one for one in mine if _suspect(one) == suspect]
    seconds = total(blamed) - (_grown(run) if growing else 0)
    if blamed and blamed[0].where is None:  # another rule may have counted this unsampled time
        seconds -= explained(earlier, "call-setup", "evaluation-overhead", "iterator-restarts")
    cost = of_training(run, seconds, _GAP_SHARE)
    if cost.is_small:
        return
    where = heaviest(blamed, lambda one: one.where)
    top = next(one for one in blamed if one.where == where)
    subject, text = _subject(top), line_texts(run).get(where or "")
    evidence = (
        f"{units.duration(total(gaps))} passed between steps, outside any save: "
        f"{units.duration(total(gaps) / known_steps(run))} per step."
    )
    if where:
        evidence += (
            f" {units.percent(total(blamed) / total(gaps))} of that is in `{subject}`, according "
            "to the stack samples"
        )
        if top.callback not in (None, subject):
            evidence += f", under the callback `{top.callback}`"
        evidence += f", mostly at `{text}`" if text and not top.is_in_fit else ""
        evidence += f" ({doing(top)})." if top.activity != "python" and not top.is_in_fit else "."
    least_share = _GAP_SHARE if where or not has_lines(run) else _UNSEEN_SHARE
    yield Cause(
        subject=subject,
        summary=f"`{subject}` takes {units.duration(seconds)} between steps, "
        f"{units.percent(cost.share)} of the training time.",
        cost=of_training(run, seconds, least_share, least_s=2),
        where=where,
        evidence=evidence,
        fix=fixes.of(run).for_gap(top, subject),
    )


def _is_suspect(one: Spent) -> bool:
    if one.is_in_fit:
        return one.activity == "progress" or bool(one.callback and one.activity != "summaries")
    is_frameworks = (one.loop and one.call) or (one.activity == "loop" and not one.callback)
    return one.activity not in _OTHER_RULES and not is_frameworks


def _is_main(one: Spent) -> bool:
    return one.function in ("<module>", "main")


def _suspect(one: Spent) -> tuple[str | None, str | None]:
    """The key to group samples by: the function, or in a script's main loop, the line."""
    if one.is_in_fit:
        return _subject(one), None
    return one.function, one.where if _is_main(one) else (one.where or "").rpartition(":")[0]


def _subject(one: Spent) -> str:
    if one.is_in_fit:
        return "the progress bar" if one.activity == "progress" else one.callback or "Python"
    return ((one.call or one.where) if _is_main(one) else one.function) or "Python"


def _grown(run: Run) -> float:
    """The gap time above the early gaps' level, in seconds. A growing graph explains that part."""
    steps = paced(run).drop_nulls("period")
    gaps = (steps["period"] - steps["duration"]).to_numpy()
    early = np.median(gaps[: len(gaps) // 16 + 1]) if len(gaps) else 0
    return float(np.maximum(gaps - early, 0).sum()) / 1e9


def slow_line(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """One line before or after training takes much of the run. A one-time cost is not a fault."""
    outside = without(intervals([(run.start, run.end - run.start)]), working_spans(run))
    told = {one.where for one in earlier if one.id in ("list-conversion", "slow-first-save")}
    found = [
        one
        for one in spent_in(run, outside)
        if one.where and one.where not in told and one.activity != "importing"
    ]
    where = heaviest(found, lambda one: one.where)
    there = [one for one in found if one.where == where]
    cost = Cost(total(there), share=total(there) / max(run.seconds(run.end), 1e-9))
    if cost.seconds >= _ONCE_WORTH_TELLING and cost.share >= _ONCE_SHARE:
        text, top = line_texts(run).get(where or ""), there[0]
        subject = top.function if top.function not in ("<module>", "main") else top.call
        yield Cause(
            subject=subject or where or "",
            summary=f"Outside of training, {where} takes {cost} of the run: "
            f"{'saving or loading' if top.during == 'save' else doing(top)}.",
            cost=cost,
            where=where,
            evidence=(f"The line is `{text}`. " if text else "") + "This is paid once per run.",
        )
