"""Runs scripts under the recorder, and reads the log back with TensorBoard's own code."""

import copy
import json
import os
import struct
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event

import tb_steptime
from tb_steptime.formats.io.reading import Limits
from tb_steptime.runs import read_runs
from tests.support import ROOT, interpreter

SCRIPTS = Path(__file__).parent / "scripts"
RECORD = [
    sys.executable,
    "-c",
    "import sys; from tb_steptime.recorder.launch import main; sys.exit(main(sys.argv[1:]))",
]


def _masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def events_in(path):
    """The whole events of a file. Only its end may be damaged."""
    data, at = path.read_bytes(), 0
    while at + 12 <= len(data):
        assert data[at + 8 : at + 12] == _masked_crc(data[at : at + 8])
        end = at + 12 + struct.unpack_from("<Q", data, at)[0]
        if end + 4 > len(data):
            return
        assert data[end : end + 4] == _masked_crc(data[at + 12 : end])
        yield Event.FromString(data[at + 12 : end])
        at = end + 4


class Log:
    """One process's event file."""

    def __init__(self, path):
        self.folder = path.parent
        self.path = path
        self.window = range(2**63)
        self.events = list(events_in(path))
        self.records = [
            json.loads(text)
            for event in self.events
            for value in event.summary.value
            if value.tag == "steptime/records"
            for text in value.tensor.string_val
        ]

    def all(self, type, **wanted):
        def is_inside(record):
            time = record.get("start", record.get("time"))
            return not isinstance(time, int) or time in self.window

        found = (r for r in self.records if r["type"] == type and wanted.items() <= r.items())
        return list(filter(is_inside, found))

    def part(self, name):
        """The log of what the script did inside `span(name)`."""
        (span,) = self.all("span", name=name)
        part = copy.copy(self)
        part.window = range(span["start"], span["start"] + span["duration_ns"])
        return part

    def steps(self, kind=None):
        columns = ("kind", "name", "number", "start", "duration_ns", "count", "traced")
        rows = (row for r in self.all("steps") for row in zip(*map(r.get, columns), strict=True))
        steps = (SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in rows)
        return [step for step in steps if kind in (None, step.kind) and step.start in self.window]

    def saves(self):
        ends = {end["id"]: end for end in self.all("save_end")}
        return [{**begin, **ends.get(begin["id"], {})} for begin in self.all("save_begin")]

    def layers(self):
        return {layer["path"]: layer for layer in self.all("layers")[-1]["layers"]}

    def stages(self):
        return [stage for record in self.all("dataset") for stage in record["stages"]]

    def traces(self):
        return [event for event in self.events if event.HasField("tagged_run_metadata")]

    def profiles(self):
        """The bytes of each capture."""
        folders = (self.folder / capture["path"] for capture in self.all("capture"))
        return [next(folder.glob("*.xplane.pb")).read_bytes() for folder in folders]

    def stacks(self, during):
        """Pairs of a stack and its nanoseconds: of the lines, or of a save or the input."""
        if during in ("save", "input"):
            return [pair for r in self.all("stacks", during=during) for pair in r["stacks"]]
        known = {key: one for r in self.all("frames") for key, one in r["frames"].items()}

        def stack(key):
            return [*stack(known[key][0]), known[key][1]] if key else []

        rows = (row for r in self.all("lines") for row in r["rows"] if row[0] == during)
        return [(stack(row[9]), row[1]) for row in rows]

    def seconds_in(self, function, during):
        """The sampled time with this function, or a method of this name, on the stack."""
        return sum(
            ns / 1e9
            for stack, ns in self.stacks(during)
            if any(frame[0].rpartition(".")[2] == function for frame in stack)
        )


def logs_in(logdir):
    return [Log(path) for path in sorted(Path(logdir).glob("steptime/events.out.tfevents.*"))]


@dataclass
class Run:
    logdir: Path
    process: subprocess.CompletedProcess
    logs: list = field(init=False)

    def __post_init__(self):
        self.logs = logs_in(self.logdir)

    @property
    def log(self):
        (only,) = self.logs
        return only

    @property
    def printed(self):
        """The JSON on the script's last line."""
        return json.loads(self.process.stdout.splitlines()[-1])

    @property
    def warnings(self):
        return [line for line in self.process.stderr.splitlines() if "tb-steptime: " in line]


def load(recording, **selection):
    (run,) = tb_steptime.load(recording.logdir, **selection)
    return run


def ops_of(recording):
    return read_runs([str(recording.logdir)], None, Limits())[0][0].ops


def command(stack, script, *args):
    """`stack` is one in tests/requirements/, or None for a Python without TensorFlow."""
    return [interpreter(stack) if stack else sys.executable, str(SCRIPTS / script), *map(str, args)]


def _run(argv, logdir, cwd, env, status, warnings):
    process = subprocess.run(
        argv, cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True, timeout=600
    )
    return checked(logdir, process, status, warnings)


def checked(logdir, process, status, warnings):
    assert process.returncode == status, process.stderr[-4000:]
    run = Run(Path(logdir), process)
    assert len(run.warnings) == warnings, run.warnings
    return run


def recorded(logdir, stack, script, *args, options=(), env=(), status=0, warnings=0, cwd=None):
    """Runs a script, by default from its own folder, under the `record` command."""
    argv = [*RECORD, "--logdir", str(logdir), *options, "--", *command(stack, script, *args)]
    return _run(argv, logdir, cwd or (SCRIPTS / script).parent, dict(env), status, warnings)


def unwrapped(logdir, stack, script, *args, warnings=0, env=()):
    """Runs a script by itself, with tb_steptime importable."""
    argv, env = command(stack, script, *args), {"PYTHONPATH": str(ROOT), **dict(env)}
    return _run(argv, logdir, (SCRIPTS / script).parent, env, 0, warnings)


def line_of(script, text):
    """The `where` of the one line that holds `text`."""
    path = SCRIPTS / script
    lines = enumerate(path.read_text().splitlines(), start=1)
    (number,) = (number for number, line in lines if text in line)
    return f"{path.name}:{number}"
