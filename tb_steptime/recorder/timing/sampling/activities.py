"""Classifies a stack: the user's line, and the activity that the library frames below it show."""

from __future__ import annotations

import re
from functools import lru_cache
from types import FrameType
from typing import NamedTuple

from ...base import active, frames, threads
from ...base.framework import Sign

# If several signs match one stack, the activity that comes first here wins.
ORDER = (
    *("importing", "summaries", "progress", "iterator", "tracing", "compiling", "reading"),
    *("slicing", "converting", "input", "checking", "backward", "forward", "updating", "metrics"),
    *("splitting", "building", "ops", "eager", "callbacks", "loop", "library"),
)
_COMMON = (
    Sign("importing", r"<frozen importlib"),
    Sign("progress", r"tqdm/", r"update|refresh|display|close|set_\w+"),
    Sign("reading", r"h5py/|pandas/io/|numpy/lib/_?npyio|PIL/\w*(Image|Plugin)\w*\.py|imageio/"),
    Sign("reading", r"(json|urllib|http|zipfile)[/.]|(csv|gzip|tarfile|pickle)\.py|pyarrow/"),
)
_CALLBACK = re.compile(r"on_\w+_(begin|start|end)|(before|after)_run")
_WRAPPER = re.compile(r"wrapper|wrapped|new_func|inner|decorated|<\w+>")


class Place(NamedTuple):
    where: str | None
    function: str | None
    """The user's function that contains the line."""
    activity: str
    call: str | None
    """The library function that the line called."""
    callback: str | None
    loop: str | None
    """"eval" or "predict", if the stack is inside such a loop of a library."""
    detail: str | None


@lru_cache(maxsize=16384)
def _signs(file: str, function: str) -> list[tuple[int, Sign]]:
    file = file.replace("\\", "/")
    signs = (*_COMMON, *(sign for each in active.frameworks for sign in each.signs))
    return [
        (ORDER.index(sign.activity), sign)
        for sign in signs
        if re.match(sign.file, file) and re.fullmatch(sign.function, function)
    ]


@lru_cache(maxsize=16384)
def _loop(function: str) -> str | None:
    return next((a.loops[function] for a in active.frameworks if function in a.loops), None)


def _method(frame: FrameType) -> str:
    name = frames.name_of(frame.f_code)
    if "." in name or frame.f_code.co_varnames[:1] != ("self",):
        return name
    return f"{type(threads.locals_of(frame).get('self')).__name__}.{name}"


def place_of(chain: threads.Chain) -> Place:
    where = function = call = callback = loop = detail = None
    rank = len(ORDER)
    for frame, line in chain:
        code = frame.f_code
        name, (file, is_users, is_plumbing) = code.co_name, frames.source(code.co_filename)
        if callback is None and _CALLBACK.fullmatch(name):
            callback = None if "List." in _method(frame) else _method(frame)
        if is_users:
            if where is None:
                where, function = f"{file}:{line}", frames.name_of(code)
            continue
        loop = loop or _loop(name)
        for its_rank, sign in _signs(file, name):
            if its_rank < rank and (where is None or sign.encloses):
                shown = sign.test(frame) if sign.test else ""
                if shown is not None:
                    rank, detail = its_rank, shown or None
        if where is None:
            rank = min(rank, len(ORDER) - 1)
            call = call if is_plumbing or _WRAPPER.fullmatch(name) else frames.name_of(code)
    activity = ORDER[rank] if rank < len(ORDER) else "python"
    for each in active.frameworks if activity == "python" else ():
        detail = detail or (each.converts and each.converts(chain[0][0])) or None
        activity = "converting" if detail else activity
    call = None if activity == "importing" else call
    return Place(where, function, activity, call, callback, loop, detail)
