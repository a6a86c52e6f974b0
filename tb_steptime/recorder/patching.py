"""Observes a framework's functions, so that no fault in a hook can reach the training run.

A hook is a generator that takes a `Call`. The original function runs, exactly once, where the hook
yields; a hook that returns before that has no interest in this call.
"""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Iterator, Sequence

from . import runtime

_FRAMEWORKS = ("tensorflow", "keras", "tf_keras")


class Call:
    """Before it yields, a hook may change what is called. Afterwards it may read the outcome."""

    __slots__ = ("args", "error", "function", "kwargs", "result")

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.result: Any = None
        self.error: BaseException | None = None

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)


Hook = Callable[[Call], Iterator[None]]
UNINTERESTED: Iterator[None] = iter(())  # for a hook that is a plain function, which is faster
Installer = Callable[[Any], None]  # takes a module


def observed(
    original: Callable[..., Any], hook: Hook, name: str, only_if: Callable[[], bool] | None = None
) -> Callable[..., Any]:
    """`only_if` spares a hot function the cost of starting its hook. It must not raise."""
    broken = False

    def give_up(error: Exception) -> None:
        nonlocal broken
        broken = True
        runtime.warn(f"{name} is no longer recorded ({runtime.describe(error)})")

    # With the original's __module__, AutoGraph leaves the wrapper alone as well.
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if broken or (only_if is not None and not only_if()):
            return original(*args, **kwargs)
        call = Call(original, args, kwargs)
        try:
            running = hook(call)
            is_waiting = next(running, True) is None
        except Exception as fault:
            give_up(fault)
            is_waiting = False
        if not is_waiting:
            return original(*args, **kwargs)
        try:
            call.result = call.function(*call.args, **call.kwargs)
        except BaseException as error:
            call.error = error
            raise
        finally:
            try:
                next(running, None)
            except Exception as fault:
                give_up(fault)
            call.error = None  # a cycle through the traceback would keep tensors alive
        return call.result

    return wrapper


def observe(module: Any, path: str, hook: Hook, only_if: Callable[[], bool] | None = None) -> None:
    """Hooks a module's "function" or "Class.method", or warns that it isn't there."""
    class_name, _, name = path.rpartition(".")
    owner = getattr(module, class_name, None) if class_name else module
    original = getattr(owner, name, None)
    if original is None:
        runtime.warn(f"this version has no {module.__name__}.{path}, so that is not recorded")
    elif isinstance(original, property) and original.fget:
        setattr(owner, name, original.getter(observed(original.fget, hook, path)))
    else:
        wrapper = observed(original, hook, path, only_if)
        for holder in [owner] if class_name else _importers(name, original):
            setattr(holder, name, wrapper)


def _importers(name: str, function: object) -> list[ModuleType]:
    """The frameworks' modules that hold a function, such as its public aliases."""
    return [
        module
        for module_name, module in sys.modules.copy().items()
        if module_name.startswith(_FRAMEWORKS)
        and getattr(module, "__dict__", {}).get(name) is function
    ]


class ImportWatcher:
    """Runs installers on modules: now if they are loaded, or else as soon as they are."""

    def __init__(
        self, installers: Sequence[tuple[str, Installer]], before_framework: Callable[[], None]
    ) -> None:
        self._installers = installers
        self._waiting = {name for name, _ in installers}
        self._finding: set[str] = set()
        self.before_framework = before_framework

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name, _ in self._installers:
            if sys.modules.get(name) is not None:
                self.install(name, sys.modules[name])

    def install(self, name: str, module: ModuleType) -> None:
        if name not in self._waiting:
            return
        self._waiting.remove(name)
        for installer in (installer for wanted, installer in self._installers if wanted == name):
            try:
                installer(module)
            except Exception as error:
                runtime.warn(f"this version of {name} is not recorded ({runtime.describe(error)})")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)  # another tool's finder may ask all the others too
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs, and leaves no trace on it."""

    def __init__(self, spec: ModuleSpec, watcher: ImportWatcher) -> None:
        self._spec, self._watcher = spec, watcher
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        if self._spec.name in _FRAMEWORKS:
            self._watcher.before_framework()
        self._loader.exec_module(module)
        self._watcher.install(self._spec.name, module)
