"""Which captures to use, at what time, and with which step numbers.

The merger and the store both call `place`, so a merged trace and a report always agree.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from . import clocks
from .collectives import Call, Party, clock_shifts
from .dating import Evidence
from .identity import FORMS, Fingerprint, find_twins
from .runs import resolve_hosts
from .steps import number_marks
from .trace import Mark
from .units import counted, duration


class Found(NamedTuple):
    """A capture before placement. Times are on the capture's own clock."""

    source: str
    run: str
    host: str
    form: str
    fingerprint: Fingerprint
    first: int
    last: int
    clock: int
    """What to add to its times to put them on its producer's clock."""
    marks: list[Mark]
    calls: Sequence[Call]
    """The collectives by which its clock may be set."""


class Place(NamedTuple):
    at: int
    """The capture's index in the list given to `place`."""
    host: str
    offset: int
    """The offset from the capture's own clock to the shared clock."""
    correction: int
    """The part of `offset` that comes from the user's `--offset`, or from the collectives."""
    marks: list[Mark]
    """The capture's steps, now numbered, but still on the capture's own clock."""


def place(
    captures: Sequence[Found], runs: Mapping[str, Evidence], offsets: Iterable[tuple[str, int]] = ()
) -> tuple[list[Place], list[str]]:
    """Returns a place for each capture except duplicates, and notices on what was estimated."""
    used = _without_repeats(captures)
    kept, notes = _dated([captures[at] for at in used], runs)
    hosts = resolve_hosts([(capture.run, capture.host) for capture in kept])
    extents = [
        clocks.Extent(c.first + c.clock, c.last + c.clock, c.source, c.run, host)
        for c, host in zip(kept, hosts, strict=True)
    ]
    shifts, how = clocks.lay_out(extents, {run: each.logged for run, each in runs.items()})
    fixes = clocks.corrections(extents, offsets)
    marks = number_marks(
        [(extent.run, extent.host) for extent in extents],
        [capture.marks for capture in kept],
        [extent.start + shift for extent, shift in zip(extents, shifts, strict=True)],
    )
    if not any(fixes) and any(capture.calls for capture in kept):
        each = zip(kept, hosts, marks, strict=True)
        parties = [Party(c.run, host, numbered, c.calls) for c, host, numbered in each]
        fixes = clock_shifts(parties, [c.clock + s for c, s in zip(kept, shifts, strict=True)])
        if moved := {party[:2] for party, fix in zip(parties, fixes, strict=True) if fix}:
            notes.append(
                f"{counted(len(moved), 'rank')} moved by up to "
                f"{duration(max(map(abs, fixes)) / 1e9)}, so that collectives end together"
            )
    places = [
        Place(at, host, capture.clock + shift + fix, fix, numbered)
        for at, capture, host, shift, fix, numbered in zip(
            used, kept, hosts, shifts, fixes, marks, strict=True
        )
    ]
    return places, notes + ([how] if how else [])


def _dated(captures: list[Found], runs: Mapping[str, Evidence]) -> tuple[list[Found], list[str]]:
    dated, estimated = [], 0
    for capture in captures:
        undated = capture.run in runs and not clocks.is_epoch(capture.first + capture.clock)
        date = runs[capture.run].date(capture.source, capture.last) if undated else None
        dated.append(capture._replace(clock=date.clock) if date else capture)
        estimated += date is not None and not date.exact
    note = (
        f"{counted(estimated, 'profile')} without a wall clock placed by the time of saving, so "
        "the position in the run is an estimate"
    )
    return dated, [note] if estimated else []


def _without_repeats(captures: Sequence[Found]) -> list[int]:
    """Returns the indices of the captures to keep.

    When a merge has split a capture, the pieces share a fingerprint but are not duplicates.
    """
    twins = find_twins([c.fingerprint for c in captures], [FORMS.index(c.form) for c in captures])
    steps: dict[int, set[int | None]] = {}
    kept = []
    for at, capture in enumerate(captures):
        original = twins.get(at, at)
        seen = steps.setdefault(original, {mark.number for mark in captures[original].marks})
        numbers = {mark.number for mark in capture.marks}
        cut_up = captures[original].form == "merged" and capture.marks[0].basis != "capture"
        if at == original or (cut_up and not numbers & seen):
            seen |= numbers
            kept.append(at)
    return kept
