"""The `record` command: becomes COMMAND, with a `sitecustomize` that starts the recorder."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
from typing import NoReturn

from .adapters import ADAPTERS
from .core import lifecycle, settings

_PROGRAM = "tb-steptime record"
_BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def _parser() -> _Parser:
    parser = _Parser(
        prog=_PROGRAM,
        usage="%(prog)s --logdir DIR [--budget 1%%] [--trace-every N] [--memory] -- COMMAND...",
        description="Run a training command unchanged, and record where its time goes.",
        epilog="The command's Python needs no tb-steptime. Its exit status is passed on.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--logdir", required=True, metavar="DIR", help="write to DIR/steptime")
    add(
        "--budget",
        default=settings.DEFAULT_BUDGET,
        metavar="SHARE",
        help="the share of the run that tracing may cost; 0 traces nothing. By default, 3%% of "
        "the first minute, and then 1%% for all recording",
    )
    add("--trace-every", type=int, metavar="N", help="trace every Nth step, whatever it costs")
    add("--memory", action="store_true", help="also record each layer's memory on a CPU")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def main(argv: list[str]) -> int:
    """Returns 2 for bad usage. Otherwise, on POSIX, this process turns into the command."""
    try:
        args = _parser().parse_args(argv)
        wanted = settings.checked(args.logdir, args.budget, args.trace_every, args.memory)
        command = args.command[1:] if args.command[:1] == ["--"] else args.command
        if not command:
            raise ValueError("no command to record; end with, for example: -- python train.py")
    except ValueError as error:
        print(f"{_PROGRAM}: {error}", file=sys.stderr)
        return 2
    try:
        return _become(command, _environment(wanted))
    except OSError as error:
        print(f"{_PROGRAM}: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 2


def _environment(wanted: settings.Settings) -> dict[str, str]:
    path = [_BOOTSTRAP, os.environ.get("PYTHONPATH", "")]
    return {
        **os.environ,
        **lifecycle.environment(ADAPTERS, wanted),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        settings.VARIABLE: json.dumps(wanted._asdict()),
        settings.COMMAND_VARIABLE: str(os.getpid()),
    }


def _become(command: list[str], environment: dict[str, str]) -> int:
    if os.name != "posix":
        signal.signal(signal.SIGINT, lambda *_: None)  # the console tells the command too
        return subprocess.call(command, env=environment)
    # With no process in between, signals, streams and the exit status need no forwarding.
    # Python ignores these two signals, and the command would inherit that.
    before = {
        number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)
    }
    try:
        os.execvpe(command[0], command, environment)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
