"""The benchmarks' inputs, made once and kept in `build/bench` (about 9 GB)."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from functools import wraps
from pathlib import Path

from tensorboard.compat.proto import config_pb2, event_pb2

from tb_steptime.formats.io import tfrecord
from tb_steptime.formats.io.reading import Reading, Source
from tests import builders

from .measure import OURS, output

ROOT = Path(__file__).resolve().parent.parent
HOME = Path(os.environ.get("STEPTIME_BENCH", ROOT / "build" / "bench"))
SCRIPTS = ROOT / "benchmarks" / "scripts"
TF1, TF2, TORCH = (ROOT / ".venvs" / name / "bin" / "python" for name in ("tf1", "tf2", "torch"))
XPROF_RS = ROOT / ".venvs" / "peers" / "bin" / "xprof-rs"
_HOUR = 3600 * 10**6


def made_once(make: Callable[[Path], None]) -> Callable[[], Path]:
    @wraps(make)
    def directory() -> Path:
        done, draft = HOME / make.__name__, HOME / "draft" / make.__name__
        if not done.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            make(draft)
            draft.rename(done)
        return done

    return directory


@made_once
def densenet(directory: Path) -> None:
    """50 steps, in `json/` and in `events/`."""
    output([TF1, SCRIPTS / "densenet_tf1.py", directory, 5, 10])


@made_once
def profile(directory: Path) -> None:
    output([TF2, SCRIPTS / "densenet_xplane.py", directory, 100])


@made_once
def torch_trace(directory: Path) -> None:
    output([TORCH, SCRIPTS / "transformer_kineto.py", directory, 30])


@made_once
def ten_times(directory: Path) -> None:
    for path in (densenet() / "json").iterdir():
        text, step = path.read_bytes(), int(path.stem.partition("_")[2])
        pieces = re.split(rb'(?<="ts": )(\d+)', text)
        for copy in range(10):
            shifted = (
                b"%d" % (int(p) + copy * _HOUR) if i % 2 else p for i, p in enumerate(pieces)
            )
            (directory / f"timeline_{50 * copy + step}.json").write_bytes(b"".join(shifted))


@made_once
def one_large_file(directory: Path) -> None:
    _join(ten_times(), directory)


@made_once
def one_file(directory: Path) -> None:
    _join(densenet() / "json", directory)


def _join(timelines: Path, directory: Path) -> None:
    """Writes the steps as a single capture, with nothing in it to split it at."""
    paths = sorted(timelines.iterdir(), key=lambda path: int(path.stem.partition("_")[2]))
    with (directory / "trace.json").open("wb") as out:
        for index, path in enumerate(paths):
            events = path.read_bytes().partition(b"[")[2].rpartition(b"]")[0]
            if index:
                events = events[events.rindex(b"{", 0, events.index(b'"ph": "X"')) :]
            out.write((b"," if index else b'{"traceEvents": [') + events)
        out.write(b"]}")


@made_once
def many_files(directory: Path) -> None:
    builders.write_series(directory, 10_000)


@made_once
def many_spans(directory: Path) -> None:
    """950 DenseNet steps in one event file: 10 million spans."""
    (source,) = (densenet() / "events").iterdir()
    size = source.stat().st_size
    with source.open("rb") as stream:
        records = tfrecord.records(stream, Reading(Source(str(source), "", 0, size)), 0, size)
        events = [event for event in map(event_pb2.Event.FromString, records) if event.step < 5]
    traces = [
        config_pb2.RunMetadata.FromString(e.tagged_run_metadata.run_metadata) for e in events[1:]
    ]
    with (directory / source.name).open("wb") as out:
        for step in range(950):
            trace = traces[step % len(traces)]
            nodes = [node for device in trace.step_stats.dev_stats for node in device.node_stats]
            shift = builders.US0 + step * 10**6 - min(node.all_start_micros for node in nodes)
            for node in nodes:
                node.all_start_micros += shift
            tagged = {"tag": f"step{step}", "run_metadata": trace.SerializeToString()}
            event = event_pb2.Event(
                wall_time=builders.T0 + step + 0.9, step=step, tagged_run_metadata=tagged
            )
            payload = event.SerializeToString()
            for field in (len(payload).to_bytes(8, "little"), payload):
                out.write(field + tfrecord.masked_crc(field).to_bytes(4, "little"))


@made_once
def many_steps(directory: Path) -> None:
    """A recorder's log of a million steps of 10 ms, flushed every two seconds."""
    log = builders.EventFile(directory / "steptime")
    log.records(0, {"type": "process", "start": builders.ns(0)})
    for first in range(0, 10**6, 200):
        numbers = list(range(first, first + 200))
        steps = {"type": "steps", "number": numbers}
        steps |= {"kind": ["train"] * 200, "name": ["step"] * 200, "count": [1] * 200}
        steps |= {"start": [builders.ns(1 + n / 100) for n in numbers], "traced": [0] * 200}
        steps["duration_ns"] = [9_000_000 + n * 7919 % 900_000 for n in numbers]
        time = 3 + first / 100
        log.records(time, steps, {"type": "sample", "time": builders.ns(time), "rss_bytes": 10**9})


@made_once
def many_runs(directory: Path) -> None:
    for index in range(500):
        shutil.copytree(ROOT / "demo_logs" / "starved_input", directory / f"run_{index}")


@made_once
def loops(directory: Path) -> None:
    """Recordings of each framework: 150 steps of a wide model, and 100,000 of a narrow one."""
    for name, python, loop in (
        ("tf1", TF1, "session_loop"),
        ("keras", TF2, "keras_loop"),
        ("torch", TORCH, "torch_loop"),
        ("jax", TORCH, "jax_loop"),
    ):
        for size, width, steps in (("short", 384, 150), ("long", 48, 100_000)):
            record = [OURS, "record", "--quiet", "--logdir", directory / f"{name}_{size}"]
            output([*record, python, SCRIPTS / "loop.py", loop, width, steps])
