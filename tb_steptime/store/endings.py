"""How each recorded process ended, unless it simply finished or is still at work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import polars as pl

from .. import patience
from ..model import records
from ..model.clocks import SECOND
from ..model.saves import Save
from .run import Ending, Process, Restart
from .schemas import END


def find_endings(
    processes: Sequence[Process], steps: pl.DataFrame, saves: list[Save], restarts: list[Restart]
) -> list[Ending]:
    """Returns the endings. Those of launchers come last, since they only follow from the others."""
    recorded = [process for process in processes if process.basis == "recorded"]
    working = workers(recorded, steps)
    stepping = set(steps["process"].unique())
    timed = steps.select("process", "kind", "number", "count", "start", "duration", "warmup")
    found = {}
    for process in recorded:
        is_worker = process.index in working
        if not is_worker and not records.select(process.records, records.Crash):
            continue
        if process.index not in stepping and _is_helper(process, recorded):
            continue
        if ending := _ending(process, timed.filter(process=process.index), saves):
            ending.is_worker = is_worker
            ending.is_hung &= is_worker
            ending.is_resumed = any(
                one.started > max(ending.time - ending.idle, process.start) for one in restarts
            )
            if process.is_rank or len(recorded) > 1 + len(restarts):
                ending.who = _name(process, is_worker)
            found[process.index] = ending
    endings = [one for one in found.values() if one.how != "running" or one.is_hung]
    ranks = (one for one in recorded if one.is_rank and one.live and one.index in working)
    if any(one.index not in found for one in ranks):  # the others may be waiting for its work
        endings = [one for one in endings if one.how != "running"]
    return sorted(endings, key=lambda one: (not one.is_worker, one.time))


def workers(processes: list[Process], steps: pl.DataFrame) -> set[int]:
    """The processes that train or were meant to. Launchers, helpers and servers only wait."""
    trained = set(steps["process"].filter(steps["kind"] == "train").unique())
    has_servers = any(process.host.startswith("ps:") for process in processes)
    trainers = [process for process in processes if process.index in trained]
    meant = [
        process
        for process in processes
        if process.index in trained
        or (process.is_rank and not _is_helper(process, processes))
        or not ((process.born and process.born.parent) or _serves(process, trainers))
    ]
    return trained | {
        process.index
        for process in meant
        if process.index not in trained
        and not (has_servers and trained)
        and not any(_launched(process, one) for one in meant)
    }


def _serves(process: Process, trainers: list[Process]) -> bool:
    """Whether the same command ran it beside the training, as a shell script may run a server."""
    command = process.born and process.born.command
    return bool(command) and any(
        one.born and one.born.command == command
        for one in trainers
        if one.start < process.end and process.start < one.end
    )


def _launched(process: Process, other: Process) -> bool:
    a, b = process.born, other.born
    return bool(a and b and a.host == b.host and a.start <= b.start and a.pid == b.parent)


def _is_helper(process: Process, processes: list[Process]) -> bool:
    """Whether a process with steps started it, and gave it no other rank, as with a data loader."""
    return any(
        one.advanced and one.host == process.host and _launched(one, process) for one in processes
    )


def _name(process: Process, is_worker: bool) -> str:
    if process.rank is not None and process.host == f"worker:{process.rank}":
        return f"rank {process.rank}"
    if process.is_rank and is_worker:
        return f"`{process.host}`"
    return f"process {process.born.pid}" if process.born else "a process"


def _ending(process: Process, steps: pl.DataFrame, saves: list[Save]) -> Ending | None:
    saved = (
        (save.start or 0) + (save.duration or 0)
        for save in saves
        if save.process == process.index and save.detail and not save.detail.background
    )
    advanced = max([process.start, process.advanced, *saved])
    trained = steps.filter(kind="train").tail(1)
    step = trained["number"][0] + trained["count"][0] - 1 if len(trained) else None
    idle = max(process.end - advanced, 0)
    ending = Ending(
        how="killed",
        process=process.index,
        rank=process.rank,
        time=process.end,
        step=step,
        idle=idle,
    )
    lapse = next(filter(_stops_recording, records.select(process.records, records.Notice)), None)
    if crashes := records.select(process.records, records.Crash):
        crash = ending.crash = crashes[-1]
        ending.time, ending.where, ending.step = crash.time, crash.where, crash.step
        ending.how = "interrupted" if crash.error.startswith("KeyboardInterrupt") else "raised"
        ending.idle = max(crash.time - advanced, 0)
    elif lapse:
        ending.how = "unrecorded"
    elif told := records.select(process.records, records.Terminated):
        ending.how, ending.time = "terminated", told[-1].time
        ending.idle = max(ending.time - advanced, 0)
    elif process.ended:
        return None
    elif process.live:
        ending.how = "running"
    if lapse and ending.how != "raised":
        ending.how, ending.time, ending.crash = "unrecorded", lapse.time, None
        ending.notice = lapse.text if lapse.topic else None
    elif ending.how != "raised":
        if _waits_for_work(process):
            return None
        _judge(ending, process, steps)
    if ending.how == "running" and not ending.is_hung and ending.idle < patience.STOPPED_S * SECOND:
        return None
    for source in records.select(process.records, records.Source):
        ending.lines |= source.lines
    return ending


def _judge(ending: Ending, process: Process, steps: pl.DataFrame) -> None:
    """Decides whether it hung. Only the recorder can tell standing still from slow work."""
    advanced, is_running = ending.time - ending.idle, ending.how == "running"
    stalls = [one for one in records.select(process.records, records.Stall) if one.time > advanced]
    if not stalls:  # an older log, or the recorder had no time to look
        least_s = patience.RUNNING_S if is_running else patience.STOPPED_S
        is_starting = is_running and not len(steps)
        ending.is_hung = ending.idle >= _patience(least_s, steps) and not is_starting
        ending.where = ending.where or (_idle_at(process, advanced) if ending.is_hung else None)
        return
    stall = stalls[-1]
    ending.idle = 0 if stall.state == "working" else ending.time - max(stall.since, advanced)
    is_overdue = not is_running and ending.idle >= _patience(patience.STOPPED_S, steps)
    if stall.state == "hung" or is_overdue:
        ending.is_hung, ending.where, ending.threads = True, stall.where, stall.threads


def _stops_recording(notice: records.Notice) -> bool:
    return notice.text.startswith("recording has stopped") or (
        notice.topic == "steps" and "no longer recorded" in notice.text
    )


def _patience(least_s: int, steps: pl.DataFrame) -> float:
    """How long a process may go without finishing a step, judging by its earlier steps."""
    periods = steps.select("kind", "warmup", period=END.diff()).filter(~pl.col("warmup"))
    usual, longest = periods.select(
        usual=pl.col("period").filter(kind="train").median(), longest=pl.max("period")
    ).row(0)
    return patience.patience_ns(least_s, usual or 0, longest or 0)


def _idle_at(process: Process, since: int) -> str | None:
    """The user's line with the most samples since a time."""
    spent: Counter[str] = Counter()
    for lines in records.select(process.records, records.Lines):
        if lines.start + lines.duration_ns // 2 >= since:
            spent.update({row.where: row.ns for row in reversed(lines.rows) if row.where})
    return max(spent, key=spent.__getitem__, default=None)


def _waits_for_work(process: Process) -> bool:
    """Whether it is a pool's worker with no task left. Pools end those by a signal."""
    gaps = [one for one in records.select(process.records, records.Stacks) if one.during == "gap"]
    return any(patience.waits_for_work(stack) for one in gaps[-1:] for stack, _ in one.stacks[:1])
