"""Whether an edited script trains as the original does.

Each thing that is compared may differ by as much as the original's two runs do, and further only in
a way that the edit names.

A batch is known by a hash of each row, from up to 1,024 of its values, and the weights by 128
values of up to 128 tensors. Each batch of a loader has its own seed in a trial, so workers can be
shown to give the same batches, though in a real run the draws shift.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from math import dist
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..edits.script import Change
from ..model.units import counted, percent, size
from .running import Seen, Trial

Result = Literal["same", "noise", "intended"]
Values = NDArray[np.float64]

_NOISE = 3  # times the difference between the original's two runs
_ROUNDING = 0.02  # of the distance that the weights have moved
_EARLY = 16  # updates, in which rounding has not yet grown
_CLOSE = 1e-3
_FEW = 0.05  # of a count, which two runs of the original may share by chance
_WORSE = 0.25  # of what the original's loss has gained
_LITTLE_MEMORY = 100e6
_VOUCHING = 0.1  # runs whose weights differ by more can't show an edit to be harmless
_OTHER_MATH: set[Change] = {"draws", "arithmetic"}
_OTHER_DATA: set[Change] = {"draws", "order", "rows"}


class Rejected(Exception):
    """The message is the reason, as a clause."""


class Slight(Rejected):
    """More runs of the original may show it to be noise: it is small, or they are known to vary."""


class Sameness(NamedTuple):
    result: Result
    compared: list[str]


def compare(
    first: Trial, second: Trial, edited: Trial, changes: Collection[Change], is_unproven: bool
) -> Sameness:
    """`is_unproven`: only the trials vouch for the edit, so they must be able to show harm."""
    if len(edited.ranks) != len(first.ranks):
        raise Rejected(f"{len(edited.ranks)} processes train, and not {len(first.ranks)}")
    ranks = list(zip(first.ranks, second.ranks, edited.ranks, strict=False))
    judges = [_Judge(*each, set(changes)) for each in ranks]
    for judge in judges:
        judge.updates()
        judge.model(judge.batches(), is_unproven)
        judge.evaluations()
        judge.memory()
    judges[0].saves(first, second, edited)
    result = max((judge.result for judge in judges), key=get_args(Result).index)
    return Sameness(result, judges[0].compared + [f"on {len(ranks)} ranks"] * (len(ranks) > 1))


class _Judge:
    """Compares one rank: `a` and `again` are the original's runs, and `b` is the edited one."""

    def __init__(self, a: Seen, again: Seen, b: Seen, changes: set[Change]) -> None:
        self._a, self._again, self._b, self._changes = a, again, b, changes
        self.result: Result = "same"
        self.compared: list[str] = []

    def _note(self, text: str, result: Result = "same") -> None:
        self.compared.append(text)
        self.result = max(self.result, result, key=get_args(Result).index)

    def updates(self) -> None:
        a, b, spread = self._a, self._b, abs(self._a.updates - self._again.updates)
        if a.is_whole and self._again.is_whole and not b.is_whole and not spread:
            raise Rejected(f"it goes on after the original's {counted(a.updates, 'update')}")
        if abs(b.updates - a.updates) > _NOISE * spread:
            raise Rejected(f"it makes {counted(b.updates, 'update')}, and not {a.updates:,}")
        if b.updates == a.updates:
            self._note(counted(a.updates, "update"))
        else:
            self._note(f"{b.updates:,} updates for {a.updates:,}", "noise")

    def batches(self) -> bool:
        """Returns whether they came in the same order, as far as they were seen."""
        seen = self._a, self._again, self._b
        source = next((s for s in ("read", "fed") if all(one.rows.get(s) for one in seen)), None)
        if source is None:
            self._note("no batches seen")
            return True
        a, again, b = (np.array(one.rows[source]) for one in seen)
        rounds, rows = "rounding" in self._changes, counted(len(a), "row")
        if np.array_equal(a, b):
            self._note(f"the same {rows}, in order")
            return True
        if abs(len(b) - len(a)) > _NOISE * abs(len(again) - len(a)) and "rows" not in self._changes:
            raise Rejected(f"it trains on {counted(len(b), 'row')}, and not on {len(a):,}")
        if rounds and _are_close(a, b):
            self._note(f"the same {rows}, in order, but for rounding", "intended")
            return True
        kinds, other = (len(np.unique(each)) for each in (a, b))
        if np.array_equal(np.unique(a), np.unique(b)):
            if np.array_equal(a, again) and not self._changes & _OTHER_DATA:
                raise Rejected("it trains on the rows in another order")
            if _orders(b) < 0.7 * min(_orders(a), _orders(again)):
                raise Rejected("its rows are shuffled much less than the original's")
            result: Result = "intended" if np.array_equal(a, again) else "noise"
            self._note(f"the same {rows}, in another order", result)
        elif other < 0.9 * min(kinds, len(np.unique(again))):
            raise Rejected(f"only {other:,} of its rows are distinct, and {kinds:,} were")
        elif not np.array_equal(np.unique(a), np.unique(again)):
            self._note("other rows, as in each run of the original", "noise")
        elif self._means_other_rows(a, b, kinds):
            self._note("other rows, which are as varied", "intended")
        elif self._follows_weights(a, b):
            self._note("the same first rows, and then others, which are as varied", "intended")
        else:
            wrong = (Counter(b.tolist()) - Counter(a.tolist())).total()
            raise Rejected(f"{wrong:,} of its {len(b):,} rows are not the original's")
        return False

    def _means_other_rows(self, a: Values, b: Values, kinds: int) -> bool:
        changes = self._changes
        if "rows" in changes or ("draws" in changes and kinds > 0.6 * len(a)):
            return True  # rows that recur are not drawn at random
        # The trial may have ended within the first epoch.
        return "order" in changes and kinds == len(a) and not self._a.is_whole

    def _follows_weights(self, a: Values, b: Values) -> bool:
        """An agent's data depends on its weights, as does a state that is fed back to a model."""
        early = max(len(a) // 20, 1)
        return bool(self._changes & {"rounding", "arithmetic"}) and _are_close(a[:early], b[:early])

    def model(self, is_in_order: bool, is_unproven: bool) -> None:
        apart, noise = (_distances(self._a, other) for other in (self._b, self._again))
        usual = noise.get(max(apart, default=0), (0, 0))[0]
        if is_unproven and (not apart or usual > _VOUCHING):
            why = "differ too much from run to run" if apart else "were not seen"
            raise Rejected(f"only equal weights could vouch for it, and the original's {why}")
        if not apart:
            self._losses("intended" if self._changes else "same", "no weights seen")
            return
        distance, typical = apart[max(apart)]
        if not np.isfinite(distance):
            raise Rejected("its weights are no longer finite")
        early = apart[max((n for n in apart if n <= _EARLY), default=min(apart))][1]
        text, result = f"weights {percent(distance)} apart", self._cause(is_in_order, early)
        if distance == 0:
            text, result = "the same weights", "same"
        elif distance <= _NOISE * usual:
            text, result = f"{text} ({percent(usual)} between the original's runs)", "noise"
        if result is None:
            kind = Slight if distance <= _ROUNDING or usual else Rejected
            raise kind(f"its weights are {percent(distance)} from the original's")
        if typical > _ROUNDING:
            self._losses(result, text)
        else:
            self._note(text, result)
            self._results()

    def _cause(self, is_in_order: bool, early: float) -> Result | None:
        """Whether what the edit names can account for other weights."""
        changes = self._changes
        is_rounding = "rounding" in changes and early <= _ROUNDING
        has_other_data = changes & _OTHER_DATA and not is_in_order
        return "intended" if is_rounding or has_other_data or changes & _OTHER_MATH else None

    def _losses(self, result: Result, weights: str) -> None:
        """With other weights, the loss must still come as far."""
        seen = self._a, self._again, self._b
        counts = sorted(set.intersection(*(set(one.losses) for one in seen)))
        if not counts:
            raise Rejected(f"nothing shows that it learns as well: {weights}, and no loss seen")
        quarter = max(len(counts) // 4, 1)
        a, again, b = (np.array([one.losses[n] for n in counts[-quarter:]]) for one in seen)
        gained = np.mean([self._a.losses[n] for n in counts[: max(quarter // 8, 1)]]) - a.mean()
        allowed = max(
            _WORSE * abs(gained),
            0.02 * abs(a.mean()),
            _NOISE * abs(a.mean() - again.mean()),
            _NOISE * np.sqrt((a.var() + b.var()) / quarter),
        )
        worse = (b.mean() - a.mean()) * (1 if gained >= 0 else -1)
        text = f"a loss of {b.mean():.4g} for the original's {a.mean():.4g}"
        if np.isfinite(a.mean()) and not worse <= allowed:
            raise Rejected(f"it ends with {text}")
        is_same = np.array_equal(a, b)
        self._note(f"{weights}, {text}", "noise" if result == "same" and not is_same else result)

    def _results(self) -> None:
        """With the same weights, evaluations and predictions must give the script the same."""
        seen = self._a, self._again, self._b
        keys = [] if "evaluations" in self._changes else list(self._a.results)
        keys = [key for key in keys if len({len(one.results.get(key, ())) for one in seen}) == 1]
        for key in keys:
            a, again, b = (np.nan_to_num(one.results[key]) for one in seen)
            allowed = _NOISE * abs(a - again).max() + _ROUNDING * abs(a).max() + 1e-6
            if abs(a - b).max() > allowed:
                worst = abs(a - b).argmax()
                raise Rejected(
                    f"after update {key.partition(':')[0]}, an evaluation gives {b[worst]:.4g}, "
                    f"and not {a[worst]:.4g}"
                )
        if keys:
            self._note(f"{counted(len(keys), 'result')} of evaluations")

    def memory(self) -> None:
        was, now = self._a.peak_bytes, self._b.peak_bytes
        if now > 1.2 * was + _LITTLE_MEMORY:
            text = f"{size(now)} of memory for {size(was)}"
            if now > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2:
                raise Rejected(f"it needs {text}, over half of this machine's")
            self._note(text)

    def evaluations(self) -> None:
        counts = (len(one.evaluated) for one in (self._a, self._again, self._b))
        self._count("evaluation", "evaluations", *counts)

    def saves(self, first: Trial, second: Trial, edited: Trial) -> None:
        self._count("save", "saves", *(len(one.saves) for one in (first, second, edited)))
        if not self._a.is_whole:
            return
        if "saves" in self._changes:
            last = dict(edited.saves)
            for name, step in dict(first.saves).items() & dict(second.saves).items():
                if name not in last:
                    raise Rejected(f"it never saves {name}")
                if last[name] < step:
                    raise Rejected(f"it last saves {name} at step {last[name]:,}, not at {step:,}")
            return
        for path, length in first.files.items() & second.files.items():
            if not 0.9 * length <= edited.files.get(path, -1) <= 1.1 * length:
                raise Rejected(f"it doesn't leave {path} as the original does")

    def _count(self, noun: str, change: Change, a: int, again: int, b: int) -> None:
        text = f"{counted(b, noun)} for {a:,}"
        if a == b:
            self._note(counted(a, noun) if a else f"no {noun}s")
        elif not b and again:
            raise Rejected(f"it makes no {noun} at all, and the original made {a:,}")
        elif change in self._changes:
            self._note(text, "intended")
        elif a == again:
            raise (Slight if abs(b - a) <= _FEW * a else Rejected)(f"it makes {text}")
        else:
            self._note(text, "noise")  # they go by the clock


def _orders(rows: Values) -> int:
    """How many different pairs of rows follow each other. A new order in each epoch makes more."""
    return len(set(pairwise(rows.tolist())))


def _are_close(a: Values, b: Values) -> bool:
    return a.shape == b.shape and bool(np.allclose(a, b, rtol=1e-5, atol=_CLOSE * a.std()))


def _distances(a: Seen, b: Seen) -> dict[int, tuple[float, float]]:
    """By update, how far apart the weights are, as a share of how far the original's have moved.

    It gives that of all together, and the median tensor's. Adam moves a weight whose gradient is
    only rounding, such as a bias before a normalization, anywhere.
    """
    found, start = {}, None
    for count in sorted(a.weights):
        mine = a.weights[count]
        if start is None or list(map(len, start)) != list(map(len, mine)):  # another model
            start = mine
        parts = zip(start, mine, b.weights.get(count, ()), strict=False)
        pairs = [(dist(x, was), dist(was, now)) for x, was, now in parts if len(was) == len(now)]
        moved, apart = np.reshape(pairs, (-1, 2)).T
        if moved.any() and np.isfinite(moved).all():
            typical = np.median(apart[moved > 0] / moved[moved > 0])
            found[count] = float(np.linalg.norm(apart) / np.linalg.norm(moved)), float(typical)
    return found
