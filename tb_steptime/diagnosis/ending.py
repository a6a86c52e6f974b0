"""How a run ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..model import units
from ..model.records import Source, Thread, select
from ..remedies.fix import Fix
from ..store.run import Ending, Run
from . import exhaustion
from .claims import Books
from .finding import Cause, Focus
from .origin import Origin, origin

_NAMED = 8
_KILLED = (
    "The log has neither a clean exit nor an exception. A process ends like that if it gets "
    "SIGKILL, as when memory runs out, or crashes in native code."
)
_THEN = {
    "killed": "Then it was killed, or its log is cut short.",
    "terminated": "Then it got SIGTERM.",
    "interrupted": "Then it was stopped with Ctrl-C.",
    "running": "It is still running.",
}
_ROLES = {"training": "The training thread", "input": "A thread making input", "other": "A thread"}


class ThreadStack(Struct, frozen=True):
    name: str
    text: str
    """Its frames, with the innermost last."""


def crash(run: Run, books: Books) -> Iterator[Cause]:
    """A process of the run raised an exception, was killed, or was told to stop."""
    if found := origin(run):
        yield from [] if _is_hang(run, found) else [_from_origin(run, found)]
        return
    ended = [one for one in run.endings if one.how != "unrecorded" and not one.is_hung]
    if any(one.is_hung and not one.is_resumed for one in run.endings):
        ended = [one for one in ended if one.is_worker]  # a launcher raises when it is stopped
    if failed := [one for one in ended if one.how in ("raised", "killed") and not one.is_resumed]:
        # One process's exception gets the others killed, so it is the likelier cause.
        first = min(failed, key=lambda one: (not one.is_worker, one.how != "raised"))
        yield _crash(run, first, _also([one for one in failed if one.is_worker], first), True)
    elif told := [one for one in ended if one.crash or (one.is_worker and not one.is_resumed)]:
        yield _crash(run, max(told, key=lambda one: (one.is_worker, one.time)), "", False)


def _is_hang(run: Run, found: Origin) -> bool:
    return found.ending.is_hung if found.ending else bool(_hung(run))


def _from_origin(run: Run, found: Origin) -> Cause:
    """The others only waited for this rank, or died after it."""
    if found.ending is not None:
        own = _stuck(found.ending) if found.ending.is_hung else _crash(run, found.ending, "", True)
        return replace(own, summary=f"{own.summary} {found.story}.")
    evidence = [f"The job hung for {units.duration(one.idle / 1e9)}." for one in _hung(run)[:1]]
    texts = (one.lines for p in run.processes for one in select(p.records, Source))
    evidence += [f"The line is `{t[found.where]}`." for t in texts if found.where in t][:1]
    return Cause(
        subject=found.where or "collective",
        summary=f"{found.story}.",
        severity="fault",
        where=found.where,
        rank=found.rank,
        evidence=" ".join(evidence),
        fix=Fix(found.advice),
    )


def _crash(run: Run, ending: Ending, others: str, is_fault: bool) -> Cause:
    error = ending.crash.error.rstrip(".") if ending.crash else ""
    error = "SIGTERM" if ending.how == "terminated" else error
    verb = {"raised": "crashed", "killed": "ended abruptly"}.get(ending.how, "was stopped")
    memory = exhaustion.account(run, ending)
    evidence = [memory.evidence] * bool(memory.evidence)
    evidence += [f"That was {units.duration(run.seconds(ending.time))} into the run."] * (
        not run.scope
    )
    evidence += [f"The line is `{line}`."] if (line := ending.lines.get(ending.where or "")) else []
    evidence += [_KILLED] if ending.how == "killed" else []
    evidence += ["The run's own output has the whole traceback."] * (ending.how == "raised")
    return Cause(
        subject=error.partition(":")[0] or "killed",
        summary=f"{_who(ending)} {verb} {when(ending)}{_place(ending)}: "
        f"{error or 'it was killed, or its log is cut short'}.{others}{memory.summary}",
        severity="fault" if is_fault else "info",
        where=ending.where,
        rank=ending.rank,
        evidence=" ".join(evidence),
        fix=memory.fix,
        focus=Focus("memory" if memory.summary else "code"),
    )


def stuck(run: Run, books: Books) -> Iterator[Cause]:
    """A process had stopped making steps when it was ended, or has stopped by now."""
    if found := origin(run):
        yield from [_from_origin(run, found)] if _is_hang(run, found) else []
    elif hung := _hung(run):
        yield _stuck(hung[0], _also(hung, hung[0]))


def _stuck(first: Ending, others: str = "") -> Cause:
    verb = "has been" if first.how == "running" else "was"
    evidence = "It finished no step and no save in that time."
    if line := first.lines.get(first.where or ""):
        evidence += (
            f" The {'line is' if first.threads else 'stack samples are mostly at'} `{line}`."
        )
    is_input = any(one.role == "input" and _innermost(one) == first.where for one in first.threads)
    return Cause(
        subject=first.where or "no progress",
        summary=f"{_who(first)} {verb} hung for {units.duration(first.idle / 1e9)} {when(first)}"
        f"{_place(first)}{', which makes its input' * is_input}. {_THEN[first.how]}"
        f"{others}",
        severity="info" if first.is_resumed else "fault",
        where=first.where,
        rank=first.rank,
        evidence=evidence,
    )


def _hung(run: Run) -> list[Ending]:
    """The one that is furthest behind comes first, since the others may be waiting for it."""
    hung = [one for one in run.endings if one.is_hung]
    hung = [one for one in hung if not one.is_resumed] or hung[-1:]
    hung.sort(key=lambda one: (one.step is not None, one.step, one.time - one.idle))
    found = origin(run)
    return sorted(hung, key=lambda one: bool(found and one.rank != found.rank))


def hung_threads(run: Run) -> list[ThreadStack]:
    """Each distinct stack of the hung processes. The one with the hang's line comes first."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for ending in _hung(run):
        threads = sorted(
            ending.threads,
            key=lambda one: (
                _innermost(one) != ending.where,
                one.role != "training",
                not _innermost(one),
            ),
        )
        for thread in threads:
            name = _ROLES.get(thread.role, _ROLES["other"])
            name += " in a loader's worker" if thread.worker else ""
            alike[name, _traceback(thread, ending.lines)].append(ending.who or "")
    return [
        ThreadStack(
            f"{name}{f' of {owners}' if (owners := _some(whose)) else ''}"
            f"{f' ({len(whose)} alike)' if len(whose) > 1 else ''}",
            text,
        )
        for (name, text), whose in alike.items()
    ]


