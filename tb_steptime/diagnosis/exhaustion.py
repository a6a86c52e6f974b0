"""A run that ran out of memory: what held it, and what would make it fit."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from ..analysis.peak import Peak, by_kind_and_layer, peak_of
from ..analysis.selection import sample
from ..frameworks.torch.remedies import fitting
from ..model import records
from ..model.clocks import SECOND
from ..model.records import OutOfMemory, Rehearsal, select
from ..model.rows import is_layer
from ..model.units import percent, size
from ..remedies.fix import Fix
from ..store.run import Ending, Run

_NAMED, _NOTABLE, _EXPLAINED = 5, 0.02, 0.85
_LAST_NS, _LITTLE_LEFT, _MUCH = 5 * SECOND, 0.05, 100e6
_PHASES = {
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimizer": "the update",
}


class Failure(NamedTuple):
    record: OutOfMemory
    rehearsal: Rehearsal
    peak: Peak


class Cure(Struct, frozen=True):
    id: str
    advice: str
    peak_bytes: int
    """Predicted."""
    saved_bytes: int
    fits: bool
    code: str | None


class Account(NamedTuple):
    """What a crash's finding says of memory."""

    summary: str = ""
    evidence: str = ""
    fix: Fix = Fix()


def failure(run: Run, ending: Ending | None = None) -> Failure | None:
    """That of the process that ran out first, unless a later attempt took up its work."""
    endings = [ending] if ending else [one for one in run.endings if not one.is_resumed]
    for one in (one for one in endings if one.crash and run.start <= one.time <= run.end):
        own = next((p.records for p in run.processes if p.index == one.process), [])
        for record in select(own, OutOfMemory)[-1:]:
            kinds, layers = by_kind_and_layer(record.holdings, record.bytes)
            place = {"phase": record.phase, "layer": record.layer}
            peak = Peak(bytes=record.bytes, basis="failure", kinds=kinds, layers=layers, **place)  # type: ignore[arg-type]
            return Failure(record, [Rehearsal(), *select(own, Rehearsal)][-1], peak)
    return None


def _fixes(failed: Failure) -> list[tuple[records.Cure, Fix]]:
    """In order of the bytes that they save."""
    ranked = sorted(failed.rehearsal.cures, key=lambda cure: cure.bytes)
    return [(cure, fix) for cure in ranked if (fix := fitting.fix_for(cure, failed.rehearsal))]


def cures(failed: Failure) -> list[Cure]:
    needed = failed.rehearsal.bytes or 0
    return [
        Cure(cure.name, fix.advice, cure.bytes, needed - cure.bytes, cure.fits, fix.code)
        for cure, fix in _fixes(failed)
    ]


def account(run: Run, ending: Ending) -> Account:
    if failed := failure(run, ending):
        return Account(
            f" {_held(failed.peak, 'Tensors held')}", _evidence(failed, ending), _fix(failed)
        )
    if ending.crash and ending.crash.held:
        largest = Counter(ending.crash.held).most_common(_NAMED)
        return Account(evidence=f"The layers that used the most memory: {_listed(largest)}.")
    if ending.crash and "out of memory" in ending.crash.error:
        return Account(_traced(run), "" if _traced(run) else "No trace shows what held the memory.")
    return _before_a_kill(run, ending) if ending.how == "killed" else Account()


def _listed(sizes: list[tuple[str, int]], mark: str = "`") -> str:
    return ", ".join(f"{mark}{name}{mark} {size(count)}" for name, count in sizes)


def _held(peak: Peak, subject: str) -> str:
    least = _NOTABLE * peak.bytes
    kinds = [pair for pair in Counter(peak.kinds).most_common() if pair[1] > least]
    layers = [
        (one.name, one.bytes) for one in peak.layers if is_layer(one.name) and one.bytes > least
    ]
    most = f" The layers with most: {_listed(layers[:_NAMED])}." if layers else ""
    return f"{subject} {size(peak.bytes)}: {_listed(kinds, '')}.{most}"


def _traced(run: Run) -> str:
    peak = peak_of(run, sample(run))
    return f" {_held(peak, f'The peak of traced step {peak.step} was')}" if peak else ""


