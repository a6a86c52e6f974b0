"""Deciding where each capture goes: which to use, in what order, at what time, on which lanes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from ..dialects.known import NOTHING, Known
from ..model import clocks
from ..model.dating import Evidence
from ..model.placement import Found, place
from ..model.saves import SaveNote
from ..model.trace import Mark
from ..model.units import counted
from .jobs import TIER, Options, PidTable, Placement, Survey
from .rewrite import numeric_tid


class Cut(Struct):
    """A capture, or some of its steps."""

    survey: Survey
    host: str
    offset: int
    """The offset from the capture's own clock to the shared clock."""
    correction: int
    """The part of `offset` that comes from the user's `--offset`, or from the collectives."""
    marks: list[Mark]
    start: int | None = None
    end: int | None = None
    placement: Placement = field(default_factory=lambda: Placement({}))

    @property
    def extent(self) -> tuple[int, int]:
        """The start and end, on the shared clock."""
        first = self.survey.first if self.start is None else self.start
        last = self.survey.last if self.end is None else self.end
        return first + self.offset, last + self.offset


class Plan(Struct):
    parts: list[Cut]
    """In time order."""
    saves: list[tuple[SaveNote, int]]
    """Each save with its start time in the output."""
    pids: PidTable
    origin: int | None
    notes: list[str]
    """How the output differs from its inputs, for its metadata and the user."""
    repeats: int
    only_merged: bool
    """Whether some capture exists only in an earlier merged trace."""


def make_plan(
    surveys: Sequence[Survey],
    saves: Sequence[SaveNote],
    known: Mapping[str, Known],
    evidence: Mapping[str, Evidence],
    pids: PidTable,
    options: Options,
) -> Plan:
    """Makes the plan. `pids` has the pids that the workers used, so most chunks need no rewrite."""
    parts, notes = _placed(surveys, evidence, options)
    kept = [part.survey for part in parts]
    total = sum(len(part.marks) for part in parts)
    parts = sorted((cut for part in parts for cut in _cut(part, options)), key=_order)
    if left_out := total - sum(len(part.marks) for part in parts):
        notes.append(f"{counted(left_out, 'step')} outside the selection left out")
    chosen = sorted((save for save in saves if _wanted(save, options)), key=lambda s: s.start)

    for index, part in enumerate(parts):
        survey, step = part.survey, ""
        if options.align == "overlay":
            step = f"{index}:step {part.marks[0].number}"
        part.placement = Placement(
            pids.assign(survey.run, part.host, survey.identities, step),
            start=part.start,
            end=part.end,
            known=known.get(survey.run, NOTHING)
            if survey.form in ("xplane", "step_stats")
            else NOTHING,
        )
    align = {"keep": _keep, "pack": _pack, "overlay": _overlay}[options.align]
    origin, starts = align(parts, chosen)
    if any(p.survey.fractional and p.survey.last + p.placement.shift > 1 << 53 for p in parts):
        notes.append("the traces are months apart, so viewers will round times; use --align pack")
    _lift_overlaps(parts)
    placed = list(zip(chosen, starts, strict=True))
    only_merged = any(survey.form == "merged" for survey in kept)
    return Plan(parts, placed, pids, origin, notes, len(surveys) - len(kept), only_merged)


def _order(part: Cut) -> tuple[int, str, str]:
    return part.extent[0], part.survey.run, part.host


def _placed(
    surveys: Sequence[Survey], evidence: Mapping[str, Evidence], options: Options
) -> tuple[list[Cut], list[str]]:
    found = [
        Found(
            s.source,
            s.run,
            s.host,
            s.form,
            s.fingerprint,
            s.first,
            s.last,
            s.clock,
            s.marks,
            s.calls,
        )
        for s in surveys
    ]
    places, notes = place(found, evidence, options.offsets)
    parts = []
    for at, host, offset, correction, marks in places:
        marks = [replace(mark, kind=mark.kind or surveys[at].kind) for mark in marks]
        parts.append(Cut(surveys[at], host, offset, correction, marks))
    return parts, notes


