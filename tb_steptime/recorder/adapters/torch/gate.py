"""The patched `Module.__call__`, and the flag that decides whether it runs our hook.

While the flag is off, a module's call costs next to nothing more, and takes no more stack.
"""

from __future__ import annotations

import functools
import sys
from threading import get_ident
from typing import Any, Callable

from ... import kit
from . import compiles
from .profiler import KINETO

_PLAIN_CALL = ("_compiled_call_impl", "_call_impl")

_is_open = True
_by_thread: dict[int, bool] = {}  # overrides `_is_open`
_apart: set[int] = set()  # the threads that have a recording, and so a flag, of their own


def set_open(is_open: bool) -> None:
    global _is_open
    if _by_thread and get_ident() in _by_thread:
        _by_thread[get_ident()] = is_open
    else:
        _is_open = is_open


def is_open() -> bool:
    return _by_thread.get(get_ident(), _is_open)


def set_apart(is_apart: bool) -> None:
    """Gives the calling thread a flag of its own, or takes it away."""
    (_apart.add if is_apart else _apart.discard)(get_ident())
    forget_closing()


def closed() -> kit.Running:
    """A hook that hides the modules inside this call, on this thread only."""
    _by_thread[get_ident()] = False
    try:
        yield
    finally:
        forget_closing()


def forget_closing() -> None:
    if get_ident() in _apart:
        _by_thread[get_ident()] = True
    else:
        _by_thread.pop(get_ident(), None)


def install(torch: Any, observe: Callable[[Any], Callable[..., Any]]) -> None:
    module = torch.nn.Module
    original, is_inlined = module.__call__, torch.compiler.is_dynamo_compiling
    observed, is_plain = observe(original), original.__code__.co_names == _PLAIN_CALL

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_inlined() and (_by_thread.get(get_ident(), _is_open) if _by_thread else _is_open):
            was_on = KINETO.lines is not None and KINETO.lines.pause()
            result = observed(self, *args, **kwargs)
            if KINETO.lines is not None:
                KINETO.lines.resume(was_on)
            return result
        if is_plain and self._compiled_call_impl is None:  # all that the original would do
            return self._call_impl(*args, **kwargs)
        return original(self, *args, **kwargs)

    compiles.hide_hooks(torch, passing=call.__code__)
    module.__call__ = functools.update_wrapper(call, original)
    # These modules save `Module.__call__` when they are imported, to restore it after tracing.
    for name in ("torch.fx._symbolic_trace", "torch._dynamo.utils"):
        for key, value in list(vars(sys.modules.get(name, kit)).items()):
            if value is original:
                setattr(sys.modules[name], key, call)