def _evidence(failed: Failure, ending: Ending) -> str:
    record, rehearsal, said = failed.record, failed.rehearsal, []
    if record.phase in _PHASES:
        said.append(
            f"It was in {_PHASES[record.phase]}{f' of `{record.layer}`' * bool(record.layer)}."
        )
    for one in record.variables[:_NAMED]:
        if one.bytes > 5 * _NOTABLE * record.bytes:
            adds = f", and {one.where} adds to it" * one.kept
            said.append(f"The variable `{one.name}` holds {size(one.bytes)}{adds}.")
    if rehearsal.bytes:
        room = f", and there is room for {size(record.room_bytes)}" if record.room_bytes else ""
        grows = rehearsal.growth_bytes > _NOTABLE / 20 * rehearsal.bytes
        growth = f" Each pass keeps {size(rehearsal.growth_bytes)} more." * grows
        said.append(f"Run again on fake tensors, it needs {size(rehearsal.bytes)}{room}.{growth}")
        if rehearsal.bytes < _EXPLAINED * (record.room_bytes or 0):
            said.append(
                "So tensors alone don't explain it: fake ones show neither a kernel's scratch "
                "space nor fragmentation, and the cures may fall short."
            )
        lines = [
            f"{where} {size(count)}"
            for where, count in rehearsal.lines.items()
            if count > _NOTABLE * rehearsal.bytes
        ]
        said += [f"The lines that allocate most of that peak: {', '.join(lines[:3])}."] * bool(
            lines
        )
    if rehearsal.obstacle:
        lacking = "No more cures" if rehearsal.bytes else "No cure"
        said.append(f"{lacking} could be predicted: {rehearsal.obstacle}.")
    elif not rehearsal.bytes:
        said.append(
            "Cures are predicted only when the error ends a script under `tb-steptime record`."
        )
    return " ".join(said)


def _fix(failed: Failure) -> Fix:
    """The first cure that fits, and the edits of all that do. The least change comes first."""
    fits = sorted(
        (pair for pair in _fixes(failed) if pair[0].fits),
        key=lambda pair: fitting.LEAST_CHANGE_FIRST.index(pair[0].name),
    )
    if not fits:
        return Fix("No cure is predicted to fit by itself." * bool(failed.rehearsal.bytes))
    edit = None
    for one in filter(None, (fix.edit for _, fix in reversed(fits))):
        edit = one._replace(otherwise=edit)
    cure, fix = fits[0]
    return Fix(f"{fix.advice} The peak should then be {size(cure.bytes)}.", fix.code, edit)


def _before_a_kill(run: Run, ending: Ending) -> Account:
    """The kernel gives no error, so there are only the last samples."""
    process = next((one for one in run.processes if one.index == ending.process), None)
    samples = [
        one for one in select(process.records if process else [], records.Sample) if one.rss_bytes
    ]
    if not process or not samples:
        return Account()
    last = samples[-1]
    first = next(one for one in samples if one.time >= last.time - _LAST_NS)
    grown, seconds = (
        (last.rss_bytes or 0) - (first.rss_bytes or 0),
        (last.time - first.time) / SECOND,
    )
    workers = next((one.workers_bytes for one in reversed(samples) if one.workers_bytes), None)
    total, left = process.born and process.born.memory_bytes, last.available_bytes
    text = f"In the last sample, the process had {size(last.rss_bytes or 0)} resident"
    text += f", {size(grown)} more than {seconds:.0f} s before" if grown >= _MUCH else ""
    text += f", and its workers {size(workers)}" if workers else ""
    text += f"; {size(left)} of {size(total)} was left." if total and left is not None else "."
    is_short = (
        total and left is not None and left < max(_LITTLE_LEFT * total, 2 * grown / max(seconds, 1))
    )
    if not is_short and grown < _MUCH:
        return Account(evidence=text)
    spent: Counter[str] = Counter()
    for lines in select(process.records, records.Lines)[-2:]:
        for row in lines.rows:
            spent.update({row.where: row.ns} if row.where else {})
    for where, ns in spent.most_common(1):
        text += f" It spent {percent(ns / spent.total())} of its last seconds at {where}."
    if is_short:
        return Account(f" Memory had nearly run out. {text}{_traced(run)}")
    return Account(evidence=text + _traced(run))
