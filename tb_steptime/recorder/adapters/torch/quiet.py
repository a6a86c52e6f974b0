"""Keeps Kineto's progress lines for our traces off standard error, and lets all else through.

`KINETO_LOG_LEVEL` cannot do that: it ranks those lines above errors, and holds for the user's own
profiles too.
"""

from __future__ import annotations

import os
import re
import tempfile
from typing import IO, Callable

from ... import core

_LINE = rb":\d{4}-\d\d-\d\d [^\]\n]*\] "
# A build for CUDA on a machine without a GPU also complains of that, in a trace of the CPU.
_PROGRESS = re.compile(rb"((STAGE|USDT)%b|ERROR%bcudaGetDeviceCount)[^\n]*\n" % (_LINE, _LINE))

_diverted: list[tuple[int, IO[bytes]]] = []  # the real standard error, and its stand-in


def run(work: Callable[[], object]) -> None:
    try:
        with core.guarded(OSError):  # there is no standard error, or no room for a file
            _diverted.append(core.uninterrupted(lambda: (os.dup(2), tempfile.TemporaryFile())))  # noqa: SIM115
            os.dup2(_diverted[0][1].fileno(), 2)
        work()
    finally:
        restore()


def restore() -> None:
    if _diverted:
        os.dup2(_diverted[0][0], 2)
        real, file = _diverted.pop()
        with file, core.guarded(OSError):
            os.close(real)
            file.seek(0)
            rest = _PROGRESS.sub(b"", file.read())
            while rest:
                rest = rest[os.write(2, rest) :]
