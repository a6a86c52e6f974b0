"""The process that sets a trial up, starts its command under `record`, and ends its children."""

from __future__ import annotations

import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn

from ..recorder import launch
from ..recorder.kit import witness
from . import kernel, mirror, overlay

Kind = Literal["overlay", "mirror"]
UNAVAILABLE = "unavailable"
"""The file that says why this kind of sandbox can't be made here."""


class Request(NamedTuple):
    kind: Kind
    scratch: str
    command: list[str]
    sources: dict[str, str]
    """The edited files by real path, as Latin-1."""
    needed: list[str]
    """The directories that it is likely to write in. The current one comes first."""
    updates: int
    options: list[str]
    """Those of `record`."""
    has_network: bool


def main() -> NoReturn:
    request = Request(*json.loads(Path(sys.argv[1]).read_bytes()))
    scratch = Path(request.scratch)

    def in_overlay() -> None:
        _or_give_up(scratch, lambda: overlay.build(scratch, scratch / "out", request.needed))
        _supervise(lambda: _run(request, request.command, Path))

    def in_mirror() -> None:
        here = Path.cwd()
        copy = mirror.written(scratch, ".")
        mirror.copy(here, copy, [Path(each) for each in request.sources], scratch)
        places = {path: mirror.written(scratch, path) for path in request.sources}
        if not all(Path(path).is_relative_to(here) for path in places):
            raise OSError("an edited file is not below the current directory")
        mirror.confine(scratch, request.has_network)
        os.chdir(copy)
        (scratch / "tmp").mkdir()
        os.environ.update(PWD=str(copy), TMPDIR=f"{scratch}/tmp", TRITON_CACHE_DIR=f"{scratch}/tmp")
        program, *words = request.command
        words = [word.replace(f"{here}/", f"{copy}/") for word in words]
        _run(request, [program, *words], places.__getitem__)

    if request.kind == "overlay":
        _or_give_up(scratch, lambda: overlay.enter(request.has_network))
        _supervise(in_overlay)
    _or_give_up(scratch, lambda: mirror.check(request.has_network, request.needed))
    _supervise(in_mirror)


def _or_give_up(scratch: Path, prepare: Callable[[], None]) -> None:
    try:
        prepare()
    except (OSError, RuntimeError) as error:
        (scratch / UNAVAILABLE).write_text(getattr(error, "strerror", None) or str(error))
        os._exit(2)


def _supervise(work: Callable[[], None]) -> NoReturn:
    """Runs `work` in a child. When that ends, or on SIGTERM, kills every descendant."""
    wanted = {signal.SIGTERM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGTERM)
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    child = os.fork()
    if not child:
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, wanted)
            work()
        except Exception as error:
            traceback.print_exception(error, limit=0)
        finally:
            os._exit(2)
    status = None
    while status is None and signal.sigwait(wanted) == signal.SIGCHLD:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1]) if ended[0] == child else status
    # In a namespace, the kernel does this when its first process ends.
    while os.getpid() != 1 and (children := _children()):
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        os.wait()
    os._exit(0 if status is None else status if status >= 0 else 128 - status)


def _children() -> list[int]:
    found = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(file.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(file.parent.name))
    return found


def _run(request: Request, command: list[str], place: Callable[[str], Path]) -> NoReturn:
    for path, text in request.sources.items():
        place(path).write_bytes(text.encode("latin-1"))
    Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, the trial goes first
    out = Path(request.scratch, "out")
    arguments = {"folder": str(out), "updates": request.updates, "start": time.time_ns()}
    os.environ[witness.VARIABLE] = json.dumps(arguments)
    options = ["--quiet", "--logdir", str(out / "logs"), *request.options]
    os._exit(launch.main([*options, "--", *command]))
