"""Observes a framework's functions, so that no fault in a hook can reach the training run.

A hook is a generator that takes a `Call`. The original function runs, exactly once, where the hook
yields; a hook that returns before that has no interest in this call. If the function raises, the
hook is closed there: its `with` and `finally` blocks run, and nothing else. A hook may also be a
plain function that returns such a generator or None, which is faster. If its last parameter is
`recorder`, it runs only during a recording, and is given that.
"""

from __future__ import annotations

import functools
import itertools
import re
import sys
import weakref
from functools import partial
from types import CodeType, ModuleType
from typing import Any, Callable, NamedTuple, Sequence

from ..base import active, frames
from ..base.framework import Framework
from ..base.guard import guarded
from ..session import Notes
from . import frames_like_importlib_bootstrap
from .frames_like_importlib_bootstrap import Condition, Hook, make_wrapper
from .recovery import Fuse

Installer = Callable[[Any], None]  # takes a module


class Hooks(Fuse):
    """The hooks that record one thing. They depend on each other, so they fail together."""

    def __init__(self, what: str, topic: str, on_failure: Callable[[], None] | None = None) -> None:
        super().__init__(what, topic, on_failure)
        self.installers: list[tuple[str, Installer]] = []
        self._unmet: set[tuple[str, ...]] = set()
        self._wrappers: weakref.WeakSet[Any] = weakref.WeakSet()

    def add(self, hook: Hook, *targets: str, only_if: Condition = None) -> None:
        """Like `optional`, but warns if the framework is imported and has none of the targets."""
        self._unmet.add(targets)
        self.optional(hook, *targets, only_if=only_if)

    def optional(self, hook: Hook, *targets: str, only_if: Condition = None) -> None:
        """Hooks each "module:function" or "module:Class.method" that this version has.

        Args:
            targets: One may stand for several, with choices in brackets: "io:(save|load)".
            only_if: Spares a hot function the cost of starting its hook. It must not raise.
        """
        for target in targets:
            choices = (part.split("|") for part in re.split(r"[()]", target))
            for parts in itertools.product(*choices):
                module, _, path = "".join(parts).partition(":")
                self.on_import(module, partial(self._observe, targets, path, hook, only_if))

    def on_import(self, module: str, installer: Installer) -> None:
        self.installers.append((module, installer))

    def wrap(self, original: Any, hook: Hook, only_if: Condition = None) -> Callable[..., Any]:
        # With the original's __module__, a tracing compiler leaves the wrapper alone as well.
        names = [name for name in functools.WRAPPER_ASSIGNMENTS if getattr(original, name, None)]
        wrapper = functools.wraps(original, names)(make_wrapper(original, hook, self, only_if))
        _copy_signature(original, wrapper)
        self._wrappers.add(wrapper)
        return wrapper

    def wrap_call(self, original: Any, hook: Hook) -> Callable[..., Any]:
        """A faster `wrap` that copies no name or signature, for wrappers that nobody inspects."""
        return make_wrapper(original, hook, self, None)

    def check(self, framework: str) -> None:
        if self._unmet:
            active.cannot_record(self._topic, f"{self._what} are not recorded on {framework}")

    def _has_hooked(self, function: Any) -> bool:
        """Whether these hooks already wrap a function, possibly beneath other wrappers."""
        while function is not None and function not in self._wrappers:
            function = getattr(function, "__dict__", {}).get("__wrapped__")
        return function is not None

    def _observe(
        self, targets: tuple[str, ...], path: str, hook: Hook, only_if: Condition, module: Any
    ) -> None:
        *classes, name = path.split(".")
        owner = module
        for each in classes:
            owner = getattr(owner, "__dict__", {}).get(each)
        original = getattr(owner, "__dict__", {}).get(name)
        function = original.fget if isinstance(original, property) else original
        if not callable(function):
            return
        self._unmet.discard(targets)
        if self._has_hooked(function):  # a module that only re-exports the function
            return
        wrapper = self.wrap(function, hook, only_if)
        hooked = original.getter(wrapper) if isinstance(original, property) else wrapper
        for holder in [owner] if classes else [owner, *_importers(name, original)]:
            setattr(holder, name, hooked)


class Adapter(NamedTuple):
    framework: Framework
    hooks: Sequence[Hooks]
    notes: Sequence[type[Notes]] = ()
    """See `session.standing_notes`."""
    trial: Hooks | None = None
    """Installed only in a trial, beneath the others; see `witness`."""


def hide_from_compiler(
    is_inlined: Callable[[], bool], skip: Callable[[CodeType, bool], None]
) -> None:
    """Hides the hooks from a compiler that intercepts Python frames and would compile them too.

    Args:
        is_inlined: Returns true in code that the compiler traces, which then skips the hook.
        skip: Makes the compiler skip a code object and, if the flag is set, all that it calls.
    """
    frames_like_importlib_bootstrap.is_inlined = is_inlined
    for code in frames.own_code():
        skip(code, code.co_filename != make_wrapper.__code__.co_filename)


def _copy_signature(original: Any, wrapper: Any) -> None:
    """`inspect.getfullargspec` does not follow `__wrapped__`."""
    import inspect

    with guarded(TypeError, ValueError):  # a built-in may have none
        own = inspect.signature(original, follow_wrapped=False).parameters.values()
        if not own or any(each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in own):
            wrapper.__signature__ = inspect.signature(original)


def _importers(name: str, function: object) -> list[ModuleType]:
    """The framework modules that hold `function` under `name`, such as its public aliases."""
    packages = tuple(package for each in active.frameworks for package in each.packages)
    return [
        module
        for module_name, module in sys.modules.copy().items()
        if module_name.startswith(packages)
        and getattr(module, "__dict__", {}).get(name) is function
    ]
