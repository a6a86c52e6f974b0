"""Python stacks: whether a frame is the user's code, and how frames are written to the log."""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any, Iterator, NamedTuple, Tuple

from . import active, guard
from .settings import working_directory
from .threads import Chain, locals_of

Frame = Tuple[str, str, int, bool]  # function, file, line, is_user_code
Stack = Tuple[Frame, ...]  # from the outermost inwards

_MOST_FRAMES = 48
_IS_FUNCTION = 1  # in `co_flags`
_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.path.abspath(os.__file__)) + os.sep
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\](.*)")
_CONSOLE_SCRIPT = re.compile(r"[/\\]bin[/\\][^./\\]+$|\.exe[/\\]__main__\.py$")


FIRST_DIRECTORY = working_directory()  # fixed, so that file names stay the same after a `chdir`
LOADED = time.time()
is_followed = False
"""Set while our trace function is on. Python then copies `f_locals` back, so it must stay whole."""
user_files: dict[str, str] = {}
"""The paths of the user's files that have been seen on a stack, keyed by their names in the log."""
_programs: set[str] = set()
"""The installed packages whose code counts as the user's."""


class _Source(NamedTuple):
    file: str
    is_user_code: bool = False
    is_plumbing: bool = False  # says nothing about where the time goes


@lru_cache(maxsize=8192)
def source(filename: str) -> _Source:
    installed, name = _INSTALLED.match(filename), os.path.basename(filename)
    if filename.startswith(_OURS):
        return _Source("", is_plumbing=True)
    if installed or filename.startswith("<"):
        typed_in = filename.startswith(("<stdin", "<ipython", "<python-input"))
        file = installed.group(1).replace("\\", "/") if installed else filename
        is_users = typed_in or _package(file) in _programs
        if is_users:
            user_files[file] = filename
        is_plumbing = any(name in each.plumbing for each in active.frameworks)
        return _Source(
            file,
            is_users,
            (is_plumbing and not is_users) or filename.startswith("<frozen importlib"),
        )
    if filename.startswith(_STANDARD_LIBRARY):
        return _Source(filename[len(_STANDARD_LIBRARY) :].replace(os.sep, "/"))
    for pattern, shown in (pair for each in active.frameworks for pair in each.generated):
        if re.fullmatch(pattern, name):
            return _Source(shown)
    file = short_path(filename, FIRST_DIRECTORY)
    user_files[file] = os.path.join(FIRST_DIRECTORY, file)
    return _Source(file, is_user_code=True)


def _package(file: str) -> str:
    return re.split(r"[/.]", file)[0]


def adopt_program() -> str | None:
    """Makes an installed package the user's code, and returns it, if it is the program being run.

    It is if it is outermost on the stack as the first framework is imported, and no code of the
    user's is there. So a tool that runs the user's script, such as a debugger, stays a library.
    """
    if active.versions or threading.get_ident() != threading.main_thread().ident:
        return None
    files = [frame.f_code.co_filename for frame in outwards()]
    files = [file for file in files if not _CONSOLE_SCRIPT.search(file)]
    if any(map(is_user_file, files)):
        return None
    installed = (source(file).file for file in reversed(files) if _INSTALLED.match(file))
    package = _package(next(installed, ""))
    libraries = {name for each in active.frameworks for name in (*each.packages, *each.libraries)}
    if not package or package in libraries | _programs:
        return None
    _programs.add(package)
    source.cache_clear()
    return package


def short_path(path: str, here: str | None = None) -> str:
    """Relative to `here`, by default the working directory, if it lies below that."""
    if "://" in path:
        return path
    here = os.path.join(here or working_directory(), "")
    path = os.path.normpath(os.path.join(here, path))
    return path[len(here) :] if path.startswith(here) else path


def outwards(frame: FrameType | None = None) -> Iterator[FrameType]:
    """From a frame, by default the current one, to the outermost."""
    frame = frame or sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_user_code(code: CodeType) -> bool:
    return source(code.co_filename).is_user_code


def is_user_file(filename: str) -> bool:
    return source(filename).is_user_code


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_OURS)


def own_code() -> Iterator[CodeType]:
    """Yields the code objects of all the recorder's functions and methods."""
    package = __name__.rpartition(".base.")[0]
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(package)]
    values = [value for module in modules for value in vars(module).values()]
    values += [member for one in values if isinstance(one, type) for member in vars(one).values()]
    functions = (value.fget if isinstance(value, property) else value for value in values)
    found = [code_of(one) for one in functions if isinstance(one, FunctionType)]
    while found:
        code = found.pop()
        if code is not None and is_ours(code):
            yield code
            found += [inner for inner in code.co_consts if isinstance(inner, CodeType)]


def name_of(code: CodeType) -> str:
    """A function's name. From Python 3.11 it includes the class, by which users know a callback."""
    name: str = getattr(code, "co_qualname", code.co_name)
    return name.rpartition("<locals>.")[2]


def stack(chain: Chain) -> Stack:
    frames = []
    for frame, line in chain:
        code = frame.f_code
        file, user, plumbing = source(code.co_filename)
        if not plumbing:
            frames.append((name_of(code), file, line, user))
    frames.reverse()
    if len(frames) > _MOST_FRAMES:
        half = _MOST_FRAMES // 2
        users = [frame for frame in frames[half:-half] if frame[3]]
        frames[half:-half] = users[-half:]
    return tuple(frames)


def call_site() -> tuple[str | None, str | None]:
    """The innermost line of the user's code, and the library function that it called."""
    called = None
    for frame in outwards():
        file, user, plumbing = source(frame.f_code.co_filename)
        if user:
            return f"{file}:{frame.f_lineno}", called
        if not plumbing and frame.f_code.co_name not in ("wrapper", "wrapped"):
            called = frame.f_code.co_name
    return None, None


def where() -> str | None:
    return call_site()[0]


def is_users_call() -> bool:
    """Whether the user's code called the hooked function directly."""
    return is_user_code(next(f.f_code for f in outwards() if not is_ours(f.f_code)))


def user_frames() -> Iterator[FrameType]:
    return (frame for frame in outwards() if is_user_code(frame.f_code))


def callers() -> list[str]:
    """The user's lines that led here, from the innermost."""
    lines = (f"{source(f.f_code.co_filename).file}:{f.f_lineno}" for f in user_frames())
    return list(lines)[:_MOST_FRAMES]


def raised_at(error: BaseException) -> str | None:
    """The innermost of the user's lines in the error's traceback."""
    found = None
    for entry in guard.entries(error):
        file, is_users, _ = source(entry.tb_frame.f_code.co_filename)
        found = f"{file}:{entry.tb_lineno}" if is_users else found
    return found


def variables(frame: FrameType) -> dict[str, Any]:
    """The frame's locals and globals."""
    own = locals_of(frame)
    found = {**frame.f_globals, **own}
    # Before Python 3.13, `f_locals` is a copy that stays on the frame and would keep tensors alive.
    is_copy = frame.f_code.co_flags & _IS_FUNCTION and type(own) is dict
    if is_copy and sys.getrefcount(own) <= 3 and frame.f_trace is None and not is_followed:
        own.clear()
    return found


def code_of(function: object) -> CodeType | None:
    """The code behind decorators, partials, methods and callable objects."""
    for _ in range(32):
        inner = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
        if inner is None:
            break
        function = inner
    code = getattr(function, "__code__", None)
    if code is None and callable(function):
        code = getattr(type(function).__call__, "__code__", None)
    return code if isinstance(code, CodeType) else None


def definition(code: CodeType | None) -> str | None:
    return code and f"{source(code.co_filename).file}:{code.co_firstlineno}"
