"""What `report` and `compare` share: reading runs, and writing a result."""

from __future__ import annotations

import os
import shlex
from argparse import Namespace

from ..errors import InputError
from ..formats.io import output
from ..formats.io.files import File, absolute, is_url
from ..formats.io.listing import holds_logs
from ..formats.io.reading import Limits
from ..model.steps import StepRange
from ..runs import read_runs
from ..store.run import Run
from .terminal import progress_bar, warn

_BY_SUFFIX = {".json": "json", ".csv": "csv", ".md": "markdown", ".html": "html", ".htm": "html"}


def format_of(arguments: Namespace) -> str:
    suffix = os.path.splitext(arguments.output)[1].lower()
    return str(arguments.format or _BY_SUFFIX.get(suffix, "text"))


def check_output(path: str) -> None:
    output.check_writable(path)
    if is_url(path) or not os.path.isfile(path):
        return
    if holds_logs(File(absolute(path), os.path.getsize(path), 0)):
        raise InputError(
            path, "is a log or a trace, and would be overwritten; choose another output"
        )


def read(paths: list[str], arguments: Namespace) -> list[Run]:
    steps, limits = StepRange.of(arguments.steps), Limits.parse(arguments.limit)
    with progress_bar("Reading") as progress:
        runs, problems = read_runs(
            paths, steps, limits, progress, arguments.fit, rank=arguments.rank
        )
    for problem in problems:
        warn(problem)
    for run in runs:
        for notice in run.notices:
            warn(f"{run.name}: {notice}")
    return runs


def read_one(path: str, arguments: Namespace) -> Run:
    runs = read([path], arguments)
    runs = [one for one in runs if one.kind] or runs
    if len(runs) > 1:
        names = ", ".join(one.name for one in runs[:5])
        raise InputError(path, f"holds {len(runs)} runs ({names}); name one of them")
    return runs[0]


def write(text: str, path: str) -> None:
    with output.atomic(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def patch_directory(arguments: Namespace) -> str | None:
    """Where a diff should apply: here, if it goes into a pipe."""
    return os.getcwd() if arguments.output == "-" else None


def write_patch(diff: bytes, directory: str, arguments: Namespace) -> None:
    with output.atomic(arguments.output) as stream:
        stream.write(diff)
    if arguments.output == "-" and directory != os.path.realpath(os.getcwd()):
        warn(
            "git patches no file outside the current directory. To apply this patch, pipe it to "
            f"`git -C {shlex.quote(directory)} apply`."
        )
