"""Each module's path: the name of its model in the user's code, then its place in that model."""

from __future__ import annotations

import sys
import weakref
from itertools import takewhile
from typing import Any, Iterable, Iterator

from ... import kit

_WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "CheckpointWrapper": "_checkpoint_wrapped_module",
    "_FabricModule": "_forward_module",
}
_MOST_MODELS = 64

known: dict[int, tuple[weakref.ref[Any], str]] = {}
"""Keyed by id, since a module may define `__eq__`."""
_names: dict[str, weakref.ref[Any]] = {}


def path_of(module: Any) -> str | None:
    found = known.get(id(module))
    return found[1] if found is not None and found[0]() is module else None


def modules() -> Iterator[tuple[Any, str]]:
    """The named modules that are still alive, with their paths."""
    alive = ((reference(), path) for reference, path in list(known.values()))
    return ((module, path) for module, path in alive if module is not None)


def unwrapped(module: Any) -> Any:
    while module._modules.get(_WRAPPERS.get(type(module).__name__)) is not None:
        module = module._modules[_WRAPPERS[type(module).__name__]]
    return module


def is_bare(module: Any) -> bool:
    return hasattr(module, "_modules") and not module._modules and not module._parameters


def is_loss(module: Any) -> bool:
    return type(module).__name__.endswith("Loss") and is_bare(module)


def common(lists: Iterable[list[str]]) -> list[str]:
    """The parts with which several paths begin."""
    return [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*lists))]


def module_at(path: str) -> Any:
    return next((unwrapped(module) for module, own in modules() if own == path), None)


def name_model(module: Any) -> None:
    """Names a module that was called outside any other.

    It may be part of a larger model, as an encoder is.
    """
    inner = unwrapped(module)
    top, size, name = module, 0, None
    for variable, candidate in _in_scope():
        parts = list(unwrapped(candidate).modules())
        if len(parts) >= size and any(part is inner for part in parts):
            name = variable or (name if len(parts) == size else None)
            top, size = candidate, len(parts)
    name = path_of(unwrapped(top)) or _free(name or type(unwrapped(top)).__name__, unwrapped(top))
    name_tree(top, name)
    name_tree(module, path_of(inner) or name)


def name_tree(module: Any, path: str) -> None:
    """Assigns paths to a module and its submodules.

    A shared module keeps its first path, and a wrapper adds nothing to a path.
    """
    if path_of(module) is None:
        key = id(module)
        known[key] = weakref.ref(module, lambda _: known.pop(key, None)), path
        inner = _WRAPPERS.get(type(module).__name__)
        for name, child in module._modules.items():
            if child is not None:
                name_tree(child, path if name == inner else f"{path}/{name}")


def _free(name: str, module: Any) -> str:
    """Picks an unused name. In a sweep, the next model reuses the name of one that was freed."""
    numbered = (name, *(f"{name}_{number}" for number in range(2, _MOST_MODELS)))
    name = next((one for one in numbered if one not in _names or _names[one]() is None), name)
    _names[name] = weakref.ref(module)
    return name


def _in_scope() -> Iterator[tuple[str | None, Any]]:
    """The modules in scope in the user's frames, from the innermost frame outwards."""
    kind = sys.modules["torch"].nn.Module
    for frame in kit.frames.user_frames():
        variables = kit.frames.variables(frame)
        holder = variables.pop("self", None)
        if issubclass(type(holder), kind):
            yield None, holder
        elif hasattr(holder, "__dict__"):
            variables.update(vars(holder))
        yield from ((k, v) for k, v in variables.items() if issubclass(type(v), kind) and k != "_")
