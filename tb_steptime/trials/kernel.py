"""The Linux system calls that `os` lacks."""

from __future__ import annotations

import ctypes
import functools
import os

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | str | bytes | None) -> int:
    """Calls a function of the C library, and raises OSError if it fails."""
    values = [
        os.fsencode(each) if isinstance(each, str) else each
        for each in (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    ]
    result: int = getattr(_library(), name)(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)
