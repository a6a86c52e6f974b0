"""Turns a case's recordings into one small archive that names no machine, and back."""

import gzip
import io
import json
import lzma
import os
import re
import shutil
import socket
import tarfile
import tempfile
from pathlib import Path

from tensorboard.summary.writer.record_writer import RecordWriter

from examples.make_demo_logs import HOST, copy_events, copy_kineto, copy_profile
from tests.cases.project import Project, Trial
from tests.cases.table import CASES, OTHER, TESTS
from tests.recorder.harness import events_in
from tests.support import ROOT

LOGS = TESTS / "cases/logs"
PATCHED = "patched.py"
"""The source that the patched variant ran."""
_ALL = 10**6
_SMALL_TRACE = 20_000  # bytes, compressed


def archive(name):
    return LOGS / f"{name}.tar.xz"


def unpack(name, folder):
    """Gives a folder for each variant, for `Trial.at`."""
    with tarfile.open(archive(name)) as packed:
        packed.extractall(folder, filter="data")
    return folder


def pack(name, recordings):
    """`recordings` has the folder in which each variant ran.

    Traces are nearly all of a log's size. So each log keeps the fewest with which it gives the
    faults and the patch of the whole log, and a patched or cured one no fewer than show the fault.
    A healthy script keeps one for its layers in any case, and so does a faulty one if it is small.
    """
    case = CASES[name]
    with tempfile.TemporaryDirectory() as scratch:
        staged, needed = Path(scratch, "staged"), 0
        for variant in case.variants:
            source, target = recordings / variant, staged / variant
            if name in OTHER:
                _copy(source, target, 1 if case.finding else _ALL)
                continue
            kept = _thin(name, source, target, needed)
            if variant == "plain":
                needed, size = kept, len(_packed(target))
                if not kept:
                    _thin(name, source, target, 1)
                    if case.finding and len(_packed(target)) > size + _SMALL_TRACE:
                        _copy(source, target, 0)
        if case.patch:
            shutil.copy(recordings / "patched" / case.script.name, staged / PATCHED)
        archive(name).parent.mkdir(parents=True, exist_ok=True)
        archive(name).write_bytes(_packed(staged))


def _thin(name, source, target, least):
    """Copies a recording with the fewest traces that will do, and returns their number."""
    whole = _answers(name, source)
    for count in (count for count in (0, 1, 2, 3, 5, _ALL) if count >= least):
        _copy(source, target, count)
        if _answers(name, target) == whole:
            return count
    raise AssertionError(f"the copy of {source} gives other answers")


def _answers(name, folder):
    trial = Trial.at(folder)
    faults = [(one.id, one.subject, one.where) for one in trial.faults]
    if not (faults and folder.name == "plain"):
        return faults
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch), name)
        project.patch(trial.logdir)
        return faults, project.script.read_text()


def _spread(things, count):
    if count >= len(things):
        return things
    if count == 1:
        return [things[len(things) // 2]]
    return [things[round(n * (len(things) - 1) / (count - 1))] for n in range(count)]


def _copy(source, target, traces):
    """Copies a recording with this many traces of each process."""
    shutil.rmtree(target, ignore_errors=True)
    home, copies = source / "logs/steptime", target / "logs/steptime"
    copies.mkdir(parents=True)
    paths = [source, ROOT / ".venvs", (ROOT / ".venvs").resolve(), ROOT, Path.home()]
    places = re.compile(b"|".join(re.escape(os.fsencode(path) + b"/") for path in paths))

    def blanked(data):
        """Lengths stay, since protobufs state them."""
        return places.sub(lambda found: b".".ljust(len(found[0]), b"/"), data)

    def copy_of(file):
        name = f".{file.name}".replace(f".{socket.gethostname()}.", f".{HOST}.")[1:]
        copy = copies / file.relative_to(home).with_name(name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy

    for timeline in home.parent.glob("*.json"):
        shutil.copy(timeline, copies.parent)
    for log in home.glob("events.*"):
        copy_events(log, copy_of(log), home=".")
        events, captures = _thinned(list(events_in(copy_of(log))), traces)
        with copy_of(log).open("wb") as file:
            for event in events:
                RecordWriter(file).write(blanked(event.SerializeToString()))
        for file in (file for capture in captures for file in (home / capture).iterdir()):
            copy = copy_of(file)
            if file.suffix == ".gz":  # left uncompressed inside, for the archive to compress
                copy_kineto(file, copy)
                data = blanked(gzip.decompress(copy.read_bytes()))
                copy.write_bytes(gzip.compress(data, compresslevel=0, mtime=0))
            else:
                copy_profile(file, copy)
                copy.write_bytes(blanked(copy.read_bytes()))


def _thinned(events, traces):
    """Returns the events that stay, and the folders of their profiles."""
    lists = [value.tensor.string_val for event in events for value in event.summary.value]
    captures = [text for texts in lists for text in texts if json.loads(text)["type"] == "capture"]
    kept = _spread(captures, traces)
    for texts in lists:
        texts[:] = [text for text in texts if text in kept or text not in captures]
    sessions = [n for n, event in enumerate(events) if event.HasField("tagged_run_metadata")]
    dropped = set(sessions) - set(_spread(sessions, traces))
    if not traces:
        dropped |= {n for n, event in enumerate(events) if event.HasField("graph_def")}
    events = [event for n, event in enumerate(events) if n not in dropped]
    return events, [json.loads(text)["path"] for text in kept]


def _packed(folder):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as packed:
        for file in sorted(filter(Path.is_file, folder.rglob("*")), key=lambda f: (f.suffix, f)):
            entry = tarfile.TarInfo(file.relative_to(folder).as_posix())
            entry.size = file.stat().st_size
            packed.addfile(entry, io.BytesIO(file.read_bytes()))
    return lzma.compress(buffer.getvalue())