def _cut(part: Cut, options: Options) -> list[Cut]:
    """Returns the selected steps of a capture. A step's events last until the next step starts."""
    cuts: list[Cut] = []
    edges = [None, *(mark.start for mark in part.marks[1:]), None]
    for index, mark in enumerate(part.marks):
        if not _is_selected(mark, part.offset, options):
            continue
        if cuts and cuts[-1].end == edges[index] and options.align != "overlay":
            cuts[-1].marks.append(mark)
            cuts[-1].end = edges[index + 1]
        else:
            cuts.append(replace(part, marks=[mark], start=edges[index], end=edges[index + 1]))
    return cuts


def _in_steps(number: int | None, options: Options) -> bool:
    return not options.steps or (number is not None and options.steps.holds(number))


def _is_selected(mark: Mark, offset: int, options: Options) -> bool:
    if (times := options.instants) is not None:
        return bisect_left(times, mark.start + offset) < bisect_right(times, mark.end + offset)
    return _in_steps(mark.number, options)


def _wanted(save: SaveNote, options: Options) -> bool:
    if options.between:
        first, last = options.between
        return save.start <= last and save.start + (save.duration or 0) >= first
    return _in_steps(save.step, options)


def _keep(parts: list[Cut], saves: list[SaveNote]) -> tuple[int | None, list[int]]:
    """Keeps real time. Viewers read `ts` as a float, so epoch times with fractions are rebased."""
    first = min([part.extent[0] for part in parts] + [save.start for save in saves], default=0)
    base = min(first // 1000 * 1000, 0)
    dated = clocks.is_epoch(first)
    if dated and any(part.survey.fractional or part.offset % 1000 for part in parts):
        own = parts[0].survey.clock  # leaves the first capture's times as they are
        base = own if 0 < own <= first else first // 1000 * 1000
    for part in parts:
        part.placement.shift = part.offset - base
    return base if dated else None, [save.start - base for save in saves]


def _pack(parts: list[Cut], saves: list[SaveNote]) -> tuple[None, list[int]]:
    """Removes every gap in which no capture or save is running."""
    extents = [part.extent for part in parts]
    extents += [(save.start, save.start + (save.duration or 0)) for save in saves]
    removed = [0] * len(extents)
    reach = idle = None
    for index in sorted(range(len(extents)), key=extents.__getitem__):
        start, end = extents[index]
        if reach is None or idle is None:
            reach, idle = end, start // 1000 * 1000
        # A microsecond stays between steps, so that an arrow's end belongs to one of them only.
        idle += max(start - reach - 1000, 0) // 1000 * 1000
        reach, removed[index] = max(reach, end), idle
    for part, gap in zip(parts, removed, strict=False):
        part.placement.shift = part.offset - gap
    return None, [save.start - gap for save, gap in zip(saves, removed[len(parts) :], strict=True)]


def _overlay(parts: list[Cut], saves: list[SaveNote]) -> tuple[None, list[int]]:
    for part in parts:
        part.placement.shift = part.offset - part.extent[0]
    return None, [0] * len(saves)


def _lift_overlaps(parts: list[Cut]) -> None:
    """Captures that share a device at the same time, as concurrent calls do, get lanes apart."""
    # by pid and tier: last end and its capture
    busy: dict[tuple[int, int], tuple[int, Survey]] = {}
    for part in parts:
        survey, (start, end) = part.survey, part.extent
        pids = {part.placement.pids[pid] for pid, _ in survey.lanes}
        tier = own = min((numeric_tid(tid) for _, tid in survey.lanes), default=0) // TIER
        while any(
            until > start and other is not survey
            for until, other in (busy[pid, tier] for pid in pids if (pid, tier) in busy)
        ):
            tier += 1
        part.placement.lift = (tier - own) * TIER
        busy.update({(pid, tier): (end, survey) for pid in pids})
