"""The row that a variable is reported in: its layer's row, or else a row of its own."""

from __future__ import annotations

from collections import Counter
from typing import Any, Hashable

from ... import kit

_MOST_NAMES = 10_000

_names: dict[Hashable, str] = {}
_uses: Counter[str] = Counter()


def key_of(variable: Any) -> Hashable:
    for wrapped in ("_value", "_variable"):  # Keras 3's variable, and mixed precision's
        inner = getattr(variable, "__dict__", {}).get(wrapped)
        variable = variable if inner is None else inner
    variable = getattr(variable, "__dict__", {}).get("_primary", variable)
    return getattr(variable, "_unique_id", None) or id(variable)


def row_of(key: Hashable, name: str, size: int | None, notes: kit.ModelNotes | None) -> str:
    """A variable's row.

    TensorFlow 2 calls all unnamed ones `Variable`, so duplicates are numbered.
    """
    holder = kit.owners.holders.get(key)
    if holder is not None:
        return str(holder.path)
    name = name.split(":")[0]
    if key not in _names and len(_names) < _MOST_NAMES:
        _names[key] = f"{name}_{_uses[name]}" if _uses[name] else name
        _uses[name] += 1
    row = _names.get(key, name)
    if notes is not None and size is not None and notes.is_new(("variable", row)):
        notes.variables.append((row, size))
    return row


def row_of_variable(variable: Any, notes: kit.ModelNotes | None) -> str:
    return row_of(key_of(variable), variable.name, variable.shape.num_elements(), notes)


def is_update(op_type: str) -> bool:
    return op_type.startswith(("Assign", "ResourceApply", "ResourceSparseApply", "ResourceScatter"))
