"""Estimating when asynchronous steps ran, given that their calls return before the work is done.

The recorder knows when each call began and ended, and when Python next waited for the device. A
device runs steps one after another, so each wait closes a *batch*: the steps launched since the
previous wait. Each step gets the longest device time that still lets the whole batch finish by the
end of the wait. For a batch of one step, that is simply the time until the wait ended.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .intervals import Ints, Mask

Floats = NDArray[np.float64]

# A wait shorter than this share of the time since the call means that the work was already done.
_BLOCKED = 0.05
_NOTICEABLE = 0.1  # of a step's time


class Launches(NamedTuple):
    """A process's asynchronous steps, in time order."""

    start: Ints
    end: Ints
    """`start` and `end` are those of the Python call."""
    wait: Ints
    wait_end: Ints
    """0 if no wait was recorded."""
    function: Ints
    """The same number for steps that run the same code."""
    batches: Ints
    """How many times the step ran the model; 0 for any other call."""
    warmup: Mask


class Ran(NamedTuple):
    start: Ints
    end: Ints
    estimated: Mask
    """True if much of the step's time is a share of a batch, or is copied from other steps."""


def settle(steps: Launches, process_end: int) -> Ran:
    origin = int(steps.start[0])  # floats can't hold epoch nanoseconds
    start, end = (steps.start - origin).astype(float), (steps.end - origin).astype(float)
    waited = steps.wait_end > 0
    # The steps after the last wait form a batch too.
    last = np.flatnonzero(np.append(waited[:-1], True))
    first = np.append(0, last[:-1] + 1)
    batch = np.repeat(np.arange(len(last)), last - first + 1)
    deadline = np.where(waited[last], steps.wait_end[last], process_end) - origin
    blocked = waited[last] & (steps.wait[last] >= _BLOCKED * (deadline - end[last]))

    # An unusually long call, such as one that compiles, launched its work late.
    ready = np.maximum(start, end - _by_function(steps.function, end - start, ~steps.warmup, 0))
    ready[first[1:]] = np.maximum(ready[first[1:]], np.minimum(deadline[:-1], deadline[1:]))
    alone = (blocked & (first == last))[batch]
    timed = _by_function(steps.function, deadline[batch] - ready, alone & ~steps.warmup, np.nan)
    length = (deadline - ready[first])[batch]
    weight = np.maximum(_split(steps, length, first, batch, blocked, timed), 1e-6)

    total = np.cumsum(weight / np.add.reduceat(weight, first)[batch])
    share = np.diff(total, prepend=0)
    left = np.maximum(total[last][batch] - total + share, 1e-12)
    work = (
        np.maximum(np.minimum.reduceat((deadline[batch] - ready) / left, first), 0)[batch] * share
    )

    # A wait that did not block gives only an upper bound, so use the steps whose waits did block.
    known = blocked[batch] & ~steps.warmup
    usual = _nearest(steps.function, work, known)
    unfinished = ~waited[last][batch] & (work < usual / 2)  # the recording ended before the work
    work = np.where(blocked[batch], work, np.where(unfinished, usual, np.minimum(work, usual)))

    queued = np.cumsum(work)
    done = np.maximum(queued + np.maximum.accumulate(ready - queued + work), end)
    done[last[blocked]] = deadline[blocked]
    done = np.maximum.accumulate(done)
    begun = np.maximum(start, np.append(0, done[:-1]))
    differs = np.abs(done - begun - (end - start)) > _NOTICEABLE * (done - begun)
    return Ran(
        origin + np.round(begun).astype(np.int64),
        origin + np.round(done).astype(np.int64),
        differs & ~alone,
    )


def _split(
    steps: Launches, length: Floats, first: Ints, batch: Ints, blocked: Mask, timed: Floats
) -> Floats:
    """Each step's part of its batch.

    That is its function's time, when it was timed alone or else among its like. The steps that were
    never timed share the rest of the batch equally.
    """

    def total(values: Floats | Ints | Mask) -> Floats:
        return np.add.reduceat(values.astype(float), first)[batch]

    runs = steps.batches > 0
    leader = np.maximum.reduceat(np.where(runs, steps.function, 0), first)[batch]
    is_pure = total(runs & ((steps.function != leader) | steps.warmup)) == 0
    usable = blocked[batch] & is_pure & runs
    among_like = _by_function(steps.function, length / np.maximum(total(runs), 1), usable, np.nan)
    known = np.where(np.isnan(timed), among_like, timed)
    shares = np.where(np.isnan(known), steps.batches, 0)
    rest = np.maximum(length - total(np.nan_to_num(known)), 0)
    return np.where(np.isnan(known), rest * shares / np.maximum(total(shares), 1), known)


def _by_function(function: Ints, values: Floats, usable: Mask, otherwise: float) -> Floats:
    """For each step, the median of the usable values of its function."""
    medians = np.full(function.max() + 1, otherwise, dtype=float)
    for each in np.unique(function[usable]):
        medians[each] = np.median(values[usable & (function == each)])
    return medians[function]


def _nearest(function: Ints, values: Floats, usable: Mask) -> Floats:
    """For each step, the latest earlier usable value of the same function, or else the first."""
    found = np.zeros(len(values))
    for each in np.unique(function[usable]):
        mine = np.flatnonzero(function == each)
        sources = mine[usable[mine]]
        found[mine] = values[sources[np.maximum(np.searchsorted(sources, mine) - 1, 0)]]
    return found
