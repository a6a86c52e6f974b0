"""Many ranks: a report on up to 512, and eight ranks' traces beside HolisticTraceAnalysis."""

from __future__ import annotations

import gzip
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from tensorboard.summary.writer.record_writer import RecordWriter

from tests.ranks.running import run
from tests.recorder.harness import events_in
from tests.support import interpreter

from .measure import OURS, PEER_COLUMNS, Target, beside, cost, header, long_cost, row

_BREAKDOWN = """import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)"""


def copy_ranks(source: Path, target: Path, ranks: int) -> Path:
    """Rank 1 stays as it is. Each other rank is a copy of rank 0, with its traces."""
    home = target / "steptime"
    home.mkdir(parents=True)
    logs = {}
    for log in (source / "steptime").glob("events.*"):
        events = list(events_in(log))
        text = b"".join(event.SerializeToString() for event in events)
        logs.update({rank: events for rank in (0, 1) if b'"worker:%d"' % rank in text})
    for rank in range(ranks):
        with (home / f"events.out.tfevents.1.node{rank // 8}.{rank}.steptime").open("wb") as file:
            writer = RecordWriter(file)
            for original in logs[int(rank == 1)]:
                event = type(original).FromString(original.SerializeToString())
                for value in event.summary.value:
                    texts = value.tensor.string_val
                    texts[:] = [_as_rank(text, rank, ranks, source, home) for text in texts]
                writer.write(event.SerializeToString())
    return target


def _as_rank(text: bytes, rank: int, ranks: int, source: Path, home: Path) -> bytes:
    record = json.loads(text)
    if "task" in record:
        record["task"] = f"worker:{rank}"
    if record["type"] == "process":
        record.update(pid=rank + 1000, uid=str(rank), host=f"node{rank // 8}", parent=None)
    elif record["type"] == "group":
        record["ranks"] = list(range(ranks))
    elif record["type"] == "capture":
        (trace,) = (source / "steptime" / record["path"]).iterdir()
        record["path"] += f"-{rank}"
        (home / record["path"]).mkdir(parents=True)
        data = gzip.decompress(trace.read_bytes())
        data = re.sub(rb'"rank": ?\d', b'"rank": %d' % rank, data, count=1)
        (home / record["path"] / trace.name).write_bytes(gzip.compress(data, 1))
    return json.dumps(record).encode()


def _repeated(source: Path, target: Path, steps: int) -> Path:
    """Each rank's one step, so many times in a row."""
    target.mkdir()
    for file in source.iterdir():
        trace = json.loads(gzip.decompress(file.read_bytes()))
        once = [json.dumps(event) for event in trace["traceEvents"] if event["ph"] != "M"]
        for step in range(1, steps):
            for event in map(json.loads, once):
                event["ts"] += step * 30_000
                if event["name"].startswith("ProfilerStep#"):
                    event["name"] = f"ProfilerStep#{10 + step}"
                for holder in (event, event.get("args", {})):
                    for key in holder.keys() & {"id", "correlation", "External id"}:
                        holder[key] += step * 10**6
                trace["traceEvents"].append(event)
        (target / file.name).write_bytes(gzip.compress(json.dumps(trace, indent=1).encode(), 1))
    return target


def at_scale() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        os.environ.update(STEPS="1000", STEPTIME_CACHE=str(home / "cache"))

        def cold() -> None:
            shutil.rmtree(home / "cache", ignore_errors=True)

        run(home / "real", "collects", 2, "--fixed")
        header("ranks of 1,000 steps", "`report`, with an empty cache")
        for ranks in (128, 512):
            logs = copy_ranks(home / "real", home / str(ranks), ranks)
            row(ranks, long_cost([OURS, "report", logs], 1, cold))
        if shared := os.environ.get("STEPTIME_SHARED"):
            print()
            header(*PEER_COLUMNS)
            for steps in (1, 50):
                traces = _repeated(Path(shared, "corpus/gpu-jobs/dlrm"), home / f"x{steps}", steps)
                ours = cost([OURS, "report", traces, "--format=csv", "--table=ranks"], 1, cold)
                peer = cost([interpreter("hta"), "-c", _BREAKDOWN, traces], 1)
                work = f"8 ranks' traces, steps: {steps}"
                beside(work, ours, "HolisticTraceAnalysis", peer, Target(3, 1000))


if __name__ == "__main__":
    at_scale()
