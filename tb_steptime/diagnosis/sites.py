"""From rows of the ledger to the user's call that they belong to, and the evidence for it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import polars as pl
from polars import col

from ..analysis.stacks import frames_of, place_of
from ..analysis.steps import intervals
from ..ledger.activities import doing
from ..ledger.build import ledger
from ..ledger.samples import Spent, by_line, line_texts
from ..model import units
from ..model.records import Frame
from ..store.run import Run, remembered
from .claims import Books, Claim

GAP, IN_FIT = col.during == "gap", col.is_in_fit
COMPUTE = (col.part == "compute") & col.is_training
_KEY = pl.concat_str(col("where", "function", "stack", "callback").fill_null(""), separator="\n")
_FRAMEWORK = re.compile(r"(torch|tensorflow\w*|(tf_)?keras|jax\w*|flax|optax)/")
_TRAINER = re.compile(r"(\w*lightning\w*|torchmetrics|transformers|accelerate)/")
_NOT_AN_OP = re.compile(r"(np|numpy|time|os|gc|re|json|random|math|pickle|cv2)\.|(print|sorted)$")
_MODEL_CODE = re.compile(r"(^|\.)(forward|call|__call__)$")
_MOST_SITES = 4
_GROWS = 1.8


@remembered
def _lines(run: Run) -> dict[str, tuple[Spent, list[Frame]]]:
    """Each distinct stack of the run. Older logs have only the user's innermost frame."""
    rows = ledger(run).rows.drop_nulls("where").with_columns(key=_KEY).unique("key")
    found = {}
    for key, *fields in rows.select("key", *Spent._fields).iter_rows():
        one = Spent(*fields)
        file, _, line = (one.where or "").rpartition(":")
        own = one.function or "", file, int(line) if line.isdecimal() else None, True
        found[key] = one, frames_of(run, one) or [own]
    return found


@remembered
def _loops(run: Run) -> set[str]:
    """The user's functions that the training loop is in."""
    is_step = col.during.eq_missing(run.kind) & col.activity.is_in(["ops", "backward", "updating"])
    keys = ledger(run).rows.drop_nulls("where").filter(is_step).select(_KEY.unique()).to_series()
    return {"<module>", "main", *(f[0] for key in keys for f in _lines(run)[key][1] if f[3])}


def heaviest(books: Books, rows: pl.Expr) -> Iterator[pl.Expr]:
    """Divides rows by call site: a function that the loop calls, or a line of the loop itself."""
    claim = books.take(rows)
    if not claim.seconds:
        return
    run, sites = claim.run, {}
    for key, (one, frames) in _lines(run).items():
        called = (f"{f[1]} {f[0]}" for f in frames if f[3] and f[0] not in _loops(run))
        outer = next((name for name in called if not name.endswith(">")), None)
        sites[key] = outer or f"{one.where} {one.callback}"
    site = _KEY.replace_strict(sites, default="", return_dtype=pl.String)
    sums = claim.rows.group_by(site=site).agg(pl.sum("seconds")).sort(-col.seconds, "site")
    for found in sums["site"][:_MOST_SITES]:
        yield rows & (site == found)


def _below(frames: list[Frame]) -> list[Frame]:
    return frames[max((at for at, frame in enumerate(frames) if frame[3]), default=-1) + 1 :]


def no_op(run: Run, or_unknown: bool = False) -> pl.Expr:
    """The rows that run no op of the framework. Of the user's own frame or a trainer's, that
    may be unknown."""

    def holds(one: Spent, frames: list[Frame]) -> bool:
        if below := [frame for frame in _below(frames) if frame[1]]:  # a native call has no file
            files = [frame[1] for frame in below]
            is_trainers = not or_unknown and any(map(_TRAINER.match, files))
            return not is_trainers and not any(map(_FRAMEWORK.match, files))
        return bool(one.stack) and (or_unknown or bool(_NOT_AN_OP.match(one.call or "")))

    return _KEY.is_in([key for key, line in _lines(run).items() if holds(*line)])


def name(run: Run, top: Spent) -> str:
    if top.is_in_fit:
        return "the progress bar" if top.activity == "progress" else top.callback or "Python"
    is_loop = top.function in _loops(run) or (top.function or "").endswith(">")
    return ((top.call or top.where) if is_loop else top.function) or "Python"


def caller(claim: Claim) -> str | None:
    """The user's heaviest line, where time in the model's own code counts for its caller."""
    seconds: Counter[str] = Counter()
    for key, spent in claim.rows.drop_nulls("where").select(_KEY, "seconds").iter_rows():
        users = [frame for frame in _lines(claim.run)[key][1] if frame[3]]
        ends = (at for at, frame in enumerate(users) if at and _MODEL_CODE.search(frame[0]))
        seconds[place_of(users[next(ends, 0) - 1])] += spent if users else 0
    return max(seconds, key=seconds.__getitem__, default=None)


def loop_line(claim: Claim) -> str | None:
    """The heaviest line of the training loop itself, with all that it calls."""
    seconds: Counter[str] = Counter()
    for key, spent in claim.rows.drop_nulls("where").select(_KEY, "seconds").iter_rows():
        frames = _lines(claim.run)[key][1]
        inside = [frame for frame in frames if frame[3] and frame[0] in _loops(claim.run)]
        seconds[place_of((inside or frames)[-1])] += spent
    return max(seconds, key=seconds.__getitem__, default=None)


def evidence(claim: Claim) -> str:
    """Where the samples of a claim are: the line, its call, and the hot function below that."""
    top = claim.top(rows=col.where.is_not_null())
    if top is None:
        return ""
    text = None if top.is_in_fit else line_texts(claim.run).get(top.where or "")
    found = (
        f"By the stack samples, {units.percent(top.seconds / claim.seconds)} of it is at "
        f"{top.where}{f', `{text}`' if text else ''}: {doing(top)}"
    )
    if top.call and top.call not in found and not top.is_in_fit:
        found += f", in `{top.call}`"
    inclusive: Counter[tuple[int, str]] = Counter()
    for one in by_line(claim.rows.filter(col.where.eq_missing(top.where))):
        for depth, frame in enumerate(_below(frames_of(claim.run, one))):
            inclusive[depth, f"`{frame[0]}`" + f" ({frame[1]})" * bool(frame[1])] += one.seconds  # type: ignore[assignment]
    hot = [key for key, seconds in inclusive.items() if seconds > top.seconds / 2 and key[0]]
    found += f", and mostly below that in {max(hot)[1]}" if hot else ""
    if top.callback not in (None, top.function) and top.callback not in found:
        found += f", under the callback `{top.callback}`"
    return f"{found}.{growth(claim)}"


def growth(claim: Claim) -> str:
    """A sentence, if the claim takes far more of a step at the end than at the start."""
    starts = claim.run.main_steps.filter(warmup=False)["start"]
    count, books = len(starts) // 3, ledger(claim.run)
    if count < 4:
        return ""
    early, late = (
        float(claim.taken @ books.share_of_rows(books.seconds * books.inside(spans), books.seconds))
        for a, b in ((starts[0], starts[count]), (starts[-count - 1], starts[-1]))
        for spans in [intervals([(a, b - a)])]
    )
    if not 0 < _GROWS * early < late:
        return ""
    return (
        f" It grows: from {units.duration(early / count)} a step in the first third of the steps "
        f"to {units.duration(late / count)} in the last."
    )
