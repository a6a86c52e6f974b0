"""A run's processes and their steps, from the recorder, from plain logs, or from traces alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from ..formats.io.files import File
from ..model import records
from ..model.clocks import SECOND
from ..model.log import Log
from ..model.pace import find_epochs, find_pace, step_numbers
from ..model.runs import host_in_name, is_evaluation
from .indexer import StoredPart
from .recorded import is_recorded, read_recorded
from .run import Process
from .schemas import STEP_SCHEMA, UNRECORDED, WINDOW_SCHEMA

_SLACK = SECOND  # a trace is written after its step, and the first may precede every summary
_SLOW = 1.5
_FIRST_NUMBER = {"capture": 1, "marker": 0, "call": -1}


def find_processes(
    logs: Sequence[tuple[File, Log]],
    parts: Mapping[str, list[StoredPart]],
    windows: pl.DataFrame,
    now: int,
) -> tuple[list[Process], pl.DataFrame, pl.DataFrame]:
    """Returns the processes, their steps, and the traced steps.

    The processes are indexed like `logs`, followed by those that are known only from traces.
    """
    found = [
        read_recorded(index, log, parts[file.path], now)
        if is_recorded(log, parts[file.path])
        else _plain(index, file, log)
        for index, (file, log) in enumerate(logs)
    ]
    processes = [process for process, _ in found]
    recorded = [process for process in processes if process.basis == "recorded"]
    steps = {
        process.index: frame
        for process, frame in found
        if len(frame)
        and (process.basis == "recorded" or not any(_overlap(process, r) for r in recorded))
    }
    windows = _assign(windows, processes, steps, [file.path for file, _ in logs])
    matched = []
    for process in processes:
        mine = windows.filter(pl.col("process") == process.index)
        if len(mine):
            process.start = min(process.start, mine["start"][0])
            process.end = max(process.end, *mine["end"])
        if process.basis == "recorded" and process.index in steps:
            mine = _match_recorded(mine, steps[process.index])
        elif len(mine):
            mine, steps[process.index] = _match_plain(process, mine, steps.get(process.index))
        matched.append(
            mine.match_to_schema(WINDOW_SCHEMA, missing_columns="insert", extra_columns="ignore")
        )
    _choose_main(processes, steps)
    table = pl.concat([STEP_SCHEMA.to_frame(), *steps.values()], rechunk=len(steps) > 1)
    return (
        processes,
        table if table["start"].is_sorted() else table.sort("start", maintain_order=True),
        pl.concat([WINDOW_SCHEMA.to_frame(), *matched]).sort("start"),
    )


def side_by_side(processes: list[Process], steps: pl.DataFrame) -> list[str]:
    """Returns a notice if several processes trained at once without being ranks of one job."""
    trained = set(steps["process"].filter(steps["kind"] == "train").unique())
    hosts = {process.host for process in processes if process.main}
    others = [
        process
        for process in processes
        if process.index in trained
        and not (process.main or process.is_rank)
        and process.host in hosts
        and process.basis != "traced"
    ]
    if not others:
        return []
    hint = "; each is listed among the fits" if others[0].basis == "recorded" else ""
    return [
        f"{len(others) + 1} processes trained at the same time. The step times and the budget are "
        f"those of the one with the most training steps{hint}"
    ]


def _overlap(a: Process, b: Process) -> bool:
    return a.start < b.end and b.start < a.end


def _plain(index: int, file: File, log: Log) -> tuple[Process, pl.DataFrame]:
    process = Process(
        index=index,
        host=host_in_name(file.path),
        start=min(log.times, default=0),
        end=max(log.times, default=0),
        basis="traced",
    )
    if is_evaluation(file.path):
        return process, STEP_SCHEMA.to_frame()
    process.logged_epochs, pace = find_epochs(log.series, process.start), find_pace(log.series)
    if pace is None:
        return process, STEP_SCHEMA.to_frame()
    process.basis, process.tag, process.whole = pace.basis, pace.tag, pace.whole
    process.numbers = step_numbers(log, pace)
    frame = pl.DataFrame(
        {name: getattr(pace, name) for name in ("last", "count", "end", "duration")}
    )
    number, duration = pl.col("last") - pl.col("count") + 1, pl.col("duration") * pl.col("count")
    steps = frame.select(
        process=pl.lit(index, pl.UInt32),
        kind=pl.lit("train"),
        name=pl.lit(pace.tag),
        number=number,
        count="count",
        start=(pl.col("end") - duration).clip(lower_bound=process.start),
        duration=duration,
        traced=False,
        warmup=(pl.col("count") == 1) & (number == process.numbers.start),
        **UNRECORDED,
    )
    return process, steps


def _assign(
    windows: pl.DataFrame,
    processes: list[Process],
    steps: dict[int, pl.DataFrame],
    paths: list[str],
) -> pl.DataFrame:
    """Assigns each traced step to a process.

    Adds a process for each host with traces but no log.
    """
    candidates = sorted(
        (process for process in processes if process.index in steps),
        key=lambda process: process.basis != "recorded",
    )
    loose: dict[tuple[str, str], Process] = {}
    profiles = {
        p.index: tuple(one.path for one in records.select(p.records, records.Profiled))
        for p in (candidates if len(windows) else ())
    }
    owners = []
    for start, end, host, source in windows.select("start", "end", "host", "source").iter_rows():
        near = [p for p in candidates if p.start - _SLACK <= end and start <= p.end + _SLACK]
        near.sort(
            key=lambda p: (
                not p.start <= end or not start <= p.end,
                paths[p.index] != source
                and not source.rpartition("/")[0].endswith(profiles[p.index]),
                p.host != host,
            )
        )
        key = host, source if source in paths else ""
        if not near and key not in loose:
            loose[key] = Process(
                index=len(processes), host=host, start=start, end=end, basis="traced"
            )
            processes.append(loose[key])
        owners.append((near[0] if near else loose[key]).index)
    return windows.with_columns(process=pl.Series(owners, dtype=pl.UInt32))


def _match_recorded(windows: pl.DataFrame, steps: pl.DataFrame) -> pl.DataFrame:
    """Gives each trace the kind and number of the recorded step that it overlaps."""
    known = steps.select(
        began="start",
        ended=pl.col("start") + pl.col("duration"),
        its_kind="kind",
        its_number="number",
        its_warmup="warmup",
        its_count="count",
    )
    middle = pl.col("start") + (pl.col("end") - pl.col("start")) // 2
    joined = windows.with_columns(middle=middle).sort("middle")
    joined = joined.join_asof(known, left_on="middle", right_on="began")
    inside = (pl.col("middle") <= pl.col("ended")).fill_null(False)
    # The first step of a pass over the data is warm-up too, if it had to fill buffers.
    is_slow = pl.col("end") - pl.col("start") > _SLOW * (pl.col("end") - pl.col("start")).median()
    return joined.with_columns(
        kind=pl.when(inside).then("its_kind").otherwise("kind"),
        number=pl.when(inside).then("its_number").otherwise("number"),
        count=pl.when(inside).then("its_count").otherwise("count"),
        warmup=(inside & pl.col("its_warmup")) | (pl.col("begins_pass") & is_slow),
    )


def _match_plain(
    process: Process, windows: pl.DataFrame, steps: pl.DataFrame | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Marks the warm-up and the traced steps. Without step times, the traces are the steps."""
    number = pl.col("number")
    if steps is None:
        # The traces begin at process start if the first has the number of a first step.
        from_start = number.min() <= pl.col("basis").replace_strict(_FIRST_NUMBER)
        windows = windows.with_columns(warmup=pl.col("kind").is_first_distinct() & from_start)
        steps = windows.select(
            "process",
            "kind",
            name=pl.lit(""),
            number="number",
            count=pl.lit(1, pl.Int64),
            start="start",
            duration=pl.col("end") - pl.col("start"),
            traced=True,
            warmup="warmup",
            **UNRECORDED,
        )
        return windows, steps
    windows = windows.with_columns(warmup=number <= process.numbers.start)
    kinds = windows["kind"].unique()
    kind = "train" if "train" in kinds or process.tag.startswith("global_step") else kinds.sort()[0]
    main = windows.filter(pl.col("kind") == kind)["number"]
    if len(main):
        process.numbers = range(process.numbers.start, max(process.numbers.stop, max(main) + 1))
    traced = (pl.col("count") == 1) & number.is_in(main.implode())
    return windows, steps.with_columns(kind=pl.lit(kind), traced=traced)


def _choose_main(processes: list[Process], steps: dict[int, pl.DataFrame]) -> None:
    """Marks the main processes. Of concurrent processes, the one with the most steps is main."""

    def rank(process: Process) -> tuple[bool, bool, int, str]:
        frame = steps.get(process.index, STEP_SCHEMA.to_frame())
        trained = int(frame["count"].filter(frame["kind"] == "train").sum())
        return process.basis != "recorded", process.basis == "traced", -trained, process.host

    main: list[Process] = []
    for process in sorted(processes, key=lambda p: (p.index not in steps, *rank(p))):
        useful = process.index in steps or process.basis == "recorded"
        process.main = useful and not any(_overlap(process, other) for other in main)
        main += [process] if process.main else []
