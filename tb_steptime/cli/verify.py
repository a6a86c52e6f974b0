"""`tb-steptime fix --verify`."""

from __future__ import annotations

import os
import re
import shutil
import signal
import time
from argparse import Namespace
from contextlib import closing

import msgspec

from ..diagnosis.exhaustion import failure
from ..errors import InputError, StepTimeError
from ..formats.io.files import is_url
from ..model import units
from ..reports.patch import patch
from ..store.run import Run
from ..trials.outcome import Outcome, Verification
from ..trials.rescue import Rescue
from ..trials.running import Runner
from ..trials.search import Search
from . import common
from .terminal import warn

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_STOPPED = {"time": "The time was up; --time gives more.", "interrupt": "It was interrupted."}


def verify(arguments: Namespace) -> int:
    began, seconds, command = time.monotonic(), _seconds(arguments.time or "10min"), arguments.trial
    if not command:
        raise StepTimeError(
            "--verify needs your command; end with, for example: -- python train.py"
        )
    if shutil.which(command[0]) is None:
        raise StepTimeError(f"cannot run {command[0]}: no such program")
    run = common.read_one(arguments.path, arguments)
    _check(run, arguments)

    def say(text: str) -> None:
        warn("[{}:{:02}] {}".format(*divmod(int(time.monotonic() - began), 60), text))

    def tell(outcome: Outcome) -> None:
        warn(" ".join([outcome.title, *outcome.sentences()]))

    places = [os.path.dirname(one.path) for one in run.saves if one.path] + command[1:]
    left = seconds - (time.monotonic() - began)
    with closing(Runner(command, left, places, arguments.allow_network)) as runner:
        search = (
            Rescue(run, runner, say, tell)
            if failure(run)
            else Search(run, runner, arguments.allow_numerics, say, tell)
        )
        search.go()
        found, diff = search.result(common.patch_directory(arguments))
    if common.format_of(arguments) == "json":
        text = msgspec.json.format(msgspec.json.encode(found)).decode()
        common.write(units.printable_json(text) + "\n", arguments.output)
    elif found.directory:
        common.write_patch(diff, found.directory, arguments)
    warn(_summary(found))
    return 128 + signal.SIGINT if found.stopped == "interrupt" else 0


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d*)?) ?(|s|m|min|h)", text.strip())
    if not found or not float(found[1]):
        raise StepTimeError(f"--time: {text!r} is not a time such as 90s, 10min or 1h")
    return float(found[1]) * _UNITS[found[2]]


def _check(run: Run, arguments: Namespace) -> None:
    if not run.recorded or (run.kind != "train" and not failure(run)):
        cause = "has no recorded training steps; make them with `tb-steptime record`"
        raise InputError(arguments.path, cause)
    made = patch(run)
    if made.is_stale:
        reason = next(one.refused for one in made.outcomes if "has changed" in (one.refused or ""))
        raise InputError(arguments.path, f"{reason}; record the run again")
    if arguments.allow_network and any(
        is_url(one.path or "") for one in run.saves if one.kind == "save"
    ):
        cause = "saves to remote storage, which a trial with --allow-network would overwrite"
        raise InputError(arguments.path, cause)


def _summary(found: Verification) -> str:
    count = sum(one.status == "verified" for one in found.edits)
    text = "no edit was verified." if found.edits else "there is no edit to try."
    if count:
        saving = f", saving {found.saving}" if found.saving else ""
        text = f"{units.counted(count, 'edit')} verified{saving}."
    elif found.stopped:
        text = "no edit was verified."
    if found.settings:
        text += f" Not in the patch: {'; '.join(found.settings)}."
    return f"{text} {_STOPPED.get(found.stopped or '', '')}".strip()
