"""The bytes held through a traced step, by kind and layer, from its allocations.

A block's kind follows from the phases in which it is allocated and released.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct, field

from ..model.intervals import Ints, Mask
from ..model.memory import IN_TRACE, KINDS, Changes
from ..model.ops import Phase
from ..model.records import Holding
from ..model.roles import Role
from ..model.rows import NO_LAYER, shallow
from ..store.run import Run
from .selection import Sample

_POINTS = 240
_NEARLY = 0.95  # of a phase's op time
_NEVER = len(Phase)
_PARAMETERS, _GRADIENTS, _OPTIMIZER, _ACTIVATIONS, _TEMPORARY, _OTHER = range(len(KINDS))
# By the phase of the allocation, and then of the release: none, forward, backward, update, never.
_KIND = np.array(
    [
        [_OTHER] * 5,
        [_TEMPORARY, _TEMPORARY, _ACTIVATIONS, _ACTIVATIONS, _ACTIVATIONS],
        [_TEMPORARY, _TEMPORARY, _TEMPORARY, _GRADIENTS, _GRADIENTS],
        [_TEMPORARY, _TEMPORARY, _TEMPORARY, _TEMPORARY, _OPTIMIZER],
    ]
)


class Holder(Struct, frozen=True):
    """A layer, without the layers inside it."""

    name: str
    bytes: int
    kinds: dict[str, int]


class Curve(Struct, frozen=True):
    """Times are in seconds from the step's start."""

    time: list[float]
    kinds: dict[str, list[int]]
    peak: int
    """An index into `time`."""
    phases: dict[str, float]
    """When each begins."""


class Peak(Struct, frozen=True, kw_only=True):
    bytes: int
    basis: Literal["allocator", "counted", "planned", "failure"]
    """The allocator's own total; the tensors that were seen; XLA's plan; or as memory ran out."""
    kinds: dict[str, int]
    layers: list[Holder] = field(default_factory=list)
    step: int | None = None
    phase: str | None = None
    layer: str | None = None
    curve: Curve | None = None


def by_kind_and_layer(held: Iterable[Holding], total: int) -> tuple[dict[str, int], list[Holder]]:
    """What `total` has beyond `held` is of the kind "other", and of no layer."""
    rows: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(KINDS, 0))
    for one in held:
        rows[shallow(one.layer) or NO_LAYER][one.kind if one.kind in KINDS else "other"] += (
            one.bytes
        )
    rows[NO_LAYER]["other"] += max(total - sum(sum(row.values()) for row in rows.values()), 0)
    holders = [Holder(name, sum(row.values()), row) for name, row in rows.items()]
    kinds = {kind: sum(row[kind] for row in rows.values()) for kind in KINDS}
    return kinds, sorted(
        (one for one in holders if one.bytes > 0), key=lambda one: (-one.bytes, one.name)
    )


def peak_of(run: Run, chosen: Sample) -> Peak | None:
    """That of the step with the highest."""
    ranked = []
    for row in chosen.windows.select("window", "context", "peak", "number", "start").iter_rows():
        held = run.contexts[row[1]].variables or run.held.get(row[0], [])
        is_planned = any(one.kind == "temporary" for one in held)
        if is_planned or row[2] is not None:
            height = sum(one.bytes for one in held) + (0 if is_planned else row[2])
            ranked.append((height, row[0], row[3], row[4], is_planned, held))
    if not ranked:
        return None
    height, window, number, start, is_planned, held = max(ranked, key=lambda one: one[:2])
    if is_planned:
        return Peak(bytes=height, basis="planned", kinds=by_kind_and_layer(held, 0)[0], step=number)
    return run.remember(("peak", window), lambda: _replayed(run, window, number, start, held))


