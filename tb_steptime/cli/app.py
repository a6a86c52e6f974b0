"""The commands and their arguments. Each is run by the module of its name, imported on demand."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from ..errors import InputError, StepTimeError
from ..formats.io.files import shown
from ..tuning import tune_process
from ..version import __version__
from .terminal import warn

_STEPS = "only steps A to B, both included; either may be left out"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StepTimeError(f"{message} (see {self.prog} --help)")


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="tb-steptime",
        description="Where a training run's time went, and what to do about it.",
        epilog="Exit status: 0 done, 1 a gate failed, 2 bad usage or input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tb-steptime {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> Callable[..., object]:
        mine = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        mine.add_argument(
            "--limit",
            metavar="NAME=VALUE",
            action="append",
            default=[],
            help="raise a limit on input: ratio, record_mb or depth",
        )
        return mine.add_argument

    def about_runs(name: str, purpose: str, has_formats: bool = True) -> Callable[..., object]:
        add = command(name, purpose)
        add("--steps", metavar="A:B", help=_STEPS)
        add("--fit", metavar="N", type=int, help="only the Nth fit, counted from 1")
        add("--rank", metavar="N", type=int, help="the run as this rank saw it")
        add(
            "-o",
            "--output",
            metavar="OUT",
            default="-",
            help="the file to write; by default, standard output",
        )
        if has_formats:
            formats = ["text", "json", "csv", "markdown", "html"]
            add(
                "--format", choices=formats, help="by default, chosen by OUT's suffix, or else text"
            )
        return add

    commands.add_parser("record", help="run a training command, and record it")

    add = about_runs("report", "say where the time went: steps, layers, saves and findings")
    add("paths", metavar="PATH", nargs="+", help="a file, a directory or a glob")
    add("--full", action="store_true", help="in text, also every layer, line and save")
    add(
        "--table",
        choices=["layers", "steps", "saves", "findings", "budget", "fits", "ranks", "code"],
        default="layers",
        help="which table a CSV holds; by default, layers",
    )
    add("--peak-flops", metavar="FLOP/S", help="the device's peak, such as 312e12 or 312T, for MFU")
    add(
        "--fail-on",
        metavar="FINDING",
        nargs="+",
        action="extend",
        default=[],
        help="exit 1 if one of these findings is a fault; `any` stands for all",
    )

    add = about_runs("fix", "print a patch for the faults that were found; it edits nothing", False)
    add("path", metavar="LOGS", help="one recorded run")
    add(
        "--verify",
        action="store_true",
        help="run trials of the command after `--`, and print only the edits that pass",
    )
    add("--time", metavar="TIME", help="the time limit of --verify, such as 90s; by default, 10min")
    add("--allow-numerics", action="store_true", help="also try edits that change the arithmetic")
    add("--allow-network", action="store_true", help="let trials read and write remote data")
    add("--format", choices=["text", "json"], help="what --verify prints; by default, the diff")

    add = about_runs("compare", "compare two runs, telling change from noise")
    add("base", metavar="BASE")
    add("new", metavar="NEW")
    add(
        "--max-slowdown",
        metavar="PERCENT",
        help="exit 1 if NEW is slower by more than this, even allowing for noise",
    )

    add = command("merge", "merge traces into one timeline")
    add("inputs", metavar="INPUT", nargs="+", help="a file, a directory or a glob")
    add(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help=".json, .json.gz, .pftrace, or - for standard output",
    )
    add("--steps", metavar="A:B", help=_STEPS)
    add(
        "--align",
        choices=["keep", "pack", "overlay"],
        default="keep",
        help="real time (the default), without idle gaps, or each step from zero",
    )
    add(
        "--jq",
        metavar="FILTER",
        help="run on each event but metadata, such as 'select(.dur > 100)'",
    )
    add("--min-duration", metavar="TIME", help="leave out shorter spans, such as 50us")
    add(
        "--offset",
        metavar="HOST=TIME",
        action="append",
        default=[],
        help="add to the clock of a host, or of the files that a glob matches, such as "
        "worker:1=-2.5ms",
    )
    add(
        "--skip-bad",
        action="store_true",
        help="go on, with a warning, when an input cannot be read",
    )
    add(
        "--force",
        action="store_true",
        help="overwrite OUT even if it is a trace that merge did not write; never an input",
    )

    add = command("index", "fill the cache, so that the tab opens at once")
    add("paths", metavar="LOGDIR", nargs="+", help="a directory, or a URL such as s3://bucket/logs")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers can read LOGDIR")
    return parser


def run_as_program(argv: list[str]) -> int:
    """Like `run`, in a process that ends afterwards."""
    tune_process()
    status = run(argv)
    gc.freeze()  # or Python would search every object for cycles as it exits
    return status


def run(argv: list[str]) -> int:
    try:
        end = argv.index("--") if argv[:1] == ["fix"] and {"--", "--verify"} <= {*argv} else None
        arguments = _parser().parse_args(argv[:end] or ["--help"])
        arguments.trial = argv[end + 1 :] if end else []
        with _terminating_gently():
            status: int = import_module(f"{__package__}.{arguments.command}").run(arguments)
        return status
    except InputError as error:
        warn(f"{shown(error.path)}: {error.cause}")
    except StepTimeError as error:
        warn(str(error))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader closed the pipe, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 2


@contextmanager
def _terminating_gently() -> Iterator[None]:
    """Lets `kill` unwind the stack as Ctrl-C does, so that temporary files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
