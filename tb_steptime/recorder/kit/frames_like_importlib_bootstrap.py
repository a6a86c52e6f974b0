"""Our only code that appears on the stack between the user's code and a framework's.

A warning names its caller's line. When Python looks for the caller, it skips frames from files with
"importlib" and "_bootstrap" in their name. Hence this file's name: warnings point where they would
without the recorder.
"""

from __future__ import annotations

from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Generator, Optional, Union

from ..base.frames import code_of
from ..session import Recorder, current
from . import recovery
from .recovery import Fuse

Running = Generator[None, None, None]


class Call:
    """A hooked call. A hook may change it before yielding, and read its outcome afterwards."""

    __slots__ = ("args", "error", "function", "kwargs", "result")

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.result: Any = None
        self.error: BaseException | None = None

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)


Hook = Union[Callable[[Call], Optional[Running]], Callable[[Call, Recorder], Optional[Running]]]
Condition = Optional[Callable[[], bool]]


is_inlined: Callable[[], bool] = bool
"""Whether a compiler is reading the caller's bytecode, instead of Python running it."""


def make_wrapper(original: Any, hook: Any, fuse: Fuse, only_if: Condition) -> Callable[..., Any]:
    code = code_of(hook)
    takes_recorder = code is not None and code.co_varnames[: code.co_argcount][-1:] == ("recorder",)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_inlined() or fuse.blown or (only_if is not None and not only_if()):
            return original(*args, **kwargs)
        running, seen = None, recovery.interruptions
        try:
            try:
                call = Call(original, args, kwargs)
                if takes_recorder:
                    recorder = current()
                    running = None if recorder is None else hook(call, recorder)
                else:
                    running = hook(call)
                if running is not None and next(running, True):
                    running = None
            except BaseException as fault:
                if fuse.caught(fault, running):
                    raise
                running = None
            if running is not None:
                try:
                    call.result = call.function(*call.args, **call.kwargs)
                except BaseException as error:
                    call.error = error
                    raise
                finally:
                    try:
                        if call.error is None:
                            next(running, None)
                        else:
                            running.close()
                        if recovery.interruptions != seen:  # the hook undid what recovery reset
                            recovery.recover()
                    except BaseException as fault:
                        if fuse.caught(fault, running):
                            raise
                    finally:
                        call.error = None  # a cycle through the traceback would keep tensors alive
                return call.result
        except BaseException as fault:
            if getattr(running, "gi_frame", None):  # a signal landed between the blocks above
                fuse.caught(fault, running)
            raise
        return original(*args, **kwargs)

    return wrapper


class Loader:
    """Wraps a module's loader, and restores the original just before the module runs."""

    def __init__(
        self,
        spec: ModuleSpec,
        before: Callable[[str], None],
        after: Callable[[str, ModuleType], None],
    ) -> None:
        self._spec, self._before, self._after = spec, before, after
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._before(self._spec.name)
        self._loader.exec_module(module)
        self._after(self._spec.name, module)
