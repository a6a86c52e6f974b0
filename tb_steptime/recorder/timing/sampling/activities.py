"""Classifies a stack: the user's line, and the activity that the library frames below it show."""

from __future__ import annotations

import re
from functools import lru_cache
from types import FrameType
from typing import NamedTuple

from ...base import active, frames, threads
from ...base.framework import Sign
from . import calls

# If several signs match one stack, the activity that comes first here wins.
ORDER = (
    *("importing", "progress", "summaries", "iterator", "tracing", "compiling", "reading"),
    *("slicing", "converting", "input", "checking", "backward", "forward", "updating", "metrics"),
    *("splitting", "building", "ops", "eager", "callbacks", "loop", "library"),
)
_COMMON = (
    Sign("importing", r"<frozen importlib"),
    Sign("progress", r"tqdm/", r"update|refresh|display|close|set_\w+"),
    Sign("summaries", r"(wandb|mlflow)/", r"log|log_metrics?"),
    Sign("reading", r"h5py/|pandas/io/|numpy/lib/_?npyio|PIL/\w*(Image|Plugin)\w*\.py|imageio/"),
    Sign("reading", r"(json|urllib|http|zipfile)[/.]|(csv|gzip|tarfile|pickle)\.py|pyarrow/"),
)
_COPIERS = re.compile(r"(deep)?copy|clone|cat|concat(enate)?|([hvd]|column_)?stack")
_COPYING_LIBRARIES = ("copy.py", "<__array_function__ internals>", "numpy", "pandas")
_CALLBACK = re.compile(r"on_\w+_(begin|start|end)|(before|after)_run")
_WRAPPER = re.compile(r"wrapper|wrapped|_use_grad|new_func|inner|decorated|<\w+>")


class Place(NamedTuple):
    where: str | None
    function: str | None
    """The user's function that contains the line."""
    activity: str
    call: str | None
    """The library function, or the native one, that the line called."""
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
    depth = next((at for at, (one, _) in enumerate(chain) if frames.is_user_code(one.f_code)), None)
    running = None if depth is None else calls.running(*chain[depth])
    where = function = call = callback = loop = detail = None
    rank, is_enclosed, called_file = len(ORDER), False, ""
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
            is_enclosed |= sign.encloses
            if its_rank < rank and (where is None or sign.encloses):
                shown = sign.test(frame) if sign.test else ""
                if shown is not None:
                    rank, detail = its_rank, shown or None
        if where is None:
            rank = min(rank, len(ORDER) - 1)
            if not is_plumbing and not _WRAPPER.fullmatch(name):
                call, called_file = frames.name_of(code), file
    activity = ORDER[rank] if rank < len(ORDER) else "python"
    if activity == "importing":
        return Place(where, function, activity, None, callback, loop, detail)
    if running:
        call = call or (running.name if depth == 0 else None)
        # In a model or a loader, a copy or a conversion is part of that work.
        if running.name == "gc.collect":
            activity, call, detail = "collecting", running.name, None
        elif activity in ("python", "library", "eager") and not is_enclosed:
            detail = calls.conversion(chain[0][0], running) if depth == 0 else None
            is_copy = _copies(running.function, called_file)
            activity = "converting" if detail else "copying" if is_copy else activity
    return Place(where, function, activity, call, callback, loop, detail)


def _copies(function: str, file: str) -> bool:
    """`file` is empty for a native function."""
    if not file:
        return bool(_COPIERS.fullmatch(function))
    library = file.partition("/")[0]
    if function == "append":
        return library in _COPYING_LIBRARIES or "/numpy/" in file
    return library in (*_COPYING_LIBRARIES, *active.versions) and bool(_COPIERS.fullmatch(function))
