"""Makes demo_logs/ anew by running the scripts in this folder, and leaves this machine's names out.

Needs three training environments (`make stacks STACKS="tf1 tf2 torch"`), and a machine with
nothing else to do:

    .venv/bin/python examples/make_demo_logs.py [RUN...]
"""

import argparse
import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

EXAMPLES = Path(__file__).resolve().parent
ROOT = EXAMPLES.parent
HOST = "demo"
DIRECTORIES = rb'"(directory|started_in)":"[^"]*"'
XSPACE_HOSTNAMES = 4  # the field's number in xplane.proto

# Each run's environment, and the options of `record`.
RUNS = {
    "fine_tuning": ("tf2", []),  # the first by name, so the tab opens it
    "healthy": ("tf2", ["--memory", "--trace-every", "45"]),
    "slow_first_save": ("tf1", ["--trace-every", "199"]),  # each trace takes 1.3 MB
    "growing_graph": ("tf1", []),
    "starved_input": ("tf2", []),
    "pytorch_loop": ("torch", []),
    "late_rank": ("torch", []),
    "stuck_loader": ("torch", []),
    "out_of_memory": ("torch", ["--trace-every", "40"]),
    "gpflow_timelines": ("tf1", None),  # not recorded
}
FAILING = {"stuck_loader", "out_of_memory"}


def make(script, stack, options, target):
    """Runs a script in a scratch folder, and keeps its logs without its checkpoints."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(script, scratch)
        logs = Path(scratch, "logs")
        logs.mkdir()
        command = [ROOT / ".venvs" / stack / "bin" / "python", script.name, logs.name]
        if options is not None:
            record = [Path(sys.executable).with_name("tb-steptime"), "record", "--logdir=logs"]
            command = [*record, *options, "--", *command]
        environment = {**os.environ, "NO_GCE_CHECK": "true"}
        status = subprocess.run(command, cwd=scratch, env=environment, check=False).returncode
        if bool(status) != (script.stem in FAILING):
            sys.exit(f"{script.name} ended with status {status}")

        shutil.rmtree(target, ignore_errors=True)
        for pattern, rewrite in (
            ("*.json", shutil.copyfile),
            ("steptime/events.*", copy_events),
            ("steptime/**/*.xplane.pb", copy_profile),
            ("steptime/**/*.json.gz", copy_kineto),
        ):
            for file in logs.glob(pattern):
                name = f".{file.name}".replace(f".{socket.gethostname()}.", f".{HOST}.")[1:]
                copy = target / file.relative_to(logs).with_name(name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                rewrite(file, copy)


def copy_events(source, target, home=EXAMPLES.name):
    """`home` is where the script lies, from the project's root, so that `fix` finds it there."""
    was, now = (f'"host":"{host}"'.encode() for host in (socket.gethostname(), HOST))
    with target.open("wb") as file:
        writer = RecordWriter(file)
        for data in RawEventFileLoader(str(source)).Load():
            event = Event.FromString(data)
            for value in event.summary.value:
                for index, record in enumerate(value.tensor.string_val):
                    record = re.sub(DIRECTORIES, rb'"\1":"%s"' % home.encode(), record)
                    value.tensor.string_val[index] = record.replace(was, now)
            writer.write(event.SerializeToString())


def copy_profile(source, target):
    def field(host):
        return bytes([XSPACE_HOSTNAMES << 3 | 2, len(host)]) + host.encode()

    # The profile also names the folder that it was written to. Its length has to stay.
    staging = re.escape(os.fsencode(tempfile.gettempdir())) + rb"/tb-steptime-[0-9a-f]{16}"
    data = re.sub(staging, lambda found: b".".ljust(len(found[0]), b"/"), source.read_bytes())
    was = field(socket.gethostname())
    target.write_bytes(data[: -len(was)] + field(HOST) if data.endswith(was) else data)


def copy_kineto(source, target):
    trace = json.loads(gzip.decompress(source.read_bytes()))
    trace.update(host_name=HOST, traceName=target.name)
    target.write_bytes(gzip.compress(json.dumps(trace, separators=(",", ":")).encode(), mtime=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    names = parser.parse_args().runs or RUNS
    if not set(names) <= set(RUNS):
        parser.error(f"the runs are {', '.join(RUNS)}")
    for name in names:
        make(EXAMPLES / f"{name}.py", *RUNS[name], ROOT / "demo_logs" / name)


if __name__ == "__main__":
    main()