def _replayed(run: Run, window: int, number: int | None, start: int, held: list[Holding]) -> Peak:
    changes, phases = run.spans.changes(window), run.ops["phase"].to_numpy()
    spans = pl.concat(run.spans.of_windows(pl.Series([window], dtype=pl.UInt32)))
    spans = spans.filter(pl.col("role").is_in([Role.OP, Role.LAUNCH]))
    spans = spans.with_columns(phase=phases[spans["op"].to_numpy()]).filter(pl.col("phase") > 0)
    kind, size, op = _blocks(changes, phases, spans)
    if run.framework == "jax":  # XLA allocates for a whole function, which has all the phases
        kind = np.where(kind == _TEMPORARY, _TEMPORARY, _OTHER)
    standing = by_kind_and_layer(held, 0)[0]
    stack = np.array(
        [standing[name] + (size * (kind == at)).cumsum() for at, name in enumerate(KINDS)]
    )
    stack = stack.clip(0)
    told = np.maximum.accumulate(np.where(changes.level >= 0, np.arange(len(size)), -1))
    is_counted = told[-1] < 0
    if not is_counted:
        level = np.where(told >= 0, changes.level[told], 0)
        stack[_OTHER] = (level - stack[:_OTHER].sum(axis=0)).clip(0)
    total = stack.sum(axis=0)
    at = int(total.argmax())
    rows = pl.DataFrame({"kind": kind, "layer": run.ops["layer"][op], "bytes": size}).head(at + 1)
    sums: dict[tuple[str, str], int] = defaultdict(int)
    for one in held:
        sums[one.kind, shallow(one.layer) or NO_LAYER] += one.bytes
    for code, layer, change in rows.group_by("kind", "layer").sum().iter_rows():
        sums[KINDS[code], layer] += change
    alive = [Holding(*key, size) for key, size in sums.items() if size > 0]
    if sum(one.bytes for one in alive) > total[at]:  # the allocator knows better what is gone
        alive = [one for one in alive if one.kind != "other"]
    kinds, layers = by_kind_and_layer(alive, int(total[at]))
    phase, layer = run.ops.select("phase", "layer").row(int(op[at]))
    return Peak(
        bytes=sum(kinds.values()),
        basis="counted" if is_counted else "allocator",
        kinds=kinds,
        layers=layers,
        step=number,
        phase=Phase(phase).name.lower() if phase and run.framework != "jax" else None,
        layer=None if layer == NO_LAYER else layer,
        curve=_curve((changes.time - start) / 1e9, stack, at, _begins(spans, start)),
    )


def _begins(spans: pl.DataFrame, origin: int) -> dict[int, float]:
    """A graph mixes its phases, so each begins only once the one before is nearly done."""
    begins, before = {}, spans.clear()
    is_done = pl.col("duration").cum_sum() >= _NEARLY * pl.sum("duration")
    for (phase,), own in sorted(spans.sort("start").partition_by("phase", as_dict=True).items()):
        done = before.filter(pl.col("start") <= own["start"][-1]).filter(is_done)
        before = own.filter(pl.col("start") >= done["start"][0]) if len(done) else own
        begins[phase] = (before["start"][0] - origin) / 1e9
    return begins


def _blocks(changes: Changes, phases: Ints, spans: pl.DataFrame) -> tuple[Ints, Ints, Ints]:
    """Each change's kind, bytes and allocating op. The release of an unknown block has no bytes."""
    partner, is_new = changes.partners(), changes.bytes > 0
    is_older = changes.kind != IN_TRACE
    made = np.where(is_new | (partner < 0), np.arange(len(partner)), partner)
    ends = spans.select(end=pl.col("start") + pl.col("duration"), phase="phase").sort("end")
    nearest = pl.DataFrame({"end": changes.time}).join_asof(ends, on="end", strategy="nearest")
    during = nearest["phase"].fill_null(0).to_numpy()
    released = np.where(partner[made] >= 0, during[partner[made]], _NEVER)
    kind = np.where(is_older, changes.kind, _KIND[phases[changes.op[made]], released])
    is_known = is_new | is_older | (partner >= 0)
    size, op = changes.bytes * is_known, changes.op[made]
    for new, old in _replacements(changes.bytes, is_new & (kind == _OPTIMIZER), ~is_known):
        kind[new] = kind[old] = _TEMPORARY
        size[old], op[old] = -size[new], op[new]
    return kind, size, op


def _replacements(size: Ints, is_kept: Mask, is_unknown: Mask) -> Iterator[tuple[int, int]]:
    """Pairs blocks that the update keeps with later releases of unknown blocks of their size.

    TensorFlow may assign to a variable by giving it a new block. That is not more state, but a
    second copy until the old block goes. An allocator may round either up, to under twice its size.
    """
    kept: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(is_kept | is_unknown).tolist():
        amount = abs(int(size[row]))
        if is_kept[row]:
            kept[amount].append(row)
        elif near := [one for one, rows in kept.items() if rows and amount / 2 < one < amount * 2]:
            yield kept[min((abs(one - amount), one) for one in near)[1]].pop(0), row


def _curve(time: np.ndarray, stack: Ints, peak: int, begins: dict[int, float]) -> Curve:
    """Keeps the highest and the last point of each stretch of time."""
    stretch = ((time - time[0]) / max(time[-1] - time[0], 1e-9) * _POINTS).astype(int)
    lasts = np.flatnonzero(np.diff(stretch, append=_POINTS + 1))
    highest = np.lexsort((stack.sum(axis=0), stretch))[lasts]
    kept = np.unique(np.concatenate([[0, peak], highest, lasts]))
    return Curve(
        time[kept].clip(0).tolist(),
        dict(zip(KINDS, stack[:, kept].tolist(), strict=True)),
        int(np.searchsorted(kept, peak)),
        {Phase(phase).name.lower(): max(begin, 0) for phase, begin in begins.items()},
    )
