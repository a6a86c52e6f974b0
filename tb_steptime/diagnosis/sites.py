"""From rows of the ledger to the user's call that they belong to, and the evidence for it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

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
_SAMPLED = col("where", "function", "stack", "callback", "activity", "call")
_KEY = pl.concat_str(_SAMPLED.fill_null(""), separator="\n")
_FRAMEWORK = re.compile(r"(torch|tensorflow\w*|(tf_)?keras|jax\w*|flax|optax)/")
_TRAINER = re.compile(r"(\w*lightning\w*|torchmetrics|transformers|accelerate)/")
_NOT_AN_OP = re.compile(r"(np|numpy|time|os|gc|re|json|random|math|pickle|cv2)\.|(print|sorted)$")
_CALLED_BY_THE_LOOP = ("ops", "backward", "updating")
_MOST_SITES = 4
_HOLDS = 0.8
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
def _of_steps(run: Run) -> list[list[Frame]]:
    """The stacks from which the steps are run, without any of the model's own code."""
    rows = ledger(run).rows.drop_nulls("where").filter(col.during.eq_missing(run.kind))
    found = [_lines(run)[key] for key in rows.select(_KEY.unique()).to_series()]
    names = [[frame[0] for frame in frames] for one, frames in found if one.stack]
    levels = zip(*names, strict=False) if len(names) > 1 else ()
    common = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return [
        frames if one.activity in _CALLED_BY_THE_LOOP else frames[:common] for one, frames in found
    ]


@remembered
def _loops(run: Run) -> set[str]:
    """The user's functions that the training loop is in."""
    return {"<module>", "main", *(f[0] for frames in _of_steps(run) for f in frames if f[3])}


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
    """The rows that run no op of the framework.

    In the user's own frame, or a trainer's, that may be unknown.
    """

    def holds(one: Spent, frames: list[Frame]) -> bool:
        if below := [frame for frame in _below(frames) if frame[1]]:  # a native call has no file
            files = [frame[1] for frame in below]
            is_trainers = not or_unknown and any(map(_TRAINER.match, files))
            return not is_trainers and not any(map(_FRAMEWORK.match, files))
        return bool(one.stack) and (or_unknown or bool(_NOT_AN_OP.match(one.call or "")))

    def keys() -> list[str]:
        return [key for key, line in _lines(run).items() if holds(*line)]

    return _KEY.is_in(run.remember((no_op, or_unknown), keys))


def name(claim: Claim) -> str:
    """The user's innermost function that holds most of a claim, or else the loop's own call."""
    inclusive: dict[tuple[int, str], float] = defaultdict(float)
    for frames, seconds in _stacks(claim):
        for depth, (function, _, _, is_users) in enumerate(frames):
            if is_users and function not in _loops(claim.run) and not function.endswith(">"):
                inclusive[depth, function] += seconds
    top = claim.top("where", "callback") or Spent(0, "gap")
    if top.is_in_fit:
        return (
            "the progress bar" if top.activity == "progress" else top.callback or top.call or "fit"
        )
    holding = [key for key, seconds in inclusive.items() if seconds >= _HOLDS * claim.seconds]
    return max(holding)[1] if holding else top.call or top.where or "Python"


def _stacks(claim: Claim) -> Iterator[tuple[list[Frame], float]]:
    sums = claim.rows.drop_nulls("where").group_by(key=_KEY, maintain_order=True)
    for key, seconds in sums.agg(pl.sum("seconds")).iter_rows():
        yield _lines(claim.run)[key][1], seconds


def caller(claim: Claim) -> str | None:
    """The user's outermost line that leads to a claim and not to the training steps."""
    run, seconds = claim.run, defaultdict[str, float](float)
    shared = {place_of(frame) for frames in _of_steps(run) for frame in frames}
    for frames, spent in _stacks(claim):
        places = [place_of(frame) for frame in frames if frame[3]]
        for place in ([one for one in places if shared and one not in shared] or places[::-1])[:1]:
            seconds[place] += spent
    return max(seconds, key=seconds.__getitem__, default=None)


def evidence(claim: Claim) -> str:
    """Where the samples of a claim are: the line, its call, and the hot function below that."""
    top = claim.top(rows=col.where.is_not_null())
    if top is None:
        return ""
    text = None if top.is_in_fit else line_texts(claim.run).get(top.where or "")
    is_plain = top.activity == "python" or (
        top.activity == "forward" and "Module." not in (top.call or "")
    )
    what = f"calling {top.call}" if is_plain and top.call else doing(top)
    found = (
        f"By the stack samples, {units.percent(top.seconds / claim.seconds)} of it is at "
        f"{top.where}{f', `{text}`' if text else ''}: {what}"
    )
    if top.call and top.call not in found and not top.is_in_fit:
        found += f", in `{top.call}`"
    inclusive: dict[tuple[int, str], float] = defaultdict(float)
    for one in by_line(claim.rows.filter(col.where.eq_missing(top.where))):
        for depth, frame in enumerate(_below(frames_of(claim.run, one))):
            inclusive[depth, f"`{frame[0]}`" + f" ({frame[1]})" * bool(frame[1])] += one.seconds
    hot = [key for key, seconds in inclusive.items() if seconds > top.seconds / 2 and key[0]]
    if hot and not max(hot)[1].startswith(f"`{top.call}`"):
        found += f", and mostly below that in {max(hot)[1]}"
    if top.callback not in (None, top.function) and top.callback not in found:
        found += f", under the callback `{top.callback}`"
    return f"{found}.{growth(claim)}"


def growth(claim: Claim) -> str:
    """A sentence, if the claim takes far longer at the end than at the start.

    It must have grown far more than the rest, since a busy machine slows everything.
    """
    starts = claim.run.main_steps.filter(warmup=False)["start"]
    count, books = len(starts) // 3, ledger(claim.run)
    if count < 4:
        return ""
    thirds = [(starts[0], starts[count]), (starts[-count - 1], starts[-1])]
    early, late = (float(claim.taken @ books.shares(intervals([(a, b - a)]))) for a, b in thirds)
    rest = [
        (last - first) / 1e9 - own for (first, last), own in zip(thirds, (early, late), strict=True)
    ]
    if not 0 < _GROWS * early * max(rest[1] / max(rest[0], 1e-9), 1) < late:
        return ""
    return (
        f" It grows: from {units.duration(early / count)} a step in the first third of the steps "
        f"to {units.duration(late / count)} in the last."
    )
