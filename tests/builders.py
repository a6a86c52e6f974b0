"""Small logs and traces, written with TensorBoard's own classes, and ways to read our output."""

import contextlib
import gzip
import io
import json
from decimal import Decimal

from tensorboard.compat.proto import config_pb2, event_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from tb_steptime.__main__ import main

T0 = 1_700_000_000  # seconds
US0 = T0 * 10**6
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
TRAIN = [
    ("dense/MatMul", "MatMul", 0, 100),
    ("gradients/dense/MatMul_grad/MatMul", "MatMul", 101, 200),
    ("Adam/update_dense/kernel/ApplyAdam", "ApplyAdam", 302, 50),
]


def span(name, ts, dur, pid=1, tid=1, **more):
    return {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, **more}


def process(name, pid):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


def timeline(start=US0, ops=TRAIN, device=CPU, pid=1):
    """The events of one `session.run`, with an arrow from its first op to its second."""
    events = [process("Allocators", 0), process(f"{device} Compute", pid)]
    for tid, (name, kind, at, dur) in enumerate(ops):
        events.append(
            span(kind, start + at, dur, pid, tid, cat="Op", args={"name": name, "op": kind})
        )
    arrow = {"cat": "DataFlow", "name": ops[0][0], "pid": pid, "id": 0}
    if len(ops) > 1:
        events.append({"ph": "s", "tid": 0, "ts": start + ops[0][2] + ops[0][3], **arrow})
        events.append({"ph": "t", "tid": 1, "ts": start + ops[1][2], **arrow})
    return events


def write_trace(path, events, **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**header, "traceEvents": events}, indent=1))
    return path


def write_series(directory, count=3):
    """One trace a second."""
    return [
        write_trace(directory / f"timeline_{step}.json", timeline(US0 + step * 10**6))
        for step in range(count)
    ]


def run_metadata(start=US0, ops=TRAIN, device=CPU):
    metadata = config_pb2.RunMetadata()
    nodes = metadata.step_stats.dev_stats.add(device=device).node_stats
    for name, kind, at, dur in ops:
        label = f"{name} = {kind}()"
        nodes.add(
            node_name=name,
            timeline_label=label,
            all_start_micros=start + at,
            all_end_rel_micros=dur,
        )
    return metadata


class EventFile:
    """Times are seconds after `T0`."""

    def __init__(self, directory, name=f"events.out.tfevents.{T0}.host", start=0):
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory / name
        self.add(start, file_version="brain.Event:2")

    def add(self, time, **fields):
        with self.path.open("ab") as stream:
            RecordWriter(stream).write(
                event_pb2.Event(wall_time=T0 + time, **fields).SerializeToString()
            )

    def scalar(self, time, step, tag="loss", value=1.0):
        self.add(time, step=step, summary={"value": [{"tag": tag, "simple_value": value}]})

    def trace(self, time, step, ops=TRAIN, tag=None):
        data = run_metadata(US0 + round(time * 1e6), ops).SerializeToString()
        self.add(
            time + 0.001,
            step=step,
            tagged_run_metadata={"tag": tag or f"step{step}", "run_metadata": data},
        )

    def checkpoint(self, time, step):
        self.add(
            time, step=step, session_log={"status": "CHECKPOINT", "checkpoint_path": "model.ckpt"}
        )

    def records(self, time, *records, version=b"1"):
        value = {
            "tag": "steptime/records",
            "metadata": {"plugin_data": {"plugin_name": "steptime", "content": version}},
            "tensor": {
                "dtype": "DT_STRING",
                "string_val": [json.dumps(r).encode() for r in records],
            },
        }
        self.add(time, summary={"value": [value]})


def ns(seconds):
    return T0 * 10**9 + round(seconds * 1e9)


def recorded(
    directory,
    durations,
    gaps=None,
    more=(),
    task=None,
    pid=1,
    start=0,
    first=0,
    idle=0,
    end="end",
    born=None,
    **columns,
):
    """A recorder's log of training steps, in seconds, that start after one second of start-up.

    It closes `idle` seconds after them, with a record of the type `end`.
    """
    log = EventFile(
        directory / "steptime", f"events.out.tfevents.{T0 + start}.host.{pid}.steptime", start
    )
    starts, time = [], start + 1.0
    for duration, gap in zip(durations, gaps or [0.0001] * len(durations), strict=True):
        starts.append(ns(time))
        time += duration + gap
    count = len(starts)
    steps = {"type": "steps", "kind": ["train"] * count, "name": ["step"] * count, "start": starts}
    steps |= {"number": list(range(first, first + count)), "count": [1] * count}
    steps |= {"traced": [0] * count, **columns}
    steps["duration_ns"] = [round(duration * 1e9) for duration in durations]
    facts = {"type": "process", "start": ns(start), "pid": pid, "host": "host", "task": task}
    last = {"type": end, "time": ns(time + idle)}
    log.records(time + idle, facts | (born or {}), *[steps] * bool(count), *more, last)
    return log


def save_records(number, start, seconds, kind="save", step=None, **end):
    begin = {
        "type": "save_begin",
        "id": number,
        "kind": kind,
        "step": step,
        "start": ns(start),
        "api": "Saver.save",
    }
    return [begin, {"type": "save_end", "id": number, "duration_ns": round(seconds * 1e9), **end}]


def read_merged(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data, parse_float=Decimal)


def own_events(merged):
    """Those that came from the inputs, but for metadata."""
    return [
        e for e in merged["traceEvents"] if e["ph"] != "M" and e.get("cat") not in ("Step", "Save")
    ]


def process_names(merged):
    events = merged["traceEvents"]
    return {e["pid"]: e["args"].get("name") for e in events if e.get("name") == "process_name"}


def command(*arguments):
    """Runs `tb-steptime` in this process. Gives its status, standard output and standard error."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    out.flush()
    return status, out.buffer.getvalue().decode(), err.getvalue()


def report(path, *arguments):
    """The JSON report of a single run."""
    status, out, err = command("report", path, "--format", "json", *arguments)
    assert status == 0, err
    (run,) = json.loads(out)["runs"]
    return run


def rows(run):
    return {row["name"]: row for row in run["layers"]}


def op_us(row):
    return row["op_us"]


def faults(run):
    return [finding["id"] for finding in run["findings"] if finding["severity"] == "fault"]


def line_samples(start, seconds, *rows):
    """Each row is (during, seconds, where, activity), and may go on with call and callback."""
    listed = [[d, round(s * 1e9), where, "<module>", *rest] for d, s, where, *rest in rows]
    return {
        "type": "lines",
        "start": ns(start),
        "duration_ns": round(seconds * 1e9),
        "rows": listed,
    }


def timed(type, start, seconds, **keys):
    return {"type": type, "start": ns(start), "duration_ns": round(seconds * 1e9), **keys}
