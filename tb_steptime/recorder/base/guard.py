"""Tells the recorder's own failures, which it hides, from the script's exceptions, which it can't.

A signal handler runs, and may raise, in whatever Python code the main thread is in: ours too. So
the recorder catches an exception only through this module.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import opcode
from types import FrameType, TracebackType
from typing import Any, Callable, Iterator, TypeVar

_Result = TypeVar("_Result")

_PATIENCE_S = 2  # how long the script's exception waits for work on files
_TO_START_S = 1
_HAS_VARARGS = 4  # in `co_flags`
_RAISE = opcode.opmap["RAISE_VARARGS"]
_PACKAGE = __name__.rpartition(".base.")[0]
_THEIR_OWN_TEXT = (StopIteration, MemoryError)  # native code raises these with no argument


def entries(error: BaseException) -> Iterator[TracebackType]:
    """The entries of an error's traceback, from the outermost inwards."""
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next


def is_recorders(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_PACKAGE)


def _was_given_a_frame(frame: FrameType) -> bool:
    """A signal handler is, and so is the function of a debugger or a watchdog that traces."""
    code, values = frame.f_code, frame.f_locals
    given = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _HAS_VARARGS:
        rest = values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        given += rest if type(rest) is tuple else ()
    return any(type(value) is FrameType for value in given)


def is_a_handler(frame: FrameType) -> bool:
    handlers = map(_signal.getsignal, range(1, _signal.NSIG))
    functions = (getattr(handler, "func", handler) for handler in handlers)  # of a partial
    return any(getattr(function, "__code__", None) is frame.f_code for function in functions)


def is_the_scripts(error: BaseException) -> bool:
    """Whether an exception interrupted the recorder, and did not come of what the recorder did."""
    if not isinstance(error, Exception):
        return not isinstance(error, GeneratorExit)
    path = list(entries(error))
    others = [entry.tb_frame for entry in path if not is_recorders(entry.tb_frame)]
    if any(_was_given_a_frame(frame) or is_a_handler(frame) for frame in others):
        return True
    # Another thread can send only a class, which then appears where no statement raised it.
    is_bare = bool(path) and not error.args and not isinstance(error, _THEIR_OWN_TEXT)
    return is_bare and path[-1].tb_frame.f_code.co_code[path[-1].tb_lasti] != _RAISE


def let_through(error: BaseException) -> None:
    """The first statement of every `except` block: raises the error again if it is the script's."""
    if is_the_scripts(error):
        raise error


class guarded:
    """Suppresses the recorder's own errors of these types, by default all, but not the script's."""

    def __init__(self, *types: type[Exception]) -> None:
        self._types = types or (Exception,)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        return isinstance(error, self._types) and not is_the_scripts(error)


def uninterrupted(work: Callable[..., _Result], *args: Any) -> _Result:
    """Runs `work` on a thread of its own, where no signal handler can run, and waits for it.

    This is for work on files: it must not be left half done, and the standard library's functions
    would take the script's `TimeoutError` for a missing file.
    """
    done, taken = _thread.allocate_lock(), _thread.allocate_lock()
    results: list[_Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        if not taken.acquire(blocking=False):
            return
        try:
            results.append(work(*args))
        except BaseException as error:
            errors.append(error)
        finally:
            done.release()

    done.acquire()
    try:
        _thread.start_new_thread(run, ())
        while not done.acquire(timeout=_TO_START_S):
            if taken.acquire(blocking=False):  # without memory, a thread dies before it runs
                raise MemoryError
    except BaseException as error:
        if not is_the_scripts(error):  # no more threads or memory, or Python is shutting down
            return work(*args)
        if not results and not errors:
            done.acquire(timeout=_PATIENCE_S)
        raise
    if errors:
        raise errors.pop()
    return results[0]
