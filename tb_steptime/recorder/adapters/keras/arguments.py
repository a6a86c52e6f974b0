"""Facts about the data and the other arguments of `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import inspect
from functools import lru_cache
from typing import Any

from ... import kit
from . import tensors

_PLAIN = (
    *("epochs", "steps_per_epoch", "validation_steps", "validation_freq", "verbose"),
    *("workers", "use_multiprocessing"),
)


@lru_cache(maxsize=64)
def _names(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def given(call: kit.Call) -> dict[str, Any]:
    """The call's arguments by name. The data is always under `x`."""
    named = {**dict(zip(_names(call.function), call.args)), **call.kwargs}
    return {"x": named.get("generator"), **named}


def _length(sequence: Any) -> int | None:
    """Calls `len`, which is safe: Keras itself calls it many times."""
    with kit.guarded():
        return len(sequence)
    return None


def describe(data: Any) -> kit.Record:
    """Describes the data without reading any batch."""
    own = kit.backend().datasets.describe(data)
    if own is not None:
        return own
    kind = type(data)
    if inspect.isgenerator(data):
        defined = kit.frames.definition(data.gi_code)
        return {"kind": "generator", "name": data.gi_code.co_name, "defined": defined}
    if any(base.__name__ in ("PyDataset", "Sequence") for base in kind.__mro__[1:]):
        held, code = vars(data), kit.frames.code_of(getattr(kind, "__getitem__", None))
        return {
            "kind": "sequence",
            "name": kind.__name__,
            "defined": kit.frames.definition(code),
            "workers": kit.plain(held.get("_workers")),
            "batches": _length(data),
        }
    arrays = tensors.leaves(data)
    if not arrays:
        return {"kind": "list" if isinstance(data, list) else "other", "name": kind.__name__}
    on_disk = [
        a for a in arrays if type(a).__module__.startswith("h5py") or "HDF5" in type(a).__name__
    ]
    return {
        "kind": "hdf5" if on_disk else "arrays",
        "rows": (tensors.shape(arrays[0]) or [None])[0],
        "bytes": sum(tensors.size(array) * array.dtype.itemsize for array in on_disk) or None,
    }


def of_loop(call: kit.Call) -> kit.Record:
    with kit.guarded():  # Keras is about to report the bad arguments
        return {"data": describe(given(call)["x"])}
    return {}


def of_fit(call: kit.Call) -> kit.Record:
    with kit.guarded():
        named, held = given(call), vars(call.args[0])
        validation, callbacks = named.get("validation_data"), named.get("callbacks")
        listed = callbacks if isinstance(callbacks, (list, tuple)) else ()
        options = {name: kit.plain(named[name]) for name in _PLAIN if name in named}
        options.update(
            {name: held.get(f"_{name}") is True for name in ("run_eagerly", "jit_compile")}
        )
        return {
            "data": describe(named["x"]),
            "labels": None if named.get("y") is None else describe(named["y"]),
            "validation": None if validation is None else describe(validation),
            "options": options,
            "monitors": [
                kit.plain(vars(c)["monitor"]) or "" for c in listed if "monitor" in vars(c)
            ],
        }
    return {}