def _some(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_NAMED]) + " and others" * (len(distinct) > _NAMED)


def _innermost(thread: Thread) -> str | None:
    return next((f"{file}:{at}" for _, file, at, is_users in thread.stack[::-1] if is_users), None)


def _traceback(thread: Thread, lines: dict[str, str]) -> str:
    rows = []
    for function, file, number, _ in thread.stack:
        rows.append(f"{file}:{number} in {function}")
        rows += [f"    {line}"] if (line := lines.get(f"{file}:{number}")) else []
    return "\n".join(rows)


def _who(ending: Ending) -> str:
    if ending.is_resumed:
        return f"In an earlier attempt, {ending.who}" if ending.who else "An earlier attempt"
    return ending.who[0].upper() + ending.who[1:] if ending.who else "The run"


def when(ending: Ending) -> str:
    if ending.step is not None:
        return f"after step {ending.step:,}"
    return "before its first training step" if ending.is_worker else "outside of training"


def _place(ending: Ending) -> str:
    return f", at {ending.where}" if ending.where else ""


def _also(endings: Sequence[Ending], named: Ending) -> str:
    """A sentence on the processes that fared like the named one, if there are any."""
    others = sum(one is not named for one in endings)
    if not others:
        return ""
    return f" {others:,} other {'process' if others == 1 else 'processes'} did not finish either."
