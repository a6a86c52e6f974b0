"""The `record` command: execs COMMAND, with a `sitecustomize` that starts the recorder."""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from itertools import takewhile
from typing import NoReturn

from .. import old_python
from .adapters import ADAPTERS
from .base import process, settings
from .lifecycle import recordings

_PROGRAM = "tb-steptime record"
_HOME = "steptime_logs"
_BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def _parser() -> _Parser:
    parser = _Parser(
        prog=_PROGRAM,
        usage="%(prog)s [--logdir DIR] [OPTION...] [--] COMMAND...",
        description="Run a training command unchanged, and record where its time goes.",
        epilog="The command's Python does not need tb-steptime installed. The command's exit "
        "status is passed on.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--logdir", metavar="DIR", help=f"write to DIR/steptime; by default, a new DIR in {_HOME}/")
    add(
        "--budget",
        metavar="SHARE",
        help="the share of the run that tracing may cost; 0 traces nothing. By default, 3%% of "
        "the first minute, and then 1%% including the recorder's other work",
    )
    add("--trace-every", type=int, metavar="N", help="trace every Nth step, whatever it costs")
    add("--memory", action="store_true", help="also record each layer's memory on a CPU")
    add("--no-source", action="store_true", help="do not store the text of your source lines")
    add("--quiet", action="store_true", help="print no summary at the end")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def main(argv: list[str]) -> int:
    """Returns 2 for bad usage. Otherwise, on POSIX, replaces this process with the command."""
    try:
        args = _parser().parse_args(argv)
        command = args.command[1:] if args.command[:1] == ["--"] else args.command
        if not command:
            raise ValueError("no command to record; end with, for example: python train.py")
        logdir = _new_logdir(command) if args.logdir is None else args.logdir
        wanted = settings.checked(
            logdir, args.budget, args.trace_every, args.memory, not args.no_source
        )
    except ValueError as error:
        print(f"{_PROGRAM}: {error}", file=sys.stderr)
        return 2
    wanted = wanted._replace(
        quiet=args.quiet,
        reader=None if old_python.IS_OLD else sys.executable,
        reader_path=os.environ.get("PYTHONPATH", ""),
    )
    news = None if args.quiet else _opening(command, logdir, is_chosen=args.logdir is None)
    if news:
        print(f"tb-steptime: {news}", file=sys.stderr, flush=True)
    try:
        return _become(command, _environment(wanted))
    except OSError as error:
        print(f"{_PROGRAM}: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 2


def _new_logdir(command: list[str]) -> str:
    """A path named after the script and the time.

    It is created only if there is something to write.
    """
    script = next((word for word in command if word.endswith((".py", ".sh"))), command[0])
    name = re.sub(r"[^\w-]+", "_", os.path.splitext(os.path.basename(script))[0]) or "run"
    return os.path.join(_HOME, f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def _opening(command: list[str], logdir: str, is_chosen: bool) -> str | None:
    """The message to print before the command starts, if any. After that, this process is gone."""
    is_python = os.path.basename(command[0]).startswith(("python", "pypy"))
    flags = takewhile(re.compile(r"-[bBdEiIOPqRsSuvx]+$").match, command[1:]) if is_python else ()
    for flag in flags:
        if set(flag) & set("EIS"):
            return (
                f"nothing will be recorded, because `python {flag}` ignores what `record` sets up"
            )
    if not is_python and os.isatty(2):
        return f"any Python that {command[0]} starts will be recorded to {logdir}"
    return f"recording to {logdir}" if is_chosen and not os.isatty(2) else None


def _environment(wanted: settings.Settings) -> dict[str, str]:
    path = [_BOOTSTRAP, os.environ.get("PYTHONPATH", "")]
    return {
        **{name: value for name, value in os.environ.items() if name != process.OUTERMOST_VARIABLE},
        **recordings.environment(ADAPTERS, wanted),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        settings.VARIABLE: json.dumps(wanted._asdict()),
        settings.COMMAND_VARIABLE: str(os.getpid()),
    }


def _become(command: list[str], environment: dict[str, str]) -> int:
    if os.name != "posix":
        signal.signal(signal.SIGINT, lambda *_: None)  # the console also signals the command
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
